//! The directory of one log, and the names of the files in it.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Log;
use super::record::LARGEST_COUNT;
use crate::base::ShardId;
use crate::base::limits::MAX_SHARDS;
use crate::disk::block::Seed;
use crate::disk::{self, Disk, DiskFile, Mapping};

/// Where the bytes of damaged records are set aside, under the data folder.
pub const DAMAGED: &str = "damaged";

/// Unique in the data folder, so that a segment keeps its name under another shard count.
/// From the top: a serial number, the shard that made it, and whether it was appended to.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SegmentId(u64);

const SERIAL_STEP: u64 = 2 * MAX_SHARDS as u64;

impl SegmentId {
    /// The first id for `shard` above all with this one's serial number.
    pub fn next_for(self, shard: ShardId) -> Self {
        Self((self.0 / SERIAL_STEP + 1) * SERIAL_STEP + 2 * u64::from(shard.0))
    }

    /// The id for a file that is written whole, and only counts once a checkpoint lists it.
    pub fn written_whole(self) -> Self {
        Self(self.0 | 1)
    }

    pub fn is_plausible(self) -> bool {
        self.0 < LARGEST_COUNT
    }

    pub fn is_appended(self) -> bool {
        self.0 & 1 == 0
    }

    /// The segment that a file belongs to, and whether the file is the segment itself.
    pub fn of_file(name: &str) -> Option<(Self, bool)> {
        let (id, extension) = name.split_once('.')?;
        Some((Self(u64::from_str_radix(id, 16).ok()?), extension == "segment"))
    }
}

#[derive(Clone)]
pub struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: String,
    pub log: Log,
    pub shard: ShardId,
    pub salt: Seed,
}

impl Directory {
    pub fn segment_path(&self, id: SegmentId) -> String {
        format!("{}/{:016x}.segment", self.path, id.0)
    }

    pub fn index_path(&self, id: SegmentId) -> String {
        format!("{}/{:016x}.index", self.path, id.0)
    }

    pub fn segment_seed(&self, id: SegmentId) -> Seed {
        self.salt.with(id.0)
    }

    pub fn index_seed(&self, id: SegmentId) -> Seed {
        self.salt.with(!id.0)
    }

    /// A file that is not there reads as empty, and so as damaged.
    pub fn map(&self, path: &str) -> io::Result<Box<dyn Mapping>> {
        match self.disk.map(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Box::new(Missing)),
            result => result,
        }
    }

    pub fn sync_file(&self, file: &dyn DiskFile) {
        if self.log == Log::Durable {
            file.sync();
        }
    }

    pub fn sync_names(&self) -> io::Result<()> {
        match self.log {
            Log::Durable => self.disk.sync_directory(&self.path),
            Log::Spill => Ok(()),
        }
    }

    /// Reports damage, and keeps a copy of the bytes for whoever wants to salvage them.
    pub fn set_aside(&self, id: SegmentId, offset: usize, bytes: &[u8]) {
        let name = format!("{:016x}-{offset}", id.0);
        let kept = (self.disk.create_directory(DAMAGED))
            .and_then(|()| disk::replace(&*self.disk, DAMAGED, &name, bytes))
            .map_or_else(|error| format!("nowhere ({error})"), |()| disk::join(DAMAGED, &name));
        let segment = self.segment_path(id);
        tracing::error!(segment, offset, kept, "DATA CORRUPTION: a damaged record was set aside");
    }
}

struct Missing;

impl Mapping for Missing {
    fn bytes(&self) -> &[u8] {
        &[]
    }

    fn prefault(&self, _: std::ops::Range<usize>) {}
}
