//! The histograms that a shard keeps, recorded in runs so that they cost next to nothing.

use super::{Histogram, new_histogram};
use crate::base::Time;

#[derive(Clone, Debug)]
pub struct Histograms {
    pub publish_to_delivery: Histogram,
    pub delivery_to_ack: Histogram,
    pub publish_to_confirm: Histogram,
    /// From the start of a commit's write to the end of its sync.
    pub sync: Histogram,
    /// In bytes, not nanoseconds.
    pub sync_batch_bytes: Histogram,
}

/// Times things that end in the current turn. All that came in one read share their start, and
/// all share the turn's end, so a turn takes a few records and one reading of the clock.
#[derive(Debug)]
pub struct Recorder {
    starts: Vec<(Time, u64)>,
    histogram: Histogram,
}

impl Default for Recorder {
    fn default() -> Self {
        Self { starts: Vec::new(), histogram: new_histogram() }
    }
}

impl Recorder {
    #[inline]
    pub fn ends_now(&mut self, started_at: Time) {
        match self.starts.last_mut() {
            Some((start, count)) if *start == started_at => *count += 1,
            _ => self.starts.push((started_at, 1)),
        }
    }

    pub fn end_turn(&mut self, now: Time) {
        for (start, count) in self.starts.drain(..) {
            self.histogram.saturating_record_n((now - start).as_nanos() as u64, count);
        }
    }

    pub fn histogram(&self) -> &Histogram {
        &self.histogram
    }
}
