//! The job that removes files and prepares a spare one.

use std::io;
use std::sync::Arc;

use super::directory::{Directory, SegmentId};
use crate::disk;

pub struct Tidy {
    directory: Arc<Directory>,
    pub indexes: Vec<SegmentId>,
    pub segments: Vec<SegmentId>,
    /// The checkpoint still lists these, and an index without its segment would read as damage.
    pub are_listed: bool,
    pub spare: Option<(SegmentId, u64)>,
}

impl Tidy {
    pub fn new(directory: &Arc<Directory>) -> Self {
        let (indexes, segments) = Default::default();
        Self { directory: Arc::clone(directory), indexes, segments, are_listed: false, spare: None }
    }

    pub fn run(&mut self) -> io::Result<()> {
        let (directory, disk) = (&self.directory, &self.directory.disk);
        self.indexes.iter().try_for_each(|id| disk.remove(&directory.index_path(*id)))?;
        if self.are_listed {
            directory.sync_names()?;
        }
        self.segments.iter().try_for_each(|id| disk.remove(&directory.segment_path(*id)))?;
        if let Some((id, bytes)) = self.spare
            && self.prepare_spare(id, bytes).is_err()
        {
            // The log does without, and says so itself if the disk is full.
            disk.remove(&self.directory.segment_path(id))?;
            self.spare = None;
        }
        Ok(())
    }

    fn prepare_spare(&self, id: SegmentId, bytes: u64) -> io::Result<()> {
        const STEP_BYTES: u64 = 1 << 20;
        let file = self.directory.disk.create(&self.directory.segment_path(id), bytes)?;
        for start in (0..bytes).step_by(STEP_BYTES as usize) {
            disk::fill_with_zeros(&*file, start..bytes.min(start + STEP_BYTES))?;
            // In steps, so that a commit never waits behind the whole segment.
            file.sync();
        }
        Ok(())
    }
}
