//! Declaring, purging and deleting queues, and the queues that delete themselves.

use warrenmq::wire::Value;
use warrenmq::wire::method::*;

use crate::support::*;

fn plain(queue: &str) -> QueueDeclare<'_> {
    QueueDeclare { queue, ..Default::default() }
}

fn delete(queue: &str) -> QueueDelete<'_> {
    QueueDelete { queue, ..Default::default() }
}

fn declared_name(channel: &Channel, declare: QueueDeclare) -> String {
    match channel.call(declare).method() {
        Method::QueueDeclareOk(ok) => ok.queue.to_owned(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_missing_queue_is_not_found_except_to_delete_and_unbind() {
    let expected = "channel 404 NOT_FOUND - no queue 'q' in vhost '/'";
    let (queue, exchange) = ("q", "amq.direct");
    for broker in brokers() {
        let channel = broker.channel();
        assert_eq!(channel.refusal(passive_queue(queue)), expected);
        assert_eq!(channel.refusal(consume(queue, "")), expected);
        assert_eq!(channel.refusal(BasicGet { queue, ..Default::default() }), expected);
        assert_eq!(channel.refusal(QueuePurge { queue, ..Default::default() }), expected);
        assert_eq!(channel.refusal(QueueBind { queue, exchange, ..Default::default() }), expected);
        channel.call(delete(queue));
        channel.call(QueueUnbind { queue, exchange, ..Default::default() });
    }
}

#[test]
fn server_named_queues_are_distinct_and_their_prefix_is_reserved() {
    for broker in brokers() {
        let channel = broker.channel();
        let name = declared_name(&channel, plain(""));
        assert!(name.starts_with("amq.gen-"), "{name}");
        assert_ne!(name, declared_name(&channel, plain("")));
        broker.channel().publish_confirmed([Message::to(&name, "m")]);
        assert_eq!(channel.ready(&name), 1);
        for name in ["amq.foo", &name] {
            let expected = format!(
                "channel 403 ACCESS_REFUSED - queue name '{name}' contains reserved prefix 'amq.*'"
            );
            assert_eq!(channel.refusal(plain(name)), expected);
        }
    }
}

#[test]
fn line_breaks_are_stripped_from_names() {
    for broker in brokers() {
        assert_eq!(declared_name(&broker.channel(), plain("a\r\nb\n")), "ab");
    }
}

#[test]
fn an_empty_name_means_the_last_declared_queue() {
    for broker in brokers() {
        let channel = broker.channel();
        let refusal = channel.refusal(BasicGet::default());
        assert_eq!(refusal, "channel 404 NOT_FOUND - no previously declared queue");
        channel.declare("earlier");
        channel.declare("last");
        channel.bind("", "amq.direct", "");
        channel.publish(Message::new("amq.direct", "last", "m"));
        assert_eq!(channel.drain_bodies(""), ["m"]);
    }
}

#[test]
fn a_redeclare_must_have_the_same_flags_and_known_arguments() {
    let inequivalent = |name: &str| {
        format!(
            "channel 406 PRECONDITION_FAILED - inequivalent arg '{name}' for queue 'q' in vhost \
             '/': received "
        )
    };
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        let refusal = channel.refusal(plain("q"));
        assert_eq!(refusal, inequivalent("durable") + "'false' but current is 'true'");
        let refusal =
            channel.refusal(QueueDeclare { durable: true, auto_delete: true, ..plain("q") });
        assert_eq!(refusal, inequivalent("auto_delete") + "'true' but current is 'false'");
        assert_eq!(
            channel.refusal(durable_queue("q", table! { "x-message-ttl" => Value::I32(5) })),
            inequivalent("x-message-ttl") + "the value '5' of type 'signedint' but current is none"
        );
        for (name, value) in [
            ("x-expires", Value::from(60_000)),
            ("x-max-length", 5.into()),
            ("x-max-length-bytes", 5.into()),
            ("x-max-priority", 5.into()),
            ("x-overflow", "reject-publish".into()),
            ("x-dead-letter-exchange", "x".into()),
            ("x-queue-mode", "lazy".into()),
            ("x-single-active-consumer", true.into()),
            ("x-queue-type", "quorum".into()),
        ] {
            let refusal = channel.refusal(durable_queue("q", table! { name => value }));
            refusal.assert_starts_with(&inequivalent(name));
        }
    }
}

#[test]
fn an_equivalent_redeclare_keeps_the_queue() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", table! { "x-max-length" => 5 });
        channel.fill("q", ["m"]);
        for arguments in [
            table! { "x-max-length" => Value::U8(5) },
            table! { "x-max-length" => 5, "unknown" => 1 },
            table! { "x-max-length" => 5, "x-queue-type" => "classic" },
            table! { "x-max-length" => 5, "x-consumer-timeout" => 600_000 },
        ] {
            channel.declare_with("q", arguments);
        }
        assert_eq!(channel.drain_bodies("q"), ["m"]);
    }
}

