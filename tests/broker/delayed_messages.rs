//! The `x-delayed-message` exchange.

use std::time::Instant;

use warrenmq::wire::Value;
use warrenmq::wire::method::*;

use crate::support::*;

const AN_HOUR: i64 = 3_600_000;

fn delaying(kind: &str) -> ExchangeDeclare<'static> {
    let arguments = table! { "x-delayed-type" => kind };
    ExchangeDeclare { arguments, ..exchange("x", "x-delayed-message") }
}

/// A channel, with `q` bound to the exchange `x` by `key`.
fn prepared(broker: &Broker, kind: &str, key: &str) -> Channel {
    let channel = broker.channel();
    channel.call(delaying(kind));
    channel.declare("q");
    channel.bind("q", "x", key);
    channel
}

fn delayed(body: &str, milliseconds: impl Into<Value>) -> Message<'static> {
    Message::new("x", "key", body).header("x-delay", milliseconds)
}

#[test]
fn messages_arrive_when_they_are_due() {
    for broker in brokers() {
        let channel = prepared(&broker, "direct", "key");
        channel.consume("q");
        let started = Instant::now();
        channel.publish_confirmed([
            delayed("not today", AN_HOUR),
            delayed("sooner", Value::I16(100)),
            delayed("later", Value::I32(200)),
        ]);
        for (body, milliseconds) in [("sooner", 100), ("later", 200)] {
            let delivery = channel.delivery();
            assert_waited(started, milliseconds);
            assert_eq!(
                (&*delivery.text(), &*delivery.exchange, &*delivery.routing_key),
                (body, "x", "key")
            );
        }
        channel.assert_quiet(&["q"]);
    }
}

#[test]
fn without_a_positive_delay_a_message_is_routed_at_once() {
    for broker in brokers() {
        let channel = prepared(&broker, "direct", "key");
        channel.publish_confirmed([
            Message::new("x", "key", "none"),
            delayed("0", 0),
            delayed("-5", -5),
        ]);
        assert_eq!(channel.drain_bodies("q"), ["none", "0", "-5"]);
    }
}

#[test]
fn routing_follows_the_delayed_type() {
    for broker in brokers() {
        let channel = prepared(&broker, "topic", "a.*");
        for key in ["b.unmatched", "a.matched"] {
            channel.publish(Message::new("x", key, key).header("x-delay", 10));
        }
        assert_eq!(channel.wait_and_get("q").text(), "a.matched");
        assert_eq!(channel.ready("q"), 0);
    }
}

#[test]
fn the_delayed_type_must_be_an_exchange_type() {
    for broker in brokers() {
        let channel = broker.channel();
        let untyped = exchange("x", "x-delayed-message");
        for declare in [untyped, delaying("unheard-of"), delaying("x-delayed-message")] {
            let refusal = channel.refusal(declare);
            refusal.assert_starts_with("channel 406").assert_mentions("x-delayed-type");
        }
    }
}

#[test]
fn a_confirmed_message_keeps_waiting_through_a_crash() {
    for mut broker in brokers() {
        let started = Instant::now();
        let messages = [delayed("not today", AN_HOUR), delayed("due", 600)];
        prepared(&broker, "direct", "key").publish_confirmed(messages.map(Message::persistent));

        broker.crash_and_restart();
        let channel = broker.channel();
        assert_eq!(channel.wait_and_get("q").text(), "due");
        assert_waited(started, 600);
        assert!(!channel.drain_bodies("q").contains(&"not today".to_owned()));
    }
}

#[test]
fn blind_copy_keys_route_a_message_once_it_is_due() {
    for broker in brokers() {
        let channel = prepared(&broker, "direct", "blind");
        channel.publish(delayed("m", 1).header("BCC", Value::Array(vec!["blind".into()])));
        assert_eq!(channel.wait_and_get("q").header("BCC"), None);
    }
}
