//! A message in one queue.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::base::{QueueId, Time};
use crate::message::{Message, MessageView, Packable, Parcel};
use crate::store::{LaneKey, Log};
use crate::topology::{QueueSettings, deduplication_key};
use crate::wire::RawValue;

/// What holding a message in RAM costs beside its bytes.
const OVERHEAD_BYTES: usize = 80;

/// While it only passes through, its message is a [`Parcel`].
#[derive(Clone, Copy, Debug)]
pub struct Entry<M = Message> {
    pub message: M,
    pub sequence: u64,
    /// How often it was delivered and came back.
    pub deliveries: u32,
    pub lane: u16,
    /// The log that holds it too, if any.
    pub log: Option<Log>,
    pub redelivered: bool,
}

/// All that it takes to settle a message in the log, once the entry itself is gone.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub log: Log,
    pub lane: LaneKey,
    pub sequence: u64,
    pub size: usize,
}

impl<M> Entry<M> {
    #[inline(always)]
    pub fn with<N>(&self, message: N) -> Entry<N> {
        let Self { sequence, deliveries, lane, log, redelivered, .. } = *self;
        Entry { message, sequence, deliveries, lane, log, redelivered }
    }

    #[inline(always)]
    pub fn stored(&self, queue: QueueId, size: usize) -> Option<Stored> {
        let lane = LaneKey { queue, lane: self.lane };
        self.log.map(|log| Stored { log, lane, sequence: self.sequence, size })
    }
}

impl Entry<Parcel<'_>> {
    #[inline(always)]
    pub fn keep(self) -> Entry {
        self.with(self.message.keep())
    }

    #[inline(always)]
    pub fn body_bytes(self) -> u32 {
        self.message.view.body().len() as u32
    }

    #[inline(always)]
    pub fn footprint(self) -> usize {
        self.message.size() + OVERHEAD_BYTES
    }
}

impl Entry {
    #[inline(always)]
    pub fn lend(&self) -> Entry<Parcel<'_>> {
        self.with(self.message.lend())
    }

    #[inline(always)]
    pub fn body_bytes(&self) -> u32 {
        self.lend().body_bytes()
    }

    #[inline(always)]
    pub fn footprint(&self) -> usize {
        self.lend().footprint()
    }

    #[inline]
    pub fn expires_at(&self, settings: &QueueSettings) -> Time {
        let message = self.message.view();
        let after = |time_to_live: Option<_>| {
            time_to_live.map_or(Time::NEVER, |time| message.published_at() + time)
        };
        after(message.expiration()).min(after(settings.message_ttl))
    }
}

/// What tells a message's duplicates, if its queue drops them.
#[inline(always)]
pub fn fingerprint(message: MessageView, settings: &QueueSettings) -> Option<u128> {
    settings.deduplication.then(|| hash_of_key(message))?
}

/// Never zero, which in a note means none.
fn hash_of_key(message: MessageView) -> Option<u128> {
    let RawValue { tag, bytes } = deduplication_key(message.headers())?;
    Some(xxh3_128_with_seed(bytes, tag.into()) | 1)
}
