//! Watches the free space, and has publishers blocked before it runs out.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::alarm::Alarm;
use crate::disk::LocalDisk;
use crate::runtime::Broker;
use crate::session::Shortage;

/// No disk is assumed to fill faster than this, so it tells when to look again.
const FILL_BYTES_PER_SECOND: f64 = 2e9;

pub fn start(disk: Arc<LocalDisk>, least_free_bytes: u64, broker: &Arc<Broker>) -> io::Result<()> {
    let mut alarm = Alarm::new(Shortage::Disk, broker);
    let mut look = move || {
        let free_bytes = disk.space().map_or(0, |space| space.free_bytes);
        let spare_bytes = free_bytes.checked_sub(least_free_bytes);
        match (alarm.set(spare_bytes.is_none()), spare_bytes) {
            (true, None) => tracing::warn!(
                free_bytes,
                least_free_bytes,
                "the disk is nearly full: publishers are blocked"
            ),
            (true, Some(_)) => {
                tracing::info!(free_bytes, "the disk has room again: publishers go on")
            }
            (false, _) => {}
        }
        let seconds = spare_bytes.map_or(0.1, |bytes| bytes as f64 / FILL_BYTES_PER_SECOND);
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
