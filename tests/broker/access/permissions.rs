//! Every AMQP method that names a queue or an exchange, against each of the three permissions.

use serde_json::json;
use warrenmq::wire::method::*;

use crate::management::{add_user, grant, start, status};
use crate::support::{
    Api, Channel, Closed, Command, Login, Message, consume, durable_queue, exchange, passive_queue,
    table,
};

const CONFIGURE: usize = 0;
const WRITE: usize = 1;
const READ: usize = 2;
const NAMES: [&str; 6] = ["q", "x", "y", "new", "newer", "amq.default"];

type Action = fn(&Channel) -> Result<Command, Closed>;

fn publish(channel: &Channel, message: Message) -> Result<Command, Closed> {
    channel.publish(message);
    channel.ping()
}

/// Each with all that it needs. `q`, `x` and `y` exist.
#[rustfmt::skip]
const METHODS: &[(&[(usize, &str)], Action)] = &[
    (&[], |it| it.try_call(passive_queue("q"))),
    (&[], |it| it.try_call(ExchangeDeclare { passive: true, ..exchange("x", "") })),
    (&[(CONFIGURE, "q")], |it| it.try_call(durable_queue("q", table! {}))),
    (&[(CONFIGURE, "x")], |it| it.try_call(exchange("x", "topic"))),
    (&[(CONFIGURE, "new"), (READ, "new"), (WRITE, "x")], |it| it.try_call(durable_queue("new", table! { "x-dead-letter-exchange" => "x" }))),
    (&[(CONFIGURE, "newer"), (READ, "newer"), (WRITE, "x")], |it| it.try_call(ExchangeDeclare { arguments: table! { "alternate-exchange" => "x" }, ..exchange("newer", "direct") })),
    (&[(WRITE, "q"), (READ, "x")], |it| it.try_call(QueueBind { queue: "q", exchange: "x", ..Default::default() })),
    (&[(WRITE, "q"), (READ, "x")], |it| it.try_call(QueueUnbind { queue: "q", exchange: "x", ..Default::default() })),
    (&[(WRITE, "y"), (READ, "x")], |it| it.try_call(ExchangeBind { destination: "y", source: "x", ..Default::default() })),
    (&[(WRITE, "y"), (READ, "x")], |it| it.try_call(ExchangeUnbind { destination: "y", source: "x", ..Default::default() })),
    (&[(WRITE, "x")], |it| publish(it, Message::new("x", "", ""))),
    (&[(WRITE, "amq.default")], |it| publish(it, Message::to("q", ""))),
    (&[(READ, "q")], |it| it.try_call(QueuePurge { queue: "q", ..Default::default() })),
    (&[(READ, "q")], |it| it.try_call(BasicGet { queue: "q", ..Default::default() })),
    (&[(READ, "q")], |it| it.try_call(consume("q", ""))),
    (&[(CONFIGURE, "q")], |it| it.try_call(QueueDelete { queue: "q", ..Default::default() })),
    (&[(CONFIGURE, "x")], |it| it.try_call(ExchangeDelete { exchange: "x", ..Default::default() })),
];

fn allow_only(api: &Api, is_allowed: impl Fn((usize, &str)) -> bool) {
    let patterns = [CONFIGURE, WRITE, READ].map(|kind| {
        let names: Vec<_> = NAMES.into_iter().filter(|name| is_allowed((kind, name))).collect();
        format!("^({})$", names.join("|"))
    });
    grant(api, "%2F", "ann", patterns.each_ref().map(String::as_str));
}

#[test]
fn each_method_needs_exactly_its_permissions() {
    let (broker, api) = start();
    add_user(&api, "ann", "");
    let owner = broker.channel();
    owner.declare("q");
    ["x", "y"].into_iter().for_each(|name| drop(owner.call(exchange(name, "topic"))));
    let connection = broker.login(&Login::new("ann", "ann", "/")).unwrap();
    for (index, (needs, act)) in METHODS.iter().enumerate() {
        for lacking in *needs {
            allow_only(&api, |right| right != *lacking);
            let refusal = act(&connection.channel()).expect_err(&format!("{index} {lacking:?}"));
            let kind = ["configure", "write", "read"][lacking.0];
            refusal
                .assert_starts_with(&format!("channel 403 ACCESS_REFUSED - {kind} access"))
                .assert_mentions(&format!("'{}'", lacking.1));
        }
        allow_only(&api, |right| needs.contains(&right));
        let channel = connection.channel();
        act(&channel).unwrap();
        channel.close();
    }
}

#[test]
fn topic_permissions_hold_for_publishing_and_binding_also_over_http() {
    let (broker, api) = start();
    add_user(&api, "ann", "management");
    let topics = json!({"exchange": "amq.topic", "write": "^{username}\\.", "read": "^news\\."});
    api.put("/api/topic-permissions/%2F/ann", topics);
    let connection = broker.login(&Login::new("ann", "ann", "/")).unwrap();
    let ann = Api::new(broker.address("http"), "ann", "ann");
    connection.channel().declare("q");
    for (routing_key, may_write, may_read) in [("ann.a", true, false), ("news.a", false, true)] {
        let message = Message::new("amq.topic", routing_key, "");
        assert_eq!(publish(&connection.channel(), message).is_ok(), may_write);
        let bind =
            QueueBind { queue: "q", exchange: "amq.topic", routing_key, ..Default::default() };
        assert_eq!(connection.channel().try_call(bind).is_ok(), may_read);

        let body = json!({"routing_key": routing_key, "payload": ""});
        let passes = |path| status(&ann, "POST", path, body.clone()) < 300;
        assert_eq!(passes("/api/exchanges/%2F/amq.topic/publish"), may_write);
        assert_eq!(passes("/api/bindings/%2F/e/amq.topic/q/q"), may_read);
    }
}
