//! Messages that came back from a consumer, and go out again first.
//!
//! They come back in any order, which a lane cannot take. So when memory is short each is copied
//! to a lane of its own in the spill log, and only its place stays here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::entry::{Entry, Stored};
use super::services::Services;
use crate::base::{QueueId, Time};
use crate::message::Packable;
use crate::store::{LaneKey, Loaded, Log, Selection};
use crate::topology::QueueSettings;

pub const COPIES_LANE: u16 = 257;
const COPIES_PER_LOAD: usize = 512;

/// Sorts by priority, highest first, and then by order within it.
type Place = (Reverse<u16>, u64);

/// Stands for a message that is in the spill log.
#[derive(Clone, Copy)]
struct Copied {
    sequence: u64,
    size: u32,
    body_bytes: u32,
}

#[derive(Default)]
pub struct Returned {
    resident: BTreeMap<Place, (Entry, Time)>,
    evicted: Option<Box<Evicted>>,
    deadlines: BTreeSet<(Time, Place)>,
    pub body_bytes: u64,
    arrivals: u64,
}

struct Evicted {
    lane: LaneKey,
    entries: BTreeMap<Place, (Entry<Copied>, Time)>,
    /// What the one load under way is to bring back, by sequence.
    loading: BTreeMap<u64, Place>,
}

