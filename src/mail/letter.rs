//! The letters. Keys in them belong to the shard of the session, which is the sender or the
//! receiver. Those that carry a message are small and flat; the rest may be boxed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::{Allowance, Holdings};
use crate::base::{ConnectionKey, QueueId, ShardId};
use crate::topology::{Change, Command, QueueDefinition};
use crate::wire::AmqpError;

slotmap::new_key_type! {
    pub struct ChannelKey;
    /// A consumer, or the stand-in for a channel's `basic.get`s from one queue.
    pub struct ConsumerKey;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerId {
    pub shard: ShardId,
    pub key: ConsumerKey,
}

#[derive(Debug)]
pub enum Letter {
    Queues(ToQueues),
    Sessions(ToSessions),
    Replica(Box<ToReplica>),
    Control(Box<ToControl>),
    /// The sender has finished this stage of shutting down.
    Farewell {
        stage: u8,
    },
}

#[derive(Debug)]
pub enum ToQueues {
    /// Encloses this many queue ids, and messages for all of them, numbered from the receipt on.
    Publish {
        queues: u32,
        messages: u32,
        receipt: Option<Receipt>,
    },
    /// Follows a sender's publishes, and comes back once the queues have room for more.
    Credit {
        creditor: Creditor,
        bytes: u32,
    },
    Settle {
        queue: QueueId,
        consumer: ConsumerKey,
        first_ticket: u64,
        count: u32,
        outcome: Outcome,
    },
    /// Requeues tickets in one step, so that they are redelivered in the queue's order.
    Requeue {
        queue: QueueId,
        tickets: Box<[(ConsumerKey, u64, Outcome)]>,
    },
    /// This much of what was delivered to the consumer has gone to its socket.
    Window {
        queue: QueueId,
        consumer: ConsumerKey,
        bytes: u32,
    },
    /// The consumer's shared allowance has room. Answered by `Starved` or `Sated`.
    Resume {
        queue: QueueId,
        consumer: ConsumerKey,
    },
    SetPrefetch {
        queue: QueueId,
        consumer: ConsumerKey,
        prefetch: Prefetch,
        shared: Option<Arc<Allowance>>,
    },
    /// Answered by exactly one `Reply`.
    Request {
        channel: ChannelKey,
        request: Box<Request>,
    },
    /// For the receiver's own publishes: dead letters and the like.
    Confirm {
        first: u64,
        count: u32,
    },
    CreditReturned {
        bytes: u32,
    },
}

#[derive(Debug)]
pub enum ToSessions {
    /// Encloses this many messages, with the tickets from the first's on.
    Deliver {
        first: Delivery,
        messages: u32,
    },
    /// Encloses a message for `amq.rabbitmq.reply-to`.
    DirectReply {
        consumer: ConsumerKey,
        secret: u64,
    },
    /// Asks whether a reply consumer still exists. Answered by a `Reply`.
    FindReplyConsumer {
        consumer: ConsumerKey,
        secret: u64,
        channel: ChannelKey,
    },
    Confirm {
        channel: ChannelKey,
        first: u64,
        count: u32,
        accepted: bool,
    },
    CreditReturned {
        connection: ConnectionKey,
        bytes: u32,
    },
    /// A message of this size waits for room in the consumer's shared allowance.
    Starved {
        consumer: ConsumerKey,
        body_bytes: u32,
    },
    Sated {
        consumer: ConsumerKey,
    },
    QueueDeleted {
        consumer: ConsumerKey,
    },
    AckTimedOut {
        consumer: ConsumerKey,
        timeout: Duration,
    },
    Reply {
        channel: ChannelKey,
        reply: Box<Reply>,
    },
}

#[derive(Debug)]
pub enum ToReplica {
    /// Comes first, so that no shard routes to a queue that does not exist yet.
    CreateQueues(Vec<Arc<QueueDefinition>>),
    Apply(Arc<[Change]>, Laggards),
}

/// Counts the shards that have yet to apply a round of changes.
#[derive(Clone, Debug, Default)]
pub struct Laggards(Arc<AtomicUsize>);

impl Laggards {
    pub fn new(shards: usize) -> Self {
        Self(Arc::new(shards.into()))
    }

    pub fn note_applied(&self) {
        self.0.fetch_sub(1, Ordering::Release);
    }

    pub fn are_none(&self) -> bool {
        self.0.load(Ordering::Acquire) == 0
    }
}

#[derive(Debug)]
pub enum ToControl {
    /// The reply comes once the change is durable and every shard has applied it.
    Execute { command: Command, reply_to: Option<ChannelKey> },
    /// Answers a `ToReplica`.
    Done,
}

#[derive(Debug)]
pub enum Request {
    /// Counts as a use of the queue, for `x-expires`.
    Count {
        queue: QueueId,
    },
    Consume {
        queue: QueueId,
        consumer: ConsumerKey,
        subscription: Subscription,
    },
    Cancel {
        queue: QueueId,
        consumer: ConsumerKey,
    },
    /// Cancels all that a closing channel has on the queue, and takes back what they hold. It is
    /// one step, so that none of them gets what another leaves.
    Release {
        queue: QueueId,
        consumers: Vec<ConsumerKey>,
    },
    /// A message comes as a `Deliver` ahead of the reply.
    Get {
        queue: QueueId,
        consumer: ConsumerKey,
        no_ack: bool,
        /// What the connection holds unacked.
        held_bytes: usize,
    },
    Purge {
        queue: QueueId,
    },
    Delete {
        queue: QueueId,
        if_unused: bool,
        if_empty: bool,
    },
    /// Answered once all earlier letters have had their effect, on disk too if `durable`.
    Barrier {
        durable: bool,
    },
}

#[derive(Debug)]
pub enum Reply {
    Done,
    Counts {
        messages: u64,
        consumers: usize,
    },
    /// The request deleted the queue, which held this many messages.
    Deleted {
        queue: QueueId,
        messages: u64,
    },
    /// The queue had been deleted, though replicas may still list it.
    Gone(QueueId),
    Refused(AmqpError),
}

#[derive(Debug)]
pub struct Subscription {
    pub no_ack: bool,
    pub exclusive: bool,
    pub priority: i64,
    pub prefetch: Prefetch,
    pub shared: Option<Arc<Allowance>>,
    pub holdings: Arc<Holdings>,
}

/// Zero means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prefetch {
    pub count: u16,
    pub bytes: u32,
}

