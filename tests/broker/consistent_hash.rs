//! The `x-consistent-hash` exchange, whose binding keys are weights.

use std::collections::BTreeMap;

use warrenmq::wire::Table;
use warrenmq::wire::method::*;

use crate::support::*;

const KEY_COUNT: usize = 400;
const EVEN: [(&str, &str); 3] = [("a", "10"), ("b", "10"), ("c", "10")];

fn prepared(broker: &Broker, arguments: Table, weights: &[(&str, &str)]) -> Channel {
    let channel = broker.channel();
    channel.call(ExchangeDeclare { arguments, ..exchange("x", "x-consistent-hash") });
    for (queue, weight) in weights {
        channel.declare(queue);
        channel.bind(queue, "x", weight);
    }
    channel
}

fn by_routing_key(key: &str) -> Message<'_> {
    Message::new("x", key, key)
}

/// Publishes one message for each key, and tells which queue each reached.
fn placement(channel: &Channel, message: fn(&str) -> Message) -> BTreeMap<String, &'static str> {
    (0..KEY_COUNT).for_each(|key| channel.publish(message(&key.to_string())));
    let mut placement = BTreeMap::new();
    for (queue, _) in EVEN {
        let keys = channel.drain_bodies(queue);
        assert!(keys.is_sorted_by_key(|key| key.parse::<usize>().unwrap()), "{keys:?}");
        for key in keys {
            assert_eq!(placement.insert(key, queue), None, "a message reached two queues");
        }
    }
    assert_eq!(placement.len(), KEY_COUNT);
    placement
}

fn share(placement: &BTreeMap<String, &str>, queue: &str) -> usize {
    placement.values().filter(|&&reached| reached == queue).count()
}

#[test]
fn a_key_keeps_its_queue_across_connections_and_restarts() {
    for mut broker in brokers() {
        let first = placement(&prepared(&broker, table! {}, &EVEN), by_routing_key);
        assert_eq!(placement(&broker.channel(), by_routing_key), first);
        broker.restart();
        assert_eq!(placement(&broker.channel(), by_routing_key), first);
    }
}

#[test]
fn keys_spread_by_weight() {
    for broker in brokers() {
        let channel = prepared(&broker, table! {}, &[("a", "10"), ("b", "10"), ("c", "60")]);
        let placement = placement(&channel, by_routing_key);
        let shares = EVEN.map(|(queue, _)| share(&placement, queue));
        assert!(shares[0] > 0 && shares[1] > 0 && shares[2] > KEY_COUNT / 2, "{shares:?}");
    }
}

#[test]
fn a_new_queue_takes_keys_and_moves_no_others() {
    for broker in brokers() {
        let channel = prepared(&broker, table! {}, &EVEN[..2]);
        channel.declare("c");
        let before = placement(&channel, by_routing_key);
        channel.bind("c", "x", "10");
        let after = placement(&channel, by_routing_key);
        assert_ne!(share(&after, "c"), 0);
        assert!(after.iter().all(|(key, &queue)| queue == "c" || queue == before[key]));
    }
}

#[test]
fn a_header_can_stand_in_for_the_key() {
    for broker in brokers() {
        let channel = prepared(&broker, table! { "hash-header" => "user" }, &EVEN);
        let first = placement(&channel, |key| Message::new("x", "same", key).header("user", key));
        assert!(EVEN.iter().all(|(queue, _)| share(&first, queue) > 0));
        assert_eq!(placement(&channel, |key| by_routing_key(key).header("user", key)), first);
    }
}

#[test]
fn a_weight_must_be_a_positive_number() {
    for broker in brokers() {
        let channel = prepared(&broker, table! {}, &[]);
        channel.declare("q");
        for routing_key in ["heavy", "", "0", "-1"] {
            let bind = QueueBind { queue: "q", exchange: "x", routing_key, ..Default::default() };
            channel.refusal(bind).assert_starts_with("channel 406");
        }
    }
}
