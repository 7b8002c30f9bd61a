//! Policies and operator policies, which differ only in their collection.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};

use super::Named;
use crate::cli::Action;
use crate::cli::api::Api;
use crate::cli::input::{self, Pair};
use crate::cli::listing::{Listing, VhostListFlags};
use crate::cli::output::Output;
use crate::cli::table::Column;
use crate::cli::table::Format::{Number, Text};

const COLUMNS: &[Column] = &[
    Column("VHOST", "vhost", Text),
    Column("NAME", "name", Text),
    Column("PATTERN", "pattern", Text),
    Column("APPLY TO", "apply-to", Text),
    Column("PRIORITY", "priority", Number),
    Column("DEFINITION", "definition", Text),
];

#[derive(Subcommand)]
pub enum Policies {
    /// List them
    List(VhostListFlags),
    /// Add or replace one
    Set {
        #[command(flatten)]
        policy: Named,
        /// Pattern of the names that it applies to
        pattern: String,
        /// Its settings, such as max-length=1000 overflow=reject-publish
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = input::pair)]
        definition: Vec<Pair>,
        /// The kind of object that it applies to
        #[arg(long, value_name = "KIND", default_value = "queues")]
        #[arg(value_parser = ["queues", "classic_queues", "quorum_queues", "exchanges", "all"])]
        apply_to: String,
        /// Of those that match a name, only the highest applies
        #[arg(long, value_name = "N", default_value = "0", allow_negative_numbers = true)]
        priority: i32,
    },
    /// Delete one
    Delete(Named),
}

#[derive(Subcommand)]
pub enum OperatorPolicies {
    #[command(flatten)]
    Verb(Policies),
}

impl Policies {
    fn run_in(self, collection: &'static str, api: &Api, output: &Output) -> Result<()> {
        match self {
            Policies::List(flags) => {
                flags.run(&Listing { collection, name: "name", columns: COLUMNS }, api, output)
            }
            Policies::Set { policy, pattern, definition, apply_to, priority } => {
                let fields = json!({
                    "pattern": pattern,
                    "definition": Value::from_iter(definition),
                    "apply-to": apply_to,
                    "priority": priority,
                });
                api.put(&policy.path(collection), &fields)
            }
            Policies::Delete(policy) => api.delete(&policy.path(collection), &[]),
        }
    }
}

impl Action for Policies {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        self.run_in("policies", api, output)
    }
}

impl Action for OperatorPolicies {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        let OperatorPolicies::Verb(verb) = self;
        verb.run_in("operator-policies", api, output)
    }
}
