//! Where the connections of one worker record what happens to messages.

use warrenmq::latency::{Histogram, new_histogram};

use super::Run;
use super::shared::{Count, Tally};
use crate::check::{Arrival, IdSet, Order, Verdict};

pub struct Ledger {
    /// Counts not yet added to the run's totals.
    pub tally: Tally,
    /// Each inbox is filled by one worker only.
    pub inboxes: Vec<IdSet>,
    pub delivery_latency: Histogram,
    pub confirm_latency: Histogram,
    /// The longest delivery latency not yet shown as progress.
    pub slowest_nanos: u64,
    /// When the frames in hand were read.
    pub now_nanos: u64,
    /// Messages sent before this are warm-up or backlog, and their latency is not recorded.
    pub measured_from_nanos: u64,
    keeps_order: bool,
}

impl Ledger {
    pub fn new(run: &Run) -> Self {
        Self {
            tally: Tally::default(),
            inboxes: (0..run.inbox_count()).map(|_| IdSet::default()).collect(),
            delivery_latency: new_histogram(),
            confirm_latency: new_histogram(),
            slowest_nanos: 0,
            now_nanos: 0,
            measured_from_nanos: u64::MAX,
            keeps_order: run.workload.keeps_order(),
        }
    }

    #[inline(always)]
    pub fn record_arrival(&mut self, arrival: Arrival, inbox: usize, order: &mut Order) {
        let Arrival { stamp, is_intact } = arrival;
        self.tally[Count::Damaged] += u64::from(!is_intact);
        match order.judge(stamp.id, &mut self.inboxes[inbox]) {
            Verdict::InOrder => {}
            Verdict::Reordered => self.tally[Count::Reordered] += u64::from(self.keeps_order),
            Verdict::Duplicate => return self.tally[Count::Duplicated] += 1,
        }
        self.tally[Count::Delivered] += 1;
        let nanos = self.now_nanos.saturating_sub(stamp.sent_nanos);
        self.slowest_nanos = self.slowest_nanos.max(nanos);
        if stamp.sent_nanos >= self.measured_from_nanos {
            self.delivery_latency.saturating_record(nanos);
        }
    }

    #[inline(always)]
    pub fn record_confirm(&mut self, sent_nanos: u64) {
        self.tally[Count::Confirmed] += 1;
        if sent_nanos >= self.measured_from_nanos {
            self.confirm_latency.saturating_record(self.now_nanos.saturating_sub(sent_nanos));
        }
    }
}
