//! A disk in memory that is as unkind as the fault model of `warrenmq::disk` allows.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use warrenmq::disk::{self, Disk, DiskFile, Mapping};

/// Small, so that small records tear too.
const PAGE_BYTES: usize = 512;

/// Tells, by path, which syncs to ignore. A directory's path is followed by a slash.
pub type Sabotage = fn(&str) -> bool;

pub struct MemoryDisk(Arc<Mutex<State>>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskCounters {
    pub operations: u64,
    pub refusals: u64,
    pub segments: u64,
    pub spill_segments: u64,
    pub reused_segments: u64,
    pub compactions: u64,
    pub loads: u64,
    pub links: u64,
}

#[derive(Clone)]
struct State {
    files: Vec<File>,
    /// The first is the root.
    directories: Vec<Directory>,
    /// When this reaches zero, nothing takes effect any more.
    operations_left: Option<u64>,
    is_full: bool,
    sabotage: Sabotage,
    counters: DiskCounters,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    File(usize),
    Directory(usize),
}

#[derive(Clone, Default)]
struct File {
    cached: Arc<Vec<u8>>,
    durable: Vec<u8>,
    unsynced: Vec<Edit>,
}

#[derive(Clone)]
enum Edit {
    Resize(usize),
    Write(usize, Vec<u8>),
}

type Names = BTreeMap<String, Node>;
/// Takes effect whole or not at all.
type Renaming = Vec<(String, Option<Node>)>;

#[derive(Clone, Default)]
struct Directory {
    cached: Names,
    durable: Names,
    unsynced: Vec<Renaming>,
}

impl Edit {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Self::Resize(length) => {
                content.truncate(*length);
                content.extend_from_slice(&vec![0; length - content.len()]);
            }
            Self::Write(offset, bytes) => {
                Self::Resize(content.len().max(offset + bytes.len())).apply(content);
                content[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

impl File {
    fn edit(&mut self, edit: Edit) {
        edit.apply(Arc::make_mut(&mut self.cached));
        self.unsynced.push(edit);
    }

    /// Each page is left as it was after some of the writes to it.
    fn cut_power(&mut self, survives: &mut impl FnMut() -> bool) {
        let mut is_current = BTreeMap::new();
        for edit in std::mem::take(&mut self.unsynced) {
            let Edit::Write(mut offset, bytes) = edit else {
                survives().then(|| edit.apply(&mut self.durable));
                continue;
            };
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let part = rest.split_off(..rest.len().min(PAGE_BYTES - offset % PAGE_BYTES));
                let part = part.unwrap();
                let is_current = is_current.entry(offset / PAGE_BYTES).or_insert(true);
                *is_current &= survives();
                is_current.then(|| Edit::Write(offset, part.to_vec()).apply(&mut self.durable));
                offset += part.len();
            }
        }
        self.cached = Arc::new(self.durable.clone());
    }
}

fn rename(names: &mut Names, renaming: Renaming) {
    for (name, node) in renaming {
        names.remove(&name);
        names.extend(node.map(|node| (name, node)));
    }
}

fn failure(kind: ErrorKind, path: &str) -> io::Error {
    io::Error::new(kind, format!("{path}: {kind}"))
}

impl State {
    fn allocate(&mut self, path: &str) -> io::Result<()> {
        self.counters.refusals += u64::from(self.is_full);
        if self.is_full { Err(failure(ErrorKind::StorageFull, path)) } else { Ok(()) }
    }

    fn find(&mut self, path: &str) -> io::Result<Node> {
        if path.is_empty() {
            return Ok(Node::Directory(0));
        }
        let (parent, name) = self.parent(path)?;
        parent.cached.get(name).copied().ok_or_else(|| failure(ErrorKind::NotFound, path))
    }

    fn file(&mut self, path: &str) -> io::Result<usize> {
        match self.find(path)? {
            Node::File(file) => Ok(file),
            Node::Directory(_) => Err(failure(ErrorKind::IsADirectory, path)),
        }
    }

    fn directory(&mut self, path: &str) -> io::Result<&mut Directory> {
        match self.find(path)? {
            Node::Directory(directory) => Ok(&mut self.directories[directory]),
            Node::File(_) => Err(failure(ErrorKind::NotADirectory, path)),
        }
    }

    fn parent<'p>(&mut self, path: &'p str) -> io::Result<(&mut Directory, &'p str)> {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        Ok((self.directory(parent)?, name))
    }

    /// The paths must be in one directory.
    fn name(&mut self, changes: &[(&str, Option<Node>)]) -> io::Result<()> {
        let named = |(path, node): &(&str, _)| (path.rsplit('/').next().unwrap().to_owned(), *node);
        let renaming: Renaming = changes.iter().map(named).collect();
        let (parent, _) = self.parent(changes[0].0)?;
        rename(&mut parent.cached, renaming.clone());
        parent.unsynced.push(renaming);
        Ok(())
    }

    fn walk(&self, directory: usize, path: &str) -> Vec<(String, usize)> {
        let below = |(name, node): (&String, &Node)| match *node {
            Node::File(file) => vec![(disk::join(path, name), file)],
            Node::Directory(directory) => self.walk(directory, &disk::join(path, name)),
        };
        self.directories[directory].cached.iter().flat_map(below).collect()
    }
}

impl MemoryDisk {
    pub fn new(sabotage: Sabotage) -> Arc<Self> {
        Self::holding(State {
            files: Vec::new(),
            directories: vec![Directory::default()],
            operations_left: None,
            is_full: false,
            sabotage,
            counters: DiskCounters::default(),
        })
    }

    pub fn copy(&self) -> Arc<Self> {
        Self::holding(self.state().clone())
    }

    fn holding(state: State) -> Arc<Self> {
        Arc::new(Self(Arc::new(Mutex::new(state))))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Counts an operation, and fails it if the process is dead by then.
    fn operate(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.counters.operations += 1;
        state.operations_left = state.operations_left.map(|left| left.saturating_sub(1));
        match state.operations_left {
            Some(0) => Err(io::Error::other("the process is dead")),
            _ => Ok(state),
        }
    }

    pub fn crash_after(&self, operations: Option<u64>) {
        self.state().operations_left = operations;
    }

    pub fn has_crashed(&self) -> bool {
        self.state().operations_left == Some(0)
    }

    pub fn set_full(&self, is_full: bool) {
        self.state().is_full = is_full;
    }

    pub fn is_full(&self) -> bool {
        self.state().is_full
    }

    pub fn counters(&self) -> DiskCounters {
        self.state().counters
    }

    pub fn cut_power(&self, random: &mut Rng) {
        let chance = random.choice([0, 30, 60, 95]).unwrap();
        let survives = &mut || random.u8(..100) < chance;
        let state = &mut *self.state();
        for Directory { cached, durable, unsynced } in &mut state.directories {
            unsynced.drain(..).filter(|_| survives()).for_each(|kept| rename(durable, kept));
            *cached = durable.clone();
        }
        let unsynced = state.files.iter_mut().filter(|file| !file.unsynced.is_empty());
        unsynced.for_each(|file| file.cut_power(survives));
    }

    /// Every file with its content. One with several names is listed under the last.
    pub fn files(&self) -> Vec<(String, Arc<Vec<u8>>)> {
        let state = self.state();
        let paths: BTreeMap<_, _> =
            state.walk(0, "").into_iter().map(|(path, file)| (file, path)).collect();
        paths.into_iter().map(|(file, path)| (path, state.files[file].cached.clone())).collect()
    }

    /// Changes a file behind the broker's back, for good.
    pub fn damage(&self, path: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut state = self.state();
        let file = state.file(path).unwrap();
        let File { cached, durable, unsynced } = &mut state.files[file];
        change(Arc::make_mut(cached));
        (*durable, *unsynced) = (cached.to_vec(), Vec::new());
    }

    fn handle(&self, file: usize, path: &str) -> Box<dyn DiskFile> {
        Box::new(Handle { disk: Self(Arc::clone(&self.0)), file, path: path.to_owned() })
    }
}

impl Disk for MemoryDisk {
    fn create(&self, path: &str, reserve_bytes: u64) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.operate()?;
        let file = state.file(path).or_else(|_| {
            let file = state.files.len();
            state.files.push(File::default());
            state.name(&[(path, Some(Node::File(file)))]).map(|()| file)
        })?;
        state.files[file].edit(Edit::Resize(0));
        if reserve_bytes > 0 {
            state.allocate(path)?;
            state.files[file].edit(Edit::Resize(reserve_bytes as usize));
        }
        match path.ends_with(".segment") {
            true if reserve_bytes == 0 => state.counters.compactions += 1,
            true if path.starts_with("spill") => state.counters.spill_segments += 1,
            is_segment => state.counters.segments += u64::from(is_segment),
        }
        Ok(self.handle(file, path))
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.handle(self.operate()?.file(path)?, path))
    }

    fn map(&self, path: &str) -> io::Result<Box<dyn Mapping>> {
        let mut state = self.operate()?;
        let file = state.file(path)?;
        state.counters.loads += u64::from(path.ends_with(".segment"));
        Ok(Box::new(Snapshot(Arc::clone(&state.files[file].cached))))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let node = state.find(from)?;
        state.counters.reused_segments += u64::from(to.ends_with(".segment"));
        state.name(&[(from, None), (to, Some(node))])
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let node = state.find(from)?;
        if state.find(to).is_ok() {
            return Err(failure(ErrorKind::AlreadyExists, to));
        }
        state.counters.links += 1;
        state.name(&[(to, Some(node))])
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        state.find(path).map_or(Ok(()), |_| state.name(&[(path, None)]))
    }

    fn create_directory(&self, path: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        if state.find(path).is_ok() {
            return Ok(());
        }
        state.allocate(path)?;
        let node = Node::Directory(state.directories.len());
        state.directories.push(Directory::default());
        state.name(&[(path, Some(node))])
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        Ok(self.operate()?.directory(directory)?.cached.keys().rev().cloned().collect())
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        if !(state.sabotage)(&format!("{directory}/")) {
            let Directory { durable, unsynced, .. } = state.directory(directory)?;
            unsynced.drain(..).for_each(|renaming| rename(durable, renaming));
        }
        Ok(())
    }
}

struct Handle {
    disk: MemoryDisk,
    file: usize,
    path: String,
}

impl DiskFile for Handle {
    /// On a full disk it writes what fits in the room that the file has.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut state, offset) = (self.disk.operate()?, offset as usize);
        let room = state.files[self.file].cached.len().saturating_sub(offset);
        let result = if bytes.len() > room { state.allocate(&self.path) } else { Ok(()) };
        let written = if result.is_ok() { bytes } else { &bytes[..room] };
        if !written.is_empty() {
            state.files[self.file].edit(Edit::Write(offset, written.to_vec()));
        }
        result
    }

    fn sync(&self) {
        if let Ok(mut state) = self.disk.operate()
            && !(state.sabotage)(&self.path)
        {
            let File { durable, unsynced, .. } = &mut state.files[self.file];
            unsynced.drain(..).for_each(|edit| edit.apply(durable));
        }
    }
}

struct Snapshot(Arc<Vec<u8>>);

impl Mapping for Snapshot {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn prefault(&self, _: Range<usize>) {}
}
