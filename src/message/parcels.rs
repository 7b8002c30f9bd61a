//! Messages packed to cross threads: small ones copied back to back, large ones shared.

use std::rc::Rc;
use std::slice::Iter;

use bytes::Bytes;

use super::parcel::{Holder, keep_large, keep_small};
use super::{MessageView, Packable, Parcel, SHARED_BYTES};
use crate::base::{append, append_with};

/// No message is this short, so these sizes stand for the next of those that were not copied.
const LARGE: u16 = 0;
const LOCAL: u16 = 1;
/// Below this size, two more copies cost less than an allocation.
const ALLOCATED_BYTES: usize = 192;

/// A sequence of messages that is `Send`.
#[derive(Debug, Default)]
pub struct Parcels {
    /// Each behind its size.
    copies: Vec<u8>,
    large: Vec<Bytes>,
}

/// The messages that parcels which stay on their thread hold on to, rather than copy.
#[derive(Debug, Default)]
pub struct LocalParcels(Vec<Rc<[u8]>>);

impl LocalParcels {
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Parcels {
    #[inline(always)]
    pub fn push(&mut self, message: impl Packable) {
        let size = message.size();
        if size >= SHARED_BYTES {
            append(&mut self.copies, &LARGE.to_le_bytes());
            return self.large.push(keep_large(message));
        }
        append_with(
            &mut self.copies,
            2 + size,
            #[inline(always)]
            |room| message.pack(room.put(&(size as u16).to_le_bytes())),
        );
    }

    #[inline(always)]
    pub fn push_local(&mut self, message: impl Packable, local: &mut LocalParcels) {
        let is_held = matches!(message.holder(), Holder::Small(_));
        if is_held || (ALLOCATED_BYTES..SHARED_BYTES).contains(&message.size()) {
            append(&mut self.copies, &LOCAL.to_le_bytes());
            local.0.push(keep_small(message));
        } else {
            self.push(message);
        }
    }

    pub fn unpack(&self) -> Unpacked<'_> {
        Unpacked { copies: &self.copies, large: self.large.iter(), local: Iter::default() }
    }

    pub fn unpack_local<'a>(&'a self, local: &'a LocalParcels) -> Unpacked<'a> {
        Unpacked { local: local.0.iter(), ..self.unpack() }
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.copies.reserve(bytes);
    }

    pub fn copied_bytes(&self) -> usize {
        self.copies.len()
    }

    /// Empties the parcels and keeps their buffer.
    pub fn clear(&mut self) {
        self.copies.clear();
        self.large.clear();
    }
}

pub struct Unpacked<'a> {
    copies: &'a [u8],
    large: Iter<'a, Bytes>,
    local: Iter<'a, Rc<[u8]>>,
}

impl<'a> Iterator for Unpacked<'a> {
    type Item = Parcel<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Parcel<'a>> {
        let (size, rest) = self.copies.split_first_chunk()?;
        self.copies = rest;
        let (packed, holder): (&[u8], _) = match u16::from_le_bytes(*size) {
            LARGE => self.large.next().map(|bytes| (&bytes[..], Holder::Large(bytes)))?,
            LOCAL => self.local.next().map(|bytes| (&bytes[..], Holder::Small(bytes)))?,
            size => (self.copies.split_off(..size.into())?, Holder::Nobody),
        };
        Some(Parcel { view: MessageView(packed), holder })
    }
}
