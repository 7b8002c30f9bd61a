//! A message as the broker holds it: one run of bytes, the same in RAM, in mail and on disk.
//!
//! ```text
//! flags u8 | priority u8 | exchange length u8 | routing key length u8 | properties length u32
//! published at u64 | exchange | routing key | properties | body            (little-endian)
//! ```

mod parcel;
mod parcels;

use std::borrow::Cow;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
pub use parcel::{Draft, Holder, Packable, Parcel};
pub use parcels::{LocalParcels, Parcels, Unpacked};

use crate::base::{Room, Time, append_with};
use crate::wire::{Properties, RawTable};

/// From this size on, a message is shared between shards and sockets rather than copied.
pub const SHARED_BYTES: usize = 16 << 10;
const FIXED_BYTES: usize = 16;
const PERSISTENT: u8 = 1;
const EXPIRES: u8 = 2;
/// Its `x-death` header is the broker's own, not a client's.
const DEAD_LETTERED: u8 = 4;
/// A dead-letter routing key has replaced its keys, so its `CC` and `BCC` no longer route.
const READDRESSED: u8 = 8;
/// It may have a `BCC` header, which routes it again later and which no client may see.
const BLIND_COPIES: u8 = 16;

/// Cheap to clone, and bound to one shard: its count is not atomic.
#[derive(Clone, Debug)]
pub enum Message {
    Small(Rc<[u8]>),
    Large(Rc<Bytes>),
}

impl Message {
    #[inline(always)]
    pub fn view(&self) -> MessageView<'_> {
        self.lend().view
    }

    #[inline(always)]
    pub fn lend(&self) -> Parcel<'_> {
        match self {
            Self::Small(bytes) => Parcel { view: MessageView(bytes), holder: Holder::Small(bytes) },
            Self::Large(bytes) => Parcel { view: MessageView(bytes), holder: Holder::Large(bytes) },
        }
    }

    /// Takes what [`Envelope::start`] began, once the body has been appended.
    pub fn from_packed(packed: Vec<u8>) -> Self {
        if packed.len() < SHARED_BYTES {
            Self::Small(packed.into())
        } else {
            Self::Large(Rc::new(packed.into()))
        }
    }
}

/// What queues need to know of the properties, so that they need not decode them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    flags: u8,
    priority: u8,
}

impl Traits {
    #[inline(always)]
    pub fn of(properties: &Properties) -> Self {
        let persistent = properties.delivery_mode == Some(Properties::PERSISTENT);
        let expires = properties.expiration.is_some();
        Self {
            flags: (u8::from(persistent) * PERSISTENT) | (u8::from(expires) * EXPIRES),
            priority: properties.priority.unwrap_or(0),
        }
    }

    /// Follows new properties, and keeps what the broker has noted.
    pub fn rewritten(self, properties: &Properties) -> Self {
        let new = Self::of(properties);
        Self { flags: new.flags | self.flags & !(PERSISTENT | EXPIRES), ..new }
    }

    pub fn dead_lettered(self, readdressed: bool) -> Self {
        Self { flags: self.flags | DEAD_LETTERED | (u8::from(readdressed) * READDRESSED), ..self }
    }

    pub fn with_blind_copies(self, has_any: bool) -> Self {
        Self { flags: self.flags | (u8::from(has_any) * BLIND_COPIES), ..self }
    }

    pub fn is_dead_lettered(self) -> bool {
        self.flags & DEAD_LETTERED != 0
    }

    pub fn is_readdressed(self) -> bool {
        self.flags & READDRESSED != 0
    }
}

/// Everything of a new message but its body. The properties must have been validated.
#[derive(Clone, Copy, Debug)]
pub struct Envelope<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub properties: &'a [u8],
    pub traits: Traits,
    pub published_at: Time,
}

impl Envelope<'_> {
    pub fn seal(self, body: &[u8]) -> Message {
        Draft { envelope: self, body }.keep()
    }

    /// The packed message up to its body.
    pub fn start(self) -> Vec<u8> {
        let mut packed = Vec::new();
        append_with(&mut packed, self.size(), |room| self.pack(room));
        packed
    }

    #[inline(always)]
    fn size(&self) -> usize {
        FIXED_BYTES + self.exchange.len() + self.routing_key.len() + self.properties.len()
    }

    #[inline(always)]
    fn pack(self, room: Room) -> Room {
        let Self { exchange, routing_key, properties, traits, published_at } = self;
        room.put(&[traits.flags, traits.priority, exchange.len() as u8, routing_key.len() as u8])
            .put(&(properties.len() as u32).to_le_bytes())
            .put(&published_at.0.to_le_bytes())
            .put(exchange)
            .put(routing_key)
            .put(properties)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MessageView<'a>(&'a [u8]);

impl<'a> MessageView<'a> {
    /// `None` unless the lengths inside fit.
    pub fn from_packed(packed: &'a [u8]) -> Option<Self> {
        (packed.len() >= FIXED_BYTES && Self(packed).body_start() <= packed.len())
            .then_some(Self(packed))
    }

    #[inline(always)]
    pub fn packed(self) -> &'a [u8] {
        self.0
    }

    #[inline(always)]
    pub fn size(self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn is_persistent(self) -> bool {
        self.0[0] & PERSISTENT != 0
    }

    #[inline(always)]
    pub fn priority(self) -> u8 {
        self.0[1]
    }

    #[inline(always)]
    pub fn published_at(self) -> Time {
        Time(u64::from_le_bytes(self.0[8..FIXED_BYTES].try_into().expect("eight bytes")))
    }

    #[inline(always)]
    pub fn envelope(self) -> Envelope<'a> {
        let (exchange, rest) = self.0[FIXED_BYTES..self.body_start()].split_at(self.0[2].into());
        let (routing_key, properties) = rest.split_at(self.0[3].into());
        let traits = Traits { flags: self.0[0], priority: self.0[1] };
        Envelope { exchange, routing_key, properties, traits, published_at: self.published_at() }
    }

    #[inline(always)]
    pub fn body(self) -> &'a [u8] {
        &self.0[self.body_start()..]
    }

    pub fn properties(self) -> Properties<'a> {
        Properties::decode(self.envelope().properties).expect("validated when published")
    }

    pub fn headers(self) -> RawTable<'a> {
        self.properties().headers.unwrap_or_default()
    }

    /// The encoded properties, as a client gets them.
    #[inline(always)]
    pub fn visible_properties(self) -> Cow<'a, [u8]> {
        if self.0[0] & BLIND_COPIES == 0 {
            Cow::Borrowed(self.envelope().properties)
        } else {
            Cow::Owned(self.properties_without_blind_copies())
        }
    }

    #[cold]
    fn properties_without_blind_copies(self) -> Vec<u8> {
        let headers = self.headers().with(&[("BCC", None)]);
        Properties { headers: Some(RawTable(&headers)), ..self.properties() }.encode()
    }

    /// The time to live that the `expiration` property gives.
    #[inline(always)]
    pub fn expiration(self) -> Option<Duration> {
        if self.0[0] & EXPIRES == 0 {
            return None;
        }
        let millis = str::from_utf8(self.properties().expiration?).ok()?.parse().ok()?;
        Some(Duration::from_millis(millis))
    }

    #[inline(always)]
    fn body_start(self) -> usize {
        let properties = u32::from_le_bytes(self.0[4..8].try_into().expect("four bytes"));
        FIXED_BYTES + usize::from(self.0[2]) + usize::from(self.0[3]) + properties as usize
    }
}
