//! Settling deliveries, and where the unsettled ones return to.

use lapin::options::*;
use warrenmq::wire::method::*;

use crate::support::ordinary::*;
use crate::support::*;

const FIVE: [&str; 5] = ["1", "2", "3", "4", "5"];

/// Fills `q` with [`FIVE`] and gets the first four, so that their tags equal their bodies.
async fn hold_four(client: &Client) {
    client.fill("q", &FIVE).await;
    for tag in 1..=4 {
        assert_eq!(client.get("q").await.unwrap().delivery_tag, tag);
    }
}

async fn recover(client: &Client) {
    client.basic_recover(BasicRecoverOptions { requeue: true }).await.unwrap();
}

#[test]
fn an_ack_settles_one_delivery_or_all_up_to_it() {
    with_lapin(async |client| {
        hold_four(&client).await;
        client.basic_ack(4, BasicAckOptions { multiple: false }).await.unwrap();
        client.basic_ack(2, BasicAckOptions { multiple: true }).await.unwrap();
        recover(&client).await;
        assert_eq!(client.drain("q").await, ["3!", "5"]);
    });
}

#[test]
fn a_reject_drops_a_message_or_puts_it_back_in_its_place() {
    with_lapin(async |client| {
        hold_four(&client).await;
        for (tag, requeue) in [(3, true), (2, false), (1, true), (4, true)] {
            client.basic_reject(tag, BasicRejectOptions { requeue }).await.unwrap();
        }
        assert_eq!(client.drain("q").await, ["1!", "3!", "4!", "5"]);
    });
}

#[test]
fn a_nack_rejects_several_at_once() {
    with_lapin(async |client| {
        hold_four(&client).await;
        client.basic_nack(2, BasicNackOptions { multiple: true, requeue: false }).await.unwrap();
        client.basic_nack(4, BasicNackOptions { multiple: true, requeue: true }).await.unwrap();
        assert_eq!(client.drain("q").await, ["3!", "4!", "5"]);
    });
}

#[test]
fn recover_delivers_again_under_a_new_tag() {
    with_lapin(async |client| {
        client.fill("q", &["m"]).await;
        let mut consumer = client.consume("q", "c").await;
        let first = next(&mut consumer).await;
        recover(&client).await;
        let second = next(&mut consumer).await;
        assert_eq!((first.delivery_tag, first.redelivered), (1, false));
        assert_eq!((second.delivery_tag, second.redelivered), (2, true));
    });
}

/// At recover-ok, lapin and others discard the deliveries that they have buffered.
#[test]
fn recover_ok_precedes_what_is_delivered_again() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.consume("q");
        channel.fill("q", ["m"]);
        channel.delivery();
        channel.send(BasicRecover { requeue: true });
        let next = || channel.expect(&["basic.recover-ok", "basic.deliver"]).method().name();
        assert_eq!([next(), next()], ["basic.recover-ok", "basic.deliver"]);
    }
}

#[test]
fn what_returns_together_reaches_a_waiting_consumer_in_queue_order() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.consume("q");
        channel.fill("q", ["1", "2", "3"]);
        channel.requeue(channel.deliveries(3)[0].tag);
        let delivery_tag = channel.delivery().tag;
        channel.send(BasicNack { delivery_tag, multiple: true, requeue: true });
        assert_eq!(bodies(&channel.deliveries(3)), ["1", "2", "3"]);
    }
}

#[test]
fn a_multiple_ack_spans_queues() {
    with_lapin(async |client| {
        for queue in FIVE {
            client.fill(queue, &["m"]).await;
            client.get(queue).await.unwrap();
        }
        client.basic_ack(4, BasicAckOptions { multiple: true }).await.unwrap();
        recover(&client).await;
        for queue in FIVE {
            assert_eq!(client.drain(queue).await.len(), usize::from(queue == "5"), "{queue}");
        }
    });
}

#[test]
fn what_a_departing_client_held_returns_to_its_place() {
    let departures: [fn(&Channel); 4] = [
        |channel| channel.close(),
        |channel| channel.connection.close(),
        |channel| channel.connection.cut(),
        |channel| assert_eq!(channel.refusal(passive_queue("missing")).code, 404),
    ];
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        for depart in departures {
            let holder = broker.channel();
            holder.fill("q", ["1", "2", "3"]);
            let tag = holder.consume("q");
            holder.deliveries(3);
            holder.cancel(&tag);
            holder.ack(2);
            holder.publish_confirmed([Message::to("q", "4")]);
            depart(&holder);

            channel.wait_for_ready("q", 3);
            let returned = channel.drain("q");
            assert_eq!(bodies(&returned), ["1", "3", "4"]);
            assert!(returned.iter().map(|got| got.redelivered).eq([true, true, false]));
        }
    }
}

