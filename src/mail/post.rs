//! A node's outgoing mail: one growing batch per receiver, handed over at the end of a turn.
//!
//! A batch that finds its ring full stays here and grows. Credit bounds the publishes in it,
//! consumers' windows bound the deliveries, and all else answers something.
//!
//! A run of publishes, deliveries, acks or confirms that differ only in their number takes one
//! letter, so that its receiver finds the queue or the consumer once.

use super::{
    Batch, ConsumerKey, Creditor, Delivery, Laggards, Letter, LocalBatch, Outcome, Publisher,
    Receipt, ToControl, ToQueues, ToSessions,
};
use crate::base::{QueueAddress, ShardId, ShardSet};
use crate::message::{Holder, LocalParcels, Packable, Parcel, SHARED_BYTES};

/// What a queue costs a publish in credit, beside the message itself.
const CREDIT_PER_QUEUE: usize = 64;

pub struct Post {
    me: ShardId,
    /// By receiver, this node included.
    batches: Vec<Batch>,
    local_parcels: LocalParcels,
    /// The other nodes whose batch is not empty.
    addressed: Vec<ShardId>,
    /// Credit that publishes have used since the last `request_credit`, by shard.
    spent: Vec<u32>,
    spent_on: ShardSet,
    /// Of the last round that this shard applied.
    pub laggards: Laggards,
}

impl Post {
    pub fn new(me: ShardId, shards: usize) -> Self {
        Self {
            me,
            batches: (0..=shards).map(|_| Batch::default()).collect(),
            local_parcels: LocalParcels::default(),
            addressed: Vec::new(),
            spent: vec![0; shards],
            spent_on: ShardSet::default(),
            laggards: Laggards::default(),
        }
    }

    pub fn me(&self) -> ShardId {
        self.me
    }

    pub fn shards(&self) -> usize {
        self.spent.len()
    }

    pub fn control(&self) -> ShardId {
        ShardId(self.shards() as u16)
    }

    #[inline(always)]
    pub fn send(&mut self, to: ShardId, letter: Letter) {
        let letters = &mut self.batches[to.index()].letters;
        if letters.is_empty() && to != self.me {
            self.addressed.push(to);
        }
        letters.push(letter);
    }

    #[inline(always)]
    pub fn to_queues(&mut self, to: ShardId, letter: ToQueues) {
        self.send(to, Letter::Queues(letter));
    }

    #[inline(always)]
    pub fn to_sessions(&mut self, to: ShardId, letter: ToSessions) {
        self.send(to, Letter::Sessions(letter));
    }

    pub fn to_control(&mut self, letter: ToControl) {
        self.send(self.control(), Letter::Control(Box::new(letter)));
    }

    /// Encloses a message in the letter just sent.
    #[inline(always)]
    pub fn enclose(&mut self, to: ShardId, message: impl Packable) {
        let parcels = &mut self.batches[to.index()].parcels;
        if to == self.me {
            parcels.push_local(message, &mut self.local_parcels);
        } else {
            parcels.push(message);
        }
    }

    /// Sends a message once to each shard with any of the sorted `queues`.
    /// Returns how many shards that is, and the credit it used.
    #[inline(always)]
    pub fn publish(
        &mut self,
        queues: &[QueueAddress],
        message: impl Packable,
        receipt: Option<Receipt>,
    ) -> (u16, usize) {
        match queues {
            [_] => (1, self.publish_to_shard(queues, message, receipt)),
            // Or else each shard would get a copy of its own.
            _ if message.size() >= SHARED_BYTES && matches!(message.holder(), Holder::Nobody) => {
                self.publish_to_shards(queues, message.keep().lend(), receipt)
            }
            _ => self.publish_to_shards(queues, message, receipt),
        }
    }

    #[inline(never)]
    fn publish_to_shards(
        &mut self,
        queues: &[QueueAddress],
        message: impl Packable,
        receipt: Option<Receipt>,
    ) -> (u16, usize) {
        let by_shard = queues.chunk_by(|one, other| one.shard == other.shard);
        by_shard.fold((0, 0), |(shards, credit), neighbours| {
            (shards + 1, credit + self.publish_to_shard(neighbours, message, receipt))
        })
    }

    #[inline(always)]
    fn publish_to_shard(
        &mut self,
        neighbours: &[QueueAddress],
        message: impl Packable,
        next: Option<Receipt>,
    ) -> usize {
        let (shard, ids) = (neighbours[0].shard, neighbours.iter().map(|queue| queue.id));
        let batch = &mut self.batches[shard.index()];
        if let Some(Letter::Queues(ToQueues::Publish { queues, messages, receipt })) =
            batch.letters.last_mut()
            && *queues as usize == ids.len()
            && ids.clone().rev().zip(batch.queues.iter().rev()).all(|(id, last)| id == *last)
            && receipt.map(|receipt| receipt.later(*messages)) == next
        {
            *messages += 1;
        } else {
            let letter = ToQueues::Publish { queues: ids.len() as u32, messages: 1, receipt: next };
            batch.queues.extend(ids);
            self.to_queues(shard, letter);
        }
        self.enclose(shard, message);
        self.spend(shard, message.size(), neighbours.len())
    }

