//! Creating, reading and deleting each kind of object, and moving messages.

use serde_json::{Value, json};

use super::{column, start, status};
use crate::support::{Login, Message};

#[test]
fn each_object_is_created_replaced_read_and_deleted() {
    let (_broker, api) = start();
    let policy = json!({"pattern": "^q", "definition": {"max-length": 3}, "priority": 2});
    let objects = [
        ("vhosts/v", json!({"description": "shop", "tags": ["a"], "default_queue_type": "quorum"})),
        ("users/u", json!({"tags": ["monitoring", "own"], "password_hash": ""})),
        ("permissions/v/u", json!({"configure": "^a", "write": "", "read": ".*"})),
        (
            "queues/v/a%2Fb%20%C3%A9",
            json!({"durable": true, "arguments": {"x-queue-type": "classic"}}),
        ),
        ("exchanges/v/x", json!({"type": "topic", "internal": true, "arguments": {"a": [1.5]}})),
        ("policies/v/p", policy.clone()),
        ("operator-policies/v/p", policy),
    ];
    for (path, body) in &objects {
        let path = &format!("/api/{path}");
        assert_eq!(status(&api, "GET", path, Value::Null), 404, "{path}");
        assert_eq!([(); 2].map(|()| status(&api, "PUT", path, body.clone())), [201, 204], "{path}");
        let object = api.get(path);
        body.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&object[key], value));
    }
    for (path, _) in objects.iter().rev() {
        let delete = |()| status(&api, "DELETE", &format!("/api/{path}"), Value::Null);
        assert_eq!([(); 2].map(delete), [204, 404], "{path}");
    }
}

#[test]
fn a_bad_request_names_its_cause_and_changes_nothing() {
    let (_broker, api) = start();
    api.put("/api/queues/%2F/q", json!({}));
    let deep = (0..80).fold(json!(1), |inner, _| json!({"a": inner}));
    let long = "n".repeat(256);
    let cases = [
        ("queues/%2F/q", json!({"durable": true}), 400, "inequivalent arg 'durable'"),
        ("queues/%2F/r", json!({"durable": "perhaps"}), 400, "expected true or false"),
        ("queues/%2F/r", json!({"arguments": {"x-message-ttl": -1}}), 400, "x-message-ttl"),
        ("queues/%2F/r", json!({"arguments": {&long: 1}}), 400, "longer than 255"),
        ("queues/%2F/r", json!({"arguments": deep}), 400, "nest"),
        (&format!("queues/%2F/{long}"), json!({}), 400, "longer than 255"),
        ("queues/%2F/%0A", json!({}), 400, "empty"),
        ("queues/%2F/amq.r", json!({}), 401, "reserved prefix"),
        ("queues/none/r", json!({}), 404, "vhost_not_found"),
        ("exchanges/%2F/x", json!({"type": "odd"}), 400, "unknown exchange type 'odd'"),
        ("users/u", json!({"password": "p"}), 400, "tags_not_present"),
        ("users/u", json!({"tags": "", "password_hash": "AAAA"}), 400, "wrong length"),
        (
            "permissions/%2F/guest",
            json!({"configure": "(", "write": "", "read": ""}),
            400,
            "regular",
        ),
        ("permissions/%2F/u", json!({"configure": "", "write": "", "read": ""}), 400, "not_found"),
        (
            "policies/%2F/p",
            json!({"pattern": "", "definition": {"ha-mode": "all"}}),
            400,
            "ha-mode",
        ),
        ("vhost-limits/%2F/max-fun", json!({"value": 1}), 400, "max-fun"),
    ];
    let before = api.get("/api/definitions");
    for (path, body, expected, cause) in cases {
        let (status, answer) = api.request("PUT", &format!("/api/{path}"), body);
        assert!(
            status == expected && answer["reason"].as_str().unwrap().contains(cause),
            "{answer}"
        );
    }
    assert_eq!(api.get("/api/definitions"), before);
}

#[test]
fn a_password_survives_reading_the_user_and_writing_it_back() {
    let (broker, api) = start();
    super::add_user(&api, "ann", "");
    let mut user = api.get("/api/users/ann");
    user["tags"] = json!("management");
    api.put("/api/users/ann", user);
    api.put("/api/users/ann", json!({"tags": "monitoring"}));
    broker.login(&Login::new("ann", "ann", "/")).unwrap();
    assert_eq!(api.get("/api/users/ann")["tags"], json!(["monitoring"]));
}

