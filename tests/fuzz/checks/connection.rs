//! Two clients that send anything. The broker must answer in well-formed frames, let go of them
//! when they hang up, stop, and start again.

use std::time::Duration;

use warrenmq::wire::method::{ChannelOpen, Encode, QueueDeclare};
use warrenmq::wire::{Frame, FrameKind, PROTOCOL_HEADER};

use super::dice::Dice;
use super::requests;
use crate::harness::rig::Rig;
use crate::harness::{Clock, MemoryDisk};

/// Few, since a fuzzer is drawn to loops, and they would take nearly all its time.
const STEPS_PER_WAIT: usize = 1000;

pub fn check(input: &[u8]) {
    let (dice, disk) = (&mut Dice(input), MemoryDisk::new(|_| false));
    let mut rig = Rig::start(&disk, 1 + dice.below(3), Clock::new(dice.byte().into())).unwrap();
    rig.steps_per_wait = STEPS_PER_WAIT;
    let mut sockets = [(); 2].map(|()| connect(&mut rig));
    while !dice.0.is_empty() {
        let choice = dice.byte();
        let socket = &mut sockets[usize::from(choice >> 7)];
        let (channel, mut out) = (1 + u16::from(choice >> 6 & 1), Vec::new());
        match choice % 64 {
            0..30 => requests::write_method(dice, channel, &mut out),
            30..44 => requests::write_publish(dice, channel, &mut out),
            44..57 => {
                // Every later wait would only go round the same loop.
                if !rig.wait(Duration::from_millis(dice.pick(&[5, 1, 50, 6000]))) {
                    break;
                }
            }
            57 | 58 => {
                let kinds =
                    [FrameKind::Method, FrameKind::Header, FrameKind::Body, FrameKind::Heartbeat];
                let (kind, channel) = (dice.pick(&kinds), dice.below(4) as u16);
                Frame { kind, channel, payload: dice.bytes(64) }.write(&mut out);
            }
            59 => out.extend(dice.bytes(16)),
            60 => rig.broker.set_disk_alarm(dice.byte() % 2 == 1, rig.clock.now),
            61 => {
                rig.broker.sockets[*socket].hang_up(&mut rig.clock);
                *socket = rig.broker.connect(&mut rig.clock);
                out.extend(PROTOCOL_HEADER);
            }
            _ => {
                rig.broker.sockets[*socket].hang_up(&mut rig.clock);
                *socket = connect(&mut rig);
            }
        }
        rig.send(*socket, &out);
    }
    rig.wait(Duration::from_millis(100));
    rig.broker.set_disk_alarm(false, rig.clock.now);
    sockets.into_iter().for_each(|socket| rig.broker.sockets[socket].hang_up(&mut rig.clock));
    let has_waited = rig.wait(Duration::from_secs(60));
    for socket in 0..rig.broker.sockets.len() {
        rig.heard(socket).for_each(drop);
        assert!(rig.broker.has_forgotten(socket) || !has_waited, "connection {socket} lingers");
    }
    Rig::start(&disk, 2, rig.stop()).unwrap().stop();
}

fn connect(rig: &mut Rig) -> usize {
    let (socket, mut out) = (rig.connect(), Vec::new());
    (1..=2).for_each(|channel| ChannelOpen::default().encode(channel, &mut out));
    QueueDeclare { queue: "a", durable: true, ..Default::default() }.encode(1, &mut out);
    rig.send(socket, &out);
    socket
}
