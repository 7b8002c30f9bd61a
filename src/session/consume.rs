//! Consumers and `basic.get`, from the channel's side.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Sessions;
use super::channel::Scope;
use super::reply_to;
use super::wait::Wait;
use crate::auth::Access;
use crate::base::limits::CONSUMERS_PER_CONNECTION;
use crate::base::{QueueAddress, QueueId, ShardId};
use crate::mail::{ChannelKey, ConsumerKey, Reply, Request, Subscription, Surroundings};
use crate::topology::Resource;
use crate::wire::method::*;
use crate::wire::{ReplyCode, Result, Table, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Subscriber,
    /// Stands for a channel's `basic.get`s from one queue.
    Getter,
    /// Consumes `amq.rabbitmq.reply-to`, and has no queue.
    Requester {
        secret: u64,
    },
}

pub struct Consumer {
    pub kind: Kind,
    pub channel: ChannelKey,
    pub queue: QueueAddress,
    pub queue_name: Arc<str>,
    pub tag: Box<[u8]>,
    pub no_ack: bool,
    pub exclusive: bool,
    pub arguments: Table,
    /// Once it is not, it stays only until its deliveries are settled.
    pub is_active: bool,
    pub unacked_bytes: usize,
    pub owed_bytes: u32,
}

impl Scope<'_> {
    fn add_consumer(
        &mut self,
        kind: Kind,
        queue: QueueAddress,
        queue_name: Arc<str>,
    ) -> Result<ConsumerKey> {
        if self.connection.consumer_count >= CONSUMERS_PER_CONNECTION {
            return Err(ReplyCode::NotAllowed.because(format!(
                "a connection has at most {CONSUMERS_PER_CONNECTION} consumers"
            )));
        }
        let key = self.common.consumers.insert(Consumer {
            kind,
            channel: self.channel.key,
            queue,
            queue_name,
            tag: Box::default(),
            no_ack: false,
            exclusive: false,
            arguments: Table::default(),
            is_active: true,
            unacked_bytes: 0,
            owed_bytes: 0,
        });
        self.connection.consumer_count += 1;
        self.channel.consumers.insert(key);
        Ok(key)
    }

    pub fn consume(&mut self, method: BasicConsume) -> Result<()> {
        let BasicConsume { queue, consumer_tag, no_ack, exclusive, no_wait, arguments, .. } =
            method;
        if self.channel.tags.contains_key(consumer_tag) {
            let tag = String::from_utf8_lossy(consumer_tag);
            return Err(
                ReplyCode::NotAllowed.because(format!("attempt to reuse consumer tag '{tag}'"))
            );
        }
        let key = if queue == reply_to::QUEUE {
            let (kind, nowhere) = (
                self.become_requester(no_ack)?,
                QueueAddress { shard: ShardId(0), id: QueueId(0) },
            );
            let key = self.add_consumer(kind, nowhere, queue.into())?;
            self.channel.reply_consumer = Some(key);
            self.wait(Wait::Consume { consumer: key, no_wait });
            key
        } else {
            let queue = self.readable_queue(queue)?;
            let priority = arguments
                .get("x-priority")
                .map_or(Ok(0), |priority| integer_priority(priority, &queue.located()))?;
            let (prefetch, shared) = self.channel.qos.for_consumer();
            let holdings = Arc::clone(&self.connection.holdings);
            let subscription =
                Subscription { no_ack, exclusive, priority, prefetch, shared, holdings };
            let consumer =
                self.add_consumer(Kind::Subscriber, queue.address, Arc::clone(&queue.name))?;
            self.wait(Wait::Consume { consumer, no_wait });
            self.ask(
                queue.address.shard,
                Request::Consume { queue: queue.address.id, consumer, subscription },
            );
            consumer
        };
        let tag: Box<[u8]> = match consumer_tag {
            [] => self.common.new_name("amq.ctag-").as_bytes().into(),
            tag => tag.into(),
        };
        self.channel.tags.insert(tag.clone(), key);
        let consumer = &mut self.common.consumers[key];
        (consumer.tag, consumer.no_ack, consumer.exclusive, consumer.arguments) =
            (tag, no_ack, exclusive, arguments);
        self.finish_if_answered()
    }

    pub fn finish_consume(&mut self, key: ConsumerKey, no_wait: bool, reply: Reply) -> Result<()> {
        let consumer = &self.common.consumers[key];
        match reply {
            Reply::Refused(error) => return Err(error),
            Reply::Gone(_) => return Err(self.no_queue(&consumer.queue_name)),
            _ if no_wait => {}
            _ => self.send(BasicConsumeOk { consumer_tag: &consumer.tag.clone() }),
        }
        Ok(())
    }

    pub fn cancel(&mut self, method: BasicCancel) -> Result<()> {
        let BasicCancel { consumer_tag, no_wait } = method;
        match self.channel.tags.remove(consumer_tag) {
            Some(key) => {
                self.wait(Wait::Cancel { consumer: key, no_wait });
                let Consumer { kind, queue, .. } = self.common.consumers[key];
                if kind == Kind::Subscriber {
                    self.ask(queue.shard, Request::Cancel { queue: queue.id, consumer: key });
                }
            }
            None => self.wait_to_send((!no_wait).then_some(BasicCancelOk { consumer_tag })),
        }
        self.finish_if_answered()
    }

    /// Ends all consumers of the channel, and has their queues take back what they hold.
    pub fn release_consumers(&mut self) {
        let mut by_queue: BTreeMap<QueueAddress, Vec<ConsumerKey>> = BTreeMap::new();
        for &key in &self.channel.consumers {
            let Consumer { kind, queue, .. } = self.common.consumers[key];
            if !matches!(kind, Kind::Requester { .. }) {
                by_queue.entry(queue).or_default().push(key);
            }
        }
        for (queue, consumers) in by_queue {
            self.ask(queue.shard, Request::Release { queue: queue.id, consumers });
        }
        while let Some(&key) = self.channel.consumers.first() {
            self.remove_consumer(key);
        }
    }

    pub fn finish_cancel(&mut self, key: ConsumerKey, no_wait: bool) {
        if !no_wait {
            self.send(BasicCancelOk { consumer_tag: &self.common.consumers[key].tag.clone() });
        }
        self.retire(key);
    }

    pub fn handle_queue_deleted(&mut self, key: ConsumerKey) {
        let tag = self.common.consumers[key].tag.clone();
        // Otherwise the client is cancelling it already.
        if self.channel.tags.get(&tag) == Some(&key) {
            self.channel.tags.remove(&tag);
            if self.connection.capabilities.cancel_notify {
                self.channel.cancel_notices.push(tag);
                self.send_cancel_notices();
            }
            self.retire(key);
        }
    }

    /// A channel that deletes the queue itself hears `delete-ok` first, as some clients need.
    pub fn send_cancel_notices(&mut self) {
        if !self.is_waiting_for(|wait| matches!(wait, Wait::Delete { .. })) {
            for tag in std::mem::take(&mut self.channel.cancel_notices) {
                self.send(BasicCancel { consumer_tag: &tag, no_wait: true });
            }
        }
    }

    pub fn get(&mut self, method: BasicGet) -> Result<()> {
        let queue = self.readable_queue(method.queue)?;
        let QueueAddress { shard, id } = queue.address;
        let getter = match self.channel.getters.get(&id) {
            Some(getter) => *getter,
            None => self.add_consumer(Kind::Getter, queue.address, Arc::clone(&queue.name))?,
        };
        self.channel.getters.insert(id, getter);
        let consumer = &mut self.common.consumers[getter];
        (consumer.is_active, consumer.no_ack) = (true, method.no_ack);
        self.wait(Wait::Get { getter });
        let (no_ack, held_bytes) = (method.no_ack, self.connection.holdings.unacked_bytes());
        self.ask(shard, Request::Get { queue: id, consumer: getter, no_ack, held_bytes });
        Ok(())
    }

    /// No more deliveries will come for the consumer.
    pub fn retire(&mut self, key: ConsumerKey) {
        let consumer = &mut self.common.consumers[key];
        consumer.is_active = false;
        if consumer.unacked_bytes == 0 {
            self.remove_consumer(key);
        }
    }

    pub fn remove_consumer(&mut self, key: ConsumerKey) {
        let consumer = self.common.consumers.remove(key).expect("one of this channel's");
        self.connection.consumer_count -= 1;
        self.connection.holdings.release(consumer.unacked_bytes);
        self.channel.consumers.remove(&key);
        match consumer.kind {
            Kind::Subscriber => self.end_turn_at_allowance(key),
            Kind::Getter => drop(self.channel.getters.remove(&consumer.queue.id)),
            Kind::Requester { .. } => self.channel.reply_consumer = None,
        }
    }
}

fn integer_priority(priority: &Value, queue: &impl std::fmt::Display) -> Result<i64> {
    priority.as_integer().ok_or_else(|| {
        let kind = priority.type_name();
        ReplyCode::PreconditionFailed.because(format!(
            "invalid arg 'x-priority' for {queue}: \"expected integer, got {kind}\""
        ))
    })
}

impl Sessions {
    /// Closes the channels of consumers whose user may no longer read their queue.
    pub(super) fn recheck_consumers(&mut self, around: &mut Surroundings) {
        let subscribers = self
            .common
            .consumers
            .iter()
            .filter(|(_, consumer)| consumer.kind == Kind::Subscriber && consumer.is_active);
        let subscribers: Vec<_> = subscribers
            .map(|(_, consumer)| (consumer.channel, Arc::clone(&consumer.queue_name)))
            .collect();
        for (channel, queue) in subscribers {
            self.with_channel(channel, around, |scope| {
                scope.check_access(Access::Read, Resource::Queue(&queue))
            });
        }
    }
}
