//! Watches the free space, and has publishers blocked before it runs out.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::base::ShardId;
use crate::disk::LocalDisk;
use crate::runtime::Broker;

/// No disk is assumed to fill faster than this, so it tells when to look again.
const FILL_BYTES_PER_SECOND: f64 = 2e9;

pub fn start(disk: Arc<LocalDisk>, least_free_bytes: u64, broker: Arc<Broker>) -> io::Result<()> {
    let mut alarm = false;
    let mut look = move || {
        let free_bytes = disk.space().map_or(0, |space| space.free_bytes);
        if std::mem::replace(&mut alarm, free_bytes < least_free_bytes) != alarm {
            match alarm {
                true => tracing::warn!(
                    free_bytes,
                    least_free_bytes,
                    "the disk is nearly full: publishers are blocked"
                ),
                false => tracing::info!(free_bytes, "the disk has room again: publishers go on"),
            }
            for shard in ShardId::all(broker.shards()) {
                broker.with_shard(shard, move |shard, _| {
                    let (sessions, mut around) = shard.sessions();
                    sessions.set_disk_alarm(alarm, &mut around);
                });
            }
        }
        let seconds = if alarm {
            0.1
        } else {
            (free_bytes - least_free_bytes) as f64 / FILL_BYTES_PER_SECOND
        };
        Duration::from_secs_f64(seconds.clamp(0.01, 1.0))
    };
    let mut pause = look();
    std::thread::Builder::new().name("disk-watch".into()).spawn(move || {
        loop {
            std::thread::sleep(pause);
            pause = look();
        }
    })?;
    Ok(())
}
