//! Virtual time, and things that take some of it to arrive.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use warrenmq::base::Time;

pub struct Clock {
    pub now: Time,
    pub random: Rng,
}

impl Clock {
    pub fn new(seed: u64) -> Self {
        Self { now: Time(0) + Duration::from_secs(1_800_000_000), random: Rng::with_seed(seed) }
    }

    /// Mostly soon, and now and then so late that much else overtakes it.
    pub fn later(&mut self) -> Time {
        let most_micros = match self.random.u8(..100) {
            0 => 30_000,
            1..10 => 3_000,
            _ => 200,
        };
        self.now + Duration::from_micros(self.random.u64(1..most_micros))
    }
}

/// Delays each item at random, and keeps their order.
pub struct Pipe<T>(VecDeque<(Time, T)>);

impl<T> Default for Pipe<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Pipe<T> {
    pub fn push(&mut self, item: T, clock: &mut Clock) {
        self.0.push_back((clock.later(), item));
    }

    /// Holds up the line with an item that was just taken.
    pub fn put_back(&mut self, item: T, until: Time) {
        self.0.push_front((until, item));
    }

    pub fn pop(&mut self, now: Time) -> Option<T> {
        self.0.pop_front_if(|(due, _)| *due <= now).map(|(_, item)| item)
    }

    pub fn due(&self) -> Time {
        self.0.front().map_or(Time::NEVER, |(due, _)| *due)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}
