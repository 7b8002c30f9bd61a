//! Where dead messages go, and the history that they carry.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use warrenmq::wire::method::*;
use warrenmq::wire::{Table, Value};

use crate::support::*;

fn strings<const N: usize>(texts: [&str; N]) -> Value {
    Value::Array(texts.map(Value::from).into())
}

fn dead_letter_to(queue: &str) -> Table {
    table! { "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => queue }
}

fn deaths(letter: &Delivery) -> Vec<Table> {
    let Some(Value::Array(deaths)) = letter.header("x-death") else { panic!("{letter:?}") };
    deaths.iter().map(|death| death.as_table().unwrap().clone()).collect()
}

/// Each entry of `x-death` as `QUEUE REASON COUNT`.
fn history(letter: &Delivery) -> Vec<String> {
    let describe = |death: &Table| {
        let [queue, reason] =
            ["queue", "reason"].map(|key| death.get(key).unwrap().as_str().unwrap());
        format!("{queue} {reason} {}", death.get("count").unwrap().as_integer().unwrap())
    };
    deaths(letter).iter().map(describe).collect()
}

/// The queue, reason and exchange of the `first` or the `last` death.
fn summary(letter: &Delivery, which: &str) -> [Value; 3] {
    ["queue", "reason", "exchange"]
        .map(|key| letter.header(&format!("x-{which}-death-{key}")).unwrap())
}

#[test]
fn a_rejected_message_tells_exactly_how_it_died() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! {});
        channel.bind("q", "amq.direct", "key");
        let message = Message::new("amq.direct", "key", "m").expiration("3600000").header("own", 1);
        channel.publish(message.header("CC", strings(["copy"])).header("BCC", strings(["blind"])));
        channel.discard(channel.get("q").unwrap().tag);

        let letter = channel.wait_and_get("dead");
        assert_eq!(
            (&*letter.exchange, &*letter.routing_key, letter.redelivered),
            ("", "dead", false)
        );
        assert_eq!(letter.properties().expiration, None);
        let kept = ["own", "CC", "BCC"].map(|name| letter.header(name));
        assert_eq!(kept, [Some(1.into()), Some(strings(["copy"])), None]);
        for which in ["first", "last"] {
            assert_eq!(summary(&letter, which), ["q", "rejected", "amq.direct"].map(Value::from));
        }

        let [mut death] = deaths(&letter).try_into().unwrap();
        let Some(&Value::Timestamp(time)) = death.get("time") else { panic!("{death:?}") };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        assert!(time.abs_diff(now) < 3600, "{time} is not in seconds since 1970");
        death.0.sort_by(|(left, _), (right, _)| left.cmp(right));
        let expected = table! {
            "count" => 1,
            "exchange" => "amq.direct",
            "original-expiration" => "3600000",
            "queue" => "q",
            "reason" => "rejected",
            "routing-keys" => strings(["key", "copy"]),
            "time" => Value::Timestamp(time),
        };
        assert_eq!(death, expected);
    }
}

#[test]
fn without_a_dead_letter_key_the_original_keys_route() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", table! { "x-dead-letter-exchange" => "amq.direct" });
        for (queue, key) in [("by key", "q"), ("by copy", "copy")] {
            channel.declare(queue);
            channel.bind(queue, "amq.direct", key);
        }
        channel.publish(Message::to("q", "m").header("CC", strings(["copy"])));
        let delivery_tag = channel.get("q").unwrap().tag;
        channel.send(BasicNack { delivery_tag, multiple: true, requeue: false });
        for queue in ["by key", "by copy"] {
            let letter = channel.wait_and_get(queue);
            assert_eq!((&*letter.exchange, &*letter.routing_key), ("amq.direct", "q"));
        }
    }
}

#[test]
fn repeated_deaths_are_counted_newest_first() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("work", dead_letter_to("wait"));
        let mut waiting = dead_letter_to("work");
        waiting.set("x-message-ttl", 1);
        channel.declare_with("wait", waiting);
        channel.consume("work");
        channel.fill("work", ["m"]);
        for _ in 0..3 {
            channel.discard(channel.delivery().tag);
        }
        let letter = channel.delivery();
        assert_eq!(history(&letter), ["wait expired 3", "work rejected 3"]);
        assert_eq!(summary(&letter, "first"), ["work", "rejected", ""].map(Value::from));
        assert_eq!(summary(&letter, "last"), ["wait", "expired", ""].map(Value::from));
    }
}

#[test]
fn a_dead_letter_routing_key_ends_the_routing_by_cc() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("dead", table! { "x-dead-letter-exchange" => "" });
        channel.declare_with(
            "q",
            table! { "x-dead-letter-exchange" => "", "x-dead-letter-routing-key" => "dead" },
        );
        channel.declare("copy");
        channel.publish(Message::to("q", "m").header("CC", strings(["copy"])));
        for queue in ["q", "dead"] {
            channel.discard(channel.wait_and_get(queue).tag);
        }
        let letter = channel.wait_and_get("dead");
        assert_eq!(deaths(&letter)[0].get("routing-keys"), Some(&strings(["dead"])));
        assert_eq!(channel.ready("copy"), 1);
    }
}

