//! A segment's index: for each run, where its messages lie. It can be rebuilt from the segment.
//!
//! ```text
//! offset of the summaries u32 | offset of each run u32 ... | a block per run ... | summaries
//! ```

use std::io;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::directory::{Directory, SegmentId};
use super::record::{LARGEST_COUNT, LaneKey, Note, Record, Target};
use crate::base::Map;
use crate::disk::block;
use crate::message::MessageView;

/// A run is decoded whole, so it is kept short.
const RUN_ENTRIES: u32 = 1024;
const RUN_BYTES: u32 = 512 << 10;

/// About what a message of `size` packed bytes takes in a segment.
pub fn weight(size: usize) -> u32 {
    size as u32 + 32
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub sequence: u64,
    pub offset: u32,
    pub size: u32,
    pub body_bytes: u32,
    pub note: Option<Note>,
}

impl Entry {
    #[inline]
    pub fn new(target: &Target, offset: u32, message: MessageView) -> Self {
        let (size, body_bytes) = (message.size() as u32, message.body().len() as u32);
        Self { sequence: target.sequence, offset, size, body_bytes, note: target.note }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub lane: LaneKey,
    pub first: u64,
    pub last: u64,
    pub count: u32,
    pub weight: u32,
    pub body_bytes: u32,
    pub has_notes: bool,
}

/// An entry as it is encoded: in differences, which are small numbers and so take few bytes.
#[derive(Serialize, Deserialize)]
struct Step {
    sequence: u64,
    offset: u32,
    size: u32,
    envelope_bytes: u32,
    /// If so, it follows. As an `Option` here it would double the time to decode those without.
    has_note: bool,
}

/// One run's part of an index.
#[derive(Clone, Debug, Default)]
pub struct RunIndex {
    pub summary: Summary,
    encoded: Vec<u8>,
    last_offset: u32,
}

impl RunIndex {
    pub fn new(lane: LaneKey, first: u64) -> Self {
        Self {
            summary: Summary { lane, first, last: first, ..Summary::default() },
            ..Self::default()
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.summary.count >= RUN_ENTRIES || self.summary.weight >= RUN_BYTES
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        let summary = &mut self.summary;
        let step = Step {
            sequence: entry.sequence - summary.last,
            offset: entry
                .offset
                .wrapping_sub(std::mem::replace(&mut self.last_offset, entry.offset)),
            size: entry.size,
            envelope_bytes: entry.size - entry.body_bytes,
            has_note: entry.note.is_some(),
        };
        block::put(&mut self.encoded, &step);
        entry.note.inspect(|note| block::put(&mut self.encoded, note));
        summary.last = entry.sequence;
        summary.count += 1;
        summary.weight += weight(entry.size as usize);
        summary.body_bytes += entry.body_bytes;
        summary.has_notes |= entry.note.is_some();
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        decode(self.summary.first, &self.encoded)
    }
}

fn decode(mut sequence: u64, mut encoded: &[u8]) -> impl Iterator<Item = Entry> {
    let mut offset = 0u32;
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let (step, rest) = postcard::take_from_bytes::<Step>(encoded).ok()?;
            (encoded, sequence, offset) =
                (rest, sequence.checked_add(step.sequence)?, offset.wrapping_add(step.offset));
            let body_bytes = step.size.checked_sub(step.envelope_bytes)?;
            let mut note = None;
            if step.has_note {
                (note, encoded) =
                    postcard::take_from_bytes(rest).map(|(note, rest)| (Some(note), rest)).ok()?;
            }
            Some(Entry { sequence, offset, size: step.size, body_bytes, note })
        },
    )
}

pub fn write(directory: &Directory, id: SegmentId, runs: &[RunIndex]) -> io::Result<()> {
    let mut content = Vec::with_capacity(runs.iter().map(|run| run.encoded.len() + 64).sum());
    content.resize(4 * (1 + runs.len()), 0);
    let begin = |content: &mut Vec<u8>, slot: usize| {
        let offset = content.len();
        content[4 * slot..][..4].copy_from_slice(&(offset as u32).to_le_bytes());
        offset
    };
    let seed = directory.index_seed(id);
    for (slot, run) in runs.iter().enumerate() {
        let offset = begin(&mut content, 1 + slot);
        seed.write(&mut content, offset, &(slot as u32, run.summary.first), &run.encoded);
    }
    let summaries: Vec<_> = runs.iter().map(|run| run.summary).collect();
    let offset = begin(&mut content, 0);
    seed.write(&mut content, offset, &summaries, &[]);

    // The old file may be linked into another shard's directory, and must stay as it is.
    directory.disk.remove(&directory.index_path(id))?;
    let file = directory.disk.create(&directory.index_path(id), 0)?;
    file.write_at(0, &content)?;
    directory.sync_file(&*file);
    Ok(())
}

