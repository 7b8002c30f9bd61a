//! Starting and ending consumers, and which of them gets a message.

use std::time::Instant;

use futures_lite::StreamExt;
use warrenmq::wire::method::*;

use crate::support::ordinary::{next, with_lapin};
use crate::support::*;

#[test]
fn consumers_take_turns() {
    with_lapin(async |client| {
        client.declare("q").await;
        let mut consumers = Vec::new();
        for tag in ["a", "b", "c"] {
            consumers.push(client.consume("q", tag).await);
        }
        client.fill("q", &["1", "2", "3", "4", "5", "6"]).await;
        for (consumer, expected) in consumers.iter_mut().zip([["1", "4"], ["2", "5"], ["3", "6"]]) {
            for body in expected {
                assert_eq!(text(&next(consumer).await.data), body);
            }
        }
    });
}

#[test]
fn deleting_a_queue_cancels_its_consumers_and_a_late_ack_is_harmless() {
    with_lapin(async |client| {
        client.fill("q", &["m"]).await;
        let mut consumer = client.consume("q", "c").await;
        let delivery = next(&mut consumer).await;
        client.queue_delete("q".into(), Default::default()).await.unwrap();
        assert!(consumer.next().await.is_none());
        delivery.ack(Default::default()).await.unwrap();
        client.declare("q").await;
    });
}

#[test]
fn a_client_without_the_capability_is_not_told_of_a_cancel() {
    for broker in brokers() {
        let login = Login { capabilities: table! {}, ..Login::default() };
        let channel = broker.login(&login).unwrap().channel();
        channel.declare("q");
        channel.consume("q");
        channel.call(QueueDelete { queue: "q", ..Default::default() });
        channel.declare("q");
        channel.assert_quiet(&["q"]);
    }
}

#[test]
fn one_channel_s_messages_keep_their_order_in_every_queue() {
    let queues = ["a", "b", "c", "d", "e", "f"];
    let numbers: Vec<_> = (0..2000).map(|number| number.to_string()).collect();
    for broker in brokers() {
        let publisher = broker.channel();
        let consumers = queues.map(|queue| {
            let consumer = broker.channel();
            consumer.declare(queue);
            consumer.bind(queue, "amq.fanout", "");
            consumer.consume(queue);
            consumer
        });
        for number in &numbers {
            let message = Message::new("amq.fanout", "", number);
            publisher.publish(if number.ends_with('7') { message.persistent() } else { message });
        }
        for consumer in consumers {
            assert_eq!(bodies(&consumer.deliveries(numbers.len())), numbers);
        }
    }
}

#[test]
fn get_tells_how_many_are_left() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.fill("q", ["1", "2"]);
        let get = || channel.call(BasicGet { queue: "q", ..Default::default() });
        for (delivery_tag, message_count) in [(1, 1), (2, 0)] {
            let ok =
                BasicGetOk { delivery_tag, message_count, routing_key: b"q", ..Default::default() };
            assert_eq!(get().method(), Method::BasicGetOk(ok));
        }
        assert_eq!(get().method().name(), "basic.get-empty");
    }
}

#[test]
fn consumer_tags_are_unique_within_a_channel() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        let chosen = channel.consume("q");
        assert!(chosen.starts_with("amq.ctag-"), "{chosen}");
        assert_ne!(chosen, channel.consume("q"));

        channel.cancel("c");
        channel.call(consume("q", "c"));
        channel.cancel("c");
        channel.call(consume("q", "c"));
        channel.connection.channel().call(consume("q", "c"));
        assert_eq!(
            channel.refusal(consume("q", "c")),
            "connection 530 NOT_ALLOWED - attempt to reuse consumer tag 'c'"
        );
    }
}

#[test]
fn deliveries_lie_between_consume_ok_and_cancel_ok_and_stay_held() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.publish_confirmed(vec![Message::to("q", "m"); 200]);
        let next = || channel.connection.receive(channel.number, |_| true).unwrap().method().name();
        channel.send(consume("q", "c"));
        assert_eq!([next(), next()], ["basic.consume-ok", "basic.deliver"]);
        channel.send(BasicCancel { consumer_tag: b"c", no_wait: false });
        let later = std::iter::repeat_with(next).take_while(|name| *name != "basic.cancel-ok");
        let delivered = 1 + later.count() as u32;

        channel.fill("q", ["after"]);
        channel.assert_quiet(&["q"]);
        channel.send(BasicAck { delivery_tag: delivered.into(), multiple: true });
        channel.call(BasicRecover { requeue: true });
        assert_eq!(channel.counts("q").unwrap(), (201 - delivered, 0));
    }
}

