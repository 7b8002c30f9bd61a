//! Publishers are blocked for as long as the disk, the memory or both are short.

use std::sync::{Arc, Mutex};

use crate::base::ShardId;
use crate::runtime::Broker;

#[derive(Clone, Copy)]
pub enum Shortage {
    Disk,
    Memory,
}

pub struct Alarm {
    broker: Arc<Broker>,
    /// Locked while the shards are told, so that they hear of changes in order.
    shortages: Mutex<[bool; 2]>,
}

impl Alarm {
    pub fn new(broker: Arc<Broker>) -> Self {
        Self { broker, shortages: Mutex::default() }
    }

    /// Returns whether that is news.
    pub fn set(&self, shortage: Shortage, is_short: bool) -> bool {
        let mut shortages = self.shortages.lock().expect("a panic ends the process");
        if std::mem::replace(&mut shortages[shortage as usize], is_short) == is_short {
            return false;
        }
        let is_raised = shortages.contains(&true);
        for shard in ShardId::all(self.broker.shards()) {
            self.broker.with_shard(shard, move |shard, _| {
                let (sessions, mut around) = shard.sessions();
                sessions.set_disk_alarm(is_raised, &mut around);
            });
        }
        true
    }
}
