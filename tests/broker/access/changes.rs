//! A change of access reaches connections that are open.

use serde_json::{Value, json};

use crate::management::{add_user, grant, start, status};
use crate::support::{Channel, Login, Message, durable_queue, table};

#[test]
fn a_withdrawn_permission_stops_a_publisher_and_a_consumer() {
    let (broker, api) = start();
    add_user(&api, "ann", "");
    let connection = broker.login(&Login::new("ann", "ann", "/")).unwrap();
    let (publisher, consumer) = (connection.channel(), connection.channel());
    consumer.declare("q");
    consumer.consume("q");
    publisher.publish(Message::to("q", "allowed"));
    consumer.delivery();

    grant(&api, "%2F", "ann", [".*", "", ""]);
    consumer.closed().assert_starts_with("channel 403 ACCESS_REFUSED - read access");
    publisher.publish(Message::to("q", "refused"));
    publisher.closed().assert_starts_with("channel 403 ACCESS_REFUSED - write access");
    assert_eq!(broker.channel().drain_bodies("q"), ["allowed"]);
}

#[test]
fn deleting_a_user_a_vhost_or_a_permission_closes_their_connections_only() {
    let (broker, api) = start();
    let bystander = broker.channel();
    for path in ["/api/users/ann", "/api/permissions/shop/ann", "/api/vhosts/shop"] {
        api.put("/api/vhosts/shop", json!({}));
        add_user(&api, "ann", "");
        grant(&api, "shop", "ann", [".*"; 3]);
        let login = Login::new("ann", "ann", "shop");
        let connections = [(); 2].map(|()| broker.login(&login).unwrap());
        assert_eq!(status(&api, "DELETE", path, Value::Null), 204);
        connections.iter().for_each(|it| _ = it.closed().assert_starts_with("connection 320"));
        broker.login(&login).unwrap_err();
        bystander.ping().unwrap();
    }
}

#[test]
fn limits_hold_from_when_they_are_set_until_they_are_lifted() {
    let (broker, api) = start();
    let open = broker.channel();
    open.declare("first");
    let limits: [(&str, &dyn Fn() -> bool); 4] = [
        ("vhost-limits/%2F/max-connections", &|| broker.login(&Login::default()).is_ok()),
        ("user-limits/guest/max-connections", &|| broker.login(&Login::default()).is_ok()),
        ("user-limits/guest/max-channels", &|| Channel::open(&broker.connect(), 1).is_ok()),
        ("vhost-limits/%2F/max-queues", &|| {
            open.connection.channel().try_call(durable_queue("second", table! {})).is_ok()
        }),
    ];
    for (path, succeeds) in limits {
        api.put(&format!("/api/{path}"), json!({"value": 1}));
        assert!(!succeeds(), "{path}");
        assert_eq!(status(&api, "DELETE", &format!("/api/{path}"), Value::Null), 204);
        assert!(succeeds(), "{path}");
    }
}
