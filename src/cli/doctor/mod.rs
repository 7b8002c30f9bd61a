//! `warrenmq doctor`: reads the host, judges it against the settings, and changes nothing.

mod checks;
mod host;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;

use super::output::{Output, escape};
use crate::config::{Config, ServeFlags};
use host::Host;

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: ServeFlags,
}

#[derive(Serialize)]
struct Finding {
    subject: &'static str,
    verdict: Verdict,
    observed: String,
    /// Why it matters and what to set.
    advice: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// The broker runs, but slower or less safely than it could.
    Warning,
    /// The broker will not start, or will take no message.
    Failure,
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let config = Config::load(&self.settings)?;
        let findings = checks::all(&Host::inspect(&config), &config);
        self.output.print(&findings, |findings| {
            findings.iter().map(Finding::describe).collect::<Vec<_>>().join("\n")
        })?;
        let works = findings.iter().all(|finding| finding.verdict != Verdict::Failure);
        ensure!(works, "the broker cannot work here until what failed is mended");
        Ok(())
    }
}

impl Finding {
    fn new(subject: &'static str, observed: impl Into<String>) -> Finding {
        Finding { subject, verdict: Verdict::Ok, observed: observed.into(), advice: None }
    }

    fn fail_if(self, condition: bool, advice: &str) -> Finding {
        self.judge(condition, Verdict::Failure, advice)
    }

    fn warn_if(self, condition: bool, advice: &str) -> Finding {
        self.judge(condition, Verdict::Warning, advice)
    }

    /// The first condition to hold decides, so checks put the gravest first.
    fn judge(self, condition: bool, verdict: Verdict, advice: &str) -> Finding {
        if condition && self.verdict == Verdict::Ok {
            return Finding { verdict, advice: Some(advice.to_owned()), ..self };
        }
        self
    }

    fn describe(&self) -> String {
        let verdict = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Warning => "WARN",
            Verdict::Failure => "FAIL",
        };
        let mut text = format!("{verdict:4}  {:14}  {}", self.subject, escape(&self.observed));
        for line in self.advice.iter().flat_map(|advice| advice.lines()) {
            text += &format!("\n{:22}{line}", "");
        }
        text
    }
}
