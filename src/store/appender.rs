//! The end of the log: records gather in RAM while one commit is on its way to the disk.

use std::sync::Arc;
use std::time::Duration;

use super::Log;
use super::commit::{Commit, Opening, Piece};
use super::directory::{Directory, SegmentId};
use super::record::{Position, Record};
use crate::base::Time;
use crate::disk::DiskFile;
use crate::disk::block::Seed;

/// How long records that nobody waits for may stay unsynced before a commit starts.
const LAZY_COMMIT: Duration = Duration::from_millis(10);
const EAGER_BYTES: usize = 1 << 20;
/// Records gather in buffers of one size, which are reused and never have to grow.
const BUFFER_BYTES: usize = 256 << 10;
const KEPT_BUFFERS: usize = 16;
/// Commits smaller than this, on average, are bound by the latency of a sync.
const SMALL_COMMIT_BYTES: u64 = 256 << 10;
/// Room for the `Synced` record that opens each batch.
const MARKER_BYTES: usize = 64;
pub const SPARES: usize = 2;

/// Counts commits. What was appended before a barrier is durable once its watermark is reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Watermark(u64);

struct Active {
    end: Position,
    file_bytes: u64,
    seed: Seed,
    began_at: Watermark,
}

pub struct Appender {
    active: Option<Active>,
    last_id: SegmentId,
    /// The size of the next segment. It grows with traffic, so that a quiet log stays small.
    pub segment_bytes: u64,
    pub largest_segment_bytes: u64,
    /// Files to reuse as segments, with their sizes.
    pub spares: Vec<(SegmentId, u64)>,
    file: Option<Box<dyn DiskFile>>,
    pending: Vec<Piece>,
    pending_bytes: usize,
    in_flight: Option<Arc<Vec<Piece>>>,
    buffers: Vec<Vec<u8>>,
    started: Watermark,
    pub durable: Watermark,
    /// Where the last record ends.
    end: Position,
    due: Time,
}

impl Appender {
    pub fn new(last_id: SegmentId, largest_segment_bytes: u64) -> Self {
        let mut appender = Self {
            active: None,
            last_id,
            segment_bytes: 0,
            largest_segment_bytes,
            spares: Vec::new(),
            file: None,
            pending: Vec::new(),
            pending_bytes: 0,
            in_flight: None,
            buffers: Vec::new(),
            started: Watermark(0),
            durable: Watermark(0),
            end: Position::default(),
            due: Time::NEVER,
        };
        appender.shrink();
        appender
    }

    pub fn smallest_segment_bytes(&self) -> u64 {
        self.largest_segment_bytes / 32
    }

    pub fn shrink(&mut self) {
        self.segment_bytes = self.smallest_segment_bytes();
        self.buffers = Vec::new();
    }

    pub fn next_id(&mut self, directory: &Directory) -> SegmentId {
        self.last_id = self.last_id.next_for(directory.shard);
        self.last_id
    }

    #[inline]
    pub fn has_room(&self, bytes: usize) -> bool {
        let fits = |active: &Active| {
            u64::from(active.end.offset) + (bytes + MARKER_BYTES) as u64 <= active.file_bytes
        };
        self.active.as_ref().is_some_and(fits)
    }

    /// Begins a segment with at least `room` bytes, and returns its id and size.
    pub fn roll(&mut self, directory: &Directory, room: usize) -> (SegmentId, u64) {
        let needed = (room + MARKER_BYTES) as u64;
        let spare = self.spares.pop_if(|(_, bytes)| *bytes >= needed);
        let file_bytes = spare.map_or(self.segment_bytes.max(needed), |(_, bytes)| bytes);
        self.segment_bytes = (4 * self.segment_bytes).min(self.largest_segment_bytes);
        let start = Position { segment: self.next_id(directory), offset: 0 };
        let seed = directory.segment_seed(start.segment);
        self.active = Some(Active { end: start, file_bytes, seed, began_at: self.started });
        self.begin_batch(Some(Opening { file_bytes, spare: spare.map(|(id, _)| id) }));
        (start.segment, file_bytes)
    }

    /// A commit, and a segment, is written only once all before it is synced.
    fn begin_batch(&mut self, opening: Option<Opening>) {
        self.begin_piece(opening, MARKER_BYTES);
        self.write(&Record::Synced(self.end), &[]);
    }

    fn begin_piece(&mut self, opening: Option<Opening>, room: usize) {
        let start = self.active.as_ref().expect("rolled").end;
        let kept = self.buffers.pop_if(|_| room <= BUFFER_BYTES);
        let bytes = kept.unwrap_or_else(|| Vec::with_capacity(room.max(BUFFER_BYTES)));
        self.pending.push(Piece { start, opening, bytes });
    }

