//! The counts that limits across all shards rest on. No message of one frame touches them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crate::base::Map;

#[derive(Debug, Default)]
pub struct Census {
    counts: Mutex<Map<Counted, u32>>,
    unfinished_bytes: AtomicUsize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Counted {
    Connections,
    ConnectionsToVhost(Arc<str>),
    ConnectionsOfUser(Arc<str>),
    ChannelsOfUser(Arc<str>),
}

/// One of what is counted, for as long as it lives.
#[derive(Debug)]
pub struct Seat(Arc<Census>, Counted);

impl Census {
    pub(super) fn seat(self: &Arc<Self>, counted: Counted, limit: Option<u32>) -> Option<Seat> {
        let mut counts = self.counts.lock().expect("a panic ends the process");
        let count = counts.get(&counted).copied().unwrap_or(0);
        limit.is_none_or(|limit| count < limit).then(|| {
            counts.insert(counted.clone(), count + 1);
            Seat(Arc::clone(self), counted)
        })
    }

    /// Returns the total afterwards.
    pub(super) fn add_unfinished(&self, bytes: usize) -> usize {
        self.unfinished_bytes.fetch_add(bytes, Relaxed) + bytes
    }

    pub(super) fn remove_unfinished(&self, bytes: usize) {
        self.unfinished_bytes.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut counts = self.0.counts.lock().expect("a panic ends the process");
        match counts.get_mut(&self.1) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(&self.1)),
        }
    }
}
