//! The whole topology, and reading it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slotmap::SlotMap;

use super::{Command, QueueDefinition, Vhost, VhostMetadata};
use crate::auth::{PasswordHash, Permissions, Tag, User};
use crate::base::{ConnectionId, Map, QueueId};
use crate::wire::{ReplyCode, Result};

slotmap::new_key_type! {
    /// One life of a vhost, within one run of the broker.
    pub struct VhostId;
}

/// How many of each the broker holds at most, over all vhosts. Predeclared exchanges are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopologyLimits {
    pub queues: usize,
    pub exchanges: usize,
    pub bindings: usize,
}

#[derive(Clone, Debug)]
pub struct Topology {
    pub(super) shards: usize,
    pub(super) limits: TopologyLimits,
    pub(super) generation: u64,
    pub(super) users: BTreeMap<String, Arc<User>>,
    pub(super) vhosts: SlotMap<VhostId, Vhost>,
    pub(super) vhost_ids: BTreeMap<Arc<str>, VhostId>,
    /// The hidden ones too.
    pub(super) queues: Map<QueueId, Arc<QueueDefinition>>,
    pub(super) exclusive_queues: BTreeSet<(ConnectionId, QueueId)>,
    pub(super) next_queue_id: QueueId,
    pub(super) exchange_count: usize,
    pub(super) binding_count: usize,
}

impl Topology {
    pub fn new(shards: usize, limits: TopologyLimits) -> Self {
        Self {
            shards,
            limits,
            generation: 0,
            users: BTreeMap::new(),
            vhosts: SlotMap::default(),
            vhost_ids: BTreeMap::new(),
            queues: Map::default(),
            exclusive_queues: BTreeSet::new(),
            next_queue_id: QueueId(1),
            exchange_count: 0,
            binding_count: 0,
        }
    }

    /// What a new broker starts with: the vhost `/` and its administrator, guest.
    pub fn initial_commands() -> Vec<Command> {
        let description = "Default virtual host".into();
        vec![
            Command::PutVhost {
                name: "/".into(),
                metadata: VhostMetadata { description, ..VhostMetadata::default() },
            },
            Command::PutUser {
                name: "guest".into(),
                password: Some(PasswordHash::guest()),
                tags: vec![Tag::Administrator],
            },
            Command::PutPermissions {
                vhost: "/".into(),
                user: "guest".into(),
                permissions: Permissions::all(),
            },
        ]
    }

    /// Rises with every change.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Above the id of every queue so far.
    pub fn next_queue_id(&self) -> QueueId {
        self.next_queue_id
    }

    pub fn vhost(&self, name: &str) -> Option<&Vhost> {
        self.vhost_by_id(self.vhost_id(name)?)
    }

    pub fn vhost_id(&self, name: &str) -> Option<VhostId> {
        self.vhost_ids.get(name).copied()
    }

    #[inline]
    pub fn vhost_by_id(&self, id: VhostId) -> Option<&Vhost> {
        self.vhosts.get(id)
    }

    /// By name.
    pub fn vhosts(&self) -> impl ExactSizeIterator<Item = &Vhost> {
        self.vhost_ids.values().map(|&id| &self.vhosts[id])
    }

    pub fn user(&self, name: &str) -> Option<&User> {
        self.users.get(name).map(Arc::as_ref)
    }

    /// By name.
    pub fn users(&self) -> impl ExactSizeIterator<Item = &User> {
        self.users.values().map(Arc::as_ref)
    }

    #[inline]
    pub fn queue_by_id(&self, id: QueueId) -> Option<&Arc<QueueDefinition>> {
        self.queues.get(&id)
    }

    /// Every queue of every vhost, the hidden ones too, in no particular order.
    pub fn all_queues(&self) -> impl ExactSizeIterator<Item = &Arc<QueueDefinition>> {
        self.queues.values()
    }

    pub fn exclusive_queues(&self, owner: ConnectionId) -> impl Iterator<Item = QueueId> {
        let owned = (owner, QueueId(0))..=(owner, QueueId(u64::MAX));
        self.exclusive_queues.range(owned).map(|&(_, id)| id)
    }

    pub(super) fn existing_vhost(&self, name: &str) -> Result<&Vhost> {
        self.vhost(name)
            .ok_or_else(|| ReplyCode::NotFound.because(format_args!("vhost {name} not found")))
    }

    pub(super) fn existing_user(&self, name: &str) -> Result<&User> {
        self.user(name)
            .ok_or_else(|| ReplyCode::NotFound.because(format_args!("user {name} not found")))
    }
}
