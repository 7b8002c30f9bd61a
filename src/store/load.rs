//! The job that reads messages back, so that page faults and checksums stay off the shard.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::Log;
use super::appender::Appender;
use super::catalog::Catalog;
use super::directory::Directory;
use super::index::Entry;
use super::lane::{Lane, Run};
use super::record::{LaneKey, Position, message_in};
use super::source::{SegmentFile, Source};
use crate::message::{MessageView, Parcel, Parcels};

const RUNS_PER_LOAD: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// The messages from this sequence on: about `bytes` of them, and at least one.
    From { sequence: u64, bytes: usize },
    /// These messages, ascending.
    Only(Vec<u64>),
}

#[derive(Clone, Copy, Debug)]
pub struct LoadedEntry {
    pub sequence: u64,
    pub size: u32,
    pub body_bytes: u32,
    pub deliveries: u32,
    pub fingerprint: u128,
    /// A damaged message has been set aside, and is missing from the parcels.
    pub damaged: bool,
}

#[derive(Debug)]
pub struct Loaded {
    pub log: Log,
    pub lane: LaneKey,
    pub selection: Selection,
    /// For `Selection::From`: all unsettled messages up to here are among the entries.
    pub end: u64,
    pub entries: Vec<LoadedEntry>,
    pub messages: Parcels,
}

pub struct Load {
    directory: Arc<Directory>,
    sources: Vec<Source>,
    /// The chosen messages that are still in the appender. They follow all those in files.
    unwritten: (Vec<Entry>, Parcels),
    deliveries: BTreeMap<u64, u32>,
    planned_end: u64,
    /// To be settled: a message lost together with its index would pin its segment otherwise.
    pub vacancies: Vec<Range<u64>>,
    loaded: Loaded,
}

impl Load {
    pub fn plan(
        directory: &Arc<Directory>,
        catalog: &Catalog,
        appender: &Appender,
        key: LaneKey,
        selection: Selection,
    ) -> Self {
        let empty = Lane::default();
        let lane = catalog.lanes.get(&key).unwrap_or(&empty);
        let runs = choose_runs(lane, &selection);
        let start = runs.first().map_or(0, |run| run.first);
        let end = runs.last().map_or(catalog.next_sequence, |run| run.last + 1);
        let mut sources: Vec<_> =
            runs.iter().map(|run| Source::new(catalog, key, lane, run)).collect();

        let mut unwritten = (Vec::new(), Parcels::default());
        for Source { run, settled, unsaved: entries, .. } in &mut sources {
            entries.iter_mut().for_each(|entries| {
                entries.retain(|entry| {
                    if settled.contains(entry.sequence) || !selection.includes(entry.sequence) {
                        return false;
                    }
                    let position = Position { segment: run.segment, offset: entry.offset };
                    let Some(bytes) = appender.unwritten_at(position) else { return true };
                    let payload =
                        directory.segment_seed(run.segment).read(bytes, entry.offset as usize);
                    let message = payload.and_then(|payload| message_in(payload, entry.size));
                    unwritten.1.push(Parcel::from(message.expect("a record that never left RAM")));
                    unwritten.0.push(*entry);
                    false
                })
            });
        }
        sources.retain(|source| source.unsaved.as_ref().is_none_or(|entries| !entries.is_empty()));

        let deliveries = lane
            .state
            .deliveries
            .range(start..end)
            .map(|(&sequence, &count)| (sequence, count))
            .collect();
        let loaded = Loaded {
            log: directory.log,
            lane: key,
            selection,
            end,
            entries: Vec::new(),
            messages: Parcels::default(),
        };
        Self {
            directory: Arc::clone(directory),
            sources,
            unwritten,
            deliveries,
            planned_end: end,
            vacancies: Vec::new(),
            loaded,
        }
    }

    pub fn needs_disk(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn run(&mut self) -> io::Result<()> {
        let Self { directory, sources, deliveries, vacancies, loaded, .. } = self;
        loaded.entries.clear();
        loaded.messages.clear();
        let mut room = match loaded.selection {
            Selection::From { bytes, .. } => bytes,
            Selection::Only(_) => usize::MAX,
        };
        if room != usize::MAX {
            let live_bytes = sources.iter().map(|source| source.run.live_bytes as usize).sum();
            loaded.messages.reserve(room.min(live_bytes));
        }
        let (mut index, mut segment) = (None, None);
        for source in sources {
            let mut entries = source.live_entries(directory, &mut index)?;
            vacancies.extend(source.vacancies(&entries));
            entries.retain(|entry| loaded.selection.includes(entry.sequence));
            let fitting = entries.iter().take_while(|entry| {
                let fits = room > 0;
                room = room.saturating_sub(entry.size as usize);
                fits
            });
            let (fitting, left) = entries.split_at(fitting.count());
            if !fitting.is_empty() {
                let segment = SegmentFile::open(&mut segment, directory, source.run.segment)?;
                segment.prefault(fitting);
                loaded.entries.reserve(fitting.len());
                fitting
                    .iter()
                    .for_each(|entry| loaded.push(entry, segment.message(entry), deliveries));
            }
            if let Some(next) = left.first() {
                loaded.end = next.sequence;
                break;
            }
        }
        Ok(())
    }

    pub fn into_loaded(mut self) -> Loaded {
        if self.loaded.end == self.planned_end {
            for (entry, message) in self.unwritten.0.iter().zip(self.unwritten.1.unpack()) {
                self.loaded.push(entry, Some(message.view), &self.deliveries);
            }
        }
        self.loaded
    }
}

fn choose_runs<'l>(lane: &'l Lane, selection: &Selection) -> Vec<&'l Run> {
    match selection {
        Selection::From { sequence, bytes } => {
            let mut chosen_bytes = 0;
            let runs = lane.runs_from(*sequence).take(RUNS_PER_LOAD).take_while(|run| {
                // A run that is read in part has its index decoded again for the rest.
                let is_wanted =
                    chosen_bytes <= *bytes / 2 || chosen_bytes + run.live_bytes as usize <= *bytes;
                chosen_bytes += run.live_bytes as usize;
                is_wanted
            });
            runs.collect()
        }
        Selection::Only(sequences) => {
            let holding = |&sequence| {
                lane.runs.get(lane.position(sequence)).filter(|run| run.first <= sequence)
            };
            let mut runs: Vec<_> = sequences.iter().filter_map(holding).collect();
            runs.dedup_by_key(|run| run.first);
            runs
        }
    }
}

impl Selection {
    fn includes(&self, candidate: u64) -> bool {
        match self {
            Self::From { sequence, .. } => candidate >= *sequence,
            Self::Only(sequences) => sequences.binary_search(&candidate).is_ok(),
        }
    }
}

impl Loaded {
    fn push(
        &mut self,
        entry: &Entry,
        message: Option<MessageView>,
        deliveries: &BTreeMap<u64, u32>,
    ) {
        let note = entry.note.unwrap_or_default();
        self.entries.push(LoadedEntry {
            sequence: entry.sequence,
            size: entry.size,
            body_bytes: entry.body_bytes,
            deliveries: deliveries.get(&entry.sequence).copied().unwrap_or(note.deliveries),
            fingerprint: note.fingerprint,
            damaged: message.is_none(),
        });
        if let Some(message) = message {
            self.messages.push(Parcel::from(message));
        }
    }
}
