//! What the queues of a shard share: the logs, memory, timers, and the credit owed to publishers.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::Agenda;
use super::answers::{Answer, Answers, Asker, Sender};
use super::entry::{Entry, Stored, fingerprint};
use super::forwarder::Forwarder;
use super::memory::Memory;
use super::report::QueueCounters;
use crate::base::{QueueId, ShardId, Time};
use crate::latency::{Histogram, Recorder, new_histogram};
use crate::mail::{Creditor, Post, Reply, Surroundings, ToQueues, ToSessions};
use crate::message::Parcel;
use crate::store::{LaneKey, Log, Note, Store, Target};
use crate::topology::{QueueSettings, Topology};

pub struct Services {
    pub durable: Store,
    pub spill: Store,
    pub memory: Memory,
    pub agenda: Agenda,
    pub forwarder: Forwarder,
    pub answers: Answers,
    pub is_stopping: bool,
    /// What the publishes since the last request for credit have added to.
    pub strain: Strain,
    withheld: Vec<Withheld>,
    pub targets: Vec<Target>,
    /// Over all queues, the deleted ones too.
    pub totals: QueueCounters,
    pub delivery_to_ack: Recorder,
    pub sync: Histogram,
    pub sync_batch_bytes: Histogram,
}

/// Publishers wait only for the resources that they use, so a slow disk leaves transient traffic
/// alone, and full memory leaves alone whoever's consumers keep up.
#[derive(Clone, Copy, Default)]
pub struct Strain {
    pub log: bool,
    pub memory: bool,
    pub forwarder: bool,
}

struct Withheld {
    shard: ShardId,
    creditor: Creditor,
    bytes: u32,
    strain: Strain,
}

/// The services together with the shard's surroundings.
pub struct Context<'a> {
    services: &'a mut Services,
    pub post: &'a mut Post,
    pub topology: &'a Topology,
    pub now: Time,
}

impl Deref for Context<'_> {
    type Target = Services;

    fn deref(&self) -> &Services {
        self.services
    }
}

impl DerefMut for Context<'_> {
    fn deref_mut(&mut self) -> &mut Services {
        self.services
    }
}

impl Services {
    pub fn new(durable: Store, spill: Store, memory_bytes: usize) -> Self {
        Self {
            durable,
            spill,
            memory: Memory::new(memory_bytes),
            agenda: Agenda::default(),
            forwarder: Forwarder::new(memory_bytes),
            answers: Answers::default(),
            is_stopping: false,
            strain: Strain::default(),
            withheld: Vec::new(),
            targets: Vec::new(),
            totals: QueueCounters::default(),
            delivery_to_ack: Recorder::default(),
            sync: new_histogram(),
            sync_batch_bytes: new_histogram(),
        }
    }

    #[inline]
    pub fn lend<'a>(&'a mut self, around: &'a mut Surroundings) -> Context<'a> {
        Context { services: self, post: around.post, topology: around.topology, now: around.now }
    }

    #[inline]
    pub fn log(&mut self, log: Log) -> &mut Store {
        match log {
            Log::Durable => &mut self.durable,
            Log::Spill => &mut self.spill,
        }
    }

    /// Takes an entry out of RAM, and returns what is left of it in a log.
    #[inline(always)]
    pub fn unload(&mut self, queue: QueueId, entry: Entry<Parcel>) -> Option<Stored> {
        self.memory.used_bytes -= entry.footprint();
        entry.stored(queue, entry.message.view.size())
    }

    /// Appends the entry to the spill log, noting what is needed even if the message gets damaged.
    pub fn spill_entry(
        &mut self,
        lane: LaneKey,
        sequence: u64,
        entry: &Entry,
        settings: &QueueSettings,
    ) {
        let message = entry.message.view();
        let fingerprint = fingerprint(message, settings).unwrap_or(0);
        let note = Note { deliveries: entry.deliveries, fingerprint, ..Note::default() };
        let note = (note != Note::default()).then_some(note);
        self.spill.append(&[Target { lane, sequence, note }], message);
    }

