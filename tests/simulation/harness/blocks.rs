//! Finds the checksummed blocks in the files of a simulated broker.

use std::ops::Range;

use warrenmq::disk::block::{HEAD_BYTES, Seed};

use super::broker::SALT;

pub fn seed(path: &str) -> Seed {
    let id = |name: &str| u64::from_str_radix(&name[name.len() - 16..], 16).unwrap();
    match path.rsplit_once('.') {
        Some((name, "segment")) => Seed(SALT).with(id(name)),
        Some((name, "index")) => Seed(SALT).with(!id(name)),
        _ => Seed(SALT),
    }
}

/// Where each block lies, its head included.
pub fn of(path: &str, content: &[u8]) -> impl Iterator<Item = Range<usize>> {
    seed(path).scan(content).map(|(offset, payload)| offset..offset + HEAD_BYTES + payload.len())
}
