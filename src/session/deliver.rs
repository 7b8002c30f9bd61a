//! Deliveries: from a queue's letter to frames, and to what the channel holds unacked.

use super::acks::Unacked;
use super::channel::Scope;
use super::connection::{Ender, Phase, Socket};
use super::consume::Kind;
use crate::base::limits::UNREAD_DELIVERY_BYTES;
use crate::mail::Delivery;
use crate::message::{Envelope, Parcel};
use crate::wire::method::{BasicDeliver, BasicGetOk, Encode};

/// A consumer's window is widened once this much of it is used. It must be less than any window.
pub const OWED_BYTES: u32 = 8 << 10;

impl Scope<'_> {
    /// The messages have the tickets from the delivery's on.
    #[inline(always)]
    pub fn deliver<'m>(&mut self, delivery: Delivery, messages: impl Iterator<Item = Parcel<'m>>) {
        let Delivery { consumer: key, ticket: first_ticket, redelivered, counted, remaining } =
            delivery;
        if self.channel.waiting.is_some() {
            self.answer_recover_now();
        }
        let (channel, connection) = (&mut *self.channel, &mut *self.connection);
        let is_heard =
            connection.socket == Socket::Open && connection.phase != Phase::Ending(Ender::Server);
        if is_heard {
            connection.output(self.common);
        }
        let (output, consumer) = (&mut connection.output, &mut self.common.consumers[key]);
        let is_subscriber = consumer.kind == Kind::Subscriber;
        let allowance = channel.qos.allowance.as_ref().filter(|_| is_subscriber && !counted);
        let (output_before, mut count, mut bytes) = (output.len(), 0, 0);
        for message in messages {
            let Envelope { exchange, routing_key, published_at, .. } = message.view.envelope();
            let (size, body) = (message.view.size(), message.view.body());
            let (delivery_tag, ticket) = (channel.last_tag + 1 + count, first_ticket + count);
            (count, bytes) = (count + 1, bytes + size);
            if is_heard {
                if consumer.kind == Kind::Getter {
                    let message_count = remaining;
                    BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count }
                        .encode(channel.number, &mut output.buffer);
                } else {
                    let consumer_tag = &consumer.tag;
                    BasicDeliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key }
                        .encode(channel.number, &mut output.buffer);
                }
                output.write_content(channel.number, message, connection.frame_max);
                self.common.publish_to_delivery.ends_now(published_at);
            }
            if !consumer.no_ack {
                let (bytes, body_bytes) = (size as u32, body.len() as u32);
                channel
                    .unacked
                    .push(delivery_tag, Unacked { consumer: key, ticket, body_bytes, bytes });
                allowance.inspect(|allowance| allowance.take(body_bytes));
            }
        }
        channel.last_tag += count;
        if consumer.kind != Kind::Getter {
            output.delivered_bytes += output.len() - output_before;
        }
        if is_subscriber {
            if output.delivered_bytes > UNREAD_DELIVERY_BYTES {
                connection.holdings.set_clogged(true);
            }
            let owed_before = consumer.owed_bytes;
            consumer.owed_bytes += bytes as u32;
            if owed_before < OWED_BYTES && consumer.owed_bytes >= OWED_BYTES {
                connection.owing.push(key);
            }
        }
        if !consumer.no_ack {
            consumer.unacked_bytes += bytes;
            connection.holdings.hold(bytes);
        }
        if self.common.alarm.is_raised() {
            connection.earn_alarm_allowance(count as usize, bytes);
        }
    }
}
