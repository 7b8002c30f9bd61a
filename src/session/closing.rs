//! How channels and connections end.
//!
//! A channel first gives back what it holds and waits for every shard that it touched. Only then
//! does the client hear of the close, so it finds its messages requeued and its queues gone.

use std::time::Duration;

use super::Sessions;
use super::channel::{Channel, Fault, Scope, State};
use super::common::Common;
use super::connection::{Connection, Ender, Phase, Socket};
use super::wait::Wait;
use crate::base::limits::CLOSE_TIME;
use crate::base::{ConnectionKey, Time};
use crate::mail::{ChannelKey, Request, Surroundings};
use crate::topology::Command;
use crate::wire::method::*;
use crate::wire::{FrameKind, MethodId, ReplyCode, Result};

/// Methods without a reply, and how long an error in one is held back. Programs written against
/// slower brokers expect it as the answer to their next call. If it overtakes that call, client
/// libraries raise another kind of exception, which those programs do not catch.
const UNANSWERED: [MethodId; 4] = [BasicPublish::ID, BasicAck::ID, BasicNack::ID, BasicReject::ID];
const ERROR_PAUSE: Duration = Duration::from_millis(10);

/// What the client is told once its channel has let go of everything.
pub enum Farewell {
    CloseOk,
    Close(Fault),
    Nothing,
}

impl Scope<'_> {
    pub fn close_as_asked(&mut self) {
        self.release(Farewell::CloseOk);
    }

    pub fn close_with(&mut self, fault: Fault) {
        if self.channel.state == State::Open {
            let (peer, channel) = (self.connection.peer.address, self.channel.number);
            tracing::debug!(%peer, channel, reason = ?fault.error.to_string(), "closing a channel");
            self.release(Farewell::Close(fault));
        }
    }

    pub fn close_silently(&mut self) {
        match self.channel.state {
            State::Open => self.release(Farewell::Nothing),
            _ => self.channel.state = State::Closed,
        }
    }

    fn release(&mut self, farewell: Farewell) {
        self.channel.state = State::Releasing;
        self.request_credit();
        self.drop_content();
        self.drop_confirms();
        if self.channel.transaction.is_some() {
            self.take_transaction().expect("there is one");
        }
        let is_unannounced =
            matches!(&farewell, Farewell::Close(fault) if UNANSWERED.contains(&fault.method));
        self.wait(Wait::Release(farewell));
        if is_unannounced {
            self.expect_reply();
            self.common.pauses.push_back((self.now + ERROR_PAUSE, self.channel.key));
        }
        (self.channel.qos, self.channel.unacked) = Default::default();
        self.release_consumers();
        self.channel.touched.for_each(|shard| self.ask(shard, Request::Barrier { durable: false }));
        self.finish_if_answered().expect("a release does not fail");
    }

    pub fn finish_release(&mut self, farewell: Farewell) {
        self.channel.state = State::Closed;
        match farewell {
            Farewell::CloseOk => self.send(ChannelCloseOk {}),
            Farewell::Close(Fault { error, method }) => {
                let (reply_code, text) = (error.code() as u16, error.reply_text());
                self.send(ChannelClose {
                    reply_code,
                    reply_text: text.as_bytes(),
                    class_id: method.class,
                    method_id: method.method,
                });
                self.channel.state = State::AwaitingCloseOk;
            }
            Farewell::Nothing => {}
        }
    }

    /// Everything but the end of the close handshake is ignored.
    pub fn read_while_closing(&mut self, kind: FrameKind, payload: &[u8]) -> Result<()> {
        match (kind, MethodId::split(payload)) {
            (FrameKind::Method, Ok((ChannelCloseOk::ID, _))) => self.channel.state = State::Closed,
            (FrameKind::Method, Ok((ChannelClose::ID, _))) => {
                self.finish_release(Farewell::CloseOk)
            }
            _ => {}
        }
        Ok(())
    }
}

impl Connection {
    /// After `connection.close` the input need not even be well framed, so this just looks.
    pub fn look_for_close(&mut self, input: &[u8], common: &mut Common) {
        let contains = |MethodId { class, method }| {
            let id = (u32::from(class) << 16 | u32::from(method)).to_be_bytes();
            input.windows(11).any(|start| {
                start.starts_with(&[FrameKind::Method as u8, 0, 0]) && start.ends_with(&id)
            })
        };
        let crossed = contains(ConnectionClose::ID);
        if crossed {
            ConnectionCloseOk {}.encode(0, &mut self.output(common).buffer);
        }
        if crossed || contains(ConnectionCloseOk::ID) {
            self.set_socket(Socket::Finish, common);
        }
    }

    fn send_close(&mut self, Fault { error, method }: &Fault, common: &mut Common) {
        let (reply_code, text) = (error.code() as u16, error.reply_text());
        self.send(
            0,
            ConnectionClose {
                reply_code,
                reply_text: text.as_bytes(),
                class_id: method.class,
                method_id: method.method,
            },
            common,
        );
    }
}

impl Sessions {
    pub(super) fn remove_channel(&mut self, key: ChannelKey, around: &mut Surroundings) {
        let channel = self.channels.remove(key).expect("it has just closed");
        let connection = &mut self.connections[channel.connection];
        connection.channels.remove(&channel.number);
        // A client may open the number again without waiting. Those frames are read afresh.
        let unread = &channel.held[channel.held_read..];
        if !unread.is_empty() {
            connection.held_bytes -= unread.len();
            connection.input.splice(..0, unread.iter().copied());
            connection.is_paused = true;
            connection.resume_if_able(&mut self.common);
        }
        self.continue_ending(channel.connection, around);
    }

