//! What a client knows of its channel, so that most of what it does next makes sense.

use std::collections::{BTreeMap, BTreeSet};

use warrenmq::wire::method::*;

use super::side::Sight;
use crate::support::text;

#[derive(Default)]
pub struct Holdings {
    pub unsettled: BTreeSet<u64>,
    /// Each consumer's queue and no-ack flag, by tag.
    pub consumers: BTreeMap<String, (String, bool)>,
    /// Whether the channel has ever had a consumer.
    pub has_consumed: bool,
    pub global_limit: bool,
    pub transactional: bool,
    /// The tags settled since the last commit or rollback.
    uncommitted: Vec<u64>,
}

impl Holdings {
    pub fn is_empty(&self) -> bool {
        let has_uncommitted = self.transactional && !self.uncommitted.is_empty();
        self.consumers.is_empty() && self.unsettled.is_empty() && !has_uncommitted
    }

    /// `None` stands for a close.
    pub fn sent(&mut self, request: Option<&Method>) {
        let Some(request) = request else { return *self = Self::default() };
        match *request {
            Method::BasicAck(BasicAck { delivery_tag, multiple })
            | Method::BasicNack(BasicNack { delivery_tag, multiple, .. }) => {
                self.settle(delivery_tag, multiple);
            }
            Method::BasicReject(BasicReject { delivery_tag, .. }) => {
                self.settle(delivery_tag, false)
            }
            Method::BasicRecover(_) => self.unsettled.clear(),
            Method::BasicQos(BasicQos { global, .. }) => self.global_limit = global,
            Method::BasicConsume(BasicConsume { queue, consumer_tag, no_ack, .. }) => {
                self.has_consumed = true;
                self.consumers.insert(text(consumer_tag), (queue.to_owned(), no_ack));
            }
            Method::TxSelect(_) => {
                self.uncommitted.retain(|_| self.transactional);
                self.transactional = true;
            }
            Method::TxCommit(_) => self.uncommitted.clear(),
            Method::TxRollback(_) => self.unsettled.extend(self.uncommitted.drain(..)),
            _ => {}
        }
    }

    fn settle(&mut self, tag: u64, multiple: bool) {
        let tags = match (tag, multiple) {
            (0, true) => 0..=u64::MAX,
            (_, true) => 0..=tag,
            (_, false) => tag..=tag,
        };
        self.uncommitted.extend(self.unsettled.extract_if(tags, |_| true));
    }

    pub fn saw(&mut self, sight: &Sight, request: Option<&Method>) {
        let method = match sight {
            Sight::Command(command) => command.method(),
            Sight::Closed(_) => return *self = Self::default(),
            Sight::Confirm { .. } => return,
        };
        match method {
            Method::BasicDeliver(BasicDeliver { consumer_tag, delivery_tag, .. }) => {
                let acknowledges =
                    matches!(self.consumers.get(&text(consumer_tag)), Some((_, false)));
                self.unsettled.extend(acknowledges.then_some(delivery_tag));
            }
            Method::BasicGetOk(BasicGetOk { delivery_tag, .. }) => {
                let acknowledges = matches!(request, Some(Method::BasicGet(get)) if !get.no_ack);
                self.unsettled.extend(acknowledges.then_some(delivery_tag));
            }
            Method::BasicCancel(BasicCancel { consumer_tag, .. })
            | Method::BasicCancelOk(BasicCancelOk { consumer_tag }) => {
                self.consumers.remove(&text(consumer_tag));
            }
            _ => {}
        }
    }
}
