//! Queues of type `quorum`, which act as on a one-node RabbitMQ.

use warrenmq::wire::method::*;
use warrenmq::wire::{Table, Value};

use crate::support::*;

fn quorum(mut arguments: Table) -> Table {
    arguments.set("x-queue-type", "quorum");
    arguments
}

fn delivery_count(delivery: &Delivery) -> Option<Value> {
    delivery.header("x-delivery-count")
}

#[test]
fn what_a_quorum_queue_cannot_be_is_refused() {
    let valid = || durable_queue("q", quorum(table! {}));
    for broker in brokers() {
        let channel = broker.channel();
        for declare in [
            QueueDeclare { durable: false, ..valid() },
            QueueDeclare { exclusive: true, ..valid() },
            QueueDeclare { auto_delete: true, ..valid() },
            QueueDeclare { queue: "", ..valid() },
            durable_queue("q", quorum(table! { "x-max-priority" => 5 })),
        ] {
            channel.refusal(declare).assert_starts_with("channel 406");
        }
        channel.call(valid());
        channel.call(valid());
        let refusal = channel.refusal(durable_queue("q", table! {}));
        refusal.assert_starts_with("channel 406").assert_mentions("x-queue-type");
    }
}

#[test]
fn a_global_limit_applies() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", quorum(table! {}));
        channel.call(BasicQos { prefetch_count: 1, global: true, prefetch_size: 0 });
        channel.fill("q", ["1", "2"]);
        channel.consume("q");
        let first = channel.deliveries(1);
        assert_eq!(channel.ready("q"), 1);
        channel.ack(first[0].tag);
        assert_eq!(bodies(&channel.deliveries(1)), ["2"]);
    }
}

#[test]
fn requeued_messages_go_first_in_the_order_of_their_return() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", quorum(table! {}));
        channel.fill("q", ["1", "2", "3"]);
        let held = [channel.get("q").unwrap(), channel.get("q").unwrap()];
        for (delivery, ready) in held.iter().rev().zip([2, 3]) {
            channel.requeue(delivery.tag);
            channel.wait_for_ready("q", ready);
        }

        channel.consume("q");
        let again = channel.deliveries(3);
        assert_eq!(bodies(&again), ["2", "1", "3"]);
        assert!(again.iter().map(delivery_count).eq([Some(1.into()), Some(1.into()), None]));
    }
}

#[test]
fn a_message_is_dead_lettered_past_the_delivery_limit() {
    for broker in brokers() {
        let channel = broker.channel();
        for (queue, arguments, deliveries) in
            [("default", table! {}, 21), ("own", table! { "x-delivery-limit" => 2 }, 3)]
        {
            channel.declare_dead_lettering(queue, quorum(arguments));
            channel.consume(queue);
            channel.fill(queue, ["m"]);
            for earlier in 0..deliveries {
                let delivery = channel.delivery();
                assert_eq!(delivery_count(&delivery), (earlier > 0).then_some(earlier.into()));
                channel.requeue(delivery.tag);
            }
            assert_eq!(channel.dead_letters(1), ["m delivery_limit"]);
            channel.assert_quiet(&[queue]);
        }
    }
}

#[test]
fn reject_publish_lets_one_message_past_the_limit() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with(
            "q",
            quorum(table! { "x-max-length" => 2, "x-overflow" => "reject-publish" }),
        );
        channel.select_confirms();
        for (number, accepted) in (1..).zip([true, true, true, false]) {
            channel.fill("q", ["m"]);
            assert_eq!(channel.confirms([number]), [accepted], "message {number}");
            channel.assert_quiet(&["q"]);
        }
    }
}

#[test]
fn two_high_priorities_go_for_each_normal_one() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", quorum(table! {}));
        let message = |priority: u8| Message::to("q", priority.to_string()).priority(priority);
        channel.publish_confirmed([0, 1, 4, 5, 9, 6, 7].map(message));
        assert_eq!(channel.drain_bodies("q"), ["5", "9", "0", "6", "7", "1", "4"]);
    }
}

#[test]
fn a_transient_message_outlives_a_crash() {
    for mut broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", quorum(table! {}));
        channel.publish_confirmed([Message::to("q", "m")]);
        broker.crash_and_restart();
        assert_eq!(broker.channel().drain_bodies("q"), ["m"]);
    }
}

#[test]
fn the_delivery_count_outlives_restarts() {
    for mut broker in brokers() {
        broker.channel().declare_with("q", quorum(table! {}));
        broker.channel().publish_confirmed([Message::to("q", "m")]);
        for restart in [Broker::restart, Broker::crash_and_restart] {
            let channel = broker.channel();
            for _ in 0..2 {
                channel.requeue(channel.wait_and_get("q").tag);
            }
            // The confirm shows that the queue's log is synced up to here.
            channel.select_confirms();
            channel.fill("q", ["later"]);
            assert_eq!(channel.confirms([1]), [true]);
            drop(channel);
            restart(&mut broker);
        }
        let delivery = broker.channel().get("q").unwrap();
        assert_eq!((delivery.text(), delivery_count(&delivery)), ("m".into(), Some(4.into())));
    }
}

#[test]
fn a_waiting_consumer_gets_a_requeued_message_before_the_limit_drops_it() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", quorum(table! { "x-max-length-bytes" => 1 }));
        channel.consume("q");
        channel.publish(Message::to("q", "too long"));
        channel.requeue(channel.delivery().tag);
        assert!(channel.delivery().redelivered);
    }
}
