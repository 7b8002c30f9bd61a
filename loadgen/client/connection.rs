//! A connection's buffers, and what a broker may say at any time. Nothing here waits.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use mio::net::TcpStream;
use warrenmq::base::limits::FRAME_MAX_BYTES;
use warrenmq::wire::method::{ChannelClose, ConnectionClose};
use warrenmq::wire::{Encode, Frame, FrameKind, HEARTBEAT, Method};

use super::transport::Transport;
use super::{Broker, printable};

/// The one channel that is open on every connection.
pub const CHANNEL: u16 = 1;
const READ_BYTES: usize = 256 << 10;
/// Room for one read behind what the previous one left unfinished.
pub const READ_BUFFER_BYTES: usize = READ_BYTES + 2 * FRAME_MAX_BYTES;
const SILENT_HEARTBEATS_ALLOWED: u64 = 3;

/// The broker closed a channel or a connection, and said why.
#[derive(Debug, thiserror::Error)]
#[error("the broker closed the {scope}: {code} {text}")]
pub struct Refusal {
    scope: &'static str,
    pub code: u16,
    pub text: String,
}

/// Fails if `method` ends a connection, a channel or a consumer.
pub fn check_notice(method: &Method) -> Result<()> {
    let (scope, code, text) = match *method {
        Method::ConnectionClose(ConnectionClose { reply_code, reply_text, .. }) => {
            ("connection", reply_code, reply_text)
        }
        Method::ChannelClose(ChannelClose { reply_code, reply_text, .. }) => {
            ("channel", reply_code, reply_text)
        }
        Method::BasicCancel(_) => bail!("the broker cancelled a consumer; was its queue deleted?"),
        _ => return Ok(()),
    };
    Err(Refusal { scope, code, text: printable(text) }.into())
}

/// What [`Connection::read`] got, for [`Connection::handle`].
#[must_use]
pub struct Input<'b> {
    bytes: &'b [u8],
    pub may_have_more: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Closing,
    Closed,
}

pub struct Connection {
    /// Frames to send. Only append.
    pub out: Vec<u8>,
    sent_bytes: usize,
    /// What has been read and not yet handled; mostly the start of a frame.
    pub(super) unread: Vec<u8>,
    pub(super) transport: Transport,
    pub(super) timeout: Duration,
    pub(super) product: String,
    pub(super) frame_max: usize,
    pub(super) heartbeat: Duration,
    beat_at_nanos: u64,
    /// When something last arrived, as seen by `keep_alive`; `None` if it has since that ran.
    heard_at_nanos: Option<u64>,
    blocked: Option<String>,
    state: State,
}

impl Connection {
    pub(super) fn connect(broker: &Broker) -> Result<Self> {
        let transport = Transport::connect(broker)
            .with_context(|| format!("cannot connect to {}", broker.address))?;
        Ok(Self {
            out: Vec::new(),
            sent_bytes: 0,
            unread: Vec::new(),
            transport,
            timeout: broker.timeout,
            product: String::new(),
            frame_max: FRAME_MAX_BYTES,
            heartbeat: Duration::ZERO,
            beat_at_nanos: 0,
            heard_at_nanos: None,
            blocked: None,
            state: State::Open,
        })
    }

    /// The broker's name and version, in its own words.
    pub fn product(&self) -> &str {
        &self.product
    }

    pub fn frame_max(&self) -> usize {
        self.frame_max
    }

    /// Why the broker has blocked this connection, while it has.
    pub fn blocked(&self) -> Option<&str> {
        self.blocked.as_deref()
    }

    pub fn socket(&mut self) -> &mut TcpStream {
        self.transport.socket()
    }

    pub fn has_unsent(&self) -> bool {
        !self.out.is_empty() || self.transport.has_unsent()
    }

    /// Sends what the socket has room for.
    pub fn flush(&mut self) -> Result<()> {
        if !self.has_unsent() {
            return Ok(());
        }
        self.sent_bytes += self.transport.write(&self.out[self.sent_bytes..]).map_err(broken)?;
        if self.sent_bytes * 2 >= self.out.len() {
            self.out.drain(..self.sent_bytes);
            self.sent_bytes = 0;
        }
        Ok(())
    }

    /// Reads once, into a `buffer` that all connections of a thread share.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8]) -> Result<Input<'b>> {
        let start = self.unread.len();
        buffer[..start].copy_from_slice(&self.unread);
        let count = self.transport.read(&mut buffer[start..start + READ_BYTES]).map_err(broken)?;
        self.note_alive();
        Ok(Input { bytes: &buffer[..start + count], may_have_more: count == READ_BYTES })
    }

    /// Passes the channel's frames to `on_frame`, along with `out`, and keeps an unfinished one.
    #[inline(always)]
    pub fn handle(
        &mut self,
        input: Input,
        mut on_frame: impl FnMut(Frame, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut input = input.bytes;
        while let Some(frame) = Frame::parse(input, FRAME_MAX_BYTES)? {
            input = &input[frame.wire_bytes()..];
            if frame.channel == 0 {
                self.handle_connection_frame(frame)?;
            } else if self.state == State::Open {
                on_frame(frame, &mut self.out)?;
            }
        }
        self.unread.clear();
        self.unread.extend_from_slice(input);
        Ok(())
    }

    pub(super) fn handle_connection_frame(&mut self, frame: Frame) -> Result<()> {
        if frame.kind == FrameKind::Method {
            match Method::decode(frame.payload)? {
                Method::ConnectionBlocked(notice) => {
                    self.blocked = Some(printable(notice.reason.as_bytes()));
                }
                Method::ConnectionUnblocked(_) => self.blocked = None,
                Method::ConnectionCloseOk(_) => self.state = State::Closed,
                other => check_notice(&other)?,
            }
        }
        Ok(())
    }

    /// Counts as having heard from the broker.
    pub fn note_alive(&mut self) {
        self.heard_at_nanos = None;
    }

    /// Sends a heartbeat if one is due, and fails if the broker's have stopped.
    pub fn keep_alive(&mut self, now_nanos: u64) -> Result<()> {
        let interval_nanos = self.heartbeat.as_nanos() as u64;
        if interval_nanos == 0 || self.state != State::Open {
            return Ok(());
        }
        let silent_nanos = now_nanos - *self.heard_at_nanos.get_or_insert(now_nanos);
        ensure!(
            silent_nanos < SILENT_HEARTBEATS_ALLOWED * interval_nanos,
            "the broker missed {SILENT_HEARTBEATS_ALLOWED} heartbeats in a row"
        );
        if now_nanos >= self.beat_at_nanos {
            self.beat_at_nanos = now_nanos + interval_nanos / 2;
            self.out.extend_from_slice(&HEARTBEAT);
        }
        self.flush()
    }

    /// From now on the channel's frames are dropped.
    pub fn begin_close(&mut self) -> Result<()> {
        ConnectionClose { reply_code: 200, ..Default::default() }.encode(0, &mut self.out);
        self.state = State::Closing;
        self.flush()
    }

    pub fn is_closed(&self) -> bool {
        self.state == State::Closed
    }
}

pub(super) fn broken(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => anyhow!("the broker dropped the connection"),
        _ => anyhow!(error).context("the connection to the broker broke"),
    }
}
