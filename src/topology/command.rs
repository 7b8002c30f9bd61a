//! What clients and operators ask of the topology.
//!
//! Removing what does not exist succeeds, and changes nothing.

use super::{Destination, Policy, PolicyKind, VhostLimit, VhostMetadata};
use crate::auth::{PasswordHash, Permissions, Tag, UserLimit};
use crate::base::{ConnectionId, QueueId};
use crate::wire::Table;

#[derive(Clone, Debug)]
pub enum Command {
    DeclareQueue(QueueDeclaration),
    /// Unconditional: only a queue's shard knows whether it is empty or in use.
    ForgetQueue(QueueId),
    DropExclusiveQueues(ConnectionId),
    DeclareExchange(ExchangeDeclaration),
    DeleteExchange {
        vhost: String,
        name: String,
        if_unused: bool,
    },
    Bind(BindingDeclaration),
    Unbind(BindingDeclaration),
    PutVhost {
        name: String,
        metadata: VhostMetadata,
    },
    DeleteVhost {
        name: String,
    },
    /// No value lifts the limit.
    SetVhostLimit {
        vhost: String,
        limit: VhostLimit,
        value: Option<u32>,
    },
    /// Without a password, a user keeps the one it has, and a new user has none.
    PutUser {
        name: String,
        password: Option<PasswordHash>,
        tags: Vec<Tag>,
    },
    DeleteUser {
        name: String,
    },
    /// No value lifts the limit.
    SetUserLimit {
        user: String,
        limit: UserLimit,
        value: Option<u32>,
    },
    PutPermissions {
        vhost: String,
        user: String,
        permissions: Permissions,
    },
    DeletePermissions {
        vhost: String,
        user: String,
    },
    PutTopicPermissions {
        vhost: String,
        user: String,
        exchange: String,
        write: String,
        read: String,
    },
    /// Without an exchange, for every exchange.
    DeleteTopicPermissions {
        vhost: String,
        user: String,
        exchange: Option<String>,
    },
    PutPolicy {
        vhost: String,
        kind: PolicyKind,
        policy: Policy,
    },
    DeletePolicy {
        vhost: String,
        kind: PolicyKind,
        name: String,
    },
    /// All or nothing. It works on a copy of the topology, so it is meant for imports.
    Batch(Vec<Command>),
}

#[derive(Clone, Debug, Default)]
pub struct QueueDeclaration {
    pub vhost: String,
    pub name: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub exclusive: bool,
    pub server_named: bool,
    pub connection: Option<ConnectionId>,
    pub arguments: Table,
}

#[derive(Clone, Debug, Default)]
pub struct ExchangeDeclaration {
    pub vhost: String,
    pub name: String,
    pub kind: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Table,
}

#[derive(Clone, Debug)]
pub struct BindingDeclaration {
    pub vhost: String,
    pub source: String,
    pub destination: Destination,
    pub routing_key: String,
    pub arguments: Table,
    /// If given, it must own the destination, should that be an exclusive queue.
    pub connection: Option<ConnectionId>,
}
