//! From a connection's bytes to its frames, and each frame to its channel.
//!
//! Frames are read where they were received. Only a frame cut short by the end of a read, or
//! what comes while the connection is paused, is copied; and of a body frame, only its ends.

use super::Sessions;
use super::census::Counted;
use super::channel::{Channel, Fault};
use super::connection::{Ender, Phase};
use crate::base::ConnectionKey;
use crate::mail::Surroundings;
use crate::wire::method::{ChannelCloseOk, ChannelOpen, ChannelOpenOk};
use crate::wire::{Frame, FrameKind, MethodId, ReplyCode, body_frame_started, start_body_frame};

impl Sessions {
    pub fn handle_input(
        &mut self,
        key: ConnectionKey,
        mut bytes: &[u8],
        around: &mut Surroundings,
    ) {
        let connection = &mut self.connections[key];
        connection.received_bytes += bytes.len() as u64;
        connection.received_at = around.now;
        while !bytes.is_empty() {
            let connection = &self.connections[key];
            if !connection.is_paused && connection.input.is_empty() {
                bytes = &bytes[self.read(key, bytes, around)..];
            } else if !connection.is_paused {
                self.continue_body_frame(key, &mut bytes, around);
            }
            let connection = &mut self.connections[key];
            if connection.is_paused || bytes.is_empty() {
                return connection.input.extend_from_slice(bytes);
            }
            let length = match Frame::missing_bytes(&connection.input) {
                missing @ 1.. if connection.phase == Phase::Running => missing.min(bytes.len()),
                _ => bytes.len(),
            };
            connection.input.extend(bytes.split_off(..length).expect("no longer than the bytes"));
            self.read_kept_input(key, around);
        }
    }

    /// If just the start of a body frame is kept, gives its payload straight to the message, and
    /// shortens the frame by that. The last byte stays, so no message is whole before its frame is.
    fn continue_body_frame(
        &mut self,
        key: ConnectionKey,
        bytes: &mut &[u8],
        around: &mut Surroundings,
    ) {
        let connection = &mut self.connections[key];
        let Some((number, size @ 1..)) = body_frame_started(&connection.input) else { return };
        let Some(&channel) = connection.channels.get(&number) else { return };
        if self.channels[channel].awaits_body(size) && !connection.is_ending() {
            let payload = bytes.split_off(..bytes.len().min(size - 1)).expect("within the bytes");
            connection.input.clear();
            start_body_frame(&mut connection.input, number, size - payload.len());
            self.with_channel(channel, around, |scope| {
                scope.read_content(FrameKind::Body, payload)
            });
        }
    }

    pub(super) fn read_kept_input(&mut self, key: ConnectionKey, around: &mut Surroundings) {
        let mut input = std::mem::take(&mut self.connections[key].input);
        let read = self.read(key, &input, around);
        if read < input.len() {
            // A channel that closed meanwhile may have put back frames, which came earlier.
            let kept = &mut self.connections[key].input;
            input.splice(..read, std::mem::take(kept));
            *kept = input;
        }
    }

    /// Returns how much was read: all but a partial frame, unless the connection had to pause.
    fn read(&mut self, key: ConnectionKey, bytes: &[u8], around: &mut Surroundings) -> usize {
        let mut rest = bytes;
        loop {
            let connection = &mut self.connections[key];
            match connection.phase {
                Phase::Ending(Ender::Server) => connection.look_for_close(rest, &mut self.common),
                Phase::Ending(_) => {}
                _ if connection.must_pause(&self.common) => {
                    connection.is_paused = true;
                    return bytes.len() - rest.len();
                }
                _ => match self.read_some(key, &mut rest, around) {
                    Ok(true) => continue,
                    Ok(false) => return bytes.len() - rest.len(),
                    Err(fault) => self.fail_connection(key, fault, around),
                },
            }
            return bytes.len();
        }
    }

    /// Reads at least one frame, or returns false.
    fn read_some(
        &mut self,
        key: ConnectionKey,
        rest: &mut &[u8],
        around: &mut Surroundings,
    ) -> Result<bool, Fault> {
        let connection = &mut self.connections[key];
        if connection.phase == Phase::AwaitingHeader {
            return Ok(self.read_protocol_header(key, rest, around));
        }
        let Some(frame) = Frame::parse(rest, connection.frame_max)? else { return Ok(false) };
        if let Some(&channel) = connection.channels.get(&frame.channel) {
            self.with_channel(channel, around, |scope| scope.receive(rest));
            return Ok(true);
        }
        *rest = &rest[frame.wire_bytes()..];
        match (frame.kind, frame.channel) {
            (FrameKind::Heartbeat, 0) => {}
            (FrameKind::Method, number) => {
                let (method, _) = MethodId::split(frame.payload)?;
                let result = match number {
                    0 => self.handle_connection_method(key, frame.payload, around),
                    _ => self.open_channel(key, number, method, around),
                };
                result.map_err(|error| Fault { error, method })?;
            }
            (FrameKind::Heartbeat, _) | (_, 0) => {
                let reason =
                    format!("type {} frame on channel {}", frame.kind as u8, frame.channel);
                return Err(ReplyCode::UnexpectedFrame.because(reason).into());
            }
            _ => {
                return Err(ReplyCode::UnexpectedFrame
                    .because("expected method frame, got non method frame instead")
                    .into());
            }
        }
        Ok(true)
    }

    fn open_channel(
        &mut self,
        key: ConnectionKey,
        number: u16,
        method: MethodId,
        around: &Surroundings,
    ) -> crate::wire::Result<()> {
        let connection = &mut self.connections[key];
        if connection.phase != Phase::Running {
            return Err(
                ReplyCode::ChannelError.because("expected the connection to be opened first")
            );
        }
        match method {
            ChannelOpen::ID => {}
            // The second half of two closes that crossed.
            ChannelCloseOk::ID => return Ok(()),
            _ => return Err(ReplyCode::ChannelError.because("expected 'channel.open'")),
        }
        let (open, most) = (connection.channels.len(), connection.channel_max);
        if open >= most.into() {
            let reason = format!(
                "number of channels opened ({open}) has reached the negotiated channel_max ({most})"
            );
            return Err(ReplyCode::NotAllowed.because(reason));
        }
        let user = &connection.user;
        let limit = around.topology.user(user).and_then(|user| user.limits.max_channels);
        let seat = self.common.census.seat(
            Counted::ChannelsOfUser(user.clone()),
            limit.filter(|_| !connection.peer.internal),
        );
        if seat.is_none() {
            let reason = format!(
                "number of channels opened for user '{user}' has reached the maximum allowed user limit of ({})",
                limit.unwrap_or(0)
            );
            return Err(ReplyCode::NotAllowed.because(reason));
        }
        let mut channel =
            Box::new(Channel { connection: key, number, _seat: seat, ..Channel::default() });
        channel.qos.inherit(connection.shared_prefetch);
        let channel = self.channels.insert_with_key(|key| {
            channel.key = key;
            channel
        });
        connection.channels.insert(number, channel);
        connection.send(number, ChannelOpenOk::default(), &mut self.common);
        self.common.counters.channels_opened += 1;
        Ok(())
    }
}
