//! The rings between every two nodes, and each node's inbox for all other threads.

use std::io;

use crossbeam_queue::{ArrayQueue, SegQueue};

use super::control_thread::ControlErrand;
use super::doorbell::Doorbell;
use super::reactor::Errand;
use crate::base::ShardId;
use crate::mail::Batch;

const BATCHES: usize = 4;

/// Carries batches one way, from one producer to one consumer, and their buffers back.
pub struct Ring {
    full: ArrayQueue<Box<Batch>>,
    empty: ArrayQueue<Box<Batch>>,
}

impl Default for Ring {
    fn default() -> Self {
        Self { full: ArrayQueue::new(BATCHES), empty: ArrayQueue::new(BATCHES) }
    }
}

impl Ring {
    /// Swaps the batch for an empty one, unless the ring is full.
    pub fn send(&self, batch: &mut Batch) -> bool {
        if self.full.is_full() {
            return false;
        }
        let mut carrier = self.empty.pop().unwrap_or_default();
        std::mem::swap(batch, &mut carrier);
        self.full.push(carrier).expect("only this producer fills the ring");
        true
    }

    /// Reads what is waiting, and returns whether there was anything.
    pub fn receive(&self, mut read: impl FnMut(&mut Batch)) -> bool {
        let waiting = self.full.len();
        for mut batch in std::iter::from_fn(|| self.full.pop()).take(waiting) {
            read(&mut batch);
            batch.clear();
            drop(self.empty.push(batch));
        }
        waiting > 0
    }
}

pub struct Mesh {
    /// By receiver, then by sender. Control is the last of both.
    rings: Vec<Vec<Ring>>,
    pub doorbells: Vec<Doorbell>,
    errands: Vec<SegQueue<Errand>>,
    pub control_errands: SegQueue<ControlErrand>,
}

impl Mesh {
    pub fn new(shards: usize) -> io::Result<Self> {
        Ok(Self {
            rings: (0..=shards).map(|_| (0..=shards).map(|_| Ring::default()).collect()).collect(),
            doorbells: (0..=shards).map(|_| Doorbell::new()).collect::<io::Result<_>>()?,
            errands: (0..shards).map(|_| SegQueue::new()).collect(),
            control_errands: SegQueue::new(),
        })
    }

    pub fn shards(&self) -> usize {
        self.errands.len()
    }

    pub fn control(&self) -> ShardId {
        ShardId(self.shards() as u16)
    }

    pub fn send(&self, from: ShardId, to: ShardId, batch: &mut Batch) -> bool {
        let sent = self.rings[to.index()][from.index()].send(batch);
        self.doorbells[to.index()].ring();
        sent
    }

    /// Returns whether there was any mail.
    pub fn receive(&self, me: ShardId, mut read: impl FnMut(ShardId, &mut Batch)) -> bool {
        let rings = (0..).map(ShardId).zip(&self.rings[me.index()]);
        rings.fold(false, |any, (from, ring)| any | ring.receive(|batch| read(from, batch)))
    }

    pub fn send_errand(&self, to: ShardId, errand: Errand) {
        self.errands[to.index()].push(errand);
        self.doorbells[to.index()].ring();
    }

    pub fn send_control_errand(&self, errand: ControlErrand) {
        self.control_errands.push(errand);
        self.doorbells[self.shards()].ring();
    }

    pub fn next_errand(&self, me: ShardId) -> Option<Errand> {
        Some(&self.errands[me.index()]).filter(|errands| !errands.is_empty())?.pop()
    }

    pub fn has_mail(&self, me: ShardId) -> bool {
        let has_errands = self
            .errands
            .get(me.index())
            .map_or_else(|| !self.control_errands.is_empty(), |errands| !errands.is_empty());
        has_errands || self.rings[me.index()].iter().any(|ring| !ring.full.is_empty())
    }
}
