//! The properties of a message, borrowed from its content header.

use super::field::{Field, Reader, Writer};
use super::{RawTable, ReplyCode, Result};

macro_rules! properties {
    ($($bit:literal $name:ident: $kind:ty,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Properties<'a> { $(pub $name: Option<$kind>),* }

        impl<'a> Properties<'a> {
            /// Does not look inside the headers: see [`RawTable::validate`].
            #[inline(always)]
            pub fn decode(bytes: &'a [u8]) -> Result<Self> {
                let mut reader = Reader::new(bytes);
                let flags: u16 = reader.read()?;
                let properties = Self {
                    $($name: if flags & 1 << $bit == 0 { None } else { Some(reader.read()?) }),*
                };
                if flags & 0b11 != 0 || !reader.rest().is_empty() {
                    return Err(ReplyCode::FrameError.because("unknown properties in content header"));
                }
                Ok(properties)
            }

            pub fn encode(&self) -> Vec<u8> {
                let headers = self.headers.map_or(0, |headers| headers.0.len());
                let mut bytes = Vec::with_capacity(headers + 128);
                let writer = &mut Writer::new(&mut bytes);
                (0 $(| u16::from(self.$name.is_some()) << $bit)*).write(writer);
                $(if let Some(value) = &self.$name { value.write(writer); })*
                bytes
            }
        }
    };
}

properties! {
    15 content_type: &'a [u8],
    14 content_encoding: &'a [u8],
    13 headers: RawTable<'a>,
    12 delivery_mode: u8,
    11 priority: u8,
    10 correlation_id: &'a [u8],
    9 reply_to: &'a [u8],
    8 expiration: &'a [u8],
    7 message_id: &'a [u8],
    6 timestamp: u64,
    5 kind: &'a [u8],
    4 user_id: &'a [u8],
    3 app_id: &'a [u8],
    2 cluster_id: &'a [u8],
}

impl Properties<'_> {
    /// The delivery mode that asks for the message to be kept on disk.
    pub const PERSISTENT: u8 = 2;
}
