//! Watches the heap, as the last resort when many limits are used to the full at once.
//!
//! Past the budget, the connections that hold most are closed if together they hold more than
//! their share. Further on, publishers are blocked. Within the budget it only gives back free pages.

use std::cmp::Reverse;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use super::alarm::Alarm;
use crate::base::{ConnectionKey, ShardId};
use crate::runtime::Broker;
use crate::session::{Sessions, Shortage};

/// No heap is assumed to grow faster than this, so it tells when to look again.
const GROWTH_BYTES_PER_SECOND: f64 = 1e9;
/// mimalloc returns free pages in the course of allocating, so an idle broker would keep them.
const COLLECT_INTERVAL: Duration = Duration::from_secs(2);
/// A connection that holds less is never closed.
const MODEST_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub struct HeapLimits {
    pub shed_bytes: usize,
    pub block_bytes: usize,
    /// What all connections may go on holding past `shed_bytes`.
    pub connection_bytes: usize,
    /// Likewise for their unacked messages. Queues stop short of it unless connections are many.
    pub unacked_bytes: usize,
}

type Scales = fn(&Sessions) -> Vec<(ConnectionKey, usize)>;

struct Watch {
    limits: HeapLimits,
    broker: Arc<Broker>,
    alarm: Alarm,
    /// Weighing the connections takes the shards' time, so it waits for the heap to grow to this.
    weigh_at_bytes: usize,
    collected_at: Instant,
}

pub fn start(limits: HeapLimits, broker: Arc<Broker>) -> io::Result<()> {
    let (alarm, collected_at) = (Alarm::new(Shortage::Memory, &broker), Instant::now());
    let mut watch = Watch { limits, broker, alarm, weigh_at_bytes: 0, collected_at };
    let run = move || loop {
        thread::sleep(watch.look());
    };
    thread::Builder::new().name("memory".into()).spawn(run).map(drop)
}

impl Watch {
    /// Returns the time until the next look.
    fn look(&mut self) -> Duration {
        if self.collected_at.elapsed() >= COLLECT_INTERVAL {
            mimalloc::collect(true);
            self.collected_at = Instant::now();
        }
        let HeapLimits { shed_bytes, block_bytes, .. } = self.limits;
        let Some(heap_bytes) = heap_bytes() else { return Duration::from_millis(100) };
        let step_bytes = shed_bytes / 64;

        let margin_bytes = if self.alarm.is_raised { step_bytes } else { 0 };
        let is_short = heap_bytes + margin_bytes > block_bytes;
        match (self.alarm.set(is_short), is_short) {
            (true, true) => {
                tracing::warn!(heap_bytes, "memory is nearly used up: publishers are blocked")
            }
            (true, false) => tracing::info!(heap_bytes, "memory is free again: publishers go on"),
            (false, _) => {}
        }

        if heap_bytes > shed_bytes.max(self.weigh_at_bytes) {
            self.shed(self.limits.connection_bytes, |sessions| sessions.footprints().collect());
            self.shed(self.limits.unacked_bytes, |sessions| sessions.unacked_bytes().collect());
            self.weigh_at_bytes = usize::MAX;
        }
        self.weigh_at_bytes = self.weigh_at_bytes.min(heap_bytes + step_bytes);
        let seconds = shed_bytes.saturating_sub(heap_bytes) as f64 / GROWTH_BYTES_PER_SECOND;
        Duration::from_secs_f64(seconds.max(0.005)).min(COLLECT_INTERVAL)
    }

    fn shed(&self, limit: usize, scales: Scales) {
        let mut held = self.weigh_connections(scales);
        held.sort_unstable_by_key(|(.., bytes)| Reverse(*bytes));
        let mut total: usize = held.iter().map(|(.., bytes)| bytes).sum();
        for (shard, key, bytes) in held {
            if total <= limit || bytes < MODEST_BYTES {
                break;
            }
            total -= bytes;
            let reason = format!(
                "memory is short, connections hold more than their limit ({limit} bytes), and \
                 this one holds the most ({bytes} bytes)"
            );
            self.broker.with_shard(shard, move |shard, _| {
                let (sessions, mut around) = shard.sessions();
                sessions.shed(key, &reason, &mut around);
            });
        }
    }

    fn weigh_connections(&self, scales: Scales) -> Vec<(ShardId, ConnectionKey, usize)> {
        let (sender, answers) = mpsc::channel::<Vec<_>>();
        for id in ShardId::all(self.broker.shards()) {
            let sender = sender.clone();
            self.broker.with_shard(id, move |shard, _| {
                let held = scales(&shard.sessions).into_iter().map(|(key, bytes)| (id, key, bytes));
                sender.send(held.collect()).expect("the watch waits for it");
            });
        }
        drop(sender);
        answers.into_iter().flatten().collect()
    }
}

/// Resident memory that no file backs. `None` while the process is out of descriptors.
fn heap_bytes() -> Option<usize> {
    let statm = fs::read_to_string("/proc/self/statm").ok()?;
    let mut pages = statm.split(' ').skip(1).map(|pages| pages.parse::<usize>().ok());
    Some(pages.next()??.saturating_sub(pages.next()??) * rustix::param::page_size())
}
