//! Queues and the messages in them.

use std::num::NonZeroU32;

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};

use super::message::Message;
use super::{Declaration, Named, query_flag};
use crate::cli::Action;
use crate::cli::api::Api;
use crate::cli::listing::{Listing, VhostListFlags};
use crate::cli::output::Output;
use crate::cli::table::Format::{Number, Text};
use crate::cli::table::{self, Column};

const QUEUES: Listing = Listing {
    collection: "queues",
    name: "name",
    columns: &[
        Column("VHOST", "vhost", Text),
        Column("NAME", "name", Text),
        Column("TYPE", "type", Text),
        Column("DURABLE", "durable", Text),
        Column("SHARD", "shard", Text),
        Column("READY", "messages_ready", Number),
        Column("UNACKED", "messages_unacknowledged", Number),
        Column("CONSUMERS", "consumers", Number),
        Column("POLICY", "policy", Text),
    ],
};

#[derive(Subcommand)]
pub enum Queues {
    /// List queues
    List(VhostListFlags),
    /// Show every field of one
    Show(Named),
    /// Declare one, durable unless told otherwise
    Declare {
        #[command(flatten)]
        queue: Named,
        #[command(flatten)]
        declaration: Declaration,
    },
    /// Delete one with its messages
    Delete {
        #[command(flatten)]
        queue: Named,
        /// Refuse if it holds messages
        #[arg(long)]
        if_empty: bool,
        /// Refuse if it has consumers
        #[arg(long)]
        if_unused: bool,
    },
    /// Drop its ready messages
    Purge(Named),
    /// Show its first messages, and put them back marked as redelivered
    Get {
        #[command(flatten)]
        queue: Named,
        /// How many at most
        #[arg(long, value_name = "N", default_value = "1")]
        count: NonZeroU32,
        /// Remove them from the queue
        #[arg(long)]
        ack: bool,
    },
    /// Publish one message straight to it
    Publish {
        #[command(flatten)]
        queue: Named,
        #[command(flatten)]
        message: Message,
    },
}

impl Action for Queues {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            Queues::List(flags) => flags.run(&QUEUES, api, output),
            Queues::Show(queue) => output.print_object(&api.get(&queue.path("queues"), &[])?),
            Queues::Declare { queue, declaration } => {
                api.put(&queue.path("queues"), &declaration.to_json())
            }
            Queues::Delete { queue, if_empty, if_unused } => {
                let query = [query_flag("if-empty", if_empty), query_flag("if-unused", if_unused)];
                api.delete(&queue.path("queues"), &query)
            }
            Queues::Purge(Named { name, vhost }) => {
                api.delete(&["queues", &vhost.name, &name, "contents"], &[])
            }
            Queues::Get { queue: Named { name, vhost }, count, ack } => {
                let mode = if ack { "ack_requeue_false" } else { "ack_requeue_true" };
                let request = json!({"count": count, "ackmode": mode, "encoding": "auto"});
                output.print(&api.post(&["queues", &vhost.name, &name, "get"], &request)?, describe)
            }
            Queues::Publish { queue, message } => {
                message.publish(api, &queue.vhost, "amq.default", &queue.name)
            }
        }
    }
}

fn describe(messages: &Value) -> String {
    match messages.as_array().filter(|messages| !messages.is_empty()) {
        Some(messages) => messages.iter().map(table::details).collect::<Vec<_>>().join("\n\n"),
        None => "No message is ready.".to_owned(),
    }
}
