//! What a connection holds across all its consumers, so that more consumers get it no more memory.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Only the connection's shard writes it, with plain stores. Queues may see it a little late,
/// which consumers' windows bound. It guards no other data, and wake-ups go by mail.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Holdings {
    /// Read for every delivery, and seldom written.
    is_clogged: AtomicBool,
    is_ending: AtomicBool,
    _cache_line: [u64; 8],
    /// Written for every delivery, and read only when memory is short.
    unacked_bytes: AtomicUsize,
}

impl Holdings {
    /// Whether so much waits for the socket that nothing more should be delivered.
    #[inline]
    pub fn is_clogged(&self) -> bool {
        self.is_clogged.load(Relaxed)
    }

    pub fn set_clogged(&self, is_clogged: bool) {
        self.is_clogged.store(is_clogged, Relaxed);
    }

    /// Its channels close one by one, and none may get what another gives back.
    pub fn set_ending(&self) {
        self.is_ending.store(true, Relaxed);
    }

    #[inline]
    pub fn takes_deliveries(&self) -> bool {
        !self.is_clogged() && !self.is_ending.load(Relaxed)
    }

    #[inline]
    pub fn unacked_bytes(&self) -> usize {
        self.unacked_bytes.load(Relaxed)
    }

    #[inline]
    pub fn hold(&self, bytes: usize) {
        self.unacked_bytes.store(self.unacked_bytes() + bytes, Relaxed);
    }

    #[inline]
    pub fn release(&self, bytes: usize) {
        self.unacked_bytes.store(self.unacked_bytes() - bytes, Relaxed);
    }
}
