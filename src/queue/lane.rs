//! Messages waiting in order, some in RAM and the rest in the logs.
//!
//! The *window* holds those in RAM. Any others lie at or after `unloaded`, for each log; so the
//! window's first entry is the head only while it comes before both. A message with a deadline
//! can also be *taken* out of turn, wherever it is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::entry::Entry;
use super::services::Services;
use crate::base::{Map, RangeSet, SequenceMap, Time};
use crate::message::{Packable, Parcel};
use crate::store::{LaneKey, Loaded, LoadedEntry, Log, RecoveredLane, Selection};
use crate::topology::QueueSettings;

const LOGS: [Log; 2] = [Log::Durable, Log::Spill];
const NOTHING: u64 = u64::MAX;
const DUE_PER_BATCH: usize = 512;
const WARMED_TOGETHER: usize = 16;

pub struct Lane {
    pub key: LaneKey,
    pub count: u64,
    pub body_bytes: u64,
    window: SequenceMap<Entry>,
    window_bytes: usize,
    next_sequence: u64,
    /// All below has left in order.
    pub cursor: u64,
    unloaded: [u64; 2],
    loading: [bool; 2],
    delivered_below: u64,
    /// When the last head to leave RAM was published. Expiry takes later ones to be no older.
    pub published_since: Time,
    deadlines: BinaryHeap<Reverse<(Time, u64)>>,
    taken: RangeSet,
    batch: Option<Box<DueBatch>>,
}

/// Messages whose deadline has come. They leave together, in the order of their deadlines, once
/// those on disk have been read.
#[derive(Default)]
struct DueBatch {
    order: Vec<u64>,
    entries: Map<u64, Entry>,
    on_disk: Vec<u64>,
    loads_left: u8,
}

impl Lane {
    pub fn new(key: LaneKey, services: &Services) -> Self {
        let next_sequence = services.durable.next_sequence().max(services.spill.next_sequence());
        Self {
            key,
            count: 0,
            body_bytes: 0,
            window: SequenceMap::default(),
            window_bytes: 0,
            next_sequence,
            cursor: 0,
            unloaded: [NOTHING; 2],
            loading: [false; 2],
            delivered_below: 0,
            published_since: Time(0),
            deadlines: BinaryHeap::new(),
            taken: RangeSet::default(),
            batch: None,
        }
    }

    pub fn recover(&mut self, found: RecoveredLane) {
        (self.count, self.body_bytes) = (found.count, found.body_bytes);
        self.delivered_below = found.delivered_below;
        self.unloaded[Log::Durable as usize] = 0;
        self.deadlines = found.deadlines.into_iter().map(Reverse).collect();
    }

    #[inline]
    pub fn take_sequence(&mut self) -> u64 {
        self.next_sequence += 1;
        self.next_sequence - 1
    }

    /// Whether a stored message that joins now would be reached without reading the disk.
    #[inline]
    pub fn window_has_room(&self, services: &Services) -> bool {
        self.unloaded[Log::Durable as usize] == NOTHING
            && services.memory.allows_window(self.window_bytes)
    }

    /// Adds the entry with the last sequence taken. Only a stored one can be left out of RAM.
    #[inline(always)]
    pub fn push(
        &mut self,
        entry: Entry<Parcel>,
        deadline: Option<Time>,
        resident: bool,
        services: &mut Services,
    ) {
        self.count += 1;
        self.body_bytes += u64::from(entry.body_bytes());
        if let Some(deadline) = deadline {
            self.push_deadline(deadline, entry.sequence);
        }
        match entry.log.filter(|_| !resident) {
            Some(log) => self.leave_on_disk(log, entry, services),
            None => {
                self.window_bytes += entry.footprint();
                self.window.push(entry.sequence, entry.keep());
            }
        }
    }

    fn push_deadline(&mut self, deadline: Time, sequence: u64) {
        if self.deadlines.len() as u64 > 2 * self.count + 64 {
            self.deadlines.retain(|Reverse((_, sequence))| *sequence >= self.cursor);
        }
        self.deadlines.push(Reverse((deadline, sequence)));
    }

    #[inline]
    fn leave_on_disk(&mut self, log: Log, entry: Entry<Parcel>, services: &mut Services) {
        services.memory.used_bytes -= entry.footprint();
        self.unloaded[log as usize] = self.unloaded[log as usize].min(entry.sequence);
    }

    /// The first message, unless there is none or it has to be read from disk.
    #[inline(always)]
    pub fn head(&self) -> Option<&Entry> {
        let (sequence, entry) = self.window.first()?;
        (sequence < self.unloaded[0].min(self.unloaded[1])).then_some(entry)
    }

