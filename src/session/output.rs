//! Bytes on their way to a socket: one buffer, with large bodies spliced in rather than copied.

use bytes::Bytes;

use crate::message::Parcel;
use crate::wire::{self, FRAME_END, FRAME_OVERHEAD};

/// Below this, a body frame is cheaper to copy than to give to the kernel as a slice of its own.
const SPLICED_FRAME_BYTES: usize = 16 << 10;
const POOLED_BYTES: usize = 8 << 20;
const POOLED_BUFFER_BYTES: usize = 2 << 20;

#[derive(Debug, Default)]
pub struct Output {
    pub(super) buffer: Vec<u8>,
    /// Each goes in at its offset in the buffer.
    spliced: Vec<(usize, Bytes)>,
    spliced_bytes: usize,
    /// How much is deliveries. Consumers' windows bound those, and only the rest needs watching.
    pub(super) delivered_bytes: usize,
}

impl Output {
    #[inline]
    pub fn len(&self) -> usize {
        self.buffer.len() + self.spliced_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        let leading = self.spliced.iter().flat_map(move |(offset, body)| {
            [&self.buffer[std::mem::replace(&mut start, *offset)..*offset], body]
        });
        leading.chain([&self.buffer[self.spliced.last().map_or(0, |(offset, _)| *offset)..]])
    }

    #[inline(always)]
    pub(super) fn write_content(&mut self, channel: u16, message: Parcel, frame_max: usize) {
        let (properties, body) = (&message.view.visible_properties(), message.view.body());
        wire::write_content_header(&mut self.buffer, channel, properties, body.len());
        match message.shared_body().filter(|_| frame_max >= SPLICED_FRAME_BYTES) {
            Some(body) => self.splice(channel, body, frame_max),
            None => wire::write_body(&mut self.buffer, channel, body, frame_max),
        }
    }

    fn splice(&mut self, channel: u16, mut body: Bytes, frame_max: usize) {
        self.spliced_bytes += body.len();
        while !body.is_empty() {
            let payload = body.split_to(body.len().min(frame_max - FRAME_OVERHEAD));
            wire::start_body_frame(&mut self.buffer, channel, payload.len());
            self.spliced.push((self.buffer.len(), payload));
            self.buffer.push(FRAME_END);
        }
    }
}

impl From<Vec<u8>> for Output {
    fn from(buffer: Vec<u8>) -> Self {
        Self { buffer, ..Self::default() }
    }
}

/// Output buffers belong to the shard, so that an idle connection holds none.
#[derive(Default)]
pub struct Buffers {
    free: Vec<Vec<u8>>,
    bytes: usize,
}

impl Buffers {
    pub fn take(&mut self) -> Vec<u8> {
        let buffer = self.free.pop().unwrap_or_else(|| Vec::with_capacity(1024));
        self.bytes = self.bytes.saturating_sub(buffer.capacity());
        buffer
    }

    pub fn give_back(&mut self, Output { mut buffer, .. }: Output) {
        if buffer.capacity() <= POOLED_BUFFER_BYTES && self.bytes < POOLED_BYTES {
            buffer.clear();
            self.bytes += buffer.capacity();
            self.free.push(buffer);
        }
    }
}
