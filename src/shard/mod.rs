//! One core's share of the broker, as a state machine that touches no socket, clock or thread.
//!
//! It only passes letters between its sessions, its queues and its replica of the topology.
//! A turn goes:
//!
//! 1. `begin_turn`, with the time;
//! 2. any number of `handle_*` calls, here and on [`Shard::sessions`];
//! 3. `settle`, to do what those left to do;
//! 4. take the sessions' output, and call `poll_job` and `dispatch`;
//! 5. `end_turn`, and sleep until `poll_timeout` or the next event.

mod foundation;
mod replica;
mod shutdown;

pub use foundation::{Foundation, ShardSettings};
use replica::Updates;
use shutdown::Shutdown;

use crate::base::{ConnectionKey, ShardId, Time};
use crate::latency::Histograms;
use crate::mail::{Batch, Enclosures, Letter, LocalBatch, Post, Surroundings};
use crate::queue::Queues;
use crate::session::Sessions;
use crate::store::Job;
use crate::topology::Topology;

/// Mail to oneself can beget more without end, so a turn reads only so many batches of it.
const LOCAL_ROUNDS: usize = 8;

pub struct Shard {
    pub sessions: Sessions,
    pub queues: Queues,
    topology: Topology,
    updates: Updates,
    post: Post,
    local: LocalBatch,
    now: Time,
    shutdown: Shutdown,
}

impl Shard {
    pub fn begin_turn(&mut self, now: Time) {
        self.now = now;
    }

    /// The sessions, with what most of their methods take.
    #[inline]
    pub fn sessions(&mut self) -> (&mut Sessions, Surroundings<'_>) {
        (
            &mut self.sessions,
            Surroundings { post: &mut self.post, topology: &self.topology, now: self.now },
        )
    }

    #[inline]
    fn queues(&mut self) -> (&mut Queues, Surroundings<'_>) {
        (
            &mut self.queues,
            Surroundings { post: &mut self.post, topology: &self.topology, now: self.now },
        )
    }

    /// Follows the input through at once, while it is in the cache.
    pub fn handle_input(&mut self, connection: ConnectionKey, bytes: &[u8]) {
        let (sessions, mut around) = self.sessions();
        sessions.handle_input(connection, bytes, &mut around);
        self.read_local_mail();
    }

    pub fn handle_batch(&mut self, from: ShardId, batch: &mut Batch) {
        let (letters, enclosures) = batch.open();
        self.read(from, letters, enclosures);
    }

    pub fn handle_job(&mut self, job: Job) {
        let (queues, mut around) = self.queues();
        queues.handle_job(job, &mut around);
    }

    pub fn settle(&mut self) {
        self.update_replica();
        self.read_local_mail();
        let (sessions, mut around) = self.sessions();
        sessions.handle_turn(&mut around);
        let (queues, mut around) = self.queues();
        queues.handle_turn(&mut around);
        self.read_local_mail();
        self.continue_shutdown();
    }

    pub fn poll_job(&mut self) -> Option<Job> {
        self.queues.poll_job(self.now)
    }

    /// See [`Post::dispatch`].
    pub fn dispatch(&mut self, carry: impl FnMut(ShardId, &mut Batch) -> bool) -> bool {
        self.post.dispatch(carry)
    }

    pub fn end_turn(&mut self, now: Time) {
        self.sessions.end_turn(now);
        self.queues.end_turn(now);
    }

    pub fn poll_timeout(&self) -> Time {
        if self.post.has_local_mail() || !self.updates.letters.is_empty() {
            Time(0)
        } else {
            self.sessions.poll_timeout().min(self.queues.poll_timeout())
        }
    }

    pub fn histograms(&self) -> Histograms {
        let [publish_to_delivery, publish_to_confirm] =
            self.sessions.histograms().map(Clone::clone);
        let [delivery_to_ack, sync, sync_batch_bytes] = self.queues.histograms().map(Clone::clone);
        Histograms {
            publish_to_delivery,
            delivery_to_ack,
            publish_to_confirm,
            sync,
            sync_batch_bytes,
        }
    }

    fn read_local_mail(&mut self) {
        for _ in 0..LOCAL_ROUNDS {
            if !self.post.has_local_mail() {
                return;
            }
            let mut local = std::mem::take(&mut self.local);
            self.post.take_local(&mut local);
            let (letters, enclosures) = local.open();
            self.read(self.post.me(), letters, enclosures);
            local.clear();
            self.local = local;
        }
    }

    fn read(
        &mut self,
        from: ShardId,
        letters: std::vec::Drain<Letter>,
        mut enclosures: Enclosures,
    ) {
        for letter in letters {
            match letter {
                Letter::Queues(letter) => {
                    let (queues, mut around) = self.queues();
                    queues.handle_letter(from, letter, &mut enclosures, &mut around);
                }
                Letter::Sessions(letter) => {
                    let (sessions, mut around) = self.sessions();
                    sessions.handle_letter(from, letter, &mut enclosures, &mut around);
                }
                Letter::Replica(letter) => self.updates.letters.push_back(*letter),
                Letter::Farewell { stage } => self.shutdown.note_farewell(stage),
                Letter::Control(_) => unreachable!("those go to control"),
            }
        }
    }
}