    #[inline(always)]
    pub fn settle(&mut self, stored: Option<Stored>) {
        if let Some(Stored { log, lane, sequence, size }) = stored {
            self.log(log).settle(lane, sequence, size);
        }
    }

    #[inline]
    pub fn load_bytes(&self) -> usize {
        self.memory.load_bytes(self.durable.loads_in_flight() + self.spill.loads_in_flight())
    }

    pub fn should_evict(&self) -> bool {
        self.memory.wants_relief() && !self.spill.is_congested()
    }

    /// Unfinished queues are mostly dead-lettering, so they wait for the forwarder.
    pub fn next_unfinished(&mut self) -> Option<QueueId> {
        self.agenda.unfinished.pop_front_if(|_| !self.forwarder.is_congested())
    }

    pub fn has_work(&self) -> bool {
        self.should_evict()
            || self.forwarder.has_finished()
            || !self.agenda.unfinished.is_empty() && !self.forwarder.is_congested()
    }

    /// Gives the answer once all that the log has been given so far is durable.
    #[inline]
    pub fn answer_when_synced(&mut self, answer: Answer, post: &mut Post) {
        let watermark = self.durable.barrier();
        if watermark <= self.durable.durable() {
            self.answer(answer, post);
        } else {
            self.answers.push(watermark, answer);
        }
    }

    #[inline]
    pub fn answer(&mut self, answer: Answer, post: &mut Post) {
        match answer {
            Answer::Confirm { sender: (shard, receipt), count, accepted } => {
                post.confirm(shard, receipt, count, accepted)
            }
            Answer::Reply((shard, channel), reply) => {
                post.to_sessions(shard, ToSessions::Reply { channel, reply: Box::new(reply) })
            }
            Answer::Settle(stored) => self.settle(Some(stored)),
        }
    }

    pub fn finish_sync(&mut self, took: Duration, bytes: usize, post: &mut Post) {
        self.sync.saturating_record(took.as_nanos() as u64);
        self.sync_batch_bytes.saturating_record(bytes as u64);
        while let Some(answer) = self.answers.pop_due(self.durable.durable()) {
            self.answer(answer, post);
        }
    }

    pub fn return_credit(
        &mut self,
        shard: ShardId,
        creditor: Creditor,
        bytes: u32,
        post: &mut Post,
    ) {
        let mut strain = std::mem::take(&mut self.strain);
        // Forwarders that waited for each other would never go on.
        strain.forwarder &= matches!(creditor, Creditor::Connection(_));
        self.pay_or_withhold(Withheld { shard, creditor, bytes, strain }, post);
    }

    pub fn release_credit(&mut self, post: &mut Post) {
        for credit in std::mem::take(&mut self.withheld) {
            self.pay_or_withhold(credit, post);
        }
    }

    fn pay_or_withhold(&mut self, credit: Withheld, post: &mut Post) {
        let Withheld { shard, creditor, bytes, strain } = credit;
        if strain.log && self.durable.is_congested()
            || strain.memory && self.memory.is_overrun()
            || strain.forwarder && self.forwarder.is_congested()
        {
            return self.withheld.push(credit);
        }
        match creditor {
            Creditor::Connection(connection) => {
                post.to_sessions(shard, ToSessions::CreditReturned { connection, bytes })
            }
            Creditor::Queues => post.to_queues(shard, ToQueues::CreditReturned { bytes }),
        }
    }
}

impl Context<'_> {
    #[inline]
    pub fn answer(&mut self, answer: Answer, needs_sync: bool) {
        if needs_sync {
            self.services.answer_when_synced(answer, self.post);
        } else {
            self.services.answer(answer, self.post);
        }
    }

    #[inline]
    pub fn confirm(&mut self, sender: Option<Sender>, accepted: bool, needs_sync: bool) {
        if let Some(sender) = sender {
            self.answer(Answer::Confirm { sender, count: 1, accepted }, needs_sync);
        }
    }

    pub fn reply(&mut self, asker: Asker, reply: Reply) {
        self.answer(Answer::Reply(asker, reply), false);
    }

    pub fn forwarder_and_post(&mut self) -> (&mut Forwarder, &mut Post) {
        (&mut self.services.forwarder, self.post)
    }
}
