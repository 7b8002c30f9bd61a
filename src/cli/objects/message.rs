//! A message to publish, to an exchange or straight to a queue.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use serde_json::{Value, json};

use super::Vhost;
use crate::cli::api::Api;
use crate::cli::input::{self, Pair};

#[derive(Args)]
pub struct Message {
    /// The body [default: standard input]
    payload: Option<OsString>,
    /// A header, repeatable; the value is JSON if it reads as JSON, or else text
    #[arg(long = "header", value_name = "KEY=VALUE", value_parser = input::pair)]
    headers: Vec<Pair>,
    /// Do not keep the message across a restart
    #[arg(long)]
    transient: bool,
    /// The body's media type
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// The application's name for the message
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
    /// The request that this message answers or begins
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Where to send the answer
    #[arg(long, value_name = "QUEUE")]
    reply_to: Option<String>,
    /// Its rank in a priority queue
    #[arg(long, value_name = "N")]
    priority: Option<u8>,
    /// How long it may wait in a queue
    #[arg(long, value_name = "MILLISECONDS")]
    expiration: Option<u64>,
}

impl Message {
    pub fn publish(
        self,
        api: &Api,
        vhost: &Vhost,
        exchange: &str,
        routing_key: &str,
    ) -> Result<()> {
        let payload = match self.payload {
            Some(argument) => argument.into_vec(),
            None => input::rest_of_stdin()?,
        };
        let properties = [
            ("delivery_mode", json!(if self.transient { 1 } else { 2 })),
            ("headers", Value::from_iter(self.headers)),
            ("content_type", json!(self.content_type)),
            ("message_id", json!(self.message_id)),
            ("correlation_id", json!(self.correlation_id)),
            ("reply_to", json!(self.reply_to)),
            ("priority", json!(self.priority)),
            ("expiration", json!(self.expiration.map(|milliseconds| milliseconds.to_string()))),
        ];
        let properties = properties.into_iter().filter(|(_, value)| !value.is_null());
        let message = json!({
            "routing_key": routing_key,
            "properties": Value::from_iter(properties),
            "payload": BASE64_STANDARD.encode(payload),
            "payload_encoding": "base64",
        });
        let reply = api.post(&["exchanges", &vhost.name, exchange, "publish"], &message)?;
        ensure!(reply["routed"] == true, "no queue took the message for '{routing_key}'");
        Ok(())
    }
}