    /// Removes the entry that `head` returned.
    #[inline(always)]
    pub fn pop(&mut self) -> Entry {
        let (sequence, entry) = self.window.pop_first().expect("the lane has a head");
        self.cursor = sequence + 1;
        self.window_bytes -= entry.footprint();
        self.uncount(entry.body_bytes());
        if sequence % WARMED_TOGETHER as u64 == 0 && self.window.len() > WARMED_TOGETHER {
            self.warm_next();
        }
        entry
    }

    /// Messages that have waited are out of the cache. Read together, their misses overlap.
    #[inline(never)]
    fn warm_next(&self) {
        let next = self.window.values().take(WARMED_TOGETHER);
        let lines = next.flat_map(|entry| entry.message.view().packed().iter().step_by(64).take(8));
        std::hint::black_box(lines.fold(0, |all, byte| all ^ byte));
    }

    #[inline]
    fn uncount(&mut self, body_bytes: u32) {
        self.count = self.count.saturating_sub(1);
        self.body_bytes = self.body_bytes.saturating_sub(body_bytes.into());
    }

    /// Whether any message can still leave in order.
    #[inline]
    pub fn has_more(&self) -> bool {
        !self.window.is_empty() || self.unloaded != [NOTHING; 2]
    }

    /// Starts reading if the head is on disk, or soon will be. Returns what needed no reading.
    #[inline(always)]
    pub fn read_ahead(&mut self, services: &mut Services) -> Option<Loaded> {
        let next = self.unloaded[0].min(self.unloaded[1]);
        let log =
            if self.unloaded[Log::Durable as usize] == next { Log::Durable } else { Log::Spill };
        if next == NOTHING || self.loading[log as usize] {
            return None;
        }
        let bytes = services.load_bytes();
        let is_blocked = self.head().is_none();
        let is_low = self.window_bytes < 2 * bytes && !services.memory.is_tight();
        if !is_blocked && !is_low {
            return None;
        }
        self.loading[log as usize] = true;
        services.log(log).load(self.key, Selection::From { sequence: next, bytes })
    }

    pub fn is_loading(&self) -> bool {
        self.loading.contains(&true)
    }

    /// Returns the fingerprints of messages that turned out damaged.
    pub fn handle_loaded(&mut self, loaded: Loaded, services: &mut Services) -> Vec<u128> {
        let log = loaded.log;
        let is_current = match &loaded.selection {
            Selection::From { sequence, .. } => {
                self.loading[log as usize] = false;
                *sequence == self.unloaded[log as usize]
            }
            Selection::Only(sequences) => {
                self.batch.as_ref().is_some_and(|batch| batch.on_disk == *sequences)
            }
        };
        let (mut entries, mut lost) = (Vec::with_capacity(loaded.entries.len()), Vec::new());
        let in_order = matches!(loaded.selection, Selection::From { .. });
        let mut messages = loaded.messages.unpack();
        for found in loaded.entries.iter().filter(|_| is_current) {
            let message =
                (!found.damaged).then(|| messages.next().expect("a message per intact entry"));
            let is_known = self.taken.contains(found.sequence)
                || found.damaged && self.window.contains(found.sequence);
            if in_order && is_known {
                continue;
            }
            let LoadedEntry { sequence, deliveries, .. } = *found;
            let Some(message) = message else {
                services.log(log).settle(self.key, sequence, found.size as usize);
                self.taken.insert(sequence..sequence + 1);
                self.uncount(found.body_bytes);
                lost.push(found.fingerprint);
                continue;
            };
            let redelivered = deliveries > 0 || sequence < self.delivered_below;
            let entry = Entry {
                message: message.keep(),
                sequence,
                deliveries,
                lane: self.key.lane,
                log: Some(log),
                redelivered,
            };
            entries.push((sequence, entry));
        }
        let bytes: usize = entries.iter().map(|(_, entry)| entry.footprint()).sum();
        if is_current && in_order {
            let added =
                bytes - self.window.merge(entries).iter().map(<Entry>::footprint).sum::<usize>();
            self.window_bytes += added;
            services.memory.used_bytes += added;
            self.unloaded[log as usize] =
                services.log(log).first_from(self.key, loaded.end).unwrap_or(NOTHING);
            self.taken.insert(0..self.cursor);
            self.recount_once_loaded();
        } else if let Some(batch) = self.batch.as_mut().filter(|_| is_current) {
            services.memory.used_bytes += bytes;
            batch.entries.extend(entries);
            batch.loads_left -= 1;
        }
        lost
    }

    /// Messages lost together with their index are never reported one by one.
    fn recount_once_loaded(&mut self) {
        let loaded = self.window.len() as u64;
        if self.unloaded == [NOTHING; 2] && self.batch.is_none() && self.count != loaded {
            self.count = loaded;
            self.body_bytes = self.window.values().map(|entry| u64::from(entry.body_bytes())).sum();
        }
    }

