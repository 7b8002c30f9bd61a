//! The real data folder: private to its owner, and locked while this value lives.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use memmap2::{Advice, Mmap};
use rustix::fs::FallocateFlags;

use super::{Disk, DiskFile, Mapping};

pub struct LocalDisk {
    root: PathBuf,
    /// Holds the lock.
    folder: File,
    /// Reserving room never takes these, since it takes a checkpoint to free any.
    pub kept_free_bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

struct LocalFile {
    file: File,
    path: PathBuf,
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn abort_unless_synced(result: io::Result<()>, path: &Path) {
    if let Err(error) = result {
        tracing::error!(?path, %error, "a sync failed, so what is on disk is unknown: stopping");
        std::process::abort();
    }
}

impl LocalDisk {
    /// Locks the folder, after making it if need be.
    pub fn create(root: &Path) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        let missing: Vec<_> = root.ancestors().take_while(|path| !path.exists()).collect();
        DirBuilder::new().recursive(true).mode(0o700).create(&root).map_err(naming(&root))?;
        for parent in missing.iter().filter_map(|path| path.parent()) {
            File::open(parent).and_then(|parent| parent.sync_all()).map_err(naming(parent))?;
        }
        Self::lock(&root)
    }

    pub fn lock(root: &Path) -> io::Result<Self> {
        let folder = File::open(root).map_err(naming(root))?;
        let busy = || io::Error::other("this data folder is in use by another process");
        match folder.try_lock() {
            Ok(()) => Ok(Self { root: root.to_owned(), folder, kept_free_bytes: 0 }),
            Err(TryLockError::WouldBlock) => Err(naming(root)(busy())),
            Err(TryLockError::Error(error)) => Err(naming(root)(error)),
        }
    }

    pub fn make_private(&self) -> io::Result<()> {
        self.folder.set_permissions(Permissions::from_mode(0o700)).map_err(naming(&self.root))
    }

    pub fn space(&self) -> io::Result<Space> {
        let stat = rustix::fs::fstatvfs(&self.folder)?;
        Ok(Space {
            total_bytes: stat.f_blocks * stat.f_frsize,
            free_bytes: stat.f_bavail * stat.f_frsize,
        })
    }

    fn at<T>(&self, path: &str, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.root.join(path);
        action(&path).map_err(naming(&path))
    }
}

impl Disk for LocalDisk {
    fn create(&self, path: &str, reserve_bytes: u64) -> io::Result<Box<dyn DiskFile>> {
        self.at(path, |path| {
            if reserve_bytes > 0 && self.space()?.free_bytes < reserve_bytes + self.kept_free_bytes
            {
                let reason = "the disk is full, but for the room that freeing some takes";
                return Err(io::Error::new(io::ErrorKind::StorageFull, reason));
            }
            let file = OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(path)?;
            if reserve_bytes > 0 {
                match rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, reserve_bytes) {
                    // Copy-on-write filesystems cannot reserve; a write then reports a full disk.
                    Err(rustix::io::Errno::OPNOTSUPP) => file.set_len(reserve_bytes)?,
                    result => result?,
                }
            }
            Ok(Box::new(LocalFile { file, path: path.to_owned() }) as _)
        })
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        self.at(path, |path| {
            let file = OpenOptions::new().write(true).open(path)?;
            Ok(Box::new(LocalFile { file, path: path.to_owned() }) as _)
        })
    }

    #[allow(unsafe_code)]
    fn map(&self, path: &str) -> io::Result<Box<dyn Mapping>> {
        self.at(path, |path| {
            let file = File::open(path)?;
            // SAFETY: the folder is private and locked, so only this process changes the file. It
            // never shortens a mapped file, and while one is mapped it only appends, past the
            // records that readers were told of.
            Ok(Box::new(unsafe { Mmap::map(&file) }?) as _)
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.at(from, |from| fs::rename(from, self.root.join(to)))
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        self.at(from, |from| fs::hard_link(from, self.root.join(to)))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.at(path, |path| match fs::symlink_metadata(path) {
            Ok(found) if found.is_dir() => fs::remove_dir_all(path),
            Ok(_) => fs::remove_file(path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        })
    }

    fn create_directory(&self, path: &str) -> io::Result<()> {
        self.at(path, |path| DirBuilder::new().recursive(true).mode(0o700).create(path))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        self.at(directory, |path| {
            fs::read_dir(path)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
                .collect()
        })
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        self.at(directory, |path| {
            File::open(path).map(|file| abort_unless_synced(file.sync_all(), path))
        })
    }
}

impl DiskFile for LocalFile {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).map_err(naming(&self.path))
    }

    fn sync(&self) {
        abort_unless_synced(self.file.sync_data(), &self.path);
    }
}

impl Mapping for Mmap {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn prefault(&self, range: Range<usize>) {
        let length = range.end.min(self.len()).saturating_sub(range.start);
        if length > 0 {
            // Only hints: if they fail, the pages are faulted in one by one.
            let _ = self.advise_range(Advice::WillNeed, range.start, length);
            let _ = self.advise_range(Advice::PopulateRead, range.start, length);
        }
    }
}
