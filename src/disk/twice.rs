//! Small files that everything else depends on hold their content twice, each copy checksummed.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Disk;

pub fn save(
    disk: &dyn Disk,
    directory: &str,
    name: &str,
    value: &impl Serialize,
) -> io::Result<()> {
    let mut copy = postcard::to_stdvec(value).map_err(io::Error::other)?;
    copy.extend(crc32fast::hash(&copy).to_le_bytes());
    super::replace(disk, directory, name, &copy.repeat(2))
}

pub fn load<T: DeserializeOwned>(disk: &dyn Disk, directory: &str, name: &str) -> io::Result<T> {
    let path = super::join(directory, name);
    let file = disk.map(&path)?;
    let (first, second) = file.bytes().split_at(file.bytes().len() / 2);
    if first != second {
        tracing::error!(path, "one of the two copies in this file is damaged");
    }
    let decode = |copy: &[u8]| {
        let (content, checksum) = copy.split_last_chunk()?;
        let intact = crc32fast::hash(content).to_le_bytes() == *checksum;
        intact.then(|| postcard::from_bytes(content).ok())?
    };
    decode(first).or_else(|| decode(second)).ok_or_else(|| super::damaged(&path))
}
