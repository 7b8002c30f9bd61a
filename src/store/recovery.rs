//! Opening a log: the checkpoint, the indexes' summaries, and a replay of the tail.
//!
//! Every intact record of the tail counts, even beyond a gap. No record depends on an earlier
//! unsynced one, so that is safe, and it saves the messages around a corrupt record.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::Store;
use super::appender::Appender;
use super::catalog::{Catalog, Segment};
use super::checkpoint::Checkpoint;
use super::directory::{Directory, SegmentId};
use super::index::{self, IndexFile, Summary};
use super::lane::{Lane, Run};
use super::record::{LaneKey, Position, Record, Target};
use super::source::Source;
use crate::base::{Map, QueueId, Time};
use crate::disk;
use crate::disk::block::HEAD_BYTES;
use crate::message::MessageView;

/// What a queue needs to take up a lane again.
#[derive(Debug, Default)]
pub struct RecoveredLane {
    pub key: LaneKey,
    pub count: u64,
    pub body_bytes: u64,
    pub delivered_below: u64,
    pub deadlines: Vec<(Time, u64)>,
    pub fingerprints: Vec<u128>,
}

/// A log as it was found. Reading it changes nothing on disk.
pub struct Survey {
    pub catalog: Catalog,
    pub lanes: Vec<RecoveredLane>,
    tail: Vec<SegmentId>,
    /// Stretches of the tail that had been synced, and are unreadable.
    pub corrupt: Vec<(SegmentId, Range<usize>)>,
    pub last_id: SegmentId,
    pub clean: bool,
}

impl Survey {
    pub fn take(directory: &Directory, exists: &dyn Fn(QueueId) -> bool) -> io::Result<Self> {
        let Checkpoint { segments, replay_from, lanes, next_sequence, clean } =
            Checkpoint::load(directory)?;
        let names = directory.disk.list(&directory.path)?;
        let files: Vec<_> = names.iter().filter_map(|name| SegmentId::of_file(name)).collect();
        let last_id = files.iter().map(|(id, _)| *id).fold(replay_from, SegmentId::max);
        let in_tail = |(id, is_segment): &&(SegmentId, bool)| {
            *is_segment && id.is_appended() && *id >= replay_from
        };
        let mut tail: Vec<_> = files.iter().filter(in_tail).map(|(id, _)| *id).collect();
        tail.sort();

        let mut catalog = Catalog::default();
        catalog.next_sequence = next_sequence;
        catalog.lanes = lanes
            .into_iter()
            .map(|(key, state)| (key, Lane { state, ..Lane::default() }))
            .collect();
        let mut survey =
            Self { catalog, lanes: Vec::new(), tail, corrupt: Vec::new(), last_id, clean };
        let mut summaries = Map::default();
        for (id, file_bytes) in segments {
            summaries.insert(id, survey.add_indexed(directory, id, file_bytes)?);
        }
        let replaced: Vec<_> =
            survey.catalog.lanes.values_mut().flat_map(Lane::arrange_runs).collect();
        replaced.iter().for_each(|run| survey.catalog.discount(run));
        survey.replay(directory)?;
        survey.count(directory, &summaries, exists)?;
        Ok(survey)
    }

    fn add_indexed(
        &mut self,
        directory: &Directory,
        id: SegmentId,
        file_bytes: u64,
    ) -> io::Result<Vec<Summary>> {
        let mut segment = Segment { file_bytes, is_listed: true, ..Segment::default() };
        let summaries = match IndexFile::open(directory, id)?.summaries() {
            Some(summaries) => summaries,
            None => {
                let runs = segment.unsaved_index.insert(Arc::new(index::rebuild(directory, id)?));
                runs.iter().map(|run| run.summary).collect()
            }
        };
        for (slot, &Summary { lane, first, last, weight, .. }) in (0..).zip(&summaries) {
            if let Some(lane) = self.catalog.lanes.get_mut(&lane)
                && weight > 0
                && lane.state.settled.first_absent_from(first) <= last
            {
                lane.runs.push_back(Run { first, last, segment: id, slot, live_bytes: weight });
                segment.live_bytes += u64::from(weight);
                self.catalog.next_sequence = self.catalog.next_sequence.max(last + 1);
            }
        }
        self.catalog.segments.insert(id, segment);
        Ok(summaries)
    }

