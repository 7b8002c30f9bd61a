//! The checkpoint, and the job that writes one: it lets a restart skip all but the log's tail,
//! and lets segments go without their acknowledgements being forgotten.
//!
//! On a full disk the job gives up, rather than wait for room that only it could free. The dead
//! segments that the old checkpoint lists go all the same: recovery reads them as empty.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Log;
use super::catalog::{Catalog, Segment};
use super::compaction::{Compacted, Compaction};
use super::directory::{Directory, SegmentId};
use super::index::{self, RunIndex, Summary};
use super::lane::LaneState;
use super::record::{LARGEST_COUNT, LaneKey};
use crate::base::Set;
use crate::disk::{self, twice};

const FILE_NAME: &str = "checkpoint";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The indexed segments, with their sizes.
    pub segments: Vec<(SegmentId, u64)>,
    /// Appended segments from this one on are the tail.
    pub replay_from: SegmentId,
    /// Indexed runs of any other lane are dead.
    pub lanes: Vec<(LaneKey, LaneState)>,
    pub next_sequence: u64,
    /// Written at a clean stop: nothing was delivered that the lanes do not tell of.
    pub clean: bool,
}

impl Checkpoint {
    pub fn load(directory: &Directory) -> io::Result<Self> {
        Some(twice::load(&*directory.disk, &directory.path, FILE_NAME)?)
            .filter(Self::is_plausible)
            .ok_or_else(|| disk::damaged(&disk::join(&directory.path, FILE_NAME)))
    }

    /// Checks what the store relies on, and a checksum does not show.
    fn is_plausible(&self) -> bool {
        let mut listed = Set::default();
        let is_finished = |&(id, file_bytes): &(SegmentId, u64)| {
            let is_tail = id.is_appended() && id >= self.replay_from;
            id.is_plausible() && !is_tail && file_bytes <= u32::MAX.into() && listed.insert(id)
        };
        let is_known = |(_, LaneState { settled, .. }): &(_, _)| {
            settled.is_well_formed() && settled.end() <= self.next_sequence
        };
        self.replay_from.is_plausible()
            && self.next_sequence <= LARGEST_COUNT
            && self.segments.iter().all(is_finished)
            && self.lanes.iter().all(is_known)
    }

    pub fn save(&self, directory: &Directory) -> io::Result<()> {
        twice::save(&*directory.disk, &directory.path, FILE_NAME, self)
    }
}

pub struct Checkpointing {
    directory: Arc<Directory>,
    pub checkpoint: Checkpoint,
    indexes: Vec<(SegmentId, Arc<Vec<RunIndex>>)>,
    dead: Vec<SegmentId>,
    pub compaction: Option<Compaction>,
    compacted: Option<Compacted>,
    /// Not after another failure, which may have come when the new checkpoint was in place.
    pub may_give_up: bool,
    pub has_given_up: bool,
}

impl Checkpointing {
    /// `finished` are the segments that will not be written to again.
    pub fn plan(
        directory: &Arc<Directory>,
        catalog: &Catalog,
        finished: &[SegmentId],
        replay_from: SegmentId,
    ) -> Self {
        let (live, dead): (Vec<_>, _) =
            finished.iter().partition(|id| catalog.segments[id].live_bytes > 0);
        let lanes = catalog.lanes.iter().filter(|_| directory.log == Log::Durable);
        let checkpoint = Checkpoint {
            segments: live.iter().map(|id| (*id, catalog.segments[id].file_bytes)).collect(),
            replay_from,
            lanes: lanes.map(|(key, lane)| (*key, lane.state.clone())).collect(),
            next_sequence: catalog.next_sequence,
            clean: false,
        };
        let unsaved = |id: &SegmentId| Some((*id, catalog.segments[id].unsaved_index.clone()?));
        let indexes = live.iter().filter_map(unsaved).collect();
        Self {
            directory: Arc::clone(directory),
            checkpoint,
            indexes,
            dead,
            compaction: None,
            compacted: None,
            may_give_up: true,
            has_given_up: false,
        }
    }

    pub fn run(&mut self) -> io::Result<()> {
        self.has_given_up = self.has_given_up
            || match (std::mem::take(&mut self.may_give_up), self.write()) {
                (true, Err(error)) if disk::is_full(&error) => true,
                (_, result) => return result,
            };
        self.drop_compaction()
    }

    fn write(&mut self) -> io::Result<()> {
        self.compact()?;
        for (id, runs) in &self.indexes {
            index::write(&self.directory, *id, runs)?;
        }
        if self.directory.log == Log::Durable {
            if !self.indexes.is_empty() || self.compacted.is_some() {
                self.directory.sync_names()?;
            }
            // The same state gives the same file, so that a simulation can be replayed.
            self.checkpoint.lanes.sort_unstable_by_key(|(key, _)| *key);
            self.checkpoint.save(&self.directory)?;
        }
        Ok(())
    }

    fn compact(&mut self) -> io::Result<()> {
        let (Some(compaction), None) = (&self.compaction, &self.compacted) else { return Ok(()) };
        match compaction.run(&self.directory) {
            Ok(compacted) => {
                let survives = |id: &SegmentId| compaction.victims.binary_search(id).is_err();
                self.indexes.retain(|(id, _)| survives(id));
                self.checkpoint.segments.retain(|(id, _)| survives(id));
                self.checkpoint.segments.push((compaction.output, compacted.file_bytes));
                self.compacted = Some(compacted);
            }
            // The checkpoint alone may free the room that compaction lacks.
            Err(error) => {
                tracing::warn!(%error, "compaction is put off");
                self.drop_compaction()?;
            }
        }
        Ok(())
    }

    fn drop_compaction(&mut self) -> io::Result<()> {
        if let Some(Compaction { output, .. }) = self.compaction {
            self.directory.disk.remove(&self.directory.segment_path(output))?;
            self.directory.disk.remove(&self.directory.index_path(output))?;
        }
        self.compaction = None;
        Ok(())
    }

    /// Brings the catalog up to date, and returns the segments that are no longer needed.
    pub fn finish(mut self, catalog: &mut Catalog) -> Vec<(SegmentId, Segment)> {
        if self.has_given_up {
            // Nothing in a spill log outlives the process.
            let is_spill = self.directory.log == Log::Spill;
            self.dead.retain(|id| is_spill || catalog.segments[id].is_listed);
        } else {
            self.note_saved(catalog);
        }
        self.dead.iter().filter_map(|id| catalog.segments.remove_entry(id)).collect()
    }

    fn note_saved(&mut self, catalog: &mut Catalog) {
        if let Some((Compaction { output, victims, .. }, Compacted { file_bytes, summaries })) =
            self.compaction.take().zip(self.compacted.take())
        {
            catalog.segments.insert(output, Segment { file_bytes, ..Segment::default() });
            for (slot, Summary { lane, first, weight, .. }) in (0..).zip(summaries) {
                catalog.relocate(lane, first, output, slot, weight);
            }
            self.dead.extend(victims);
        }
        for (id, _) in &self.checkpoint.segments {
            let segment = catalog.segments.get_mut(id).expect("only this job removes segments");
            (segment.unsaved_index, segment.is_listed) = (None, true);
        }
    }
}
