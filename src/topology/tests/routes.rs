//! Routing through several exchanges, and through those that hold messages back.

use std::time::Duration;

use super::*;

fn keys(name: &'static str, keys: &[&str]) -> (&'static str, Value) {
    (name, Value::Array(keys.iter().map(|&key| key.into()).collect()))
}

#[test]
fn extra_keys_add_queues_once() {
    let mut broker = Broker::new();
    for name in ["q1", "q2", "q3", "q4"] {
        broker.run([
            queue(name, []),
            bind("amq.direct", name, name),
            bind("amq.topic", name, name),
        ]);
    }
    for exchange in ["", "amq.direct", "amq.topic"] {
        let headers = [keys("CC", &["q2", "q1", "none"]), keys("BCC", &["q3", "q2"])];
        assert_eq!(route(&broker.replica, exchange, "q1", headers, false).0, "q1 q2 q3");
    }
}

#[test]
fn a_cycle_of_exchanges_gives_each_queue_one_copy() {
    let mut broker = Broker::new();
    broker.run([
        queue("q1", []),
        queue("q2", []),
        exchange("a", "fanout", []),
        exchange("b", "topic", []),
    ]);
    broker.run([bind("a", "b", ""), bind("b", "a", "#"), bind("b", "amq.match", "h")]);
    broker.run([bind("a", "q1", ""), bind("b", "q1", "*"), bind("amq.match", "q2", "")]);
    assert_eq!(route(&broker.replica, "a", "k", [], false), ("q1".into(), true));
    assert_eq!(route(&broker.replica, "a", "h", [], false), ("q1 q2".into(), false));
}

#[test]
fn the_alternate_exchange_takes_what_no_binding_matched() {
    let mut broker = Broker::new();
    let with_alternate =
        |name, other: &str| exchange(name, "direct", [("alternate-exchange", other.into())]);
    broker.run([with_alternate("a", "b"), with_alternate("b", "a"), with_alternate("c", "")]);
    broker.run([
        queue("q", []),
        bind("b", "q", "q"),
        bind("b", "q", "dead"),
        bind("a", "c", "dead"),
    ]);
    broker.run([bind("amq.fanout", "q", "")]);
    let reached =
        |broker: &Broker, exchange, key| route(&broker.replica, exchange, key, [], false).0;
    assert_eq!(reached(&broker, "a", "q"), "q");
    for (exchange, key) in [("a", "nowhere"), ("a", "dead"), ("c", "q"), ("amq.topic", "q")] {
        assert_eq!(reached(&broker, exchange, key), "");
    }
    broker.run([policy(
        PolicyKind::Regular,
        ".*",
        0,
        [("alternate-exchange", "amq.fanout".into())],
    )]);
    assert_eq!(reached(&broker, "amq.topic", "nowhere"), "q");
    assert_eq!(reached(&broker, "a", "nowhere"), "", "the argument beats the policy");
}

#[test]
fn a_delayed_exchange_holds_a_message_until_it_is_released() {
    let mut broker = Broker::new();
    let declare = exchange("later", "x-delayed-message", [("x-delayed-type", "topic".into())]);
    broker.run([
        declare,
        queue("q", []),
        bind("later", "q", "a.*"),
        bind("amq.fanout", "later", ""),
    ]);
    let reached = |exchange, delay: i64, released| {
        route(&broker.replica, exchange, "a.b", [("x-delay", delay.into())], released)
    };
    assert_eq!(reached("later", 5, false), ("later".into(), false));
    assert_eq!(reached("later", 0, false), ("q".into(), false));
    assert_eq!(reached("later", 5, true).0, "q");
    assert_eq!(reached("amq.fanout", 5, true).0, "later");

    let Event::QueuePut(hidden) = broker.events[0].clone() else { panic!("no hidden queue") };
    assert!(hidden.role == QueueRole::Delayed && hidden.is_stored());
    assert!(broker.vhost().queue(b"later").is_none());
    assert_eq!(broker.attempt(Command::ForgetQueue(hidden.address.id)), Ok(0));
    broker.run([delete_exchange("later", false)]);
    assert_eq!(broker.events.last(), Some(&Event::QueueRemoved(hidden.address)));
}

#[test]
fn a_deduplication_exchange_sends_marked_messages_through_its_cache() {
    let mut broker = Broker::new();
    let arguments = [("x-cache-size", "10".into()), ("x-cache-ttl", 500.into())];
    broker.run([
        exchange("once", "x-message-deduplication", arguments),
        queue("q", []),
        bind("once", "q", "k"),
    ]);
    let marked = || [("x-deduplication-header", 7.into())];
    assert_eq!(route(&broker.replica, "once", "", marked(), false).0, "once");
    assert_eq!(route(&broker.replica, "once", "", marked(), true).0, "q");
    assert_eq!(route(&broker.replica, "once", "", [], false).0, "q");
    let Event::QueuePut(hidden) = &broker.events[0] else { panic!("no hidden queue") };
    let QueueSettings { max_length, message_ttl, deduplication, .. } = *hidden.settings;
    assert_eq!(
        (max_length, message_ttl, deduplication),
        (Some(10), Some(Duration::from_millis(500)), true)
    );
}
