//! Vhosts, users, exchanges, queue definitions, bindings and policies, and changes to them.
//!
//! One owner holds the master [`Topology`] and [executes](Topology::execute) each [`Command`], which
//! either fails and leaves no trace, or yields [`Change`]s. Every shard [applies](Topology::apply)
//! all of them, in order, to its replica, and routes on that without locks. The durable changes
//! alone, replayed into an empty topology, give the state after a restart.
//!
//! Replicas share the definitions, and own only their indexes.

mod access;
mod apply;
mod arguments;
mod binding;
mod change;
mod command;
mod define;
mod exchange;
mod execute;
mod plan_access;
mod plan_resources;
mod policy;
mod policy_keys;
mod queue;
mod resource;
mod retry;
mod router;
mod settings;
mod snapshot;
mod state;
#[cfg(test)]
mod tests;
mod vhost;

pub use binding::{Binding, Destination};
pub use change::{Change, Event};
pub use command::{BindingDeclaration, Command, ExchangeDeclaration, QueueDeclaration};
pub use exchange::{Exchange, ExchangeDefinition, ExchangeKind};
pub use execute::{Budget, Object};
pub use plan_resources::heap_bytes;
pub use policy::{ApplyTo, Policies, PoliciesInEffect, Policy, PolicyKind};
pub use queue::{QueueDefinition, QueueRole, QueueType};
pub use resource::{Located, Resource};
pub use retry::{Retry, RetryType};
pub use router::{Route, Router};
pub use settings::{Overflow, QueueSettings};
pub use state::{Topology, TopologyLimits, VhostId};
pub use vhost::{Vhost, VhostLimit, VhostLimits, VhostMetadata};

pub use crate::routing::{Publication, deduplication_key, delay_of};
