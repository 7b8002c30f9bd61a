//! Where bindings lead.

use super::Bag;
use crate::base::{QueueAddress, QueueId, ShardId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// An address taken apart, so that the variant fits in its padding.
    Queue(ShardId, QueueId),
    /// An exchange, by its number within the vhost.
    Exchange(u32),
}

impl From<QueueAddress> for Target {
    fn from(address: QueueAddress) -> Self {
        Self::Queue(address.shard, address.id)
    }
}

/// The targets of the bindings that matched. One may be there several times.
#[derive(Debug, Default)]
pub struct Matches {
    pub queues: Vec<QueueAddress>,
    pub exchanges: Vec<u32>,
}

impl Matches {
    #[inline]
    pub fn count(&self) -> usize {
        self.queues.len() + self.exchanges.len()
    }

    #[inline]
    pub(super) fn add(&mut self, target: Target) {
        match target {
            Target::Queue(shard, id) => self.queues.push(QueueAddress { shard, id }),
            Target::Exchange(number) => self.exchanges.push(number),
        }
    }

    #[inline]
    pub(super) fn add_all(&mut self, targets: &Bag<Target>) {
        match targets {
            Bag::Empty => {}
            Bag::One(target) => self.add(*target),
            Bag::Many(counts) => counts.keys().for_each(|target| self.add(*target)),
        }
    }
}