#[test]
fn a_history_that_a_client_publishes_is_overwritten() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! {});
        let mut headers = Table::default();
        for _ in 0..2 {
            channel.publish(Message { headers, ..Message::to("q", "m") });
            channel.discard(channel.get("q").unwrap().tag);
            let letter = channel.wait_and_get("dead");
            assert_eq!(history(&letter), ["q rejected 1"]);
            headers = letter.headers();
        }
    }
}

#[test]
fn a_cycle_without_a_rejection_drops_the_message() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("witness");
        channel.declare_with(
            "q",
            table! { "x-dead-letter-exchange" => "amq.fanout", "x-message-ttl" => 1 },
        );
        channel.bind("q", "amq.fanout", "");
        channel.bind("witness", "amq.fanout", "");
        for body in ["1", "2", "3"] {
            channel.fill("q", [body]);
            assert_eq!(channel.wait_and_get("witness").text(), body);
        }
        assert_eq!((channel.ready("q"), channel.ready("witness")), (0, 0));
    }
}

#[test]
fn a_missing_exchange_drops_the_message() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", table! { "x-dead-letter-exchange" => "missing" });
        channel.fill("q", ["m"]);
        channel.discard(channel.get("q").unwrap().tag);
        assert!(channel.get("q").is_none());
    }
}

#[test]
fn purge_and_delete_dead_letter_nothing() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! {});
        channel.fill("q", ["purged"]);
        channel.call(QueuePurge { queue: "q", ..Default::default() });
        channel.fill("q", ["deleted"]);
        channel.call(QueueDelete { queue: "q", ..Default::default() });

        channel.declare_dead_lettering("q", table! { "x-max-length" => 0 });
        channel.fill("q", ["last"]);
        assert_eq!(channel.dead_letters(1), ["last maxlen"]);
    }
}

#[test]
fn an_auto_delete_queue_dead_letters_nothing_when_it_goes() {
    for broker in brokers() {
        let (channel, consumer) = (broker.channel(), broker.channel());
        let mut arguments = dead_letter_to("dead");
        arguments.set("x-max-length", 0);
        channel.declare("dead");
        consumer.call(QueueDeclare { auto_delete: true, ..durable_queue("q", arguments.clone()) });
        consumer.consume("q");
        consumer.fill("q", ["would overflow if it came back"]);
        consumer.delivery();
        consumer.close();

        channel.declare_with("q", arguments);
        channel.fill("q", ["last"]);
        assert_eq!(channel.dead_letters(1), ["last maxlen"]);
    }
}

#[test]
fn a_crash_while_dead_lettering_loses_nothing() {
    let numbers: BTreeSet<_> = (0..500).map(|number| number.to_string()).collect();
    for mut broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! {});
        channel
            .publish_confirmed(numbers.iter().map(|number| Message::to("q", number).persistent()));
        channel.consume("q");
        channel.deliveries(numbers.len()).iter().for_each(|held| channel.discard(held.tag));
        wait_until("the first dead letter", || channel.ready("dead") > 0);

        broker.crash_and_restart();
        let channel = broker.channel();
        let survivors = ["q", "dead"].into_iter().flat_map(|queue| channel.drain_bodies(queue));
        assert_eq!(survivors.collect::<BTreeSet<_>>(), numbers);
    }
}

#[test]
fn the_history_goes_on_through_a_restart() {
    for mut broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", dead_letter_to("q"));
        channel.publish(Message::to("q", "m").persistent());
        channel.discard(channel.get("q").unwrap().tag);
        assert_eq!(history(&channel.wait_and_get("q")), ["q rejected 1"]);
        drop(channel);

        broker.restart();
        let channel = broker.channel();
        channel.discard(channel.get("q").unwrap().tag);
        assert_eq!(history(&channel.wait_and_get("q")), ["q rejected 2"]);
    }
}

#[test]
fn blind_copy_keys_route_a_dead_letter_unless_it_is_given_a_key() {
    for broker in brokers() {
        let channel = broker.channel();
        let exchange = || ("x-dead-letter-exchange", "amq.direct".into());
        channel.declare_with("own", Table::from([exchange()]));
        let key = ("x-dead-letter-routing-key", "blind".into());
        channel.declare_with("given", Table::from([exchange(), key]));
        for queue in ["blind", "other"] {
            channel.declare(&format!("dead {queue}"));
            channel.bind(&format!("dead {queue}"), "amq.direct", queue);
        }
        for (queue, blind) in [("own", "blind"), ("given", "other")] {
            channel.publish(Message::new("", queue, queue).header("BCC", strings([blind])));
            channel.discard(channel.get(queue).unwrap().tag);
            let letter = channel.wait_and_get("dead blind");
            assert_eq!((&*letter.text(), letter.header("BCC")), (queue, None));
        }
        assert_eq!(channel.ready("dead other"), 0);
    }
}
