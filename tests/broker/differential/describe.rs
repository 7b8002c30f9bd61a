//! Operations and sights as text, without the order of headers and keys, or the time of a death.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use warrenmq::wire::{ContentHeader, Frame, FrameKind, Method, Properties, Table, Value};

use super::operation::Operation;
use super::side::Sight;
use crate::support::text;

pub fn sight(sight: &Sight) -> String {
    match sight {
        Sight::Command(command) if command.properties.is_empty() => method(&command.method()),
        Sight::Command(command) => {
            let (properties, body) = (properties(&command.properties), text(&command.body));
            format!("{}{properties} '{body}'", method(&command.method()))
        }
        Sight::Confirm { number, accepted: true } => format!("publish {number} acked"),
        Sight::Confirm { number, accepted: false } => format!("publish {number} nacked"),
        Sight::Closed(closed) => {
            format!("{closed:?} ({}.{})", closed.cause.class, closed.cause.method)
        }
    }
}

pub fn operation(operation: &Operation) -> String {
    let mut rest = match operation {
        Operation::Call(frames) | Operation::Cast { frames, .. } => &frames[..],
        Operation::CloseChannel => return "closes its channel".to_owned(),
        Operation::CloseConnection => return "closes its connection".to_owned(),
    };
    let mut description = "sends".to_owned();
    while let Some(frame) = Frame::parse(rest, usize::MAX).unwrap() {
        description += &match frame.kind {
            FrameKind::Method => format!(" {}", method(&Method::decode(frame.payload).unwrap())),
            FrameKind::Header => {
                properties(ContentHeader::decode(frame.payload).unwrap().properties)
            }
            _ => format!(" '{}'", text(frame.payload)),
        };
        rest = &rest[frame.wire_bytes()..];
    }
    description
}

fn method(method: &Method) -> String {
    match method {
        // The count of consumers is compared after every step, where it can be.
        Method::QueueDeclareOk(ok) => {
            format!("declare-ok {}, {} ready", ok.queue, ok.message_count)
        }
        _ => readable(format!("{method:?}")),
    }
}

fn properties(encoded: &[u8]) -> String {
    let properties = Properties::decode(encoded).unwrap();
    let headers = properties.headers.map(|raw| comparable(Value::Table(raw.into())));
    readable(format!(" {:?} {headers:?}", Properties { headers: None, ..properties }))
}

fn comparable(value: Value) -> Value {
    match value {
        Value::Timestamp(_) => Value::Timestamp(0),
        Value::Array(mut elements) => {
            // A key that `BCC` repeats moves in RabbitMQ's `routing-keys`.
            elements.sort_by(|left, right| left.as_str().cmp(&right.as_str()));
            Value::Array(elements.into_iter().map(comparable).collect())
        }
        Value::Table(Table(mut entries)) => {
            entries.sort_by(|(left, _), (right, _)| left.cmp(right));
            let entries = entries.into_iter().map(|(key, value)| (key, comparable(value)));
            Value::Table(Table(entries.collect()))
        }
        other => other,
    }
}

/// Turns the lists of bytes in debug output into text, and drops the fields that are not set.
fn readable(debug: String) -> String {
    static BYTES: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[([0-9, ]+)\]").unwrap());
    static UNSET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r" [a-z_]+: (false|None|\[\]|Table\(\[\]\)),?| ticket: 0,").unwrap()
    });
    let as_text = |list: &Captures| {
        let bytes: Vec<u8> = list[1].split(", ").map(|byte| byte.parse().unwrap()).collect();
        format!("\"{}\"", bytes.escape_ascii())
    };
    UNSET.replace_all(&BYTES.replace_all(&debug, as_text), "").into_owned()
}
