//! One shard's log of messages, shared by all its queues. `docs/storage.md` has the format.
//!
//! The store sees queues as *lanes*: sequences of messages that are appended in ascending order
//! and settled in any. RAM holds a [`Run`](lane::Run) per stretch of a lane within a segment,
//! never an entry per message.
//!
//! A [`Store`] does no I/O once it is open. It hands out [`Job`]s through `poll_job`, which run
//! on other threads and come back through `handle_job`. A job that fails is simply run again.

mod appender;
mod catalog;
pub mod check;
mod checkpoint;
mod commit;
mod compaction;
mod directory;
mod folder;
mod index;
mod job;
mod lane;
mod load;
mod record;
mod recovery;
mod source;
mod tidy;
mod upkeep;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use appender::Appender;
pub use appender::Watermark;
use catalog::Catalog;
use directory::Directory;
pub use folder::{Folder, ShardLogs};
pub use job::{Finished, Job, Worker};
pub use load::{Loaded, LoadedEntry, Selection};
use record::Record;
pub use record::{LaneKey, Note, Target};
pub use recovery::RecoveredLane;
use upkeep::Upkeep;

use crate::base::Time;
use crate::message::MessageView;

/// A whole word, since an `Option` of a queue's entry keeps its tag here. Beside a one-byte tag the
/// rest is moved in overlapping pieces, and the processor stalls on each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Log {
    /// Synced, and recovered at the next start.
    Durable,
    /// Transient messages that do not fit in RAM. Emptied at every start.
    Spill,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StoreUsage {
    pub disk_bytes: u64,
    pub live_bytes: u64,
    pub segments: usize,
    pub damaged_records: u64,
}

pub struct Store {
    directory: Arc<Directory>,
    catalog: Catalog,
    appender: Appender,
    upkeep: Upkeep,
    /// Settled since the last commit began, and not yet in a record.
    settlements: Vec<(LaneKey, Range<u64>)>,
    loads: VecDeque<load::Load>,
    damaged_records: u64,
}

impl Store {
    fn new(directory: Directory, catalog: Catalog, appender: Appender) -> Self {
        Self {
            directory: Arc::new(directory),
            catalog,
            appender,
            upkeep: Upkeep::default(),
            settlements: Vec::new(),
            loads: VecDeque::new(),
            damaged_records: 0,
        }
    }

    /// Stores a message once, for any number of lanes.
    #[inline]
    pub fn append(&mut self, targets: &[Target], message: MessageView) {
        let offset = self.write(&Record::Message(targets.into()), message.packed());
        for target in targets {
            self.catalog.add(target, offset, message);
        }
    }

    /// Lets go of a message of `size` packed bytes.
    #[inline]
    pub fn settle(&mut self, lane: LaneKey, sequence: u64, size: usize) {
        self.settle_range(lane, sequence..sequence + 1, index::weight(size));
    }

    /// Lets go of whatever messages the range holds.
    pub fn purge(&mut self, lane: LaneKey, sequences: Range<u64>) {
        self.settle_range(lane, sequences, 0);
    }

    /// A purge leaves a run that it took only part of too heavy, and gaps in the run could then
    /// keep it for good. This mends those from `sequence` on: on disk, by a load that finds the gaps.
    pub fn reweigh(&mut self, lane: LaneKey, sequence: u64) {
        let on_disk = self.catalog.reweigh(lane, sequence);
        if !on_disk.is_empty() {
            self.load(lane, Selection::Only(on_disk));
        }
    }

    #[inline]
    fn settle_range(&mut self, lane: LaneKey, sequences: Range<u64>, weight: u32) {
        if !self.catalog.settle(lane, sequences.clone(), weight) {
            return;
        }
        self.upkeep.note_activity();
        if self.directory.log == Log::Durable {
            match self.settlements.last_mut() {
                Some((last, range)) if *last == lane && range.end == sequences.start => {
                    range.end = sequences.end
                }
                _ => self.settlements.push((lane, sequences)),
            }
        }
    }

