//! One refresh of `top`. The broker picks the first queues, so its size is that of the screen.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;

use crate::cli::api::Api;
use crate::cli::status::Snapshot;
use crate::cli::table::Format::{Bytes, Load, Number, Text};
use crate::cli::table::{self, Column};

const LARGEST_PAGE: usize = 500;
const PUBLISH_RATE: &str = "message_stats.publish_details.rate";
const DELIVERY_RATE: &str = "message_stats.deliver_get_details.rate";

/// As many as fit in 80 columns.
const SHARD_COLUMNS: &[Column] = &[
    Column("SHARD", "shard", Number),
    Column("LOAD", "load", Load),
    Column("CONNS", "connections", Number),
    Column("QUEUES", "queues", Number),
    Column("IN/S", "published_per_second", Number),
    Column("OUT/S", "delivered_per_second", Number),
    Column("ACK/S", "acked_per_second", Number),
    Column("RING/S", "ring_bytes_per_second", Bytes),
];

/// Names come last, where the edge of the screen cuts the least.
const QUEUE_COLUMNS: &[Column] = &[
    Column("READY", "messages_ready", Number),
    Column("UNACKED", "messages_unacknowledged", Number),
    Column("IN/S", PUBLISH_RATE, Number),
    Column("OUT/S", DELIVERY_RATE, Number),
    Column("CONSUMERS", "consumers", Number),
    Column("SHARD", "shard", Text),
    Column("VHOST", "vhost", Text),
    Column("QUEUE", "name", Text),
];

#[derive(Clone, Copy, ValueEnum)]
pub enum Order {
    Messages,
    Published,
    Delivered,
}

#[derive(Serialize)]
pub struct Sample {
    #[serde(skip)]
    taken: Instant,
    #[serde(flatten)]
    snapshot: Snapshot,
    queues: Vec<Value>,
}

#[derive(serde::Deserialize)]
struct Page {
    items: Vec<Value>,
}

impl Sample {
    pub fn fetch(api: &Api, order: Order, queues: usize, last: Option<&Sample>) -> Result<Sample> {
        let mut snapshot = Snapshot::fetch(api)?;
        let taken = Instant::now();
        if let Some(last) = last {
            add_rates(&mut snapshot.shards, &last.snapshot.shards, taken - last.taken);
        }
        let sort = match order {
            Order::Messages => "messages",
            Order::Published => PUBLISH_RATE,
            Order::Delivered => DELIVERY_RATE,
        };
        let query = [
            ("page", "1"),
            ("page_size", &queues.clamp(1, LARGEST_PAGE).to_string()),
            ("sort", sort),
            ("sort_reverse", "true"),
            ("columns", &table::fields(QUEUE_COLUMNS)),
        ];
        Ok(Sample { taken, snapshot, queues: api.get::<Page>(&["queues"], &query)?.items })
    }

    pub fn describe(&self, api: &Api) -> String {
        let queues = table::rows(QUEUE_COLUMNS, &self.queues);
        format!("{}\n\n{queues}", self.snapshot.describe(api, SHARD_COLUMNS))
    }
}

fn add_rates(shards: &mut [Value], earlier: &[Value], elapsed: Duration) {
    for (shard, earlier) in shards.iter_mut().filter_map(Value::as_object_mut).zip(earlier) {
        for total in ["published", "delivered", "acked", "ring_bytes"] {
            let now = shard.get(total).and_then(Value::as_u64).unwrap_or(0);
            // A total falls when the broker restarts.
            let growth = now.saturating_sub(earlier[total].as_u64().unwrap_or(0));
            let rate = growth as f64 / elapsed.as_secs_f64();
            shard.insert(format!("{total}_per_second"), rate.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rates_come_from_totals_and_are_never_negative() {
        let mut shards = [json!({"published": 700, "acked": 5})];
        add_rates(&mut shards, &[json!({"published": 100, "acked": 9})], Duration::from_secs(2));
        assert_eq!(
            [&shards[0]["published_per_second"], &shards[0]["acked_per_second"]],
            [300., 0.]
        );
    }
}
