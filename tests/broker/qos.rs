//! Prefetch limits: by count and by size, for each consumer and shared.

use warrenmq::wire::method::*;

use crate::support::*;

/// Enough of them to lie on several shards.
const QUEUES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn shared(prefetch_count: u16) -> BasicQos {
    BasicQos { prefetch_count, global: true, prefetch_size: 0 }
}

/// A channel, with ten messages of four bytes in each of [`QUEUES`].
fn stocked(broker: &Broker) -> Channel {
    let channel = broker.channel();
    for queue in QUEUES {
        channel.declare(queue);
        channel.fill(queue, ["1234"; 10]);
        channel.wait_for_ready(queue, 10);
    }
    channel
}

#[track_caller]
fn exactly(count: usize, channel: &Channel) -> Vec<Delivery> {
    let deliveries = channel.deliveries(count);
    channel.assert_quiet(&QUEUES);
    deliveries
}

#[test]
fn each_consumer_has_its_own_prefetch_count() {
    for broker in brokers() {
        let channel = stocked(&broker);
        channel.prefetch(2);
        channel.consume("a");
        exactly(2, &channel);
        channel.consume("b");
        exactly(2, &channel);

        channel.ack(1);
        assert_eq!(exactly(1, &channel)[0].routing_key, "a");
        channel.discard(3);
        assert_eq!(exactly(1, &channel)[0].routing_key, "b");
        channel.requeue(4);
        assert!(exactly(1, &channel)[0].redelivered);
    }
}

#[test]
fn a_new_prefetch_count_applies_to_existing_consumers() {
    for broker in brokers() {
        let channel = stocked(&broker);
        channel.prefetch(1);
        channel.consume("a");
        exactly(1, &channel);
        channel.prefetch(3);
        exactly(2, &channel);

        channel.prefetch(1);
        channel.send(BasicAck { delivery_tag: 2, multiple: true });
        exactly(0, &channel);
        channel.ack(3);
        exactly(1, &channel);
        channel.prefetch(0);
        exactly(6, &channel);
    }
}

#[test]
fn no_ack_consumers_and_get_ignore_the_limits() {
    for broker in brokers() {
        let channel = stocked(&broker);
        for (global, consumed, got) in [(false, "a", "b"), (true, "c", "d")] {
            channel.call(BasicQos { global, ..shared(1) });
            assert!(channel.get(got).and(channel.get(got)).is_some());
            channel.call(BasicConsume { no_ack: true, ..consume(consumed, "") });
            exactly(10, &channel);
        }
    }
}

#[test]
fn prefetch_size_limits_the_bytes_held() {
    for broker in brokers() {
        let channel = stocked(&broker);
        channel.call(BasicQos { prefetch_size: 12, ..Default::default() });
        channel.consume("a");
        exactly(3, &channel);
        channel.ack(1);
        exactly(1, &channel);
    }
}

#[test]
fn prefetch_size_is_never_passed_except_by_a_lone_message() {
    for broker in brokers() {
        let channel = stocked(&broker);
        for (prefetch_size, queue, fitting) in [(11, "a", 2), (1, "b", 1)] {
            let consumer = channel.connection.channel();
            consumer.call(BasicQos { prefetch_size, ..Default::default() });
            consumer.consume(queue);
            exactly(fitting, &consumer);
            consumer.ack(1);
            exactly(1, &consumer);
        }
    }
}

#[test]
fn a_global_limit_is_shared_by_the_consumers_of_a_channel() {
    for broker in brokers() {
        let channel = stocked(&broker);
        channel.call(shared(3));
        for queue in QUEUES {
            channel.consume(queue);
        }
        exactly(3, &channel);
        channel.call(shared(5));
        exactly(2, &channel);
        for tag in 1..=55 {
            channel.ack(tag);
            exactly(1, &channel);
        }
    }
}

#[test]
fn a_global_size_is_shared_too() {
    for broker in brokers() {
        let channel = stocked(&broker);
        channel.call(BasicQos { prefetch_size: 8, ..shared(0) });
        for queue in QUEUES {
            channel.consume(queue);
        }
        exactly(2, &channel);
        channel.ack(2);
        exactly(1, &channel);
    }
}

#[test]
fn idle_consumers_do_not_hold_on_to_a_global_limit() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.call(shared(1));
        for queue in QUEUES {
            channel.declare(queue);
            channel.consume(queue);
        }
        for queue in QUEUES.iter().rev() {
            channel.fill(queue, ["m"]);
            channel.ack(channel.delivery().tag);
        }
    }
}

#[test]
fn a_global_limit_and_each_consumer_s_limit_both_hold() {
    for broker in brokers() {
        let channel = stocked(&broker);
        channel.prefetch(2);
        channel.call(shared(3));
        channel.consume("a");
        exactly(2, &channel);
        channel.consume("b");
        exactly(1, &channel);
    }
}

#[test]
fn a_global_limit_reaches_the_other_channels_that_set_none() {
    for broker in brokers() {
        let channel = stocked(&broker);
        let (existing, own) = (channel.connection.channel(), channel.connection.channel());
        own.prefetch(4);
        channel.call(shared(2));
        let (future, stranger) = (channel.connection.channel(), broker.channel());
        for (consumer, queue, count) in
            [(&existing, "a", 2), (&future, "b", 2), (&own, "c", 4), (&stranger, "d", 10)]
        {
            consumer.consume(queue);
            exactly(count, consumer);
        }
        channel.call(shared(3));
        exactly(1, &existing);
    }
}

#[test]
fn a_no_ack_consumer_waits_while_others_use_up_the_shared_limit() {
    for broker in brokers() {
        let channel = stocked(&broker);
        channel.declare("one");
        channel.fill("one", ["held"]);
        channel.call(shared(1));
        channel.consume("one");
        exactly(1, &channel);
        channel.call(BasicConsume { no_ack: true, ..consume("a", "") });
        exactly(0, &channel);
        channel.ack(1);
        exactly(10, &channel);
    }
}

#[test]
fn room_under_a_global_limit_goes_to_the_highest_priority() {
    for broker in brokers() {
        let channel = stocked(&broker);
        channel.call(shared(1));
        channel.call(consume("a", "low"));
        channel
            .call(BasicConsume { arguments: table! { "x-priority" => 5 }, ..consume("a", "high") });
        assert_eq!(channel.delivery().consumer_tag, "low");
        for tag in 1..10 {
            channel.ack(tag);
            assert_eq!(channel.delivery().consumer_tag, "high");
        }
    }
}
