//! The job that writes a batch of records and syncs it.

use std::io;
use std::sync::Arc;

use super::Log;
use super::directory::{Directory, SegmentId};
use super::record::Position;
use crate::base::Time;
use crate::disk::DiskFile;

/// Records that lie together in one segment.
pub struct Piece {
    pub start: Position,
    /// Set if the piece is the first of its segment.
    pub opening: Option<Opening>,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Opening {
    pub file_bytes: u64,
    pub spare: Option<SegmentId>,
}

pub struct Commit {
    pub directory: Arc<Directory>,
    pub pieces: Arc<Vec<Piece>>,
    /// How many pieces are done, so that a retry goes on from there.
    pub written: usize,
    /// The segment last written to.
    pub file: Option<Box<dyn DiskFile>>,
    pub bytes: usize,
    pub started_at: Time,
}

impl Commit {
    pub fn run(&mut self) -> io::Result<()> {
        while let Some(piece) = self.pieces.get(self.written) {
            if let Some(opening) = piece.opening {
                // A spill segment too: that bounds its dirty pages, which count against a cgroup.
                self.file.take().inspect(|full| full.sync());
                self.file = Some(open_segment(&self.directory, piece.start.segment, opening)?);
            }
            let file = self.file.as_deref().expect("the segment was opened");
            file.write_at(piece.start.offset.into(), &piece.bytes)?;
            self.written += 1;
        }
        self.directory.sync_file(self.file.as_deref().expect("a commit has a piece"));
        Ok(())
    }
}

fn open_segment(
    directory: &Directory,
    id: SegmentId,
    opening: Opening,
) -> io::Result<Box<dyn DiskFile>> {
    let (disk, path) = (&directory.disk, directory.segment_path(id));
    // Made only now, so that a start needs no room for it.
    if directory.log == Log::Spill {
        disk.create_directory(&directory.path)?;
    }
    let reused = opening
        .spare
        .is_some_and(|spare| disk.rename(&directory.segment_path(spare), &path).is_ok());
    let file = if reused { disk.open(&path)? } else { disk.create(&path, opening.file_bytes)? };
    directory.sync_names()?;
    Ok(file)
}
