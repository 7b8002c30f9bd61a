//! Earlier states of the shards' histograms. The present less one of them is a recent window.
//!
//! They are kept encoded, thinned as they age, and shared for as long as nothing is recorded.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hdrhistogram::serialization::{Deserializer, Serializer, V2Serializer};

use crate::base::{ShardId, Time};
use crate::latency::{Histogram, Histograms};

pub const LONGEST_WINDOW: Duration = Duration::from_secs(15 * 60);
/// Older snapshots are kept `COARSE_STEP` apart.
const FINE_AGE: Duration = Duration::from_secs(65);
const COARSE_STEP: Duration = Duration::from_secs(30);

pub const NAMES: [&str; 5] =
    ["publish_to_delivery", "delivery_to_ack", "publish_to_confirm", "sync", "sync_batch_bytes"];

/// In the order of [`NAMES`].
pub type Set = [Histogram; 5];

pub fn into_set(all: Histograms) -> Set {
    [
        all.publish_to_delivery,
        all.delivery_to_ack,
        all.publish_to_confirm,
        all.sync,
        all.sync_batch_bytes,
    ]
}

pub fn encode(histogram: &Histogram) -> Vec<u8> {
    let mut bytes = Vec::new();
    V2Serializer::new().serialize(histogram, &mut bytes).expect("a Vec takes any write");
    bytes.shrink_to_fit();
    bytes
}

#[derive(Clone)]
pub struct Snapshot {
    pub taken_at: Time,
    /// By shard; `None` while it has recorded nothing.
    shards: Vec<Option<Arc<[Vec<u8>; 5]>>>,
}

impl Snapshot {
    pub fn set(&mut self, shard: ShardId, histograms: &Set) {
        self.shards[shard.index()] = Some(Arc::new(histograms.each_ref().map(encode)));
    }

    pub fn subtract_from(&self, shard: ShardId, present: &mut Set) {
        let Some(encoded) = &self.shards[shard.index()] else { return };
        for (histogram, bytes) in present.iter_mut().zip(encoded.iter()) {
            let earlier: Histogram =
                Deserializer::new().deserialize(&mut bytes.as_slice()).expect("we encoded it");
            histogram.subtract(earlier).expect("counts only rise");
        }
    }
}

/// The oldest first, and never empty.
pub struct History(VecDeque<Snapshot>);

impl History {
    pub fn new(shards: usize, started_at: Time) -> Self {
        Self([Snapshot { taken_at: started_at, shards: vec![None; shards] }].into())
    }

    pub fn latest(&self) -> &Snapshot {
        self.0.back().expect("there is always one")
    }

    pub fn push(&mut self, snapshot: Snapshot) {
        let now = snapshot.taken_at;
        self.0.push_back(snapshot);
        while now - self.0[1].taken_at >= LONGEST_WINDOW {
            self.0.pop_front();
        }
        let mut last_kept = None;
        self.0.retain(|&Snapshot { taken_at, .. }| {
            let keep = now - taken_at < FINE_AGE
                || last_kept.is_none_or(|last| taken_at - last >= COARSE_STEP);
            last_kept = keep.then_some(taken_at).or(last_kept);
            keep
        });
    }

    /// The latest that is at least as old as the window, or else the oldest.
    pub fn before(&self, now: Time, window: Duration) -> &Snapshot {
        self.0.iter().rfind(|snapshot| now - snapshot.taken_at >= window).unwrap_or(&self.0[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::latency::new_histogram;

    #[test]
    fn every_window_is_covered_closely_by_few_snapshots() {
        let (mut history, mut now) = (History::new(1, Time(0)), Time(0));
        let mut present: Set = std::array::from_fn(|_| new_histogram());
        for _ in 0..400 {
            now = now + Duration::from_secs(5);
            present[0].saturating_record_n(1000, 5);
            let mut snapshot = Snapshot { taken_at: now, ..history.latest().clone() };
            snapshot.set(ShardId(0), &present);
            history.push(snapshot);
        }
        assert!(history.0.len() < 48, "{}", history.0.len());
        for (seconds, slack) in [(1, 5), (60, 5), (300, 30), (900, 30)] {
            let snapshot = history.before(now, Duration::from_secs(seconds));
            let mut window = present.clone();
            snapshot.subtract_from(ShardId(0), &mut window);
            assert_eq!(window[0].len(), (now - snapshot.taken_at).as_secs());
            assert!((seconds..seconds + slack).contains(&window[0].len()));
        }
    }
}
