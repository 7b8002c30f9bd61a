//! Frames, and the content frames that carry a message.

use super::field::Reader;
use super::{ReplyCode, Result};
use crate::base::{Room, append_with};

pub const PROTOCOL_HEADER: [u8; 8] = *b"AMQP\0\0\x09\x01";
pub const FRAME_END: u8 = 0xCE;
/// Kind, channel and size.
pub const FRAME_START_BYTES: usize = 7;
/// The bytes around a payload: the start before it, the end octet after.
pub const FRAME_OVERHEAD: usize = FRAME_START_BYTES + 1;
pub const HEARTBEAT: [u8; 8] = [FrameKind::Heartbeat as u8, 0, 0, 0, 0, 0, 0, FRAME_END];
const BASIC_CLASS: u16 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Method = 1,
    Header = 2,
    Body = 3,
    Heartbeat = 8,
}

impl FrameKind {
    #[inline(always)]
    fn of(octet: u8) -> Option<Self> {
        [Self::Method, Self::Header, Self::Body, Self::Heartbeat]
            .into_iter()
            .find(|kind| *kind as u8 == octet)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: FrameKind,
    pub channel: u16,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at the start of `input`, or `None` if it has not all arrived.
    #[inline(always)]
    pub fn parse(input: &'a [u8], max_payload_bytes: usize) -> Result<Option<Self>> {
        match Self::whole(input, max_payload_bytes) {
            None => check_start(input, max_payload_bytes).map(|()| None),
            frame => Ok(frame),
        }
    }

    /// Like `parse`, for a caller that leaves errors to another.
    #[inline(always)]
    pub fn whole(input: &'a [u8], max_payload_bytes: usize) -> Option<Self> {
        let (start, rest) = input.split_first_chunk::<FRAME_START_BYTES>()?;
        let (kind, size) = (FrameKind::of(start[0])?, payload_bytes(start));
        if size > max_payload_bytes || *rest.get(size)? != FRAME_END {
            return None;
        }
        Some(Self { kind, channel: channel_of(start), payload: &rest[..size] })
    }

    /// How many more bytes tell the size of the frame begun in `partial`, or else complete it.
    pub fn missing_bytes(partial: &[u8]) -> usize {
        let needed = partial
            .first_chunk()
            .map_or(FRAME_START_BYTES, |start| payload_bytes(start) + FRAME_OVERHEAD);
        needed.saturating_sub(partial.len())
    }

    pub fn wire_bytes(&self) -> usize {
        self.payload.len() + FRAME_OVERHEAD
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        write_frame(
            out,
            self.kind,
            self.channel,
            self.payload.len(),
            #[inline(always)]
            |room| room.put(self.payload),
        );
    }
}

/// Fails if no further input can make a frame of this.
fn check_start(input: &[u8], max_payload_bytes: usize) -> Result<()> {
    let Some((start, rest)) = input.split_first_chunk::<FRAME_START_BYTES>() else { return Ok(()) };
    let size = payload_bytes(start);
    let reason = match rest.get(size) {
        _ if FrameKind::of(start[0]).is_none() => format!("unknown frame type {}", start[0]),
        _ if size > max_payload_bytes => {
            format!("frame of {size} bytes is larger than the maximum of {max_payload_bytes}")
        }
        Some(end) if *end != FRAME_END => format!("invalid frame end marker {end}"),
        _ => return Ok(()),
    };
    Err(ReplyCode::FrameError.because(reason))
}

#[inline(always)]
fn channel_of(start: &[u8; FRAME_START_BYTES]) -> u16 {
    u16::from_be_bytes([start[1], start[2]])
}

#[inline(always)]
fn payload_bytes(start: &[u8; FRAME_START_BYTES]) -> usize {
    u32::from_be_bytes([start[3], start[4], start[5], start[6]]) as usize
}

/// Appends a frame whose payload is the `size` bytes that `payload` puts.
#[inline(always)]
fn write_frame(
    out: &mut Vec<u8>,
    kind: FrameKind,
    channel: u16,
    size: usize,
    payload: impl FnOnce(Room) -> Room,
) {
    append_with(
        out,
        size + FRAME_OVERHEAD,
        #[inline(always)]
        |room| payload(frame_start(room, kind, channel, size)).put(&[FRAME_END]),
    );
}

#[inline(always)]
fn frame_start(room: Room, kind: FrameKind, channel: u16, size: usize) -> Room {
    room.put(&[kind as u8]).put(&channel.to_be_bytes()).put(&(size as u32).to_be_bytes())
}

/// The channel and the payload's size, if `bytes` are just what `start_body_frame` writes.
pub fn body_frame_started(bytes: &[u8]) -> Option<(u16, usize)> {
    let start: &[u8; FRAME_START_BYTES] = bytes.try_into().ok()?;
    (start[0] == FrameKind::Body as u8).then(|| (channel_of(start), payload_bytes(start)))
}

/// What precedes a body frame's payload, for a sender that does not copy the payload.
pub fn start_body_frame(out: &mut Vec<u8>, channel: u16, size: usize) {
    append_with(out, FRAME_START_BYTES, |room| frame_start(room, FrameKind::Body, channel, size));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentHeader<'a> {
    pub body_bytes: u64,
    /// The flags and values that [`Properties`](super::Properties) decodes.
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    #[inline(always)]
    pub fn decode(payload: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::new(payload);
        let class: u16 = reader.read()?;
        if class != BASIC_CLASS {
            let reason =
                format!("expected content header for class 60, got one for class {class} instead");
            return Err(ReplyCode::UnexpectedFrame.because(reason));
        }
        let _weight: u16 = reader.read()?;
        Ok(Self { body_bytes: reader.read()?, properties: reader.rest() })
    }
}

#[inline(always)]
pub fn write_content_header(out: &mut Vec<u8>, channel: u16, properties: &[u8], body_bytes: usize) {
    write_frame(
        out,
        FrameKind::Header,
        channel,
        12 + properties.len(),
        #[inline(always)]
        |room| {
            let class_and_weight = u32::from(BASIC_CLASS) << 16;
            room.put(&class_and_weight.to_be_bytes())
                .put(&(body_bytes as u64).to_be_bytes())
                .put(properties)
        },
    );
}

#[inline(always)]
pub fn write_body(out: &mut Vec<u8>, channel: u16, mut body: &[u8], frame_max: usize) {
    while !body.is_empty() {
        let (payload, rest) = body.split_at(body.len().min(frame_max - FRAME_OVERHEAD));
        Frame { kind: FrameKind::Body, channel, payload }.write(out);
        body = rest;
    }
}

/// The header and body frames that follow a publish, deliver, return or get-ok.
pub fn write_content(
    out: &mut Vec<u8>,
    channel: u16,
    properties: &[u8],
    body: &[u8],
    frame_max: usize,
) {
    write_content_header(out, channel, properties, body.len());
    write_body(out, channel, body, frame_max);
}
