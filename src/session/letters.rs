//! The letters that sessions get.

use super::Sessions;
use super::channel::Scope;
use super::consume::Kind;
use crate::base::ShardId;
use crate::mail::{ConsumerKey, Delivery, Enclosures, Reply, Surroundings, ToSessions};
use crate::message::Parcel;
use crate::wire::{MethodId, ReplyCode};

impl Sessions {
    #[inline]
    pub fn handle_letter(
        &mut self,
        from: ShardId,
        letter: ToSessions,
        enclosures: &mut Enclosures,
        around: &mut Surroundings,
    ) {
        match letter {
            ToSessions::Deliver { first, messages } => {
                self.handle_deliveries(first, enclosures.messages(messages), around)
            }
            ToSessions::DirectReply { consumer, secret } => {
                let message = enclosures.messages(1).next().expect("it encloses a message");
                if self.is_requester(consumer, secret) {
                    self.with_consumer(consumer, around, |scope| {
                        scope.deliver_reply(consumer, message)
                    });
                }
            }
            ToSessions::FindReplyConsumer { consumer, secret, channel } => {
                let reply = if self.is_requester(consumer, secret) {
                    Reply::Counts { messages: 0, consumers: 1 }
                } else {
                    Reply::Done
                };
                around
                    .post
                    .to_sessions(from, ToSessions::Reply { channel, reply: Box::new(reply) });
            }
            ToSessions::Confirm { channel, first, count, accepted } => {
                self.with_channel(channel, around, |scope| {
                    scope.handle_confirm(first, count, accepted);
                    scope.continue_commit()
                })
            }
            ToSessions::CreditReturned { connection, bytes } => {
                self.handle_credit(connection, bytes, around)
            }
            ToSessions::Starved { consumer, body_bytes } => {
                self.with_consumer(consumer, around, |scope| {
                    scope.handle_starved(consumer, body_bytes)
                })
            }
            ToSessions::Sated { consumer } => {
                self.with_consumer(consumer, around, |scope| scope.end_turn_at_allowance(consumer))
            }
            ToSessions::QueueDeleted { consumer } => {
                self.with_consumer(consumer, around, |scope| scope.handle_queue_deleted(consumer))
            }
            ToSessions::AckTimedOut { consumer, timeout } => {
                let Some(consumer) = self.common.consumers.get(consumer) else { return };
                self.with_channel(consumer.channel, around, |scope| {
                    let (channel, millis) = (scope.channel.number, timeout.as_millis());
                    scope.channel.method = MethodId::default();
                    Err(ReplyCode::PreconditionFailed.because(format!(
                        "delivery acknowledgement on channel {channel} timed out. Timeout value used: {millis} ms. \
                         This timeout value can be configured, see consumers doc guide to learn more"
                    )))
                });
            }
            ToSessions::Reply { channel, reply } => {
                self.with_channel(channel, around, |scope| scope.handle_reply(*reply))
            }
        }
    }

    #[inline(never)]
    fn handle_deliveries<'m>(
        &mut self,
        first: Delivery,
        mut messages: impl Iterator<Item = Parcel<'m>>,
        around: &mut Surroundings,
    ) {
        self.with_consumer(
            first.consumer,
            around,
            #[inline(always)]
            |scope| scope.deliver(first, &mut messages),
        );
        // If the channel has closed, the queue is about to take these back.
        messages.for_each(drop);
    }

    #[inline(always)]
    fn with_consumer(
        &mut self,
        key: ConsumerKey,
        around: &mut Surroundings,
        act: impl FnOnce(&mut Scope),
    ) {
        if let Some(mut scope) = self
            .common
            .consumers
            .get(key)
            .map(|consumer| consumer.channel)
            .and_then(|channel| self.scope(channel, around))
        {
            act(&mut scope);
        }
    }

    fn is_requester(&self, key: ConsumerKey, secret: u64) -> bool {
        self.common
            .consumers
            .get(key)
            .is_some_and(|consumer| consumer.kind == Kind::Requester { secret })
    }
}
