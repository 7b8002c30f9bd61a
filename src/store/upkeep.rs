//! Decides when to checkpoint, compact, and remove or reuse files. One such job runs at a time.

use std::time::Duration;

use super::appender::SPARES;
use super::catalog::Segment;
use super::checkpoint::Checkpointing;
use super::compaction::{self, Compaction};
use super::directory::SegmentId;
use super::job::Task;
use super::tidy::Tidy;
use super::{Log, Store};
use crate::base::Time;

/// How often a busy log is looked over. Consumers that keep up kill a sealed segment within
/// this time, and then it needs no index.
const REVIEW_INTERVAL: Duration = Duration::from_millis(20);
/// How often a checkpoint is tried on a full disk.
const FULL_DISK_INTERVAL: Duration = Duration::from_millis(200);
/// After this long without traffic, the log gives back all the room it can.
const IDLE_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Open,
    Closing,
    Closed,
}

#[derive(Debug)]
pub struct Upkeep {
    phase: Phase,
    running: bool,
    active: bool,
    /// The disk was too full for the last checkpoint.
    lacks_room: bool,
    /// No checkpoint covers what recovery found. Until one does, nothing is written behind it: its
    /// tail may be torn, and may settle sequences that are now given out again.
    pub is_recovering: bool,
    review_at: Time,
    idle_at: Time,
    /// Unneeded segments, and how many loads must have finished before none can be reading them.
    retired: Vec<(SegmentId, Segment)>,
    retired_after_loads: u64,
    pub loads_started: u64,
    pub loads_finished: u64,
}

impl Default for Upkeep {
    fn default() -> Self {
        Self {
            phase: Phase::Open,
            running: false,
            active: true,
            lacks_room: false,
            is_recovering: false,
            review_at: Time::NEVER,
            idle_at: Time::NEVER,
            retired: Vec::new(),
            retired_after_loads: 0,
            loads_started: 0,
            loads_finished: 0,
        }
    }
}

impl Upkeep {
    #[inline]
    pub fn note_activity(&mut self) {
        self.active = true;
    }

    pub fn poll_timeout(&self) -> Time {
        if self.running || !self.is_reviewing() { Time::NEVER } else { self.review_at }
    }

    fn is_reviewing(&self) -> bool {
        self.phase == Phase::Open || self.lacks_room
    }

    pub fn close(&mut self) {
        self.phase = Phase::Closing;
    }

    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed && !self.running && self.retired.is_empty()
    }
}

impl Store {
    pub(super) fn poll_upkeep(&mut self, now: Time) -> Option<Task> {
        let upkeep = &mut self.upkeep;
        if std::mem::take(&mut upkeep.active) {
            upkeep.review_at = upkeep.review_at.min(now + REVIEW_INTERVAL);
            upkeep.idle_at = now + IDLE_TIME;
        }
        if upkeep.running {
            return None;
        }
        let task = if !upkeep.retired.is_empty() {
            upkeep.review_at = now + REVIEW_INTERVAL;
            (upkeep.loads_finished >= upkeep.retired_after_loads)
                .then(|| Task::Tidy(self.plan_removal()))
        } else if upkeep.phase == Phase::Closing && self.appender.is_drained() {
            upkeep.phase = Phase::Closed;
            let mut job = self.plan_checkpoint();
            (job.checkpoint.clean, job.may_give_up) = (true, false);
            Some(Task::Checkpoint(Box::new(job)))
        } else if upkeep.is_reviewing() && upkeep.review_at <= now {
            self.review(now)
        } else {
            None
        };
        self.upkeep.running = task.is_some();
        task
    }

