//! Reading a run: its live entries from the index, and their messages from the segment.

use std::io;
use std::ops::Range;

use super::catalog::Catalog;
use super::directory::{Directory, SegmentId};
use super::index::{self, Entry, IndexFile};
use super::lane::{Lane, Run};
use super::record::{LaneKey, message_in};
use crate::base::RangeSet;
use crate::disk::Mapping;
use crate::disk::block::HEAD_BYTES;
use crate::message::MessageView;
use crate::wire::Properties;

/// Stands in an index for a record that compaction found damaged, so that its queue still hears.
pub const LOST_OFFSET: u32 = u32::MAX;

/// A run to read, and what of it to skip.
pub struct Source {
    pub lane: LaneKey,
    pub run: Run,
    pub settled: RangeSet,
    /// The entries, if the index is not in its file yet.
    pub unsaved: Option<Vec<Entry>>,
}

impl Source {
    pub fn new(catalog: &Catalog, key: LaneKey, lane: &Lane, run: &Run) -> Self {
        let unsaved = catalog.unsaved_index(run).map(|index| index.entries().collect());
        Self { lane: key, run: *run, settled: lane.state.settled.within(run.sequences()), unsaved }
    }

    /// `index` keeps the file last used open for the next run.
    pub fn live_entries<'d>(
        &self,
        directory: &'d Directory,
        index: &mut Option<IndexFile<'d>>,
    ) -> io::Result<Vec<Entry>> {
        let Run { first, last, segment, slot, .. } = self.run;
        let mut entries = if let Some(entries) = &self.unsaved {
            entries.clone()
        } else {
            let open = index.take().filter(|open| open.id == segment);
            let index = index.insert(open.map_or_else(|| IndexFile::open(directory, segment), Ok)?);
            index.entries(self.lane, slot, first..=last)?
        };
        entries.retain(|entry| !self.settled.contains(entry.sequence));
        Ok(entries)
    }

    /// If the live entries weigh less than the run, the stretches of it where there are none.
    pub fn vacancies(&self, entries: &[Entry]) -> Vec<Range<u64>> {
        let weight = entries.iter().map(|entry| u64::from(index::weight(entry.size as usize)));
        if self.unsaved.is_some() || weight.sum::<u64>() >= self.run.live_bytes.into() {
            return Vec::new();
        }
        let mut occupied = RangeSet::default();
        entries.iter().for_each(|entry| _ = occupied.insert(entry.sequence..entry.sequence + 1));
        occupied.gaps(self.run.sequences()).collect()
    }
}

/// A segment, mapped.
pub struct SegmentFile<'d> {
    directory: &'d Directory,
    pub id: SegmentId,
    file: Box<dyn Mapping>,
}

impl<'d> SegmentFile<'d> {
    /// Makes `slot` hold the segment `id`, which it may do already.
    pub fn open<'s>(
        slot: &'s mut Option<Self>,
        directory: &'d Directory,
        id: SegmentId,
    ) -> io::Result<&'s Self> {
        Ok(match slot.take().filter(|open| open.id == id) {
            Some(open) => slot.insert(open),
            None => slot.insert(Self {
                directory,
                id,
                file: directory.map(&directory.segment_path(id))?,
            }),
        })
    }

    /// Reads the entries' pages in one go, unless they are mostly other lanes'.
    pub fn prefault(&self, entries: &[Entry]) {
        if let [first, .., last] = entries {
            let span = first.offset as usize..last.offset as usize + last.size as usize;
            if span.len() / 4 < entries.iter().map(|entry| entry.size as usize).sum() {
                self.file.prefault(span);
            }
        }
    }

    pub fn intact_message(&self, entry: &Entry) -> Option<MessageView<'_>> {
        let offset = entry.offset as usize;
        let bytes = self.file.bytes().get(offset..)?;
        message_in(self.directory.segment_seed(self.id).read(bytes, offset)?, entry.size)
            .filter(|message| has_valid_properties(*message))
    }

    /// Sets the record aside if it is damaged.
    pub fn message(&self, entry: &Entry) -> Option<MessageView<'_>> {
        let message = self.intact_message(entry);
        if message.is_none() && entry.offset != LOST_OFFSET {
            let bytes = self.file.bytes().get(entry.offset as usize..).unwrap_or_default();
            let length = bytes.len().min(entry.size as usize + 8 * HEAD_BYTES);
            self.directory.set_aside(self.id, entry.offset as usize, &bytes[..length]);
        }
        message
    }
}

/// Queues take that for granted.
fn has_valid_properties(message: MessageView) -> bool {
    Properties::decode(message.envelope().properties)
        .is_ok_and(|properties| properties.headers.is_none_or(|headers| headers.validate().is_ok()))
}
