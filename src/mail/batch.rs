//! The letters for one receiver, and what they enclose.

use std::iter::Take;
use std::vec::Drain;

use super::Letter;
use crate::base::QueueId;
use crate::message::{LocalParcels, Parcels, Unpacked};

const KEPT_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Batch {
    pub(super) letters: Vec<Letter>,
    pub(super) queues: Vec<QueueId>,
    pub(super) parcels: Parcels,
    /// Where the latest confirm is among the letters, so that the next can extend it.
    pub(super) last_confirm: usize,
}

/// A shard's mail to itself, which holds on to messages rather than copy them.
#[derive(Debug, Default)]
pub struct LocalBatch {
    pub(super) batch: Batch,
    pub(super) parcels: LocalParcels,
}

/// What the letters of a batch enclose, to be taken in the letters' order.
pub struct Enclosures<'b> {
    queues: &'b [QueueId],
    messages: Unpacked<'b>,
}

impl Batch {
    pub fn open(&mut self) -> (Drain<'_, Letter>, Enclosures<'_>) {
        let enclosures = Enclosures { queues: &self.queues, messages: self.parcels.unpack() };
        (self.letters.drain(..), enclosures)
    }

    /// About how much memory the letters take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.letters[..]) + size_of_val(&self.queues[..]) + self.parcels.copied_bytes()
    }

    /// Readies an opened batch to be filled again.
    pub fn clear(&mut self) {
        if self.letters.capacity() * size_of::<Letter>() + self.bytes() > KEPT_BYTES {
            *self = Self::default();
        }
        self.queues.clear();
        self.parcels.clear();
    }
}

impl LocalBatch {
    pub fn open(&mut self) -> (Drain<'_, Letter>, Enclosures<'_>) {
        let Batch { letters, queues, parcels, .. } = &mut self.batch;
        (letters.drain(..), Enclosures { queues, messages: parcels.unpack_local(&self.parcels) })
    }

    pub fn clear(&mut self) {
        self.batch.clear();
        self.parcels.clear();
    }
}

impl<'b> Enclosures<'b> {
    #[inline(always)]
    pub fn queues(&mut self, count: u32) -> &'b [QueueId] {
        self.queues.split_off(..count as usize).expect("the letter encloses its queues")
    }

    /// All of them must be taken, or the next letter would get the rest.
    #[inline(always)]
    pub fn messages(&mut self, count: u32) -> Take<&mut Unpacked<'b>> {
        self.messages.by_ref().take(count as usize)
    }
}
