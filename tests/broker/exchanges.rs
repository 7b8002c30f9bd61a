//! Declaring, binding and deleting exchanges.

use warrenmq::wire::method::*;

use crate::support::*;

const UNKNOWN_TYPE: &str = "channel 406 PRECONDITION_FAILED - unknown exchange type 'x-unheard-of'";

fn passive(name: &str) -> ExchangeDeclare<'_> {
    ExchangeDeclare { passive: true, ..exchange(name, "direct") }
}

fn delete(exchange: &str) -> ExchangeDelete<'_> {
    ExchangeDelete { exchange, ..Default::default() }
}

#[test]
fn the_standard_exchanges_are_there_and_stay() {
    for broker in brokers() {
        let channel = broker.channel();
        for (name, kind) in [
            ("amq.direct", "direct"),
            ("amq.fanout", "fanout"),
            ("amq.topic", "topic"),
            ("amq.headers", "headers"),
            ("amq.match", "headers"),
        ] {
            channel.call(exchange(name, kind));
            let expected = format!(
                "channel 403 ACCESS_REFUSED - deletion of system exchange '{name}' in vhost '/' \
                 not allowed"
            );
            assert_eq!(channel.refusal(delete(name)), expected);
        }
        assert_eq!(
            channel.refusal(exchange("amq.new", "direct")),
            "channel 403 ACCESS_REFUSED - exchange name 'amq.new' contains reserved prefix 'amq.*'"
        );
    }
}

#[test]
fn the_default_exchange_cannot_be_touched() {
    let expected = "channel 403 ACCESS_REFUSED - operation not permitted on the default exchange";
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        assert_eq!(channel.refusal(exchange("", "direct")), expected);
        assert_eq!(channel.refusal(passive("")), expected);
        assert_eq!(channel.refusal(delete("")), expected);
        assert_eq!(channel.refusal(QueueBind { queue: "q", ..Default::default() }), expected);
        let bind = ExchangeBind { source: "amq.direct", ..Default::default() };
        assert_eq!(channel.refusal(bind), expected);
    }
}

#[test]
fn a_missing_exchange_is_not_found_except_to_delete() {
    let expected = "channel 404 NOT_FOUND - no exchange 'x' in vhost '/'";
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.call(delete("x"));
        assert_eq!(channel.refusal(passive("x")), expected);
        let bind = QueueBind { queue: "q", exchange: "x", ..Default::default() };
        assert_eq!(channel.refusal(bind), expected);
        for (source, destination) in [("x", "amq.direct"), ("amq.direct", "x")] {
            let bind = ExchangeBind { source, destination, ..Default::default() };
            assert_eq!(channel.refusal(bind), expected);
        }
        channel.publish(Message::new("x", "", "m"));
        assert_eq!(channel.closed(), expected);
    }
}

#[test]
fn a_redeclare_must_be_equivalent() {
    let original = || exchange("x", "direct");
    let alternate = table! { "alternate-exchange" => "other" };
    let cases = [
        ("type", "'topic' but current is 'direct'", exchange("x", "topic")),
        (
            "durable",
            "'false' but current is 'true'",
            ExchangeDeclare { durable: false, ..original() },
        ),
        (
            "internal",
            "'true' but current is 'false'",
            ExchangeDeclare { internal: true, ..original() },
        ),
        (
            "alternate-exchange",
            "the value 'other' of type 'longstr' but current is none",
            ExchangeDeclare { arguments: alternate, ..original() },
        ),
    ];
    for broker in brokers() {
        let channel = broker.channel();
        channel.call(original());
        channel.call(original());
        channel.call(ExchangeDeclare { arguments: table! { "unknown" => 1 }, ..original() });
        channel.call(ExchangeDeclare { kind: "topic", ..passive("x") });
        for (name, values, declare) in cases.clone() {
            let expected = format!(
                "channel 406 PRECONDITION_FAILED - inequivalent arg '{name}' for exchange 'x' in \
                 vhost '/': received {values}"
            );
            assert_eq!(channel.refusal(declare), expected);
        }
    }
}

#[test]
fn an_unknown_type_closes_only_the_channel() {
    for broker in brokers() {
        assert_eq!(broker.channel().refusal(exchange("x", "x-unheard-of")), UNKNOWN_TYPE);
    }
}

#[test]
fn an_unknown_type_is_noticed_before_the_name_of_the_default_exchange() {
    for broker in brokers() {
        assert_eq!(broker.channel().refusal(exchange("", "x-unheard-of")), UNKNOWN_TYPE);
    }
}

