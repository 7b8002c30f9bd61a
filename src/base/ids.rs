//! Identifiers. None is ever reused, so mail that arrives late finds nobody rather than a stranger.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::limits::MAX_SHARDS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShardId(pub u16);

impl ShardId {
    /// The shard that owns a queue. The hash is the same in every run and release.
    pub fn owning(vhost: &str, queue: &str, shards: usize) -> Self {
        let hash = xxh3_64_with_seed(queue.as_bytes(), xxh3_64(vhost.as_bytes()));
        Self((hash % shards as u64) as u16)
    }

    pub fn all(shards: usize) -> impl Iterator<Item = Self> {
        (0..shards as u16).map(Self)
    }

    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardSet([u64; MAX_SHARDS / 64]);

impl ShardSet {
    pub fn insert(&mut self, shard: ShardId) {
        self.0[shard.index() / 64] |= 1 << (shard.0 % 64);
    }

    pub fn insert_all(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(word, other)| *word |= other);
    }
}

impl Iterator for ShardSet {
    type Item = ShardId;

    fn next(&mut self) -> Option<ShardId> {
        let (index, word) = self.0.iter_mut().enumerate().find(|(_, word)| **word != 0)?;
        let bit = word.trailing_zeros() as u16;
        *word &= *word - 1;
        Some(ShardId(index as u16 * 64 + bit))
    }
}

/// One life of a queue: declaring its name again after a delete gives a new id.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct QueueId(pub u64);

/// Where mail for a queue goes. Addresses sort by shard first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueAddress {
    pub shard: ShardId,
    pub id: QueueId,
}

slotmap::new_key_type! {
    /// A connection, within its shard.
    pub struct ConnectionKey;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId {
    pub shard: ShardId,
    pub key: ConnectionKey,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn similar_names_spread_evenly() {
        let mut counts = [0; 64];
        for number in 0..64_000 {
            counts[ShardId::owning("/", &format!("orders.{number}"), 64).index()] += 1;
        }
        assert!(counts.iter().all(|count| (880..1120).contains(count)), "{counts:?}");
    }

    #[test]
    fn a_set_yields_each_shard_once_in_order() {
        let mut set = ShardSet::default();
        [200, 0, 64, 63, 64].into_iter().for_each(|shard| set.insert(ShardId(shard)));
        assert_eq!(set.map(|shard| shard.0).collect::<Vec<_>>(), [0, 63, 64, 200]);
    }
}
