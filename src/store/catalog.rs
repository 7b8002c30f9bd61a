//! Which runs lie in which segment, and how much of each segment is still live.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::directory::SegmentId;
use super::index::{self, Entry, RunIndex};
use super::lane::{Lane, Run};
use super::record::{LaneKey, Target};
use crate::base::Map;
use crate::message::MessageView;

#[derive(Debug, Default)]
pub struct Segment {
    pub file_bytes: u64,
    pub live_bytes: u64,
    /// The index of a sealed segment, until it is in its file.
    pub unsaved_index: Option<Arc<Vec<RunIndex>>>,
    /// Made by this process, and so not linked into another shard's directory.
    pub reusable: bool,
    /// The checkpoint on disk lists it, and so holds all that its records settled.
    pub is_listed: bool,
}

#[derive(Debug, Default)]
pub struct Catalog {
    pub lanes: Map<LaneKey, Lane>,
    pub segments: BTreeMap<SegmentId, Segment>,
    /// The segment being appended to. Its runs stay, even dead, until it is sealed: a consumer
    /// that keeps up would otherwise start a new run with every message.
    pub active: Option<SegmentId>,
    active_index: Vec<RunIndex>,
    pub next_sequence: u64,
}

impl Catalog {
    pub fn begin(&mut self, id: SegmentId, file_bytes: u64) {
        self.segments.insert(id, Segment { file_bytes, reusable: true, ..Segment::default() });
        self.active = Some(id);
    }

    /// Notes a message at `offset` in the active segment.
    #[inline]
    pub fn add(&mut self, target: &Target, offset: u32, message: MessageView) {
        let (segment, sequence) = (self.active.expect("a segment was begun"), target.sequence);
        let lane = self.lanes.entry(target.lane).or_insert_with(|| Lane::starting_at(sequence));
        let is_open =
            |run: &Run| run.segment == segment && !self.active_index[run.slot as usize].is_full();
        if !lane.runs.back().is_some_and(is_open) {
            let slot = self.active_index.len() as u32;
            lane.runs.push_back(Run {
                first: sequence,
                last: sequence,
                segment,
                slot,
                live_bytes: 0,
            });
            self.active_index.push(RunIndex::new(target.lane, sequence));
        }
        let run = lane.runs.back_mut().expect("just ensured");
        let weight = index::weight(message.size());
        run.last = sequence;
        run.live_bytes += weight;
        self.active_index[run.slot as usize].push(Entry::new(target, offset, message));
        self.segments.get_mut(&segment).expect("a segment was begun").live_bytes +=
            u64::from(weight);
        self.next_sequence = self.next_sequence.max(sequence + 1);
    }

    /// Settles messages whose weight, if known, lies in one run. False if the lane has none.
    #[inline]
    pub fn settle(&mut self, key: LaneKey, sequences: Range<u64>, weight: u32) -> bool {
        let Some(lane) = self.lanes.get_mut(&key) else { return false };
        self.next_sequence = self.next_sequence.max(sequences.end);
        if !lane.state.deliveries.is_empty() {
            lane.state.deliveries.extract_if(sequences.clone(), |_, _| true).for_each(drop);
        }
        let settled = lane.state.settled.insert(sequences.clone());
        let mut position = lane.position(sequences.start);
        while let Some(run) = lane.runs.get_mut(position).filter(|run| run.first < sequences.end) {
            let all_settled = settled.start <= run.first && run.last < settled.end;
            let freed = if all_settled { run.live_bytes } else { weight.min(run.live_bytes) };
            run.live_bytes -= freed;
            self.segments.get_mut(&run.segment).expect("a run's segment").live_bytes -=
                u64::from(freed);
            if run.live_bytes == 0 && Some(run.segment) != self.active {
                lane.remove_run(position);
            } else {
                position += 1;
            }
        }
        if lane.runs.is_empty() {
            self.lanes.remove(&key);
        }
        true
    }

