//! Policies: settings that an operator gives to every queue or exchange whose name fits a pattern.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::QueueType;
use super::settings::asks_for_retries;
use crate::auth::Pattern;
use crate::wire::{Table, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub name: String,
    pub pattern: Pattern,
    pub apply_to: ApplyTo,
    /// Of the policies of one kind that fit, only the highest applies; then the first by name.
    pub priority: i64,
    pub definition: Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PolicyKind {
    Regular,
    /// Applies on top of the regular policy, and can only tighten its limits.
    Operator,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApplyTo {
    #[default]
    All,
    Exchanges,
    Queues,
    ClassicQueues,
    QuorumQueues,
    Streams,
}

impl ApplyTo {
    pub fn from_name(name: &str) -> Option<Self> {
        use ApplyTo::{All, ClassicQueues, Exchanges, Queues, QuorumQueues, Streams};
        let all = [All, Exchanges, Queues, ClassicQueues, QuorumQueues, Streams];
        all.into_iter().find(|apply_to| apply_to.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Exchanges => "exchanges",
            Self::Queues => "queues",
            Self::ClassicQueues => "classic_queues",
            Self::QuorumQueues => "quorum_queues",
            Self::Streams => "streams",
        }
    }
}

impl Policy {
    /// As in RabbitMQ, a policy passes over a queue whose type lacks one of its settings.
    fn suits(&self, queue_type: QueueType, arguments: &Table) -> bool {
        let is_quorum = queue_type == QueueType::Quorum;
        let is_addressed = match self.apply_to {
            ApplyTo::All | ApplyTo::Queues => true,
            ApplyTo::ClassicQueues => !is_quorum,
            ApplyTo::QuorumQueues => is_quorum,
            ApplyTo::Exchanges | ApplyTo::Streams => false,
        };
        let retries =
            || self.definition.get("delayed-retry-min").is_some() || asks_for_retries(arguments);
        is_addressed
            && self.definition.0.iter().all(|(key, _)| match key.as_str() {
                "delivery-limit" => is_quorum || retries(),
                "dead-letter-strategy" | "target-group-size" => is_quorum,
                "max-in-memory-length" | "max-in-memory-bytes" => is_quorum,
                "queue-mode" | "queue-master-locator" => !is_quorum,
                "max-age" | "initial-cluster-size" => false,
                key => !key.starts_with("stream-"),
            })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PoliciesInEffect<'a> {
    pub policy: Option<&'a Arc<Policy>>,
    pub operator_policy: Option<&'a Arc<Policy>>,
}

impl<'a> PoliciesInEffect<'a> {
    /// The operator's first.
    pub(super) fn values(self, key: &'a str) -> impl Iterator<Item = &'a Value> {
        let policies = self.operator_policy.into_iter().chain(self.policy);
        policies.filter_map(move |policy| policy.definition.get(key))
    }

    /// Both definitions merged, as the management API shows them.
    pub fn definition(self) -> Table {
        let mut merged = self.policy.map(|policy| policy.definition.clone()).unwrap_or_default();
        for (key, value) in self.operator_policy.iter().flat_map(|policy| &policy.definition.0) {
            // As unsigned, a negative limit, which means none, is above every other.
            let limit = |value: &Value| value.as_integer().map(i64::cast_unsigned);
            if merged.get(key).is_none_or(|regular| limit(value) <= limit(regular)) {
                merged.set(key, value.clone());
            }
        }
        merged
    }
}

/// The policies of one vhost, by kind and name.
#[derive(Clone, Debug, Default)]
pub struct Policies([BTreeMap<String, Arc<Policy>>; 2]);

impl Policies {
    pub fn of_kind(&self, kind: PolicyKind) -> &BTreeMap<String, Arc<Policy>> {
        &self.0[kind as usize]
    }

    /// Returns the policy that had the name before.
    pub(super) fn set(
        &mut self,
        kind: PolicyKind,
        name: &str,
        policy: Option<Arc<Policy>>,
    ) -> Option<Arc<Policy>> {
        match policy {
            Some(policy) => self.0[kind as usize].insert(name.into(), policy),
            None => self.0[kind as usize].remove(name),
        }
    }

    pub fn for_queue(&self, name: &str, arguments: &Table) -> PoliciesInEffect<'_> {
        let queue_type = QueueType::of(arguments);
        let suits = |policy: &Policy| policy.suits(queue_type, arguments);
        PoliciesInEffect {
            policy: self.best(PolicyKind::Regular, name, suits),
            operator_policy: self.best(PolicyKind::Operator, name, suits),
        }
    }

    pub fn for_exchange(&self, name: &str) -> Option<&Arc<Policy>> {
        self.best(PolicyKind::Regular, name, |policy| {
            !name.is_empty() && matches!(policy.apply_to, ApplyTo::All | ApplyTo::Exchanges)
        })
    }

    fn best(
        &self,
        kind: PolicyKind,
        name: &str,
        suits: impl Fn(&Policy) -> bool,
    ) -> Option<&Arc<Policy>> {
        self.of_kind(kind)
            .values()
            .filter(|policy| suits(policy) && policy.pattern.is_match(name.as_bytes()))
            .min_by_key(|policy| Reverse(policy.priority))
    }
}
