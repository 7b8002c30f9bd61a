//! A channel of the raw client, with a short form for each common operation.
//!
//! The short forms panic if the broker refuses; [`Channel::refusal`] is for when it should.

use std::collections::{BTreeMap, BTreeSet};

use warrenmq::wire::Table;
use warrenmq::wire::method::*;

use super::{Closed, Command, Connection, Delivery, Message, bodies, text, wait_for, wait_until};

pub fn durable_queue(queue: &str, arguments: Table) -> QueueDeclare<'_> {
    QueueDeclare { queue, durable: true, arguments, ..Default::default() }
}

pub fn passive_queue(queue: &str) -> QueueDeclare<'_> {
    QueueDeclare { queue, passive: true, ..Default::default() }
}

/// A durable exchange.
pub fn exchange<'a>(exchange: &'a str, kind: &'a str) -> ExchangeDeclare<'a> {
    ExchangeDeclare { exchange, kind, durable: true, ..Default::default() }
}

/// A consumer that acknowledges.
pub fn consume<'a>(queue: &'a str, tag: &'a str) -> BasicConsume<'a> {
    BasicConsume { queue, consumer_tag: tag.as_bytes(), ..Default::default() }
}

#[derive(Debug)]
pub struct Channel {
    pub connection: Connection,
    pub number: u16,
}

impl Channel {
    pub fn open(connection: &Connection, number: u16) -> Result<Self, Closed> {
        connection.call(number, ChannelOpen::default())?;
        Ok(Self { connection: connection.clone(), number })
    }

    pub fn send(&self, method: impl Encode) {
        self.connection.send(self.number, method);
    }

    /// Waits for the answer to a method that has been sent.
    pub fn reply(&self) -> Result<Command, Closed> {
        self.connection.receive(self.number, |command| !command.is_event())
    }

    pub fn try_call(&self, method: impl Encode) -> Result<Command, Closed> {
        self.connection.call(self.number, method)
    }

    #[track_caller]
    pub fn call(&self, method: impl Encode) -> Command {
        self.try_call(method).unwrap()
    }

    /// Sends a method that must be refused, and then acts as [`Self::closed`].
    #[track_caller]
    pub fn refusal(&self, method: impl Encode) -> Closed {
        self.send(method);
        self.closed()
    }

    /// Waits for the broker to close the channel, and opens it again if the connection is left.
    #[track_caller]
    pub fn closed(&self) -> Closed {
        let closed = self.reply().expect_err("expected a close");
        if !closed.whole_connection {
            self.events();
            self.call(ChannelOpen::default());
        }
        closed
    }

    #[track_caller]
    pub fn close(&self) {
        self.call(ChannelClose { reply_code: 200, ..Default::default() });
    }

    /// A round trip that changes nothing.
    pub fn ping(&self) -> Result<Command, Closed> {
        self.try_call(ExchangeDeclare { passive: true, ..exchange("amq.direct", "direct") })
    }

    /// Declares a durable queue.
    #[track_caller]
    pub fn declare(&self, queue: &str) {
        self.declare_with(queue, Table::default());
    }

    #[track_caller]
    pub fn declare_with(&self, queue: &str, arguments: Table) {
        self.call(durable_queue(queue, arguments));
    }

    /// Declares the queue `dead`, and a queue that dead-letters to it.
    #[track_caller]
    pub fn declare_dead_lettering(&self, queue: &str, mut arguments: Table) {
        self.declare("dead");
        arguments.set("x-dead-letter-exchange", "");
        arguments.set("x-dead-letter-routing-key", "dead");
        self.declare_with(queue, arguments);
    }

    /// Waits for `dead` to hold `count` messages, and takes them as `BODY REASON`.
    #[track_caller]
    pub fn dead_letters(&self, count: u32) -> Vec<String> {
        self.wait_for_ready("dead", count);
        let describe = |letter: &Delivery| {
            let reason = letter.header("x-last-death-reason").unwrap();
            format!("{} {}", letter.text(), reason.as_str().unwrap())
        };
        self.drain("dead").iter().map(describe).collect()
    }

    #[track_caller]
    pub fn bind(&self, queue: &str, exchange: &str, routing_key: &str) {
        self.call(QueueBind { queue, exchange, routing_key, ..Default::default() });
    }