    /// Weighs the live runs from `sequence` on whose index is in RAM. Returns where the others begin.
    pub fn reweigh(&mut self, key: LaneKey, sequence: u64) -> Vec<u64> {
        let Some(lane) = self.lanes.get(&key) else { return Vec::new() };
        let (mut weighed, mut on_disk) = (Vec::new(), Vec::new());
        for run in lane.runs.range(lane.position(sequence)..).filter(|run| run.live_bytes > 0) {
            let Some(index) = self.unsaved_index(run) else {
                on_disk.push(run.first);
                continue;
            };
            let live = index.entries().filter(|entry| !lane.state.settled.contains(entry.sequence));
            weighed.push((*run, live.map(|entry| index::weight(entry.size as usize)).sum()));
        }
        for (run, weight) in weighed {
            self.relocate(key, run.first, run.segment, run.slot, weight);
        }
        on_disk
    }

    pub fn forget(&mut self, key: LaneKey) {
        for run in self.lanes.remove(&key).into_iter().flat_map(|lane| lane.runs) {
            self.discount(&run);
        }
    }

    /// Takes the weight of a run that has left its lane from its segment.
    pub fn discount(&mut self, run: &Run) {
        self.segments.get_mut(&run.segment).expect("a run's segment").live_bytes -=
            u64::from(run.live_bytes);
    }

    pub fn count_deliveries(&mut self, key: LaneKey, sequence: u64, deliveries: u32) {
        if let Some(lane) =
            self.lanes.get_mut(&key).filter(|lane| !lane.state.settled.contains(sequence))
        {
            let count = lane.state.deliveries.entry(sequence).or_default();
            *count = deliveries.max(*count);
        }
    }

    pub fn mark_delivered(&mut self, key: LaneKey, below: u64) {
        // Transient messages took the sequences above, which the next start gives out again.
        let below = below.min(self.next_sequence);
        if let Some(lane) = self.lanes.get_mut(&key) {
            lane.state.delivered_below = lane.state.delivered_below.max(below);
        }
    }

    /// Ends the active segment, if there is one, and drops its dead runs.
    pub fn seal(&mut self) {
        let Some(id) = self.active.take() else { return };
        let mut index = std::mem::take(&mut self.active_index);
        for run in &mut index {
            if !self.keep_if_live(run.summary.lane, run.summary.first) {
                *run = RunIndex::default();
            }
        }
        self.segments.get_mut(&id).expect("the active segment").unsaved_index =
            Some(Arc::new(index));
    }

    fn keep_if_live(&mut self, key: LaneKey, first: u64) -> bool {
        let Some(lane) = self.lanes.get_mut(&key) else { return false };
        let Some(position) = lane.position_of_run(first) else { return false };
        if lane.runs[position].live_bytes > 0 {
            return true;
        }
        lane.remove_run(position);
        if lane.runs.is_empty() {
            self.lanes.remove(&key);
        }
        false
    }

    /// A run's index, if that is still in RAM.
    pub fn unsaved_index(&self, run: &Run) -> Option<&RunIndex> {
        if self.active == Some(run.segment) {
            return self.active_index.get(run.slot as usize);
        }
        self.segments[&run.segment].unsaved_index.as_ref()?.get(run.slot as usize)
    }

    /// Points a run, if it still lives, at its compacted copy.
    pub fn relocate(
        &mut self,
        key: LaneKey,
        first: u64,
        segment: SegmentId,
        slot: u32,
        weight: u32,
    ) {
        let Some(lane) = self.lanes.get_mut(&key) else { return };
        let Some(position) = lane.position_of_run(first) else { return };
        let old = lane.runs[position];
        let live_bytes = old.live_bytes.min(weight);
        lane.runs[position] = Run { segment, slot, live_bytes, ..old };
        self.discount(&old);
        self.segments.get_mut(&segment).expect("the new segment").live_bytes +=
            u64::from(live_bytes);
        self.keep_if_live(key, first);
    }

    pub fn disk_bytes(&self) -> u64 {
        self.segments.values().map(|segment| segment.file_bytes).sum()
    }

    pub fn live_bytes(&self) -> u64 {
        self.segments.values().map(|segment| segment.live_bytes).sum()
    }
}
