//! The state of one connection.

use std::net::SocketAddr;
use std::sync::Arc;

use super::census::Seat;
use super::common::Common;
use super::output::Output;
use crate::base::limits::LOGIN_FRAME_BYTES;
use crate::base::{ConnectionId, Map, Time};
use crate::mail::{ChannelKey, ConsumerKey, Holdings, Prefetch};
use crate::topology::VhostId;
use crate::wire::Encode;

#[derive(Clone, Debug)]
pub struct Peer {
    pub address: SocketAddr,
    pub local_address: SocketAddr,
    pub tls: bool,
    /// The user that a client certificate, or a login to the management API, vouches for.
    pub identity: Option<String>,
    /// The management API's own connection, which is neither listed nor limited.
    pub internal: bool,
}

/// What is to become of the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Socket {
    Open,
    /// Close it once all output is sent.
    Finish,
    /// Close it now, whatever is left unsent.
    Abort,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    AwaitingHeader,
    AwaitingStartOk,
    CheckingPassword,
    AwaitingTuneOk,
    AwaitingOpen,
    Running,
    /// The channels finish what they were sent, and give back what they hold.
    Ending(Ender),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ender {
    Client,
    Server,
    Hangup,
}

/// What the client's `capabilities` say that it understands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capabilities {
    pub cancel_notify: bool,
    pub blocked: bool,
    pub login_refusal: bool,
}

pub struct Connection {
    pub id: ConnectionId,
    pub peer: Peer,
    pub phase: Phase,
    pub socket: Socket,
    pub connected_at: Time,

    pub user: Arc<str>,
    pub mechanism: &'static str,
    pub vhost: VhostId,
    pub vhost_name: Arc<str>,
    pub seats: Vec<Seat>,
    /// A raw table.
    pub client_properties: Box<[u8]>,
    pub capabilities: Capabilities,
    pub frame_max: usize,
    pub channel_max: u16,
    pub heartbeat_seconds: u16,

    pub channels: Map<u16, ChannelKey>,
    pub consumer_count: usize,
    pub holdings: Arc<Holdings>,
    pub owns_queues: bool,
    /// The last global `basic.qos`, for channels that set none.
    pub shared_prefetch: Option<Prefetch>,
    pub has_qos_to_spread: bool,

    /// What has been received and not read: part of a frame, or more while paused.
    pub input: Vec<u8>,
    pub is_paused: bool,
    pub is_resuming: bool,
    /// Channels that have work left, and wait for credit or for the client to read.
    pub stalled: Vec<ChannelKey>,
    pub held_bytes: usize,
    pub unfinished_bytes: usize,
    pub credit_used: usize,
    pub unconfirmed: usize,
    pub is_blocked: bool,
    /// What it may still publish during an alarm.
    pub alarm_allowance: isize,

    pub output: Output,
    /// Of the output before it, which the socket may still be taking.
    pub writing_bytes: usize,
    /// Consumers whose window is to be widened when the output leaves.
    pub owing: Vec<ConsumerKey>,
    pub is_ready: bool,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    pub received_at: Time,
    /// `sent_bytes` at the last heartbeat check.
    pub sent_mark: u64,
    pub timer_at: Time,
}

impl Connection {
    pub fn new(id: ConnectionId, peer: Peer, now: Time) -> Self {
        Self {
            id,
            peer,
            phase: Phase::AwaitingHeader,
            socket: Socket::Open,
            connected_at: now,
            user: Arc::default(),
            mechanism: "",
            vhost: VhostId::default(),
            vhost_name: Arc::default(),
            seats: Vec::new(),
            client_properties: Box::default(),
            capabilities: Capabilities::default(),
            frame_max: LOGIN_FRAME_BYTES,
            channel_max: 0,
            heartbeat_seconds: 0,
            channels: Map::default(),
            consumer_count: 0,
            holdings: Arc::default(),
            owns_queues: false,
            shared_prefetch: None,
            has_qos_to_spread: false,
            input: Vec::new(),
            is_paused: false,
            is_resuming: false,
            stalled: Vec::new(),
            held_bytes: 0,
            unfinished_bytes: 0,
            credit_used: 0,
            unconfirmed: 0,
            is_blocked: false,
            alarm_allowance: 0,
            output: Output::default(),
            writing_bytes: 0,
            owing: Vec::new(),
            is_ready: false,
            received_bytes: 0,
            sent_bytes: 0,
            received_at: now,
            sent_mark: 0,
            timer_at: Time::NEVER,
        }
    }

    /// In a fixed order, so that a simulation runs the same way every time.
    pub fn channel_keys(&self) -> Vec<ChannelKey> {
        let mut keys: Vec<_> = self.channels.values().copied().collect();
        keys.sort_unstable();
        keys
    }

    pub fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Ending(_))
    }

    /// Has the runtime look at this connection at the end of the turn.
    #[inline]
    pub fn mark_ready(&mut self, common: &mut Common) {
        if !std::mem::replace(&mut self.is_ready, true) {
            common.ready.push_back(self.id.key);
        }
    }

    pub fn set_socket(&mut self, socket: Socket, common: &mut Common) {
        if self.socket != Socket::Gone {
            self.socket = socket;
            self.mark_ready(common);
        }
    }

    #[inline]
    pub fn output(&mut self, common: &mut Common) -> &mut Output {
        if self.output.buffer.capacity() == 0 {
            self.output.buffer = common.buffers.take();
            self.mark_ready(common);
        }
        &mut self.output
    }

    #[inline]
    pub fn send(&mut self, channel: u16, method: impl Encode, common: &mut Common) {
        // After its `connection.close`, a peer says nothing else.
        if self.phase != Phase::Ending(Ender::Server) {
            method.encode(channel, &mut self.output(common).buffer);
        }
    }

    pub fn set_timer(&mut self, at: Time, common: &mut Common) {
        common.timers.remove(&(self.timer_at, self.id.key));
        self.timer_at = at;
        if at != Time::NEVER {
            common.timers.insert((at, self.id.key));
        }
    }
}