    pub(super) fn fail_connection(
        &mut self,
        key: ConnectionKey,
        fault: Fault,
        around: &mut Surroundings,
    ) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        let is_login_refusal = fault.error.code() == ReplyCode::AccessRefused;
        if connection.phase == Phase::AwaitingHeader
            || is_login_refusal && !connection.capabilities.login_refusal
        {
            connection.set_socket(Socket::Abort, &mut self.common);
        } else if !connection.is_ending() {
            let (peer, user) = (connection.peer.address, &*connection.user);
            tracing::warn!(%peer, ?user, reason = ?fault.error.to_string(), "closing a connection");
            connection.send_close(&fault, &mut self.common);
        }
        for channel in connection.channel_keys() {
            connection.held_bytes -= self.channels[channel].drop_held_frames();
        }
        self.end_connection(key, Ender::Server, around);
    }

    /// The runtime has closed the socket, for whatever reason, and will not name it again.
    pub fn handle_hangup(&mut self, key: ConnectionKey, around: &mut Surroundings) {
        let connection = &mut self.connections[key];
        connection.socket = Socket::Gone;
        connection.holdings.set_ending();
        connection.output = Default::default();
        connection.resume_if_able(&mut self.common);
        self.end_if_hung_up(key, around);
    }

    /// What a client sent before it hung up still takes effect, unless it cannot for now.
    pub(super) fn end_if_hung_up(&mut self, key: ConnectionKey, around: &mut Surroundings) {
        let Some(connection) =
            self.connections.get_mut(key).filter(|connection| connection.socket == Socket::Gone)
        else {
            return;
        };
        connection.output = Default::default();
        if !connection.is_paused || connection.is_blocked || connection.phase != Phase::Running {
            self.end_connection(key, Ender::Hangup, around);
        }
    }

    pub(super) fn end_connection(
        &mut self,
        key: ConnectionKey,
        ender: Ender,
        around: &mut Surroundings,
    ) {
        let connection = &mut self.connections[key];
        if !connection.is_ending() {
            connection.phase = Phase::Ending(ender);
            connection.holdings.set_ending();
            connection.set_timer(
                if ender == Ender::Server { around.now + CLOSE_TIME } else { Time::NEVER },
                &mut self.common,
            );
            connection.resume_if_able(&mut self.common);
        }
        for channel in connection.channel_keys() {
            self.with_channel(channel, around, |scope| {
                if ender != Ender::Client && scope.stop_waiting_for_alarm() {
                    scope.connection.held_bytes -= scope.channel.drop_held_frames();
                }
                Ok(())
            });
        }
        self.continue_ending(key, around);
    }

    /// Once the channels are gone, exclusive queues go, and then the connection.
    fn continue_ending(&mut self, key: ConnectionKey, around: &mut Surroundings) {
        let Some(connection) = self
            .connections
            .get_mut(key)
            .filter(|connection| connection.is_ending() && connection.channels.is_empty())
        else {
            return;
        };
        if std::mem::take(&mut connection.owns_queues) {
            // Only channels get replies, so one stands in for the connection.
            let command = Command::DropExclusiveQueues(connection.id);
            let stand_in = self.channels.insert_with_key(|stand_in| {
                Box::new(Channel {
                    key: stand_in,
                    connection: key,
                    state: State::Releasing,
                    ..Channel::default()
                })
            });
            connection.channels.insert(0, stand_in);
            let mut scope = self.scope(stand_in, around).expect("just made");
            scope.wait(Wait::Release(Farewell::Nothing));
            return scope.ask_control(command);
        }
        connection.seats.clear();
        match (connection.socket, connection.phase) {
            (Socket::Gone, _) => self.common.finished.push(key),
            (Socket::Open, Phase::Ending(Ender::Client)) => {
                connection.send(0, ConnectionCloseOk {}, &mut self.common);
                connection.set_socket(Socket::Finish, &mut self.common);
                connection.set_timer(around.now + CLOSE_TIME, &mut self.common);
            }
            _ => {}
        }
    }

    /// Kept apart from `continue_ending`, whose callers still hold the key.
    pub(super) fn remove_finished(&mut self) {
        while let Some(key) = self.common.finished.pop() {
            if let Some(mut connection) = self.connections.remove(key) {
                connection.set_timer(Time::NEVER, &mut self.common);
            }
        }
    }

    /// Tells every client that the broker is going. Their messages stay as they are in the log.
    pub fn dismiss_all(&mut self) {
        let fault = ReplyCode::ConnectionForced
            .because("broker forced connection closure with reason 'shutdown'")
            .into();
        self.common.is_stopping = false;
        for connection in self.connections.values_mut() {
            if connection.phase == Phase::Running {
                connection.send_close(&fault, &mut self.common);
                (connection.phase, connection.is_paused) = (Phase::Ending(Ender::Server), false);
                connection.mark_ready(&mut self.common);
            } else {
                connection.phase = Phase::Ending(Ender::Server);
                connection.set_socket(Socket::Finish, &mut self.common);
            }
        }
        self.common.consumers.clear();
        self.channels.clear();
        for connection in self.connections.values_mut() {
            connection.channels.clear();
            connection.owns_queues = false;
        }
    }
}
