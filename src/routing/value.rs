//! Field values as routing compares them, and as refusals quote them.

use std::fmt;

use crate::wire::{RawValue, Value};

/// Appends bytes that are the same for equal values, whatever width each was sent with.
pub(super) fn write_comparable(raw: RawValue, out: &mut Vec<u8>) {
    let mut write = |class: u8, bytes: &[u8]| {
        out.push(class);
        out.extend_from_slice(bytes);
    };
    match scalar(raw) {
        Some(Value::Bool(flag)) => write(b't', &[flag.into()]),
        Some(Value::F32(number)) => write(b'd', &f64::from(number).to_be_bytes()),
        Some(Value::Timestamp(seconds)) => write(b'l', &seconds.to_be_bytes()),
        Some(value) if let Some(number) = value.as_integer() => write(b'l', &number.to_be_bytes()),
        _ if raw.tag == b'x' => write(b'S', raw.bytes),
        _ => write(raw.tag, raw.bytes),
    }
}

/// The value, if decoding it allocates nothing.
pub(super) fn scalar(raw: RawValue) -> Option<Value> {
    (!matches!(raw.tag, b'S' | b'x' | b'A' | b'F')).then(|| raw.into())
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Void => formatter.write_str("undefined"),
            Self::Bool(flag) => flag.fmt(formatter),
            Self::F32(number) => write!(formatter, "{number:?}"),
            Self::F64(number) => write!(formatter, "{number:?}"),
            Self::String(bytes) | Self::Bytes(bytes) => {
                String::from_utf8_lossy(bytes).fmt(formatter)
            }
            _ if let Some(number) = self.as_integer() => number.fmt(formatter),
            _ => write!(formatter, "{self:?}"),
        }
    }
}
