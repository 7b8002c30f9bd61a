//! The command line. Commands that manage a broker do so through its HTTP API alone.
//!
//! Results go to standard output. A failure is one line on standard error and exit status 1; a
//! mistake in usage is status 2.

mod api;
mod check;
mod doctor;
mod input;
mod latency;
mod listing;
mod log_writer;
mod logging;
mod objects;
mod output;
mod status;
mod table;
mod top;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use api::{Api, ApiFlags, Refusal};
use objects::{
    Bindings, Channels, Connections, Consumers, Definitions, Exchanges, OperatorPolicies,
    Permissions, Policies, Queues, TopicPermissions, Users, VhostLimits, Vhosts,
};
use output::{Output, escape};

use crate::config::{Config, ServeFlags};
use crate::server;

#[derive(Parser)]
#[command(name = "warrenmq", version, about)]
enum Command {
    /// Run the broker
    Serve(Box<ServeFlags>),
    /// Inspect this host, change nothing, and say what to set and why
    Doctor(Box<doctor::Doctor>),
    /// Verify the data folder of a stopped broker, and change nothing
    Check(check::Check),
    /// Summarise a running broker
    Status(Remote<status::Status>),
    /// Watch rates, shards and the busiest queues
    Top(Remote<top::Top>),
    /// Show latency percentiles and how they are spread
    Latency(Remote<latency::Latency>),
    /// List, add and delete virtual hosts
    Vhosts(Remote<Verbs<Vhosts>>),
    /// Cap the connections and queues of a virtual host
    VhostLimits(Remote<Verbs<VhostLimits>>),
    /// Manage users, their passwords and tags
    Users(Remote<Verbs<Users>>),
    /// Say what a user may configure, write and read
    Permissions(Remote<Verbs<Permissions>>),
    /// Say which routing keys a user may use on a topic exchange
    TopicPermissions(Remote<Verbs<TopicPermissions>>),
    /// Manage exchanges and publish to them
    Exchanges(Remote<Verbs<Exchanges>>),
    /// Manage queues and their messages
    Queues(Remote<Verbs<Queues>>),
    /// Bind queues and exchanges to exchanges
    Bindings(Remote<Verbs<Bindings>>),
    /// Configure queues and exchanges by name pattern
    Policies(Remote<Verbs<Policies>>),
    /// Set bounds on queues that policies and arguments cannot exceed
    OperatorPolicies(Remote<Verbs<OperatorPolicies>>),
    /// List and close connections
    Connections(Remote<Verbs<Connections>>),
    /// List channels
    Channels(Remote<Verbs<Channels>>),
    /// List consumers
    Consumers(Remote<Verbs<Consumers>>),
    /// Import and export users, virtual hosts, topology and policies
    Definitions(Remote<Verbs<Definitions>>),
    /// Print a shell's completion script
    Completions { shell: Shell },
}

/// A command that acts on a running broker.
trait Action {
    fn run(self, api: &Api, output: &Output) -> Result<()>;
}

#[derive(Args)]
struct Remote<A: Args> {
    #[command(flatten)]
    action: A,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    api: ApiFlags,
}

#[derive(Args)]
#[command(arg_required_else_help = true)]
struct Verbs<V: Subcommand> {
    #[command(subcommand)]
    verb: V,
}

pub fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // There is nowhere to report that standard error is closed.
            let _ = report(&error);
            ExitCode::FAILURE
        }
    }
}

fn report(error: &anyhow::Error) -> io::Result<()> {
    writeln!(io::stderr(), "error: {}", escape(&format!("{error:#}")))?;
    let mut problems = error.downcast_ref::<Refusal>().into_iter().flat_map(|it| &it.problems);
    problems.try_for_each(|problem| writeln!(io::stderr(), "  {}", escape(problem)))
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Command::Serve(flags) => serve(&flags),
            Command::Doctor(command) => command.run(),
            Command::Check(command) => command.run(),
            Command::Status(command) => command.run(),
            Command::Top(command) => command.run(),
            Command::Latency(command) => command.run(),
            Command::Vhosts(command) => command.run(),
            Command::VhostLimits(command) => command.run(),
            Command::Users(command) => command.run(),
            Command::Permissions(command) => command.run(),
            Command::TopicPermissions(command) => command.run(),
            Command::Exchanges(command) => command.run(),
            Command::Queues(command) => command.run(),
            Command::Bindings(command) => command.run(),
            Command::Policies(command) => command.run(),
            Command::OperatorPolicies(command) => command.run(),
            Command::Connections(command) => command.run(),
            Command::Channels(command) => command.run(),
            Command::Consumers(command) => command.run(),
            Command::Definitions(command) => command.run(),
            Command::Completions { shell } => print_completions(shell),
        }
    }
}

impl<A: Args + Action> Remote<A> {
    fn run(self) -> Result<()> {
        self.action.run(&Api::new(self.api)?, &self.output)
    }
}

impl<V: Subcommand + Action> Action for Verbs<V> {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        self.verb.run(api, output)
    }
}

fn serve(flags: &ServeFlags) -> Result<()> {
    let config = Config::load(flags)?;
    let log = logging::start(config.log)?;
    if let Err(error) = server::serve(config) {
        // Through the log, so that a JSON log stays JSON to its last line.
        tracing::error!("{error:#}");
        std::process::exit(1);
    }
    log.finish();
    Ok(())
}

fn print_completions(shell: Shell) -> Result<()> {
    // Through a buffer, because `generate` panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "warrenmq", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flags_collide() {
        Command::command().debug_assert();
    }
}
