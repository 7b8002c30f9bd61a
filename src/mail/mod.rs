//! What shards send each other, and themselves.
//!
//! Letters from one sender to one receiver arrive in the order they were posted, whatever their
//! kind. That is why a message count is right just after a publish, and why `cancel-ok` follows
//! the last delivery. The control thread takes part as one more node, after the last shard.

mod allowance;
mod batch;
mod holdings;
mod letter;
mod post;

pub use allowance::Allowance;
pub use batch::{Batch, Enclosures, LocalBatch};
pub use holdings::Holdings;
pub use letter::{
    ChannelKey, ConsumerId, ConsumerKey, Creditor, Delivery, Laggards, Letter, Outcome, Prefetch,
    Publisher, Receipt, Reply, Request, Subscription, ToControl, ToQueues, ToReplica, ToSessions,
};
pub use post::Post;

use crate::base::Time;
use crate::topology::Topology;

/// What a shard lends its sessions or its queues for one call.
pub struct Surroundings<'a> {
    pub post: &'a mut Post,
    pub topology: &'a Topology,
    pub now: Time,
}
