//! Any bytes as a field table: the raw and the decoded form must agree, and edits keep it sound.

use warrenmq::topology::{deduplication_key, delay_of};
use warrenmq::wire::{RawTable, Table, Value};

pub fn check(input: &[u8]) {
    let raw = RawTable(input);
    let entries = raw.entries().count();
    if raw.validate().is_err() {
        return;
    }
    assert_eq!(raw.with(&[]), input);

    let encoded = Table::from(raw).to_raw();
    RawTable(&encoded).validate().unwrap();
    assert_eq!(RawTable(&encoded).entries().count(), entries);
    assert_eq!(Table::from(RawTable(&encoded)).to_raw(), encoded);

    let edited = raw.with(&[("x-delay", None), ("key", Some(7.into()))]);
    let edited = RawTable(&edited);
    edited.validate().unwrap();
    assert_eq!(edited.get("key").map(Value::from), Some(7.into()));
    assert!(delay_of(raw).is_none() || delay_of(edited).is_none());
    assert_eq!(deduplication_key(edited), deduplication_key(raw));
}