#[test]
fn invalid_arguments_are_refused() {
    let invalid = |name: &str| {
        format!("channel 406 PRECONDITION_FAILED - invalid arg '{name}' for queue 'q' in vhost '/'")
    };
    for broker in brokers() {
        let channel = broker.channel();
        let refusal =
            |name, value: Value| channel.refusal(durable_queue("q", table! { name => value }));
        let ttl = "x-message-ttl";
        assert_eq!(refusal(ttl, "5".into()), invalid(ttl) + ": \"expected integer, got longstr\"");
        assert_eq!(refusal(ttl, (-1).into()), invalid(ttl) + ": {value_negative,-1}");
        for (name, value) in [
            (ttl, Value::from(315_360_000_001)),
            ("x-expires", 0.into()),
            ("x-max-length", (-1).into()),
            ("x-max-priority", 256.into()),
            ("x-overflow", "spill".into()),
            ("x-dead-letter-routing-key", "without an exchange".into()),
            ("x-delivery-limit", 3.into()),
        ] {
            refusal(name, value).assert_starts_with(&invalid(name));
        }
        refusal("x-queue-type", "unheard-of".into()).assert_starts_with("channel 406");
        assert_eq!(channel.refusal(passive_queue("q")).code, 404);
    }
}

#[test]
fn a_stream_is_refused_by_name() {
    for broker in brokers() {
        let refusal =
            broker.channel().refusal(durable_queue("q", table! { "x-queue-type" => "stream" }));
        refusal.assert_starts_with("channel 406").assert_mentions("stream");
    }
}

#[test]
fn what_older_applications_send_is_accepted() {
    for broker in brokers() {
        let channel = broker.channel();
        let arguments = table! {
            "x-message-ttl" => 134_217_728_000,
            "x-ha-policy" => "all",
            "x-queue-mode" => "lazy",
            "x-queue-master-locator" => "min-masters",
            "x-unknown" => table! { "nested" => true },
        };
        channel.call(QueueDeclare { arguments, ..plain("transient and shared") });
        channel.fill("transient and shared", ["m"]);
        assert_eq!(channel.drain_bodies("transient and shared"), ["m"]);
    }
}

#[test]
fn an_exclusive_queue_is_locked_to_other_connections_but_takes_their_messages() {
    let expected = "channel 405 RESOURCE_LOCKED - cannot obtain exclusive access to locked queue \
                    'q' in vhost '/'. It could be originally declared on another connection or \
                    the exclusive property value does not match that of the original declaration.";
    let exclusive = QueueDeclare { exclusive: true, ..plain("q") };
    for broker in brokers() {
        let (owner, other) = (broker.channel(), broker.channel());
        owner.call(exclusive.clone());
        assert_eq!(owner.refusal(plain("q")), expected);
        assert_eq!(other.refusal(exclusive.clone()), expected);
        assert_eq!(other.refusal(passive_queue("q")), expected);
        assert_eq!(other.refusal(consume("q", "")), expected);
        assert_eq!(other.refusal(delete("q")), expected);
        assert_eq!(other.refusal(BasicGet { queue: "q", ..Default::default() }), expected);
        assert_eq!(other.refusal(QueuePurge { queue: "q", ..Default::default() }), expected);
        let bind = QueueBind { queue: "q", exchange: "amq.direct", ..Default::default() };
        assert_eq!(other.refusal(bind), expected);

        other.publish_confirmed([Message::to("q", "m")]);
        assert_eq!(owner.connection.channel().drain_bodies("q"), ["m"]);
    }
}

