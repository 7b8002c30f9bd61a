//! Messages packed to cross threads: small ones copied back to back, large ones shared.

use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;

use super::{Message, MessageView, SHARED_BYTES};
use crate::base::append;

/// A queue of messages that is `Send`.
#[derive(Debug, Default)]
pub struct Parcels {
    /// Each small message behind its length. A length of zero stands for the next large one.
    small: Vec<u8>,
    read: usize,
    large: VecDeque<Bytes>,
}

/// A message that is only copied if its receiver keeps it.
#[derive(Debug)]
pub enum Parcel<'a> {
    Borrowed(MessageView<'a>),
    Owned(Message),
}

impl Parcels {
    #[inline(always)]
    pub fn push(&mut self, message: &Message) {
        match message {
            Message::Small(_) => self.push_copy(message.view()),
            Message::Large(bytes) => self.push_large(Bytes::clone(bytes)),
        }
    }

    #[inline(always)]
    pub fn push_copy(&mut self, message: MessageView) {
        if message.size() >= SHARED_BYTES {
            return self.push_large(Bytes::copy_from_slice(message.packed()));
        }
        append(&mut self.small, &(message.size() as u16).to_le_bytes());
        append(&mut self.small, message.packed());
    }

    fn push_large(&mut self, bytes: Bytes) {
        append(&mut self.small, &[0, 0]);
        self.large.push_back(bytes);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Parcel<'_>> {
        let (size, rest) = self.small[self.read..].split_first_chunk()?;
        let size = usize::from(u16::from_le_bytes(*size));
        self.read += 2 + size;
        Some(match size {
            0 => Parcel::Owned(Message::Large(Rc::new(self.large.pop_front()?))),
            _ => Parcel::Borrowed(MessageView(&rest[..size])),
        })
    }

    pub fn copied_bytes(&self) -> usize {
        self.small.len()
    }

    /// Empties the parcels and keeps their buffer.
    pub fn clear(&mut self) {
        self.small.clear();
        self.read = 0;
        self.large.clear();
    }
}

impl Parcel<'_> {
    #[inline(always)]
    pub fn view(&self) -> MessageView<'_> {
        match self {
            Self::Borrowed(view) => *view,
            Self::Owned(message) => message.view(),
        }
    }

    #[inline(always)]
    pub fn into_message(self) -> Message {
        match self {
            Self::Borrowed(view) => Message::Small(view.packed().into()),
            Self::Owned(message) => message,
        }
    }

    /// The body, if it can be held on to without a copy.
    #[inline(always)]
    pub fn shared_body(&self) -> Option<Bytes> {
        match self {
            Self::Owned(Message::Large(bytes)) => Some(bytes.slice_ref(self.view().body())),
            _ => None,
        }
    }
}
