//! Declaring, binding and deleting, with the reply texts of RabbitMQ 4.2.5.

use super::*;
use crate::base::limits::ARGUMENT_BYTES;

#[test]
fn invalid_queue_arguments_are_refused() {
    let cases: [(_, Value, _); 14] = [
        ("x-message-ttl", "5".into(), r#": "expected integer, got longstr""#),
        ("x-message-ttl", (-1).into(), ": {value_negative,-1}"),
        ("x-message-ttl", 315_360_000_001.into(), ": {value_too_large,315360000001}"),
        ("x-expires", 0.into(), ": {value_zero,0}"),
        ("x-max-priority", 256.into(), ": {max_value_exceeded,256}"),
        ("x-overflow", "x".into(), ": invalid_overflow"),
        ("x-overflow", Value::I32(1), ": {unacceptable_type,signedint}"),
        ("x-queue-type", "x".into(), r#": "unsupported queue type 'x'""#),
        (
            "x-queue-type",
            "stream".into(),
            ": streams are not supported; use a classic or quorum queue",
        ),
        ("x-queue-mode", "x".into(), r#": "unsupported queue mode 'x'""#),
        ("x-dead-letter-routing-key", "k".into(), ": routing_key_but_no_dlx_defined"),
        ("x-single-active-consumer", "true".into(), ": {unacceptable_type,longstr}"),
        ("x-delivery-limit", 1.into(), " of queue type rabbit_classic_queue"),
        (
            "x-delayed-retry-multiplier",
            Value::F64(f64::NAN),
            r#": "expected a number that is at least 1""#,
        ),
    ];
    for (key, value, ending) in cases {
        assert_eq!(
            Broker::new().refusal(queue("q", [(key, value)])),
            format!("PRECONDITION_FAILED - invalid arg '{key}' for queue 'q' in vhost '/'{ending}")
        );
    }
}

#[test]
fn a_redeclare_must_be_equivalent() {
    let mut broker = Broker::new();
    let ttl = |value| ("x-message-ttl", value);
    broker.run([queue("q", [ttl(Value::I32(5))])]);
    let same =
        [ttl(Value::U8(5)), ("x-queue-type", "classic".into()), ("x-ha-policy", "all".into())];
    assert_eq!(broker.attempt(queue("q", same)), Ok(0));
    let transient = QueueDeclaration { durable: false, ..queue_declaration("q", []) };
    let cases = [
        (Command::DeclareQueue(transient), "durable", "'false' but current is 'true'"),
        (queue("q", [ttl(6.into())]), "x-message-ttl", "'6' but current is '5'"),
        (queue("q", []), "x-message-ttl", "none but current is the value '5' of type 'signedint'"),
        (
            queue("q", [ttl(5.into()), quorum()]),
            "x-queue-type",
            "'quorum' but current is 'classic'",
        ),
    ];
    for (command, key, ending) in cases {
        let start = format!("PRECONDITION_FAILED - inequivalent arg '{key}' for queue 'q'");
        assert_eq!(broker.refusal(command), format!("{start} in vhost '/': received {ending}"));
    }
}

#[test]
fn an_exclusive_queue_is_locked_and_goes_with_its_connection() {
    let mut broker = Broker::new();
    let declare = |shard, exclusive| {
        let connection = Some(connection(shard));
        Command::DeclareQueue(QueueDeclaration {
            exclusive,
            connection,
            ..queue_declaration("q", [])
        })
    };
    let bound = |shard| BindingDeclaration {
        connection: Some(connection(shard)),
        ..binding("amq.direct", "q", "")
    };
    broker.run([declare(1, true), declare(1, true), Command::Bind(bound(1))]);
    for command in
        [declare(2, true), declare(1, false), Command::Bind(bound(2)), Command::Unbind(bound(2))]
    {
        assert!(broker.refusal(command).starts_with("RESOURCE_LOCKED - cannot obtain exclusive"));
    }
    let queue = broker.queue("q").clone();
    assert_eq!(broker.attempt(Command::DropExclusiveQueues(connection(2))), Ok(0));
    assert_eq!(broker.attempt(Command::DropExclusiveQueues(connection(1))), Ok(1));
    assert_eq!(broker.events, [Event::QueuePut(queue.clone()), Event::QueueRemoved(queue.address)]);
    assert_eq!(broker.vhost().binding_count(), 0);
    assert!(broker.changes.iter().rev().take(3).all(|change| !change.is_durable()));
}

#[test]
fn only_a_plain_durable_queue_can_be_quorum() {
    let mut broker = Broker::new();
    let plain = || queue_declaration("q", [quorum()]);
    let cases = [
        (QueueDeclaration { durable: false, ..plain() }, "invalid property 'non-durable'"),
        (QueueDeclaration { auto_delete: true, ..plain() }, "invalid property 'auto-delete'"),
        (QueueDeclaration { exclusive: true, ..plain() }, "invalid property 'exclusive-owner'"),
        (QueueDeclaration { server_named: true, ..plain() }, "Cannot declare a server-named queue"),
        (queue_declaration("q", [quorum(), ("x-max-priority", 1.into())]), "rabbit_quorum_queue"),
    ];
    for (declaration, part) in cases {
        assert!(broker.refusal(Command::DeclareQueue(declaration)).contains(part), "{part}");
    }
    let metadata = VhostMetadata { default_queue_type: QueueType::Quorum, ..Default::default() };
    let transient = QueueDeclaration { durable: false, ..queue_declaration("q2", []) };
    let put_vhost = Command::PutVhost { name: "/".into(), metadata };
    broker.run([put_vhost, queue("q1", []), queue("q1", []), Command::DeclareQueue(transient)]);
    assert!(broker.queue("q1").settings.quorum && !broker.queue("q2").settings.quorum);
}

#[test]
fn commands_on_exchanges_are_refused_in_rabbitmqs_words() {
    let mut broker = Broker::new();
    broker.run([
        exchange("x", "topic", []),
        exchange("amq.topic", "topic", []),
        bind("x", "x", ""),
    ]);
    let on_default = "ACCESS_REFUSED - operation not permitted on the default exchange";
    let cases = [
        (exchange("", "direct", []), on_default),
        (delete_exchange("", false), on_default),
        (bind("x", "", ""), on_default),
        (Command::Unbind(binding("", "q", "")), on_default),
        (exchange("y", "zork", []), "PRECONDITION_FAILED - unknown exchange type 'zork'"),
        (
            exchange("amq.x", "topic", []),
            "ACCESS_REFUSED - exchange name 'amq.x' contains reserved",
        ),
        (exchange("x", "direct", []), "PRECONDITION_FAILED - inequivalent arg 'type' for exchange"),
        (
            exchange("y", "x-delayed-message", []),
            "PRECONDITION_FAILED - Invalid argument, 'x-delayed",
        ),
        (exchange("y", "x-message-deduplication", []), "PRECONDITION_FAILED - Missing or invalid"),
        (
            delete_exchange("amq.x", false),
            "ACCESS_REFUSED - deletion of system exchange 'amq.x' in",
        ),
        (delete_exchange("x", true), "PRECONDITION_FAILED - exchange 'x' in vhost '/' in use"),
        (bind("y", "q", ""), "NOT_FOUND - no exchange 'y' in vhost '/'"),
        (bind("x", "q", ""), "NOT_FOUND - no queue 'q' in vhost '/'"),
        (
            bind("x", "x", &"k".repeat(256)),
            "PRECONDITION_FAILED - the routing key is longer than 255",
        ),
    ];
    for (command, start) in cases {
        let refusal = broker.refusal(command);
        assert!(refusal.starts_with(start), "{refusal}");
    }
    for missing in [delete_exchange("y", true), Command::Unbind(binding("y", "q", ""))] {
        assert_eq!(broker.attempt(missing), Ok(0));
    }
}

#[test]
fn arguments_identify_a_binding_in_any_order() {
    let mut broker = Broker::new();
    let with = |names: [&str; 2]| BindingDeclaration {
        arguments: names.map(|name| (name, true.into())).into(),
        ..binding("amq.direct", "q", "k")
    };
    broker.run([queue("q", []), bind("amq.direct", "q", "k"), Command::Bind(with(["a", "b"]))]);
    assert_eq!(broker.vhost().bindings_to(Resource::Queue("q")).count(), 2);
    assert_eq!(broker.attempt(Command::Bind(with(["b", "a"]))), Ok(0));
    assert_eq!(broker.attempt(Command::Unbind(with(["b", "a"]))), Ok(1));
    assert_eq!(route(&broker.replica, "amq.direct", "k", [], false).0, "q");
}

#[test]
fn a_long_chain_of_auto_delete_exchanges_goes_with_its_queue() {
    let mut broker = Broker::new();
    broker.run([queue("q", [])]);
    let mut destination = "q".to_owned();
    for name in (0..10_000).map(|number| format!("x{number}")) {
        let declaration = exchange_declaration(&name, "fanout", []);
        let declare =
            Command::DeclareExchange(ExchangeDeclaration { auto_delete: true, ..declaration });
        broker.run([declare, bind(&name, &destination, "")]);
        destination = name;
    }
    assert_eq!(route(&broker.replica, &destination, "", [], false).0, "q");
    assert_eq!(broker.attempt(Command::ForgetQueue(broker.queue("q").address.id)), Ok(10_001));
    assert!(broker.vhost().exchanges().all(|exchange| exchange.is_predeclared()));
}

#[test]
fn limits_refuse_only_what_is_new_and_free_up_again() {
    let mut broker = Broker::with_limits(TopologyLimits { queues: 1, exchanges: 1, bindings: 1 });
    let fill = || [queue("q", []), exchange("x", "direct", []), bind("x", "q", "")];
    broker.run(fill().into_iter().chain(fill()));
    for command in [queue("q2", []), exchange("x2", "direct", []), bind("x", "q", "2")] {
        assert!(broker.refusal(command).ends_with("limit (1) is reached"));
    }
    broker.run([Command::DeleteVhost { name: "/".into() }]);
    broker.run(Topology::initial_commands().into_iter().chain(fill()));
    let limit = VhostLimit::MaxQueues;
    broker.run([Command::SetVhostLimit { vhost: "/".into(), limit, value: Some(1) }]);
    assert_eq!(
        broker.refusal(queue("q2", [])),
        "PRECONDITION_FAILED - cannot declare queue 'q2': queue limit in vhost '/' (1) is reached"
    );
}

#[test]
fn the_limit_on_arguments_refuses_only_what_is_new() {
    let padded = || [("padding", "p".repeat(ARGUMENT_BYTES).as_str().into())];
    let mut broker = Broker::new();
    broker.run([queue("q", []), exchange("x", "direct", [])]);
    broker.run([queue("q", padded()), exchange("x", "direct", padded())]);
    assert!(broker.refusal(queue("new", padded())).contains("exceed the limit"));
}

#[test]
fn a_batch_is_all_or_nothing() {
    let mut broker = Broker::new();
    let batch = |source| Command::Batch(vec![queue("q", []), bind(source, "q", "")]);
    assert_eq!(
        broker.refusal(batch("x")),
        "NOT_FOUND - entry 2 (binding from 'x' to 'q'): no exchange 'x' in vhost '/'"
    );
    assert_eq!(broker.master.all_queues().len(), 0);
    assert_eq!(broker.attempt(batch("amq.direct")), Ok(2));
}