#[test]
fn bindings_are_told_apart_by_key_and_arguments() {
    let (_broker, api) = start();
    api.put("/api/queues/%2F/q", json!({}));
    for ends in ["/api/bindings/%2F/e/amq.topic/q/q", "/api/bindings/%2F/e/amq.topic/e/amq.fanout"]
    {
        for (key, arguments) in [("", json!({})), ("a b/#", json!({})), ("a b/#", json!({"n": 1}))]
        {
            let binding = json!({"routing_key": key, "arguments": arguments});
            assert_eq!(status(&api, "POST", ends, binding), 201);
        }
        let keys = column(&api.get(ends), "properties_key");
        assert_eq!([&keys[0], &keys[1]], ["~", "a+b%2F%23"]);
        for (index, key) in keys.as_array().unwrap().iter().enumerate() {
            let path = format!("{ends}/{}", key.as_str().unwrap().replace('%', "%25"));
            assert_eq!(&api.get(&path)["properties_key"], key);
            assert_eq!(status(&api, "DELETE", &path, Value::Null), 204);
            assert_eq!(api.get(ends).as_array().unwrap().len(), 2 - index);
        }
    }
    assert_eq!(column(&api.get("/api/queues/%2F/q/bindings"), "source"), json!([""]));
}

#[test]
fn a_message_keeps_its_properties_from_publish_to_get() {
    let (broker, api) = start();
    broker.channel().declare("q");
    let properties = json!({
        "delivery_mode": 2, "priority": 3, "type": "t", "timestamp": 7, "user_id": "guest",
        "headers": {"n": 1, "list": [true, "é", null], "table": {"f": 0.5}},
    });
    let publish = |key: &str, payload: &str, encoding: &str| {
        let message = json!({
            "routing_key": key, "properties": properties, "payload": payload, "payload_encoding": encoding,
        });
        api.request("POST", "/api/exchanges/%2F//publish", message).1["routed"].clone()
    };
    let text = "é".repeat(200_000);
    let routed =
        [publish("q", &text, "string"), publish("q", "/wA=", "base64"), publish("", "", "string")];
    assert_eq!(routed, [true, true, false]);

    let get = |request| api.request("POST", "/api/queues/%2F/q/get", request).1;
    let peeked = get(json!({"count": 1, "ackmode": "ack_requeue_true", "truncate": 3}));
    assert_eq!(
        [&peeked[0]["payload"], &peeked[0]["payload_bytes"]],
        [&json!("é"), &json!(400_000)]
    );
    let taken = get(json!({"count": 5, "ackmode": "ack_requeue_false", "encoding": "auto"}));
    assert_eq!(column(&taken, "payload"), json!([text, "/wA="]));
    assert_eq!(column(&taken, "redelivered"), json!([true, false]));
    assert_eq!(taken[1]["properties"], properties);
    assert_eq!(get(json!({"count": 5, "ackmode": "ack_requeue_false"})), json!([]));
}

#[test]
fn purge_and_delete_keep_their_conditions() {
    let (broker, api) = start();
    let channel = broker.channel();
    let delete =
        |rest: &str| status(&api, "DELETE", &format!("/api/queues/%2F/q{rest}"), Value::Null);
    channel.declare("q");
    channel.publish_confirmed([Message::to("q", "one")]);
    assert_eq!([delete("?if-empty=true"), delete("/contents")], [400, 204]);
    assert_eq!(channel.ready("q"), 0);
    channel.consume("q");
    assert_eq!([delete("?if-unused=true"), delete("?if-empty=true&if-unused=false")], [400, 204]);
}

#[test]
fn a_policy_acts_on_a_live_queue() {
    let (broker, api) = start();
    let channel = broker.channel();
    channel.declare("q");
    channel.publish_confirmed(["1", "2", "3", "4"].map(|body| Message::to("q", body)));
    for (kind, limit) in [("policies", 3), ("operator-policies", 1)] {
        let policy = json!({"pattern": "^q$", "definition": {"max-length": limit}});
        api.put(&format!("/api/{kind}/%2F/{kind}"), policy);
        channel.wait_for_ready("q", limit);
    }
    assert_eq!(
        api.get("/api/queues/%2F/q?columns=policy,operator_policy,effective_policy_definition"),
        json!({
            "policy": "policies",
            "operator_policy": "operator-policies",
            "effective_policy_definition": {"max-length": 1},
        })
    );
}

#[test]
fn a_route_is_shown_without_publishing() {
    let (broker, api) = start();
    let channel = broker.channel();
    let delayed = json!({"type": "x-delayed-message", "arguments": {"x-delayed-type": "topic"}});
    api.put("/api/exchanges/%2F/later", delayed);
    for (queue, pattern) in [("all", "#"), ("paid", "*.paid"), ("sent", "*.sent")] {
        channel.declare(queue);
        channel.bind(queue, "later", pattern);
    }
    let route = |headers| {
        let probe = json!({"routing_key": "order.paid", "headers": headers});
        api.request("POST", "/api/exchanges/%2F/later/route", probe).1
    };
    assert_eq!(column(&route(json!({}))["queues"], "name"), json!(["all", "paid"]));
    assert_eq!(route(json!({"x-delay": 5})), json!({"queues": [], "held_by": ["later"]}));
    assert_eq!(channel.ready("all"), 0);
}