#[test]
fn what_a_no_ack_consumer_got_does_not_return() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.call(BasicConsume { no_ack: true, no_local: true, ..consume("q", "c") });
        channel.fill("q", ["1", "2"]);
        assert_eq!(bodies(&channel.deliveries(2)), ["1", "2"]);
        channel.close();
        assert_eq!(broker.channel().counts("q").unwrap(), (0, 0));
    }
}

#[test]
fn an_exclusive_consumer_tolerates_no_other() {
    let expected = "channel 403 ACCESS_REFUSED - queue 'q' in vhost '/' in exclusive use";
    let exclusive = BasicConsume { exclusive: true, ..consume("q", "only") };
    for broker in brokers() {
        let (first, second) = (broker.channel(), broker.channel());
        first.declare("q");
        let tag = first.consume("q");
        assert_eq!(second.refusal(exclusive.clone()), expected);
        first.cancel(&tag);
        second.call(exclusive.clone());
        assert_eq!(first.refusal(consume("q", "")), expected);
        assert!(first.get("q").is_none());
        second.cancel("only");
        first.consume("q");
    }
}

#[test]
fn a_lower_priority_is_served_only_while_the_higher_is_full() {
    for broker in brokers() {
        let (low, high) = (broker.channel(), broker.channel());
        low.declare("q");
        low.consume("q");
        high.prefetch(2);
        high.call(BasicConsume { arguments: table! { "x-priority" => 5 }, ..consume("q", "") });
        high.fill("q", ["1", "2", "3"]);
        assert_eq!(bodies(&high.deliveries(2)), ["1", "2"]);
        assert_eq!(low.delivery().text(), "3");

        high.ack(1);
        high.fill("q", ["4"]);
        assert_eq!(high.delivery().text(), "4");
    }
}

#[test]
fn a_single_active_consumer_hands_over_at_once() {
    for broker in brokers() {
        let [first, second, third] = [(); 3].map(|()| broker.channel());
        first.declare_with("q", table! { "x-single-active-consumer" => true });
        let tag = first.consume("q");
        second.prefetch(1);
        second.consume("q");
        third.consume("q");
        first.fill("q", ["1", "2"]);
        assert_eq!(bodies(&first.deliveries(2)), ["1", "2"]);

        first.cancel(&tag);
        first.fill("q", ["3", "4"]);
        assert_eq!(second.delivery().text(), "3");
        third.assert_quiet(&["q"]);

        second.connection.cut();
        assert_eq!(bodies(&third.deliveries(2)), ["3", "4"]);
    }
}

fn consumer_with_priority(broker: &Broker, priority: i64) -> Channel {
    let channel = broker.channel();
    channel
        .call(BasicConsume { arguments: table! { "x-priority" => priority }, ..consume("q", "c") });
    channel
}

#[test]
fn the_highest_priority_follows_a_single_active_consumer() {
    for broker in brokers() {
        broker.channel().declare_with("q", table! { "x-single-active-consumer" => true });
        let [low, _middle, high] =
            [0, 1, 5].map(|priority| consumer_with_priority(&broker, priority));
        low.fill("q", ["1"]);
        assert_eq!(low.delivery().text(), "1");
        low.cancel("c");
        low.fill("q", ["2"]);
        assert_eq!(high.delivery().text(), "2");
    }
}

#[test]
fn a_higher_priority_takes_over_a_quorum_queue_once_the_active_consumer_holds_nothing() {
    for broker in brokers() {
        let arguments = table! { "x-queue-type" => "quorum", "x-single-active-consumer" => true };
        broker.channel().declare_with("q", arguments);
        let low = consumer_with_priority(&broker, 0);
        low.fill("q", ["1"]);
        let held = low.delivery();
        let high = consumer_with_priority(&broker, 5);
        low.fill("q", ["2"]);
        assert_eq!(low.ready("q"), 1);
        low.ack(held.tag);
        assert_eq!(high.delivery().text(), "2");
    }
}

#[test]
fn a_consumer_timeout_closes_the_channel_and_returns_the_message() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", table! { "x-consumer-timeout" => 200 });
        channel.consume("q");
        let started = Instant::now();
        channel.fill("q", ["m"]);
        assert_eq!(
            channel.closed(),
            "channel 406 PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. \
             Timeout value used: 200 ms. This timeout value can be configured, see consumers doc \
             guide to learn more"
        );
        assert_waited(started, 200);
        channel.wait_for_ready("q", 1);
    }
}

#[test]
fn a_channel_that_deletes_its_own_queue_hears_the_reply_before_the_cancel() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.consume("q");
        channel.send(QueueDelete { queue: "q", ..Default::default() });
        for name in ["queue.delete-ok", "basic.cancel"] {
            let next = channel.connection.receive(channel.number, |_| true).unwrap();
            assert_eq!(next.method().name(), name);
        }
    }
}
