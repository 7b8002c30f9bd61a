//! Field tables left as bytes. Message headers stay in this form, so that they pass unchanged.

use super::field::{Field, LongString, Reader, Writer};
use super::{ReplyCode, Result, Value};
use crate::base::limits::TABLE_DEPTH;

/// The entries of a table, without its length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RawTable<'a>(pub &'a [u8]);

/// A type tag and its value, without the length if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawValue<'a> {
    pub tag: u8,
    pub bytes: &'a [u8],
}

impl<'a> RawTable<'a> {
    /// Stops at the first malformed entry; [`Self::validate`] finds those.
    pub fn entries(self) -> impl Iterator<Item = (&'a [u8], RawValue<'a>)> {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || {
            (!reader.rest().is_empty()).then(|| Some((reader.read().ok()?, reader.read().ok()?)))?
        })
    }

    pub fn get(self, key: &str) -> Option<RawValue<'a>> {
        self.entries().find(|(name, _)| *name == key.as_bytes()).map(|(_, value)| value)
    }

    pub fn validate(self) -> Result<()> {
        RawValue { tag: b'F', bytes: self.0 }.validate(TABLE_DEPTH)
    }

    /// The entries with each of `changes` removed, and appended again if it has a value.
    pub fn with(self, changes: &[(&str, Option<Value>)]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len() + 80 * changes.len());
        let writer = &mut Writer::new(&mut bytes);
        for (name, value) in self.entries() {
            if changes.iter().all(|(key, _)| key.as_bytes() != name) {
                name.write(writer);
                value.write(writer);
            }
        }
        for (key, value) in changes {
            if let Some(value) = value {
                key.write(writer);
                value.write(writer);
            }
        }
        bytes
    }
}

impl<'a> Field<'a> for RawTable<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        reader.read().map(|LongString(bytes)| Self(bytes))
    }

    fn write(&self, writer: &mut Writer) {
        LongString(self.0).write(writer);
    }
}

impl<'a> RawValue<'a> {
    pub fn as_string(self) -> Option<&'a [u8]> {
        (self.tag == b'S').then_some(self.bytes)
    }

    /// The elements, if this is an array.
    pub fn elements(self) -> Option<impl Iterator<Item = RawValue<'a>>> {
        let mut reader = Reader::new(self.bytes);
        (self.tag == b'A').then_some(std::iter::from_fn(move || {
            (!reader.rest().is_empty()).then(|| reader.read().ok())?
        }))
    }

    pub(super) fn validate(self, depth_left: usize) -> Result<()> {
        if depth_left == 0 {
            let reason = format!("tables and arrays nest more than {TABLE_DEPTH} deep");
            return Err(ReplyCode::SyntaxError.because(reason));
        }
        let mut reader = Reader::new(self.bytes);
        while !reader.rest().is_empty() {
            if self.tag == b'F' {
                reader.read::<&[u8]>()?;
            }
            let value: RawValue = reader.read()?;
            if matches!(value.tag, b'F' | b'A') {
                value.validate(depth_left - 1)?;
            }
        }
        Ok(())
    }
}

impl<'a> Field<'a> for RawValue<'a> {
    /// The tags are RabbitMQ's, which clients follow where it departs from the specification.
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let tag: u8 = reader.read()?;
        let length = match tag {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'u' | b'U' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' | b'A' | b'F' => reader.read::<u32>()? as usize,
            _ => {
                let reason = format!("unknown field type '{}'", tag.escape_ascii());
                return Err(ReplyCode::SyntaxError.because(reason));
            }
        };
        Ok(Self { tag, bytes: reader.take(length)? })
    }

    fn write(&self, writer: &mut Writer) {
        self.tag.write(writer);
        match self.tag {
            b'S' | b'x' | b'A' | b'F' => LongString(self.bytes).write(writer),
            _ => writer.put(self.bytes),
        }
    }
}
