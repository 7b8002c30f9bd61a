//! What clients have open: connections, channels and consumers.

use anyhow::Result;
use clap::Subcommand;

use crate::cli::Action;
use crate::cli::api::Api;
use crate::cli::listing::{Listing, VhostListFlags};
use crate::cli::output::Output;
use crate::cli::table::Column;
use crate::cli::table::Format::{Bytes, Number, Text};

const CONNECTIONS: Listing = Listing {
    collection: "connections",
    name: "name",
    columns: &[
        Column("VHOST", "vhost", Text),
        Column("NAME", "name", Text),
        Column("USER", "user", Text),
        Column("STATE", "state", Text),
        Column("TLS", "ssl", Text),
        Column("SHARD", "shard", Text),
        Column("CHANNELS", "channels", Number),
        Column("RECEIVED", "recv_oct", Bytes),
        Column("SENT", "send_oct", Bytes),
        Column("CLIENT", "client_properties.connection_name", Text),
    ],
};

const CHANNELS: Listing = Listing {
    collection: "channels",
    name: "name",
    columns: &[
        Column("VHOST", "vhost", Text),
        Column("NAME", "name", Text),
        Column("USER", "user", Text),
        Column("CONFIRM", "confirm", Text),
        Column("CONSUMERS", "consumer_count", Number),
        Column("PREFETCH", "prefetch_count", Number),
        Column("UNACKED", "messages_unacknowledged", Number),
        Column("UNCONFIRMED", "messages_unconfirmed", Number),
    ],
};

const CONSUMERS: Listing = Listing {
    collection: "consumers",
    name: "queue.name",
    columns: &[
        Column("VHOST", "queue.vhost", Text),
        Column("QUEUE", "queue.name", Text),
        Column("TAG", "consumer_tag", Text),
        Column("ACKS", "ack_required", Text),
        Column("ACTIVE", "active", Text),
        Column("PREFETCH", "prefetch_count", Number),
        Column("CHANNEL", "channel_details.name", Text),
    ],
};

#[derive(Subcommand)]
pub enum Connections {
    /// List connections
    List(VhostListFlags),
    /// Show every field of one
    Show { name: String },
    /// Close one; its unacknowledged messages return to their queues
    Close {
        /// As listed, such as '10.0.0.7:50312 -> 10.0.0.1:5672'
        name: String,
        /// What the client is told
        #[arg(long, default_value = "Closed by an operator")]
        reason: String,
    },
}

impl Action for Connections {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            Connections::List(flags) => flags.run(&CONNECTIONS, api, output),
            Connections::Show { name } => {
                output.print_object(&api.get(&["connections", &name], &[])?)
            }
            Connections::Close { name, reason } => api.close(&["connections", &name], &reason),
        }
    }
}

#[derive(Subcommand)]
pub enum Channels {
    /// List channels
    List(VhostListFlags),
}

impl Action for Channels {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        let Channels::List(flags) = self;
        flags.run(&CHANNELS, api, output)
    }
}

#[derive(Subcommand)]
pub enum Consumers {
    /// List consumers
    List(VhostListFlags),
}

impl Action for Consumers {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        let Consumers::List(flags) = self;
        flags.run(&CONSUMERS, api, output)
    }
}
