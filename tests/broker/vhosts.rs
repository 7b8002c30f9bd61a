//! Virtual hosts and users other than the default ones, made through the management API.

use serde_json::json;
use warrenmq::wire::method::*;

use crate::support::*;

fn admit(broker: &Broker, user: &str, vhost: &str) {
    let everything = json!({ "configure": ".*", "write": ".*", "read": ".*" });
    broker.api().put(&format!("/api/permissions/{vhost}/{user}"), everything);
}

#[test]
fn the_same_names_mean_other_things_in_another_vhost() {
    for broker in brokers() {
        broker.api().put("/api/vhosts/other", json!({}));
        admit(&broker, "guest", "other");
        let here = broker.channel();
        let there = broker.login(&Login::new("guest", "guest", "other")).unwrap().channel();
        here.call(exchange("x", "topic"));
        here.declare("q");
        here.bind("q", "amq.fanout", "");
        assert_eq!(
            there.refusal(passive_queue("q")),
            "channel 404 NOT_FOUND - no queue 'q' in vhost 'other'"
        );

        there.call(exchange("x", "direct"));
        there.declare_with("q", table! { "x-max-length" => 5 });
        there
            .publish_confirmed([Message::to("q", "there"), Message::new("amq.fanout", "", "lost")]);
        here.publish_confirmed([Message::new("amq.fanout", "", "here")]);
        assert_eq!(there.drain_bodies("q"), ["there"]);
        there.call(QueueDelete { queue: "q", ..Default::default() });
        assert_eq!(here.drain_bodies("q"), ["here"]);
    }
}

#[test]
fn a_user_enters_only_where_admitted_and_signs_only_as_itself() {
    for broker in brokers() {
        broker.api().put("/api/vhosts/shop", json!({}));
        broker.api().put("/api/users/clerk", json!({ "password": "secret", "tags": "" }));
        admit(&broker, "clerk", "shop");
        assert_eq!(
            broker.login(&Login::new("clerk", "secret", "/")).unwrap_err(),
            "connection 530 NOT_ALLOWED - access to vhost '/' refused for user 'clerk'"
        );

        let channel = broker.login(&Login::new("clerk", "secret", "shop")).unwrap().channel();
        channel.publish_confirmed([Message::to("q", "m").user_id("clerk")]);
        channel.publish(Message::to("q", "m").user_id("guest"));
        channel.closed().assert_starts_with("channel 406").assert_mentions("user was 'clerk'");
    }
}
