//! Permissions and topic permissions. Each pattern must be spelled out: none is granted by default.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::Vhost;
use crate::cli::Action;
use crate::cli::api::Api;
use crate::cli::listing::{Listing, VhostListFlags};
use crate::cli::output::Output;
use crate::cli::table::Column;
use crate::cli::table::Format::Text;

const PERMISSIONS: Listing = Listing {
    collection: "permissions",
    name: "user",
    columns: &[
        Column("VHOST", "vhost", Text),
        Column("USER", "user", Text),
        Column("CONFIGURE", "configure", Text),
        Column("WRITE", "write", Text),
        Column("READ", "read", Text),
    ],
};

const TOPIC_PERMISSIONS: Listing = Listing {
    collection: "topic-permissions",
    name: "user",
    columns: &[
        Column("VHOST", "vhost", Text),
        Column("USER", "user", Text),
        Column("EXCHANGE", "exchange", Text),
        Column("WRITE", "write", Text),
        Column("READ", "read", Text),
    ],
};

#[derive(Args)]
pub struct Grantee {
    #[arg(value_name = "USER")]
    name: String,
    #[command(flatten)]
    vhost: Vhost,
}

impl Grantee {
    fn path<'a>(&'a self, listing: &Listing) -> [&'a str; 3] {
        [listing.collection, &self.vhost.name, &self.name]
    }
}

#[derive(Subcommand)]
pub enum Permissions {
    /// List permissions
    List(VhostListFlags),
    /// Let a user into a virtual host; '.*' allows every name and '^$' none
    Set {
        #[command(flatten)]
        grantee: Grantee,
        /// Pattern of the queues and exchanges to declare and delete
        configure: String,
        /// Pattern of those to publish to and bind as a destination
        write: String,
        /// Pattern of those to consume from, purge and bind as a source
        read: String,
    },
    /// Shut a user out of a virtual host
    Delete(Grantee),
}

impl Action for Permissions {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            Permissions::List(flags) => flags.run(&PERMISSIONS, api, output),
            Permissions::Set { grantee, configure, write, read } => {
                let patterns = json!({"configure": configure, "write": write, "read": read});
                api.put(&grantee.path(&PERMISSIONS), &patterns)
            }
            Permissions::Delete(grantee) => api.delete(&grantee.path(&PERMISSIONS), &[]),
        }
    }
}

#[derive(Subcommand)]
pub enum TopicPermissions {
    /// List topic permissions
    List(VhostListFlags),
    /// Restrict a user's routing keys on one topic exchange
    Set {
        #[command(flatten)]
        grantee: Grantee,
        exchange: String,
        /// Pattern of the routing keys to publish with
        write: String,
        /// Pattern of the routing keys to bind with
        read: String,
    },
    /// Lift all of a user's restrictions in a virtual host
    Delete(Grantee),
}

impl Action for TopicPermissions {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            TopicPermissions::List(flags) => flags.run(&TOPIC_PERMISSIONS, api, output),
            TopicPermissions::Set { grantee, exchange, write, read } => {
                let patterns = json!({"exchange": exchange, "write": write, "read": read});
                api.put(&grantee.path(&TOPIC_PERMISSIONS), &patterns)
            }
            TopicPermissions::Delete(grantee) => api.delete(&grantee.path(&TOPIC_PERMISSIONS), &[]),
        }
    }
}
