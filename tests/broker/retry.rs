//! Requeued messages that wait, longer each time, before they are delivered again.

use std::time::Instant;

use warrenmq::wire::Table;

use crate::support::*;

const AN_HOUR: i64 = 3_600_000;

/// Requeues one message once for each of `waits`, on a queue of each type.
fn assert_waits(mut arguments: Table, waits_milliseconds: &[u64]) {
    for broker in brokers() {
        let channel = broker.channel();
        for kind in ["classic", "quorum"] {
            arguments.set("x-queue-type", kind);
            channel.declare_with(kind, arguments.clone());
            channel.consume(kind);
            channel.fill(kind, ["m"]);
            let mut held = channel.delivery();
            for &wait in waits_milliseconds {
                let requeued = Instant::now();
                channel.requeue(held.tag);
                held = channel.delivery();
                assert_waited(requeued, wait);
                assert!(held.redelivered);
            }
        }
    }
}

#[test]
fn the_wait_is_the_minimum_times_the_delivery_count() {
    let arguments = table! {
        "x-delayed-retry-type" => "all",
        "x-delayed-retry-min" => 30,
        "x-delayed-retry-max" => AN_HOUR,
    };
    assert_waits(arguments, &[30, 60, 90]);
}

#[test]
fn a_multiplier_makes_the_wait_exponential() {
    let arguments = table! { "x-delayed-retry-min" => 10, "x-delayed-retry-multiplier" => 4 };
    assert_waits(arguments, &[10, 40, 160]);
}

/// Without the cap, the last wait would outlast the test's patience.
#[test]
fn the_maximum_caps_the_wait() {
    let arguments = table! {
        "x-delayed-retry-min" => 10,
        "x-delayed-retry-multiplier" => 20,
        "x-delayed-retry-max" => 30,
    };
    assert_waits(arguments, &[10, 30, 30, 30]);
}

#[test]
fn the_type_disabled_turns_the_wait_off() {
    let arguments =
        table! { "x-delayed-retry-type" => "disabled", "x-delayed-retry-min" => AN_HOUR };
    assert_waits(arguments, &[0, 0]);
}

#[test]
fn a_message_is_dead_lettered_at_the_delivery_limit() {
    for broker in brokers() {
        let channel = broker.channel();
        for kind in ["classic", "quorum"] {
            let arguments = table! { "x-queue-type" => kind, "x-delayed-retry-min" => 1, "x-delivery-limit" => 2 };
            channel.declare_dead_lettering(kind, arguments);
            channel.fill(kind, ["m"]);
            for _ in 0..3 {
                channel.requeue(channel.wait_and_get(kind).tag);
            }
            assert_eq!(channel.dead_letters(1), ["m delivery_limit"]);
        }
    }
}

#[test]
fn a_waiting_message_holds_up_no_other_and_keeps_waiting_through_a_restart() {
    for mut broker in brokers() {
        let channel = broker.channel();
        let started = Instant::now();
        for (queue, wait) in [("long", AN_HOUR), ("short", 600)] {
            channel.declare_with(queue, table! { "x-delayed-retry-min" => wait });
            channel.publish(Message::to(queue, "retried").persistent());
            channel.requeue(channel.get(queue).unwrap().tag);
        }
        channel.fill("long", ["next"]);
        assert_eq!(channel.drain_bodies("long"), ["next"]);
        channel.close();
        drop(channel);

        broker.restart();
        let channel = broker.channel();
        assert_eq!(channel.wait_and_get("short").text(), "retried");
        assert_waited(started, 600);
        assert!(channel.get("long").is_none());
    }
}

#[test]
fn invalid_settings_are_refused_by_name() {
    for broker in brokers() {
        let channel = broker.channel();
        for arguments in [
            table! { "x-delayed-retry-min" => -1 },
            table! { "x-delayed-retry-type" => "sometimes", "x-delayed-retry-min" => 1 },
            table! { "x-delayed-retry-max" => "long", "x-delayed-retry-min" => 1 },
            table! { "x-delayed-retry-multiplier" => 0, "x-delayed-retry-min" => 1 },
        ] {
            let refusal = channel.refusal(durable_queue("q", arguments.clone()));
            refusal.assert_starts_with("channel 406").assert_mentions(&arguments.0[0].0);
        }
    }
}
