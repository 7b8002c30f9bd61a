//! All that waits in one queue: a lane per priority, what came back, and what is held until later.

use super::entry::Entry;
use super::lane::Lane;
use super::returned::Returned;
use super::services::Services;
use crate::base::QueueId;
use crate::store::{LaneKey, Loaded};
use crate::topology::QueueSettings;

/// The lane of messages that leave by their deadline only: delayed ones, and retries.
pub const HELD_LANE: u16 = 256;
/// A quorum queue serves this many high-priority messages for each normal one.
const QUORUM_HIGH_PER_NORMAL: u8 = 2;

pub struct Contents {
    queue: QueueId,
    /// By priority, up to the highest seen.
    pub lanes: Vec<Lane>,
    pub held: Option<Box<Lane>>,
    pub returned: Returned,
    high_streak: u8,
}

/// Where the next message to leave is.
#[derive(Clone, Copy)]
pub enum Source {
    Returned,
    Lane(usize),
}

impl Contents {
    pub fn new(queue: QueueId) -> Self {
        Self { queue, lanes: Vec::new(), held: None, returned: Returned::default(), high_streak: 0 }
    }

    #[inline(always)]
    pub fn lane(&mut self, lane: u16, services: &Services) -> &mut Lane {
        if usize::from(lane) < self.lanes.len() {
            &mut self.lanes[usize::from(lane)]
        } else {
            self.other_lane(lane, services)
        }
    }

    fn other_lane(&mut self, lane: u16, services: &Services) -> &mut Lane {
        let new = |lane| Lane::new(LaneKey { queue: self.queue, lane }, services);
        if lane == HELD_LANE {
            return self.held.get_or_insert_with(|| Box::new(new(lane)));
        }
        self.lanes.reserve_exact(usize::from(lane) + 1 - self.lanes.len());
        self.lanes.extend((self.lanes.len() as u16..=lane).map(new));
        &mut self.lanes[usize::from(lane)]
    }

    pub fn all_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().chain(self.held.as_deref())
    }

    fn all_lanes_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.lanes.iter_mut().chain(self.held.as_deref_mut())
    }

    #[inline]
    pub fn ready(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.count).sum::<u64>() + self.returned.len() as u64
    }

    pub fn ready_body_bytes(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.body_bytes).sum::<u64>() + self.returned.body_bytes
    }

    pub fn held_count(&self) -> u64 {
        self.held.as_ref().map_or(0, |lane| lane.count)
    }

    #[inline(always)]
    pub fn next_source(&self, quorum: bool) -> Option<Source> {
        let mut highest = self.lanes.iter().rposition(Lane::has_more);
        if quorum && self.high_streak >= QUORUM_HIGH_PER_NORMAL && self.lanes[0].has_more() {
            highest = Some(0);
        }
        if self.returned.is_empty() {
            return highest.map(Source::Lane);
        }
        let outranked_from = self.returned.outranked_from()?;
        Some(highest.filter(|lane| *lane >= outranked_from).map_or(Source::Returned, Source::Lane))
    }

    /// `None` while the message is on disk.
    #[inline(always)]
    pub fn peek(&self, source: Source) -> Option<&Entry> {
        match source {
            Source::Returned => self.returned.head(),
            Source::Lane(lane) => self.lanes[lane].head(),
        }
    }

    /// Removes the entry that `peek` returned.
    #[inline(always)]
    pub fn pop(&mut self, source: Source) -> Entry {
        match source {
            Source::Returned => self.returned.pop(),
            Source::Lane(lane) => {
                self.high_streak = if lane == 0 { 0 } else { self.high_streak.saturating_add(1) };
                self.lanes[lane].pop()
            }
        }
    }

    /// Starts reading if the next message is on disk, or soon will be. Returns what needed no reading.
    #[inline(always)]
    pub fn read_ahead(&mut self, source: Source, services: &mut Services) -> Option<Loaded> {
        match source {
            Source::Returned => self.returned.read_head(services),
            Source::Lane(lane) => self.lanes[lane].read_ahead(services),
        }
    }

    pub fn evict(
        &mut self,
        wanted_bytes: usize,
        settings: &QueueSettings,
        services: &mut Services,
    ) -> usize {
        let freed = self.all_lanes_mut().fold(0, |freed, lane| {
            freed + lane.evict(wanted_bytes.saturating_sub(freed), settings, services)
        });
        freed
            + self.returned.evict(
                self.queue,
                wanted_bytes.saturating_sub(freed),
                settings,
                services,
            )
    }

    /// Returns how many messages were dropped.
    pub fn purge(&mut self, services: &mut Services) -> u64 {
        let purged = self.all_lanes_mut().map(|lane| lane.purge(services)).sum::<u64>()
            + self.returned.len() as u64;
        for stored in self.returned.clear(self.queue, services) {
            services.settle(Some(stored));
        }
        purged
    }

    pub fn destroy(mut self, services: &mut Services) {
        self.returned.clear(self.queue, services);
        self.lanes
            .into_iter()
            .chain(self.held.map(|lane| *lane))
            .for_each(|lane| lane.destroy(services));
    }

    /// For each lane, the sequence below which all has been delivered.
    pub fn cursors(&self) -> impl Iterator<Item = (LaneKey, u64)> {
        self.lanes.iter().map(|lane| (lane.key, lane.cursor))
    }
}