#[test]
fn an_exclusive_queue_goes_with_its_connection() {
    for broker in brokers() {
        let (closing, cut, watcher) = (broker.channel(), broker.channel(), broker.channel());
        closing.call(QueueDeclare { exclusive: true, ..plain("closed") });
        closing.close();
        assert_eq!(watcher.refusal(passive_queue("closed")).code, 405);
        closing.connection.close();
        assert_eq!(watcher.refusal(passive_queue("closed")).code, 404);

        cut.call(QueueDeclare { exclusive: true, ..plain("cut") });
        cut.connection.cut();
        wait_until("the queue to go", || watcher.refusal(passive_queue("cut")).code == 404);
    }
}

#[test]
fn an_auto_delete_queue_goes_with_its_last_consumer() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.call(QueueDeclare { auto_delete: true, ..plain("q") });
        channel.fill("q", ["m"]);
        assert_eq!(channel.drain_bodies("q"), ["m"]);
        let (first, last) = (channel.consume("q"), channel.consume("q"));
        channel.cancel(&first);
        assert_eq!(channel.counts("q").unwrap(), (0, 1));
        channel.cancel(&last);
        assert_eq!(channel.refusal(passive_queue("q")).code, 404);

        let leaving = broker.channel();
        leaving.call(QueueDeclare { auto_delete: true, ..plain("q") });
        leaving.consume("q");
        leaving.connection.cut();
        wait_until("the queue to go", || channel.counts("q").is_err());
    }
}

#[test]
fn purge_and_delete_count_ready_messages_only() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.fill("q", ["held", "a", "b"]);
        let held = channel.get("q").unwrap();
        let purged = channel.call(QueuePurge { queue: "q", ..Default::default() });
        assert_eq!(purged.method(), Method::QueuePurgeOk(QueuePurgeOk { message_count: 2 }));

        channel.requeue(held.tag);
        channel.fill("q", ["c"]);
        assert_eq!(channel.get("q").unwrap().text(), "held");
        let deleted = channel.call(delete("q"));
        assert_eq!(deleted.method(), Method::QueueDeleteOk(QueueDeleteOk { message_count: 1 }));
    }
}

#[test]
fn if_empty_and_if_unused_guard_a_delete() {
    let refused = |why| format!("channel 406 PRECONDITION_FAILED - queue 'q' in vhost '/' {why}");
    let guarded = QueueDelete { if_empty: true, if_unused: true, ..delete("q") };
    for broker in brokers() {
        let (channel, consumer) = (broker.channel(), broker.channel());
        channel.declare("q");
        channel.publish_confirmed([Message::to("q", "m")]);
        assert_eq!(channel.refusal(guarded.clone()), refused("not empty"));
        let tag = consumer.consume("q");
        consumer.delivery();
        assert_eq!(channel.refusal(guarded.clone()), refused("in use"));
        consumer.cancel(&tag);
        channel.call(guarded.clone());
        assert_eq!(channel.refusal(passive_queue("q")).code, 404);
    }
}

#[test]
fn a_queue_declared_again_inherits_nothing() {
    for broker in brokers() {
        let (channel, holder) = (broker.channel(), broker.channel());
        channel.declare("q");
        channel.bind("q", "amq.fanout", "");
        holder.fill("q", ["held", "ready"]);
        let held = holder.get("q").unwrap();
        channel.call(delete("q"));
        channel.declare("q");

        holder.requeue(held.tag);
        holder.publish(Message::new("amq.fanout", "", "unbound"));
        holder.fill("q", ["new"]);
        assert_eq!(holder.drain_bodies("q"), ["new"]);
    }
}
