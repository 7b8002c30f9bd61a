//! What single settings may be. The file and the flags share these checks.

use std::path::PathBuf;

use bytesize::ByteSize;

use crate::base::limits::{LARGEST_MESSAGE_BYTES, MAX_SHARDS};

/// Anything less is a missing unit, or a fraction meant as a share of the host's memory.
const SMALLEST_MEMORY_LIMIT: ByteSize = ByteSize::mib(1);

pub fn shards(shards: usize) -> Result<usize, String> {
    if (1..=MAX_SHARDS).contains(&shards) {
        Ok(shards)
    } else {
        Err(format!("must be from 1 to {MAX_SHARDS}"))
    }
}

pub fn message_size(size: ByteSize) -> Result<ByteSize, String> {
    let largest = ByteSize(LARGEST_MESSAGE_BYTES as u64);
    if (ByteSize(1)..=largest).contains(&size) {
        Ok(size)
    } else {
        Err(format!("must be from 1 B to {largest}"))
    }
}

pub fn memory_limit(size: ByteSize) -> Result<ByteSize, String> {
    if size >= SMALLEST_MEMORY_LIMIT {
        Ok(size)
    } else {
        Err(format!("must be at least {SMALLEST_MEMORY_LIMIT}: give a unit, as in 4GiB"))
    }
}

/// The folder is made if it is missing, so an unexpanded `~` would silently become one.
pub fn data_dir(path: PathBuf) -> Result<PathBuf, String> {
    if path.as_os_str().is_empty() {
        Err("must not be empty".into())
    } else if path.starts_with("~") {
        Err("~ is not expanded here: give the full path".into())
    } else {
        Ok(path)
    }
}
