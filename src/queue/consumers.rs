//! A queue's consumers: whose turn it is, how much each may take, and what each holds unacked.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::entry::Entry;
use super::services::Context;
use crate::base::limits::UNACKED_PER_CONSUMER;
use crate::base::{Map, SequenceMap, Time};
use crate::mail::{Allowance, ConsumerId, Prefetch, Subscription, ToSessions};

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
    pub no_ack: bool,
    priority: i64,
    prefetch: Prefetch,
    shared: Option<Arc<Allowance>>,
    /// Its place in the order of subscribing. `None` once cancelled, and for `basic.get`.
    serial: Option<u64>,
    in_rotation: bool,
    /// Waits for its channel to say that the shared allowance has room.
    starved: bool,
    window_bytes: u32,
    sent_bytes: u64,
    next_ticket: u64,
    pub unacked: SequenceMap<Unacked>,
    unacked_body_bytes: u64,
    pub unacked_footprint: usize,
}

#[derive(Default)]
pub struct Consumers {
    /// Also the cancelled ones, for as long as they hold messages.
    pub by_id: Map<ConsumerId, Consumer>,
    pub subscribed: BTreeMap<u64, ConsumerId>,
    /// Those that may have room, in turn, by falling priority. Stale ids are dropped when met.
    rotation: Vec<(i64, VecDeque<ConsumerId>)>,
    next_serial: u64,
    pub exclusive: bool,
    pub single_active: bool,
    /// One was passed over for lack of memory, which no letter of its own may end.
    pub held_back: bool,
}

impl Consumer {
    /// Counts a message as sent, and returns its ticket.
    #[inline]
    pub fn send(&mut self, size: usize) -> u64 {
        self.sent_bytes += size as u64;
        self.next_ticket += 1;
        self.next_ticket
    }

    #[inline]
    pub fn hold(&mut self, ticket: u64, entry: Entry, now: Time) {
        self.unacked_body_bytes += u64::from(entry.body_bytes());
        self.unacked_footprint += entry.footprint();
        self.unacked.push(ticket, Unacked { entry, delivered_at: now });
    }

    #[inline]
    pub fn release(&mut self, ticket: u64) -> Option<Unacked> {
        let unacked = self.unacked.remove(ticket)?;
        self.unacked_body_bytes -= u64::from(unacked.entry.body_bytes());
        self.unacked_footprint -= unacked.entry.footprint();
        Some(unacked)
    }

    #[inline]
    pub fn is_counted(&self) -> bool {
        self.shared.is_some() && !self.no_ack
    }

    #[inline]
    fn has_room(&self, body_bytes: u32) -> bool {
        self.serial.is_some()
            && self.sent_bytes < self.window_bytes.into()
            && (self.no_ack
                || self.unacked.len() < UNACKED_PER_CONSUMER
                    && self.prefetch.admits(
                        self.unacked.len(),
                        self.unacked_body_bytes,
                        body_bytes,
                    ))
    }
}

impl Consumers {
    pub fn count(&self) -> usize {
        self.subscribed.len()
    }

    #[inline]
    pub fn may_have_room(&self) -> bool {
        self.rotation.iter().any(|(_, turns)| !turns.is_empty())
    }

    pub fn subscribe(&mut self, id: ConsumerId, subscription: Subscription) {
        let Subscription { no_ack, exclusive, priority, prefetch, shared } = subscription;
        self.next_serial += 1;
        self.exclusive = exclusive;
        self.subscribed.insert(self.next_serial, id);
        let serial = Some(self.next_serial);
        let consumer = Consumer {
            no_ack,
            priority,
            prefetch,
            shared,
            serial,
            window_bytes: FIRST_WINDOW_BYTES,
            ..Default::default()
        };
        self.by_id.insert(id, consumer);
        self.wake(id);
    }

