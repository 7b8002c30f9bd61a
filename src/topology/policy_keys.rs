//! The keys of a policy's definition, and the values that each takes. Texts are RabbitMQ's.

use super::arguments::{DEAD_LETTER_STRATEGIES, LEADER_LOCATORS, QUEUE_MODES};
use super::resource::{check_length, check_name, precondition_failed};
use super::settings::is_multiplier;
use super::{Overflow, Policy, PolicyKind, RetryType};
use crate::wire::{Result, Value};

/// The key, what a complaint calls its value, and the test of that value.
type Setting = (&'static str, &'static str, fn(&Value) -> bool);

const SHARED_SETTINGS: &[Setting] = &[
    ("expires", "queue expiry", at_least::<1>),
    ("message-ttl", "message TTL", at_least::<0>),
    ("max-length", "maximum length", at_least::<0>),
    ("max-length-bytes", "maximum length in bytes", at_least::<0>),
    ("max-in-memory-length", "maximum length in memory", at_least::<0>),
    ("max-in-memory-bytes", "maximum memory in bytes", at_least::<0>),
    ("delivery-limit", "delivery limit", at_least::<{ i64::MIN }>),
    ("queue-version", "queue-version value", |value| matches!(value.as_integer(), Some(1 | 2))),
    ("overflow", "overflow value", |value| value.as_str().and_then(Overflow::from_name).is_some()),
    ("target-group-size", "group size", at_least::<1>),
];

const REGULAR_SETTINGS: &[Setting] = &[
    ("alternate-exchange", "alternate exchange name", is_name),
    ("consumer-timeout", "consumer timeout", at_least::<0>),
    ("dead-letter-exchange", "dead letter exchange name", is_name),
    ("dead-letter-routing-key", "dead letter routing key", is_name),
    ("dead-letter-strategy", "dead letter strategy", |value| is_in(value, DEAD_LETTER_STRATEGIES)),
    ("queue-mode", "queue-mode value", |value| is_in(value, QUEUE_MODES)),
    ("queue-leader-locator", "queue leader locator value", |value| is_in(value, LEADER_LOCATORS)),
    ("queue-master-locator", "queue master locator value", is_name),
    ("max-age", "max age", is_name),
    ("initial-cluster-size", "cluster size", at_least::<0>),
    ("stream-max-segment-size-bytes", "segment size", at_least::<0>),
    ("stream-filter-size-bytes", "filter size", at_least::<16>),
    ("delayed-retry-type", "retry type", |value| value.as_str().is_some_and(RetryType::is_setting)),
    ("delayed-retry-min", "retry delay", at_least::<0>),
    ("delayed-retry-max", "retry delay", at_least::<0>),
    ("delayed-retry-multiplier", "retry multiplier", is_multiplier),
    ("message-deduplication", "deduplication flag", is_boolean),
    ("x-message-deduplication", "deduplication flag", is_boolean),
    ("x-cache-size", "cache size", at_least::<1>),
    ("x-cache-ttl", "cache TTL", at_least::<1>),
    ("x-cache-persistence", "cache persistence", |value| is_in(value, &["disk", "memory"])),
];

fn at_least<const LEAST: i64>(value: &Value) -> bool {
    value.as_integer().is_some_and(|number| number >= LEAST)
}

fn is_boolean(value: &Value) -> bool {
    matches!(value, Value::Bool(_))
}

fn is_name(value: &Value) -> bool {
    value.as_str().is_some_and(|name| check_length("", name).is_ok())
}

fn is_in(value: &Value, names: &[&str]) -> bool {
    value.as_str().is_some_and(|name| names.contains(&name))
}

/// A value as RabbitMQ's complaints print it.
fn term(value: &Value) -> String {
    match value {
        Value::String(_) => format!("<<\"{value}\">>"),
        _ => value.to_string(),
    }
}

impl Policy {
    pub(super) fn check(&self, kind: PolicyKind) -> Result<()> {
        check_name("the policy name", &self.name)?;
        match self.complaint(kind) {
            Some(complaint) => {
                Err(precondition_failed(format!("Validation failed\n\n{complaint}\n")))
            }
            None => Ok(()),
        }
    }

    fn complaint(&self, kind: PolicyKind) -> Option<String> {
        if self.definition.0.is_empty() {
            return Some("no policy provided".into());
        }
        let own_settings = if kind == PolicyKind::Regular { REGULAR_SETTINGS } else { &[] };
        let mut unknown = Vec::new();
        for (key, value) in &self.definition.0 {
            match SHARED_SETTINGS.iter().chain(own_settings).find(|(known, ..)| known == key) {
                Some((_, _, is_valid)) if is_valid(value) => {}
                Some((_, what, _)) => {
                    return Some(format!("{} is not a valid {what}", term(value)));
                }
                None => unknown.push(format!("{{<<\"{key}\">>,{}}}", term(value))),
            }
        }
        (!unknown.is_empty())
            .then(|| format!("[{}] are not recognised policy settings", unknown.join(",")))
    }
}
