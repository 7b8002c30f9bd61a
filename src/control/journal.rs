//! The durable record of the topology: a snapshot, and the changes since, in one file.
//!
//! Every entry is written twice, since losing a queue's declaration would lose its messages.
//! Each is synced before the next is written, so a gap in their serial numbers is corruption.

use std::io;
use std::sync::Arc;

use crate::disk::block::Seed;
use crate::disk::{self, Disk, DiskFile};
use crate::topology::{Change, Topology, TopologyLimits};

const FILE_NAME: &str = "topology";
/// The file grows by zeros ahead of the entries, which makes their syncs cheaper.
const GROWTH_BYTES: u64 = 256 << 10;
/// For a topology that is only replayed, which heeds no limits.
pub const NO_ROOM: TopologyLimits = TopologyLimits { queues: 0, exchanges: 0, bindings: 0 };

pub struct Journal {
    disk: Arc<dyn Disk>,
    seed: Seed,
    /// `None` when the file has to be written afresh.
    tail: Option<Tail>,
}

struct Tail {
    file: Box<dyn DiskFile>,
    serial: u64,
    end: u64,
    file_bytes: u64,
    rewrite_at: u64,
}

impl Journal {
    pub fn new(disk: Arc<dyn Disk>, seed: Seed) -> Self {
        Self { disk, seed, tail: None }
    }

    pub fn replay(&self, topology: &mut Topology) -> io::Result<()> {
        let file = self.disk.map(FILE_NAME)?;
        let mut next = 0;
        for (_, payload) in self.seed.scan(file.bytes()) {
            match postcard::from_bytes::<(u64, Vec<Change>)>(payload) {
                Ok((serial, _)) if serial < next => {}
                Ok((serial, changes)) if serial == next => {
                    changes.iter().for_each(|change| topology.apply(change, &mut Vec::new()));
                    next += 1;
                }
                _ => return Err(disk::damaged(FILE_NAME)),
            }
        }
        if next == 0 { Err(disk::damaged(FILE_NAME)) } else { Ok(()) }
    }

    /// Makes `topology` durable at a start. A full disk will do if it holds that already.
    pub fn begin(&mut self, topology: &Topology) -> io::Result<()> {
        match self.record(&[], topology) {
            Err(error) if disk::is_full(&error) && self.holds(topology) => {
                // After a mere process crash its last entry may be in the page cache only.
                self.disk.open(FILE_NAME).map(|file| file.sync())
            }
            result => result,
        }
    }

    fn holds(&self, topology: &Topology) -> bool {
        let mut stored = Topology::new(1, NO_ROOM);
        self.replay(&mut stored).is_ok() && self.snapshot(&stored) == self.snapshot(topology)
    }

    /// Makes `changes` durable. They are the last that `topology` has been through.
    pub fn record(&mut self, changes: &[&Change], topology: &Topology) -> io::Result<()> {
        let tail = match self.tail.take().filter(|tail| tail.end < tail.rewrite_at) {
            Some(tail) => self.append(tail, changes)?,
            None => self.rewrite(topology)?,
        };
        self.tail = Some(tail);
        Ok(())
    }

    fn entry(&self, offset: u64, serial: u64, changes: &[&Change]) -> Vec<u8> {
        let mut bytes = Vec::new();
        let size = self.seed.write(&mut bytes, offset as usize, &(serial, changes), &[]);
        self.seed.write(&mut bytes, offset as usize + size, &(serial, changes), &[]);
        bytes
    }

    fn append(&self, mut tail: Tail, changes: &[&Change]) -> io::Result<Tail> {
        let entry = self.entry(tail.end, tail.serial + 1, changes);
        let end = tail.end + entry.len() as u64;
        if end > tail.file_bytes {
            tail.file_bytes = end + GROWTH_BYTES;
            disk::fill_with_zeros(&*tail.file, end..tail.file_bytes)?;
        }
        tail.file.write_at(tail.end, &entry)?;
        tail.file.sync();
        Ok(Tail { serial: tail.serial + 1, end, ..tail })
    }

    fn snapshot(&self, topology: &Topology) -> Vec<u8> {
        self.entry(0, 0, &topology.durable_snapshot().iter().collect::<Vec<_>>())
    }

    fn rewrite(&self, topology: &Topology) -> io::Result<Tail> {
        let snapshot = self.snapshot(topology);
        disk::replace(&*self.disk, "", FILE_NAME, &snapshot)?;
        let end = snapshot.len() as u64;
        Ok(Tail {
            file: self.disk.open(FILE_NAME)?,
            serial: 0,
            end,
            file_bytes: end,
            rewrite_at: 2 * end + 4 * GROWTH_BYTES,
        })
    }
}
