//! What a message body holds, and the reader that checks one as its frames arrive.

use anyhow::{Result, ensure};
use warrenmq::wire::{ContentHeader, Frame, FrameKind};

use crate::workload::{STAMP_BYTES, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub id: u64,
    /// At a fixed rate, when the message was meant to be sent.
    pub sent_nanos: u64,
}

impl Stamp {
    #[inline(always)]
    pub fn to_bytes(self) -> [u8; STAMP_BYTES] {
        (u128::from(self.sent_nanos) << 64 | u128::from(self.id)).to_le_bytes()
    }

    #[inline(always)]
    fn from_bytes(bytes: [u8; STAMP_BYTES]) -> Self {
        let both = u128::from_le_bytes(bytes);
        Self { id: both as u64, sent_nanos: (both >> 64) as u64 }
    }
}

/// The bodies of a run, before they are stamped. Each is a prefix of the longest.
pub struct Bodies {
    sizes: Vec<usize>,
    /// Random, so that a broker gains nothing by compressing one.
    longest: Vec<u8>,
}

impl Bodies {
    pub fn new(workload: &Workload) -> Self {
        let mut longest = vec![0; workload.largest_size()];
        fastrand::fill(&mut longest);
        Self { sizes: workload.sizes.clone(), longest }
    }

    pub fn of_size(&self, bytes: usize) -> &[u8] {
        &self.longest[..bytes]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    pub stamp: Stamp,
    pub is_intact: bool,
}

#[derive(Default)]
pub struct BodyReader {
    size: usize,
    received: usize,
    stamp: [u8; STAMP_BYTES],
    is_intact: bool,
}

impl BodyReader {
    pub fn is_mid_message(&self) -> bool {
        self.received < self.size
    }

    /// Takes a header or body frame, and returns the message if that frame completes it.
    #[inline(always)]
    pub fn read(&mut self, frame: Frame, bodies: &Bodies) -> Result<Option<Arrival>> {
        if frame.kind == FrameKind::Header {
            ensure!(!self.is_mid_message(), "the broker cut a message short");
            let size = ContentHeader::decode(frame.payload)?.body_bytes as usize;
            let is_intact = bodies.sizes.contains(&size);
            *self = Self { size, received: 0, stamp: [0xff; STAMP_BYTES], is_intact };
        } else {
            let left = self.size - self.received;
            ensure!(
                left > 0 && frame.payload.len() <= left,
                "the broker sent more of a body than it announced"
            );
            self.read_body(frame.payload, bodies);
        }
        let arrival = Arrival { stamp: Stamp::from_bytes(self.stamp), is_intact: self.is_intact };
        Ok((self.received == self.size).then_some(arrival))
    }

    #[inline(always)]
    fn read_body(&mut self, payload: &[u8], bodies: &Bodies) {
        let rest = match payload.split_first_chunk() {
            Some((stamp, rest)) if self.received == 0 => {
                self.stamp = *stamp;
                rest
            }
            _ => {
                let unfilled = &mut self.stamp[self.received.min(STAMP_BYTES)..];
                let (part, rest) = payload.split_at(unfilled.len().min(payload.len()));
                unfilled[..part.len()].copy_from_slice(part);
                rest
            }
        };
        self.received += payload.len();
        if !rest.is_empty() {
            let expected = bodies.longest.get(self.received - rest.len()..self.received);
            self.is_intact &= expected == Some(rest);
        }
    }
}
