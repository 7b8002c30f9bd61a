//! How a queue behaves: its arguments, its policy and its operator policy, merged.
//!
//! Of several limits the lowest holds. For anything else an argument beats a policy.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::{PoliciesInEffect, Policy, QueueType, Retry, RetryType};
use crate::wire::{Table, Value};

const QUORUM_DELIVERY_LIMIT: u32 = 20;
/// About 50 days, where an exponential delay stops growing if nothing else caps it.
const LONGEST_RETRY_DELAY: Duration = Duration::from_millis(u32::MAX as u64);

static DEFAULT_SETTINGS: LazyLock<Arc<QueueSettings>> = LazyLock::new(Arc::default);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueSettings {
    pub quorum: bool,
    pub message_ttl: Option<Duration>,
    pub expires: Option<Duration>,
    pub max_length: Option<u64>,
    pub max_length_bytes: Option<u64>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<String>,
    pub dead_letter_routing_key: Option<String>,
    pub max_priority: u8,
    pub single_active_consumer: bool,
    pub consumer_timeout: Option<Duration>,
    /// How often a message may be delivered again.
    pub delivery_limit: Option<u32>,
    pub retry: Option<Retry>,
    pub deduplication: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    #[default]
    DropHead,
    RejectPublish,
    RejectPublishDlx,
}

impl Overflow {
    pub(super) fn from_name(name: &str) -> Option<Self> {
        match name {
            "drop-head" => Some(Self::DropHead),
            "reject-publish" => Some(Self::RejectPublish),
            "reject-publish-dlx" => Some(Self::RejectPublishDlx),
            _ => None,
        }
    }
}

impl QueueSettings {
    pub(super) fn resolve(arguments: &Table, policies: PoliciesInEffect) -> Arc<Self> {
        let sources = Sources { arguments, policies };
        let quorum = QueueType::of(arguments) == QueueType::Quorum;
        let retry = sources.retry();
        let overflow = sources.text("x-overflow").and_then(Overflow::from_name);
        let settings = Self {
            quorum,
            message_ttl: sources.shortest("x-message-ttl"),
            expires: sources.shortest("x-expires"),
            max_length: sources.lowest("x-max-length"),
            max_length_bytes: sources.lowest("x-max-length-bytes"),
            // RabbitMQ's quorum queues accept this strategy, and then use the default.
            overflow: overflow
                .filter(|overflow| !(quorum && *overflow == Overflow::RejectPublishDlx))
                .unwrap_or_default(),
            dead_letter_exchange: sources.text("x-dead-letter-exchange").map(Into::into),
            dead_letter_routing_key: sources.text("x-dead-letter-routing-key").map(Into::into),
            max_priority: sources.lowest("x-max-priority").unwrap_or(0) as u8,
            single_active_consumer: sources.flag("x-single-active-consumer"),
            consumer_timeout: sources.shortest("x-consumer-timeout"),
            delivery_limit: sources.delivery_limit(quorum).filter(|_| quorum || retry.is_some()),
            retry,
            deduplication: sources.flag("x-message-deduplication"),
        };
        if settings == **DEFAULT_SETTINGS { DEFAULT_SETTINGS.clone() } else { Arc::new(settings) }
    }

    /// For the hidden queue of a deduplication exchange. As in the plugin, its policy beats its
    /// arguments.
    pub(super) fn of_cache(arguments: &Table, policy: Option<&Arc<Policy>>) -> Self {
        let setting = |key| {
            let from_policy = policy.and_then(|policy| policy.definition.get(key));
            from_policy.or_else(|| arguments.get(key)).and_then(number)
        };
        Self {
            max_length: setting("x-cache-size"),
            message_ttl: setting("x-cache-ttl").map(Duration::from_millis),
            deduplication: true,
            ..Self::default()
        }
    }
}

/// A policy's keys are the arguments' without `x-`, which only the deduplication plugin keeps.
struct Sources<'a> {
    arguments: &'a Table,
    policies: PoliciesInEffect<'a>,
}

impl<'a> Sources<'a> {
    /// The strongest first.
    fn values(&self, key: &'a str) -> impl Iterator<Item = &'a Value> {
        let policies = self.policies;
        let from_policies =
            [&key["x-".len()..], key].into_iter().flat_map(move |key| policies.values(key));
        self.arguments.get(key).into_iter().chain(from_policies)
    }

    fn text(&self, key: &'a str) -> Option<&'a str> {
        self.values(key).next()?.as_str()
    }

    fn flag(&self, key: &'a str) -> bool {
        self.values(key).next().and_then(truth) == Some(true)
    }

    fn lowest(&self, key: &'a str) -> Option<u64> {
        self.values(key).filter_map(|value| value.as_integer()?.try_into().ok()).min()
    }

    fn shortest(&self, key: &'a str) -> Option<Duration> {
        self.lowest(key).map(Duration::from_millis)
    }

    /// A negative limit asks for none, and yields to any that is not negative.
    fn delivery_limit(&self, quorum: bool) -> Option<u32> {
        const KEY: &str = "x-delivery-limit";
        let is_set = self.values(KEY).any(|value| value.as_integer().is_some());
        let default = (quorum && !is_set).then_some(QUORUM_DELIVERY_LIMIT);
        self.lowest(KEY).map(|limit| limit.try_into().unwrap_or(u32::MAX)).or(default)
    }

    fn retry(&self) -> Option<Retry> {
        let duration = |key| self.values(key).find_map(number).map(Duration::from_millis);
        Some(Retry {
            min: duration("x-delayed-retry-min").filter(|min| !min.is_zero())?,
            max: duration("x-delayed-retry-max").unwrap_or(LONGEST_RETRY_DELAY),
            applies_to: RetryType::from_name(self.text("x-delayed-retry-type").unwrap_or("all"))?,
            multiplier: self.values("x-delayed-retry-multiplier").find_map(fraction),
        })
    }
}

/// Whether these arguments alone make a queue retry.
pub(super) fn asks_for_retries(arguments: &Table) -> bool {
    Sources { arguments, policies: PoliciesInEffect::default() }.retry().is_some()
}

pub(super) fn is_multiplier(value: &Value) -> bool {
    fraction(value).is_some_and(|multiplier| multiplier >= 1.0)
}

/// A boolean, or its name, which the deduplication plugin also takes.
pub(super) fn truth(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        _ => value.as_str()?.to_ascii_lowercase().parse().ok(),
    }
}

/// An integer that is not negative, or its digits, which the deduplication plugin also takes.
pub(super) fn number(value: &Value) -> Option<u64> {
    value.as_integer().or_else(|| value.as_str()?.parse().ok())?.try_into().ok()
}

fn fraction(value: &Value) -> Option<f64> {
    match *value {
        Value::F32(number) => Some(number.into()),
        Value::F64(number) => Some(number),
        Value::Decimal { scale, digits } => Some(f64::from(digits) / 10_f64.powi(scale.into())),
        _ => value.as_integer().map(|number| number as f64),
    }
}
