//! Messages and queues that expire.

use std::time::Instant;

use crate::support::*;

const AN_HOUR: &str = "3600000";

/// Returns once the broker's own clock has gone on by this much.
fn let_pass(channel: &Channel, milliseconds: &str) {
    channel.declare("clock");
    channel.publish_confirmed([Message::to("clock", "tick").expiration(milliseconds)]);
    channel.wait_for_ready("clock", 0);
}

#[test]
fn the_shorter_of_queue_and_message_ttl_counts() {
    for broker in brokers() {
        let channel = broker.channel();
        for (queue, ttl, expiration) in [("a", 100, AN_HOUR), ("b", 3_600_000, "100")] {
            channel.declare_dead_lettering(queue, table! { "x-message-ttl" => ttl });
            let started = Instant::now();
            channel.publish(Message::to(queue, "m").expiration(expiration));
            assert_eq!(channel.dead_letters(1), ["m expired"]);
            assert_waited(started, 100);
            assert_eq!(channel.ready(queue), 0);
        }
    }
}

#[test]
fn a_message_expires_wherever_it_stands() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! {});
        channel.publish(Message::to("q", "first").expiration(AN_HOUR));
        channel.publish(Message::to("q", "short").expiration("20"));
        channel.publish(Message::to("q", "last"));
        assert_eq!(channel.dead_letters(1), ["short expired"]);
        assert_eq!(channel.ready("q"), 2);
        assert_eq!(channel.drain_bodies("q"), ["first", "last"]);
    }
}

#[test]
fn ttl_zero_reaches_only_a_waiting_consumer() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! { "x-message-ttl" => 0 });
        channel.fill("q", ["nobody waits"]);
        assert_eq!(channel.dead_letters(1), ["nobody waits expired"]);
        channel.prefetch(1);
        channel.consume("q");
        channel.fill("q", ["delivered", "no room"]);
        assert_eq!(channel.delivery().text(), "delivered");
        assert_eq!(channel.dead_letters(1), ["no room expired"]);
    }
}

#[test]
fn a_held_message_expires_only_when_it_is_requeued() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("q", table! { "x-message-ttl" => 20 });
        channel.consume("q");
        channel.fill("q", ["m"]);
        let held = channel.delivery();
        let_pass(&channel, "50");
        assert_eq!(channel.ready("dead"), 0);
        channel.requeue(held.tag);
        assert_eq!(channel.dead_letters(1), ["m expired"]);
        channel.assert_quiet(&["q"]);
    }
}

#[test]
fn messages_expire_through_a_restart() {
    for mut broker in brokers() {
        let channel = broker.channel();
        channel.declare_dead_lettering("per queue", table! { "x-message-ttl" => 500 });
        channel.declare_dead_lettering("per message", table! {});
        let messages = [
            Message::to("per queue", "m"),
            Message::to("per message", "kept").expiration(AN_HOUR),
            Message::to("per message", "m").expiration("500"),
        ];
        let started = Instant::now();
        channel.publish_confirmed(messages.map(Message::persistent));
        drop(channel);

        broker.restart();
        let channel = broker.channel();
        assert_eq!(channel.dead_letters(2), ["m expired"; 2]);
        assert_waited(started, 500);
        assert_eq!(channel.drain_bodies("per message"), ["kept"]);
    }
}

/// Publishing shows whether a queue exists without counting as a use of it.
fn wait_until_unroutable(channel: &Channel, queue: &str) {
    wait_until("the queue to expire", || {
        channel.publish(Message::to(queue, "m").mandatory());
        channel.ping().unwrap();
        !channel.events().is_empty()
    });
}

#[test]
fn an_unused_queue_expires_without_dead_lettering() {
    for broker in brokers() {
        let channel = broker.channel();
        let started = Instant::now();
        channel.declare_dead_lettering("q", table! { "x-expires" => 100 });
        wait_until_unroutable(&channel, "q");
        assert_waited(started, 100);
        assert_eq!(channel.refusal(passive_queue("q")).code, 404);
        assert_eq!(channel.ready("dead"), 0);
    }
}

#[test]
fn a_queue_expires_through_a_restart() {
    for mut broker in brokers() {
        broker.channel().declare_with("q", table! { "x-expires" => 400 });
        broker.restart();
        wait_until_unroutable(&broker.channel(), "q");
    }
}
