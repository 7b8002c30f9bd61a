//! The one owner of the topology. It orders changes, makes them durable, and tells the shards.
//!
//! Changes go out in rounds, and all that arrive during one share the next, and its sync. A round
//! syncs, has new queues created on their shards, has every shard apply it, and then replies. So
//! no shard routes to a queue that a crash could undo, or that is not there yet.
//!
//! Control blocks on the disk, and therefore has a thread of its own.

mod journal;
mod quota;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use journal::Journal;
pub use journal::NO_ROOM;
use quota::Quota;

use crate::base::{QueueId, ShardId};
use crate::disk::Disk;
use crate::disk::block::Seed;
use crate::mail::{
    Batch, ChannelKey, Laggards, Letter, Post, Reply, ToControl, ToReplica, ToSessions,
};
use crate::topology::{Change, Command, Topology};
use crate::wire;

pub enum ReplyTo {
    Channel(ShardId, ChannelKey),
    Callback(Box<dyn FnOnce(wire::Result<()>) + Send>),
}

pub struct Control {
    topology: Topology,
    quota: Quota,
    journal: Journal,
    pub post: Post,
    /// Executed here, and not announced yet.
    changes: Vec<Change>,
    replies: Vec<(ReplyTo, wire::Result<()>)>,
    first_unannounced: QueueId,
    round: Option<Round>,
}

struct Round {
    /// Taken when they are sent.
    changes: Option<Arc<[Change]>>,
    replies: Vec<(ReplyTo, wire::Result<()>)>,
    answers_left: usize,
}

/// Brings an empty topology to the stored state, and changes nothing on disk.
pub fn replay(disk: Arc<dyn Disk>, seed: Seed, topology: &mut Topology) -> io::Result<()> {
    Journal::new(disk, seed).replay(topology)
}

/// A topology that is on disk as it stands. Each shard must start from a copy of it.
pub struct StoredTopology {
    topology: Topology,
    journal: Journal,
    pub shards: usize,
    /// For what queues, exchanges and bindings take beyond their usual size.
    pub quota_bytes: usize,
}

impl StoredTopology {
    pub fn store(
        disk: Arc<dyn Disk>,
        seed: Seed,
        topology: Topology,
        shards: usize,
    ) -> io::Result<Self> {
        let mut journal = Journal::new(disk, seed);
        journal.begin(&topology)?;
        Ok(Self { topology, journal, shards, quota_bytes: usize::MAX })
    }
}

impl Control {
    pub fn new(StoredTopology { topology, journal, shards, quota_bytes }: StoredTopology) -> Self {
        let (post, first_unannounced) =
            (Post::new(ShardId(shards as u16), shards), topology.next_queue_id());
        Self {
            quota: Quota::new(quota_bytes, &topology, shards),
            topology,
            journal,
            post,
            changes: Vec::new(),
            replies: Vec::new(),
            first_unannounced,
            round: None,
        }
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// Even an error waits for its round, since it may rest on changes that are not durable yet.
    pub fn execute(&mut self, command: Command, reply_to: Option<ReplyTo>) {
        let result = self.topology.execute_within(command, &mut self.changes, &mut self.quota);
        self.replies.extend(reply_to.map(|reply_to| (reply_to, result)));
    }

    pub fn handle_batch(&mut self, from: ShardId, batch: &mut Batch) {
        for letter in batch.open().0 {
            let Letter::Control(letter) = letter else {
                unreachable!("control gets no other letters")
            };
            match *letter {
                ToControl::Execute { command, reply_to } => {
                    self.execute(command, reply_to.map(|channel| ReplyTo::Channel(from, channel)))
                }
                ToControl::Done => {
                    self.round.as_mut().expect("a round was announced").answers_left -= 1
                }
            }
        }
    }

    /// Takes one step, and returns whether there was one to take. Send the mail between steps:
    /// the next may sync. After an error, such as a full disk, call it again later.
    pub fn advance(&mut self) -> io::Result<bool> {
        match &mut self.round {
            None if self.changes.is_empty() && self.replies.is_empty() => return Ok(false),
            None => self.begin_round()?,
            Some(round) if round.answers_left > 0 => return Ok(false),
            Some(_) => {}
        }
        self.continue_round();
        Ok(true)
    }

    /// Makes what has been executed durable.
    pub fn sync(&mut self) -> io::Result<()> {
        let durable: Vec<_> = self.changes.iter().filter(|change| change.is_durable()).collect();
        if durable.is_empty() { Ok(()) } else { self.journal.record(&durable, &self.topology) }
    }

    fn begin_round(&mut self) -> io::Result<()> {
        self.sync()?;
        let answers_left = self.announce_queues();
        let changes = Some(std::mem::take(&mut self.changes))
            .filter(|changes| !changes.is_empty())
            .map(Arc::from);
        self.round =
            Some(Round { changes, replies: std::mem::take(&mut self.replies), answers_left });
        Ok(())
    }

    /// Has the new queues created on their shards, and returns how many of those will answer.
    fn announce_queues(&mut self) -> usize {
        let first = std::mem::replace(&mut self.first_unannounced, self.topology.next_queue_id());
        // A lone shard has nobody to be ahead of it.
        if self.post.shards() == 1 {
            return 0;
        }
        let mut by_shard: BTreeMap<ShardId, Vec<_>> = BTreeMap::new();
        let ids = (first.0..self.first_unannounced.0).map(QueueId);
        for queue in ids.filter_map(|id| self.topology.queue_by_id(id)) {
            by_shard.entry(queue.address.shard).or_default().push(Arc::clone(queue));
        }
        let shards = by_shard.len();
        for (shard, queues) in by_shard {
            self.post.send(shard, Letter::Replica(Box::new(ToReplica::CreateQueues(queues))));
        }
        shards
    }

    fn continue_round(&mut self) {
        let Some(round) = self.round.as_mut().filter(|round| round.answers_left == 0) else {
            return;
        };
        if let Some(changes) = round.changes.take() {
            round.answers_left = self.post.shards();
            let laggards = Laggards::new(round.answers_left);
            for shard in ShardId::all(self.post.shards()) {
                let apply = ToReplica::Apply(Arc::clone(&changes), laggards.clone());
                self.post.send(shard, Letter::Replica(Box::new(apply)));
            }
            return;
        }
        for (reply_to, result) in self.round.take().into_iter().flat_map(|round| round.replies) {
            match reply_to {
                ReplyTo::Channel(shard, channel) => {
                    let reply = Box::new(result.map_or_else(Reply::Refused, |()| Reply::Done));
                    self.post.to_sessions(shard, ToSessions::Reply { channel, reply });
                }
                ReplyTo::Callback(callback) => callback(result),
            }
        }
    }
}
