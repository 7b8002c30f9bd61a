//! Messages that have left memory, where the disk's timing or its damage matters.

use warrenmq::wire::method::*;

use crate::harness::MemoryDisk;
use crate::script::{LARGE_BYTES, Script};

/// Spoils the newest copy of a body that is all this byte.
fn damage(disk: &MemoryDisk, byte: u8) {
    let copies = disk.files().into_iter().filter_map(|(path, content)| {
        Some((path, content.windows(64).rposition(|window| window == [byte; 64])?))
    });
    let (path, offset) = copies.max().expect("it has spilled");
    disk.damage(&path, |content| content[offset] = 0);
}

#[test]
fn a_get_is_answered_although_memory_holds_no_two_heads_at_once() {
    let mut script = Script::new(0);
    script.declare("q", [("x-message-ttl", 3_600_000.into()), ("x-max-priority", 5.into())]);
    (1..=5).for_each(|priority| script.publish("q", &[priority; LARGE_BYTES]));
    assert_eq!(script.get("q").unwrap(), [5; LARGE_BYTES]);
    script.requeue(1);
    assert_eq!(script.get("q").unwrap(), [5; LARGE_BYTES]);
}

#[test]
fn a_spilled_message_that_is_damaged_leaves_nothing_behind() {
    for is_requeued in [false, true] {
        let mut script = Script::new(0);
        script.declare("q", [("x-message-deduplication", true.into())]);
        script.publish("q", &[1; LARGE_BYTES]);
        if is_requeued {
            script.get("q").unwrap();
            script.requeue(1);
        }
        damage(&script.disk, 1);
        assert_eq!(script.get("q"), None);
        assert_eq!(script.rig.broker.reports().next().unwrap().spill.live_bytes, 0);
        script.publish("q", b"again");
        assert_eq!(script.get("q").unwrap(), b"again");
    }
}

#[test]
fn queues_that_read_requeued_messages_at_once_share_the_memory() {
    let mut script = Script::new(0);
    let queues: Vec<_> = (0..32).map(|number| number.to_string()).collect();
    for queue in &queues {
        script.declare(queue, []);
        (0..16).for_each(|_| script.publish(queue, b""));
        script.send((0..16).map(|_| BasicGet { queue, ..Default::default() }));
        script.send([BasicRecover { requeue: true }]);
    }
    let spilled_bytes = |script: &Script| {
        let files = script.disk.files().into_iter();
        files.map(|(_, content)| content.iter().filter(|byte| **byte != 0).count()).sum::<usize>()
    };
    let before = spilled_bytes(&script);
    let mut bytes = Vec::new();
    for (channel, queue) in (2..).zip(&queues) {
        ChannelOpen::default().encode(channel, &mut bytes);
        BasicGet { queue, no_ack: true, ..Default::default() }.encode(channel, &mut bytes);
    }
    script.send_bytes(&bytes);
    let answers = script.rig.heard(script.socket).filter(|heard| heard.id == BasicGetOk::ID);
    assert_eq!(answers.filter(|heard| heard.channel > 1).count(), queues.len());
    assert_eq!(spilled_bytes(&script), before, "what was read had to leave memory again");
}
