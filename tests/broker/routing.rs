//! Which queues a message reaches.

use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, ExchangeKind};

use crate::support::ordinary::*;

const NOTHING: [&str; 0] = [];

fn with_headers(headers: FieldTable) -> BasicProperties {
    BasicProperties::default().with_headers(headers)
}

#[test]
fn the_default_exchange_routes_by_queue_name() {
    with_lapin(async |client| {
        client.declare("other").await;
        client.fill("q", &["m"]).await;
        let got = client.get("q").await.unwrap();
        assert_eq!((got.exchange.as_str(), got.routing_key.as_str()), ("", "q"));
        assert_eq!(client.drain("other").await, NOTHING);
    });
}

#[test]
fn a_direct_exchange_routes_by_exact_key() {
    with_lapin(async |client| {
        for (queue, key) in [("red", "red"), ("both", "red"), ("both", "blue"), ("star", "*")] {
            client.bind(queue, "amq.direct", key).await;
        }
        for key in ["red", "blue", "Red", ""] {
            client.publish("amq.direct", key, key).await;
        }
        assert_eq!(client.drain("red").await, ["red"]);
        assert_eq!(client.drain("both").await, ["red", "blue"]);
        assert_eq!(client.drain("star").await, NOTHING);
    });
}

#[test]
fn a_fanout_exchange_gives_each_queue_one_copy() {
    with_lapin(async |client| {
        let queues: Vec<_> = (0..12).map(|number| format!("q{number}")).collect();
        for queue in &queues {
            client.bind(queue, "amq.fanout", "one key").await;
            client.bind(queue, "amq.fanout", "another").await;
        }
        client.publish("amq.fanout", "any", "m").await;
        for queue in &queues {
            assert_eq!(client.drain(queue).await, ["m"]);
        }
    });
}

#[test]
fn a_topic_exchange_routes_by_pattern() {
    with_lapin(async |client| {
        client.bind("Q1", "amq.topic", "emails.*.*").await;
        client.bind("Q2", "amq.topic", "*.marketing.*").await;
        client.bind("Q3", "amq.topic", "*.sales.#").await;
        let sales = [
            "emails.sales.specific",
            "sms.sales.specific",
            "sms.sales.specific.all",
            "emails.sales.specific.all",
        ];
        for key in ["sms.marketing.all", "emails.marketing.specific.all"].iter().chain(&sales) {
            client.publish("amq.topic", key, key).await;
        }
        assert_eq!(client.drain("Q1").await, ["emails.sales.specific"]);
        assert_eq!(client.drain("Q2").await, ["sms.marketing.all"]);
        assert_eq!(client.drain("Q3").await, sales);
    });
}

#[test]
fn topic_patterns_count_empty_words() {
    let keys = ["", ".", "a", "a.", "a.b", "a..b", "a*"];
    let cases: [(&str, &[&str]); 10] = [
        ("", &[""]),
        ("#", &keys),
        ("#.#", &keys),
        ("*", &["a", "a*"]),
        ("*.*", &[".", "a.", "a.b"]),
        ("a.*", &["a.", "a.b"]),
        ("a.*.b", &["a..b"]),
        ("a.#", &["a", "a.", "a.b", "a..b"]),
        ("a.*.#", &["a.", "a.b", "a..b"]),
        ("a*", &["a*"]),
    ];
    with_lapin(async |client| {
        for (pattern, _) in cases {
            client.bind(&format!("q {pattern}"), "amq.topic", pattern).await;
        }
        for key in keys {
            client.publish("amq.topic", key, key).await;
        }
        for (pattern, matched) in cases {
            assert_eq!(client.drain(&format!("q {pattern}")).await, matched, "{pattern}");
        }
    });
}

