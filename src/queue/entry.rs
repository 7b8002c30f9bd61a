//! A message in one queue.

use crate::base::Time;
use crate::message::Message;
use crate::store::{LaneKey, Log};
use crate::topology::QueueSettings;

/// What holding a message in RAM costs beside its bytes.
const OVERHEAD_BYTES: usize = 80;

#[derive(Debug)]
pub struct Entry {
    pub message: Message,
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

impl Entry {
    #[inline]
    pub fn body_bytes(&self) -> u32 {
        self.message.view().body().len() as u32
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        self.message.view().size() + OVERHEAD_BYTES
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