impl Returned {
    #[inline]
    pub fn len(&self) -> usize {
        self.resident.len() + self.evicted.as_ref().map_or(0, |evicted| evicted.entries.len())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Puts the entry back where it was in its lane.
    pub fn restore(&mut self, entry: Entry, expires_at: Time) {
        self.insert((Reverse(entry.lane), entry.sequence), entry, expires_at);
    }

    /// Puts the entry ahead of every lane, behind others that came back this way.
    pub fn push(&mut self, entry: Entry, expires_at: Time) {
        self.arrivals += 1;
        self.insert((Reverse(u16::MAX), self.arrivals), entry, expires_at);
    }

    fn insert(&mut self, place: Place, entry: Entry, expires_at: Time) {
        if expires_at != Time::NEVER {
            self.deadlines.insert((expires_at, place));
        }
        self.body_bytes += u64::from(entry.body_bytes());
        self.resident.insert(place, (entry, expires_at));
    }

    fn first_place(&self) -> Option<Place> {
        let evicted = self.evicted.as_ref().and_then(|evicted| evicted.entries.keys().next());
        self.resident.keys().next().into_iter().chain(evicted).min().copied()
    }

    /// The lowest lane that goes before the first entry.
    pub fn outranked_from(&self) -> Option<usize> {
        self.first_place().map(|(Reverse(lane), _)| usize::from(lane) + 1)
    }

    /// The first entry, unless there is none or it has to be read from disk.
    pub fn head(&self) -> Option<&Entry> {
        self.resident.get(&self.first_place()?).map(|(entry, _)| entry)
    }

    /// Removes the entry that `head` returned.
    pub fn pop(&mut self) -> Entry {
        self.first_place().and_then(|place| self.remove(place)).expect("there is a head")
    }

    pub fn is_loading(&self) -> bool {
        self.evicted.as_ref().is_some_and(|evicted| !evicted.loading.is_empty())
    }

    /// The end of a load is a wake-up too.
    pub fn next_deadline(&self) -> Time {
        self.deadlines.first().filter(|_| !self.is_loading()).map_or(Time::NEVER, |(at, _)| *at)
    }

    /// Removes the entry with the next deadline, unless it has to be read from disk.
    pub fn pop_due(&mut self) -> Option<Entry> {
        self.remove(self.deadlines.first()?.1)
    }

    fn remove(&mut self, place: Place) -> Option<Entry> {
        let (entry, expires_at) = self.resident.remove(&place)?;
        self.deadlines.remove(&(expires_at, place));
        self.body_bytes -= u64::from(entry.body_bytes());
        Some(entry)
    }

    /// Moves the last messages out of RAM, and returns how many bytes that freed.
    pub fn evict(
        &mut self,
        queue: QueueId,
        wanted_bytes: usize,
        settings: &QueueSettings,
        services: &mut Services,
    ) -> usize {
        let (lane, mut freed) = (LaneKey { queue, lane: COPIES_LANE }, 0);
        while freed < wanted_bytes
            && let Some((place, (entry, expires_at))) = self.resident.pop_last()
        {
            let (sequence, size) = (services.spill.next_sequence(), entry.message.view().size());
            services.spill_entry(lane, sequence, &entry, settings);
            let copy = Copied { sequence, size: size as u32, body_bytes: entry.body_bytes() };
            let evicted = self.evicted.get_or_insert_with(|| {
                Box::new(Evicted { lane, entries: BTreeMap::new(), loading: BTreeMap::new() })
            });
            evicted.entries.insert(place, (entry.with(copy), expires_at));
            freed += entry.footprint();
        }
        services.memory.used_bytes -= freed;
        freed
    }

    /// Starts reading if the head is on disk. Returns what needed no reading.
    pub fn read_head(&mut self, services: &mut Services) -> Option<Loaded> {
        let is_on_disk = self.head().is_none();
        let evicted = self.evicted.as_mut().filter(|_| is_on_disk)?;
        let places = evicted.entries.keys().take(COPIES_PER_LOAD).copied().collect();
        evicted.load(places, services)
    }

    /// Starts reading those whose deadline has passed. Returns what needed no reading.
    pub fn read_due(&mut self, now: Time, services: &mut Services) -> Option<Loaded> {
        let due = self.deadlines.iter().take_while(|(at, _)| *at <= now).take(COPIES_PER_LOAD);
        self.evicted.as_mut()?.load(due.map(|(_, place)| *place).collect(), services)
    }

    /// Returns the fingerprints of messages that turned out damaged.
    pub fn handle_loaded(&mut self, loaded: &Loaded, services: &mut Services) -> Vec<u128> {
        let Selection::Only(sequences) = &loaded.selection else { unreachable!("it asks so") };
        // Otherwise the queue was purged meanwhile.
        let is_current = |evicted: &&mut Box<Evicted>| evicted.loading.keys().eq(sequences);
        let Some(evicted) = self.evicted.as_mut().filter(is_current) else { return Vec::new() };
        let intact = loaded.entries.iter().filter(|found| !found.damaged);
        let mut found = intact.zip(loaded.messages.unpack()).peekable();
        for (sequence, place) in std::mem::take(&mut evicted.loading) {
            let (stand_in, expires_at) = evicted.entries.remove(&place).expect("it was chosen");
            let size = stand_in.message.size as usize;
            services.spill.settle(evicted.lane, sequence, size);
            if let Some((_, message)) = found.next_if(|(found, _)| found.sequence == sequence) {
                let entry = stand_in.with(message.keep());
                services.memory.used_bytes += entry.footprint();
                self.resident.insert(place, (entry, expires_at));
            } else {
                // The copy is damaged. A durable original comes back at the next start.
                let original = stand_in.stored(evicted.lane.queue, size);
                services.settle(original.filter(|original| original.log == Log::Spill));
                self.deadlines.remove(&(expires_at, place));
                self.body_bytes -= u64::from(stand_in.message.body_bytes);
            }
        }
        loaded.entries.iter().filter(|found| found.damaged).map(|found| found.fingerprint).collect()
    }

    /// Drops every message, and returns those that a log still holds.
    pub fn clear(&mut self, queue: QueueId, services: &mut Services) -> Vec<Stored> {
        let Self { resident, evicted, .. } = std::mem::take(self);
        let resident = resident.into_values();
        let mut stored: Vec<_> =
            resident.filter_map(|(entry, _)| services.unload(queue, entry.lend())).collect();
        if let Some(evicted) = evicted {
            services.spill.forget(evicted.lane);
            let stand_ins = evicted.entries.into_values();
            stored
                .extend(stand_ins.filter_map(|(it, _)| it.stored(queue, it.message.size as usize)));
        }
        stored
    }
}

impl Evicted {
    fn load(&mut self, places: Vec<Place>, services: &mut Services) -> Option<Loaded> {
        if !self.loading.is_empty() {
            return None;
        }
        let mut room = services.load_bytes();
        for place in places {
            if let Some((Entry { message: copy, .. }, _)) =
                self.entries.get(&place).filter(|_| room > 0)
            {
                self.loading.insert(copy.sequence, place);
                room = room.saturating_sub(copy.size as usize);
            }
        }
        services.spill.load(self.lane, Selection::Only(self.loading.keys().copied().collect()))
    }
}
