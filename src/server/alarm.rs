//! Tells the shards when a shortage begins and ends.

use std::sync::Arc;

use crate::base::ShardId;
use crate::runtime::Broker;
use crate::session::Shortage;

pub struct Alarm {
    broker: Arc<Broker>,
    shortage: Shortage,
    pub is_raised: bool,
}

impl Alarm {
    pub fn new(shortage: Shortage, broker: &Arc<Broker>) -> Self {
        Self { broker: Arc::clone(broker), shortage, is_raised: false }
    }

    /// Returns whether that is news.
    pub fn set(&mut self, is_raised: bool) -> bool {
        let (shortage, is_news) = (self.shortage, self.is_raised != is_raised);
        self.is_raised = is_raised;
        for shard in ShardId::all(self.broker.shards()).filter(|_| is_news) {
            self.broker.with_shard(shard, move |shard, _| {
                let (sessions, mut around) = shard.sessions();
                sessions.set_shortage(shortage, is_raised, &mut around);
            });
        }
        is_news
    }
}
