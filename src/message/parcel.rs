//! Messages on their way, which are copied or counted only by whoever keeps them.

use std::rc::Rc;

use bytes::Bytes;

use super::{Envelope, Message, MessageView, SHARED_BYTES};
use crate::base::{Room, append_with, counted_with};

/// Where a message's bytes are, if they can be held on to without a copy.
#[derive(Clone, Copy, Debug)]
pub enum Holder<'a> {
    Nobody,
    Small(&'a Rc<[u8]>),
    Large(&'a Bytes),
}

/// What can be sent as a message.
pub trait Packable: Copy {
    fn size(self) -> usize;

    fn pack(self, room: Room) -> Room;

    fn holder(&self) -> Holder<'_>;

    #[inline(always)]
    fn keep(self) -> Message {
        match self.holder() {
            Holder::Large(bytes) => Message::Large(Rc::new(bytes.clone())),
            _ if self.size() < SHARED_BYTES => Message::Small(keep_small(self)),
            _ => Message::Large(Rc::new(keep_large(self))),
        }
    }
}

#[inline(always)]
pub(super) fn keep_small(message: impl Packable) -> Rc<[u8]> {
    match message.holder() {
        Holder::Small(bytes) => Rc::clone(bytes),
        _ => counted_with(
            message.size(),
            #[inline(always)]
            |room| message.pack(room),
        ),
    }
}

#[inline(never)]
pub(super) fn keep_large(message: impl Packable) -> Bytes {
    if let Holder::Large(bytes) = message.holder() {
        return bytes.clone();
    }
    let mut packed = Vec::with_capacity(message.size());
    append_with(&mut packed, message.size(), |room| message.pack(room));
    packed.into()
}

/// A message that is still in pieces, as in the frames that it came in.
#[derive(Clone, Copy, Debug)]
pub struct Draft<'a> {
    pub envelope: Envelope<'a>,
    pub body: &'a [u8],
}

impl Packable for Draft<'_> {
    #[inline(always)]
    fn size(self) -> usize {
        self.envelope.size() + self.body.len()
    }

    #[inline(always)]
    fn pack(self, room: Room) -> Room {
        self.envelope.pack(room).put(self.body)
    }

    #[inline(always)]
    fn holder(&self) -> Holder<'_> {
        Holder::Nobody
    }
}

/// A packed message, on loan.
#[derive(Clone, Copy, Debug)]
pub struct Parcel<'a> {
    pub view: MessageView<'a>,
    pub(super) holder: Holder<'a>,
}

impl Parcel<'_> {
    /// The body, if other threads can hold on to it without a copy.
    #[inline(always)]
    pub fn shared_body(self) -> Option<Bytes> {
        match self.holder {
            Holder::Large(bytes) => Some(bytes.slice_ref(self.view.body())),
            _ => None,
        }
    }
}

impl<'a> From<MessageView<'a>> for Parcel<'a> {
    #[inline(always)]
    fn from(view: MessageView<'a>) -> Self {
        Self { view, holder: Holder::Nobody }
    }
}

impl Packable for Parcel<'_> {
    #[inline(always)]
    fn size(self) -> usize {
        self.view.size()
    }

    #[inline(always)]
    fn pack(self, room: Room) -> Room {
        room.put(self.view.packed())
    }

    #[inline(always)]
    fn holder(&self) -> Holder<'_> {
        self.holder
    }
}
