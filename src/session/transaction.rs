//! Transactions. A commit makes its publishes durable first and its acks second, so that a crash
//! between the two repeats work rather than lose it.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::acks::Unacked;
use super::channel::Scope;
use super::publish::{Destination, RouteCache};
use super::wait::Wait;
use crate::base::limits::TRANSACTION_OPERATIONS;
use crate::base::{QueueAddress, ShardSet};
use crate::mail::{Outcome, Request};
use crate::message::{Draft, Envelope, Message};
use crate::wire::method::{TxCommitOk, TxRollbackOk, TxSelectOk};
use crate::wire::{ReplyCode, Result};

/// The census is told of a transaction's bytes in steps of this size.
const STEP_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Transaction {
    publishes: VecDeque<Publish>,
    pub settlements: Vec<(u64, Unacked, Outcome)>,
    bytes: usize,
    counted_bytes: usize,
    /// A queue refused one of the publishes.
    pub is_partial: bool,
}

struct Publish {
    message: Message,
    destination: Destination,
    queues: SmallVec<[QueueAddress; 1]>,
    mandatory: bool,
}

impl Transaction {
    pub fn operations(&self) -> usize {
        self.publishes.len() + self.settlements.len()
    }
}

impl Scope<'_> {
    pub fn select_transactions(&mut self) -> Result<()> {
        if self.channel.transaction.is_none() && self.channel.confirms.is_some() {
            return Err(
                ReplyCode::PreconditionFailed.because("cannot switch from confirm to tx mode")
            );
        }
        self.channel.transaction.get_or_insert_default();
        self.channel.confirms.get_or_insert_default();
        self.send(TxSelectOk {});
        Ok(())
    }

    fn transaction(&mut self) -> Result<&mut Transaction> {
        let not_selected = || ReplyCode::PreconditionFailed.because("channel is not transactional");
        self.channel.transaction.as_deref_mut().ok_or_else(not_selected)
    }

    pub fn publish_in_transaction(
        &mut self,
        message: Message,
        destination: Destination,
        mandatory: bool,
    ) -> Result<()> {
        let queues = self.channel.route.queues.clone();
        let transaction = self.transaction()?;
        if transaction.operations() >= TRANSACTION_OPERATIONS {
            let reason = format!(
                "a transaction holds at most {TRANSACTION_OPERATIONS} publishes and acknowledgements"
            );
            return Err(ReplyCode::PreconditionFailed.because(reason));
        }
        transaction.bytes +=
            message.view().size() + size_of::<Publish>() + size_of_val(&queues[..]);
        transaction.publishes.push_back(Publish { message, destination, queues, mandatory });
        let uncounted = transaction.bytes - transaction.counted_bytes;
        if uncounted < STEP_BYTES {
            return Ok(());
        }
        transaction.counted_bytes = transaction.bytes;
        self.add_unfinished(uncounted)
    }

    pub fn commit(&mut self) -> Result<()> {
        self.transaction()?;
        self.wait(Wait::Publishes);
        self.continue_commit()
    }

    /// Sends the publishes as credit allows, and the acks once those are confirmed.
    pub fn continue_commit(&mut self) -> Result<()> {
        if !self.is_waiting_for(|wait| matches!(wait, Wait::Publishes)) {
            return Ok(());
        }
        while !self.transaction()?.publishes.is_empty()
            && !self.stalls()
            && let Some(Publish { message, destination, queues, mandatory }) =
                self.transaction()?.publishes.pop_front()
        {
            self.channel.route = RouteCache::holding(queues);
            // A time to live, or a delay, runs from the commit.
            let envelope = Envelope { published_at: self.now, ..message.view().envelope() };
            self.send_message(
                Draft { envelope, body: message.view().body() },
                destination,
                mandatory,
            );
        }
        let is_unconfirmed =
            self.channel.confirms.as_ref().is_some_and(|confirms| !confirms.pending.is_empty());
        if is_unconfirmed || !self.transaction()?.publishes.is_empty() {
            return Ok(());
        }
        self.channel.waiting = None;
        let Transaction { settlements, is_partial, .. } = self.take_transaction()?;
        let (mut shards, mut requeued) = (ShardSet::default(), Vec::new());
        for (_, unacked, outcome) in settlements {
            shards.insert(self.common.consumers[unacked.consumer].queue.shard);
            if outcome.is_requeue() {
                requeued.push((unacked, outcome));
                continue;
            }
            if !requeued.is_empty() {
                self.requeue_together(std::mem::take(&mut requeued));
            }
            self.tell_queue(unacked, outcome);
        }
        self.requeue_together(requeued);
        self.pass_allowance_on();
        if is_partial {
            return Err(ReplyCode::PreconditionFailed.because("partial tx completion"));
        }
        self.wait_to_send(Some(TxCommitOk {}));
        shards.for_each(|shard| self.ask(shard, Request::Barrier { durable: true }));
        self.finish_if_answered()
    }

    pub fn roll_back(&mut self) -> Result<()> {
        let settlements = self.take_transaction()?.settlements;
        let mut unacked: Vec<_> =
            settlements.into_iter().map(|(tag, unacked, _)| (tag, unacked)).collect();
        unacked.sort_by_key(|(tag, _)| *tag);
        self.channel.unacked.merge(unacked);
        self.send(TxRollbackOk {});
        Ok(())
    }

    /// Ends the current transaction, and so begins the next.
    pub fn take_transaction(&mut self) -> Result<Transaction> {
        let transaction = std::mem::take(self.transaction()?);
        self.remove_unfinished(transaction.counted_bytes);
        Ok(transaction)
    }
}
