//! A client's socket. As in the runtime, it has at most one read and one write under way.

use warrenmq::base::{ConnectionKey, Time};
use warrenmq::session::{self, Output, Peer};
use warrenmq::shard::Shard;

use super::pipe::{Clock, Pipe};

pub struct Socket {
    pub(super) shard: usize,
    pub(super) key: ConnectionKey,
    /// No bytes stand for the end of the stream.
    inbound: Pipe<Vec<u8>>,
    outbound: Pipe<Output>,
    /// For the client to take.
    pub received: Vec<u8>,
    is_receiving: bool,
    is_at_end: bool,
    pub is_closed: bool,
}

impl Socket {
    pub(super) fn accept(index: usize, shard: &mut Shard) -> Self {
        let address = ([127, 0, 0, 1], 5672).into();
        let peer =
            Peer { address, local_address: address, tls: false, identity: None, internal: false };
        let (sessions, around) = shard.sessions();
        Self {
            shard: index,
            key: sessions.handle_accept(peer, &around),
            inbound: Pipe::default(),
            outbound: Pipe::default(),
            received: Vec::new(),
            is_receiving: true,
            is_at_end: false,
            is_closed: false,
        }
    }

    /// The bytes arrive in pieces that take no notice of frames.
    pub fn send(&mut self, mut bytes: &[u8], clock: &mut Clock) {
        while !bytes.is_empty() {
            let length =
                if clock.random.u8(..4) == 0 { clock.random.usize(1..2000) } else { 1 << 16 };
            self.inbound.push(bytes.split_off(..length.min(bytes.len())).unwrap().to_vec(), clock);
        }
    }

    pub fn hang_up(&mut self, clock: &mut Clock) {
        self.inbound.push(Vec::new(), clock);
    }

    pub(super) fn due(&self) -> Time {
        match (self.is_closed, self.is_receiving) {
            (true, _) => Time::NEVER,
            (_, true) => self.inbound.due().min(self.outbound.due()),
            (_, false) => self.outbound.due(),
        }
    }

    /// Whether nothing is on its way, in either direction.
    pub(super) fn is_calm(&self) -> bool {
        self.is_closed || self.inbound.count() + self.outbound.count() == 0
    }

    /// Completes the read and the write that are due.
    pub(super) fn complete(&mut self, shard: &mut Shard, now: Time) {
        self.finish_write(shard, now);
        if self.is_receiving
            && let Some(bytes) = self.inbound.pop(now)
        {
            (self.is_receiving, self.is_at_end) = (false, bytes.is_empty());
            shard.handle_input(self.key, &bytes);
        }
    }

    pub(super) fn finish_write(&mut self, shard: &mut Shard, now: Time) {
        if let Some(output) = self.outbound.pop(now) {
            output.slices().for_each(|slice| self.received.extend_from_slice(slice));
            shard.sessions.recycle(output);
        }
    }

    /// Starts the next read and write, or closes the socket.
    pub(super) fn drive(&mut self, shard: &mut Shard, clock: &mut Clock) {
        let (sessions, mut around) = shard.sessions();
        let fate = sessions.socket(self.key);
        if self.outbound.count() == 0
            && let Some(output) = sessions.take_output(self.key, &mut around)
        {
            self.outbound.push(output, clock);
        }
        self.is_receiving |= sessions.wants_input(self.key);
        self.is_closed = match fate {
            session::Socket::Open => self.is_at_end,
            session::Socket::Finish => self.outbound.count() == 0,
            session::Socket::Abort | session::Socket::Gone => true,
        };
        if self.is_closed {
            sessions.handle_hangup(self.key, &mut around);
        }
    }
}