    /// Returns whether it was subscribed.
    pub fn cancel(&mut self, id: ConsumerId) -> bool {
        let Some(serial) = self.by_id.get_mut(&id).and_then(|consumer| consumer.serial.take())
        else {
            return false;
        };
        self.subscribed.remove(&serial);
        self.exclusive = false;
        if self.rotation.iter().map(|(_, turns)| turns.len() + 1).sum::<usize>() > 4 * self.count()
        {
            self.rotation.retain_mut(|(_, turns)| {
                turns.retain(|id| {
                    self.by_id.get(id).is_some_and(|consumer| consumer.serial.is_some())
                });
                !turns.is_empty()
            });
        }
        if let Some(next) = self.active().filter(|_| self.single_active) {
            self.wake(next);
        }
        true
    }

    /// The one that a queue with a single active consumer delivers to.
    pub fn active(&self) -> Option<ConsumerId> {
        self.subscribed.first_key_value().map(|(_, id)| *id)
    }

    /// Puts a consumer back in turn, or forgets it if it is cancelled and holds nothing.
    #[inline]
    pub fn wake(&mut self, id: ConsumerId) {
        let is_passive = self.single_active && self.active() != Some(id);
        let Some(consumer) = self.by_id.get_mut(&id) else { return };
        if consumer.serial.is_none() {
            if consumer.unacked.is_empty() {
                self.by_id.remove(&id);
            }
        } else if !consumer.in_rotation && !consumer.starved && !is_passive {
            consumer.in_rotation = true;
            let level =
                self.rotation.partition_point(|(priority, _)| *priority > consumer.priority);
            if self.rotation.get(level).is_none_or(|(priority, _)| *priority != consumer.priority) {
                self.rotation.insert(level, (consumer.priority, VecDeque::new()));
            }
            self.rotation[level].1.push_back(id);
        }
    }

    pub fn wake_all(&mut self) {
        self.held_back = false;
        self.subscribed
            .values()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.wake(id));
    }

    fn change(&mut self, id: ConsumerId, change: impl FnOnce(&mut Consumer)) {
        self.by_id.get_mut(&id).map(change);
        self.wake(id);
    }

    pub fn widen(&mut self, id: ConsumerId, bytes: u32) {
        self.change(id, |consumer| {
            if consumer.sent_bytes >= consumer.window_bytes.into() {
                consumer.window_bytes = LARGEST_WINDOW_BYTES.min(2 * consumer.window_bytes);
            }
            consumer.sent_bytes = consumer.sent_bytes.saturating_sub(bytes.into());
        });
    }

    pub fn set_prefetch(
        &mut self,
        id: ConsumerId,
        prefetch: Prefetch,
        shared: Option<Arc<Allowance>>,
    ) {
        self.change(id, |consumer| (consumer.prefetch, consumer.shared) = (prefetch, shared));
    }

    pub fn resume(&mut self, id: ConsumerId) {
        self.change(id, |consumer| consumer.starved = false);
    }

    pub fn is_starved(&self, id: ConsumerId) -> bool {
        self.by_id.get(&id).is_some_and(|consumer| consumer.starved)
    }

    /// Chooses the consumer of a message, which the caller must then deliver.
    #[inline]
    pub fn next_for(&mut self, body_bytes: u32, context: &mut Context) -> Option<ConsumerId> {
        for (_, turns) in &mut self.rotation {
            while let Some(id) = turns.pop_front() {
                let Some(consumer) = self.by_id.get_mut(&id) else { continue };
                consumer.in_rotation = false;
                if !consumer.has_room(body_bytes) {
                    continue;
                }
                if !context.memory.allows_unacked(consumer.unacked_footprint) {
                    self.held_back = true;
                    continue;
                }
                if consumer.is_counted()
                    && consumer.shared.as_ref().is_some_and(|shared| !shared.try_take(body_bytes))
                {
                    consumer.starved = true;
                    context.post.to_sessions(
                        id.shard,
                        ToSessions::Starved { consumer: id.key, body_bytes },
                    );
                    continue;
                }
                consumer.in_rotation = true;
                turns.push_back(id);
                return Some(id);
            }
        }
        None
    }
}
