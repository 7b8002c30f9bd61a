//! Corners in which the status is the one that RabbitMQ 4.2 gives.

use serde_json::{Value, json};

use super::{add_user, column, grant, start, status};
use crate::support::Api;

#[test]
fn topic_permissions_limits_and_parameters_exist_when_they_would_there() {
    let (_broker, api) = start();
    let topic = |exchange| json!({"exchange": exchange, "write": "", "read": ""});
    for (method, path, body, expected) in [
        ("DELETE", "topic-permissions/%2F/guest/a", Value::Null, 404),
        ("PUT", "topic-permissions/%2F/guest", topic("a"), 201),
        ("PUT", "topic-permissions/%2F/guest", topic("b"), 204),
        ("DELETE", "topic-permissions/%2F/guest/c", Value::Null, 204),
        ("DELETE", "topic-permissions/%2F/guest/a", Value::Null, 204),
        ("GET", "user-limits/nobody", Value::Null, 404),
        ("DELETE", "user-limits/nobody/max-channels", Value::Null, 404),
        ("PUT", "vhost-limits/%2F/max-queues", json!({"value": 9}), 204),
        ("GET", "parameters/vhost-limits/%2F/limits", Value::Null, 200),
        ("GET", "parameters/vhost-limits/%2F/other", Value::Null, 404),
    ] {
        assert_eq!(status(&api, method, &format!("/api/{path}"), body), expected, "{path}");
    }
    assert_eq!(column(&api.get("/api/topic-permissions"), "exchange"), json!(["b"]));
}

#[test]
fn a_user_who_may_touch_nothing_probes_but_does_not_publish() {
    let (broker, api) = start();
    add_user(&api, "probe", "monitoring");
    grant(&api, "%2F", "probe", [""; 3]);
    let probe = Api::new(broker.address("http"), "probe", "probe");
    assert_eq!(probe.get("/api/aliveness-test/%2F"), json!({"status": "ok"}));

    let message = json!({"routing_key": "", "payload": ""});
    let (status, answer) = probe.request("POST", "/api/exchanges/%2F/amq.topic/publish", message);
    assert_eq!(status, 400);
    assert!(answer["reason"].as_str().unwrap().contains("write access"), "{answer}");
}

#[test]
fn a_user_is_without_permissions_until_any_vhost_grants_some() {
    let (_broker, api) = start();
    let without = || column(&api.get("/api/users/without-permissions"), "name");
    api.put("/api/users/ann", json!({"tags": ""}));
    api.put("/api/vhosts/shop", json!({}));
    assert_eq!(without(), json!(["ann"]));
    grant(&api, "shop", "ann", [""; 3]);
    assert_eq!(without(), json!([]));
}
