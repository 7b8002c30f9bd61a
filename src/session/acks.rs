//! Acknowledgements: from a channel's delivery tags to its queues' tickets.

use std::collections::BTreeMap;

use super::channel::Scope;
use super::consume::Kind;
use super::wait::Wait;
use crate::base::{QueueAddress, ShardSet};
use crate::mail::{ConsumerKey, Outcome, Request, ToQueues};
use crate::wire::{ReplyCode, Result};

#[derive(Clone, Copy)]
pub struct Unacked {
    pub consumer: ConsumerKey,
    pub ticket: u64,
    pub body_bytes: u32,
    /// Of the whole message.
    pub bytes: u32,
}

impl Scope<'_> {
    #[inline(always)]
    pub fn settle(&mut self, tag: u64, multiple: bool, outcome: Outcome) -> Result<()> {
        let unknown =
            || ReplyCode::PreconditionFailed.because(format!("unknown delivery tag {tag}"));
        if !multiple {
            let unacked = self.channel.unacked.remove(tag).ok_or_else(unknown)?;
            self.settle_one(tag, unacked, outcome);
        } else if tag == 0 || self.channel.unacked.contains(tag) {
            let is_requeue = outcome.is_requeue() && self.channel.transaction.is_none();
            let mut requeued = Vec::new();
            while self.channel.unacked.first().is_some_and(|(first, _)| tag == 0 || first <= tag) {
                let (first, unacked) = self.channel.unacked.pop_first().expect("there is a first");
                if is_requeue {
                    requeued.push((unacked, outcome));
                } else {
                    self.settle_one(first, unacked, outcome);
                }
            }
            if is_requeue {
                self.requeue_together(requeued);
            }
        } else {
            return Err(unknown());
        }
        self.pass_allowance_on();
        Ok(())
    }

    #[inline(always)]
    fn settle_one(&mut self, tag: u64, unacked: Unacked, outcome: Outcome) {
        match &mut self.channel.transaction {
            Some(transaction) => transaction.settlements.push((tag, unacked, outcome)),
            None => self.tell_queue(unacked, outcome),
        }
    }

    #[inline(always)]
    pub fn tell_queue(&mut self, unacked: Unacked, outcome: Outcome) {
        let queue = self.common.consumers[unacked.consumer].queue;
        self.post.settle(queue, unacked.consumer, unacked.ticket, outcome);
        self.let_go(unacked);
    }

    pub fn requeue_together(&mut self, requeued: Vec<(Unacked, Outcome)>) {
        let mut by_queue: BTreeMap<QueueAddress, Vec<_>> = BTreeMap::new();
        for &(Unacked { consumer, ticket, .. }, outcome) in &requeued {
            let queue = self.common.consumers[consumer].queue;
            by_queue.entry(queue).or_default().push((consumer, ticket, outcome));
        }
        for (queue, tickets) in by_queue {
            self.post.to_queues(
                queue.shard,
                ToQueues::Requeue { queue: queue.id, tickets: tickets.into() },
            );
        }
        requeued.into_iter().for_each(|(unacked, _)| self.let_go(unacked));
    }

    #[inline(always)]
    fn let_go(&mut self, unacked: Unacked) {
        let consumer = &mut self.common.consumers[unacked.consumer];
        if let Some(allowance) =
            self.channel.qos.allowance.as_ref().filter(|_| consumer.kind == Kind::Subscriber)
        {
            allowance.give_back(unacked.body_bytes);
        }
        consumer.unacked_bytes -= unacked.bytes as usize;
        self.connection.holdings.release(unacked.bytes as usize);
        if consumer.unacked_bytes == 0 && !consumer.is_active {
            self.channel.touched.insert(consumer.queue.shard);
            self.remove_consumer(unacked.consumer);
        }
    }

    pub fn recover(&mut self, requeue: bool, answer: bool) -> Result<()> {
        if !requeue {
            return Err(ReplyCode::NotImplemented.because("requeue=false"));
        }
        let (mut shards, mut requeued) = (ShardSet::default(), Vec::new());
        while let Some((_, unacked)) = self.channel.unacked.pop_first() {
            shards.insert(self.common.consumers[unacked.consumer].queue.shard);
            requeued.push((unacked, Outcome::Returned));
        }
        self.requeue_together(requeued);
        self.pass_allowance_on();
        self.wait(if answer { Wait::Recover } else { Wait::Send(Vec::new()) });
        shards.for_each(|shard| self.ask(shard, Request::Barrier { durable: false }));
        self.finish_if_answered()
    }
}
