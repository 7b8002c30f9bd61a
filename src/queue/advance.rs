//! A queue does what its state calls for: trims, expires, answers and delivers, in that order.

use std::time::Duration;

use super::consumers::{Consumer, Slot};
use super::contents::{HELD_LANE, Source};
use super::dead_letter::{self, Reason};
use super::entry::Entry;
use super::services::Context;
use super::state::Queue;
use crate::base::Time;
use crate::mail::{Delivery, ToSessions};
use crate::message::Parcel;
use crate::topology::{Overflow, QueueRole};

/// How many messages a queue drops in one go before others get a turn.
const DROPS_PER_TURN: u32 = 256;
/// Retries that are due stay on disk while this many wait for a consumer.
const RETURNED_AHEAD: usize = 1024;
const HELD_BACK_RETRY: Duration = Duration::from_millis(100);

/// The state of the next message to leave.
pub enum Head {
    Ready(Source),
    Empty,
    /// It is being read from disk, or has to wait for the queue's next turn.
    Later,
}

impl Queue {
    #[inline]
    pub fn advance(&mut self, context: &mut Context) {
        if context.is_stopping {
            return;
        }
        let mut drops = DROPS_PER_TURN;
        let is_settled = !self.has_rules || self.apply_rules(&mut drops, context);
        if !self.waiting.is_empty() && is_settled {
            self.answer_waiting(&mut drops, context);
        }
        while self.consumers.may_have_room()
            && let Head::Ready(source) = self.head(&mut drops, context)
            && let Some(consumer) =
                self.consumers.next_for(self.peeked(source).body_bytes(), context)
        {
            let entry = self.contents.pop(source);
            self.deliver(consumer, entry.lend(), 0, context);
        }
        if self.has_rules && self.settings.quorum && self.exceeds_limits(0, 0) {
            self.apply_rules(&mut drops, context);
        }
        if self.has_rules || self.consumers.held_back {
            self.set_timer(context);
        }
    }

    #[inline]
    fn peeked(&self, source: Source) -> &Entry {
        self.contents.peek(source).expect("the head is ready")
    }

    /// Finds the next message, expired or not.
    #[inline]
    fn oldest(&mut self, context: &mut Context) -> Head {
        while let Some(source) = self.contents.next_source(self.settings.quorum) {
            if let Source::Lane(lane) = source
                && let Some(loaded) = self.contents.lanes[lane].read_ahead(context)
            {
                self.handle_loaded(loaded, context);
                continue;
            }
            return self.contents.peek(source).map_or(Head::Later, |_| Head::Ready(source));
        }
        Head::Empty
    }

    /// Finds the next message that has not expired.
    #[inline]
    pub fn head(&mut self, drops: &mut u32, context: &mut Context) -> Head {
        loop {
            let source = match self.oldest(context) {
                Head::Ready(source) if self.has_rules => source,
                head => return head,
            };
            if self.peeked(source).expires_at(&self.settings) > context.now {
                return Head::Ready(source);
            }
            if !self.may_drop(drops, context) {
                return Head::Later;
            }
            let entry = self.contents.pop(source);
            self.discard(entry, Reason::Expired, context);
        }
    }

    fn may_drop(&mut self, drops: &mut u32, context: &mut Context) -> bool {
        let forwards = self.settings.dead_letter_exchange.is_some()
            || self.definition.role == QueueRole::Delayed;
        if *drops == 0 || forwards && context.forwarder.is_congested() {
            context.strain.forwarder |= forwards;
            self.resume_soon(context);
            return false;
        }
        *drops -= 1;
        true
    }

    /// Returns whether all that should be gone is.
    fn apply_rules(&mut self, drops: &mut u32, context: &mut Context) -> bool {
        if self.contents.held.is_some() {
            self.take_due(HELD_LANE, drops, context);
        }
        let mut is_settled = self.trim(drops, context);
        while self.contents.returned.next_deadline() <= context.now {
            if !self.may_drop(drops, context) {
                return false;
            }
            let entry = self.contents.returned.pop_expired(context.now).expect("one is due");
            self.discard(entry, Reason::Expired, context);
        }
        for lane in 0..self.contents.lanes.len() {
            is_settled &=
                self.expire_head(lane, drops, context) & self.take_due(lane as u16, drops, context);
        }
        is_settled
    }

    /// Drops the head down to the limits. As in RabbitMQ, that comes before its expiry.
    fn trim(&mut self, drops: &mut u32, context: &mut Context) -> bool {
        // A quorum queue lets waiting consumers take what they can before it drops anything.
        let is_spared = self.settings.quorum && self.consumers.may_have_room();
        while self.settings.overflow == Overflow::DropHead
            && !is_spared
            && self.exceeds_limits(0, 0)
        {
            let Head::Ready(source) = self.oldest(context) else {
                return self.contents.ready() == 0;
            };
            if self.exceeds_limits(0, 0) {
                if !self.may_drop(drops, context) {
                    return false;
                }
                let entry = self.contents.pop(source);
                self.discard(entry, Reason::MaxLength, context);
            }
        }
        true
    }

