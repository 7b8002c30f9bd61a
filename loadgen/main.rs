//! `warrenmq-loadgen`: measures AMQP 0-9-1 brokers, and checks every message on the way.
//!
//! A module imports only those before it in this list: `workload`, `presets`, `client`, `check`,
//! `run`, `report`, `options`.

mod check;
mod client;
mod options;
mod presets;
mod report;
mod run;
#[cfg(test)]
mod tests;
mod workload;

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};

use client::{Broker, Connection};
use options::Options;
use report::{Report, Series};
use run::Outcome;
use workload::Scenario;

const EXIT_INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    execute().unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().collect();
    let options = Options::from_command_line(&arguments);
    if options.list_presets {
        write!(stdout(), "{}", presets::listing())?;
        return Ok(ExitCode::SUCCESS);
    }
    let scenarios = options.scenarios(&arguments)?;
    let brokers = options.brokers()?;
    options.files.check_folders()?;
    allow_many_connections()?;

    let mut report = Report::default();
    for broker in &brokers {
        let connection = Connection::open(broker, 0)?;
        report.add_broker(broker, connection.product());
        connection.close()?;
    }
    let interrupted = catch_interrupts()?;
    for scenario in scenarios {
        let outcomes = compare(&scenario, &brokers, options.runs, &interrupted);
        report.series.push(Series { scenario, outcomes });
        if interrupted.load(Ordering::Relaxed) {
            break;
        }
    }
    let saved = options.files.write(&report);
    writeln!(stdout(), "{}", report::for_terminal(&report))?;
    saved?;
    Ok(match (interrupted.load(Ordering::Relaxed), report.passed()) {
        (true, _) => ExitCode::from(EXIT_INTERRUPTED),
        (false, true) => ExitCode::SUCCESS,
        (false, false) => ExitCode::FAILURE,
    })
}

/// One outcome for each broker. They take turns, so that a drift of the machine touches all alike.
fn compare(
    scenario: &Scenario,
    brokers: &[Broker],
    runs: u16,
    interrupted: &AtomicBool,
) -> Vec<Outcome> {
    let mut outcomes: Vec<Vec<Outcome>> = brokers.iter().map(|_| Vec::new()).collect();
    for _ in 0..runs {
        for (broker, outcomes) in brokers.iter().zip(&mut outcomes) {
            if outcomes.iter().all(Outcome::is_clean) {
                eprintln!("{} on {}", scenario.name, broker.label);
                outcomes.push(run::run(&scenario.workload, broker, interrupted));
            }
        }
    }
    outcomes.into_iter().map(|runs| report::representative(&scenario.workload, runs)).collect()
}

fn allow_many_connections() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .context("cannot raise the limit on open files")
}

/// A signal sets the flag, which leads to an orderly clean-up. A second Ctrl-C exits at once; a
/// second SIGTERM does not, because `timeout` sends two.
fn catch_interrupts() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    let status = EXIT_INTERRUPTED.into();
    signal_hook::flag::register_conditional_shutdown(SIGINT, status, interrupted.clone())?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    Ok(interrupted)
}