#[test]
fn a_closing_channel_s_other_consumers_get_none_of_what_it_returns() {
    for broker in brokers() {
        let (closing, watcher) = (broker.channel(), broker.channel());
        closing.declare("q");
        closing.consume("q");
        closing.fill("q", ["1", "2"]);
        closing.deliveries(2);
        closing.call(BasicConsume { no_ack: true, ..consume("q", "other") });
        closing.close();
        assert_eq!(watcher.drain_bodies("q"), ["1", "2"]);
    }
}

#[test]
fn a_closing_connection_s_other_channels_get_none_of_what_it_returns() {
    for broker in brokers() {
        let (first, watcher) = (broker.channel(), broker.channel());
        let second = first.connection.channel();
        for (queue, holder, other) in [("a", &first, &second), ("b", &second, &first)] {
            holder.declare(queue);
            holder.fill(queue, ["m"]);
            holder.get(queue).unwrap();
            other.call(BasicConsume { no_ack: true, ..consume(queue, "other") });
        }
        first.connection.close();
        assert_eq!([watcher.ready("a"), watcher.ready("b")], [1, 1]);
    }
}

#[test]
fn a_closing_channel_s_waiting_consumer_does_not_become_the_active_one() {
    for broker in brokers() {
        let (closing, watcher) = (broker.channel(), broker.channel());
        closing.declare_with("q", table! { "x-single-active-consumer" => true });
        closing.call(BasicQos { prefetch_count: 1, global: false, prefetch_size: 0 });
        closing.consume("q");
        closing.call(BasicConsume { no_ack: true, ..consume("q", "other") });
        closing.fill("q", ["1", "2"]);
        closing.deliveries(1);
        closing.close();
        assert_eq!(watcher.drain_bodies("q"), ["1", "2"]);
    }
}

#[test]
fn messages_requeued_together_are_redelivered_in_the_queue_s_order() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.consume("q");
        channel.fill("q", ["1", "2", "3"]);
        channel.requeue(channel.deliveries(3)[1].tag);
        channel.deliveries(1);
        channel.call(BasicRecover { requeue: true });
        assert_eq!(bodies(&channel.deliveries(3)), ["1", "2", "3"]);
    }
}

#[test]
fn a_tag_that_is_not_outstanding_closes_the_channel() {
    let unknown = |tag| format!("channel 406 PRECONDITION_FAILED - unknown delivery tag {tag}");
    let ack = |delivery_tag, multiple| BasicAck { delivery_tag, multiple };
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.fill("q", FIVE);
        assert_eq!(channel.refusal(ack(0, false)), unknown(0));
        assert_eq!(channel.refusal(BasicReject { delivery_tag: 9, requeue: true }), unknown(9));

        channel.ack(channel.get("q").unwrap().tag);
        assert_eq!(channel.refusal(ack(1, true)), unknown(1));
        channel.call(BasicGet { queue: "q", no_ack: true, ..Default::default() });
        assert_eq!(channel.refusal(ack(1, false)), unknown(1));
        channel.get("q").unwrap();
        channel.call(BasicRecover { requeue: true });
        assert_eq!(channel.refusal(ack(1, false)), unknown(1));
        channel.get("q").unwrap();
        assert_eq!(channel.refusal(ack(2, true)), unknown(2));

        channel.wait_for_ready("q", 3);
        assert_eq!(channel.drain_bodies("q"), ["3", "4", "5"]);
    }
}

#[test]
fn tag_zero_with_multiple_settles_all_that_is_outstanding() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.send(BasicAck { delivery_tag: 0, multiple: true });
        channel.fill("q", ["1", "2", "3"]);
        channel.get("q").unwrap();
        channel.get("q").unwrap();
        channel.send(BasicAck { delivery_tag: 0, multiple: true });
        channel.call(BasicRecover { requeue: true });
        assert_eq!(channel.drain_bodies("q"), ["3"]);
    }
}
