//! A disk whose syncs hang or fail.

use std::thread;

use warrenmq::wire::FrameKind;
use warrenmq::wire::method::*;

use super::*;

#[test]
fn while_a_sync_hangs_only_those_who_need_it_wait() {
    for options in Options::each() {
        let (shim, broker) = Shim::start(options);
        let (publisher, consumer, declarer) =
            (broker.channel(), broker.channel(), broker.channel());
        publisher.declare("q");
        publisher.select_confirms();
        publisher.publish(persistent("q"));
        publisher.confirms([1]);
        broker.assert_serves();

        shim.hold_syncs();
        publisher.publish(Message::to("q", "unsynced").persistent());
        shim.wait_for_held_sync();
        assert_eq!(consumer.drain_bodies("q"), ["", "unsynced"], "delivery does not wait");
        consumer.call(QueueDeclare { queue: "transient", ..Default::default() });
        consumer.publish_numbered(&persistent("transient"), 0..10, KIB);
        declarer.send(durable_queue("new", table! {}));
        broker.assert_serves();
        let mut login = Login::default();
        login.tune.heartbeat = 1;
        assert_eq!(broker.login(&login).unwrap().read_frame().unwrap().0, FrameKind::Heartbeat);
        publisher.assert_quiet(&["q"]);
        assert_eq!(consumer.refusal(passive_queue("new")).code, 404);

        shim.release_syncs();
        assert_eq!(publisher.confirms([2]), [true]);
        declarer.reply().unwrap();
    }
}

#[test]
fn a_publish_that_nobody_waits_for_is_synced_all_the_same() {
    let (shim, broker) = Shim::start(Options::shards(1));
    let channel = broker.channel();
    channel.declare("q");
    shim.hold_syncs();
    channel.publish(persistent("q"));
    shim.wait_for_held_sync();
}

#[test]
fn a_flood_into_a_hanging_disk_is_held_up_by_itself() {
    for options in Options::each() {
        let (shim, broker) = Shim::start(options.config("memory_limit = \"16 MiB\""));
        let (flooder, watcher) = (broker.channel(), broker.channel());
        flooder.declare("q");
        broker.assert_serves();
        shim.hold_syncs();
        thread::scope(|scope| {
            scope.spawn(|| flooder.publish_numbered(&persistent("q"), 0..512, 64 * KIB));
            shim.wait_for_held_sync();
            (0..5).for_each(|_| broker.assert_serves());
            let taken = watcher.ready("q");
            shim.release_syncs();
            assert!(taken < 128, "{taken} messages were taken into RAM");
        });
        watcher.consume_numbered("q", 0..512);
    }
}

#[test]
fn a_failed_sync_ends_the_process_without_a_confirm() {
    let options = Options { prelude: Some("ulimit -c 0".into()), ..Options::shards(1) };
    let (shim, mut broker) = Shim::start(options);
    let channel = broker.channel();
    channel.declare("q");
    channel.select_confirms();
    shim.fail_syncs();
    channel.publish(persistent("q"));
    assert_eq!(channel.connection.read_frame(), None);
    assert!(!broker.wait_for_exit().success());
    assert!(broker.log().contains("a sync failed"));
}
