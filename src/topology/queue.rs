//! What is known about a queue everywhere, as opposed to its messages, which only its shard has.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Located, QueueSettings, Resource};
use crate::base::{ConnectionId, QueueAddress};
use crate::wire::{Result, Table, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct QueueDefinition {
    pub address: QueueAddress,
    pub vhost: Arc<str>,
    /// For a hidden queue, the name of its exchange.
    pub name: Arc<str>,
    pub durable: bool,
    pub auto_delete: bool,
    /// The connection that an exclusive queue belongs to.
    pub owner: Option<ConnectionId>,
    /// A quorum queue always has `x-queue-type` here; a classic one only if it was declared so.
    pub arguments: Table,
    pub role: QueueRole,
    pub settings: Arc<QueueSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueRole {
    Plain,
    /// Hidden: holds the messages of a delayed exchange until they are due.
    Delayed,
    /// Hidden: remembers what a deduplication exchange has seen.
    Deduplicating,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueType {
    #[default]
    Classic,
    Quorum,
}

impl QueueType {
    pub(super) const ARGUMENT: &str = "x-queue-type";

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Classic, Self::Quorum].into_iter().find(|kind| kind.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
        }
    }

    pub(super) fn of(arguments: &Table) -> Self {
        let name = arguments.get(Self::ARGUMENT).and_then(Value::as_str);
        name.and_then(Self::from_name).unwrap_or_default()
    }
}

impl QueueDefinition {
    /// Whether the queue survives a restart.
    pub fn is_stored(&self) -> bool {
        self.durable && self.owner.is_none()
    }

    pub fn queue_type(&self) -> QueueType {
        QueueType::of(&self.arguments)
    }

    pub fn located(&self) -> Located<'_> {
        Resource::Queue(&self.name).in_vhost(&self.vhost)
    }

    /// Refuses every connection but the owner of an exclusive queue.
    pub fn check_owner(&self, connection: ConnectionId) -> Result<()> {
        match self.owner {
            Some(owner) if owner != connection => Err(self.located().locked()),
            _ => Ok(()),
        }
    }
}
