//! What a queue does at its maximum length.

use crate::support::*;

#[test]
fn drop_head_dead_letters_the_oldest() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! { "x-max-length" => 2 });
        channel.publish_confirmed(["1", "2", "3", "4"].map(|body| Message::to("q", body)));
        assert_eq!(channel.drain_bodies("q"), ["3", "4"]);
        assert_eq!(channel.dead_letters(2), ["1 maxlen", "2 maxlen"]);
    }
}

#[test]
fn a_message_that_is_both_expired_and_over_the_limit_dies_of_the_limit() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! { "x-max-length" => 0, "x-message-ttl" => 0 });
        channel.publish(Message::to("q", "queue's"));
        channel.publish(Message::to("q", "own").expiration("0"));
        assert_eq!(channel.dead_letters(2), ["queue's maxlen", "own maxlen"]);
    }
}

#[test]
fn only_bodies_count_as_bytes() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", table! { "x-max-length-bytes" => 6 });
        for body in ["aa", "bbb", "c", "dd"] {
            channel.publish(Message::to("q", body).header("padding", "not counted"));
        }
        assert_eq!(channel.drain_bodies("q"), ["bbb", "c", "dd"]);
        channel.fill("q", ["a", "too long"]);
        assert!(channel.get("q").is_none());
    }
}

#[test]
fn held_messages_count_only_once_they_are_requeued() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! { "x-max-length" => 1 });
        channel.fill("q", ["held"]);
        let held = channel.get("q").unwrap();
        channel.publish_confirmed([Message::to("q", "ready")]);
        channel.requeue(held.tag);
        assert_eq!(channel.dead_letters(1), ["held maxlen"]);
        assert_eq!(channel.drain_bodies("q"), ["ready"]);
    }
}

#[test]
fn a_waiting_consumer_gets_a_burst_that_the_queue_could_not_hold() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", table! { "x-max-length" => 0 });
        channel.consume("q");
        channel.fill("q", ["1", "2", "3"]);
        assert_eq!(bodies(&channel.deliveries(3)), ["1", "2", "3"]);
    }
}

#[test]
fn reject_publish_nacks_while_other_queues_keep_their_copy() {
    for broker in brokers() {
        let channel = broker.channel();
        let arguments = table! { "x-max-length" => 1, "x-overflow" => "reject-publish" };
        channel.declare_dead_lettering("q", arguments);
        channel.declare("roomy");
        channel.bind("q", "amq.fanout", "");
        channel.bind("roomy", "amq.fanout", "");
        channel.select_confirms();
        let publish = |body| channel.publish(Message::new("amq.fanout", "", body).persistent());

        publish("1");
        publish("2");
        assert_eq!(channel.confirms(1..=2), [true, false]);
        assert_eq!(channel.drain_bodies("q"), ["1"]);
        publish("3");
        assert_eq!(channel.confirms([3]), [true]);
        assert_eq!(channel.drain_bodies("roomy"), ["1", "2", "3"]);

        channel.discard(channel.get("q").unwrap().tag);
        assert_eq!(channel.dead_letters(1), ["3 rejected"]);
    }
}

#[test]
fn reject_publish_dlx_dead_letters_the_newest() {
    for broker in brokers() {
        let channel = broker.channel();
        let arguments = table! { "x-max-length-bytes" => 2, "x-overflow" => "reject-publish-dlx" };
        channel.declare_dead_lettering("q", arguments);
        channel.select_confirms();
        channel.fill("q", ["1", "22", "3"]);
        assert_eq!(channel.confirms(1..=3), [true, false, true]);
        assert_eq!(channel.dead_letters(1), ["22 maxlen"]);
        assert_eq!(channel.drain_bodies("q"), ["1", "3"]);
    }
}

#[test]
fn limits_hold_through_a_restart() {
    for mut broker in brokers() {
        let queues = [("count", "x-max-length"), ("bytes", "x-max-length-bytes")];
        for (queue, limit) in queues {
            let channel = broker.channel();
            channel.declare_with(queue, table! { limit => 2 });
            channel.publish_confirmed(
                ["1", "2", "3"].map(|body| Message::to(queue, body).persistent()),
            );
        }
        broker.restart();
        let channel = broker.channel();
        for (queue, _) in queues {
            channel.fill(queue, ["4"]);
            assert_eq!(channel.drain_bodies(queue), ["3", "4"], "{queue}");
        }
    }
}