#[test]
fn a_missing_exchange_is_noticed_before_a_locked_queue() {
    for broker in brokers() {
        let (owner, stranger) = (broker.channel(), broker.channel());
        owner.call(QueueDeclare { exclusive: true, ..durable_queue("q", table! {}) });
        let bind = |exchange| QueueBind { queue: "q", exchange, ..Default::default() };
        assert_eq!(stranger.refusal(bind("missing")).code, 404);
        assert_eq!(stranger.refusal(bind("amq.direct")).code, 405);
    }
}

#[test]
fn unbinding_what_is_not_bound_succeeds_even_on_a_locked_queue() {
    for broker in brokers() {
        let (owner, stranger) = (broker.channel(), broker.channel());
        owner.call(QueueDeclare { exclusive: true, ..durable_queue("q", table! {}) });
        owner.bind("q", "amq.fanout", "");
        let unbind = |queue, exchange| QueueUnbind { queue, exchange, ..Default::default() };
        for (queue, exchange) in [("q", "amq.direct"), ("q", "missing"), ("missing", "amq.fanout")]
        {
            stranger.call(unbind(queue, exchange));
        }
        assert_eq!(stranger.refusal(unbind("q", "amq.fanout")).code, 405);
    }
}

#[test]
fn an_internal_exchange_takes_messages_only_from_other_exchanges() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.call(ExchangeDeclare { internal: true, ..exchange("x", "fanout") });
        channel.call(ExchangeBind { source: "amq.fanout", destination: "x", ..Default::default() });
        channel.declare("q");
        channel.bind("q", "x", "");
        channel.publish(Message::new("amq.fanout", "", "routed"));
        channel.publish(Message::new("x", "", "published"));
        assert_eq!(
            channel.closed(),
            "channel 403 ACCESS_REFUSED - cannot publish to internal exchange 'x' in vhost '/'"
        );
        assert_eq!(channel.drain_bodies("q"), ["routed"]);
    }
}

#[test]
fn an_auto_delete_exchange_goes_with_its_last_binding() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.call(ExchangeDeclare { auto_delete: true, ..exchange("x", "fanout") });
        for queue in ["unbound", "deleted"] {
            channel.declare(queue);
            channel.bind(queue, "x", "");
        }
        channel.call(QueueUnbind { queue: "unbound", exchange: "x", ..Default::default() });
        channel.call(passive("x"));
        channel.call(QueueDelete { queue: "deleted", ..Default::default() });
        assert_eq!(channel.refusal(passive("x")).code, 404);
    }
}

#[test]
fn a_delete_takes_the_bindings_unless_if_unused_stops_it() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.call(exchange("x", "fanout"));
        channel.declare("q");
        channel.bind("q", "x", "");
        assert_eq!(
            channel.refusal(ExchangeDelete { if_unused: true, ..delete("x") }),
            "channel 406 PRECONDITION_FAILED - exchange 'x' in vhost '/' in use"
        );
        channel.call(delete("x"));
        channel.call(exchange("x", "fanout"));
        channel.publish(Message::new("x", "", "m"));
        assert_eq!(channel.get("q").map(|got| got.text()), None);
    }
}

#[test]
fn arguments_are_part_of_a_binding() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        let (queue, exchange) = ("q", "amq.fanout");
        for arguments in [table! {}, table! {}, table! { "a" => 1 }] {
            channel.call(QueueBind { queue, exchange, arguments, ..Default::default() });
        }
        for (arguments, body) in [(table! {}, "one left"), (table! { "a" => 1 }, "none left")] {
            channel.call(QueueUnbind { queue, exchange, arguments, ..Default::default() });
            channel.publish(Message::new(exchange, "", body));
        }
        assert_eq!(channel.drain_bodies("q"), ["one left"]);
    }
}

#[test]
fn a_bad_x_match_is_refused_at_bind() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        let arguments = table! { "x-match" => "most" };
        let bind = QueueBind { queue: "q", exchange: "amq.match", arguments, ..Default::default() };
        channel.refusal(bind).assert_starts_with("channel 406").assert_mentions("x-match");
    }
}

#[test]
fn a_binding_counts_for_every_connection_once_it_is_answered() {
    for broker in brokers() {
        let channel = broker.channel();
        let publishers: Vec<_> = (0..8).map(|_| broker.channel()).collect();
        for (number, publisher) in publishers.iter().enumerate() {
            let name = format!("q{number}");
            channel.declare(&name);
            channel.bind(&name, "amq.direct", &name);
            publisher.publish(Message::new("amq.direct", &name, "m"));
            assert_eq!(publisher.drain_bodies(&name), ["m"]);
        }
    }
}
