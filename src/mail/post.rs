//! A node's outgoing mail: one growing batch per receiver, handed over at the end of a turn.
//!
//! A batch that finds its ring full stays here and grows. Credit bounds the publishes in it,
//! consumers' windows bound the deliveries, and all else answers something.

use std::vec::Drain;

use super::{
    ConsumerKey, Laggards, Letter, Outcome, Publisher, Receipt, ToControl, ToQueues, ToSessions,
};
use crate::base::{QueueAddress, QueueId, ShardId, ShardSet};
use crate::message::{Message, Parcel, Parcels};

/// What a queue costs a publish in credit, beside the message itself.
const CREDIT_PER_QUEUE: usize = 64;
const KEPT_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Batch {
    letters: Vec<Letter>,
    queues: Vec<QueueId>,
    parcels: Parcels,
    /// Where the latest confirm is among the letters, so that the next can extend it.
    last_confirm: usize,
}

/// A shard's mail to itself, which holds on to messages rather than copy them.
#[derive(Debug, Default)]
pub struct LocalBatch {
    batch: Batch,
    messages: Vec<Message>,
}

/// What the letters of a batch enclose, to be taken in the letters' order.
pub struct Enclosures<'b> {
    queues: &'b [QueueId],
    parcels: &'b mut Parcels,
    messages: Option<Drain<'b, Message>>,
}

impl Batch {
    pub fn open(&mut self) -> (Drain<'_, Letter>, Enclosures<'_>) {
        (
            self.letters.drain(..),
            Enclosures { queues: &self.queues, parcels: &mut self.parcels, messages: None },
        )
    }

    /// About how much memory the letters take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.letters[..]) + size_of_val(&self.queues[..]) + self.parcels.copied_bytes()
    }

    /// Readies an opened batch to be filled again.
    pub fn clear(&mut self) {
        if self.letters.capacity() * size_of::<Letter>() + self.bytes() > KEPT_BYTES {
            *self = Self::default();
        }
        self.queues.clear();
        self.parcels.clear();
    }
}

impl LocalBatch {
    pub fn open(&mut self) -> (Drain<'_, Letter>, Enclosures<'_>) {
        let (letters, enclosures) = self.batch.open();
        (letters, Enclosures { messages: Some(self.messages.drain(..)), ..enclosures })
    }
}

impl<'b> Enclosures<'b> {
    #[inline(always)]
    pub fn queues(&mut self, count: u32) -> &'b [QueueId] {
        self.queues.split_off(..count as usize).expect("the letter encloses its queues")
    }

    #[inline(always)]
    pub fn message(&mut self) -> Parcel<'_> {
        match &mut self.messages {
            Some(messages) => messages.next().map(Parcel::Owned),
            None => self.parcels.pop(),
        }
        .expect("the letter encloses a message")
    }
}

pub struct Post {
    me: ShardId,
    /// By receiver, this node included.
    batches: Vec<Batch>,
    local_messages: Vec<Message>,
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
            local_messages: Vec::new(),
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
    pub fn enclose(&mut self, to: ShardId, message: Message) {
        if to == self.me {
            self.local_messages.push(message);
        } else {
            self.batches[to.index()].parcels.push(&message);
        }
    }

    /// Sends a message once to each shard with any of the sorted `queues`.
    /// Returns how many shards that is, and the credit it used.
    #[inline(always)]
    pub fn publish(
        &mut self,
        queues: &[QueueAddress],
        message: &Message,
        receipt: Option<Receipt>,
    ) -> (u16, usize) {
        let (mut shards, mut credit) = (0, 0);
        for neighbours in queues.chunk_by(|one, other| one.shard == other.shard) {
            let shard = neighbours[0].shard;
            self.to_queues(shard, ToQueues::Publish { queues: neighbours.len() as u32, receipt });
            self.batches[shard.index()].queues.extend(neighbours.iter().map(|queue| queue.id));
            self.enclose(shard, message.clone());
            credit += self.spend(shard, message.view().size(), neighbours.len());
            shards += 1;
        }
        (shards, credit)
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
    pub fn request_credit(&mut self, creditor: super::Creditor) -> ShardSet {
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

    /// Swaps this node's mail to itself with a batch that has been read.
    pub fn take_local(&mut self, read: &mut LocalBatch) {
        read.batch.clear();
        std::mem::swap(&mut read.batch, &mut self.batches[self.me.index()]);
        std::mem::swap(&mut read.messages, &mut self.local_messages);
    }

    /// Offers each waiting batch to `carry`, which swaps it for an empty one and returns true,
    /// or leaves it for a later turn. Returns whether any was left.
    pub fn dispatch(&mut self, mut carry: impl FnMut(ShardId, &mut Batch) -> bool) -> bool {
        self.addressed.retain(|&to| !carry(to, &mut self.batches[to.index()]));
        !self.addressed.is_empty()
    }
}
