//! `warrenmq status`, and the snapshot of a broker that `top` also shows.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::Value;

use super::Action;
use super::api::Api;
use super::output::Output;
use super::table::Format::{Bytes, Load, Number, Text};
use super::table::{self, Column, field};

const SHARD_COLUMNS: &[Column] = &[
    Column("SHARD", "shard", Number),
    Column("CPU", "cpu", Text),
    Column("LOAD", "load", Load),
    Column("CONNECTIONS", "connections", Number),
    Column("QUEUES", "queues", Number),
    Column("MEMORY", "memory_bytes", Bytes),
    Column("DISK", "disk_bytes", Bytes),
    Column("SEGMENTS", "segments", Number),
];

#[derive(Args)]
pub struct Status {}

impl Action for Status {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        output.print(&Snapshot::fetch(api)?, |snapshot| snapshot.describe(api, SHARD_COLUMNS))
    }
}

/// `node` and `shards` are empty for a user who may not monitor the broker.
#[derive(Serialize)]
pub struct Snapshot {
    overview: Value,
    node: Option<Value>,
    pub shards: Vec<Value>,
}

impl Snapshot {
    pub fn fetch(api: &Api) -> Result<Snapshot> {
        Ok(Snapshot {
            overview: api.get(&["overview"], &[])?,
            node: api.find::<Vec<Value>>(&["nodes"])?.into_iter().flatten().next(),
            shards: api.find(&["shards"])?.unwrap_or_default(),
        })
    }

    pub fn describe(&self, api: &Api, shard_columns: &[Column]) -> String {
        let mut lines = vec![self.heading(api), String::new()];
        lines.extend(self.totals());
        lines.extend(self.node.as_ref().map(resources));
        if !self.shards.is_empty() {
            lines.extend([String::new(), table::rows(shard_columns, &self.shards)]);
        }
        lines.join("\n")
    }

    fn heading(&self, api: &Api) -> String {
        let [product, version] =
            ["product_name", "product_version"].map(|key| Text.show(&self.overview[key]));
        let mut heading = format!("{product} {version} at {}", api.url());
        if let Some(milliseconds) = self.node.as_ref().and_then(|node| node["uptime"].as_u64()) {
            let uptime = humantime::format_duration(Duration::from_secs(milliseconds / 1000));
            heading += &format!(", up {uptime}");
        }
        heading
    }

    fn totals(&self) -> [String; 3] {
        let number = |path: String| Number.show(field(&self.overview, &path));
        let objects = ["connections", "channels", "consumers", "queues", "exchanges"]
            .map(|kind| format!("{} {kind}", number(format!("object_totals.{kind}"))));
        let messages = ["ready", "unacknowledged"]
            .map(|state| format!("{} {state}", number(format!("queue_totals.messages_{state}"))));
        let rate = |event| number(format!("message_stats.{event}_details.rate"));
        let [published, delivered, acknowledged] = ["publish", "deliver_get", "ack"].map(rate);
        [
            format!("Objects     {}", objects.join(", ")),
            format!("Messages    {}", messages.join(", ")),
            format!(
                "Per second  {published} published, {delivered} delivered, \
                 {acknowledged} acknowledged"
            ),
        ]
    }
}

fn resources(node: &Value) -> String {
    let [memory, memory_limit, disk, disk_limit] =
        ["mem_used", "mem_limit", "disk_free", "disk_free_limit"].map(|key| Bytes.show(&node[key]));
    let [memory_alarm, disk_alarm] = ["mem_alarm", "disk_free_alarm"]
        .map(|key| if node[key] == true { "  ALARM: publishers are blocked" } else { "" });
    format!(
        "Memory      {memory} of {memory_limit}{memory_alarm}\n\
         Disk        {disk} free, limit {disk_limit}{disk_alarm}"
    )
}
