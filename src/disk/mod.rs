//! The file operations that durability rests on, as a trait, so that tests can cut the power.
//!
//! The fault model: a write is durable once its file is synced, and a new, renamed or removed
//! name once its directory is. Until then any subset of pages and names may survive a crash.
//! A failed sync ends the process, since the kernel may have dropped the pages and would report
//! success the next time. Every other failure is returned, and may be retried.

pub mod block;
mod local;
pub mod twice;

use std::io;
use std::ops::Range;

pub use local::{LocalDisk, Space};

/// Paths are relative to the data folder, which is the directory `""`. Errors name the path.
pub trait Disk: Send + Sync {
    /// Makes an empty file, in place of any other, with `reserve_bytes` of zeros allocated.
    fn create(&self, path: &str, reserve_bytes: u64) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, path: &str) -> io::Result<Box<dyn DiskFile>>;
    fn map(&self, path: &str) -> io::Result<Box<dyn Mapping>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn link(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file, or a directory with all in it. It need not exist.
    fn remove(&self, path: &str) -> io::Result<()>;
    fn create_directory(&self, path: &str) -> io::Result<()>;
    fn list(&self, directory: &str) -> io::Result<Vec<String>>;
    fn sync_directory(&self, directory: &str) -> io::Result<()>;
}

pub trait DiskFile: Send {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn sync(&self);
}

pub trait Mapping {
    fn bytes(&self) -> &[u8];
    /// Reads a range in with one request, rather than fault by fault.
    fn prefault(&self, range: Range<usize>);
}

pub fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}

/// Durably replaces a file: a crash leaves the old content or the new.
pub fn replace(disk: &dyn Disk, directory: &str, name: &str, content: &[u8]) -> io::Result<()> {
    let path = join(directory, name);
    let draft = format!("{path}.new");
    let file = disk.create(&draft, 0)?;
    // Half a draft would only take the last room on a full disk.
    file.write_at(0, content).or_else(|error| disk.remove(&draft).and(Err(error)))?;
    file.sync();
    disk.rename(&draft, &path)?;
    disk.sync_directory(directory)
}

/// Overwrites a range with zeros, so that later syncs of it need not touch the file's metadata.
pub fn fill_with_zeros(file: &dyn DiskFile, range: Range<u64>) -> io::Result<()> {
    static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
    let length = |offset: u64| ZEROS.len().min((range.end - offset) as usize);
    range
        .clone()
        .step_by(ZEROS.len())
        .try_for_each(|offset| file.write_at(offset, &ZEROS[..length(offset)]))
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

pub fn damaged(path: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{path} is damaged beyond repair"))
}
