//! Putting a published message together from its frames.

use super::channel::Scope;
use crate::message::{Draft, Envelope, Message, Traits};
use crate::wire::method::BasicPublish;
use crate::wire::{ContentHeader, FrameKind, Properties, RawTable, ReplyCode, Result};

/// A partial message smaller than this is not worth counting across shards.
const UNCOUNTED_BYTES: usize = 4 << 10;
/// Room for a body is made in steps of this factor, since announcing one costs a client nothing.
const GROWTH: usize = 16;

#[derive(Default)]
pub enum Content {
    #[default]
    None,
    AwaitingHeader {
        exchange: Box<[u8]>,
        routing_key: Box<[u8]>,
        mandatory: bool,
    },
    AwaitingBody {
        packed: Vec<u8>,
        missing_bytes: usize,
        mandatory: bool,
    },
}

impl Scope<'_> {
    /// Most messages arrive whole, and are then taken from `input` in one go.
    #[inline(always)]
    pub fn begin_publish(&mut self, method: BasicPublish, input: &mut &[u8]) -> Result<()> {
        let BasicPublish { exchange, routing_key, mandatory, immediate, .. } = method;
        if immediate {
            return Err(ReplyCode::NotImplemented.because("immediate=true"));
        }
        if let Some(first) = self.next_frame(input).filter(|frame| frame.kind == FrameKind::Header)
            && let rest = &input[first.wire_bytes()..]
            && let Some(body) = self.next_frame(rest).filter(|frame| frame.kind == FrameKind::Body)
            && let header = ContentHeader::decode(first.payload)?
            && header.body_bytes == body.payload.len() as u64
        {
            *input = &rest[body.wire_bytes()..];
            let properties = Properties::decode(header.properties)?;
            self.check_content(header.body_bytes, properties.headers)?;
            let envelope = self.envelope(exchange, routing_key, header.properties, &properties);
            let draft = Draft { envelope, body: body.payload };
            return self.publish(exchange, routing_key, &properties, mandatory, draft);
        }
        self.channel.content = Content::AwaitingHeader {
            exchange: exchange.into(),
            routing_key: routing_key.into(),
            mandatory,
        };
        Ok(())
    }

    #[inline(always)]
    fn check_content(&self, size: u64, headers: Option<RawTable>) -> Result<()> {
        let limit = self.common.limits.message_bytes;
        if size > limit as u64 {
            return Err(ReplyCode::PreconditionFailed.because(format!(
                "message size {size} is larger than configured max size {limit}"
            )));
        }
        headers.map_or(Ok(()), RawTable::validate)
    }

    #[inline(always)]
    fn envelope<'e>(
        &self,
        exchange: &'e [u8],
        routing_key: &'e [u8],
        properties: &'e [u8],
        decoded: &Properties,
    ) -> Envelope<'e> {
        let traits = Traits::of(decoded);
        Envelope { exchange, routing_key, properties, traits, published_at: self.now }
    }

    pub fn read_content(&mut self, kind: FrameKind, payload: &[u8]) -> Result<()> {
        let unexpected = |reason| Err(ReplyCode::UnexpectedFrame.because(reason));
        match (std::mem::take(&mut self.channel.content), kind) {
            (_, FrameKind::Heartbeat) => unexpected("heartbeat frame on a channel other than 0"),
            (Content::None, _) => unexpected("expected method frame, got non method frame instead"),
            (Content::AwaitingHeader { exchange, routing_key, mandatory }, FrameKind::Header) => {
                let header = ContentHeader::decode(payload)?;
                let properties = Properties::decode(header.properties)?;
                self.check_content(header.body_bytes, properties.headers)?;
                let envelope =
                    self.envelope(&exchange, &routing_key, header.properties, &properties);
                self.continue_body(envelope.start(), header.body_bytes as usize, mandatory)
            }
            (Content::AwaitingHeader { .. }, _) => unexpected(
                "expected content header for class 60, got non content header frame instead",
            ),
            (Content::AwaitingBody { mut packed, missing_bytes, mandatory }, FrameKind::Body) => {
                let Some(missing_bytes) = missing_bytes.checked_sub(payload.len()) else {
                    return Err(ReplyCode::FrameError
                        .because("content body is longer than its header says"));
                };
                let received = packed.len() + payload.len();
                if received > packed.capacity() {
                    let room = (received + missing_bytes).min(GROWTH * received);
                    packed.reserve_exact(room - packed.len());
                }
                packed.extend_from_slice(payload);
                self.continue_body(packed, missing_bytes, mandatory)
            }
            (Content::AwaitingBody { .. }, _) => {
                unexpected("expected content body, got non content body frame instead")
            }
        }
    }

    fn continue_body(
        &mut self,
        packed: Vec<u8>,
        missing_bytes: usize,
        mandatory: bool,
    ) -> Result<()> {
        if missing_bytes == 0 {
            self.drop_content();
            let message = Message::from_packed(packed);
            let Envelope { exchange, routing_key, .. } = message.view().envelope();
            let properties = &message.view().properties();
            return self.publish(exchange, routing_key, properties, mandatory, message.lend());
        }
        let room = packed.capacity();
        self.channel.content = Content::AwaitingBody { packed, missing_bytes, mandatory };
        if room < UNCOUNTED_BYTES {
            return Ok(());
        }
        let counted = std::mem::replace(&mut self.channel.unfinished_bytes, room);
        self.add_unfinished(room - counted)
    }

    pub fn drop_content(&mut self) {
        self.channel.content = Content::None;
        let counted = std::mem::take(&mut self.channel.unfinished_bytes);
        self.remove_unfinished(counted);
    }

    /// The bytes count even when this fails, until they are removed.
    pub fn add_unfinished(&mut self, bytes: usize) -> Result<()> {
        let limits = &self.common.limits;
        self.connection.unfinished_bytes += bytes;
        let (own, all) =
            (self.connection.unfinished_bytes, self.common.census.add_unfinished(bytes));
        // A connection with little at stake is not made to pay for the others.
        let (whose, limit) =
            match (own > limits.unfinished_bytes_each, all > limits.unfinished_bytes) {
                (true, _) => ("this connection", limits.unfinished_bytes_each),
                (_, true)
                    if own > limits.unfinished_bytes / 256
                        || all > limits.unfinished_bytes / 4 * 5 =>
                {
                    ("all connections", limits.unfinished_bytes)
                }
                _ => return Ok(()),
            };
        let reason =
            format!("unfinished messages and transactions of {whose} exceed {limit} bytes");
        Err(ReplyCode::PreconditionFailed.because(reason))
    }

    pub fn remove_unfinished(&mut self, bytes: usize) {
        if bytes > 0 {
            self.connection.unfinished_bytes -= bytes;
            self.common.census.remove_unfinished(bytes);
        }
    }
}
