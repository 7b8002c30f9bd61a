//! Copying the survivors of mostly dead segments into a new one, so that those can go.

use std::io;

use super::catalog::Catalog;
use super::directory::{Directory, SegmentId};
use super::index::{self, Entry, RunIndex, Summary};
use super::record::{Record, Target};
use super::source::{LOST_OFFSET, SegmentFile, Source};

const WRITE_BYTES: usize = 1 << 20;

pub struct Compaction {
    pub victims: Vec<SegmentId>,
    /// Each becomes one run of the new segment, in this order.
    sources: Vec<Source>,
    pub output: SegmentId,
}

pub struct Compacted {
    pub file_bytes: u64,
    pub summaries: Vec<Summary>,
}

/// The emptiest of the `candidates`, if the log wastes more than it holds plus `slack_bytes`.
/// A backlog that is being drained never gets here: its segments die whole.
pub fn choose_victims(
    catalog: &Catalog,
    candidates: impl Iterator<Item = SegmentId>,
    slack_bytes: u64,
    output_bytes: u64,
) -> Vec<SegmentId> {
    let sizes = |id| (catalog.segments[&id].live_bytes, catalog.segments[&id].file_bytes, id);
    let mut candidates: Vec<_> = candidates.map(sizes).filter(|(live, ..)| *live > 0).collect();
    let (live, files) =
        candidates.iter().fold((0, 0), |sum, (live, file, _)| (sum.0 + live, sum.1 + file));
    if files <= 2 * live + slack_bytes {
        return Vec::new();
    }
    candidates.retain(|(live, file, _)| 2 * live < *file);
    candidates.sort_by_key(|(live, file, _)| 1024 * live / file);
    let mut copied = 0;
    let fitting = candidates.into_iter().take_while(|(live, ..)| {
        let fits = copied == 0 || copied + live <= output_bytes;
        copied += live;
        fits
    });
    let mut victims: Vec<_> = fitting.map(|(.., id)| id).collect();
    victims.sort();
    victims
}

impl Compaction {
    pub fn plan(catalog: &Catalog, victims: Vec<SegmentId>, output: SegmentId) -> Self {
        let mut sources = Vec::new();
        for (&key, lane) in &catalog.lanes {
            let doomed = lane.runs.iter().filter(|run| victims.binary_search(&run.segment).is_ok());
            sources.extend(doomed.map(|run| Source::new(catalog, key, lane, run)));
        }
        sources.sort_by_key(|source| (source.run.segment, source.run.slot));
        Self { victims, sources, output }
    }

    pub fn run(&self, directory: &Directory) -> io::Result<Compacted> {
        let mut survivors = Vec::new();
        let mut index = None;
        for (slot, source) in self.sources.iter().enumerate() {
            let entries = source.live_entries(directory, &mut index)?;
            survivors.extend(entries.into_iter().map(|entry| Survivor {
                segment: source.run.segment,
                slot,
                entry,
            }));
        }
        survivors.sort_by_key(Survivor::record);
        let file_bytes = self.copy(directory, &mut survivors)?;

        survivors.sort_by_key(|survivor| survivor.entry.sequence);
        let new_run = |source: &Source| RunIndex::new(source.lane, source.run.first);
        let mut runs: Vec<_> = self.sources.iter().map(new_run).collect();
        survivors.iter().for_each(|survivor| runs[survivor.slot].push(survivor.entry));
        index::write(directory, self.output, &runs)?;
        Ok(Compacted { file_bytes, summaries: runs.iter().map(|run| run.summary).collect() })
    }

    /// Writes each record once, however many lanes share it, and updates the entries' offsets.
    fn copy(&self, directory: &Directory, survivors: &mut [Survivor]) -> io::Result<u64> {
        let file = directory.disk.create(&directory.segment_path(self.output), 0)?;
        let seed = directory.segment_seed(self.output);
        let (mut segment, mut buffer, mut written) = (None, Vec::new(), 0);
        for sharers in survivors.chunk_by_mut(|one, other| one.record() == other.record()) {
            let segment = SegmentFile::open(&mut segment, directory, sharers[0].segment)?;
            let offset = segment.message(&sharers[0].entry).map_or(LOST_OFFSET, |message| {
                let target = |Survivor { slot, entry, .. }: &Survivor| Target {
                    lane: self.sources[*slot].lane,
                    sequence: entry.sequence,
                    note: entry.note,
                };
                let offset = written + buffer.len();
                let record = Record::Message(sharers.iter().map(target).collect());
                seed.write(&mut buffer, offset, &record, message.packed());
                offset as u32
            });
            sharers.iter_mut().for_each(|sharer| sharer.entry.offset = offset);
            if buffer.len() >= WRITE_BYTES {
                file.write_at(written as u64, &buffer)?;
                // In steps, so that a commit never waits behind the whole segment.
                directory.sync_file(&*file);
                written += buffer.len();
                buffer.clear();
            }
        }
        file.write_at(written as u64, &buffer)?;
        directory.sync_file(&*file);
        Ok((written + buffer.len()) as u64)
    }
}

struct Survivor {
    segment: SegmentId,
    slot: usize,
    entry: Entry,
}

impl Survivor {
    fn record(&self) -> (SegmentId, u32) {
        (self.segment, self.entry.offset)
    }
}
