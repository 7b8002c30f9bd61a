//! The prefetch limit that `basic.qos` with `global` shares among a channel's consumers.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Prefetch;

const BYTES_BITS: u32 = 40;
const BYTES_MASK: u64 = (1 << BYTES_BITS) - 1;

/// The consumers' queues may be on any shards, and each must decide at a message's turn whether
/// there is room. So this is shared memory, which only channels that ask for it pay for.
/// It guards no other data, and wake-ups go by mail, so relaxed ordering is enough.
#[derive(Debug, Default)]
pub struct Allowance {
    /// Both hold a count above `BYTES_BITS` bits of bytes.
    limit: AtomicU64,
    used: AtomicU64,
}

fn one_message(body_bytes: u32) -> u64 {
    1 << BYTES_BITS | u64::from(body_bytes)
}

impl Allowance {
    pub fn set_limit(&self, limit: Prefetch) {
        self.limit.store(u64::from(limit.count) << BYTES_BITS | u64::from(limit.bytes), Relaxed);
    }

    fn admits(&self, used: u64, body_bytes: u32) -> bool {
        let limit = self.limit.load(Relaxed);
        let limit = Prefetch { count: (limit >> BYTES_BITS) as u16, bytes: limit as u32 };
        limit.admits((used >> BYTES_BITS) as usize, used & BYTES_MASK, body_bytes)
    }

    pub fn has_room(&self, body_bytes: u32) -> bool {
        self.admits(self.used.load(Relaxed), body_bytes)
    }

    pub fn try_take(&self, body_bytes: u32) -> bool {
        let take = |used| self.admits(used, body_bytes).then(|| used + one_message(body_bytes));
        self.used.fetch_update(Relaxed, Relaxed, take).is_ok()
    }

    /// Counts a message that was delivered before the limit was set.
    pub fn take(&self, body_bytes: u32) {
        self.used.fetch_add(one_message(body_bytes), Relaxed);
    }

    pub fn give_back(&self, body_bytes: u32) {
        self.used.fetch_sub(one_message(body_bytes), Relaxed);
    }
}
