//! `basic.qos`: a limit for each consumer, and one that a channel's consumers share.
//!
//! Consumers that find the shared allowance used up wait in line here, and are resumed one at a
//! time. Resumed all at once, the nearest shard's queue would win every time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Sessions;
use super::channel::Scope;
use super::consume::Kind;
use crate::base::{ConnectionKey, ShardSet};
use crate::mail::{Allowance, ConsumerKey, Prefetch, Request, Surroundings, ToQueues};
use crate::wire::Result;
use crate::wire::method::{BasicQos, BasicQosOk};

#[derive(Default)]
pub struct Qos {
    pub each: Prefetch,
    pub shared: Prefetch,
    /// Once there is one, it counts every unacked delivery to the channel's subscribers.
    pub allowance: Option<Arc<Allowance>>,
    /// Whether the channel has sent a `basic.qos` of its own.
    is_own: bool,
    starved: VecDeque<(ConsumerKey, u32)>,
    resumed: Option<ConsumerKey>,
}

impl Qos {
    /// For a new channel.
    pub fn inherit(&mut self, shared: Option<Prefetch>) {
        if let Some(shared) = shared {
            self.shared = shared;
            self.allowance.get_or_insert_default().set_limit(shared);
        }
    }

    pub fn for_consumer(&self) -> (Prefetch, Option<Arc<Allowance>>) {
        (self.each, self.allowance.clone())
    }
}

impl Scope<'_> {
    pub fn set_qos(&mut self, method: BasicQos) -> Result<()> {
        let prefetch = Prefetch { count: method.prefetch_count, bytes: method.prefetch_size };
        let was_own = std::mem::replace(&mut self.channel.qos.is_own, true);
        let shards = if method.global {
            self.connection.shared_prefetch = Some(prefetch);
            self.connection.has_qos_to_spread = true;
            self.apply_qos(self.channel.qos.each, prefetch)
        } else {
            self.apply_qos(
                prefetch,
                if was_own { self.channel.qos.shared } else { Prefetch::default() },
            )
        };
        self.wait_to_send(Some(BasicQosOk {}));
        shards.for_each(|shard| self.ask(shard, Request::Barrier { durable: false }));
        self.finish_if_answered()
    }

    /// Returns the shards that were told.
    fn apply_qos(&mut self, each: Prefetch, shared: Prefetch) -> ShardSet {
        let (channel, consumers) = (&mut *self.channel, &self.common.consumers);
        (channel.qos.each, channel.qos.shared) = (each, shared);
        if channel.qos.allowance.is_none() && shared != Prefetch::default() {
            let allowance = channel.qos.allowance.insert(Arc::default());
            let uncommitted =
                channel.transaction.iter().flat_map(|transaction| &transaction.settlements);
            let held = channel.unacked.values().chain(uncommitted.map(|(_, unacked, _)| unacked));
            held.filter(|unacked| consumers[unacked.consumer].kind == Kind::Subscriber)
                .for_each(|unacked| allowance.take(unacked.body_bytes));
        }
        channel.qos.allowance.iter().for_each(|allowance| allowance.set_limit(shared));
        let mut shards = ShardSet::default();
        for &consumer in
            channel.consumers.iter().filter(|key| consumers[**key].kind == Kind::Subscriber)
        {
            let (queue, (prefetch, shared)) =
                (consumers[consumer].queue, channel.qos.for_consumer());
            self.post.to_queues(
                queue.shard,
                ToQueues::SetPrefetch { queue: queue.id, consumer, prefetch, shared },
            );
            shards.insert(queue.shard);
        }
        self.pass_allowance_on();
        shards
    }

    pub fn handle_starved(&mut self, key: ConsumerKey, body_bytes: u32) {
        self.channel.qos.starved.push_back((key, body_bytes));
        self.end_turn_at_allowance(key);
    }

    pub fn end_turn_at_allowance(&mut self, key: ConsumerKey) {
        self.channel.qos.resumed.take_if(|resumed| *resumed == key);
        self.pass_allowance_on();
    }

    #[inline]
    pub fn pass_allowance_on(&mut self) {
        let qos = &mut self.channel.qos;
        while let (Some(&(key, body_bytes)), None, Some(allowance)) =
            (qos.starved.front(), qos.resumed, &qos.allowance)
        {
            if let Some(consumer) =
                self.common.consumers.get(key).filter(|consumer| consumer.is_active)
            {
                if !allowance.has_room(body_bytes) {
                    return;
                }
                qos.resumed = Some(key);
                self.post.to_queues(
                    consumer.queue.shard,
                    ToQueues::Resume { queue: consumer.queue.id, consumer: key },
                );
            }
            qos.starved.pop_front();
        }
    }
}

impl Sessions {
    /// Gives a global `basic.qos` to the connection's channels that have set none.
    pub(super) fn spread_qos(&mut self, key: ConnectionKey, around: &mut Surroundings) {
        let connection = &self.connections[key];
        let shared = connection.shared_prefetch.unwrap_or_default();
        for channel in connection.channel_keys() {
            if let Some(mut scope) =
                self.scope(channel, around).filter(|scope| !scope.channel.qos.is_own)
            {
                scope.apply_qos(Prefetch::default(), shared);
            }
        }
    }
}
