//! The primitive fields that methods, properties and tables are made of.

use super::{AmqpError, ReplyCode, Result};
use crate::base::append;

pub struct Reader<'a> {
    rest: &'a [u8],
    /// The unread bits of the current octet of flags, below a marker bit.
    bits: u16,
}

#[cold]
fn truncated() -> AmqpError {
    ReplyCode::FrameError.because("a field runs past the end of its frame")
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, bits: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline(always)]
    pub fn read<F: Field<'a>>(&mut self) -> Result<F> {
        F::read(self)
    }

    #[inline(always)]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.bits = 0;
        self.rest.split_off(..count).ok_or_else(truncated)
    }
}

pub struct Writer<'o> {
    out: &'o mut Vec<u8>,
    /// Where the next flag goes in the last octet; zero starts a new one.
    next_bit: u8,
}

impl<'o> Writer<'o> {
    pub fn new(out: &'o mut Vec<u8>) -> Self {
        Self { out, next_bit: 0 }
    }

    #[inline(always)]
    pub fn put(&mut self, bytes: &[u8]) {
        self.next_bit = 0;
        append(self.out, bytes);
    }

    /// Writes what `content` writes, behind its 32-bit length.
    #[inline(always)]
    pub fn sized(&mut self, content: impl FnOnce(&mut Self)) {
        self.put(&[0; 4]);
        let start = self.out.len();
        content(self);
        let size = (self.out.len() - start) as u32;
        self.out[start - 4..start].copy_from_slice(&size.to_be_bytes());
    }
}

pub trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self>;
    fn write(&self, writer: &mut Writer);
}

macro_rules! number_fields {
    ($($number:ty),*) => {$(
        impl Field<'_> for $number {
            #[inline(always)]
            fn read(reader: &mut Reader) -> Result<Self> {
                let bytes = reader.take(size_of::<Self>())?;
                Ok(Self::from_be_bytes(bytes.try_into().expect("took the width")))
            }

            #[inline(always)]
            fn write(&self, writer: &mut Writer) {
                writer.put(&self.to_be_bytes());
            }
        }
    )*};
}
number_fields!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);

/// Neighbouring flags share an octet.
impl Field<'_> for bool {
    #[inline(always)]
    fn read(reader: &mut Reader) -> Result<Self> {
        if reader.bits <= 1 {
            reader.bits = 0x100 | u16::from(reader.read::<u8>()?);
        }
        let bit = reader.bits & 1 == 1;
        reader.bits >>= 1;
        Ok(bit)
    }

    #[inline(always)]
    fn write(&self, writer: &mut Writer) {
        if writer.next_bit == 0 {
            writer.put(&[u8::from(*self)]);
            writer.next_bit = 1;
        } else if *self {
            *writer.out.last_mut().expect("an octet of flags was started") |= writer.next_bit;
        }
        writer.next_bit <<= 1;
    }
}

/// A short string. Writing keeps the first 255 bytes.
impl<'a> Field<'a> for &'a [u8] {
    #[inline(always)]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let length: u8 = reader.read()?;
        reader.take(length.into())
    }

    #[inline(always)]
    fn write(&self, writer: &mut Writer) {
        let length = self.len().min(255);
        writer.put(&[length as u8]);
        writer.put(&self[..length]);
    }
}

/// A short string that names something, and so must be text.
impl<'a> Field<'a> for &'a str {
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let bytes: &[u8] = reader.read()?;
        str::from_utf8(bytes).map_err(|_| {
            ReplyCode::SyntaxError.because(format_args!("'{}' is not UTF-8", bytes.escape_ascii()))
        })
    }

    fn write(&self, writer: &mut Writer) {
        self.as_bytes().write(writer);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LongString<'a>(pub &'a [u8]);

impl<'a> Field<'a> for LongString<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let length: u32 = reader.read()?;
        reader.take(length as usize).map(Self)
    }

    fn write(&self, writer: &mut Writer) {
        writer.sized(|writer| writer.put(self.0));
    }
}
