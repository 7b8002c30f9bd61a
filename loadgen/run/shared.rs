//! What the threads of a run tell each other. A worker touches it once a turn, not once a message.

use std::ops::{Index, IndexMut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use super::Rates;

/// A run goes through these in order, and may skip some.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Phase {
    Connecting,
    /// Publishers send the standing backlog, and consumers have not subscribed.
    Filling,
    Running,
    /// Publishers have finished, and consumers take what is left.
    Draining,
    Stopping,
}

#[derive(Clone, Copy)]
pub enum Count {
    /// Workers that will publish no more. It is read first, so that what they published is seen.
    FinishedWorkers,
    ConnectedWorkers,
    Published,
    Confirmed,
    Nacked,
    Returned,
    /// Deliveries from the queues that were published to, whatever then became of them.
    Taken,
    /// First arrivals at the place where messages are checked.
    Delivered,
    Duplicated,
    Reordered,
    Damaged,
    Blocked,
    Churned,
}

const COUNTS: usize = Count::Churned as usize + 1;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tally([u64; COUNTS]);

impl Index<Count> for Tally {
    type Output = u64;

    #[inline(always)]
    fn index(&self, count: Count) -> &u64 {
        &self.0[count as usize]
    }
}

impl IndexMut<Count> for Tally {
    #[inline(always)]
    fn index_mut(&mut self, count: Count) -> &mut u64 {
        &mut self.0[count as usize]
    }
}

impl Tally {
    pub fn refused(&self) -> u64 {
        self[Count::Nacked] + self[Count::Returned]
    }

    pub fn unconfirmed(&self) -> u64 {
        self[Count::Published].saturating_sub(self[Count::Confirmed] + self[Count::Nacked])
    }

    /// The accepted messages that `stage` has not counted yet, when it counts `copies` of each.
    pub fn short_of(&self, stage: Count, copies: u64) -> u64 {
        self[Count::Published].saturating_sub(self.refused() + self[stage] / copies)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub nanos: u64,
    pub totals: Tally,
}

impl Sample {
    pub fn seconds_since(&self, earlier: &Self) -> f64 {
        self.nanos.saturating_sub(earlier.nanos).max(1) as f64 / 1e9
    }

    pub fn rates_since(&self, earlier: &Self) -> Rates {
        let seconds = self.seconds_since(earlier);
        let rate = |count| (self.totals[count] - earlier.totals[count]) as f64 / seconds;
        Rates {
            published: rate(Count::Published),
            confirmed: rate(Count::Confirmed),
            delivered: rate(Count::Delivered),
            churned: rate(Count::Churned),
        }
    }
}

pub struct Shared {
    epoch: Instant,
    phase: AtomicU64,
    totals: [AtomicU64; COUNTS],
    /// When [`Phase::Running`] began.
    pub started_nanos: AtomicU64,
    /// When a worker last counted anything.
    pub progressed_nanos: AtomicU64,
    news: Mutex<News>,
}

/// For the live progress line.
#[derive(Default)]
pub struct News {
    /// The broker's reason, while it blocks publishers.
    pub blocked: Option<String>,
    /// The longest delivery latency since the last line.
    pub slowest_nanos: u64,
}

impl Shared {
    pub fn new() -> Self {
        Self {
            epoch: Instant::now(),
            phase: AtomicU64::new(Phase::Connecting as u64),
            totals: Default::default(),
            started_nanos: AtomicU64::new(u64::MAX),
            progressed_nanos: AtomicU64::new(0),
            news: Mutex::default(),
        }
    }

    pub fn now_nanos(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }

    pub fn phase(&self) -> Phase {
        use Phase::*;
        [Connecting, Filling, Running, Draining, Stopping][self.phase.load(SeqCst) as usize]
    }

    /// Does nothing if the run is already further on.
    pub fn enter(&self, phase: Phase) {
        self.phase.fetch_max(phase as u64, SeqCst);
    }

    pub fn totals(&self) -> Tally {
        Tally(self.totals.each_ref().map(|total| total.load(SeqCst)))
    }

    pub fn sample(&self) -> Sample {
        Sample { nanos: self.now_nanos(), totals: self.totals() }
    }

    pub fn count(&self, count: Count) {
        self.totals[count as usize].fetch_add(1, SeqCst);
    }

    pub fn add(&self, tally: Tally, now_nanos: u64) {
        self.progressed_nanos.fetch_max(now_nanos, SeqCst);
        for (total, amount) in self.totals.iter().zip(tally.0).filter(|(_, amount)| *amount > 0) {
            total.fetch_add(amount, SeqCst);
        }
    }

    pub fn news(&self) -> MutexGuard<'_, News> {
        self.news.lock().expect("no thread panicked with the lock")
    }
}
