//! What the store remembers of one lane.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::directory::SegmentId;
use crate::base::RangeSet;

/// A stretch of a lane within one segment. The lane's other messages in between are transient.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub first: u64,
    pub last: u64,
    pub segment: SegmentId,
    /// Its place in the segment's index.
    pub slot: u32,
    /// The weight of its unsettled messages. After a partial purge it is too high, never too low.
    pub live_bytes: u32,
}

impl Run {
    pub fn sequences(&self) -> Range<u64> {
        self.first..self.last + 1
    }
}

/// The part of a lane that a checkpoint keeps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaneState {
    pub settled: RangeSet,
    /// Whatever is unsettled below this may have reached a consumer.
    pub delivered_below: u64,
    pub deliveries: BTreeMap<u64, u32>,
}

#[derive(Debug, Default)]
pub struct Lane {
    /// Ascending, and never overlapping.
    pub runs: VecDeque<Run>,
    pub state: LaneState,
}

impl Lane {
    pub fn starting_at(sequence: u64) -> Self {
        let state = LaneState { settled: RangeSet::below(sequence), ..LaneState::default() };
        Self { runs: VecDeque::with_capacity(1), state }
    }

    /// The position of the first run that ends at or after `sequence`.
    #[inline]
    pub fn position(&self, sequence: u64) -> usize {
        match (self.runs.front(), self.runs.back()) {
            (Some(front), _) if sequence <= front.last => 0,
            (_, Some(back)) if back.sequences().contains(&sequence) => self.runs.len() - 1,
            _ => self.runs.partition_point(|run| run.last < sequence),
        }
    }

    /// The position of the run that begins at `first`, if it still lives.
    pub fn position_of_run(&self, first: u64) -> Option<usize> {
        let position = self.position(first);
        (self.runs.get(position)?.first == first).then_some(position)
    }

    /// The runs with unsettled messages at or after `from`.
    pub fn runs_from(&self, from: u64) -> impl Iterator<Item = &Run> {
        let from = self.state.settled.first_absent_from(from);
        self.runs.range(self.position(from)..).filter(|run| run.live_bytes > 0)
    }

    /// Sorts recovered runs, and returns those that compaction had replaced by a copy. They turn
    /// up when a segment that several shards shared comes back beside that copy.
    pub fn arrange_runs(&mut self) -> Vec<Run> {
        let (mut found, mut replaced) = (Vec::from(std::mem::take(&mut self.runs)), Vec::new());
        found.sort_by_key(|run| run.first);
        for run in found {
            let is_older = |kept: &mut Run| run.first <= kept.last && kept.segment < run.segment;
            replaced.extend(self.runs.pop_back_if(is_older));
            match self.runs.back() {
                Some(kept) if run.first <= kept.last => replaced.push(run),
                _ => self.runs.push_back(run),
            }
        }
        replaced
    }

    /// Removes a run with nothing live. Settling the gap it leaves keeps the settled set small
    /// where transient and stored messages alternate.
    pub fn remove_run(&mut self, position: usize) {
        let run = self.runs.remove(position).expect("the position of a run");
        let start = position.checked_sub(1).map_or(0, |before| self.runs[before].last + 1);
        let end = self.runs.get(position).map_or(run.last + 1, |after| after.first);
        self.state.settled.insert(start..end);
    }
}
