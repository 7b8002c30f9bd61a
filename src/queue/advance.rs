//! A queue does what its state calls for: trims, expires, answers and delivers, in that order.

use super::consumers::Slot;
use super::contents::Source;
use super::dead_letter::{self, Reason};
use super::entry::Entry;
use super::services::Context;
use super::state::Queue;
use crate::mail::Delivery;
use crate::message::Parcel;

/// How many messages a queue drops in one go before others get a turn.
const DROPS_PER_TURN: u32 = 256;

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

    #[inline(always)]
    fn peeked(&self, source: Source) -> &Entry {
        self.contents.peek(source).expect("the head is ready")
    }

    /// Finds the next message, expired or not.
    #[inline(always)]
    pub fn oldest(&mut self, context: &mut Context) -> Head {
        while let Some(source) = self.contents.next_source(self.settings.quorum) {
            if let Some(loaded) = self.contents.read_ahead(source, context) {
                self.handle_loaded(loaded, context);
                continue;
            }
            return self.contents.peek(source).map_or(Head::Later, |_| Head::Ready(source));
        }
        Head::Empty
    }

    /// Finds the next message that has not expired.
    #[inline(always)]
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
}
