//! The command line, and the scenarios and brokers that it names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, CommandFactory, FromArgMatches, Parser, value_parser};
use regex::Regex;

use crate::client::{Broker, tls_settings};
use crate::presets::{self, PRESETS};
use crate::report::Files;
use crate::workload::{Scenario, Workload, parse_duration};

/// Measures AMQP 0-9-1 brokers, and checks every message on the way.
///
/// Options that shape the load apply on top of each preset. Without a preset they describe a
/// workload of their own, and with neither the presets small, acked and latency run.
#[derive(Parser)]
#[command(name = "warrenmq-loadgen", version, args_override_self = true)]
pub struct Options {
    /// Brokers to compare, each as [LABEL=]amqp[s]://[USER:PASSWORD@]HOST[:PORT][/VHOST]
    #[arg(value_name = "URI", default_value = "amqp://127.0.0.1", value_delimiter = ' ')]
    #[arg(env = "WARRENMQ_LOADGEN_URIS", hide_env_values = true)]
    uris: Vec<String>,

    /// Named workloads to run in turn
    #[arg(long = "preset", short, value_name = "NAMES", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(PRESETS.iter().map(|preset| preset.name)))]
    #[arg(hide_possible_values = true)]
    presets: Vec<String>,

    /// Show the presets and the options that they stand for
    #[arg(long)]
    pub list_presets: bool,

    /// Repeat each workload and report the median run
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pub runs: u16,

    /// Trust the certificates in this PEM file for amqps, in place of the public authorities
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,

    /// Give up on a broker that makes no progress for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,

    #[command(flatten, next_help_heading = "Reports")]
    pub files: Files,

    #[command(flatten)]
    workload: Workload,
}

impl Options {
    /// Exits with a usage message if the arguments are wrong.
    pub fn from_command_line(arguments: &[OsString]) -> Self {
        Self::try_parse_from(arguments).unwrap_or_else(|error| {
            if !error.use_stderr() {
                error.exit();
            }
            eprint!("{}", without_credentials(&error.to_string()));
            std::process::exit(error.exit_code())
        })
    }

    pub fn brokers(&self) -> Result<Vec<Broker>> {
        ensure!(!self.timeout.is_zero(), "--timeout must be above zero");
        let tls = tls_settings(self.ca.as_deref())?;
        let mut brokers: Vec<Broker> = Vec::new();
        for (position, uri) in (1..).zip(&self.uris) {
            let broker = Broker::parse(uri, &tls, self.timeout)
                .with_context(|| format!("URI {position} is not valid"))?;
            ensure!(
                brokers.iter().all(|earlier| earlier.label != broker.label),
                "two brokers are labelled {}; tell them apart with LABEL=URI",
                broker.label
            );
            brokers.push(broker);
        }
        Ok(brokers)
    }

    /// Parses `arguments` again behind each preset's options, so that the user's own win.
    pub fn scenarios(&self, arguments: &[OsString]) -> Result<Vec<Scenario>> {
        let mut names: Vec<&str> = self.presets.iter().map(String::as_str).collect();
        if names.is_empty() {
            if !workload_options(&Self::command().try_get_matches_from(arguments)?).is_empty() {
                return Ok(vec![scenario(&presets::CUSTOM, arguments)?]);
            }
            names.extend(presets::DEFAULT);
        }
        (names.into_iter().flat_map(|name| PRESETS.iter().find(|preset| preset.name == name)))
            .map(|preset| scenario(preset, arguments).context(preset.name))
            .collect()
    }
}

fn scenario(preset: &presets::Preset, arguments: &[OsString]) -> Result<Scenario> {
    let mut combined = arguments.to_vec();
    combined.splice(1..1, preset.options.split_whitespace().map(OsString::from));
    let matches = Options::command().try_get_matches_from(combined)?;
    let workload = Options::from_arg_matches(&matches)?.workload;
    workload.validate()?;
    let options = workload_options(&matches).join(" ");
    Ok(Scenario { name: preset.name, description: preset.description, options, workload })
}

/// The options that were given to shape the load, as they could be typed again.
fn workload_options(matches: &ArgMatches) -> Vec<String> {
    let mut typed = Vec::new();
    for option in Workload::augment_args(Command::new("workload")).get_arguments() {
        let (id, name) = (option.get_id().as_str(), option.get_long().unwrap_or_default());
        if matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        for values in matches.get_raw_occurrences(id).into_iter().flatten() {
            let values: Vec<_> = values.map(|value| value.to_string_lossy()).collect();
            typed.push(match option.get_action().takes_values() {
                true => format!("--{name}={}", values.join(",")),
                false => format!("--{name}"),
            });
        }
    }
    typed
}

/// Usage messages quote the argument at fault, which may be a misplaced URI.
fn without_credentials(text: &str) -> String {
    Regex::new("://.*@").expect("the pattern is valid").replace_all(text, "://***@").into_owned()
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn scenarios(line: &str) -> Result<Vec<Scenario>> {
        let arguments: Vec<OsString> =
            ["loadgen"].into_iter().chain(line.split_whitespace()).map(Into::into).collect();
        Options::try_parse_from(&arguments)?.scenarios(&arguments)
    }

    #[test]
    fn every_preset_is_a_valid_workload() {
        for preset in PRESETS {
            assert_eq!(scenarios(&format!("-p {}", preset.name)).unwrap()[0].name, preset.name);
        }
    }

    #[test]
    fn options_override_a_preset_and_keep_the_rest_of_it() {
        let line = "amqp://user:secret@localhost -p acked --size 32,1KiB --spray";
        let Scenario { workload, options, .. } = &scenarios(line).unwrap()[0];
        assert_eq!((workload.sizes.as_slice(), workload.prefetch), (&[32, 1024][..], 1000));
        assert_eq!(options, "--spray --size=32,1KiB --prefetch=1000");
    }

    #[test]
    fn a_duration_replaces_a_presets_count() {
        assert_eq!(scenarios("-p backlog --duration 2s").unwrap()[0].workload.count, None);
    }

    #[test]
    fn without_a_preset_the_options_decide_what_runs() {
        let names = |line| scenarios(line).unwrap().iter().map(|it| it.name).collect::<Vec<_>>();
        assert_eq!(names("--runs 2"), presets::DEFAULT);
        assert_eq!(names("--queues 2"), ["custom"]);
    }

    #[test]
    fn impossible_workloads_are_refused_by_cause() {
        for (line, cause) in [
            ("--size 15", "at least 16 bytes"),
            ("--queues 0", "--queues"),
            ("--confirm 1 --transaction 1", "--confirm and --transaction"),
            ("--bindings 5", "--exchange"),
            ("--dead-letter expired", "--expiration"),
            ("--resubscribe 5", "acknowledge"),
            ("--publishers 0", "nothing to do"),
            ("--publishers 10000 --queues 10000 --spray", "streams"),
        ] {
            let error = format!("{:#}", scenarios(line).unwrap_err());
            assert!(error.contains(cause), "{line}: {error}");
        }
    }

    #[test]
    fn usage_messages_hide_the_password_of_a_misplaced_uri() {
        let error = scenarios("--runs amqp://user:secret@localhost").unwrap_err().to_string();
        assert!(error.contains("secret") && !without_credentials(&error).contains("secret"));
    }
}