    /// Drops a lane of a deleted queue. A crash may yet undo the deletion, and the acks that
    /// came for the queue meanwhile were ignored, so the log is told too.
    pub fn forget(&mut self, lane: LaneKey) {
        self.purge(lane, 0..self.catalog.next_sequence);
        self.catalog.forget(lane);
    }

    pub fn count_deliveries(&mut self, lane: LaneKey, sequence: u64, deliveries: u32) {
        self.catalog.count_deliveries(lane, sequence, deliveries);
        self.write(&Record::Deliveries { lane, sequence, deliveries }, &[]);
    }

    /// A sequence number above every one that this log knows of.
    pub fn next_sequence(&self) -> u64 {
        self.catalog.next_sequence
    }

    /// A lower bound on the lane's first stored message at or after `from`, if there may be one.
    pub fn first_from(&self, lane: LaneKey, from: u64) -> Option<u64> {
        let lane = self.catalog.lanes.get(&lane)?;
        lane.runs_from(from).next().map(|run| run.first.max(from))
    }

    /// Starts reading messages. The answer is returned at once if none has reached its file yet,
    /// and otherwise by `handle_job`.
    pub fn load(&mut self, lane: LaneKey, selection: Selection) -> Option<Loaded> {
        let load =
            load::Load::plan(&self.directory, &self.catalog, &self.appender, lane, selection);
        if load.needs_disk() {
            self.upkeep.loads_started += 1;
            self.loads.push_back(load);
            return None;
        }
        Some(load.into_loaded())
    }

    #[inline]
    pub fn loads_in_flight(&self) -> usize {
        (self.upkeep.loads_started - self.upkeep.loads_finished) as usize
    }

    /// Asks for a commit without delay, and returns the watermark that will cover all so far.
    pub fn barrier(&mut self) -> Watermark {
        self.appender.barrier(!self.settlements.is_empty())
    }

    pub fn durable(&self) -> Watermark {
        self.appender.durable
    }

    /// Whether appends are coming faster than the disk takes them.
    pub fn is_congested(&self) -> bool {
        self.appender.is_congested()
    }

    pub fn usage(&self) -> StoreUsage {
        StoreUsage {
            disk_bytes: self.catalog.disk_bytes() + self.appender.spare_bytes(),
            live_bytes: self.catalog.live_bytes(),
            segments: self.catalog.segments.len(),
            damaged_records: self.damaged_records,
        }
    }

    #[inline]
    fn write(&mut self, record: &Record, message: &[u8]) -> u32 {
        self.upkeep.note_activity();
        let room = record.size_bound() + message.len();
        if !self.appender.has_room(room) {
            let (id, file_bytes) = self.appender.roll(&self.directory, room);
            self.catalog.seal();
            self.catalog.begin(id, file_bytes);
        }
        self.appender.write(record, message)
    }

    fn write_settlements(&mut self) {
        // In parts, so that no record outgrows a small segment.
        for part in std::mem::take(&mut self.settlements).chunks(1024) {
            self.write(&Record::Settled(part.into()), &[]);
        }
    }

    /// When `poll_job` next has something to do unprompted.
    pub fn poll_timeout(&self) -> Time {
        let commit_at =
            if self.upkeep.is_recovering { Time::NEVER } else { self.appender.poll_timeout() };
        commit_at.min(self.upkeep.poll_timeout())
    }

    /// Ends the log with a checkpoint that tells the next start it was a clean stop.
    /// `delivered` gives, for each lane, the sequence below which all was delivered.
    pub fn close(&mut self, delivered: impl Iterator<Item = (LaneKey, u64)>) {
        for (lane, below) in delivered {
            self.catalog.mark_delivered(lane, below);
        }
        self.write_settlements();
        self.barrier();
        self.seal();
        self.upkeep.close();
    }

    pub fn is_closed(&self) -> bool {
        self.upkeep.is_closed()
    }

    fn seal(&mut self) {
        self.appender.seal();
        self.catalog.seal();
    }
}
