//! Decoded field tables, for arguments and peer properties.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::field::{Field, LongString, Reader, Writer};
use super::{RawTable, RawValue, Result};

/// Entries in the order they came.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table(pub Vec<(String, Value)>);

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Void,
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal { scale: u8, digits: u32 },
    Timestamp(u64),
    String(Vec<u8>),
    Bytes(Vec<u8>),
    Array(Vec<Value>),
    Table(Table),
}

impl Table {
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((key.to_owned(), value.into())),
        }
    }

    /// The bytes of a [`RawTable`].
    pub fn to_raw(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_entries(&mut Writer::new(&mut bytes));
        bytes
    }

    fn write_entries(&self, writer: &mut Writer) {
        for (key, value) in &self.0 {
            key.as_str().write(writer);
            value.write(writer);
        }
    }
}

impl<const N: usize> From<[(&str, Value); N]> for Table {
    fn from(entries: [(&str, Value); N]) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }
}

/// The raw table must have been validated, which bounds the recursion.
impl From<RawTable<'_>> for Table {
    fn from(raw: RawTable) -> Self {
        let decode = |(key, value): (_, RawValue)| {
            // Replacement characters can make a key longer than the wire allows.
            let key = String::from_utf8_lossy(key);
            (key[..key.floor_char_boundary(u8::MAX.into())].to_owned(), value.into())
        };
        Self(raw.entries().map(decode).collect())
    }
}

impl Field<'_> for Table {
    fn read(reader: &mut Reader) -> Result<Self> {
        let raw: RawTable = reader.read()?;
        raw.validate()?;
        Ok(raw.into())
    }

    fn write(&self, writer: &mut Writer) {
        writer.sized(|writer| self.write_entries(writer));
    }
}

/// A table is stored in its wire form.
impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.to_raw().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        RawTable(&bytes).validate().map_err(serde::de::Error::custom)?;
        Ok(RawTable(&bytes).into())
    }
}

impl Value {
    /// The number, whatever its width.
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::I8(number) => Some(number.into()),
            Self::U8(number) => Some(number.into()),
            Self::I16(number) => Some(number.into()),
            Self::U16(number) => Some(number.into()),
            Self::I32(number) => Some(number.into()),
            Self::U32(number) => Some(number.into()),
            Self::I64(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn as_table(&self) -> Option<&Table> {
        match self {
            Self::Table(table) => Some(table),
            _ => None,
        }
    }

    /// The name that RabbitMQ's reply texts give the type.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Void => "void",
            Self::Bool(_) => "bool",
            Self::I8(_) => "byte",
            Self::U8(_) => "unsignedbyte",
            Self::I16(_) => "short",
            Self::U16(_) => "unsignedshort",
            Self::I32(_) => "signedint",
            Self::U32(_) => "unsignedint",
            Self::I64(_) => "long",
            Self::F32(_) => "float",
            Self::F64(_) => "double",
            Self::Decimal { .. } => "decimal",
            Self::Timestamp(_) => "timestamp",
            Self::String(_) => "longstr",
            Self::Bytes(_) => "binary",
            Self::Array(_) => "array",
            Self::Table(_) => "table",
        }
    }

    fn decode(raw: RawValue) -> Result<Self> {
        let mut reader = Reader::new(raw.bytes);
        Ok(match raw.tag {
            b't' => Self::Bool(reader.read::<u8>()? != 0),
            b'b' => Self::I8(reader.read()?),
            b'B' => Self::U8(reader.read()?),
            b's' | b'U' => Self::I16(reader.read()?),
            b'u' => Self::U16(reader.read()?),
            b'I' => Self::I32(reader.read()?),
            b'i' => Self::U32(reader.read()?),
            b'l' | b'L' => Self::I64(reader.read()?),
            b'f' => Self::F32(reader.read()?),
            b'd' => Self::F64(reader.read()?),
            b'D' => Self::Decimal { scale: reader.read()?, digits: reader.read()? },
            b'T' => Self::Timestamp(reader.read()?),
            b'S' => Self::String(raw.bytes.to_vec()),
            b'x' => Self::Bytes(raw.bytes.to_vec()),
            b'A' => Self::Array(raw.elements().into_iter().flatten().map(Self::from).collect()),
            b'F' => Self::Table(RawTable(raw.bytes).into()),
            _ => Self::Void,
        })
    }

    pub(super) fn write(&self, writer: &mut Writer) {
        fn tagged<'a>(writer: &mut Writer, tag: u8, field: &impl Field<'a>) {
            tag.write(writer);
            field.write(writer);
        }
        match self {
            Self::Void => b'V'.write(writer),
            Self::Bool(flag) => tagged(writer, b't', flag),
            Self::I8(number) => tagged(writer, b'b', number),
            Self::U8(number) => tagged(writer, b'B', number),
            Self::I16(number) => tagged(writer, b's', number),
            Self::U16(number) => tagged(writer, b'u', number),
            Self::I32(number) => tagged(writer, b'I', number),
            Self::U32(number) => tagged(writer, b'i', number),
            Self::I64(number) => tagged(writer, b'l', number),
            Self::F32(number) => tagged(writer, b'f', number),
            Self::F64(number) => tagged(writer, b'd', number),
            Self::Decimal { scale, digits } => {
                tagged(writer, b'D', scale);
                digits.write(writer);
            }
            Self::Timestamp(seconds) => tagged(writer, b'T', seconds),
            Self::String(bytes) => tagged(writer, b'S', &LongString(bytes)),
            Self::Bytes(bytes) => tagged(writer, b'x', &LongString(bytes)),
            Self::Table(table) => tagged(writer, b'F', table),
            Self::Array(elements) => {
                b'A'.write(writer);
                writer.sized(|writer| elements.iter().for_each(|element| element.write(writer)));
            }
        }
    }
}

impl From<RawValue<'_>> for Value {
    fn from(raw: RawValue) -> Self {
        Self::decode(raw).expect("a raw value has the width of its tag")
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::I64(number)
    }
}

impl From<Table> for Value {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}
