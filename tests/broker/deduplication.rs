//! Dropping messages whose `x-deduplication-header` was seen, in a queue or in an exchange.

use std::time::Instant;

use serde_json::json;
use warrenmq::wire::Table;
use warrenmq::wire::method::*;

use crate::support::*;

/// Publishes to the exchange `x`, with the first letter of each body as its identity.
fn publish(channel: &Channel, bodies: &[&str]) {
    for body in bodies {
        let message = Message::new("x", "", body).persistent();
        channel.publish(message.header("x-deduplication-header", &body[..1]));
    }
}

fn prepared(broker: &Broker, declare: ExchangeDeclare, queue_arguments: Table) -> Channel {
    let channel = broker.channel();
    channel.call(declare);
    channel.declare_with("q", queue_arguments);
    channel.bind("q", "x", "");
    channel
}

fn deduplicating_queue(broker: &Broker) -> Channel {
    prepared(broker, exchange("x", "fanout"), table! { "x-message-deduplication" => true })
}

fn deduplicating_exchange(broker: &Broker, arguments: Table) -> Channel {
    let declare = ExchangeDeclare { arguments, ..exchange("x", "x-message-deduplication") };
    prepared(broker, declare, table! {})
}

#[test]
fn a_queue_holds_one_message_of_each_identity() {
    for broker in brokers() {
        let channel = deduplicating_queue(&broker);
        publish(&channel, &["a1", "b1", "a2"]);
        channel.fill("q", ["no header"; 2]);
        assert_eq!(channel.drain_bodies("q"), ["a1", "b1", "no header", "no header"]);
    }
}

#[test]
fn a_queue_forgets_a_message_that_has_left_it() {
    for broker in brokers() {
        let channel = deduplicating_queue(&broker);
        publish(&channel, &["a1"]);
        let held = channel.get("q").unwrap();
        publish(&channel, &["a2 while held"]);
        assert!(channel.get("q").is_none());
        channel.ack(held.tag);
        publish(&channel, &["a3 after the ack"]);
        assert_eq!(channel.drain_bodies("q"), ["a3 after the ack"]);
        publish(&channel, &["a4"]);
        channel.call(QueuePurge { queue: "q", ..Default::default() });
        publish(&channel, &["a5 after the purge"]);
        assert_eq!(channel.drain_bodies("q"), ["a5 after the purge"]);
    }
}

#[test]
fn an_exchange_remembers_what_any_connection_published() {
    for broker in brokers() {
        let channel = deduplicating_exchange(&broker, table! { "x-cache-size" => 100 });
        publish(&channel, &["a1"]);
        channel.ack(channel.wait_and_get("q").tag);
        for _ in 0..8 {
            let publisher = broker.channel();
            publisher.select_confirms();
            publish(&publisher, &["a2", "b1"]);
            assert_eq!(publisher.confirms(1..=2), [true; 2]);
        }
        assert_eq!(channel.drain_bodies("q"), ["b1"]);
    }
}

#[test]
fn an_exchange_remembers_no_more_than_its_cache_size() {
    for broker in brokers() {
        let channel = deduplicating_exchange(&broker, table! { "x-cache-size" => 1 });
        publish(&channel, &["a1", "a2", "b1"]);
        wait_until("the first identity to be forgotten", || {
            publish(&channel, &["a3"]);
            channel.ready("q") >= 3
        });
        assert_eq!(channel.drain_bodies("q")[..3], ["a1", "b1", "a3"]);
    }
}

#[test]
fn an_exchange_forgets_after_its_cache_ttl() {
    for broker in brokers() {
        let arguments = table! { "x-cache-size" => 100, "x-cache-ttl" => 150 };
        let channel = deduplicating_exchange(&broker, arguments);
        let started = Instant::now();
        wait_until("a second copy to pass", || {
            publish(&channel, &["a"]);
            channel.ready("q") >= 2
        });
        assert_waited(started, 150);
    }
}

