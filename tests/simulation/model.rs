//! What the clients, taken together, know of each message. `checks` judges the broker by it.
//!
//! It learns only from what clients send and hear. Where a race leaves the outcome open, it
//! expects nothing. Events are ordered by *ticks*, which count them.

use std::collections::BTreeMap;

use crate::layout::{Place, Queue};
use crate::message::Message;

pub type Tick = u64;
/// A message, and the queue that it was routed to.
pub type CopyKey = (usize, Queue);

#[derive(Debug, Default)]
pub struct Copy {
    pub published: Tick,
    pub confirmed: Option<Tick>,
    pub is_refused: bool,
    /// Whether it is known to have reached its queue, once confirmed.
    pub is_routed: bool,
    /// Something happened that may have removed it.
    pub is_excused: bool,
    /// When it was known to be gone for good, and why.
    pub gone: Option<(Tick, &'static str)>,
    /// Acks that the broker has read, since it last could have forgotten them.
    pub acks: u32,
    pub may_repeat: bool,
    /// For its queue and for the dead-letter queue.
    pub sightings: [Sightings; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sightings {
    pub first: Option<Tick>,
    pub as_new: u32,
}

#[derive(Debug, Default)]
pub struct QueueFacts {
    /// Only churned queues may not.
    pub may_be_absent: bool,
    /// Purges and deletes: when one was last sent or ended, and how many are under way.
    pub cleared: Tick,
    pub clearings: u32,
    /// Channels that may hold its messages, and when the last one was added.
    pub readers: u32,
    pub read: Tick,
    /// When a delivery may last have been made that no client saw.
    pub blinded: Tick,
}

/// A purge or a delete, between its request and its end.
#[derive(Clone, Copy, Debug)]
pub struct Clearing {
    pub queue: Queue,
    pub deletes: bool,
    sent: Tick,
    had_readers: bool,
}

#[derive(Default)]
pub struct Model {
    now: Tick,
    /// When the broker's process started.
    pub started: Tick,
    pub messages: Vec<Message>,
    pub copies: BTreeMap<CopyKey, Copy>,
    pub queues: BTreeMap<Queue, QueueFacts>,
    /// Messages that their queue would drop if they came again.
    pub duplicable: Vec<usize>,
}

impl Model {
    pub fn tick(&mut self) -> Tick {
        self.now += 1;
        self.now
    }

    pub fn facts(&mut self, queue: Queue) -> &mut QueueFacts {
        let may_be_absent = queue.place().is_churned();
        self.queues
            .entry(queue)
            .or_insert_with(|| QueueFacts { may_be_absent, ..Default::default() })
    }

    pub fn copy(&mut self, key: CopyKey) -> &mut Copy {
        self.copies.get_mut(&key).unwrap()
    }

    pub fn copies_of(&mut self, id: usize) -> impl Iterator<Item = &mut Copy> {
        self.copies.range_mut((id, Queue::Plain)..(id + 1, Queue::Plain)).map(|(_, copy)| copy)
    }

    /// A transaction's messages are routed some time before its commit publishes them.
    pub fn publish(&mut self, id: usize, was_routed_earlier: bool) {
        let (published, message) = (self.tick(), self.messages[id].clone());
        for queue in message.queues() {
            let facts = self.facts(queue);
            let is_bound =
                message.queue.is_some() && !was_routed_earlier || !queue.place().is_churned();
            let is_routed = is_bound && !facts.may_be_absent && queue != Queue::AutoDeleted;
            let is_excused = !is_routed || facts.clearings > 0 || queue == Queue::Careless;
            let copy = Copy { published, is_routed, is_excused, ..Copy::default() };
            self.copies.entry((id, queue)).or_insert(copy);
        }
        self.duplicable.extend(message.queue.is_some_and(Queue::deduplicates).then_some(id));
    }

    pub fn confirm(&mut self, id: usize) {
        let now = self.tick();
        self.copies_of(id).for_each(|copy| copy.confirmed = copy.confirmed.or(Some(now)));
    }

    /// An ack was in a transaction that has been committed.
    pub fn commit_ack(&mut self, place: Place, id: usize) {
        let now = self.tick();
        let copy = self.copy((id, place.queue));
        // A forwarded message's source is settled a little later, and not by the commit.
        let is_forwarded = place.is_dead
            || matches!(place.queue, Queue::Retrying | Queue::Delayed | Queue::Filtered);
        if !copy.may_repeat && !is_forwarded {
            copy.gone = Some((now, "acked in a transaction"));
        }
    }

    /// The broker has had the time to sync every ack that it has read.
    pub fn note_synced(&mut self) {
        let now = self.tick();
        for copy in self.copies.values_mut().filter(|copy| copy.acks > 0 && !copy.may_repeat) {
            copy.gone.get_or_insert((now, "acked and synced"));
        }
    }

    pub fn begin_clearing(&mut self, queue: Queue, deletes: bool) -> Clearing {
        let sent = self.tick();
        self.copies_in(queue).for_each(|copy| copy.is_excused = true);
        let facts = self.facts(queue);
        facts.clearings += 1;
        facts.cleared = sent;
        facts.may_be_absent |= deletes;
        Clearing { queue, deletes, sent, had_readers: facts.readers > 0 }
    }

    pub fn end_clearing(&mut self, clearing: Clearing, has_succeeded: bool) {
        let Clearing { queue, deletes, sent, had_readers } = clearing;
        let now = self.tick();
        let facts = self.facts(queue);
        facts.clearings -= 1;
        facts.cleared = now;
        // A purge spares what is unacked.
        if has_succeeded && (deletes || !had_readers && facts.read < sent) {
            let was_there =
                |copy: &&mut Copy| copy.is_routed && copy.confirmed.is_some_and(|at| at < sent);
            for copy in self.copies_in(queue).filter(was_there) {
                copy.gone.get_or_insert((now, if deletes { "deleted" } else { "purged" }));
            }
        }
    }

    pub fn note_declared(&mut self, queue: Queue, sent: Tick) {
        let facts = self.facts(queue);
        facts.may_be_absent &= facts.clearings > 0 || facts.cleared > sent;
    }

    pub fn note_blinded(&mut self, queue: Queue) {
        self.facts(queue).blinded = self.tick();
    }

    pub fn note_restart(&mut self, was_clean: bool) {
        self.started = self.tick();
        self.facts(Queue::ChurnedTransient).may_be_absent = true;
        for (&(id, queue), copy) in &mut self.copies {
            let is_stored =
                queue.is_durable() && (self.messages[id].is_persistent || queue == Queue::Quorum);
            if !is_stored {
                copy.is_excused = true;
                copy.gone.get_or_insert((self.started, "transient"));
            } else if !was_clean && copy.gone.is_none() {
                copy.acks = 0;
                copy.may_repeat |= queue.forwards();
            }
        }
    }

    /// A damaged record may have been the one that settled any message.
    pub fn forget_settlements(&mut self) {
        for copy in self.copies.values_mut() {
            (copy.gone, copy.may_repeat) = (None, true);
        }
    }

    fn copies_in(&mut self, wanted: Queue) -> impl Iterator<Item = &mut Copy> {
        self.copies.iter_mut().filter(move |((_, queue), _)| *queue == wanted).map(|(_, copy)| copy)
    }
}
