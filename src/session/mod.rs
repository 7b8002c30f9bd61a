//! The client connections of one shard: handshake, channels, publishing, confirms, transactions.
//!
//! Bytes come in by `handle_input` and leave by `take_output`; `poll_ready` names the connections
//! to look at. A client's mistake closes its channel or its connection with a reply code.
//!
//! A channel has at most one request under way, and holds its later frames meanwhile, so that its
//! methods take effect in order whichever shards they involve.

mod acks;
mod alarm;
mod census;
mod channel;
mod closing;
mod common;
mod confirms;
mod connection;
mod consume;
mod content;
mod declare;
mod deliver;
mod flow;
mod footprint;
mod frames;
mod handshake;
mod heartbeat;
mod input;
mod letters;
mod output;
mod publish;
mod qos;
mod reply_to;
mod report;
mod transaction;
mod wait;

use std::sync::Arc;

pub use alarm::{Alarm, Shortage};
pub use census::Census;
use channel::Channel;
use common::Common;
pub use common::SessionLimits;
use connection::{Connection, Phase};
pub use connection::{Peer, Socket};
pub use handshake::PasswordCheck;
pub use output::Output;
pub use report::{
    ChannelReport, ConnectionReport, ConsumerReport, SessionCounters, SessionsReport,
};
use slotmap::SlotMap;

use crate::base::limits::LOGIN_TIME;
use crate::base::{ConnectionId, ConnectionKey, Time};
use crate::mail::{ChannelKey, Reply, Surroundings};
use crate::topology::Event;
use crate::wire::ReplyCode;

pub struct Sessions {
    connections: SlotMap<ConnectionKey, Box<Connection>>,
    channels: SlotMap<ChannelKey, Box<Channel>>,
    common: Common,
}

impl Sessions {
    /// `seed` must be secret: queue names and reply addresses come from it.
    pub fn new(limits: SessionLimits, census: Arc<Census>, seed: [u8; 32]) -> Self {
        Self {
            connections: SlotMap::default(),
            channels: SlotMap::default(),
            common: Common::new(limits, census, seed),
        }
    }

    pub fn handle_accept(&mut self, peer: Peer, around: &Surroundings) -> ConnectionKey {
        let id = |key| ConnectionId { shard: around.post.me(), key };
        let key = self
            .connections
            .insert_with_key(|key| Box::new(Connection::new(id(key), peer, around.now)));
        self.connections[key].set_timer(around.now + LOGIN_TIME, &mut self.common);
        self.common.counters.connections_opened += 1;
        key
    }

    /// For what only the TLS handshake tells. It must come before any input.
    pub fn peer_mut(&mut self, key: ConnectionKey) -> &mut Peer {
        &mut self.connections[key].peer
    }

    /// A connection that has output, or whose socket is to be treated differently now.
    pub fn poll_ready(&mut self) -> Option<ConnectionKey> {
        while let Some(key) = self.common.ready.pop_front() {
            if let Some(connection) =
                self.connections.get_mut(key).filter(|connection| connection.socket != Socket::Gone)
            {
                connection.is_ready = false;
                return Some(key);
            }
        }
        None
    }

    pub fn socket(&self, key: ConnectionKey) -> Socket {
        self.connections[key].socket
    }

    pub fn wants_input(&self, key: ConnectionKey) -> bool {
        let connection = &self.connections[key];
        !self.common.is_stopping && !connection.is_paused && connection.socket == Socket::Open
    }

    /// Whether an alarm holds it up, which may last.
    pub fn is_blocked(&self, key: ConnectionKey) -> bool {
        self.connections[key].is_blocked
    }

    pub fn poll_password_check(&mut self) -> Option<PasswordCheck> {
        self.common.password_checks.pop()
    }

    /// Acts on due timers, and goes on with input that had to wait. Call it once a turn.
    pub fn handle_turn(&mut self, around: &mut Surroundings) {
        const TIMERS_PER_TURN: usize = 256;
        for _ in 0..TIMERS_PER_TURN {
            let Some(&(_, key)) = self.common.timers.first().filter(|(at, _)| *at <= around.now)
            else {
                break;
            };
            self.common.timers.pop_first();
            self.handle_timeout(key, around);
        }
        while let Some((_, channel)) = self.common.pauses.pop_front_if(|(at, _)| *at <= around.now)
        {
            self.with_channel(channel, around, |scope| scope.handle_reply(Reply::Done));
        }
        self.refill_blocked(around);
        self.remove_finished();
        for key in std::mem::take(&mut self.common.resumable) {
            self.resume(key, around);
        }
    }

    pub fn poll_timeout(&self) -> Time {
        if !self.common.resumable.is_empty() || !self.common.finished.is_empty() {
            return Time(0);
        }
        let timer = self.common.timers.first().map_or(Time::NEVER, |(at, _)| *at);
        let pause = self.common.pauses.front().map_or(Time::NEVER, |(at, _)| *at);
        timer.min(pause).min(self.common.refill_at)
    }

    pub fn end_turn(&mut self, now: Time) {
        self.common.publish_to_delivery.end_turn(now);
        self.common.publish_to_confirm.end_turn(now);
    }

    /// Ends the connections and consumers that a change of the topology leaves no right to exist.
    pub fn handle_event(&mut self, event: &Event, around: &mut Surroundings) {
        let reason = match event {
            Event::UserRemoved(user) => format!("user '{user}' is deleted"),
            Event::VhostRemoved(vhost) => format!("vhost '{vhost}' is deleted"),
            Event::AccessChanged => "access to the vhost is withdrawn".to_owned(),
            Event::QueuePut(_) | Event::QueueRemoved(_) => return,
        };
        let is_shut_out = |connection: &Connection| match connection.phase {
            Phase::Running => !around
                .topology
                .vhost_by_id(connection.vhost)
                .is_some_and(|vhost| vhost.admits(&connection.user)),
            Phase::AwaitingTuneOk | Phase::AwaitingOpen => {
                around.topology.user(&connection.user).is_none()
            }
            _ => false,
        };
        let shut_out: Vec<_> = self
            .connections
            .iter()
            .filter(|(_, connection)| is_shut_out(connection))
            .map(|(key, _)| key)
            .collect();
        for key in shut_out {
            self.force_close(key, &reason, around);
        }
        if *event == Event::AccessChanged {
            self.recheck_consumers(around);
        }
    }

    /// Returns whether there was such a connection.
    pub fn force_close(
        &mut self,
        key: ConnectionKey,
        reason: &str,
        around: &mut Surroundings,
    ) -> bool {
        self.fail_connection(key, ReplyCode::ConnectionForced.because(reason).into(), around);
        self.connections.contains_key(key)
    }

    /// Takes no more input. What is under way still finishes.
    pub fn stop(&mut self) {
        self.common.is_stopping = true;
    }
}
