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

#[test]
fn a_queue_that_one_client_is_told_of_is_known_to_every_shard() {
    let mut rig = Rig::start(&MemoryDisk::new(|_| false), 4, Clock::new(0)).unwrap();
    for round in 0..400 {
        let [first, second, publisher] = [(); 3].map(|()| {
            let socket = rig.connect();
            rig.send(socket, &frame(ChannelOpen::default()));
            socket
        });
        rig.wait(PAUSE);
        let queue = &round.to_string();
        rig.send(first, &frame(QueueDeclare { queue, ..Default::default() }));
        rig.wait(Duration::from_micros(4 * round));
        rig.send(second, &frame(QueueDeclare { queue, ..Default::default() }));
        rig.broker.sockets[second].received.clear();
        while rig.heard(second).next().is_none() {
            rig.wait(Duration::from_micros(100));
        }
        let routing_key = queue.as_bytes();
        let mut publish = frame(BasicPublish { routing_key, ..Default::default() });
        wire::write_content(&mut publish, 1, &Properties::default().encode(), b"", FRAME_MAX);
        rig.send(publisher, &publish);
        rig.wait(PAUSE);
        assert_eq!(rig.broker.report_queue(queue).unwrap().ready, 1, "round {round}");
        for socket in [first, second, publisher] {
            rig.broker.sockets[socket].hang_up(&mut rig.clock);
        }
    }
}