    /// Returns the record's offset in the active segment, which must have room.
    #[inline]
    pub fn write(&mut self, record: &Record, message: &[u8]) -> u32 {
        if self.pending.is_empty() {
            self.begin_batch(None);
        }
        let room = record.size_bound() + message.len();
        if self
            .pending
            .last()
            .is_some_and(|piece| piece.bytes.capacity() - piece.bytes.len() < room)
        {
            self.begin_piece(None, room);
        }
        let active = self.active.as_mut().expect("rolled");
        let piece = self.pending.last_mut().expect("just ensured");
        let offset = active.end.offset;
        let size = active.seed.write(&mut piece.bytes, offset as usize, record, message);
        active.end.offset += size as u32;
        self.end = active.end;
        self.pending_bytes += size;
        offset
    }

    pub fn seal(&mut self) {
        self.active = None;
        if self.is_drained() {
            self.file = None;
        }
    }

    /// The first segment that may still be written to.
    pub fn first_unfinished(&self, directory: &Directory) -> SegmentId {
        let unwritten = self.unwritten().next().map(|piece| piece.start.segment);
        let active = self.active.as_ref().map(|active| active.end.segment);
        unwritten.or(active).unwrap_or_else(|| self.last_id.next_for(directory.shard))
    }

    /// The bytes from `position` on, if they have not reached their file.
    pub fn unwritten_at(&self, position: Position) -> Option<&[u8]> {
        let mut pieces = self.unwritten().filter(|piece| piece.start.segment == position.segment);
        pieces.find_map(|piece| {
            let skip = position.offset.checked_sub(piece.start.offset)? as usize;
            piece.bytes.get(skip..).filter(|rest| !rest.is_empty())
        })
    }

    fn unwritten(&self) -> impl Iterator<Item = &Piece> {
        self.in_flight.iter().flat_map(|pieces| pieces.iter()).chain(&self.pending)
    }

    pub fn barrier(&mut self, more_to_write: bool) -> Watermark {
        if self.pending.is_empty() && !more_to_write {
            return self.started;
        }
        self.due = Time(0);
        Watermark(self.started.0 + 1)
    }

    pub fn is_congested(&self) -> bool {
        self.pending_bytes as u64 > self.largest_segment_bytes / 8
    }

    pub fn is_drained(&self) -> bool {
        self.unwritten().next().is_none()
    }

    pub fn spare_bytes(&self) -> u64 {
        self.spares.iter().map(|(_, bytes)| bytes).sum()
    }

    /// Small commits sync much faster into blocks that have been written before. Large ones do
    /// not gain enough to pay for writing everything twice.
    pub fn wants_zeroed_spare(&self) -> bool {
        self.spares.is_empty()
            && self.active.as_ref().is_some_and(|active| {
                let (written, commits) =
                    (u64::from(active.end.offset), self.started.0 - active.began_at.0);
                written > active.file_bytes / 2 && written < commits * SMALL_COMMIT_BYTES
            })
    }

    pub fn poll_timeout(&self) -> Time {
        if self.in_flight.is_some() { Time::NEVER } else { self.due }
    }

    pub fn is_commit_due(&mut self, now: Time, log: Log, more_to_write: bool) -> bool {
        if self.pending.is_empty() && !more_to_write {
            return false;
        }
        self.due = self.due.min(now + LAZY_COMMIT);
        let eager = log == Log::Spill || self.pending_bytes >= EAGER_BYTES || self.is_congested();
        self.in_flight.is_none() && (eager || self.due <= now)
    }

    pub fn start_commit(&mut self, directory: &Arc<Directory>, now: Time) -> Commit {
        let pieces = Arc::new(std::mem::take(&mut self.pending));
        self.in_flight = Some(Arc::clone(&pieces));
        self.started.0 += 1;
        self.due = Time::NEVER;
        let bytes = std::mem::take(&mut self.pending_bytes);
        Commit {
            directory: Arc::clone(directory),
            pieces,
            written: 0,
            file: self.file.take(),
            bytes,
            started_at: now,
        }
    }

    pub fn finish_commit(&mut self, commit: Commit) {
        self.in_flight = None;
        self.durable = self.started;
        self.file = commit.file.filter(|_| self.active.is_some() || !self.pending.is_empty());
        for Piece { mut bytes, .. } in Arc::into_inner(commit.pieces).expect("the only holder now")
        {
            if bytes.capacity() == BUFFER_BYTES && self.buffers.len() < KEPT_BUFFERS {
                bytes.clear();
                self.buffers.push(bytes);
            }
        }
    }
}
