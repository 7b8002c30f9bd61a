//! The proof that every message arrived once, whole, in order and where it should.
//!
//! Each body starts with a [`Stamp`], whose id names a stream and a place in it, and goes on with
//! bytes that every receiver knows. Damage, order and duplicates are judged on arrival; loss and
//! misrouting by [`audit`], after the run.

mod body;
mod id_set;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use body::{Arrival, Bodies, BodyReader, Stamp};
pub use id_set::IdSet;
use warrenmq::base::Map;

use crate::workload::STREAM_BITS;

const SEQUENCE_BITS: u32 = u64::BITS - STREAM_BITS;

/// The id of a stream's first message. Its later ones count up from there.
pub fn first_id(stream: usize) -> u64 {
    (stream as u64) << SEQUENCE_BITS
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    InOrder,
    Reordered,
    Duplicate,
}

/// The latest message of each stream that one consumer has seen.
#[derive(Default)]
pub struct Order(Map<u64, u64>);

impl Order {
    /// Enters a message in the `inbox` that this consumer shares with those it competes with.
    #[inline(always)]
    pub fn judge(&mut self, id: u64, inbox: &mut IdSet) -> Verdict {
        if !inbox.insert(id) {
            return Verdict::Duplicate;
        }
        let latest = self.0.entry(id >> SEQUENCE_BITS).or_default();
        if id < *latest {
            return Verdict::Reordered;
        }
        *latest = id;
        Verdict::InOrder
    }
}

/// What one publisher sent.
pub struct Sent {
    /// For each stream, its ids and the inboxes that each of them must reach.
    pub streams: Vec<(Range<u64>, Range<usize>)>,
    /// Nacked or returned, and so free not to arrive.
    pub refused: IdSet,
}

#[derive(Debug, Default, PartialEq)]
pub struct Audit {
    pub lost: u64,
    /// Arrived in the wrong inbox, or was never sent.
    pub unexpected: u64,
}

pub fn audit(publishers: &[Sent], inboxes: &[IdSet]) -> Audit {
    let mut audit = Audit { lost: 0, unexpected: inboxes.iter().map(IdSet::len).sum() };
    for Sent { streams, refused } in publishers {
        for (ids, destinations) in streams {
            for inbox in &inboxes[destinations.clone()] {
                let absent = inbox.count_absent(ids.clone(), &IdSet::default());
                audit.unexpected -= ids.end - ids.start - absent;
                audit.lost += inbox.count_absent(ids.clone(), refused);
            }
        }
    }
    audit
}
