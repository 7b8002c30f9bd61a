//! A published message enters its queues.

use std::time::Duration;

use super::Queues;
use super::answers::Sender;
use super::contents::HELD_LANE;
use super::dead_letter::Reason;
use super::entry::Entry;
use super::services::Context;
use super::state::Queue;
use crate::base::{Map, QueueId, ShardId, Time};
use crate::mail::{Receipt, Surroundings};
use crate::message::{MessageView, Packable, Parcel};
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
    /// The messages are numbered from the receipt on.
    #[inline(never)]
    pub(super) fn publish<'m>(
        &mut self,
        ids: &[QueueId],
        messages: impl Iterator<Item = Parcel<'m>>,
        from: ShardId,
        receipt: Option<Receipt>,
        around: &mut Surroundings,
    ) {
        let context = &mut self.services.lend(around);
        let messages = messages
            .zip(0..)
            .map(|(message, index)| (message, receipt.map(|receipt| (from, receipt.later(index)))));
        if let [id] = ids
            && let Some(queue) = self.queues.get_mut(id)
        {
            for (message, sender) in messages {
                let mut verdict = Verdict::default();
                if let Some(target) = queue.receive(message, &mut verdict, context) {
                    verdict.store(&[target], message.view, context);
                    queue.enqueue(target, message, Some(Log::Durable), context);
                }
                verdict.confirm(sender, context);
            }
        } else {
            messages.for_each(|(message, sender)| {
                publish_to_many(&mut self.queues, ids, message.keep().lend(), sender, context)
            });
        }
    }
}

/// The log takes the message once, for all queues that store it.
fn publish_to_many(
    queues: &mut Map<QueueId, Box<Queue>>,
    ids: &[QueueId],
    message: Parcel,
    sender: Option<Sender>,
    context: &mut Context,
) {
    let (mut verdict, mut targets) = (Verdict::default(), std::mem::take(&mut context.targets));
    for id in ids {
        if let Some(queue) = queues.get_mut(id)
            && let Some(target) = queue.receive(message, &mut verdict, context)
        {
            targets.push(target);
        }
    }
    if !targets.is_empty() {
        verdict.store(&targets, message.view, context);
    }
    for target in targets.drain(..) {
        let queue = queues.get_mut(&target.lane.queue).expect("it admitted the message");
        queue.enqueue(target, message, Some(Log::Durable), context);
    }
    context.targets = targets;
    verdict.confirm(sender, context);
}

/// What a shard's queues made of one message.
#[derive(Default)]
struct Verdict {
    is_refused: bool,
    needs_sync: bool,
    is_passed_on: bool,
}

impl Verdict {
    #[inline(always)]
    fn store(&mut self, targets: &[Target], message: MessageView, context: &mut Context) {
        context.durable.append(targets, message);
        (self.needs_sync, context.strain.log) = (true, true);
    }

    #[inline(always)]
    fn confirm(self, sender: Option<Sender>, context: &mut Context) {
        if self.is_passed_on {
            context.forwarder.confirm_afterwards(sender, !self.is_refused, self.needs_sync);
        } else {
            context.confirm(sender, !self.is_refused, self.needs_sync);
        }
    }
}

impl Queue {
    /// Returns the message's place if it is to be stored before it is enqueued.
    #[inline(always)]
    fn receive(
        &mut self,
        message: Parcel,
        verdict: &mut Verdict,
        context: &mut Context,
    ) -> Option<Target> {
        let is_persistent = message.view.is_persistent();
        if self.definition.role == QueueRole::Deduplicating {
            self.pass_on_unless_seen(message.view, context);
            verdict.is_passed_on = true;
            verdict.needs_sync |= is_persistent;
            return None;
        }
        let is_durable = self.is_stored && (is_persistent || self.settings.quorum);
        match self.admit(message.view, context) {
            Admission::Accepted(target) if is_durable => return Some(target),
            Admission::Accepted(target) => self.enqueue(target, message, None, context),
            // The original may not be synced yet.
            Admission::Duplicate => verdict.needs_sync |= is_durable,
            Admission::Full => verdict.is_refused = true,
        }
        None
    }

    /// Decides whether the message enters, and gives it its place.
    #[inline(always)]
    pub fn admit(&mut self, view: MessageView, context: &mut Context) -> Admission {
        if self.has_rules
            && self.settings.overflow != Overflow::DropHead
            && self.would_overflow(view.body().len())
        {
            if self.settings.overflow == Overflow::RejectPublishDlx {
                self.dead_letter(view, Reason::MaxLength, None, context);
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
        message: Parcel,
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
    pub fn wait_in_lane(
        &mut self,
        entry: Entry<Parcel>,
        deadline: Option<Time>,
        context: &mut Context,
    ) {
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
