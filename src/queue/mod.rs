//! The queues of one shard: ready and unacked messages, consumers, expiry and dead-lettering.
//!
//! Only a queue's own shard changes it, in answer to letters. It alone decides if-empty,
//! if-unused, auto-delete and expiry. A letter for a queue that is gone is still answered.

mod advance;
mod answers;
mod consumer;
mod consumers;
mod contents;
mod dead_letter;
mod entry;
mod forwarder;
mod intake;
mod lane;
mod memory;
mod report;
mod requests;
mod returned;
mod rules;
mod services;
mod settle;
mod state;
mod timer;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

pub use report::{QueueCounters, QueueReport, QueuesReport};
use services::{Context, Services};
use state::Queue;

use crate::base::{Map, QueueId, ShardId, Time};
use crate::mail::{ConsumerId, Enclosures, Surroundings, ToQueues, ToSessions};
use crate::store::{Finished, Job, ShardLogs};
use crate::topology::{QueueDefinition, Topology};

pub struct Queues {
    queues: Map<QueueId, Box<Queue>>,
    /// Ids only rise, so a definition below this one is never of a new queue.
    next_new_id: QueueId,
    services: Services,
}

/// When queues next need attention without a letter.
#[derive(Default)]
struct Agenda {
    timers: BTreeSet<(Time, QueueId)>,
    /// Queues that stopped short to let others have a turn.
    unfinished: VecDeque<QueueId>,
}

impl Queues {
    pub fn new(
        shard: ShardId,
        logs: ShardLogs,
        topology: &Topology,
        memory_bytes: usize,
        now: Time,
    ) -> Self {
        let ShardLogs { durable, spill, lanes } = logs;
        let services = Services::new(durable, spill, memory_bytes);
        let mut queues =
            Self { queues: Map::default(), next_new_id: topology.next_queue_id(), services };
        let mut own: Vec<_> =
            topology.all_queues().filter(|queue| queue.address.shard == shard).collect();
        // In a fixed order, so that a simulation runs the same way every time.
        own.sort_unstable_by_key(|queue| queue.address);
        for definition in own {
            queues.create(definition, now);
        }
        for lane in lanes {
            let queue =
                queues.queues.get_mut(&lane.key.queue).expect("only existing queues are recovered");
            queue.recover(lane, &mut queues.services);
        }
        queues
    }

    fn create(&mut self, definition: &Arc<QueueDefinition>, now: Time) {
        let mut queue = Box::new(Queue::new(Arc::clone(definition), now));
        queue.resume_soon(&mut self.services);
        self.queues.insert(definition.address.id, queue);
    }

    /// Creates a queue, or gives it new settings.
    pub fn put(&mut self, definition: &Arc<QueueDefinition>, around: &mut Surroundings) {
        let id = definition.address.id;
        if id >= self.next_new_id {
            self.next_new_id = QueueId(id.0 + 1);
            self.create(definition, around.now);
        } else {
            self.with_queue(id, around, |queue, _| queue.redefine(Arc::clone(definition)));
        }
    }

    pub fn remove(&mut self, id: QueueId, around: &mut Surroundings) {
        if let Some(queue) = self.queues.remove(&id) {
            queue.destroy(&mut self.services.lend(around));
        }
    }

    /// Changes a queue, if it exists, and lets it act on the change.
    #[inline]
    fn with_queue<T>(
        &mut self,
        id: QueueId,
        around: &mut Surroundings,
        change: impl FnOnce(&mut Queue, &mut Context) -> T,
    ) -> Option<T> {
        let queue = self.queues.get_mut(&id)?;
        let context = &mut self.services.lend(around);
        let result = change(queue, context);
        queue.advance(context);
        if queue.is_expired {
            self.delete(id, around);
        }
        Some(result)
    }

