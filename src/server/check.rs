//! `warrenmq check`: verifies a stopped broker's data folder, and says what is where.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::base::ShardId;
use crate::control;
use crate::disk::LocalDisk;
use crate::store::{Folder, check};
use crate::topology::{QueueRole, Topology};

#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub logs: Vec<LogFinding>,
    pub queues: Vec<QueueFinding>,
    pub damage: Vec<Damage>,
}

#[derive(Debug, Serialize)]
pub struct LogFinding {
    pub shard: u16,
    pub directory: String,
    pub segments: usize,
    pub disk_bytes: u64,
    pub stopped_cleanly: bool,
}

#[derive(Debug, Serialize)]
pub struct QueueFinding {
    pub vhost: String,
    pub name: String,
    /// `queue`, or `exchange` for what a delayed or deduplication exchange holds.
    pub kind: &'static str,
    pub shard: u16,
    pub messages: u64,
    pub body_bytes: u64,
    pub damaged: u64,
}

#[derive(Debug, Serialize)]
pub struct Damage {
    pub file: String,
    pub offset: usize,
}

/// Reads every live message and changes nothing.
pub fn check(data_dir: &Path) -> Result<Findings> {
    let disk = Arc::new(LocalDisk::lock(data_dir)?);
    let folder = Folder::find(disk.clone())?
        .filter(|folder| folder.shards() > 0)
        .context("no broker has used this folder")?;
    let mut topology = Topology::new(folder.shards(), control::NO_ROOM);
    control::replay(disk, folder.salt(), &mut topology)?;

    let mut findings = Findings::default();
    for shard in ShardId::all(folder.shards()) {
        let report = check::verify(&folder, shard, &|queue| topology.queue_by_id(queue).is_some())?;
        for queue in topology.all_queues().filter(|queue| queue.address.shard == shard) {
            let check::QueueContents { messages, body_bytes, damaged } =
                report.queues.get(&queue.address.id).copied().unwrap_or_default();
            let kind = if queue.role == QueueRole::Plain { "queue" } else { "exchange" };
            let (vhost, name) = (queue.vhost.to_string(), queue.name.to_string());
            findings.queues.push(QueueFinding {
                vhost,
                name,
                kind,
                shard: shard.0,
                messages,
                body_bytes,
                damaged,
            });
        }
        let check::LogReport { directory, stopped_cleanly, segments, disk_bytes, damage, .. } =
            report;
        findings.damage.extend(damage.into_iter().map(|(file, offset)| Damage { file, offset }));
        findings.logs.push(LogFinding {
            shard: shard.0,
            directory,
            segments,
            disk_bytes,
            stopped_cleanly,
        });
    }
    findings.queues.sort_by(|one, other| (&one.vhost, &one.name).cmp(&(&other.vhost, &other.name)));
    Ok(findings)
}
