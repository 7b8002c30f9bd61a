//! A message as routing sees it, and the headers that steer it.

use std::time::Duration;

use super::value::scalar;
use crate::wire::{Properties, RawTable, RawValue, Value};

#[derive(Clone, Copy, Debug)]
pub struct Publication<'a> {
    pub routing_key: &'a [u8],
    pub properties: &'a Properties<'a>,
    /// The message comes out of the first exchange's hidden queue, and must not go back in.
    pub released: bool,
}

impl<'a> Publication<'a> {
    #[inline]
    pub fn headers(&self) -> RawTable<'a> {
        self.properties.headers.unwrap_or_default()
    }

    /// Visits the routing keys in the `CC` and `BCC` headers.
    #[inline]
    pub fn for_each_extra_key(&self, visit: impl FnMut(&'a [u8])) {
        let Some(headers) = self.properties.headers else { return };
        let lists = headers.entries().filter(|(name, _)| matches!(*name, b"CC" | b"BCC"));
        let keys = lists.filter_map(|(_, list)| list.elements()).flatten();
        keys.filter_map(RawValue::as_string).for_each(visit);
    }
}

/// How long a delayed exchange holds a message: `x-delay` milliseconds, if that is positive.
pub fn delay_of(headers: RawTable) -> Option<Duration> {
    let raw = headers.get("x-delay")?;
    let milliseconds = match raw.as_string() {
        Some(digits) => str::from_utf8(digits).ok()?.parse().ok()?,
        None => match scalar(raw)? {
            Value::F32(number) => number as i64,
            Value::F64(number) => number as i64,
            other => other.as_integer()?,
        },
    };
    (milliseconds > 0).then(|| Duration::from_millis(milliseconds as u64))
}

/// The value by which a message is recognised as a duplicate.
pub fn deduplication_key(headers: RawTable<'_>) -> Option<RawValue<'_>> {
    headers.get("x-deduplication-header").filter(|value| value.tag != b'V')
}
