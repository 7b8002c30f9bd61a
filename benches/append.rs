//! Two ways to append to a segment: storing through a memory map, and one positioned write.
//!
//! The file lies in Cargo's target folder, so that is the disk which is measured.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use rustix::fs::{FallocateFlags, fallocate};

const SEGMENT_BYTES: usize = 32 << 20;
const COMMITS: usize = 500;

type Append = fn(&mut Segment, &[u8]);

struct Segment {
    file: File,
    map: MmapMut,
    end: usize,
}

impl Segment {
    /// A reused segment has been written to before; a fresh one is only allocated.
    fn new(is_reused: bool) -> Self {
        let file = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fallocate(&file, FallocateFlags::empty(), 0, SEGMENT_BYTES as u64).unwrap();
        if is_reused {
            let offsets = (0..SEGMENT_BYTES as u64).step_by(64 << 10);
            offsets.for_each(|offset| file.write_all_at(&[0; 64 << 10], offset).unwrap());
        }
        file.sync_all().unwrap();
        // SAFETY: the file has no name, so nothing else can change it.
        let map = unsafe { MmapMut::map_mut(&file) }.unwrap();
        Self { file, map, end: 0 }
    }

    fn store(&mut self, batch: &[u8]) {
        self.map[self.end..][..batch.len()].copy_from_slice(batch);
    }

    fn write(&mut self, batch: &[u8]) {
        self.file.write_all_at(batch, self.end as u64).unwrap();
    }
}

/// The median times of an append alone, and of one with its sync.
fn measure(mut segment: Segment, batch: &[u8], append: Append) -> [Duration; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..COMMITS {
        let began = Instant::now();
        append(&mut segment, batch);
        times[0].push(began.elapsed());
        segment.file.sync_data().unwrap();
        times[1].push(began.elapsed());
        segment.end += batch.len();
    }
    times.map(|mut times| *times.select_nth_unstable(COMMITS / 2).1)
}

fn main() {
    let ways: [(_, Append); 2] = [("map", Segment::store), ("write", Segment::write)];
    println!("segment   batch  way       append  with sync");
    for (is_reused, age) in [(false, "fresh"), (true, "reused")] {
        for kibibytes in [4, 64] {
            for (way, append) in ways {
                let batch = vec![1; kibibytes << 10];
                let [alone, synced] = measure(Segment::new(is_reused), &batch, append);
                println!("{age:8}{kibibytes:3} KiB  {way:6}{alone:>10.1?}{synced:>11.1?}");
            }
        }
    }
}
