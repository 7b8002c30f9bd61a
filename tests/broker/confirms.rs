//! Publisher confirms and returns.

use lapin::Confirmation;
use warrenmq::wire::method::*;

use crate::support::ordinary::with_lapin;
use crate::support::*;

#[test]
fn a_confirmed_message_is_in_its_queue() {
    with_lapin(async |client| {
        client.declare("q").await;
        client.confirm_select(Default::default()).await.unwrap();
        assert_eq!(client.publish("", "q", "m").await, Confirmation::Ack(None));
        assert_eq!(client.drain("q").await, ["m"]);
    });
}

#[test]
fn every_publish_is_answered_exactly_once() {
    let queues = ["a", "b", "c", "d", "e"];
    for broker in brokers() {
        let channel = broker.channel();
        for queue in queues {
            channel.declare(queue);
            channel.bind(queue, "amq.fanout", "");
        }
        channel.select_confirms();
        for queue in queues.iter().cycle().take(250) {
            channel.publish(Message::to(queue, "synced").persistent());
            channel.publish(Message::to(queue, "transient"));
            channel.publish(Message::to("missing", "dropped"));
            channel.publish(Message::new("amq.fanout", "", "everywhere").persistent());
        }
        assert_eq!(channel.confirms(1..=1000), [true; 1000]);
        channel.assert_quiet(&queues);
        assert_eq!(queues.map(|queue| channel.ready(queue)), [350; 5]);
    }
}

#[test]
fn numbering_starts_at_the_first_select() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.fill("q", ["unnumbered"]);
        for number in [1, 2] {
            channel.select_confirms();
            channel.fill("q", ["numbered"]);
            assert_eq!(channel.confirms([number]), [true]);
        }
    }
}

#[test]
fn an_unroutable_message_is_dropped_or_returned_before_its_confirm() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.select_confirms();
        channel.publish(Message::new("amq.direct", "nowhere", "dropped"));
        assert_eq!(channel.confirms([1]), [true]);

        let message = Message::new("amq.direct", "nowhere", "returned").header("a", 1).mandatory();
        channel.publish(message.clone());
        let returned = channel.expect(&["basic.return", "basic.ack"]);
        let expected = BasicReturn {
            reply_code: 312,
            reply_text: "NO_ROUTE",
            exchange: b"amq.direct",
            routing_key: b"nowhere",
        };
        assert_eq!(returned.method(), Method::BasicReturn(expected));
        assert_eq!(
            (returned.properties, returned.body),
            (message.encoded_properties(), message.body)
        );
        assert_eq!(channel.confirms([2]), [true]);
    }
}

#[test]
fn publishes_that_race_a_delete_are_all_answered() {
    for broker in brokers() {
        let (publisher, deleter) = (broker.channel(), broker.channel());
        publisher.declare("q");
        publisher.select_confirms();
        for number in 1..=500 {
            publisher.publish(Message::to("q", "m").persistent());
            if number == 250 {
                deleter.send(QueueDelete { queue: "q", ..Default::default() });
            }
        }
        assert_eq!(publisher.confirms(1..=500), [true; 500]);
    }
}
