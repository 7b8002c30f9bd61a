//! The verbs of each kind of object, and the arguments that they share.

mod bindings;
mod clients;
mod definitions;
mod exchanges;
mod message;
mod permissions;
mod policies;
mod queues;
mod users;
mod vhosts;

use clap::Args;
use serde_json::{Value, json};

pub use bindings::Bindings;
pub use clients::{Channels, Connections, Consumers};
pub use definitions::Definitions;
pub use exchanges::Exchanges;
pub use permissions::{Permissions, TopicPermissions};
pub use policies::{OperatorPolicies, Policies};
pub use queues::Queues;
pub use users::Users;
pub use vhosts::{VhostLimits, Vhosts};

use super::input::{self, Pair};

#[derive(Args)]
pub struct Vhost {
    /// The virtual host to act in
    #[arg(id = "vhost", long, value_name = "VHOST", env = "WARRENMQ_VHOST", default_value = "/")]
    name: String,
}

/// An object within a virtual host.
#[derive(Args)]
pub struct Named {
    name: String,
    #[command(flatten)]
    vhost: Vhost,
}

impl Named {
    fn path<'a>(&'a self, collection: &'a str) -> [&'a str; 3] {
        [collection, &self.vhost.name, &self.name]
    }
}

#[derive(Args)]
pub struct Arguments {
    /// An optional argument, repeatable; the value is JSON if it reads as JSON, or else text
    #[arg(long = "argument", value_name = "KEY=VALUE", value_parser = input::pair)]
    pairs: Vec<Pair>,
}

impl Arguments {
    fn to_json(&self) -> Value {
        self.pairs.iter().cloned().collect()
    }
}

/// What declaring a queue and declaring an exchange have in common.
#[derive(Args)]
pub struct Declaration {
    /// Do not keep it across a restart
    #[arg(long)]
    transient: bool,
    /// Delete it when it falls out of use
    #[arg(long)]
    auto_delete: bool,
    #[command(flatten)]
    arguments: Arguments,
}

impl Declaration {
    fn to_json(&self) -> Value {
        json!({
            "durable": !self.transient,
            "auto_delete": self.auto_delete,
            "arguments": self.arguments.to_json(),
        })
    }
}

fn query_flag(name: &str, is_set: bool) -> (&str, &str) {
    (name, if is_set { "true" } else { "false" })
}
