//! Long runs of messages whose bodies tell their place in the run.

use std::ops::Range;

use warrenmq::wire::method::BasicAck;

use super::{Broker, Channel, Message};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// How many times to do something, unless the environment variable says otherwise.
pub fn count_from_environment(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |count| count.parse().expect(variable))
}

/// A body of about `bytes` that is its number over and over.
pub fn numbered(number: u64, bytes: usize) -> Vec<u8> {
    format!("<{number:014}>").repeat(bytes.div_ceil(16)).into_bytes()
}

#[track_caller]
pub fn number_of(body: &[u8]) -> u64 {
    let number = str::from_utf8(&body[1..15]).unwrap().parse().unwrap();
    assert!(body == numbered(number, body.len()), "message {number} is damaged");
    number
}

impl Channel {
    /// Returns once all are confirmed.
    #[track_caller]
    pub fn publish_numbered(&self, like: &Message, numbers: Range<u64>, bytes: usize) {
        self.publish_confirmed(
            numbers.map(|number| Message { body: numbered(number, bytes), ..like.clone() }),
        );
    }

    /// Consumes and acknowledges all that the queue holds, which must be these, in order.
    #[track_caller]
    pub fn consume_numbered(&self, queue: &str, numbers: impl IntoIterator<Item = u64>) {
        let channel = self.connection.channel();
        channel.prefetch(64);
        channel.consume(queue);
        for number in numbers {
            let delivery = channel.delivery();
            assert_eq!(number_of(&delivery.body), number, "in '{queue}'");
            channel.send(BasicAck { delivery_tag: delivery.tag, multiple: false });
        }
        channel.close();
        assert_eq!(self.ready(queue), 0, "'{queue}' holds more");
    }
}

impl Broker {
    /// Asserts that a well-behaved client is served, by queues on every shard.
    #[track_caller]
    pub fn assert_serves(&self) {
        let channel = self.channel();
        for queue in (0..8).map(|index| format!("neighbour-{index}")) {
            channel.declare(&queue);
            channel.publish_numbered(&Message::to(&queue, ""), 0..4, KIB);
            channel.consume_numbered(&queue, 0..4);
        }
        channel.connection.close();
    }
}