    #[inline(always)]
    pub fn deliver(&mut self, to: ShardId, next: Delivery, message: Parcel) {
        if let Some(Letter::Sessions(ToSessions::Deliver { first, messages })) =
            self.batches[to.index()].letters.last_mut()
            && next == (Delivery { ticket: first.ticket + u64::from(*messages), ..*first })
        {
            *messages += 1;
        } else {
            self.to_sessions(to, ToSessions::Deliver { first: next, messages: 1 });
        }
        self.enclose(to, message);
    }

    /// Uses credit for a message that goes to this many queues of a shard, and returns how much.
    #[inline(always)]
    pub fn spend(&mut self, shard: ShardId, size: usize, queues: usize) -> usize {
        let spent = &mut self.spent[shard.index()];
        if *spent == 0 {
            self.spent_on.insert(shard);
        }
        let cost = (size + CREDIT_PER_QUEUE * queues).min((u32::MAX - *spent) as usize);
        *spent += cost as u32;
        cost
    }

    /// Asks back the credit used since the last call, and returns the shards asked. A publisher
    /// must call it before another one publishes.
    #[inline(always)]
    pub fn request_credit(&mut self, creditor: Creditor) -> ShardSet {
        let shards = std::mem::take(&mut self.spent_on);
        for shard in shards {
            let bytes = std::mem::take(&mut self.spent[shard.index()]);
            self.to_queues(shard, ToQueues::Credit { creditor, bytes });
        }
        shards
    }

    #[inline(always)]
    pub fn settle(
        &mut self,
        address: QueueAddress,
        key: ConsumerKey,
        ticket: u64,
        verdict: Outcome,
    ) {
        match self.batches[address.shard.index()].letters.last_mut() {
            Some(Letter::Queues(ToQueues::Settle {
                consumer,
                first_ticket,
                count,
                outcome,
                ..
            })) if *consumer == key
                && *first_ticket + u64::from(*count) == ticket
                && *outcome == verdict =>
            {
                *count += 1;
            }
            _ => {
                let settle = ToQueues::Settle {
                    queue: address.id,
                    consumer: key,
                    first_ticket: ticket,
                    count: 1,
                    outcome: verdict,
                };
                self.to_queues(address.shard, settle);
            }
        }
    }

    /// Confirms `amount` publishes from the receipt's number on.
    #[inline(always)]
    pub fn confirm(
        &mut self,
        to: ShardId,
        Receipt { publisher, number }: Receipt,
        amount: u32,
        verdict: bool,
    ) {
        let batch = &mut self.batches[to.index()];
        let last = match batch.letters.get_mut(batch.last_confirm) {
            Some(Letter::Sessions(ToSessions::Confirm { channel, first, count, accepted }))
                if publisher == Publisher::Channel(*channel) && *accepted == verdict =>
            {
                Some((first, count))
            }
            Some(Letter::Queues(ToQueues::Confirm { first, count }))
                if publisher == Publisher::Queues =>
            {
                Some((first, count))
            }
            _ => None,
        };
        if let Some((first, count)) = last
            && *first + u64::from(*count) == number
        {
            *count += amount;
            return;
        }
        batch.last_confirm = batch.letters.len();
        let (first, count) = (number, amount);
        match publisher {
            Publisher::Channel(channel) => self
                .to_sessions(to, ToSessions::Confirm { channel, first, count, accepted: verdict }),
            Publisher::Queues => self.to_queues(to, ToQueues::Confirm { first, count }),
        }
    }

    pub fn has_local_mail(&self) -> bool {
        !self.batches[self.me.index()].letters.is_empty()
    }

    /// Swaps this node's mail to itself with an empty batch.
    pub fn take_local(&mut self, empty: &mut LocalBatch) {
        std::mem::swap(&mut empty.batch, &mut self.batches[self.me.index()]);
        std::mem::swap(&mut empty.parcels, &mut self.local_parcels);
    }

    /// Offers each waiting batch to `carry`, which swaps it for an empty one and returns true,
    /// or leaves it for a later turn. Returns whether any was left.
    pub fn dispatch(&mut self, mut carry: impl FnMut(ShardId, &mut Batch) -> bool) -> bool {
        self.addressed.retain(|&to| !carry(to, &mut self.batches[to.index()]));
        !self.addressed.is_empty()
    }
}
