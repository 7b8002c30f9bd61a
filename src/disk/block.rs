//! Checksummed blocks, the unit of every file that is appended to.
//!
//! ```text
//! size u32 | guard u32 | checksum u32 | payload          (little-endian)
//! ```
//!
//! The guard hashes the size with the block's offset and a secret seed of the file. So a reader
//! can find the next block after damage, and neither stale bytes in a reused file nor a block
//! forged inside a message body pass for one.

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::base::append;

pub const HEAD_BYTES: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct Seed(pub u64);

impl Seed {
    pub fn with(self, part: u64) -> Self {
        Self(xxh3_64_with_seed(&part.to_le_bytes(), self.0))
    }

    #[inline]
    fn guard(self, offset: usize, size: u32) -> u32 {
        self.with((offset as u64) << 32 | u64::from(size)).0 as u32
    }

    /// Appends a block of `head` and then `tail`, which is to lie at `offset` in its file.
    /// Returns its size.
    #[inline]
    pub fn write(
        self,
        out: &mut Vec<u8>,
        offset: usize,
        head: &impl Serialize,
        tail: &[u8],
    ) -> usize {
        let start = out.len();
        append(out, &[0; HEAD_BYTES]);
        put(out, head);
        append(out, tail);
        let (fields, payload) = out[start..].split_at_mut(HEAD_BYTES);
        let size = payload.len() as u32;
        let guard = self.guard(offset, size);
        fields.copy_from_slice(
            [size, guard, checksum(guard, payload)].map(u32::to_le_bytes).as_flattened(),
        );
        out.len() - start
    }

    /// The payload of the block at the start of `bytes`, which lie at `offset` in their file.
    #[inline]
    pub fn read(self, bytes: &[u8], offset: usize) -> Option<&[u8]> {
        let (fields, rest) = bytes.split_first_chunk::<HEAD_BYTES>()?;
        let [size, guard, sum] =
            std::array::from_fn(|index| u32::from_le_bytes(fields.as_chunks().0[index]));
        let payload = rest.get(..size as usize)?;
        (size > 0 && guard == self.guard(offset, size) && sum == checksum(guard, payload))
            .then_some(payload)
    }

    /// Every intact block of a file with its offset, skipping whatever lies between.
    pub fn scan(self, file: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
        let mut next = 0;
        std::iter::from_fn(move || {
            while next < file.len() {
                let offset = next;
                if let Some(payload) = self.read(&file[offset..], offset) {
                    next += HEAD_BYTES + payload.len();
                    return Some((offset, payload));
                }
                // No block starts with four zeros.
                next += zeros_at_least(&file[offset..]).saturating_sub(3).max(1);
            }
            None
        })
    }
}

fn zeros_at_least(bytes: &[u8]) -> usize {
    let is_zero = |word: &&[u8; 16]| u128::from_ne_bytes(**word) == 0;
    16 * bytes.as_chunks().0.iter().take_while(is_zero).count()
}

#[inline]
fn checksum(guard: u32, payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(guard);
    hasher.update(payload);
    hasher.finalize()
}

/// Appends a value in postcard's encoding.
#[inline(always)]
pub fn put(out: &mut Vec<u8>, value: &impl Serialize) {
    value
        .serialize(&mut postcard::Serializer { output: Appending(out) })
        .expect("a Vec always has room");
}

struct Appending<'o>(&'o mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appending<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        append(self.0, &[byte]);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
