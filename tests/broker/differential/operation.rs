//! What a client may do next.
//!
//! It keeps clear of the differences in `docs/compatibility.md`, and of races whose outcome no
//! broker promises:
//! - A channel consumes from one queue at a time, so that its delivery tags have one order.
//! - It holds a quorum queue's messages by one consumer or by gets, so that they return in one order.
//! - Only `q0` dead-letters, and only it feeds `dead`, so that `dead` has one order.

use std::collections::BTreeMap;

use fastrand::Rng;
use warrenmq::wire::method::*;
use warrenmq::wire::{Encode, Frame, Table, Value};

use super::arguments::{self, one_in, pick};
use super::holdings::Holdings;
use crate::support::{Message, consume, durable_queue, exchange, passive_queue, table};

const KEYS: [&str; 6] = ["a", "a", "b", "a.b", "a..b", ""];
const PATTERNS: [&str; 9] = ["a", "a", "b", "a.b", "", "#", "*", "a.*", "*.#.b"];

pub enum Operation {
    /// A method that has a reply.
    Call(Vec<u8>),
    /// Frames that have none, among them so many publishes.
    Cast {
        frames: Vec<u8>,
        publishes: u64,
    },
    CloseChannel,
    CloseConnection,
}

impl Operation {
    /// The first method that it sends, unless it is a close.
    pub fn method(&self) -> Option<Method<'_>> {
        let (Self::Call(frames) | Self::Cast { frames, .. }) = self else { return None };
        Method::decode(Frame::parse(frames, usize::MAX).ok()??.payload).ok()
    }
}

/// The queues and exchanges of one play.
pub struct Names {
    pub prefix: String,
    /// `q0`, `q1`, `q2` and `dead`.
    pub queues: [String; 4],
    pub exchanges: [String; 3],
}

impl Names {
    pub fn fresh() -> Self {
        let prefix = format!("{:016x}-", getrandom::u64().unwrap());
        let name = |name| format!("{prefix}{name}");
        let queues = ["q0", "q1", "q2", "dead"].map(name);
        Self { queues, exchanges: ["x0", "x1", "x2"].map(name), prefix }
    }
}

pub struct Chooser<'a> {
    pub rng: Rng,
    pub names: &'a Names,
    pub holdings: &'a Holdings,
    /// Each with whether it has a single active consumer. RabbitMQ's lack some features.
    pub quorum_queues: &'a BTreeMap<String, bool>,
}

/// Gives `None` if the operation does not fit what the client holds.
pub type Choice = fn(&mut Chooser) -> Option<Operation>;

pub const OPENING: [Choice; 9] = [
    |chooser| chooser.declare_queue(0),
    |chooser| chooser.declare_queue(1),
    |chooser| chooser.declare_queue(3),
    |chooser| chooser.declare_exchange(0),
    |chooser| chooser.declare_exchange(1),
    |chooser| chooser.bind_queue(),
    |chooser| chooser.bind_queue(),
    |chooser| chooser.bind_queue(),
    |chooser| call(ConfirmSelect::default()).filter(|_| chooser.rng.bool()),
];

/// Every sequence has the choices of this weight or more.
pub const ESSENTIAL_WEIGHT: usize = 10;

