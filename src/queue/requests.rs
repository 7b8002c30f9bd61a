//! Answers to what channels ask of queues.

use super::Queues;
use super::advance::Head;
use super::answers::{Answer, Asker};
use super::services::Context;
use super::state::Queue;
use crate::base::QueueId;
use crate::mail::{ConsumerId, ConsumerKey, Reply, Request, Subscription, Surroundings, ToControl};
use crate::topology::Command;
use crate::wire::ReplyCode;

impl Queues {
    pub(super) fn handle_request(
        &mut self,
        asker: Asker,
        request: Request,
        around: &mut Surroundings,
    ) {
        let id = |key| ConsumerId { shard: asker.0, key };
        let (queue, reply) = match request {
            Request::Barrier { durable } => {
                return self
                    .services
                    .lend(around)
                    .answer(Answer::Reply(asker, Reply::Done), durable);
            }
            Request::Count { queue, .. }
            | Request::Consume { queue, .. }
            | Request::Get { queue, .. }
            | Request::Purge { queue } => {
                match self
                    .with_queue(queue, around, |queue, _| queue.waiting.push_back((asker, request)))
                {
                    Some(()) => return,
                    None => (queue, None),
                }
            }
            Request::Cancel { queue, consumer } => (
                queue,
                self.with_queue(queue, around, |queue, context| {
                    queue.cancel([id(consumer)], false, context)
                }),
            ),
            Request::Release { queue, consumers } => {
                let ids = consumers.into_iter().map(id);
                (
                    queue,
                    self.with_queue(queue, around, |queue, context| {
                        queue.cancel(ids, true, context)
                    }),
                )
            }
            Request::Delete { queue, if_unused, if_empty } => (
                queue,
                self.queues.get(&queue).map(|queue| queue.check_delete(if_unused, if_empty)),
            ),
        };
        if let Some(Reply::Deleted { .. }) = reply {
            self.delete(queue, around);
        }
        self.services.lend(around).reply(asker, reply.unwrap_or(Reply::Gone(queue)));
    }

    /// Deletes a queue by this shard's own decision. The topology hears of it afterwards.
    pub(super) fn delete(&mut self, id: QueueId, around: &mut Surroundings) {
        self.remove(id, around);
        around
            .post
            .to_control(ToControl::Execute { command: Command::ForgetQueue(id), reply_to: None });
    }
}

impl Queue {
    /// Answers in order, as far as the head allows.
    pub fn answer_waiting(&mut self, drops: &mut u32, context: &mut Context) {
        while let Some((asker, request)) = self.waiting.pop_front() {
            let id = |key| ConsumerId { shard: asker.0, key };
            let reply = match request {
                Request::Count { .. } => {
                    self.used_at = context.now;
                    Reply::Counts {
                        messages: self.contents.ready(),
                        consumers: self.consumers.count(),
                    }
                }
                Request::Consume { consumer, subscription, .. } => {
                    self.subscribe(id(consumer), subscription)
                }
                Request::Get { no_ack: false, held_bytes, .. }
                    if !context.memory.allows_unacked(|| held_bytes) =>
                {
                    Reply::Refused(ReplyCode::PreconditionFailed.because(format!(
                        "memory is short, and this connection holds {held_bytes} bytes unacknowledged"
                    )))
                }
                Request::Get { consumer, no_ack, .. } => {
                    match self.get(asker, consumer, no_ack, drops, context) {
                        Some(reply) => reply,
                        None => return self.waiting.push_front((asker, request)),
                    }
                }
                Request::Purge { .. } => {
                    let reply = Reply::Counts { messages: self.purge(context), consumers: 0 };
                    context.answer(Answer::Reply(asker, reply), self.is_stored);
                    continue;
                }
                _ => unreachable!("no other request waits"),
            };
            context.reply(asker, reply);
        }
        // Most queues are asked once, and would keep the room for good.
        self.waiting.shrink_to_fit();
    }

    fn subscribe(&mut self, id: ConsumerId, subscription: Subscription) -> Reply {
        let is_contested =
            subscription.exclusive && (self.consumers.count() > 0 || self.consumers.single_active);
        if self.consumers.exclusive || is_contested {
            let reason = format!("{} in exclusive use", self.definition.located());
            return Reply::Refused(ReplyCode::AccessRefused.because(reason));
        }
        self.consumers.subscribe(id, subscription);
        Reply::Done
    }

    /// `None` if the answer has to wait.
    fn get(
        &mut self,
        asker: Asker,
        key: ConsumerKey,
        no_ack: bool,
        drops: &mut u32,
        context: &mut Context,
    ) -> Option<Reply> {
        self.used_at = context.now;
        let id = ConsumerId { shard: asker.0, key };
        let source = match self.head(drops, context) {
            Head::Ready(source) => source,
            Head::Empty => return Some(Reply::Counts { messages: 0, consumers: 0 }),
            Head::Later => return None,
        };
        let entry = self.contents.pop(source);
        let getter = self.consumers.find_or_add(id);
        self.consumers.all[getter].no_ack = no_ack;
        self.deliver(
            getter,
            entry.lend(),
            self.contents.ready().try_into().unwrap_or(u32::MAX),
            context,
        );
        self.consumers.wake(getter);
        Some(Reply::Done)
    }

    fn purge(&mut self, context: &mut Context) -> u64 {
        let held = self.consumers.all.values().flat_map(|consumer| consumer.unacked.values());
        if self.settings.deduplication {
            self.fingerprints =
                held.filter_map(|unacked| self.fingerprint(unacked.entry.message.view())).collect();
        }
        self.contents.purge(context)
    }

    fn cancel(
        &mut self,
        ids: impl IntoIterator<Item = ConsumerId>,
        requeue: bool,
        context: &mut Context,
    ) -> Reply {
        let slots: Vec<_> = ids.into_iter().filter_map(|id| self.consumers.find(id)).collect();
        let mut was_subscribed = false;
        for &slot in &slots {
            was_subscribed |= self.consumers.cancel(slot);
        }
        if was_subscribed {
            self.used_at = context.now;
            // Before any requeue, whose overflow would be dead-lettered.
            if self.definition.auto_delete && self.consumers.count() == 0 {
                return Reply::Deleted { queue: self.id, messages: self.contents.ready() };
            }
        }
        for slot in slots {
            if requeue {
                self.requeue_all(slot, context);
            }
            self.consumers.wake(slot);
        }
        Reply::Done
    }

    fn check_delete(&self, if_unused: bool, if_empty: bool) -> Reply {
        let refuse = |why| {
            Reply::Refused(
                ReplyCode::PreconditionFailed
                    .because(format_args!("{} {why}", self.definition.located())),
            )
        };
        if if_empty && self.contents.ready() + self.contents.held_count() > 0 {
            refuse("not empty")
        } else if if_unused && self.consumers.count() > 0 {
            refuse("in use")
        } else {
            Reply::Deleted { queue: self.id, messages: self.contents.ready() }
        }
    }
}
