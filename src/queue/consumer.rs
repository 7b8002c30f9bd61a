//! One consumer of a queue: how much it may take, and what it holds unacked.

use std::sync::Arc;

use super::entry::Entry;
use super::services::Context;
use crate::base::limits::UNACKED_PER_CONSUMER;
use crate::base::{SequenceMap, Time};
use crate::mail::{Allowance, ConsumerId, Holdings, Prefetch, Subscription, ToSessions};

/// How much may be on its way to a consumer's socket. It starts small, since a consumer may
/// never read, and doubles whenever the consumer uses it up and comes back for more.
const FIRST_WINDOW_BYTES: u32 = 32 << 10;
const LARGEST_WINDOW_BYTES: u32 = 512 << 10;

pub struct Unacked {
    pub entry: Entry,
    pub delivered_at: Time,
}

#[derive(Default)]
pub struct Consumer {
    pub id: ConsumerId,
    pub no_ack: bool,
    pub priority: i64,
    pub prefetch: Prefetch,
    pub shared: Option<Arc<Allowance>>,
    /// Of its connection. `None` for `basic.get`.
    holdings: Option<Arc<Holdings>>,
    /// Its place in the order of subscribing. `None` once cancelled, and for `basic.get`.
    pub serial: Option<u64>,
    pub in_rotation: bool,
    /// Waits for its channel to say that the shared allowance has room.
    pub starved: bool,
    window_bytes: u32,
    sent_bytes: u64,
    next_ticket: u64,
    pub unacked: SequenceMap<Unacked>,
    unacked_body_bytes: u64,
    pub unacked_footprint: usize,
}

impl Consumer {
    /// Stands for a channel's `basic.get`s.
    pub fn getter(id: ConsumerId) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn subscriber(id: ConsumerId, serial: u64, subscription: Subscription) -> Self {
        let Subscription { no_ack, priority, prefetch, shared, holdings, .. } = subscription;
        let (holdings, serial, window_bytes) = (Some(holdings), Some(serial), FIRST_WINDOW_BYTES);
        Self {
            no_ack,
            priority,
            prefetch,
            shared,
            holdings,
            serial,
            window_bytes,
            ..Self::getter(id)
        }
    }

    /// This much of what was sent has gone to the socket.
    pub fn widen(&mut self, bytes: u32) {
        if self.sent_bytes >= self.window_bytes.into() {
            self.window_bytes = LARGEST_WINDOW_BYTES.min(2 * self.window_bytes);
        }
        self.sent_bytes = self.sent_bytes.saturating_sub(bytes.into());
    }

    /// Counts a message as sent, and returns its ticket.
    #[inline(always)]
    pub fn send(&mut self, size: usize) -> u64 {
        self.sent_bytes += size as u64;
        self.next_ticket += 1;
        self.next_ticket
    }

    #[inline(always)]
    pub fn hold(&mut self, ticket: u64, entry: Entry, now: Time) {
        self.unacked_body_bytes += u64::from(entry.body_bytes());
        self.unacked_footprint += entry.footprint();
        self.unacked.push(ticket, Unacked { entry, delivered_at: now });
    }

    #[inline(always)]
    pub fn release(&mut self, ticket: u64) -> Option<Unacked> {
        let unacked = self.unacked.remove(ticket)?;
        self.unacked_body_bytes -= u64::from(unacked.entry.body_bytes());
        self.unacked_footprint -= unacked.entry.footprint();
        Some(unacked)
    }

    #[inline(always)]
    pub fn is_counted(&self) -> bool {
        self.shared.is_some() && !self.no_ack
    }

    /// If so, the message has been counted against the shared allowance.
    #[inline(always)]
    pub fn takes(&mut self, body_bytes: u32, held_back: &mut bool, context: &mut Context) -> bool {
        if !self.has_room(body_bytes) {
            return false;
        }
        if !context.memory.allows_unacked(|| self.held_bytes()) {
            *held_back = true;
            return false;
        }
        // A no-ack consumer takes nothing from the allowance, but waits while others use it up.
        let body_bytes = if self.no_ack { 0 } else { body_bytes };
        let admits = |shared: &Allowance| {
            if self.no_ack { shared.has_room(0) } else { shared.try_take(body_bytes) }
        };
        let is_admitted = self.shared.as_deref().is_none_or(admits);
        if !is_admitted && !std::mem::replace(&mut self.starved, true) {
            context.post.to_sessions(
                self.id.shard,
                ToSessions::Starved { consumer: self.id.key, body_bytes },
            );
        }
        is_admitted
    }

    /// What it answers for when memory is short.
    fn held_bytes(&self) -> usize {
        let holdings = self.holdings.as_ref().filter(|_| !self.no_ack);
        self.unacked_footprint.max(holdings.map_or(0, |holdings| holdings.unacked_bytes()))
    }

    #[inline(always)]
    fn has_room(&self, body_bytes: u32) -> bool {
        self.serial.is_some()
            && self.sent_bytes < self.window_bytes.into()
            && self.holdings.as_ref().is_some_and(|holdings| holdings.takes_deliveries())
            && (self.no_ack
                || self.unacked.len() < UNACKED_PER_CONSUMER
                    && self.prefetch.admits(
                        self.unacked.len(),
                        self.unacked_body_bytes,
                        body_bytes,
                    ))
    }
}
