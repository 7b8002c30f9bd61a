//! The data folder: its manifest, a directory per shard, and the move to another shard count.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::appender::Appender;
use super::catalog::Catalog;
use super::checkpoint::Checkpoint;
use super::directory::{Directory, SegmentId};
use super::recovery::{RecoveredLane, Survey};
use super::{Log, Store};
use crate::base::{QueueId, ShardId};
use crate::disk::block::Seed;
use crate::disk::{self, Disk, twice};

const FORMAT_FILE: &str = "format";
const FORMAT: &str = "warrenmq 1";
const MANIFEST_FILE: &str = "manifest";
const LOG_PREFIX: &str = "log-";
const SPILL_PREFIX: &str = "spill-";

/// Replacing it switches all shards to a new generation of directories at once.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Manifest {
    salt: u64,
    generation: u64,
    shards: usize,
}

#[derive(Clone)]
pub struct Folder {
    disk: Arc<dyn Disk>,
    manifest: Manifest,
}

pub struct ShardLogs {
    pub durable: Store,
    pub spill: Store,
    pub lanes: Vec<RecoveredLane>,
}

impl Folder {
    /// Reads a folder without changing it. `None` if no broker has used it yet.
    pub fn find(disk: Arc<dyn Disk>) -> io::Result<Option<Self>> {
        let names = disk.list("")?;
        if names.iter().any(|name| name == FORMAT_FILE) {
            let file = disk.map(FORMAT_FILE)?;
            let found = String::from_utf8_lossy(file.bytes());
            if found.trim() != FORMAT {
                let found = found.trim();
                return Err(io::Error::other(format!(
                    "its format is {found:.40?}, and this version reads {FORMAT:?}"
                )));
            }
        }
        match twice::load(&*disk, "", MANIFEST_FILE) {
            Ok(manifest) => Ok(Some(Self { disk, manifest })),
            Err(error)
                if error.kind() == io::ErrorKind::NotFound
                    && !names.iter().any(|name| name.starts_with(LOG_PREFIX)) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Starts a folder with no shards yet. `salt` must be secret: it guards against forged records.
    pub fn create(disk: Arc<dyn Disk>, salt: u64) -> io::Result<Self> {
        let manifest = Manifest { salt, generation: 0, shards: 0 };
        disk::replace(&*disk, "", FORMAT_FILE, format!("{FORMAT}\n").as_bytes())?;
        twice::save(&*disk, "", MANIFEST_FILE, &manifest)?;
        Ok(Self { disk, manifest })
    }

    pub fn salt(&self) -> Seed {
        Seed(self.manifest.salt)
    }

    pub fn shards(&self) -> usize {
        self.manifest.shards
    }

    pub(super) fn directory(&self, shard: ShardId, log: Log) -> Directory {
        let path = match log {
            Log::Durable => format!("{LOG_PREFIX}{}-{}", self.manifest.generation, shard.0),
            Log::Spill => format!("{SPILL_PREFIX}{}", shard.0),
        };
        Directory { disk: Arc::clone(&self.disk), path, log, shard, salt: self.salt() }
    }

    /// Readies the folder for `shards`. `owner` tells where each stored queue now lives.
    pub fn arrange(
        &mut self,
        shards: usize,
        owner: &dyn Fn(QueueId) -> Option<ShardId>,
    ) -> io::Result<()> {
        // A process that was killed may have left a manifest that is not durable yet.
        self.disk.sync_directory("")?;
        self.remove_strays()?;
        if shards != self.shards() {
            let manifest =
                Manifest { generation: self.manifest.generation + 1, shards, ..self.manifest };
            let next = Self { disk: Arc::clone(&self.disk), manifest };
            self.hand_over(&next, owner)?;
            twice::save(&*self.disk, "", MANIFEST_FILE, &manifest)?;
            *self = next;
            self.remove_strays()?;
        }
        Ok(())
    }

    /// Gives each new shard its lanes, and hard links to the segments that hold them. A shared
    /// segment's room is freed once the last shard has drained or compacted its part.
    fn hand_over(&self, next: &Self, owner: &dyn Fn(QueueId) -> Option<ShardId>) -> io::Result<()> {
        let mut heirs: Vec<_> =
            (0..next.shards()).map(|_| (Checkpoint::default(), BTreeMap::new())).collect();
        let (mut last_id, mut next_sequence) = (SegmentId::default(), 0);
        for shard in ShardId::all(self.shards()) {
            let directory = self.directory(shard, Log::Durable);
            let survey = Survey::take(&directory, &|queue| owner(queue).is_some())?;
            last_id = last_id.max(survey.last_id);
            let (Store { catalog, directory, upkeep, .. }, _) = survey.open(directory, 0)?;
            if upkeep.is_recovering {
                let reason = format!("the disk is full: start with {} shards", self.shards());
                return Err(io::Error::new(io::ErrorKind::StorageFull, reason));
            }
            next_sequence = next_sequence.max(catalog.next_sequence);
            for (key, lane) in catalog.lanes {
                let (checkpoint, links) = &mut heirs[owner(key.queue).expect("surveyed").index()];
                for run in lane.runs {
                    links.insert(
                        run.segment,
                        (Arc::clone(&directory), catalog.segments[&run.segment].file_bytes),
                    );
                }
                checkpoint.lanes.push((key, lane.state));
            }
        }
        for (shard, (checkpoint, links)) in ShardId::all(next.shards()).zip(heirs) {
            let to = next.directory(shard, Log::Durable);
            self.disk.create_directory(&to.path)?;
            for (&id, (from, _)) in &links {
                self.disk.link(&from.segment_path(id), &to.segment_path(id))?;
                self.disk.link(&from.index_path(id), &to.index_path(id))?;
            }
            let segments = links.iter().map(|(id, (_, file_bytes))| (*id, *file_bytes)).collect();
            // Clean, since the lanes now tell all that may have been delivered.
            let replay_from = last_id.next_for(shard);
            Checkpoint { segments, replay_from, next_sequence, clean: true, ..checkpoint }
                .save(&to)?;
        }
        self.disk.sync_directory("")
    }

    fn remove_strays(&self) -> io::Result<()> {
        let current = format!("{LOG_PREFIX}{}-", self.manifest.generation);
        let is_stray = |name: &&String| {
            name.starts_with(SPILL_PREFIX)
                || name.starts_with(LOG_PREFIX) && !name.starts_with(&current)
        };
        self.disk.list("")?.iter().filter(is_stray).try_for_each(|name| self.disk.remove(name))
    }

    /// Recovers one shard's logs. Shards may do so in parallel.
    pub fn open_shard(
        &self,
        shard: ShardId,
        exists: &dyn Fn(QueueId) -> bool,
        segment_bytes: u64,
    ) -> io::Result<ShardLogs> {
        let directory = self.directory(shard, Log::Durable);
        let (durable, lanes) = Survey::take(&directory, exists)?.open(directory, segment_bytes)?;
        let spill = Store::new(
            self.directory(shard, Log::Spill),
            Catalog::default(),
            Appender::new(SegmentId::default(), segment_bytes),
        );
        Ok(ShardLogs { durable, spill, lanes })
    }
}
