//! What a segment holds. Each record is one block; a message's packed bytes follow its record.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::directory::SegmentId;
use crate::base::{QueueId, Time};
use crate::message::MessageView;

/// No counter gets this far. A stored one above it is nonsense, and might overflow.
pub const LARGEST_COUNT: u64 = 1 << 62;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct LaneKey {
    pub queue: QueueId,
    pub lane: u16,
}

/// What a queue must know of a message after a restart without reading it. Zero means none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub deadline: Time,
    pub deliveries: u32,
    pub fingerprint: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub lane: LaneKey,
    pub sequence: u64,
    pub note: Option<Note>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub segment: SegmentId,
    pub offset: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Record<'a> {
    Message(Cow<'a, [Target]>),
    Settled(Cow<'a, [(LaneKey, Range<u64>)]>),
    Deliveries {
        lane: LaneKey,
        sequence: u64,
        deliveries: u32,
    },
    /// All before this position had been synced: damage there is corruption, not a torn tail.
    Synced(Position),
}

impl Record<'_> {
    /// No less than the record takes in a segment, apart from a message.
    #[inline]
    pub fn size_bound(&self) -> usize {
        const ITEM_BYTES: usize = 64;
        match self {
            Self::Message(targets) => (targets.len() + 1) * ITEM_BYTES,
            Self::Settled(ranges) => (ranges.len() + 1) * ITEM_BYTES,
            Self::Deliveries { .. } | Self::Synced(_) => ITEM_BYTES,
        }
    }

    pub fn decode(payload: &[u8]) -> Option<(Self, &[u8])> {
        postcard::take_from_bytes::<Self>(payload).ok().filter(|(record, _)| record.is_plausible())
    }

    fn is_plausible(&self) -> bool {
        match self {
            Self::Message(targets) => targets.iter().all(|target| target.sequence < LARGEST_COUNT),
            Self::Settled(ranges) => ranges
                .iter()
                .all(|(_, range)| range.start < range.end && range.end <= LARGEST_COUNT),
            Self::Deliveries { .. } | Self::Synced(_) => true,
        }
    }
}

/// The message of a record, given its packed size. This skips decoding the targets.
#[inline]
pub fn message_in(payload: &[u8], size: u32) -> Option<MessageView<'_>> {
    MessageView::from_packed(&payload[payload.len().checked_sub(size as usize)?..])
}
