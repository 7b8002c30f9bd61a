//! The queues and exchanges of the workload: one queue for each behaviour.

use std::time::Duration;

use warrenmq::wire::method::*;
use warrenmq::wire::{Table, Value};

pub const QUEUE_TTL: Duration = Duration::from_millis(30);
pub const MAX_PRIORITY: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    Plain,
    Sibling,
    Transient,
    Priority,
    Quorum,
    Expiring,
    Retrying,
    Limited,
    Refusing,
    /// Drops duplicates. Like the next, it is only read in drains, and so pins segments.
    Unique,
    Stuck,
    /// Behind a delayed exchange.
    Delayed,
    /// Behind a deduplication exchange.
    Filtered,
    Purged,
    /// Its consumers do not acknowledge.
    Careless,
    /// These three are declared, bound and deleted all the time.
    Churned,
    ChurnedTransient,
    AutoDeleted,
}

use Queue::*;

/// A queue, or the one that takes its dead letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub queue: Queue,
    pub is_dead: bool,
}

#[rustfmt::skip]
pub const QUEUES: [Queue; 18] = [
    Plain, Sibling, Transient, Priority, Quorum, Expiring, Retrying, Limited, Refusing, Unique,
    Stuck, Delayed, Filtered, Purged, Careless, Churned, ChurnedTransient, AutoDeleted,
];
pub const CHURNED: [Queue; 3] = [Churned, ChurnedTransient, AutoDeleted];

/// Bound to a fixed set of queues, and to the relay.
pub const FANOUT: &str = "amq.fanout";
pub const FANNED_OUT: [Queue; 7] = [Plain, Sibling, Transient, Priority, Quorum, Purged, Careless];
/// Comes and goes, as do the bindings of the churned queues to it.
pub const RELAY: &str = "relay";
pub const DELAYING: &str = "delaying";
pub const FILTERING: &str = "filtering";

impl Queue {
    pub fn place(self) -> Place {
        Place { queue: self, is_dead: false }
    }

    pub fn is_durable(self) -> bool {
        !matches!(self, Transient | ChurnedTransient)
    }

    pub fn has_dead_letters(self) -> bool {
        matches!(self, Priority | Quorum | Expiring | Retrying | Limited)
    }

    /// Whether its messages are copied on their way, so that a crash may repeat them.
    pub fn forwards(self) -> bool {
        self.has_dead_letters() || matches!(self, Delayed | Filtered)
    }

    /// Whether a client may publish a message to it twice, and expect it once.
    pub fn deduplicates(self) -> bool {
        matches!(self, Unique | Filtered)
    }

    fn arguments(self) -> Table {
        match self {
            Priority => Table::from([("x-max-priority", i64::from(MAX_PRIORITY).into())]),
            Quorum => {
                Table::from([("x-queue-type", "quorum".into()), ("x-delivery-limit", 2.into())])
            }
            Expiring => Table::from([("x-message-ttl", (QUEUE_TTL.as_millis() as i64).into())]),
            Retrying => {
                Table::from([("x-delayed-retry-min", 8.into()), ("x-delivery-limit", 3.into())])
            }
            Limited => Table::from([("x-max-length", 5.into())]),
            Refusing => Table::from([
                ("x-max-length-bytes", 20_000.into()),
                ("x-overflow", "reject-publish".into()),
            ]),
            Unique => Table::from([("x-message-deduplication", true.into())]),
            _ => Table::default(),
        }
    }
}

impl Place {
    pub fn all() -> impl Iterator<Item = Self> {
        let dead = QUEUES.into_iter().filter(|queue| queue.has_dead_letters());
        dead.map(|queue| Self { queue, is_dead: true }).chain(QUEUES.map(Queue::place))
    }

    pub fn name(self) -> String {
        format!("{}{:?}", if self.is_dead { "Dead" } else { "" }, self.queue)
    }

    pub fn is_churned(self) -> bool {
        CHURNED.contains(&self.queue)
    }

    pub fn declaration(self, name: &str) -> QueueDeclare<'_> {
        let arguments = match self {
            Self { is_dead: true, queue: Quorum } => {
                Table::from([("x-queue-type", "quorum".into()), ("x-delivery-limit", (-1).into())])
            }
            Self { is_dead: true, .. } => Table::default(),
            Self { queue, .. } => {
                let mut arguments = queue.arguments();
                if queue.has_dead_letters() {
                    let dead = Self { is_dead: true, ..self }.name();
                    arguments.set("x-dead-letter-exchange", "");
                    arguments.set("x-dead-letter-routing-key", &*dead);
                }
                arguments
            }
        };
        let (durable, auto_delete) = (self.queue.is_durable(), self.queue == AutoDeleted);
        QueueDeclare { queue: name, durable, auto_delete, arguments, ..Default::default() }
    }

    /// The exchange that it is always bound to.
    pub fn source(self) -> Option<&'static str> {
        match self.queue {
            _ if self.is_dead => None,
            Delayed => Some(DELAYING),
            Filtered => Some(FILTERING),
            queue => FANNED_OUT.contains(&queue).then_some(FANOUT),
        }
    }
}

pub fn exchange_declaration(exchange: &str) -> ExchangeDeclare<'_> {
    let one = |key, value: Value| Table::from([(key, value)]);
    let (kind, arguments) = match exchange {
        DELAYING => ("x-delayed-message", one("x-delayed-type", "fanout".into())),
        FILTERING => ("x-message-deduplication", one("x-cache-size", 100_000.into())),
        _ => ("fanout", Table::default()),
    };
    ExchangeDeclare { exchange, kind, durable: true, arguments, ..Default::default() }
}