/// An index file, mapped.
pub struct IndexFile<'d> {
    directory: &'d Directory,
    pub id: SegmentId,
    file: Box<dyn crate::disk::Mapping>,
}

impl<'d> IndexFile<'d> {
    pub fn open(directory: &'d Directory, id: SegmentId) -> io::Result<Self> {
        Ok(Self { directory, id, file: directory.map(&directory.index_path(id))? })
    }

    fn block(&self, table_slot: usize) -> Option<&[u8]> {
        let bytes = self.file.bytes();
        let offset = u32::from_le_bytes(*bytes.as_chunks().0.get(table_slot)?) as usize;
        self.directory.index_seed(self.id).read(bytes.get(offset..)?, offset)
    }

    /// By slot; `None` if they are damaged.
    pub fn summaries(&self) -> Option<Vec<Summary>> {
        let is_plausible = |run: &Summary| run.first <= run.last && run.last < LARGEST_COUNT;
        let summaries: Vec<_> = postcard::from_bytes(self.block(0)?).ok()?;
        summaries.iter().all(is_plausible).then_some(summaries)
    }

    /// A run's entries. If its block is damaged they are found again in the segment.
    pub fn entries(
        &self,
        lane: LaneKey,
        slot: u32,
        sequences: RangeInclusive<u64>,
    ) -> io::Result<Vec<Entry>> {
        let found = self
            .block(1 + slot as usize)
            .and_then(|block| postcard::take_from_bytes::<(u32, _)>(block).ok());
        if let Some(((found_slot, first), encoded)) = found
            && slot == found_slot
            && let entries = decode(first, encoded).collect::<Vec<_>>()
            && are_plausible(&entries, &sequences)
        {
            return Ok(entries);
        }
        let runs = rebuild(self.directory, self.id)?;
        let entries =
            runs.iter().filter(|run| run.summary.lane == lane).flat_map(RunIndex::entries);
        Ok(entries.filter(|entry| sequences.contains(&entry.sequence)).collect())
    }
}

fn are_plausible(entries: &[Entry], sequences: &RangeInclusive<u64>) -> bool {
    entries.is_sorted_by(|one, next| one.sequence < next.sequence)
        && entries.iter().all(|entry| sequences.contains(&entry.sequence))
        && entries.iter().map(|entry| u64::from(entry.size)).sum::<u64>() < i32::MAX as u64
}

/// Indexes a segment from its intact records.
pub fn rebuild(directory: &Directory, id: SegmentId) -> io::Result<Vec<RunIndex>> {
    tracing::warn!(
        index = directory.index_path(id),
        "the index is damaged: reading the segment instead"
    );
    let file = directory.map(&directory.segment_path(id))?;
    let mut lanes: Map<LaneKey, Vec<Entry>> = Map::default();
    for (offset, payload) in directory.segment_seed(id).scan(file.bytes()) {
        if let Some((Record::Message(targets), packed)) = Record::decode(payload)
            && let Some(message) = MessageView::from_packed(packed)
        {
            for target in targets.iter() {
                lanes.entry(target.lane).or_default().push(Entry::new(
                    target,
                    offset as u32,
                    message,
                ));
            }
        }
    }
    // A compacted segment may hold distant parts of a lane, with other segments' runs between
    // them. Runs must not overlap, so none here spans a gap.
    let mut runs: Vec<RunIndex> = Vec::new();
    for (lane, mut entries) in lanes {
        entries.sort_by_key(|entry| entry.sequence);
        entries.dedup_by_key(|entry| entry.sequence);
        for entry in entries {
            let continues = |run: &RunIndex| {
                run.summary.lane == lane && run.summary.last + 1 == entry.sequence && !run.is_full()
            };
            if !runs.last().is_some_and(continues) {
                runs.push(RunIndex::new(lane, entry.sequence));
            }
            runs.last_mut().expect("just ensured").push(entry);
        }
    }
    runs.sort_by_key(|run| (run.summary.lane, run.summary.first));
    Ok(runs)
}