    /// The queue's own time to live runs out in order, so the head tells when.
    fn expire_head(&mut self, lane: usize, drops: &mut u32, context: &mut Context) -> bool {
        while self.settings.message_ttl.is_some() && self.contents.lanes[lane].has_more() {
            match self.contents.lanes[lane].head().map(|head| head.expires_at(&self.settings)) {
                Some(expires_at) if expires_at > context.now => break,
                Some(_) if !self.may_drop(drops, context) => return false,
                Some(_) => {
                    let entry = self.contents.lanes[lane].pop();
                    self.discard(entry, Reason::Expired, context);
                }
                None => match self.contents.lanes[lane].read_ahead(context) {
                    Some(loaded) => self.handle_loaded(loaded, context),
                    None => return false,
                },
            }
        }
        true
    }

    /// Acts on the messages of a lane whose own deadline has passed.
    fn take_due(&mut self, lane: u16, drops: &mut u32, context: &mut Context) -> bool {
        let now = context.now;
        if self.next_deadline(lane) <= now && self.may_drop(drops, context) {
            for loaded in self.contents.lane(lane, context).start_due(now, context) {
                self.handle_loaded(loaded, context);
            }
        }
        for entry in self.contents.lane(lane, context).finish_due() {
            if lane != HELD_LANE {
                self.discard(entry, Reason::Expired, context);
            } else if self.definition.role == QueueRole::Delayed {
                self.release_delayed(entry, context);
            } else {
                let expires_at = entry.expires_at(&self.settings);
                self.contents.returned.push(entry, expires_at);
            }
        }
        self.next_deadline(lane) > now && !self.contents.lane(lane, context).is_fetching()
    }

    fn next_deadline(&self, lane: u16) -> Time {
        match &self.contents.held {
            _ if lane != HELD_LANE => self.contents.lanes[usize::from(lane)].next_deadline(),
            Some(held) if self.contents.returned.len() < RETURNED_AHEAD => held.next_deadline(),
            _ => Time::NEVER,
        }
    }

    /// Hands a message to a consumer that has room for it.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        slot: Slot,
        entry: Entry<Parcel>,
        remaining: u32,
        context: &mut Context,
    ) {
        let consumer = &mut self.consumers.all[slot];
        let with_count;
        let message = match entry.deliveries {
            count @ 1.. if self.settings.quorum || self.settings.retry.is_some() => {
                with_count = dead_letter::with_delivery_count(entry.message.view, count);
                with_count.lend()
            }
            _ => entry.message,
        };
        let ticket = consumer.send(message.view.size());
        let delivery = Delivery {
            consumer: consumer.id.key,
            ticket,
            redelivered: entry.redelivered,
            counted: consumer.is_counted(),
            remaining,
        };
        context.post.deliver(consumer.id.shard, delivery, message);
        self.counters.count_delivery(&delivery, consumer.no_ack);
        context.totals.count_delivery(&delivery, consumer.no_ack);
        if consumer.no_ack {
            return self.forget(entry, context);
        }
        consumer.hold(ticket, entry.keep(), context.now);
        if let Some(timeout) = self.settings.consumer_timeout {
            self.check_consumers_at = self.check_consumers_at.min(context.now + timeout);
        }
    }

    /// Makes sure of a wake-up in time. One that comes too early does no harm.
    pub fn set_timer(&mut self, context: &mut Context) {
        if self.consumers.held_back {
            self.check_consumers_at = self.check_consumers_at.min(context.now + HELD_BACK_RETRY);
        }
        let mut at = self.check_consumers_at.min(self.expires_at());
        // An unfinished queue gets its turn anyway, and its deadlines may have passed.
        if !self.is_unfinished {
            at = at.min(self.contents.returned.next_deadline()).min(self.next_deadline(HELD_LANE));
            for lane in &self.contents.lanes {
                let head = lane.head().filter(|_| self.settings.message_ttl.is_some());
                at = at
                    .min(lane.next_deadline())
                    .min(head.map_or(Time::NEVER, |head| head.expires_at(&self.settings)));
            }
        }
        if at < self.timer_at {
            context.agenda.timers.remove(&(self.timer_at, self.id));
            context.agenda.timers.insert((at, self.id));
            self.timer_at = at;
        }
    }

    fn expires_at(&self) -> Time {
        self.settings
            .expires
            .filter(|_| self.consumers.count() == 0)
            .map_or(Time::NEVER, |unused| self.used_at + unused)
    }

    pub fn handle_timeout(&mut self, context: &mut Context) {
        self.timer_at = Time::NEVER;
        self.is_expired = self.expires_at() <= context.now && !context.is_stopping;
        if self.check_consumers_at > context.now {
            return;
        }
        self.check_consumers_at = Time::NEVER;
        if self.consumers.held_back {
            self.consumers.wake_all();
        }
        let Some(timeout) = self.settings.consumer_timeout else { return };
        for consumer @ &Consumer { id, .. } in self.consumers.all.values() {
            match consumer.unacked.first().map(|(_, oldest)| oldest.delivered_at + timeout) {
                Some(due) if due <= context.now => {
                    context.post.to_sessions(
                        id.shard,
                        ToSessions::AckTimedOut { consumer: id.key, timeout },
                    );
                }
                due => {
                    self.check_consumers_at =
                        self.check_consumers_at.min(due.unwrap_or(Time::NEVER))
                }
            }
        }
    }
}
