//! The arguments of queues and exchanges: which are valid, and which a redeclare must repeat.
//!
//! Arguments not named here are kept and ignored. Texts and the order of checks are RabbitMQ's.

use super::resource::{check_length, precondition_failed};
use super::settings::{asks_for_retries, is_multiplier, number, truth};
use super::{ExchangeKind, Located, Overflow, QueueType, RetryType};
use crate::routing::Matcher;
use crate::wire::{AmqpError, Result, Table, Value};

/// Ten years.
const LONGEST_MILLISECONDS: i64 = 315_360_000_000;

/// A redeclare need not repeat it: RabbitMQ does not compare a plugin's arguments.
const DEDUPLICATION: &str = "x-message-deduplication";

pub(super) const LEADER_LOCATORS: &[&str] =
    &["client-local", "balanced", "random", "least-leaders"];
pub(super) const DEAD_LETTER_STRATEGIES: &[&str] = &["at-most-once", "at-least-once"];
pub(super) const QUEUE_MODES: &[&str] = &["default", "lazy"];

/// The complaint about a value, if there is one.
type Check = fn(&Value) -> Option<String>;

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Any,
    Classic,
    Quorum,
    Stream,
}

const QUEUE_ARGUMENTS: &[(&str, Scope, Check)] = &[
    ("x-expires", Scope::Any, positive_duration),
    ("x-message-ttl", Scope::Any, duration),
    ("x-dead-letter-exchange", Scope::Any, name),
    ("x-dead-letter-routing-key", Scope::Any, name),
    ("x-dead-letter-strategy", Scope::Quorum, |value| {
        text(value, |name| DEAD_LETTER_STRATEGIES.contains(&name), "invalid_dlx_strategy")
    }),
    ("x-max-length", Scope::Any, not_negative),
    ("x-max-length-bytes", Scope::Any, not_negative),
    ("x-max-in-memory-length", Scope::Quorum, not_negative),
    ("x-max-in-memory-bytes", Scope::Quorum, not_negative),
    ("x-max-priority", Scope::Classic, |value| {
        not_negative(value).or_else(|| above(value, u8::MAX.into(), "max_value_exceeded"))
    }),
    ("x-overflow", Scope::Any, |value| {
        text(value, |name| Overflow::from_name(name).is_some(), "invalid_overflow")
    }),
    ("x-queue-mode", Scope::Classic, |value| {
        let complaint = format!("\"unsupported queue mode '{value}'\"");
        text(value, |name| QUEUE_MODES.contains(&name), &complaint)
    }),
    ("x-queue-version", Scope::Classic, |value| {
        let complaint = || format!("\"unsupported queue version '{value}'\"");
        integer(value).or_else(|| (!matches!(value.as_integer(), Some(1 | 2))).then(complaint))
    }),
    ("x-single-active-consumer", Scope::Any, boolean),
    ("x-quorum-initial-group-size", Scope::Quorum, positive),
    ("x-queue-leader-locator", Scope::Any, |value| {
        text(value, |name| LEADER_LOCATORS.contains(&name), "invalid_queue_locator_arg")
    }),
    ("x-delivery-limit", Scope::Quorum, |_| None),
    ("x-max-age", Scope::Stream, |_| None),
    ("x-stream-max-segment-size-bytes", Scope::Stream, |_| None),
    ("x-stream-filter-size-bytes", Scope::Stream, |_| None),
    ("x-initial-cluster-size", Scope::Stream, |_| None),
    ("x-delayed-retry-type", Scope::Any, |value| {
        text(value, RetryType::is_setting, "\"expected disabled, all, failed or returned\"")
    }),
    ("x-delayed-retry-min", Scope::Any, duration),
    ("x-delayed-retry-max", Scope::Any, duration),
    ("x-delayed-retry-multiplier", Scope::Any, |value| {
        (!is_multiplier(value)).then(|| "\"expected a number that is at least 1\"".into())
    }),
    (DEDUPLICATION, Scope::Any, |value| truth(value).is_none().then(|| unacceptable_type(value))),
];

impl Scope {
    /// A classic queue counts deliveries too, once it retries them.
    fn admits(self, key: &str, arguments: &Table) -> bool {
        let queue_type = QueueType::of(arguments);
        match self {
            Self::Any => true,
            Self::Classic => queue_type == QueueType::Classic,
            Self::Quorum => {
                queue_type == QueueType::Quorum
                    || key == "x-delivery-limit" && asks_for_retries(arguments)
            }
            Self::Stream => false,
        }
    }
}

pub(super) fn check_queue_type(queue: Located, arguments: &Table) -> Result<()> {
    let Some(value) = arguments.get(QueueType::ARGUMENT) else { return Ok(()) };
    let complaint = match value.as_str() {
        Some(name) if QueueType::from_name(name).is_some() => return Ok(()),
        Some("stream") => "streams are not supported; use a classic or quorum queue".into(),
        Some(name) => format!("\"unsupported queue type '{name}'\""),
        None => unacceptable_type(value),
    };
    Err(invalid(queue, QueueType::ARGUMENT, &complaint))
}

