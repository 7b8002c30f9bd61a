//! An exchange: its definition, which replicas share, and its bindings.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::resource::precondition_failed;
use super::{Binding, QueueRole};
use crate::base::{QueueAddress, QueueId};
use crate::routing::{Algorithm, Matcher};
use crate::wire::{Result, Table, Value};

pub(super) const RESERVED_PREFIX: &str = "amq.";

/// The number of the first to be predeclared, which is never deleted.
pub(super) const DEFAULT_EXCHANGE: u32 = 0;

/// The exchanges of a new vhost, and whether each is internal.
pub(super) const PREDECLARED: [(&str, ExchangeKind, bool); 7] = [
    ("", ExchangeKind::Direct, false),
    ("amq.direct", ExchangeKind::Direct, false),
    ("amq.fanout", ExchangeKind::Fanout, false),
    ("amq.topic", ExchangeKind::Topic, false),
    ("amq.headers", ExchangeKind::Headers, false),
    ("amq.match", ExchangeKind::Headers, false),
    ("amq.rabbitmq.trace", ExchangeKind::Topic, true),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExchangeKind {
    Direct,
    Fanout,
    Topic,
    Headers,
    ConsistentHash,
    Delayed,
    Deduplication,
}

impl ExchangeKind {
    pub const ALL: [Self; 7] = [
        Self::Direct,
        Self::Fanout,
        Self::Topic,
        Self::Headers,
        Self::ConsistentHash,
        Self::Delayed,
        Self::Deduplication,
    ];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Topic => "topic",
            Self::Headers => "headers",
            Self::ConsistentHash => "x-consistent-hash",
            Self::Delayed => "x-delayed-message",
            Self::Deduplication => "x-message-deduplication",
        }
    }

    pub(super) fn hidden_queue_role(self) -> Option<QueueRole> {
        match self {
            Self::Delayed => Some(QueueRole::Delayed),
            Self::Deduplication => Some(QueueRole::Deduplicating),
            _ => None,
        }
    }

    pub(super) fn algorithm(self, arguments: &Table) -> Result<Algorithm> {
        Ok(match self {
            Self::Direct => Algorithm::Direct,
            Self::Fanout | Self::Deduplication => Algorithm::Fanout,
            Self::Topic => Algorithm::Topic,
            Self::Headers => Algorithm::Headers,
            Self::ConsistentHash => Algorithm::ConsistentHash,
            Self::Delayed => {
                let name = arguments.get("x-delayed-type").and_then(Value::as_str);
                match name.and_then(Self::from_name) {
                    Some(kind) if kind.hidden_queue_role().is_none() => {
                        kind.algorithm(arguments)?
                    }
                    Some(kind) => {
                        return Err(precondition_failed(format_args!(
                            "Invalid argument, '{kind}' can't be used for 'x-delayed-type'"
                        )));
                    }
                    None => {
                        return Err(precondition_failed(
                            "Invalid argument, 'x-delayed-type' must be an existing exchange type",
                        ));
                    }
                }
            }
        })
    }
}

impl fmt::Display for ExchangeKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ExchangeDefinition {
    pub name: Arc<str>,
    pub kind: ExchangeKind,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Table,
    pub(super) hidden_queue_id: Option<QueueId>,
}

impl ExchangeDefinition {
    /// Whether every vhost has this exchange from the start.
    pub fn is_predeclared(&self) -> bool {
        self.name.is_empty() || self.name.starts_with(RESERVED_PREFIX)
    }
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub(super) definition: Arc<ExchangeDefinition>,
    /// Its place in the vhost, which is given out again once it is gone.
    pub(super) number: u32,
    pub(super) algorithm: Algorithm,
    pub(super) matcher: Matcher,
    pub(super) bindings: BTreeSet<Arc<Binding>>,
    /// From the arguments, or else from a policy.
    pub(super) alternate: Option<Box<str>>,
    pub(super) hidden_queue: Option<QueueAddress>,
}

impl Exchange {
    #[inline]
    pub fn is_default(&self) -> bool {
        self.number == DEFAULT_EXCHANGE
    }

    /// The bindings that have this exchange as their source.
    pub fn bindings(&self) -> impl ExactSizeIterator<Item = &Arc<Binding>> {
        self.bindings.iter()
    }

    pub fn definition(&self) -> &Arc<ExchangeDefinition> {
        &self.definition
    }
}

impl Deref for Exchange {
    type Target = ExchangeDefinition;

    fn deref(&self) -> &ExchangeDefinition {
        &self.definition
    }
}