pub const CHOICES: [(usize, Choice); 23] = [
    (36, |chooser| chooser.publish()),
    (24, |chooser| chooser.settle()),
    (14, |chooser| chooser.get()),
    (9, |chooser| chooser.consume()),
    (3, |chooser| chooser.cancel()),
    (5, |chooser| chooser.qos()),
    // RabbitMQ recovers consumer by consumer, and we in the queue's order.
    (3, |chooser| {
        call(BasicRecover { requeue: true }).filter(|_| chooser.holdings.consumers.len() < 2)
    }),
    (2, |_| call(ConfirmSelect::default())),
    (8, |chooser| chooser.transact()),
    (4, |chooser| chooser.redeclare_queue()),
    (1, |chooser| call(passive_queue(chooser.any_queue()))),
    (2, |chooser| call(QueuePurge { queue: chooser.any_queue(), ..Default::default() })),
    (2, |chooser| chooser.delete_queue()),
    (3, |chooser| chooser.redeclare_exchange()),
    (1, |chooser| chooser.delete_exchange()),
    (5, |chooser| chooser.bind_queue()),
    (3, |chooser| chooser.unbind_queue()),
    (3, |chooser| chooser.bind_exchange()),
    (1, |chooser| chooser.unbind_exchange()),
    (1, |chooser| chooser.publish_invalid()),
    (1, |chooser| chooser.settle_any_tag()),
    (2, |_| Some(Operation::CloseChannel)),
    (1, |_| Some(Operation::CloseConnection)),
];

fn frame(method: impl Encode) -> Vec<u8> {
    let mut frame = Vec::new();
    method.encode(1, &mut frame);
    frame
}

fn call(method: impl Encode) -> Option<Operation> {
    Some(Operation::Call(frame(method)))
}

fn publish(messages: &[Message]) -> Option<Operation> {
    let mut frames = Vec::new();
    messages.iter().for_each(|message| message.encode(1, 131_072, &mut frames));
    Some(Operation::Cast { frames, publishes: messages.len() as u64 })
}

impl<'a> Chooser<'a> {
    fn one_in(&mut self, count: u8) -> bool {
        one_in(&mut self.rng, count)
    }