pub(super) fn check_queue_arguments(queue: Located, arguments: &Table) -> Result<()> {
    for (key, scope, check) in QUEUE_ARGUMENTS {
        let Some(value) = arguments.get(key) else { continue };
        if let Some(complaint) = check(value) {
            return Err(invalid(queue, key, &complaint));
        }
        if !scope.admits(key, arguments) {
            return Err(precondition_failed(format_args!(
                "invalid arg '{key}' for {queue} of queue type rabbit_{}_queue",
                QueueType::of(arguments).as_str()
            )));
        }
    }
    let has = |key| arguments.get(key).is_some();
    if has("x-dead-letter-routing-key") && !has("x-dead-letter-exchange") {
        return Err(invalid(queue, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined"));
    }
    Ok(())
}

pub(super) fn check_same_queue_arguments(queue: Located, new: &Table, old: &Table) -> Result<()> {
    let compared = QUEUE_ARGUMENTS
        .iter()
        .filter(|(key, scope, _)| *key != DEDUPLICATION && scope.admits(key, old));
    // Of several that differ, this order names the same one as RabbitMQ.
    let is_quorum = QueueType::of(old) == QueueType::Quorum;
    let follows_type =
        |key: &&str| is_quorum && matches!(*key, "x-delivery-limit" | "x-message-ttl");
    let (mut after, mut before): (Vec<_>, Vec<_>) =
        compared.map(|(key, ..)| *key).partition(follows_type);
    before.sort_by_key(|key| is_quorum && !key.starts_with("x-dead-letter-"));
    after.sort_unstable();
    check_same_arguments(queue, before, new, old)?;
    let type_name = |arguments| QueueType::of(arguments).as_str();
    queue.check_same(QueueType::ARGUMENT, type_name(new), type_name(old))?;
    check_same_arguments(queue, after, new, old)
}

pub(super) fn check_exchange_arguments(kind: ExchangeKind, arguments: &Table) -> Result<()> {
    Matcher::new(kind.algorithm(arguments)?, arguments)?;
    if kind != ExchangeKind::Deduplication {
        return Ok(());
    }
    let is_positive = |value| number(value).is_some_and(|number| number > 0);
    if !arguments.get("x-cache-size").is_some_and(is_positive) {
        return Err(precondition_failed(
            "Missing or invalid argument, 'x-cache-size' must be an integer greater than 0",
        ));
    }
    if !arguments.get("x-cache-ttl").is_none_or(is_positive) {
        return Err(precondition_failed(
            "Invalid argument, 'x-cache-ttl' must be an integer greater than 0",
        ));
    }
    Ok(())
}

/// An argument that names an exchange is checked before anything else, in words of its own.
pub(super) fn check_names_exchange(owner: Located, arguments: &Table, key: &str) -> Result<()> {
    match arguments.get(key) {
        None => Ok(()),
        Some(value) if let Some(name) = value.as_str() => check_length(key, name),
        Some(value) => Err(precondition_failed(format_args!(
            "invalid type '{}' for arg '{key}' in {owner}",
            value.type_name()
        ))),
    }
}

/// Integers are the same whatever their width.
pub(super) fn check_same_arguments<'k>(
    owner: Located,
    keys: impl IntoIterator<Item = &'k str>,
    new: &Table,
    old: &Table,
) -> Result<()> {
    let typed = |value: &Value| format!("the value '{value}' of type '{}'", value.type_name());
    keys.into_iter().try_for_each(|key| match (new.get(key), old.get(key)) {
        (None, None) => Ok(()),
        (Some(new), None) => Err(owner.inequivalent(key, typed(new), "none")),
        (None, Some(old)) => Err(owner.inequivalent(key, "none", typed(old))),
        (Some(new), Some(old)) => match new.as_integer().zip(old.as_integer()) {
            Some((new, old)) => owner.check_same(key, new, old),
            None => owner.check_same(key, new, old),
        },
    })
}

fn invalid(queue: Located, key: &str, complaint: &str) -> AmqpError {
    precondition_failed(format_args!("invalid arg '{key}' for {queue}: {complaint}"))
}

fn unacceptable_type(value: &Value) -> String {
    format!("{{unacceptable_type,{}}}", value.type_name())
}

fn boolean(value: &Value) -> Option<String> {
    (!matches!(value, Value::Bool(_))).then(|| unacceptable_type(value))
}

fn text(value: &Value, is_valid: fn(&str) -> bool, complaint: &str) -> Option<String> {
    match value.as_str() {
        Some(text) => (!is_valid(text)).then(|| complaint.into()),
        None => Some(unacceptable_type(value)),
    }
}

fn name(value: &Value) -> Option<String> {
    text(value, |name| check_length("", name).is_ok(), "\"longer than 255 bytes\"")
}

fn integer(value: &Value) -> Option<String> {
    let complaint = || format!("\"expected integer, got {}\"", value.type_name());
    value.as_integer().is_none().then(complaint)
}

fn not_negative(value: &Value) -> Option<String> {
    integer(value)
        .or_else(|| (value.as_integer()? < 0).then(|| format!("{{value_negative,{value}}}")))
}

fn positive(value: &Value) -> Option<String> {
    not_negative(value).or_else(|| (value.as_integer()? == 0).then(|| "{value_zero,0}".into()))
}

fn above(value: &Value, limit: i64, complaint: &str) -> Option<String> {
    (value.as_integer()? > limit).then(|| format!("{{{complaint},{value}}}"))
}

fn duration(value: &Value) -> Option<String> {
    not_negative(value).or_else(|| above(value, LONGEST_MILLISECONDS, "value_too_large"))
}

fn positive_duration(value: &Value) -> Option<String> {
    positive(value).or_else(|| duration(value))
}