    fn replay(&mut self, directory: &Directory) -> io::Result<()> {
        let (mut synced, mut settlements) = (Position::default(), Vec::new());
        let mut readable_end = Position::default();
        for &id in &self.tail {
            let file = directory.map(&directory.segment_path(id))?;
            self.catalog.begin(id, file.bytes().len() as u64);
            // See `mark_unclean`.
            self.clean &= !file.bytes().is_empty();
            let mut expected = 0;
            for (offset, payload) in directory.segment_seed(id).scan(file.bytes()) {
                if offset > expected {
                    self.corrupt.push((id, expected..offset));
                }
                expected = offset + HEAD_BYTES + payload.len();
                match Record::decode(payload) {
                    Some((Record::Message(targets), packed)) => {
                        add_message(&mut self.catalog, &targets, offset as u32, packed)
                            .ok_or_else(|| unreadable(directory, id))?;
                    }
                    Some((Record::Settled(ranges), _)) => settlements.extend_from_slice(&ranges),
                    Some((Record::Deliveries { lane, sequence, deliveries }, _)) => {
                        self.catalog.count_deliveries(lane, sequence, deliveries);
                    }
                    Some((Record::Synced(position), _)) => {
                        synced = synced.max(position);
                        if position.segment == readable_end.segment && position > readable_end {
                            let gap = readable_end.offset as usize..position.offset as usize;
                            self.corrupt.push((position.segment, gap));
                        }
                    }
                    None => return Err(unreadable(directory, id)),
                }
            }
            readable_end = Position { segment: id, offset: expected as u32 };
            self.catalog.seal();
        }
        self.corrupt.retain(|(segment, gap)| {
            Position { segment: *segment, offset: gap.start as u32 } < synced
        });
        for (lane, sequences) in settlements {
            self.catalog.settle(lane, sequences, 0);
        }
        Ok(())
    }

    /// Counts what is live in each lane, and drops the rest.
    fn count(
        &mut self,
        directory: &Directory,
        summaries: &Map<SegmentId, Vec<Summary>>,
        exists: &dyn Fn(QueueId) -> bool,
    ) -> io::Result<()> {
        let mut keys: Vec<_> = self.catalog.lanes.keys().copied().collect();
        keys.sort();
        let mut index = None;
        for key in keys {
            if !self.clean {
                self.catalog.mark_delivered(key, self.catalog.next_sequence);
            }
            let lane = &self.catalog.lanes[&key];
            let mut found = RecoveredLane {
                key,
                delivered_below: lane.state.delivered_below,
                ..Default::default()
            };
            let mut reweighed = Vec::new();
            for run in lane.runs.iter().filter(|_| exists(key.queue)) {
                let unsaved = self.catalog.unsaved_index(run).map(|index| index.summary);
                let summary = unsaved.unwrap_or_else(|| summaries[&run.segment][run.slot as usize]);
                if !summary.has_notes && !lane.state.settled.overlaps(run.sequences()) {
                    found.count += u64::from(summary.count);
                    found.body_bytes += u64::from(summary.body_bytes);
                    continue;
                }
                let entries = Source::new(&self.catalog, key, lane, run)
                    .live_entries(directory, &mut index)?;
                reweighed.push((*run, entries.iter().map(|entry| found.add(entry)).sum()));
            }
            for (run, weight) in reweighed {
                self.catalog.relocate(key, run.first, run.segment, run.slot, weight);
            }
            match found.count {
                0 => self.catalog.forget(key),
                _ => self.lanes.push(found),
            }
        }
        Ok(())
    }