#[test]
fn a_message_can_ask_to_be_remembered_for_longer_than_the_cache_ttl() {
    for broker in brokers() {
        let arguments = table! { "x-cache-size" => 100, "x-cache-ttl" => 20 };
        let channel = deduplicating_exchange(&broker, arguments);
        let lasting = Message::new("x", "", "a1").header("x-deduplication-header", "a");
        channel.publish_confirmed([lasting.header("x-cache-ttl", 3_600_000)]);
        wait_until("a later key to be forgotten", || {
            publish(&channel, &["b"]);
            channel.ready("q") >= 3
        });
        let last = broker.channel();
        last.select_confirms();
        publish(&last, &["a2"]);
        last.confirms([1]);
        assert!(!last.drain_bodies("q").contains(&"a2".to_owned()));
    }
}

#[test]
fn a_policy_sets_the_cache_of_an_exchange() {
    for broker in brokers() {
        let channel = deduplicating_exchange(&broker, table! { "x-cache-size" => 100 });
        let definition = json!({"x-cache-ttl": 20, "x-cache-persistence": "disk"});
        broker
            .api()
            .put("/api/policies/%2F/p", json!({"pattern": "^x$", "definition": definition}));
        wait_until("a second copy to pass", || {
            publish(&channel, &["a"]);
            channel.ready("q") >= 2
        });
    }
}

#[test]
fn a_policy_or_a_flag_in_words_makes_a_queue_deduplicate() {
    for broker in brokers() {
        let channel = prepared(&broker, exchange("x", "fanout"), table! {});
        let definition = json!({"x-message-deduplication": true});
        broker
            .api()
            .put("/api/policies/%2F/p", json!({"pattern": "^q$", "definition": definition}));
        channel.declare_with("in words", table! { "x-message-deduplication" => "true" });
        channel.bind("in words", "x", "");
        publish(&channel, &["a1", "a2"]);
        assert_eq!(["q", "in words"].map(|queue| channel.drain_bodies(queue)), [["a1"]; 2]);
    }
}

#[test]
fn a_message_that_left_while_a_policy_was_lifted_is_forgotten() {
    for restarts in [false, true] {
        for mut broker in brokers() {
            let path = "/api/policies/%2F/p";
            let policy = json!({"pattern": "^q$", "definition": {"x-message-deduplication": true}});
            let channel = prepared(&broker, exchange("x", "fanout"), table! {});
            broker.api().put(path, policy.clone());
            publish(&channel, &["a1"]);
            channel.close();
            drop(channel);
            assert_eq!(broker.api().request("DELETE", path, json!(null)).0, 204);
            if restarts {
                broker.restart();
            }
            let channel = broker.channel();
            assert_eq!(channel.drain_bodies("q"), ["a1"]);
            broker.api().put(path, policy);
            publish(&channel, &["a2"]);
            assert_eq!(channel.drain_bodies("q"), ["a2"]);
        }
    }
}

#[test]
fn a_redeclare_need_not_repeat_the_flag() {
    for broker in brokers() {
        let channel = deduplicating_queue(&broker);
        channel.declare("q");
        publish(&channel, &["a1", "a2"]);
        assert_eq!(channel.drain_bodies("q"), ["a1"]);
    }
}

#[test]
fn both_remember_through_a_crash() {
    let setups: [fn(&Broker) -> Channel; 2] = [deduplicating_queue, |broker| {
        deduplicating_exchange(broker, table! { "x-cache-size" => 100 })
    }];
    for setup in setups {
        for mut broker in brokers() {
            let channel = setup(&broker);
            channel.select_confirms();
            publish(&channel, &["a1"]);
            assert_eq!(channel.confirms([1]), [true]);

            broker.crash_and_restart();
            let channel = broker.channel();
            channel.consume("q");
            publish(&channel, &["a2", "b1"]);
            assert_eq!(bodies(&channel.deliveries(2)), ["a1", "b1"]);
        }
    }
}
