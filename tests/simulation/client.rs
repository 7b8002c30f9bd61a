//! A client's connection, with its channels.

use std::collections::BTreeMap;
use std::hash::Hasher;

use warrenmq::base::Time;
use warrenmq::wire::method::*;

use crate::channel::{Channel, Mode, Verdict};
use crate::harness::speech::{Utterance, greeting};
use crate::harness::{Broker, Clock, Socket};
use crate::model::Model;
use crate::workload::{FRAME_MAX, Taste};

const CONNECTION_FORCED: u16 = 320;
const REQUESTS_AHEAD: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Open,
    Closing,
    /// It neither sends nor reads any more.
    Gone,
}

pub struct Client {
    pub socket: usize,
    pub state: State,
    pub channels: BTreeMap<u16, Channel>,
    out: Vec<u8>,
}

impl Client {
    pub fn connect(broker: &mut Broker, clock: &mut Clock) -> Self {
        let socket = broker.connect(clock);
        broker.sockets[socket].send(&greeting(FRAME_MAX), clock);
        Self { socket, state: State::Open, channels: BTreeMap::new(), out: Vec::new() }
    }

    pub fn open_channel(&mut self, number: u16, mode: Mode, model: &mut Model) -> &mut Channel {
        self.channels.entry(number).or_insert_with(|| Channel::open(number, mode, model))
    }

    pub fn open_channels(&mut self) -> impl Iterator<Item = &mut Channel> {
        let is_open = self.state == State::Open;
        self.channels
            .values_mut()
            .filter(move |channel| is_open && !channel.is_closing && !channel.is_closed)
    }

    pub fn act(
        &mut self,
        taste: &Taste,
        socket: &mut Socket,
        clock: &mut Clock,
        model: &mut Model,
    ) {
        let random = &mut clock.random;
        let (number, chance) = (random.u16(1..4), random.u16(..400));
        match self.channels.get_mut(&number) {
            _ if self.state != State::Open => {}
            _ if taste.is_rough && chance < 2 => self.close(),
            _ if taste.is_rough && chance < 4 => self.hang_up(taste, socket, clock, model),
            None => {
                let mode = [Mode::Plain, Mode::Transaction].get(random.usize(..5));
                let channel = self.open_channel(number, *mode.unwrap_or(&Mode::Confirm), model);
                if random.bool() {
                    channel.set_qos(random, model);
                }
            }
            Some(channel) if channel.is_closing || channel.requests.len() > REQUESTS_AHEAD => {}
            Some(channel) if taste.is_rough && chance < 12 => channel.close(model),
            Some(channel) => channel.act(taste, clock.now, random, model),
        }
    }

    pub fn close(&mut self) {
        if self.state == State::Open {
            self.state = State::Closing;
            ConnectionClose::default().encode(0, &mut self.out);
        }
    }

    /// Vanishes, mostly in the middle of a frame.
    fn hang_up(
        &mut self,
        taste: &Taste,
        socket: &mut Socket,
        clock: &mut Clock,
        model: &mut Model,
    ) {
        if let Some(channel) = self.open_channels().next() {
            channel.act(taste, clock.now, &mut clock.random, model);
            channel.out.truncate(clock.random.usize(..=channel.out.len()));
        }
        self.flush(socket, clock);
        self.state = State::Gone;
        socket.hang_up(clock);
    }

    pub fn ack_everything(&mut self, model: &mut Model) {
        for channel in self.open_channels() {
            if let Some(&last) = channel.held.keys().next_back() {
                channel.settle(last, true, Verdict::Ack, model);
            }
            if !channel.uncommitted_verdicts.is_empty() {
                channel.commit(model);
            } else if !channel.unproven_acks.is_empty() {
                channel.prove_acks(model);
            }
        }
    }

    pub fn flush(&mut self, socket: &mut Socket, clock: &mut Clock) {
        let channels = self.channels.values_mut().map(|channel| &mut channel.out);
        for out in channels.chain([&mut self.out]).filter(|out| !out.is_empty()) {
            socket.send(&std::mem::take(out), clock);
        }
        self.channels.retain(|_, channel| !channel.is_closed);
    }

    pub fn read(
        &mut self,
        socket: &mut Socket,
        now: Time,
        model: &mut Model,
        trace: &mut impl Hasher,
    ) {
        let mut rest = &socket.received[..];
        while self.state != State::Gone
            && let Some(heard) = Utterance::take(&mut rest)
        {
            match &heard.method {
                _ if heard.channel > 0 => {
                    let channel = self.channels.get_mut(&heard.channel);
                    channel.expect("unasked: a frame on a closed channel").hear(&heard, now, model);
                }
                Method::ConnectionCloseOk(_) => self.finish_closing(),
                Method::ConnectionClose(close) => {
                    let text = close.reply_text.escape_ascii();
                    assert_eq!(close.reply_code, CONNECTION_FORCED, "refused: {text}");
                    self.open_channels().for_each(Channel::hear_dismissal);
                    ConnectionCloseOk {}.encode(0, &mut self.out);
                    self.state = State::Gone;
                }
                _ => {}
            }
        }
        let read = socket.received.len() - if self.state == State::Gone { 0 } else { rest.len() };
        trace.write(socket.received.drain(..read).as_slice());
    }

    fn finish_closing(&mut self) {
        assert_eq!(self.state, State::Closing, "unasked: connection.close-ok");
        self.state = State::Gone;
    }

    /// Holds once the broker is calm.
    pub fn check_all_is_answered(&self) {
        assert_eq!(self.state, State::Open, "stalled: the connection does not end");
        for Channel { requests, unconfirmed, .. } in self.channels.values() {
            assert!(requests.is_empty(), "stalled: {requests:?}");
            assert!(unconfirmed.is_empty(), "stalled: no confirm for {unconfirmed:?}");
        }
    }
}