impl Prefetch {
    /// Whether another message fits beside those held. One always does.
    #[inline]
    pub fn admits(self, held: usize, held_bytes: u64, body_bytes: u32) -> bool {
        (self.count == 0 || held < self.count.into())
            && (self.bytes == 0
                || held == 0
                || held_bytes + u64::from(body_bytes) <= self.bytes.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub consumer: ConsumerKey,
    /// Names the delivery to its queue. A consumer's tickets count up, so acks travel as ranges.
    pub ticket: u64,
    pub redelivered: bool,
    /// Whether the queue has counted it against the channel's shared allowance.
    pub counted: bool,
    /// For a `basic.get`, how many messages the queue has left.
    pub remaining: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Acked,
    /// Rejected or nacked without requeue.
    Discarded,
    /// Requeued by a reject, or because the channel closed.
    Failed,
    /// Requeued by a nack or a recover.
    Returned,
}

impl Outcome {
    #[inline(always)]
    pub fn is_requeue(self) -> bool {
        matches!(self, Self::Failed | Self::Returned)
    }
}

/// Where the confirm of a publish goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub publisher: Publisher,
    pub number: u64,
}

impl Receipt {
    #[inline(always)]
    pub fn later(self, publishes: u32) -> Self {
        Self { number: self.number + u64::from(publishes), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Publisher {
    Channel(ChannelKey),
    Queues,
}

#[derive(Clone, Copy, Debug)]
pub enum Creditor {
    Connection(ConnectionKey),
    Queues,
}
