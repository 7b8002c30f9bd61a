//! Races with too narrow a window for the random workload, each tried under many schedules.

use std::time::Duration;

use warrenmq::wire::method::*;
use warrenmq::wire::{self, Properties};

use crate::harness::rig::{FRAME_MAX, Rig};
use crate::harness::{Clock, MemoryDisk};

const PAUSE: Duration = Duration::from_millis(200);

fn frame(method: impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    method.encode(1, &mut bytes);
    bytes
}

fn publish(queue: &str) -> Vec<u8> {
    let mut bytes = frame(BasicPublish { routing_key: queue.as_bytes(), ..Default::default() });
    let properties =
        Properties { delivery_mode: Some(Properties::PERSISTENT), ..Default::default() };
    wire::write_content(&mut bytes, 1, &properties.encode(), b"", FRAME_MAX);
    bytes
}

/// Returns their sockets.
fn open_channels<const N: usize>(rig: &mut Rig) -> [usize; N] {
    let sockets = [(); N].map(|()| rig.connect());
    sockets.iter().for_each(|socket| rig.send(*socket, &frame(ChannelOpen::default())));
    rig.wait(PAUSE);
    sockets
}

fn wait_for(answer: MethodId, socket: usize, rig: &mut Rig) {
    let deadline = rig.clock.now + 10 * PAUSE;
    while rig.heard(socket).all(|heard| heard.id != answer) {
        assert!(rig.broker.step(deadline, &mut rig.clock), "stalled: no {answer:?}");
    }
}

#[test]
fn a_committed_ack_holds_even_if_a_crash_undoes_the_deletion_of_its_queue() {
    for seed in 0..60 {
        let (disk, queue) = (MemoryDisk::new(|_| false), "doomed");
        let mut rig = Rig::start(&disk, 2, Clock::new(seed)).unwrap();
        let [reader, deleter] = open_channels(&mut rig);
        let declare = frame(QueueDeclare { queue, durable: true, ..Default::default() });
        let get = frame(BasicGet { queue, ..Default::default() });
        let ack = frame(BasicAck { delivery_tag: 1, multiple: false });
        rig.send(reader, &[declare, publish(queue), frame(TxSelect {}), get, ack].concat());
        rig.wait(PAUSE);
        rig.send(deleter, &frame(QueueDelete { queue, ..Default::default() }));
        rig.send(reader, &frame(TxCommit {}));
        wait_for(TxCommitOk::ID, reader, &mut rig);

        disk.cut_power(&mut rig.clock.random);
        let report = Rig::start(&disk, 2, rig.clock).unwrap().broker.report_queue(queue);
        assert_eq!(report.unwrap_or_default().ready, 0, "seed {seed}");
    }
}

#[test]
fn a_queue_that_one_client_is_told_of_is_known_to_every_shard() {
    let mut rig = Rig::start(&MemoryDisk::new(|_| false), 4, Clock::new(0)).unwrap();
    for round in 0..400 {
        let [first, second, publisher] = open_channels(&mut rig);
        let queue = &round.to_string();
        rig.send(first, &frame(QueueDeclare { queue, ..Default::default() }));
        rig.wait(Duration::from_micros(4 * round));
        rig.send(second, &frame(QueueDeclare { queue, ..Default::default() }));
        wait_for(QueueDeclareOk::ID, second, &mut rig);
        rig.send(publisher, &publish(queue));
        rig.wait(PAUSE);
        assert_eq!(rig.broker.report_queue(queue).unwrap().ready, 1, "round {round}");
        for socket in [first, second, publisher] {
            rig.broker.sockets[socket].hang_up(&mut rig.clock);
        }
    }
}
