//! Clients that are slowed down, and the neighbours that are not.

use std::thread;
use std::time::Instant;

use warrenmq::wire::method::*;

use crate::support::*;

#[test]
fn messages_for_a_consumer_that_does_not_read_stay_in_the_queue() {
    let (count, body) = (512, vec![b'm'; 128 * 1024]);
    for broker in brokers() {
        let (publisher, stalled) = (broker.channel(), broker.channel());
        stalled.declare("q");
        stalled.call(BasicConsume { no_ack: true, ..consume("q", "") });
        publisher.publish_confirmed((0..count).map(|_| Message::to("q", &body)));
        publisher.assert_quiet(&["q"]);
        assert!(publisher.ready("q") > count / 2, "the backlog has moved into buffers");
        for _ in 0..count {
            assert!(stalled.delivery().body == body);
        }
    }
}

#[test]
fn a_neighbour_is_served_while_a_flood_goes_on() {
    let mut flood = Vec::new();
    for _ in 0..5000 {
        Message::to("flooded", "m").encode(1, 131_072, &mut flood);
    }
    for broker in brokers() {
        let (flooder, neighbour) = (broker.channel(), broker.channel());
        flooder.declare_with("flooded", table! { "x-max-length" => 10 });
        neighbour.declare("q");
        flooder.connection.send_bytes(&flood);
        thread::scope(|scope| {
            let served = scope.spawn(|| {
                neighbour.fill("q", ["m"]);
                assert_eq!(neighbour.drain_bodies("q"), ["m"]);
            });
            let started = Instant::now();
            while !served.is_finished() {
                assert!(started.elapsed() < PATIENCE, "the neighbour starves");
                flooder.connection.send_bytes(&flood);
            }
        });
    }
}

#[test]
fn a_disk_alarm_blocks_publishers_and_not_consumers() {
    for mut broker in brokers() {
        broker.channel().declare("q");
        broker.channel().publish_confirmed([Message::to("q", "earlier").persistent()]);
        broker.options.config = Some("disk_free_limit = \"1000 PB\"".to_owned());
        broker.restart();

        let (publisher, consumer) = (broker.channel(), broker.channel());
        publisher.publish(Message::to("q", "later").persistent());
        let blocked = publisher.connection.receive(0, |_| true).unwrap();
        let Method::ConnectionBlocked(blocked) = blocked.method() else { panic!("{blocked:?}") };
        assert!(blocked.reason.contains("disk"), "{blocked:?}");

        assert_eq!(consumer.get("q").unwrap().text(), "earlier");
        assert!(consumer.connection.unclaimed(0).is_empty());
    }
}