    #[inline]
    pub fn handle_letter(
        &mut self,
        from: ShardId,
        letter: ToQueues,
        enclosures: &mut Enclosures,
        around: &mut Surroundings,
    ) {
        let id = |key| ConsumerId { shard: from, key };
        match letter {
            ToQueues::Publish { queues, messages, receipt } => {
                let queues = enclosures.queues(queues);
                self.publish(queues, enclosures.messages(messages), from, receipt, around);
            }
            ToQueues::Credit { creditor, bytes } => {
                self.services.return_credit(from, creditor, bytes, around.post)
            }
            ToQueues::Settle { queue, consumer, first_ticket, count, outcome } => {
                let tickets = first_ticket..first_ticket + u64::from(count);
                self.with_queue(queue, around, |queue, context| {
                    queue.settle(id(consumer), tickets, outcome, context)
                });
            }
            ToQueues::Requeue { queue, tickets } => {
                self.with_queue(queue, around, |queue, context| {
                    for (consumer, ticket, outcome) in tickets {
                        queue.settle(id(consumer), ticket..ticket + 1, outcome, context);
                    }
                });
            }
            ToQueues::Window { queue, consumer, bytes } => {
                self.with_queue(queue, around, |queue, _| {
                    queue.consumers.widen(id(consumer), bytes)
                });
            }
            ToQueues::Resume { queue, consumer } => {
                self.with_queue(queue, around, |queue, _| queue.consumers.resume(id(consumer)));
                if !self
                    .queues
                    .get(&queue)
                    .is_some_and(|queue| queue.consumers.is_starved(id(consumer)))
                {
                    around.post.to_sessions(from, ToSessions::Sated { consumer });
                }
            }
            ToQueues::SetPrefetch { queue, consumer, prefetch, shared } => {
                self.with_queue(queue, around, |queue, _| {
                    queue.consumers.set_prefetch(id(consumer), prefetch, shared)
                });
            }
            ToQueues::Request { channel, request } => {
                self.handle_request((from, channel), *request, around)
            }
            ToQueues::Confirm { first, count } => self.services.forwarder.confirm(first, count),
            ToQueues::CreditReturned { bytes } => self.services.forwarder.credit_returned(bytes),
        }
    }

    pub fn handle_job(&mut self, job: Job, around: &mut Surroundings) {
        match self.services.log(job.log).handle_job(job, around.now) {
            Finished::Load(loaded) => {
                self.with_queue(loaded.lane.queue, around, |queue, context| {
                    queue.handle_loaded(loaded, context)
                });
            }
            Finished::Synced { took, bytes } => self.services.finish_sync(took, bytes, around.post),
            Finished::Other => {}
        }
    }

    /// Does a bounded share of the work that no letter asks for. Call it once a turn.
    pub fn handle_turn(&mut self, around: &mut Surroundings) {
        const QUEUES_PER_TURN: usize = 64;
        self.finish_forwards(around);
        for _ in 0..QUEUES_PER_TURN {
            let timers = &mut self.services.agenda.timers;
            let Some(&(_, id)) = timers.first().filter(|(at, _)| *at <= around.now) else { break };
            timers.pop_first();
            self.with_queue(id, around, Queue::handle_timeout);
        }
        for _ in 0..QUEUES_PER_TURN.min(self.services.agenda.unfinished.len()) {
            let Some(id) = self.services.next_unfinished() else { break };
            self.with_queue(id, around, |queue, _| queue.is_unfinished = false);
        }
        self.relieve_memory();
        self.services.release_credit(around.post);
    }

    /// When `handle_turn` or `poll_job` next has something to do.
    pub fn poll_timeout(&self) -> Time {
        let services = &self.services;
        if services.has_work() {
            return Time(0);
        }
        let timer = services.agenda.timers.first().map_or(Time::NEVER, |(at, _)| *at);
        timer.min(services.durable.poll_timeout()).min(services.spill.poll_timeout())
    }

    pub fn poll_job(&mut self, now: Time) -> Option<Job> {
        self.services.durable.poll_job(now).or_else(|| self.services.spill.poll_job(now))
    }

    pub fn end_turn(&mut self, now: Time) {
        self.services.delivery_to_ack.end_turn(now);
    }

    /// Delivers and expires nothing more. Publishes and acks still take effect.
    pub fn stop(&mut self) {
        self.services.is_stopping = true;
    }

    /// Whether nothing waits for another shard or for a sync.
    pub fn is_quiet(&self) -> bool {
        self.services.forwarder.is_idle() && self.services.answers.is_empty()
    }

    pub fn close(&mut self) {
        self.services
            .durable
            .close(self.queues.values().flat_map(|queue| queue.contents.cursors()));
    }

    pub fn is_closed(&self) -> bool {
        self.services.durable.is_closed()
    }
}
