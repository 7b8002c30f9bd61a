//! Virtual hosts and their limits.

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use serde_json::json;

use super::Vhost;
use crate::cli::Action;
use crate::cli::api::Api;
use crate::cli::listing::{ListFlags, Listing, VhostListFlags};
use crate::cli::output::Output;
use crate::cli::table::Column;
use crate::cli::table::Format::{Number, Text};

const VHOSTS: Listing = Listing {
    collection: "vhosts",
    name: "name",
    columns: &[
        Column("NAME", "name", Text),
        Column("READY", "messages_ready", Number),
        Column("UNACKED", "messages_unacknowledged", Number),
        Column("QUEUE TYPE", "default_queue_type", Text),
        Column("DESCRIPTION", "description", Text),
    ],
};

const LIMITS: Listing = Listing {
    collection: "vhost-limits",
    name: "vhost",
    columns: &[
        Column("VHOST", "vhost", Text),
        Column("MAX-CONNECTIONS", "value.max-connections", Text),
        Column("MAX-QUEUES", "value.max-queues", Text),
    ],
};

#[derive(Subcommand)]
pub enum Vhosts {
    /// List virtual hosts
    List(ListFlags),
    /// Show every field of one
    Show { name: String },
    /// Add one, or change what is given of one that exists
    Add {
        name: String,
        /// What it is for
        #[arg(long)]
        description: Option<String>,
        /// The type of queues declared without one
        #[arg(long, value_name = "TYPE", value_parser = ["classic", "quorum"])]
        default_queue_type: Option<String>,
    },
    /// Delete one with everything in it, and close its connections
    Delete { name: String },
}

impl Action for Vhosts {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            Vhosts::List(flags) => flags.run(&VHOSTS, api, output),
            Vhosts::Show { name } => output.print_object(&api.get(&["vhosts", &name], &[])?),
            Vhosts::Add { name, description, default_queue_type } => {
                let fields =
                    [("description", description), ("default_queue_type", default_queue_type)];
                let given = fields.into_iter().filter_map(|(field, value)| Some((field, value?)));
                api.put(&["vhosts", &name], &given.collect())
            }
            Vhosts::Delete { name } => api.delete(&["vhosts", &name], &[]),
        }
    }
}

#[derive(Subcommand)]
pub enum VhostLimits {
    /// List the limits that are set
    List(VhostListFlags),
    /// Set a limit
    Set {
        limit: Limit,
        value: u64,
        #[command(flatten)]
        vhost: Vhost,
    },
    /// Lift a limit
    Delete {
        limit: Limit,
        #[command(flatten)]
        vhost: Vhost,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Limit {
    MaxConnections,
    MaxQueues,
}

impl Limit {
    fn path(self, vhost: &Vhost) -> [&str; 3] {
        let name = match self {
            Limit::MaxConnections => "max-connections",
            Limit::MaxQueues => "max-queues",
        };
        ["vhost-limits", &vhost.name, name]
    }
}

impl Action for VhostLimits {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            VhostLimits::List(flags) => flags.run(&LIMITS, api, output),
            VhostLimits::Set { limit, value, vhost } => {
                api.put(&limit.path(&vhost), &json!({"value": value}))
            }
            VhostLimits::Delete { limit, vhost } => api.delete(&limit.path(&vhost), &[]),
        }
    }
}
