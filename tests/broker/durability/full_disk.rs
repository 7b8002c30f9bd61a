//! A filesystem that the broker fills, and one that something else does.

use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use warrenmq::wire::method::*;

use super::*;

const VOLUME_BYTES: usize = 64 * MIB;
const BODY_BYTES: usize = 32 * KIB;
const NEARLY_FULL: &str = "the disk is nearly full: publishers are blocked";
const RETRYING: &str = "a disk operation failed, and is retried until it works";

/// Takes all of the volume but `left_bytes`, until it is dropped.
fn occupy(volume: &Volume, left_bytes: u64) -> fs::File {
    let mut file = tempfile::tempfile_in(volume.root()).unwrap();
    while volume.free_bytes() > left_bytes && file.write_all(&[1; 4096]).is_ok() {}
    file.sync_all().unwrap();
    file
}

#[test]
#[ignore = "needs root"]
fn publishers_wait_for_consumers_to_make_room() {
    let count = (2 * VOLUME_BYTES / BODY_BYTES) as u64;
    for (options, message) in Options::each()
        .flat_map(|options| [(options.clone(), persistent("q")), (options, Message::to("q", ""))])
    {
        let volume = Volume::new(VOLUME_BYTES);
        let broker = volume.holding(options.config("memory_limit = \"32 MiB\"")).start();
        let (publisher, consumer) = (broker.channel(), broker.channel());
        publisher.declare("q");
        thread::scope(|scope| {
            scope.spawn(|| publisher.publish_numbered(&message, 0..count, BODY_BYTES));
            broker.wait_for_log(NEARLY_FULL);
            consumer.consume_numbered("q", 0..count);
        });
        let told = publisher.connection.unclaimed(0);
        let told: Vec<_> = told.iter().map(|command| command.method().name()).collect();
        assert_eq!(told[..2], ["connection.blocked", "connection.unblocked"]);
        assert!(!broker.log().contains("No space left"));
    }
}

#[test]
#[ignore = "needs root"]
fn a_connection_that_publishes_and_acks_drains_a_nearly_full_disk() {
    for options in Options::each() {
        let volume = Volume::new(VOLUME_BYTES);
        let broker = volume.holding(options).start();
        let worker = broker.channel();
        worker.declare("in");
        worker.declare("out");
        worker.publish_numbered(&persistent("in"), 0..500, BODY_BYTES);
        let _others = occupy(&volume, 5 * MIB as u64);
        broker.wait_for_log(NEARLY_FULL);
        worker.prefetch(10);
        worker.consume("in");
        for number in 0..500 {
            let tag = worker.delivery().tag;
            worker.publish(Message::to("out", numbered(number, KIB)).persistent());
            worker.ack(tag);
        }
        broker.channel().consume_numbered("out", 0..500);
    }
}

#[test]
#[ignore = "needs root"]
fn a_consumer_that_publishes_more_than_it_takes_cannot_use_up_the_reserve() {
    for options in Options::each() {
        let volume = Volume::new(VOLUME_BYTES);
        let broker = volume.holding(options).start();
        let (worker, other) = (broker.channel(), broker.channel());
        worker.declare("in");
        worker.declare("out");
        worker.publish_numbered(&Message::to("in", ""), 0..500, BODY_BYTES);
        worker.publish_numbered(&persistent("out"), 0..500, BODY_BYTES);
        let _others = occupy(&volume, 6 * MIB as u64);
        broker.wait_for_log(NEARLY_FULL);
        worker.prefetch(1);
        worker.consume("in");
        thread::scope(|scope| {
            scope.spawn(|| {
                for number in 500..1000 {
                    let tag = worker.delivery().tag;
                    worker.publish(Message::to("out", numbered(number, BODY_BYTES)).persistent());
                    worker.ack(tag);
                }
            });
            broker.wait_for_log(RETRYING);
            other.consume_numbered("out", 0..1000);
        });
        assert!(!broker.log().contains("No space left"));
    }
}

#[test]
#[ignore = "needs root"]
fn the_broker_starts_on_a_full_disk_and_consumers_make_room() {
    for (options, is_killed) in Options::each().flat_map(|it| [(it.clone(), false), (it, true)]) {
        let (volume, shards) = (Volume::new(VOLUME_BYTES), options.shards);
        let mut broker = volume.holding(options).start();
        broker.channel().declare("q");
        broker.channel().publish_numbered(&persistent("q"), 0..1000, BODY_BYTES);
        if is_killed {
            broker.kill()
        } else {
            broker.stop()
        }
        let _others = occupy(&volume, 0);
        broker.start_again(shards);
        broker.wait_for_log(NEARLY_FULL);

        let publisher = broker.channel();
        publisher.select_confirms();
        publisher.publish(Message::to("q", numbered(1000, KIB)).persistent());
        publisher
            .connection
            .receive(0, |told| told.method().name() == "connection.blocked")
            .unwrap();
        let consumer = broker.channel();
        consumer.prefetch(10);
        consumer.consume("q");
        for number in 0..=1000 {
            let delivery = consumer.delivery();
            assert_eq!(number_of(&delivery.body), number);
            consumer.ack(delivery.tag);
        }
        assert_eq!(publisher.confirms([1]), [true]);
        consumer.close();
        broker.restart();
        assert_eq!(broker.channel().ready("q"), 0);
    }
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_something_else_fills_loses_nothing_confirmed_and_recovers() {
    for (options, cuts_power) in Options::each().flat_map(|it| [(it.clone(), false), (it, true)]) {
        let volume = Volume::new(VOLUME_BYTES);
        // With no alarm, as when the room goes between two looks at it.
        let mut broker = volume.holding(options.config("disk_free_limit = 0")).start();
        let (publisher, declarer) = (broker.channel(), broker.channel());
        publisher.declare("q");
        publisher.select_confirms();
        broker.assert_serves();
        let (others, confirmed) = (occupy(&volume, 0), AtomicU64::new(0));
        thread::scope(|scope| {
            scope.spawn(|| {
                for number in 0..100 {
                    publisher.publish(Message::to("q", numbered(number, BODY_BYTES)).persistent());
                    let Some((_, answer)) = publisher.connection.read_frame() else { break };
                    assert!(matches!(Method::decode(&answer), Ok(Method::BasicAck(_))));
                    confirmed.fetch_add(1, Relaxed);
                }
            });
            broker.wait_for_log(RETRYING);
            declarer.send(durable_queue("new", table! { "padding" => &*"p".repeat(15 * KIB) }));
            broker.assert_serves();
            if cuts_power {
                volume.cut_power();
                broker.kill();
            }
            drop(others);
        });
        if !cuts_power {
            declarer.reply().unwrap();
            assert_eq!(confirmed.load(Relaxed), 100);
            volume.cut_power();
            broker.kill();
        }
        volume.restore_power();
        broker.start_again(2);
        let kept = broker.channel().ready("q").into();
        assert!(kept >= confirmed.into_inner());
        broker.channel().consume_numbered("q", 0..kept);
    }
}
