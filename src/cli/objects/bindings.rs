//! Bindings.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::{Arguments, Vhost};
use crate::cli::Action;
use crate::cli::api::Api;
use crate::cli::listing::{Listing, VhostListFlags};
use crate::cli::output::Output;
use crate::cli::table::Column;
use crate::cli::table::Format::Text;

const BINDINGS: Listing = Listing {
    collection: "bindings",
    name: "destination",
    columns: &[
        Column("VHOST", "vhost", Text),
        Column("SOURCE", "source", Text),
        Column("TO", "destination_type", Text),
        Column("DESTINATION", "destination", Text),
        Column("ROUTING KEY", "routing_key", Text),
        Column("ARGUMENTS", "arguments", Text),
    ],
};

#[derive(Subcommand)]
pub enum Bindings {
    /// List bindings
    List(VhostListFlags),
    /// Bind a queue, or an exchange, to an exchange
    Add(Binding),
    /// Delete the binding that has this routing key and these arguments
    Delete(Binding),
}

#[derive(Args)]
pub struct Binding {
    /// The exchange that messages come from
    source: String,
    /// The queue that they go to
    destination: String,
    /// The destination is an exchange
    #[arg(long)]
    to_exchange: bool,
    /// The key or pattern to match
    #[arg(long, value_name = "KEY", default_value = "", hide_default_value = true)]
    routing_key: String,
    #[command(flatten)]
    arguments: Arguments,
    #[command(flatten)]
    vhost: Vhost,
}

impl Action for Bindings {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            Bindings::List(flags) => flags.run(&BINDINGS, api, output),
            Bindings::Add(binding) => binding.add(api),
            Bindings::Delete(binding) => binding.delete(api),
        }
    }
}

impl Binding {
    fn path(&self) -> Vec<&str> {
        let kind = if self.to_exchange { "e" } else { "q" };
        vec!["bindings", &self.vhost.name, "e", &self.source, kind, &self.destination]
    }

    fn add(&self, api: &Api) -> Result<()> {
        let fields =
            json!({"routing_key": self.routing_key, "arguments": self.arguments.to_json()});
        api.post(&self.path(), &fields).map(drop)
    }

    /// The API names a binding by a key of its own making, so this looks that up first.
    fn delete(&self, api: &Api) -> Result<()> {
        let mut path = self.path();
        let arguments = self.arguments.to_json();
        let candidates: Vec<Value> = api.get(&path, &[])?;
        let key = candidates
            .iter()
            .find(|other| {
                other["routing_key"] == self.routing_key && other["arguments"] == arguments
            })
            .and_then(|binding| binding["properties_key"].as_str())
            .context("no binding between them has this routing key and these arguments")?;
        path.push(key);
        api.delete(&path, &[])
    }
}
