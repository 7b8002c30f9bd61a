//! Exchanges.

use anyhow::Result;
use clap::Subcommand;

use super::message::Message;
use super::{Declaration, Named, query_flag};
use crate::cli::Action;
use crate::cli::api::Api;
use crate::cli::listing::{Listing, VhostListFlags};
use crate::cli::output::Output;
use crate::cli::table::Column;
use crate::cli::table::Format::Text;

const EXCHANGES: Listing = Listing {
    collection: "exchanges",
    name: "name",
    columns: &[
        Column("VHOST", "vhost", Text),
        Column("NAME", "name", Text),
        Column("TYPE", "type", Text),
        Column("DURABLE", "durable", Text),
        Column("INTERNAL", "internal", Text),
        Column("POLICY", "policy", Text),
    ],
};

#[derive(Subcommand)]
pub enum Exchanges {
    /// List exchanges
    List(VhostListFlags),
    /// Show every field of one
    Show(Named),
    /// Declare one, durable unless told otherwise
    Declare {
        #[command(flatten)]
        exchange: Named,
        /// direct, fanout, topic, headers, x-consistent-hash or x-delayed-message
        #[arg(long = "type", value_name = "TYPE", default_value = "direct")]
        kind: String,
        /// Take messages from other exchanges only
        #[arg(long)]
        internal: bool,
        #[command(flatten)]
        declaration: Declaration,
    },
    /// Delete one with its bindings
    Delete {
        #[command(flatten)]
        exchange: Named,
        /// Refuse if anything is bound to it
        #[arg(long)]
        if_unused: bool,
    },
    /// Publish one message, and fail if it reaches no queue
    Publish {
        #[command(flatten)]
        exchange: Named,
        /// The message's routing key
        #[arg(long, value_name = "KEY", default_value = "", hide_default_value = true)]
        routing_key: String,
        #[command(flatten)]
        message: Message,
    },
}

impl Action for Exchanges {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            Exchanges::List(flags) => flags.run(&EXCHANGES, api, output),
            Exchanges::Show(exchange) => {
                output.print_object(&api.get(&exchange.path("exchanges"), &[])?)
            }
            Exchanges::Declare { exchange, kind, internal, declaration } => {
                let mut fields = declaration.to_json();
                fields["type"] = kind.into();
                fields["internal"] = internal.into();
                api.put(&exchange.path("exchanges"), &fields)
            }
            Exchanges::Delete { exchange, if_unused } => {
                api.delete(&exchange.path("exchanges"), &[query_flag("if-unused", if_unused)])
            }
            Exchanges::Publish { exchange, routing_key, message } => {
                message.publish(api, &exchange.vhost, &exchange.name, &routing_key)
            }
        }
    }
}
