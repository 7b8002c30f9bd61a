//! The shard's budget for messages in RAM, and spilling to stay within it.
//!
//! From half the budget on, ready messages leave RAM: stored ones are dropped, transient ones go
//! to the spill log. Past the budget, publishers wait for that. What cannot leave is what
//! consumers hold unacked, so past the budget those that hold most get no more.

use std::collections::VecDeque;

use super::Queues;
use crate::base::QueueId;

const EVICTED_PER_TURN_BYTES: usize = 512 << 10;
const EVICTED_PER_QUEUE_BYTES: usize = 128 << 10;
/// Some whole runs, whose files are opened once.
const LARGEST_LOAD_BYTES: usize = 1 << 20;

pub struct Memory {
    pub used_bytes: usize,
    budget_bytes: usize,
    /// Queues that may have ready messages in RAM. They take turns to give them up.
    pub residents: VecDeque<QueueId>,
    is_relieving: bool,
}

impl Memory {
    pub fn new(budget_bytes: usize) -> Self {
        Self { used_bytes: 0, budget_bytes, residents: VecDeque::new(), is_relieving: false }
    }

    /// So little is in use that even a stored message which nobody waits for may stay.
    #[inline]
    pub fn is_plentiful(&self) -> bool {
        self.used_bytes < self.budget_bytes.min(32 << 20) / 64
    }

    /// Whether a lane with consumers may keep more stored messages than these in RAM.
    #[inline]
    pub fn allows_window(&self, window_bytes: usize) -> bool {
        window_bytes < self.budget_bytes.min(128 << 20) / 4 && !self.is_tight()
    }

    #[inline]
    pub fn is_tight(&self) -> bool {
        self.used_bytes > self.budget_bytes / 2
    }

    /// Once begun, eviction goes on for a while. Otherwise the tail of a backlog would fill the
    /// memory to the mark, and whatever is read of its head would be evicted again.
    pub fn wants_relief(&self) -> bool {
        let is_over = self.is_relieving && self.used_bytes > self.budget_bytes / 8 * 3;
        (is_over || self.is_tight()) && !self.residents.is_empty()
    }

    /// Whether spilling has fallen behind.
    #[inline]
    pub fn is_overrun(&self) -> bool {
        self.used_bytes > self.budget_bytes && !self.residents.is_empty()
    }

    /// Whether a connection that holds this much unacked may have more.
    #[inline]
    pub fn allows_unacked(&self, held_bytes: impl FnOnce() -> usize) -> bool {
        self.used_bytes <= self.budget_bytes
            || held_bytes()
                < self.budget_bytes
                    / if self.used_bytes < self.budget_bytes * 5 / 4 { 16 } else { 1024 }
    }

    /// How much one lane reads from disk at a time: less when many do so at once.
    pub fn load_bytes(&self, loads_in_flight: usize) -> usize {
        let room = (self.budget_bytes / 2).saturating_sub(self.used_bytes);
        let share = self.budget_bytes / 64 / (self.residents.len() + 1);
        (share.max(room / 16) / (loads_in_flight + 1))
            .clamp(self.budget_bytes.min(16 << 20) / 1024 + 1, LARGEST_LOAD_BYTES)
    }
}

impl Queues {
    pub(super) fn relieve_memory(&mut self) {
        let services = &mut self.services;
        let mut evicted = 0;
        while evicted < EVICTED_PER_TURN_BYTES && services.should_evict() {
            let id = services.memory.residents.pop_front().expect("there are residents");
            services.memory.is_relieving = true;
            // Looking costs something too.
            evicted += 256;
            let Some(queue) = self.queues.get_mut(&id) else { continue };
            let bytes = queue.contents.evict(EVICTED_PER_QUEUE_BYTES, &queue.settings, services);
            evicted += bytes;
            queue.is_resident = bytes >= EVICTED_PER_QUEUE_BYTES;
            if queue.is_resident {
                services.memory.residents.push_back(id);
            }
        }
        services.memory.is_relieving = services.memory.wants_relief();
    }
}
