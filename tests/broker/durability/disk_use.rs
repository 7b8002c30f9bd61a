//! The room that acknowledged messages took comes back.

use std::os::unix::fs::MetadataExt;

use super::*;

fn disk_bytes(broker: &Broker) -> usize {
    let sizes = files(&broker.data_dir()).into_iter().filter_map(|file| file.metadata().ok());
    sizes.map(|metadata| metadata.blocks() as usize * 512).sum()
}

#[test]
fn a_stuck_queue_does_not_pin_the_disk() {
    let mut broker = Options::shards(1).config(SMALL_SEGMENTS).start();
    let channel = broker.channel();
    channel.declare("stuck");
    channel.declare("busy");
    // 25 MiB in all, with a message that stays in every segment.
    for round in 0..200 {
        channel.publish_numbered(&persistent("stuck"), round..round + 1, KIB);
        channel.publish_numbered(&persistent("busy"), 0..4, 32 * KIB);
        channel.consume_numbered("busy", 0..4);
    }
    wait_until("compaction while traffic goes on", || {
        channel.publish_numbered(&persistent("busy"), 0..1, KIB);
        channel.consume_numbered("busy", 0..1);
        disk_bytes(&broker) < 3 * MIB
    });
    broker.crash_and_restart();
    broker.channel().consume_numbered("stuck", 0..200);
}

#[test]
fn an_idle_empty_broker_takes_little_room() {
    let broker = Options::shards(4).start();
    let channel = broker.channel();
    channel.declare("q");
    channel.publish_numbered(&persistent("q"), 0..100, 128 * KIB);
    assert!(disk_bytes(&broker) > 12 * MIB);
    channel.consume_numbered("q", 0..100);
    wait_until("the room to come back", || disk_bytes(&broker) < 2 * MIB);
}
