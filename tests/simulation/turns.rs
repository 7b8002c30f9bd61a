//! Work that spans turns: frames cut by the end of a read, and large changes of the topology.

use std::time::Duration;

use warrenmq::topology::{Command, QueueDeclaration};
use warrenmq::wire::method::*;
use warrenmq::wire::write_content;

use crate::harness::rig::Rig;
use crate::harness::{Clock, MemoryDisk};

const PAUSE: Duration = Duration::from_millis(200);

/// Sends a message of three body frames in three pieces, and returns the bodies delivered.
fn deliveries_after(cuts: [usize; 2], spoil: impl Fn(&mut Vec<u8>)) -> Vec<Vec<u8>> {
    let mut rig = Rig::start(&MemoryDisk::new(|_| false), 1, Clock::new(0)).unwrap();
    let [consumer, publisher] = [(); 2].map(|()| rig.connect());
    let (mut setup, mut input) = (Vec::new(), Vec::new());
    ChannelOpen::default().encode(1, &mut setup);
    rig.send(publisher, &setup);
    QueueDeclare { queue: "q", ..Default::default() }.encode(1, &mut setup);
    BasicConsume { queue: "q", no_ack: true, ..Default::default() }.encode(1, &mut setup);
    rig.send(consumer, &setup);
    rig.wait(PAUSE);

    BasicPublish { routing_key: b"q", ..Default::default() }.encode(1, &mut input);
    write_content(&mut input, 1, &[0, 0], b"one, two, three", 8 + 5);
    spoil(&mut input);
    let [first, second] = cuts.map(|cut| cut.min(input.len()));
    for piece in [&input[..first], &input[first..second], &input[second..]] {
        rig.send(publisher, piece);
    }
    rig.wait(PAUSE);
    rig.heard(consumer).filter(|heard| heard.id == BasicDeliver::ID).map(|it| it.body).collect()
}

fn all_cuts() -> impl Iterator<Item = [usize; 2]> {
    (0..80).flat_map(|first| [1, 3, 9].map(|length| [first, first + length]))
}

#[test]
fn a_message_arrives_whole_wherever_reads_cut_it() {
    for cuts in all_cuts() {
        assert_eq!(deliveries_after(cuts, |_| {}), [b"one, two, three"], "{cuts:?}");
    }
}

#[test]
fn a_message_whose_last_frame_ends_badly_is_dropped_wherever_reads_cut_it() {
    for cuts in all_cuts() {
        let delivered = deliveries_after(cuts, |input| *input.last_mut().unwrap() = 0);
        assert!(delivered.is_empty(), "{cuts:?}");
    }
}

#[test]
fn a_large_import_leaves_turns_for_messages() {
    let mut rig = Rig::start(&MemoryDisk::new(|_| false), 1, Clock::new(0)).unwrap();
    let declare = |number| {
        let (vhost, name) = ("/".into(), format!("q{number}"));
        Command::DeclareQueue(QueueDeclaration { vhost, name, ..Default::default() })
    };
    rig.broker.execute(Command::Batch((0..500).map(declare).collect()), rig.clock.now);
    let (deadline, mut before) = (rig.clock.now + PAUSE, 0);
    while rig.broker.step(deadline, &mut rig.clock) {
        let queues = rig.broker.reports().map(|report| report.queues).sum::<usize>();
        assert!(queues - std::mem::replace(&mut before, queues) < 100);
    }
    assert_eq!(before, 500);
}