    /// Makes what was found durable, with a checkpoint that covers all of it, and removes the
    /// files that it does not need. A crash meanwhile leaves the log as it was. If the disk is too
    /// full for that, the log can be read and drained, and its writes wait.
    pub fn open(
        mut self,
        directory: Directory,
        largest_segment_bytes: u64,
    ) -> io::Result<(Store, Vec<RecoveredLane>)> {
        // A process that was killed may have left a checkpoint that is not durable yet.
        directory.sync_names()?;
        remove_strays(&directory, &self.catalog)?;
        for &id in &self.tail {
            // After a mere process crash the tail may be in the page cache only.
            directory.disk.open(&directory.segment_path(id))?.sync();
            self.catalog.segments.entry(id).and_modify(|segment| segment.reusable = false);
        }
        for (id, gap) in &self.corrupt {
            let file = directory.map(&directory.segment_path(*id))?;
            directory.set_aside(*id, gap.start, file.bytes().get(gap.clone()).unwrap_or_default());
        }
        let mut store =
            Store::new(directory, self.catalog, Appender::new(self.last_id, largest_segment_bytes));
        store.damaged_records = self.corrupt.len() as u64;
        let mut checkpointing = store.plan_checkpoint();
        checkpointing.run()?;
        if checkpointing.has_given_up {
            store.upkeep.is_recovering = true;
            store.finish_checkpoint(checkpointing);
            store.mark_unclean()?;
        } else {
            checkpointing.finish(&mut store.catalog);
            remove_strays(&store.directory, &store.catalog)?;
        }
        Ok((store, self.lanes))
    }
}

impl Store {
    /// The checkpoint may tell of a clean stop. An empty segment behind it says otherwise, and
    /// takes no room.
    fn mark_unclean(&mut self) -> io::Result<()> {
        let id = self.appender.next_id(&self.directory);
        self.directory.disk.create(&self.directory.segment_path(id), 0)?;
        self.catalog.segments.insert(id, Segment::default());
        self.directory.sync_names()
    }
}

/// Removes spares, and whatever else belongs to no segment of the catalog.
fn remove_strays(directory: &Directory, catalog: &Catalog) -> io::Result<()> {
    let is_stray = |name: &&String| {
        SegmentId::of_file(name).is_some_and(|(id, _)| !catalog.segments.contains_key(&id))
    };
    let remove = |name: &String| directory.disk.remove(&disk::join(&directory.path, name));
    directory.disk.list(&directory.path)?.iter().filter(is_stray).try_for_each(remove)
}

impl RecoveredLane {
    /// Returns the entry's weight.
    fn add(&mut self, entry: &index::Entry) -> u32 {
        self.count += 1;
        self.body_bytes += u64::from(entry.body_bytes);
        let note = entry.note.unwrap_or_default();
        self.deadlines
            .extend((note.deadline != Time(0)).then_some((note.deadline, entry.sequence)));
        self.fingerprints.extend((note.fingerprint != 0).then_some(note.fingerprint));
        index::weight(entry.size as usize)
    }
}

/// `None` if the message is malformed, or out of order in one of its lanes.
fn add_message(
    catalog: &mut Catalog,
    targets: &[Target],
    offset: u32,
    packed: &[u8],
) -> Option<()> {
    let message = MessageView::from_packed(packed)?;
    targets.iter().try_for_each(|target| {
        let last_run = catalog.lanes.get(&target.lane).and_then(|lane| lane.runs.back());
        let is_in_order = last_run.is_none_or(|run| run.last < target.sequence);
        is_in_order.then(|| catalog.add(target, offset, message))
    })
}

/// For a record that passes its checksum and still makes no sense.
fn unreadable(directory: &Directory, id: SegmentId) -> io::Error {
    disk::damaged(&directory.segment_path(id))
}
