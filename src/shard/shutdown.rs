//! Stopping cleanly, in step with the other shards.
//!
//! A farewell letter follows all of its sender's mail. After the first from every shard, all
//! publishes, acks and deliveries have arrived. After the second, so have all dead letters and
//! confirms. Only then are the clients dismissed and the log closed.

use super::Shard;
use crate::base::ShardId;
use crate::mail::Letter;

#[derive(Default)]
pub struct Shutdown {
    /// How many farewells this shard has said, and then 3 once it has closed its log.
    stage: u8,
    heard: [usize; 2],
}

impl Shutdown {
    pub fn note_farewell(&mut self, stage: u8) {
        self.heard[usize::from(stage) - 1] += 1;
    }
}

impl Shard {
    pub fn stop(&mut self) {
        if self.shutdown.stage == 0 {
            self.sessions.stop();
            self.queues.stop();
            self.say_farewell();
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.shutdown.stage > 0
    }

    pub fn has_stopped(&self) -> bool {
        self.queues.is_closed()
    }

    pub(super) fn continue_shutdown(&mut self) {
        let has_heard_all = |stage: usize| self.shutdown.heard[stage - 1] == self.post.shards();
        match self.shutdown.stage {
            1 if has_heard_all(1) && self.queues.is_quiet() => self.say_farewell(),
            2 if has_heard_all(2) => {
                self.shutdown.stage = 3;
                self.sessions.dismiss_all();
                self.queues.close();
            }
            _ => {}
        }
    }

    fn say_farewell(&mut self) {
        self.shutdown.stage += 1;
        for shard in ShardId::all(self.post.shards()) {
            self.post.send(shard, Letter::Farewell { stage: self.shutdown.stage });
        }
    }
}