    fn review(&mut self, now: Time) -> Option<Task> {
        let idle = self.upkeep.idle_at <= now && self.appender.is_drained();
        if idle {
            self.appender.shrink();
            let is_large = |id| self.catalog.segments[&id].file_bytes > self.appender.segment_bytes;
            if self.catalog.active.is_some_and(is_large) {
                self.seal();
            }
        }
        let task = self
            .plan_collection(idle)
            .map(|job| Task::Checkpoint(Box::new(job)))
            .or_else(|| self.plan_spares(idle));
        self.upkeep.review_at = match (&task, idle) {
            (None, true) => Time::NEVER,
            (None, false) if self.appender.is_drained() => self.upkeep.idle_at,
            _ if self.upkeep.lacks_room => now + FULL_DISK_INTERVAL,
            _ => now + REVIEW_INTERVAL,
        };
        task
    }

    fn finished_segments(&self) -> Vec<SegmentId> {
        let unfinished = self.appender.first_unfinished(&self.directory);
        self.catalog
            .segments
            .keys()
            .copied()
            .filter(|id| !id.is_appended() || *id < unfinished)
            .collect()
    }

    pub(super) fn plan_checkpoint(&self) -> Checkpointing {
        let replay_from = self.appender.first_unfinished(&self.directory);
        Checkpointing::plan(&self.directory, &self.catalog, &self.finished_segments(), replay_from)
    }

    fn plan_collection(&mut self, idle: bool) -> Option<Checkpointing> {
        let finished = self.finished_segments();
        let largest = self.appender.largest_segment_bytes;
        let slack = if idle { self.appender.smallest_segment_bytes() } else { 2 * largest };
        let victims =
            compaction::choose_victims(&self.catalog, finished.iter().copied(), slack, largest);
        let has_news = |id| {
            let segment: &Segment = &self.catalog.segments[id];
            segment.live_bytes == 0 || segment.unsaved_index.is_some()
        };
        if victims.is_empty() && !self.upkeep.lacks_room && !finished.iter().any(has_news) {
            return None;
        }
        let mut job = self.plan_checkpoint();
        if !victims.is_empty() && !self.upkeep.lacks_room {
            let output = self.appender.next_id(&self.directory).written_whole();
            job.compaction = Some(Compaction::plan(&self.catalog, victims, output));
        }
        Some(job)
    }

    fn plan_spares(&mut self, idle: bool) -> Option<Task> {
        let mut tidy = Tidy::new(&self.directory);
        if idle && !self.appender.spares.is_empty() {
            tidy.segments = self.appender.spares.drain(..).map(|(id, _)| id).collect();
        } else if !idle && self.directory.log == Log::Durable && self.appender.wants_zeroed_spare()
        {
            let id = self.appender.next_id(&self.directory).written_whole();
            tidy.spare = Some((id, self.appender.segment_bytes));
        } else {
            return None;
        }
        Some(Task::Tidy(tidy))
    }

    fn plan_removal(&mut self) -> Tidy {
        let mut tidy = Tidy::new(&self.directory);
        tidy.are_listed = self.upkeep.lacks_room;
        for (id, segment) in self.upkeep.retired.drain(..) {
            tidy.indexes.push(id);
            let fits = segment.reusable && segment.file_bytes == self.appender.segment_bytes;
            let is_wanted = self.upkeep.phase == Phase::Open && !self.upkeep.lacks_room;
            if fits && is_wanted && self.appender.spares.len() < SPARES {
                self.appender.spares.push((id, segment.file_bytes));
            } else {
                tidy.segments.push(id);
            }
        }
        tidy
    }

    pub(super) fn finish_checkpoint(&mut self, job: Checkpointing) {
        self.upkeep.running = false;
        if job.has_given_up && !self.upkeep.lacks_room {
            let log = self.directory.path.as_str();
            tracing::error!(log, "the disk is too full for a checkpoint: drain or purge queues");
        }
        self.upkeep.lacks_room = job.has_given_up;
        self.upkeep.is_recovering &= job.has_given_up;
        self.upkeep.retired = job.finish(&mut self.catalog);
        self.upkeep.retired_after_loads = self.upkeep.loads_started;
    }

    pub(super) fn finish_tidy(&mut self, job: Tidy) {
        self.upkeep.running = false;
        self.appender.spares.extend(job.spare);
    }
}