    /// A queue's ready messages and its consumers.
    pub fn counts(&self, queue: &str) -> Result<(u32, u32), Closed> {
        match self.try_call(passive_queue(queue))?.method() {
            Method::QueueDeclareOk(ok) => Ok((ok.message_count, ok.consumer_count)),
            other => panic!("expected queue.declare-ok, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn ready(&self, queue: &str) -> u32 {
        self.counts(queue).unwrap().0
    }

    #[track_caller]
    pub fn wait_for_ready(&self, queue: &str, count: u32) {
        wait_until(&format!("{count} messages in '{queue}'"), || self.ready(queue) == count);
    }

    pub fn publish(&self, message: Message) {
        let mut bytes = Vec::new();
        message.encode(self.number, self.connection.frame_max(), &mut bytes);
        self.connection.send_bytes(&bytes);
    }

    /// Publishes each body, transient, straight to a queue.
    pub fn fill(&self, queue: &str, bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        bodies.into_iter().for_each(|body| self.publish(Message::to(queue, body)));
    }

    pub fn select_confirms(&self) {
        self.call(ConfirmSelect::default());
    }

    /// Waits until the publishes with these numbers are answered, each exactly once, and tells
    /// for each whether it was accepted.
    #[track_caller]
    pub fn confirms(&self, numbers: impl IntoIterator<Item = u64>) -> Vec<bool> {
        let mut waiting = BTreeSet::from_iter(numbers);
        let mut answers = BTreeMap::new();
        while !waiting.is_empty() {
            let answer = self.expect(&["basic.ack", "basic.nack"]);
            let (last, multiple, accepted) = match answer.method() {
                Method::BasicAck(ack) => (ack.delivery_tag, ack.multiple, true),
                Method::BasicNack(nack) => (nack.delivery_tag, nack.multiple, false),
                _ => unreachable!(),
            };
            assert!(waiting.contains(&last), "{answer:?} answers no waiting publish");
            let covered = waiting.extract_if(if multiple { 0 } else { last }..=last, |_| true);
            answers.extend(covered.map(|number| (number, accepted)));
        }
        answers.into_values().collect()
    }

    /// Publishes on a channel of their own, and returns once all are confirmed.
    #[track_caller]
    pub fn publish_confirmed<'a>(&self, messages: impl IntoIterator<Item = Message<'a>>) {
        let channel = self.connection.channel();
        channel.select_confirms();
        let count = messages.into_iter().map(|message| channel.publish(message)).count();
        assert_eq!(channel.confirms(1..=count as u64), vec![true; count]);
        channel.close();
    }

    /// Gets a message that is yet to be acknowledged.
    #[track_caller]
    pub fn get(&self, queue: &str) -> Option<Delivery> {
        Delivery::of(&self.call(BasicGet { queue, ..Default::default() }))
    }

    /// Polls with [`Self::get`] until there is a message.
    #[track_caller]
    pub fn wait_and_get(&self, queue: &str) -> Delivery {
        wait_for(&format!("a message in '{queue}'"), || self.get(queue))
    }

    /// Takes every ready message.
    #[track_caller]
    pub fn drain(&self, queue: &str) -> Vec<Delivery> {
        let get = BasicGet { queue, no_ack: true, ..Default::default() };
        std::iter::from_fn(|| Delivery::of(&self.call(get.clone()))).collect()
    }

    #[track_caller]
    pub fn drain_bodies(&self, queue: &str) -> Vec<String> {
        bodies(&self.drain(queue))
    }

    /// Starts a consumer that acknowledges, and gives the tag that the broker chose.
    #[track_caller]
    pub fn consume(&self, queue: &str) -> String {
        match self.call(consume(queue, "")).method() {
            Method::BasicConsumeOk(ok) => text(ok.consumer_tag),
            other => panic!("expected basic.consume-ok, got {other:?}"),
        }
    }

    #[track_caller]
    pub fn cancel(&self, tag: &str) {
        self.call(BasicCancel { consumer_tag: tag.as_bytes(), no_wait: false });
    }

    /// Sets the prefetch count of each consumer.
    pub fn prefetch(&self, prefetch_count: u16) {
        self.call(BasicQos { prefetch_count, ..Default::default() });
    }

    pub fn ack(&self, delivery_tag: u64) {
        self.send(BasicAck { delivery_tag, multiple: false });
    }

    pub fn requeue(&self, delivery_tag: u64) {
        self.send(BasicReject { delivery_tag, requeue: true });
    }

    pub fn discard(&self, delivery_tag: u64) {
        self.send(BasicReject { delivery_tag, requeue: false });
    }

    /// Waits for the next method with one of these names.
    #[track_caller]
    pub fn expect(&self, names: &[&str]) -> Command {
        let wanted = |command: &Command| names.contains(&command.method().name());
        self.connection.receive(self.number, wanted).unwrap()
    }

    #[track_caller]
    pub fn delivery(&self) -> Delivery {
        Delivery::of(&self.expect(&["basic.deliver"])).unwrap()
    }

    #[track_caller]
    pub fn deliveries(&self, count: usize) -> Vec<Delivery> {
        (0..count).map(|_| self.delivery()).collect()
    }

    /// Takes what has come unasked and has been read, without waiting.
    pub fn events(&self) -> Vec<Command> {
        self.connection.unclaimed(self.number)
    }

    /// Asserts that these queues have nothing more to send to the channel.
    #[track_caller]
    pub fn assert_quiet(&self, queues: &[&str]) {
        // A reply may overtake the deliveries of its own turn, but not those of the turn before.
        for queue in queues.iter().chain(queues) {
            self.ready(queue);
        }
        self.ping().unwrap();
        let events = self.events();
        assert!(events.is_empty(), "expected nothing more, got {events:#?}");
    }
}