    /// Mostly `q0`, and seldom `q2`, which is missing at first.
    fn work_queue(&mut self) -> &'a str {
        &self.names.queues[pick(&mut self.rng, &[0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 2])]
    }

    fn any_queue(&mut self) -> &'a str {
        if self.one_in(5) { &self.names.queues[3] } else { self.work_queue() }
    }

    fn exchange(&mut self) -> &'a str {
        &self.names.exchanges[pick(&mut self.rng, &[0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 2])]
    }

    fn queue_declare(&mut self, index: usize) -> QueueDeclare<'a> {
        // RabbitMQ carries a delivery count from one quorum queue into the next.
        let quorum = self.one_in(5) && index != 3;
        let mut arguments = arguments::queue(&mut self.rng, quorum);
        if index == 0 && !self.one_in(4) {
            arguments.set("x-dead-letter-exchange", "");
            arguments.set("x-dead-letter-routing-key", &*self.names.queues[3]);
        }
        QueueDeclare {
            durable: quorum || self.one_in(3),
            exclusive: !quorum && self.one_in(16),
            auto_delete: !quorum && self.one_in(10),
            ..durable_queue(&self.names.queues[index], arguments)
        }
    }

    fn declare_queue(&mut self, index: usize) -> Option<Operation> {
        call(self.queue_declare(index))
    }

    fn redeclare_queue(&mut self) -> Option<Operation> {
        let index = self.rng.usize(..4);
        let declare = self.queue_declare(index);
        call(match self.rng.u8(..12) {
            0 | 1 => durable_queue(declare.queue, arguments::invalid_for_queue(&mut self.rng)),
            2 => QueueDeclare { durable: !declare.durable, ..declare },
            3 => QueueDeclare { queue: "amq.reserved", ..declare },
            _ => declare,
        })
    }

    fn delete_queue(&mut self) -> Option<Operation> {
        let queue = self.any_queue();
        let is_classic = !self.quorum_queues.contains_key(queue);
        let [if_unused, if_empty] = [(); 2].map(|()| is_classic && self.one_in(3));
        call(QueueDelete { queue, if_unused, if_empty, ..Default::default() })
    }

    fn declare_exchange(&mut self, index: usize) -> Option<Operation> {
        let kind = pick(&mut self.rng, &["direct", "fanout", "topic", "headers"]);
        let mut arguments = Table::default();
        if self.one_in(4) {
            arguments.set("alternate-exchange", self.exchange());
        }
        call(ExchangeDeclare {
            durable: self.rng.bool(),
            auto_delete: self.one_in(8),
            internal: self.one_in(16),
            arguments,
            ..exchange(&self.names.exchanges[index], kind)
        })
    }

    fn redeclare_exchange(&mut self) -> Option<Operation> {
        let index = self.rng.usize(..3);
        if !self.one_in(3) {
            return self.declare_exchange(index);
        }
        let name = pick(&mut self.rng, &["", "amq.topic", "amq.new", &self.names.exchanges[index]]);
        let kind = pick(&mut self.rng, &["topic", "direct", "x-unheard-of"]);
        call(ExchangeDeclare { passive: self.one_in(3), ..exchange(name, kind) })
    }

    fn delete_exchange(&mut self) -> Option<Operation> {
        let exchange =
            if self.one_in(5) { pick(&mut self.rng, &["", "amq.topic"]) } else { self.exchange() };
        call(ExchangeDelete { exchange, if_unused: self.rng.bool(), ..Default::default() })
    }

    fn binding(&mut self) -> (&'a str, &'a str, Table) {
        let source = if self.one_in(40) { "" } else { self.exchange() };
        (source, pick(&mut self.rng, &PATTERNS), arguments::binding(&mut self.rng))
    }

    fn bind_queue(&mut self) -> Option<Operation> {
        let (queue, (exchange, routing_key, arguments)) = (self.work_queue(), self.binding());
        call(QueueBind { queue, exchange, routing_key, arguments, ..Default::default() })
    }

    fn unbind_queue(&mut self) -> Option<Operation> {
        let (queue, (exchange, routing_key, arguments)) = (self.work_queue(), self.binding());
        call(QueueUnbind { queue, exchange, routing_key, arguments, ..Default::default() })
    }

    fn bind_exchange(&mut self) -> Option<Operation> {
        let (destination, (source, routing_key, arguments)) = (self.exchange(), self.binding());
        call(ExchangeBind { destination, source, routing_key, arguments, ..Default::default() })
    }

    fn unbind_exchange(&mut self) -> Option<Operation> {
        let (destination, (source, routing_key, arguments)) = (self.exchange(), self.binding());
        call(ExchangeUnbind { destination, source, routing_key, arguments, ..Default::default() })
    }

    fn message(&mut self, exchange: &'a str, routing_key: &'a str) -> Message<'a> {
        let length = self.rng.usize(2..7);
        let body: String = (0..length).map(|_| self.rng.lowercase()).collect();
        let mut message = Message::new(exchange, routing_key, body);
        message.publish.mandatory = self.one_in(3);
        message.properties.delivery_mode = pick(&mut self.rng, &[None, None, Some(1), Some(2)]);
        // From 5 on, a quorum queue interleaves them differently.
        message.properties.priority = self.rng.bool().then(|| self.rng.u8(..5));
        message.properties.expiration = self.one_in(8).then_some(b"3600000");
        message.properties.message_id = self.one_in(8).then_some(b"id");
        message.properties.timestamp = self.one_in(8).then_some(1_700_000_000);
        message.headers = arguments::headers(&mut self.rng);
        for name in ["CC", "BCC"] {
            if self.one_in(12) {
                let keys = [self.work_queue(), pick(&mut self.rng, &KEYS)];
                message.headers.set(name, Value::Array(keys.map(Value::from).into()));
            }
        }
        message
    }

    fn publish(&mut self) -> Option<Operation> {
        let (exchange, routing_key) = match self.one_in(3) {
            true => (self.exchange(), pick(&mut self.rng, &KEYS)),
            false => ("", self.work_queue()),
        };
        let count = pick(&mut self.rng, &[1, 1, 1, 2, 4]);
        publish(&(0..count).map(|_| self.message(exchange, routing_key)).collect::<Vec<_>>())
    }

    fn publish_invalid(&mut self) -> Option<Operation> {
        let message = Message::to(self.work_queue(), "invalid");
        publish(&[match self.rng.u8(..4) {
            0 => message.user_id("somebody else"),
            1 => message.expiration(pick(&mut self.rng, &["soon", "", "-1", "1.5"])),
            2 => message.header(pick(&mut self.rng, &["CC", "BCC"]), "not an array"),
            _ => message.reply_to("amq.rabbitmq.reply-to"),
        }])
    }

    fn get(&mut self) -> Option<Operation> {
        let queue = if self.one_in(30) { "" } else { self.any_queue() };
        let may_be = |name: &str| queue.is_empty() || queue == name;
        // RabbitMQ counts gets against a global limit, which is for consumers.
        let no_ack = self.one_in(4)
            || self.holdings.global_limit
            || self.holdings.has_consumed && self.quorum_queues.keys().any(|name| may_be(name));
        let is_refused = self.quorum_queues.iter().any(|(name, &single)| single && may_be(name));
        call(BasicGet { queue, no_ack, ..Default::default() }).filter(|_| !is_refused)
    }

    fn consumer_tag(&mut self) -> &'static str {
        pick(&mut self.rng, &["c0", "c1", "c2"])
    }

    fn consume(&mut self) -> Option<Operation> {
        let (consumers, tag) = (&self.holdings.consumers, self.consumer_tag());
        if consumers.contains_key(tag) && !self.one_in(8) {
            return None;
        }
        let queue = consumers.values().next().map_or(self.any_queue(), |(queue, _)| queue);
        let is_quorum = self.quorum_queues.contains_key(queue);
        if is_quorum && (self.holdings.global_limit || !self.holdings.is_empty()) {
            return None;
        }
        let priority = self.one_in(5).then(|| table! { "x-priority" => self.rng.i64(-1..2) });
        call(BasicConsume {
            // RabbitMQ stalls a no-ack consumer at a global limit.
            no_ack: self.one_in(5) && !self.holdings.global_limit,
            exclusive: self.one_in(12) && !is_quorum,
            arguments: priority.unwrap_or_default(),
            ..consume(queue, tag)
        })
    }

    fn cancel(&mut self) -> Option<Operation> {
        call(BasicCancel { consumer_tag: self.consumer_tag().as_bytes(), no_wait: false })
    }

    /// Only before a channel's consumers and deliveries, since we apply a limit to those as well.
    fn qos(&mut self) -> Option<Operation> {
        let Holdings { unsettled, consumers, global_limit, .. } = self.holdings;
        let global = *global_limit || (unsettled.is_empty() && self.one_in(4));
        let qos = BasicQos { prefetch_count: self.rng.u16(1..4), global, prefetch_size: 0 };
        call(qos).filter(|_| consumers.is_empty() || *global_limit)
    }

    fn transact(&mut self) -> Option<Operation> {
        if !self.holdings.transactional && !self.one_in(8) {
            call(TxSelect {})
        } else if self.one_in(4) {
            call(TxRollback {})
        } else {
            call(TxCommit {})
        }
    }

    fn settle(&mut self) -> Option<Operation> {
        let tag = *self.rng.choice(&self.holdings.unsettled)?;
        self.settle_tag(tag)
    }

    fn settle_any_tag(&mut self) -> Option<Operation> {
        let tag = self.rng.u64(..6);
        self.settle_tag(tag)
    }

    fn settle_tag(&mut self, delivery_tag: u64) -> Option<Operation> {
        // In RabbitMQ's quorum queues, a commit's requeue can overtake its publishes.
        let may_requeue = !self.holdings.transactional || self.quorum_queues.is_empty();
        let (multiple, requeue) = (self.one_in(4), self.rng.bool() && may_requeue);
        let frames = match self.rng.u8(..3) {
            0 => frame(BasicAck { delivery_tag, multiple }),
            1 => frame(BasicNack { delivery_tag, multiple, requeue }),
            _ => frame(BasicReject { delivery_tag, requeue }),
        };
        Some(Operation::Cast { frames, publishes: 0 })
    }
}
