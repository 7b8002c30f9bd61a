//! What becomes of a delivered message: acked, discarded, or back in the queue, at once or later.

use std::ops::Range;

use super::answers::Answer;
use super::consumers::Slot;
use super::contents::HELD_LANE;
use super::dead_letter::Reason;
use super::entry::{Entry, Stored};
use super::services::Context;
use super::state::Queue;
use crate::base::Time;
use crate::mail::{ConsumerId, Outcome};
use crate::message::Parcel;
use crate::store::{LaneKey, Log, Note, Target};

impl Queue {
    #[inline(always)]
    pub fn settle(
        &mut self,
        id: ConsumerId,
        tickets: Range<u64>,
        outcome: Outcome,
        context: &mut Context,
    ) {
        let Some(slot) = self.consumers.find(id) else { return };
        for ticket in tickets {
            let Some(unacked) = self.consumers.all[slot].release(ticket) else { continue };
            match outcome {
                Outcome::Acked => {
                    context.delivery_to_ack.ends_now(unacked.delivered_at);
                    self.counters.acked += 1;
                    context.totals.acked += 1;
                    self.forget(unacked.entry.lend(), context);
                }
                Outcome::Discarded => self.discard(unacked.entry, Reason::Rejected, context),
                Outcome::Failed | Outcome::Returned => {
                    self.requeue(unacked.entry, outcome, context)
                }
            }
        }
        self.consumers.wake(slot);
    }

    pub fn requeue_all(&mut self, slot: Slot, context: &mut Context) {
        while let Some((ticket, _)) = self.consumers.all[slot].unacked.first() {
            let unacked = self.consumers.all[slot].release(ticket).expect("it is the first");
            self.requeue(unacked.entry, Outcome::Failed, context);
        }
    }

    /// The message leaves the queue for good.
    #[inline(always)]
    pub fn forget(&mut self, entry: Entry<Parcel>, context: &mut Context) {
        let stored = self.remove(entry, context);
        context.settle(stored);
    }

    /// The message leaves the queue, except in the log.
    #[inline(always)]
    pub fn remove(&mut self, entry: Entry<Parcel>, context: &mut Context) -> Option<Stored> {
        if let Some(fingerprint) = self.fingerprint(entry.message.view) {
            self.fingerprints.remove(&fingerprint);
        }
        context.unload(self.id, entry)
    }

    pub fn discard(&mut self, entry: Entry, reason: Reason, context: &mut Context) {
        let stored = self.remove(entry.lend(), context);
        self.dead_letter(entry.message.view(), reason, stored, context);
    }

    fn requeue(&mut self, mut entry: Entry, outcome: Outcome, context: &mut Context) {
        entry.redelivered = true;
        entry.deliveries = entry.deliveries.saturating_add(1);
        if self.settings.delivery_limit.is_some_and(|limit| entry.deliveries > limit) {
            return self.discard(entry, Reason::DeliveryLimit, context);
        }
        let expires_at = entry.expires_at(&self.settings);
        self.has_rules |= expires_at != Time::NEVER;
        if let Some(retry) =
            self.settings.retry.filter(|retry| retry.applies(outcome == Outcome::Failed))
        {
            let due = expires_at.min(context.now + retry.delay(entry.deliveries));
            return self.hold_until(entry, due, context);
        }
        if entry.log == Some(Log::Durable)
            && (self.settings.quorum || self.settings.retry.is_some())
        {
            let lane = LaneKey { queue: self.id, lane: entry.lane };
            context.durable.count_deliveries(lane, entry.sequence, entry.deliveries);
        }
        if self.settings.quorum || entry.lane == HELD_LANE {
            self.contents.returned.push(entry, expires_at);
        } else {
            self.contents.returned.restore(entry, expires_at);
        }
        self.note_resident(context);
    }

    /// Moves a message to the held lane, so that any number can wait on disk.
    fn hold_until(&mut self, entry: Entry, due: Time, context: &mut Context) {
        let original = context.unload(self.id, entry.lend());
        let lane = self.contents.lane(HELD_LANE, context);
        let (key, sequence) = (lane.key, lane.take_sequence());
        let log = entry.log.filter(|log| *log == Log::Durable);
        if log.is_some() {
            let fingerprint = self.fingerprint(entry.message.view()).unwrap_or(0);
            let note = Some(Note { deadline: due, deliveries: entry.deliveries, fingerprint });
            context.durable.append(&[Target { lane: key, sequence, note }], entry.message.view());
        }
        if let Some(original) = original {
            context.answer(Answer::Settle(original), log.is_some());
        }
        let entry = Entry { lane: HELD_LANE, sequence, log, ..entry };
        context.memory.used_bytes += entry.footprint();
        self.wait_in_lane(entry.lend(), Some(due), context);
    }
}
