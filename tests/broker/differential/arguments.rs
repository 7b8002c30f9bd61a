//! Random arguments and headers: mostly valid, and now and then not.
//!
//! Nothing here waits for a clock: a TTL is zero or an hour.

use fastrand::Rng;
use warrenmq::wire::{Table, Value};

const AN_HOUR: i64 = 3_600_000;

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn one_in(rng: &mut Rng, count: u8) -> bool {
    rng.u8(..count) == 0
}

/// A small number in any width.
fn integer(rng: &mut Rng, numbers: &[u8]) -> Value {
    let number = pick(rng, numbers);
    pick(
        rng,
        &[
            Value::U8(number),
            Value::I16(number.into()),
            Value::I32(number.into()),
            Value::I64(number.into()),
        ],
    )
}

fn string(rng: &mut Rng, texts: &[&str]) -> Value {
    pick(rng, texts).into()
}

pub fn queue(rng: &mut Rng, quorum: bool) -> Table {
    let mut arguments = Table::default();
    let mut sometimes = |count, name, value: fn(&mut Rng) -> Value| {
        if one_in(rng, count) {
            arguments.set(name, value(rng));
        }
    };
    sometimes(4, "x-max-length", |rng| integer(rng, &[0, 1, 2, 3, 5]));
    sometimes(8, "x-max-length-bytes", |rng| integer(rng, &[4, 10, 20]));
    sometimes(8, "x-single-active-consumer", |rng| rng.bool().into());
    sometimes(16, "x-expires", |_| AN_HOUR.into());
    sometimes(16, "x-unknown", |rng| integer(rng, &[1, 2]));
    if quorum {
        sometimes(1, "x-queue-type", |_| "quorum".into());
        sometimes(2, "x-delivery-limit", |rng| integer(rng, &[0, 1, 2]));
        // How far reject-publish lets a quorum queue overshoot depends on RabbitMQ's timing.
        sometimes(5, "x-overflow", |_| "drop-head".into());
        sometimes(16, "x-message-ttl", |_| AN_HOUR.into());
    } else {
        sometimes(8, "x-queue-type", |_| "classic".into());
        sometimes(4, "x-max-priority", |rng| integer(rng, &[1, 3, 9]));
        sometimes(3, "x-overflow", |rng| {
            string(rng, &["drop-head", "reject-publish", "reject-publish-dlx"])
        });
        sometimes(10, "x-message-ttl", |rng| pick(rng, &[0, AN_HOUR]).into());
        sometimes(16, "x-queue-mode", |rng| string(rng, &["default", "lazy"]));
    }
    arguments
}

/// A table with one argument that no classic queue accepts.
pub fn invalid_for_queue(rng: &mut Rng) -> Table {
    let choices = [
        ("x-message-ttl", Value::from(-1)),
        ("x-message-ttl", "5".into()),
        ("x-message-ttl", 315_360_000_001.into()),
        ("x-expires", 0.into()),
        ("x-max-length", (-1).into()),
        ("x-max-length-bytes", Value::F64(1.5)),
        ("x-max-priority", 256.into()),
        ("x-overflow", "spill".into()),
        ("x-dead-letter-exchange", 1.into()),
        ("x-dead-letter-routing-key", "alone".into()),
        ("x-single-active-consumer", "yes".into()),
        ("x-delivery-limit", 1.into()),
    ];
    Table::from([pick(rng, &choices)])
}

/// Headers of a message, and so also criteria of a binding.
pub fn headers(rng: &mut Rng) -> Table {
    let mut headers = Table::default();
    for name in ["b", "a", "x-c"] {
        if one_in(rng, 3) {
            let one = integer(rng, &[1]);
            headers.set(name, pick(rng, &[one.clone(), one, "1".into(), Value::Void]));
        }
    }
    headers
}

pub fn binding(rng: &mut Rng) -> Table {
    if rng.bool() {
        return Table::default();
    }
    let mut criteria = headers(rng);
    if rng.bool() {
        let modes = ["all", "any", "any", "all-with-x", "any-with-x", "most"];
        criteria.set("x-match", string(rng, &modes));
    }
    criteria
}
