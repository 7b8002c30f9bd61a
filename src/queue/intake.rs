//! A published message enters its queues.

use std::time::Duration;

use super::Queues;
use super::answers::Sender;
use super::contents::HELD_LANE;
use super::dead_letter::Reason;
use super::entry::Entry;
use super::services::Context;
use super::state::Queue;
use crate::base::{QueueId, Time};
use crate::mail::Surroundings;
use crate::message::Message;
use crate::store::{Log, Note, Target};
use crate::topology::{Overflow, QueueRole, delay_of};

/// Priorities above this one are "high" in a quorum queue, which has only two.
const QUORUM_NORMAL_PRIORITY: u8 = 4;
/// A held message that is due this soon is worth keeping in RAM.
const SOON: Duration = Duration::from_secs(2);

pub enum Admission {
    Accepted(Target),
    Duplicate,
    Full,
}

impl Queues {
    #[inline(always)]
    pub(super) fn publish(
        &mut self,
        ids: &[QueueId],
        message: Message,
        sender: Option<Sender>,
        around: &mut Surroundings,
    ) {
        let context = &mut self.services.lend(around);
        let (mut accepted, mut needs_sync, mut passed_on) = (true, false, false);
        for id in ids {
            let Some(queue) = self.queues.get_mut(id) else { continue };
            if queue.definition.role == QueueRole::Deduplicating {
                queue.pass_on_unless_seen(&message, context);
                passed_on = true;
                continue;
            }
            let is_durable =
                queue.is_stored && (message.view().is_persistent() || queue.settings.quorum);
            match queue.admit(&message, context) {
                Admission::Accepted(target) if is_durable => context.targets.push(target),
                Admission::Accepted(target) => {
                    queue.enqueue(target, message.clone(), None, context)
                }
                // The original may not be synced yet.
                Admission::Duplicate => needs_sync |= is_durable,
                Admission::Full => accepted = false,
            }
        }
        if !context.targets.is_empty() {
            let mut targets = std::mem::take(&mut context.targets);
            context.durable.append(&targets, message.view());
            (needs_sync, context.strain.log) = (true, true);
            for target in targets.drain(..) {
                let queue =
                    self.queues.get_mut(&target.lane.queue).expect("it admitted the message");
                queue.enqueue(target, message.clone(), Some(Log::Durable), context);
            }
            context.targets = targets;
        }
        if passed_on {
            let needs_sync = needs_sync || message.view().is_persistent();
            context.forwarder.confirm_afterwards(sender, accepted, needs_sync);
        } else {
            context.confirm(sender, accepted, needs_sync);
        }
    }
}

impl Queue {
    /// Decides whether the message enters, and gives it its place.
    #[inline(always)]
    pub fn admit(&mut self, message: &Message, context: &mut Context) -> Admission {
        let view = message.view();
        if self.has_rules
            && self.settings.overflow != Overflow::DropHead
            && self.would_overflow(view.body().len())
        {
            if self.settings.overflow == Overflow::RejectPublishDlx {
                self.dead_letter(message, Reason::MaxLength, None, context);
            }
            return Admission::Full;
        }
        let fingerprint = self.fingerprint(view);
        if fingerprint.is_some_and(|fingerprint| !self.fingerprints.insert(fingerprint)) {
            return Admission::Duplicate;
        }
        let (lane, wait) = if self.definition.role == QueueRole::Delayed {
            (HELD_LANE, Some(delay_of(view.headers()).unwrap_or_default()))
        } else if self.settings.quorum {
            (u16::from(view.priority() > QUORUM_NORMAL_PRIORITY), view.expiration())
        } else {
            (view.priority().min(self.settings.max_priority).into(), view.expiration())
        };
        let note = (wait.is_some() || fingerprint.is_some()).then(|| Note {
            deadline: wait.map_or(Time(0), |wait| view.published_at() + wait),
            deliveries: 0,
            fingerprint: fingerprint.unwrap_or(0),
        });
        self.counters.published += 1;
        context.totals.published += 1;
        let lane = self.contents.lane(lane, context);
        Admission::Accepted(Target { lane: lane.key, sequence: lane.take_sequence(), note })
    }

    /// A quorum queue refuses only once it is over its limit, as in RabbitMQ.
    fn would_overflow(&self, body_bytes: usize) -> bool {
        let (count, bytes) = if self.settings.quorum { (0, 0) } else { (1, body_bytes as u64) };
        self.exceeds_limits(count, bytes)
    }

    pub fn exceeds_limits(&self, more: u64, more_bytes: u64) -> bool {
        self.settings.max_length.is_some_and(|limit| self.contents.ready() + more > limit)
            || self
                .settings
                .max_length_bytes
                .is_some_and(|limit| self.contents.ready_body_bytes() + more_bytes > limit)
    }

    /// Puts a message in its place, or straight into a consumer's hands, and acts on that.
    #[inline(always)]
    pub fn enqueue(
        &mut self,
        target: Target,
        message: Message,
        log: Option<Log>,
        context: &mut Context,
    ) {
        let Target { lane: key, sequence, note } = target;
        let entry =
            Entry { message, sequence, deliveries: 0, lane: key.lane, log, redelivered: false };
        context.memory.used_bytes += entry.footprint();
        if self.contents.next_source(false).is_none()
            && !context.is_stopping
            && let Some(consumer) = self.consumers.next_for(entry.body_bytes(), context)
        {
            self.contents.lanes[usize::from(key.lane)].cursor = sequence + 1;
            self.deliver(consumer, entry, 0, context);
            if self.has_rules {
                self.set_timer(context);
            }
            return;
        }
        self.wait_in_lane(
            entry,
            note.map(|note| note.deadline).filter(|deadline| *deadline != Time(0)),
            context,
        );
        self.advance(context);
    }

    #[inline(always)]
    pub fn wait_in_lane(&mut self, entry: Entry, deadline: Option<Time>, context: &mut Context) {
        self.has_rules |= deadline.is_some();
        let is_wanted = self.consumers.count() > 0;
        let lane = self.contents.lane(entry.lane, context);
        let resident = entry.log.is_none()
            || match deadline.filter(|_| entry.lane == HELD_LANE) {
                Some(due) => {
                    due < context.now + SOON && context.memory.allows_window(lane.resident_bytes())
                }
                None => {
                    (is_wanted || context.memory.is_plentiful()) && lane.window_has_room(context)
                }
            };
        context.strain.memory |= entry.log.is_none();
        lane.push(entry, deadline, resident, context);
        if resident {
            self.note_resident(context);
        }
    }
}