#[test]
fn a_headers_exchange_routes_by_all_or_any_of_its_criteria() {
    let one = || AMQPValue::LongInt(1);
    let mode = |mode| ("x-match", string(mode));
    let cases: [(FieldTable, &[&str]); 8] = [
        (fields([]), &["none", "a", "ab", "text", "x"]),
        (fields([mode("any")]), &[]),
        (fields([("a", one()), ("b", one())]), &["ab"]),
        (fields([mode("any"), ("a", one()), ("b", one())]), &["a", "ab"]),
        (fields([("a", AMQPValue::Void)]), &["a", "ab", "text", "x"]),
        (fields([("a", one()), ("x-c", one())]), &["a", "ab"]),
        (fields([mode("all-with-x"), ("x-c", one())]), &["x"]),
        (fields([mode("any-with-x"), ("b", one()), ("x-c", one())]), &["ab", "x"]),
    ];
    with_lapin(async |client| {
        for (number, (criteria, _)) in cases.iter().enumerate() {
            client.bind_with(&format!("q{number}"), "amq.headers", "", criteria.clone()).await;
        }
        for (body, headers) in [
            ("none", fields([])),
            ("a", fields([("a", AMQPValue::ShortShortInt(1))])),
            ("ab", fields([("a", AMQPValue::LongLongInt(1)), ("b", one())])),
            ("text", fields([("a", string("1"))])),
            ("x", fields([("a", AMQPValue::Double(1.0)), ("x-c", one())])),
        ] {
            client.publish_with("amq.headers", "ignored", body, with_headers(headers)).await;
        }
        for (number, (criteria, matched)) in cases.iter().enumerate() {
            assert_eq!(client.drain(&format!("q{number}")).await, *matched, "{criteria:?}");
        }
    });
}

#[test]
fn cycles_and_several_paths_give_one_copy() {
    with_lapin(async |client| {
        for name in ["a", "b", "c"] {
            client.exchange(name, ExchangeKind::Fanout, fields([])).await;
        }
        for (destination, source) in [("b", "a"), ("c", "a"), ("c", "b"), ("a", "c"), ("a", "a")] {
            client.bind_exchange(destination, source, "").await;
        }
        client.bind("q", "b", "").await;
        client.bind("q", "c", "").await;
        client.publish("a", "", "m").await;
        assert_eq!(client.get("q").await.unwrap().exchange.as_str(), "a");
        assert_eq!(client.drain("q").await, NOTHING);
    });
}

#[test]
fn unbinding_an_exchange_stops_the_flow() {
    with_lapin(async |client| {
        client.bind_exchange("amq.fanout", "amq.topic", "a.*").await;
        client.bind("q", "amq.fanout", "").await;
        client.publish("amq.topic", "a.b", "bound").await;
        client.publish("amq.topic", "b.a", "unmatched").await;
        let (destination, source) = ("amq.fanout".into(), "amq.topic".into());
        let unbind =
            client.exchange_unbind(destination, source, "a.*".into(), <_>::default(), fields([]));
        unbind.await.unwrap();
        client.publish("amq.topic", "a.b", "unbound").await;
        assert_eq!(client.drain("q").await, ["bound"]);
    });
}

#[test]
fn an_alternate_exchange_takes_what_matches_no_binding() {
    with_lapin(async |client| {
        client.confirm_select(Default::default()).await.unwrap();
        let arguments = fields([("alternate-exchange", string("amq.direct"))]);
        client.exchange("x", ExchangeKind::Direct, arguments).await;
        client.bind("q", "x", "bound").await;
        client.bind_exchange("amq.fanout", "x", "dead end").await;
        for key in ["bound", "spare", "dead end"] {
            client.bind("spares", "amq.direct", key).await;
        }

        for (key, returned) in
            [("bound", false), ("spare", false), ("dead end", true), ("lost", true)]
        {
            let confirmation = client.publish("x", key, key).await;
            assert_eq!(confirmation.take_message().is_some(), returned, "{key}");
        }
        assert_eq!(client.drain("q").await, ["bound"]);
        let spare = client.get("spares").await.unwrap();
        assert_eq!((spare.exchange.as_str(), spare.routing_key.as_str()), ("x", "spare"));
        assert_eq!(client.drain("spares").await, NOTHING);
    });
}

#[test]
fn cc_and_bcc_add_keys_and_bcc_is_removed() {
    let keys = |keys: &[&str]| {
        AMQPValue::FieldArray(keys.iter().map(|key| string(key)).collect::<Vec<_>>().into())
    };
    with_lapin(async |client| {
        for queue in ["to", "copy", "blind"] {
            client.declare(queue).await;
        }
        let copies = ("CC", keys(&["copy", "to", "missing"]));
        let headers = fields([copies.clone(), ("BCC", keys(&["blind", "copy"]))]);
        client.publish_with("", "to", "m", with_headers(headers)).await;
        for queue in ["to", "copy", "blind"] {
            let got = client.get(queue).await.unwrap();
            assert_eq!(got.routing_key.as_str(), "to");
            assert_eq!(got.properties.headers(), &Some(fields([copies.clone()])));
            assert_eq!(client.drain(queue).await, NOTHING);
        }
    });
}