    pub fn next_deadline(&self) -> Time {
        match (&self.batch, self.deadlines.peek()) {
            (None, Some(Reverse((deadline, _)))) => *deadline,
            _ => Time::NEVER,
        }
    }

    pub fn is_fetching(&self) -> bool {
        self.batch.is_some()
    }

    /// Starts taking messages whose deadline has passed. Returns what needed no reading.
    pub fn start_due(&mut self, now: Time, services: &mut Services) -> Vec<Loaded> {
        let mut batch = Box::<DueBatch>::default();
        for _ in 0..DUE_PER_BATCH {
            let Some(&Reverse((_, sequence))) =
                self.deadlines.peek().filter(|Reverse((at, _))| *at <= now)
            else {
                break;
            };
            self.deadlines.pop();
            if sequence < self.cursor || self.taken.contains(sequence) {
                continue;
            }
            self.taken.insert(sequence..sequence + 1);
            batch.order.push(sequence);
            match self.window.remove(sequence) {
                Some(entry) => {
                    self.window_bytes -= entry.footprint();
                    batch.entries.insert(sequence, entry);
                }
                None => batch.on_disk.push(sequence),
            }
            let average_bytes = (self.body_bytes / self.count.max(1)) as usize;
            if batch.on_disk.len() * average_bytes > 4 * services.load_bytes() {
                break;
            }
        }
        self.taken.insert(0..self.cursor);
        if self.deadlines.capacity() > 4 * self.deadlines.len() + 1024 {
            self.deadlines.shrink_to(2 * self.deadlines.len());
        }
        batch.on_disk.sort_unstable();
        let mut loaded = Vec::new();
        for log in LOGS.into_iter().filter(|&log| {
            batch.on_disk.last().is_some_and(|last| *last >= self.unloaded[log as usize])
        }) {
            batch.loads_left += 1;
            loaded.extend(services.log(log).load(self.key, Selection::Only(batch.on_disk.clone())));
        }
        self.batch = Some(batch);
        loaded
    }

    /// The messages that `start_due` chose, once all have been read.
    pub fn finish_due(&mut self) -> Vec<Entry> {
        let Some(mut batch) = self.batch.take_if(|batch| batch.loads_left == 0) else {
            return Vec::new();
        };
        let entries: Vec<_> =
            batch.order.iter().filter_map(|sequence| batch.entries.remove(sequence)).collect();
        entries.iter().for_each(|entry| self.uncount(entry.body_bytes()));
        self.recount_once_loaded();
        entries
    }

    /// Moves the oldest messages in RAM out of it, and returns how many bytes that freed.
    pub fn evict(
        &mut self,
        wanted_bytes: usize,
        settings: &QueueSettings,
        services: &mut Services,
    ) -> usize {
        if let Some(head) = self.head() {
            self.published_since = head.message.view().published_at();
        }
        let mut freed = 0;
        while freed < wanted_bytes
            && let Some((sequence, entry)) = self.window.pop_first()
        {
            if entry.log.is_none() {
                services.spill_entry(self.key, sequence, &entry, settings);
            }
            freed += entry.footprint();
            self.leave_on_disk(entry.log.unwrap_or(Log::Spill), entry.lend(), services);
        }
        self.window_bytes -= freed;
        freed
    }

    /// Drops every waiting message, and returns how many there were.
    pub fn purge(&mut self, services: &mut Services) -> u64 {
        let batch = self.batch.take().unwrap_or_default();
        let due = batch.order.iter().map(|&sequence| sequence..sequence + 1);
        for sequences in self.taken.gaps(self.cursor..self.next_sequence).chain(due) {
            services.durable.purge(self.key, sequences.clone());
            services.spill.purge(self.key, sequences);
        }
        LOGS.into_iter().for_each(|log| services.log(log).reweigh(self.key, self.cursor));
        services.memory.used_bytes -=
            self.window_bytes + batch.entries.values().map(<Entry>::footprint).sum::<usize>();
        let purged = self.count;
        let Self { key, next_sequence, loading, .. } = *self;
        *self = Self { next_sequence, cursor: next_sequence, loading, ..Self::new(key, services) };
        purged
    }

    pub fn destroy(self, services: &mut Services) {
        let due = self.batch.iter().flat_map(|batch| batch.entries.values());
        services.memory.used_bytes -=
            self.window_bytes + due.map(<Entry>::footprint).sum::<usize>();
        services.durable.forget(self.key);
        services.spill.forget(self.key);
    }

    pub fn resident_bytes(&self) -> usize {
        self.window_bytes
    }
}
