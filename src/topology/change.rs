//! What a command did. Serialised, a durable change is the topology's format on disk, so variants
//! and fields keep their order, and nothing stored depends on the number of shards.
//!
//! A removal implies what depends on the thing removed: bindings, permissions, a vhost's contents.
//! Deleting an auto-delete exchange is a change of its own, because it follows from bindings that
//! may not be durable.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::{
    Binding, ExchangeDefinition, Policy, PolicyKind, QueueDefinition, Vhost, VhostLimits,
    VhostMetadata,
};
use crate::auth::{Permissions, TopicPermissions, User};
use crate::base::{ConnectionId, QueueAddress, QueueId};
use crate::wire::Table;

/// The first topology to apply a change leaves in it the queue definitions that it worked out, and
/// the others share those. So apply one value, and its clones, only to replicas of each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub(super) edit: Arc<Edit>,
    #[serde(skip)]
    transient: bool,
}

impl Change {
    pub(super) fn new(edit: Edit, durable: bool) -> Self {
        Self { edit: Arc::new(edit), transient: !durable }
    }

    pub(super) fn durable(edit: Edit) -> Self {
        Self::new(edit, true)
    }

    pub(super) fn in_vhost(vhost: &Arc<str>, edit: VhostEdit, durable: bool) -> Self {
        Self::new(Edit::InVhost(vhost.clone(), edit), durable)
    }

    pub fn is_durable(&self) -> bool {
        !self.transient
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Edit {
    /// No smaller id may be given out again.
    NextQueueId(QueueId),
    PutUser(Arc<User>),
    RemoveUser(String),
    PutVhost(Arc<str>, VhostMetadata),
    RemoveVhost(Arc<str>),
    InVhost(Arc<str>, VhostEdit),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum VhostEdit {
    AddQueue(QueueRecord, #[serde(skip)] OnceLock<Arc<QueueDefinition>>),
    RemoveQueue(QueueId),
    AddExchange(Arc<ExchangeDefinition>, #[serde(skip)] OnceLock<Arc<QueueDefinition>>),
    RemoveExchange(Arc<str>),
    AddBinding(Arc<Binding>),
    RemoveBinding(Arc<Binding>),
    SetLimits(VhostLimits),
    SetPermissions {
        user: String,
        permissions: Option<Arc<Permissions>>,
    },
    SetTopicPermissions {
        user: String,
        exchange: String,
        permissions: Option<Arc<TopicPermissions>>,
    },
    SetPolicy {
        kind: PolicyKind,
        name: String,
        policy: Option<Arc<Policy>>,
        #[serde(skip)]
        changed_queues: OnceLock<Vec<Arc<QueueDefinition>>>,
    },
}

impl Vhost {
    pub(super) fn durable_change(&self, edit: VhostEdit) -> Change {
        Change::in_vhost(&self.name, edit, true)
    }
}

impl VhostEdit {
    pub fn set_topic_permissions(
        user: &str,
        exchange: &str,
        permissions: Option<Arc<TopicPermissions>>,
    ) -> Self {
        Self::SetTopicPermissions { user: user.into(), exchange: exchange.into(), permissions }
    }

    pub fn set_policy(kind: PolicyKind, name: &str, policy: Option<Arc<Policy>>) -> Self {
        Self::SetPolicy { kind, name: name.into(), policy, changed_queues: OnceLock::new() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct QueueRecord {
    pub id: QueueId,
    pub name: Arc<str>,
    pub durable: bool,
    pub auto_delete: bool,
    pub arguments: Table,
    /// A queue with an owner is never stored.
    #[serde(skip)]
    pub owner: Option<ConnectionId>,
}

/// What the holder of a replica must act on.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A queue is new, or has new settings.
    QueuePut(Arc<QueueDefinition>),
    QueueRemoved(QueueAddress),
    UserRemoved(Arc<str>),
    /// Follows the removal of each of its queues.
    VhostRemoved(Arc<str>),
    /// A user or a permission changed, so earlier checks no longer hold.
    AccessChanged,
}
