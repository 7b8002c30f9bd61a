//! Messages that came back from a consumer. They stay in RAM and go out again first.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::Entry;
use crate::base::Time;

/// Sorts by priority, highest first, and then by order within it.
type Place = (std::cmp::Reverse<u16>, u64);

#[derive(Default)]
pub struct Returned {
    entries: BTreeMap<Place, (Entry, Time)>,
    deadlines: BTreeSet<(Time, Place)>,
    pub body_bytes: u64,
    arrivals: u64,
}

impl Returned {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Puts the entry back where it was in its lane.
    pub fn restore(&mut self, entry: Entry, expires_at: Time) {
        self.insert((std::cmp::Reverse(entry.lane), entry.sequence), entry, expires_at);
    }

    /// Puts the entry ahead of every lane, behind others that came back this way.
    pub fn push(&mut self, entry: Entry, expires_at: Time) {
        self.arrivals += 1;
        self.insert((std::cmp::Reverse(u16::MAX), self.arrivals), entry, expires_at);
    }

    fn insert(&mut self, place: Place, entry: Entry, expires_at: Time) {
        if expires_at != Time::NEVER {
            self.deadlines.insert((expires_at, place));
        }
        self.body_bytes += u64::from(entry.body_bytes());
        self.entries.insert(place, (entry, expires_at));
    }

    /// The first entry, with the lowest lane that goes before it.
    pub fn first(&self) -> Option<(usize, &Entry)> {
        self.entries
            .first_key_value()
            .map(|((lane, _), (entry, _))| (usize::from(lane.0) + 1, entry))
    }

    pub fn pop(&mut self) -> Option<Entry> {
        self.remove(*self.entries.first_key_value()?.0)
    }

    pub fn next_deadline(&self) -> Time {
        self.deadlines.first().map_or(Time::NEVER, |(at, _)| *at)
    }

    pub fn pop_expired(&mut self, now: Time) -> Option<Entry> {
        self.remove(self.deadlines.first().filter(|(at, _)| *at <= now)?.1)
    }

    fn remove(&mut self, place: Place) -> Option<Entry> {
        let (entry, expires_at) = self.entries.remove(&place)?;
        self.deadlines.remove(&(expires_at, place));
        self.body_bytes -= u64::from(entry.body_bytes());
        Some(entry)
    }
}
