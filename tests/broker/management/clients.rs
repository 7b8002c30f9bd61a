//! Connections, channels and consumers.

use serde_json::{Value, json};

use super::{GUEST, add_user, column, converse, dial, start, status};
use crate::support::{Api, Connection, Login, Message, consume, table};

fn path(connection: &Connection) -> String {
    let socket = connection.socket();
    let (from, to) = (socket.local_addr().unwrap(), socket.peer_addr().unwrap());
    format!("/api/connections/{from}%20-%3E%20{to}")
}

#[test]
fn what_a_client_has_open_is_listed_and_can_be_closed() {
    let (broker, api) = start();
    let channel = broker.channel();
    channel.declare_with("q", table! { "x-single-active-consumer" => true });
    channel.prefetch(7);
    ["first", "second"].into_iter().for_each(|tag| drop(channel.call(consume("q", tag))));
    channel.publish(Message::to("q", ""));
    channel.delivery();

    let path = path(&channel.connection);
    assert_eq!(
        api.get(&format!("{path}?columns=user,channels,ssl,state")),
        json!({"user": "guest", "channels": 1, "ssl": false, "state": "running"})
    );
    assert_eq!(
        api.get(&format!("{path}/channels?columns=prefetch_count,messages_unacknowledged")),
        json!([{"prefetch_count": 7, "messages_unacknowledged": 1}])
    );
    let of_channel = api.get(&format!("{}%20(1)", path.replace("connections", "channels")));
    let of_queue = api.get("/api/queues/%2F/q");
    for list in
        [&api.get("/api/consumers"), &of_queue["consumer_details"], &of_channel["consumer_details"]]
    {
        assert_eq!(column(list, "consumer_tag"), json!(["first", "second"]));
        assert_eq!(column(list, "activity_status"), json!(["single_active", "waiting"]));
    }

    let headers = [GUEST, "X-Reason: déménagement"];
    let reply = converse(dial(broker.address("http")), &format!("DELETE {path}"), &headers);
    assert!(reply.starts_with("HTTP/1.1 204"), "{reply}");
    assert_eq!(channel.connection.closed(), "connection 320 CONNECTION_FORCED - déménagement");
    assert_eq!(api.get("/api/connections"), json!([]));
}

#[test]
fn a_user_sees_their_own_and_only_an_administrator_closes_those_of_others() {
    let (broker, api) = start();
    let [ann, watcher] = [("ann", "management"), ("watcher", "monitoring")].map(|(name, tag)| {
        add_user(&api, name, tag);
        Api::new(broker.address("http"), name, name)
    });
    api.put("/api/vhosts/hidden", json!({}));
    api.put("/api/queues/hidden/q", json!({}));
    let own = broker.login(&Login::new("ann", "ann", "/")).unwrap().channel();
    let other = broker.channel();
    for list in ["/api/connections", "/api/channels", "/api/vhosts/%2F/connections"] {
        assert_eq!(column(&ann.get(list), "user"), json!(["ann"]));
        assert_eq!(watcher.get(list).as_array().unwrap().len(), 2);
    }
    assert_eq!(column(&ann.get("/api/vhosts"), "name"), json!(["/"]));
    assert_eq!([ann.get("/api/queues"), ann.get("/api/bindings")], [json!([]), json!([])]);
    let totals =
        json!({"queues": 0, "exchanges": 7, "connections": 1, "channels": 1, "consumers": 0});
    assert_eq!(ann.get("/api/overview")["object_totals"], totals);

    let (own, other) = (&path(&own.connection), &path(&other.connection));
    let ask = |api, method, path| status(api, method, path, Value::Null);
    assert_eq!([ask(&ann, "GET", other), ask(&watcher, "GET", other)], [401, 200]);
    assert_eq!([ask(&ann, "DELETE", other), ask(&watcher, "DELETE", other)], [401, 401]);
    assert_eq!([ask(&ann, "DELETE", own), ask(&api, "DELETE", other)], [204, 204]);
}
