//! Copying bytes on the message path, where most pieces are a few bytes long.
//!
//! The standard library's ways stay calls in large functions, and each then calls `memcpy`.
//! These are always inlined, so that a field of known size is one store and a short one is two.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::rc::Rc;

/// Memory that is being filled from its start. Only this module can make one.
pub struct Room<'r>(&'r mut [MaybeUninit<u8>]);

impl Room<'_> {
    #[inline(always)]
    pub fn put(self, bytes: &[u8]) -> Self {
        let (to, rest) = self.0.split_at_mut(bytes.len());
        match bytes.len() {
            0 => {}
            1 => put_ends::<1>(to, bytes),
            2..4 => put_ends::<2>(to, bytes),
            4..8 => put_ends::<4>(to, bytes),
            8..16 => put_ends::<8>(to, bytes),
            16..32 => put_ends::<16>(to, bytes),
            32..=64 => put_ends::<32>(to, bytes),
            _ => _ = to.write_copy_of_slice(bytes),
        }
        Self(rest)
    }
}

/// The first and the last `N` bytes cover any length from `N` to twice that.
#[inline(always)]
fn put_ends<const N: usize>(to: &mut [MaybeUninit<u8>], bytes: &[u8]) {
    let last = bytes.len() - N;
    to[..N].write_copy_of_slice(&bytes[..N]);
    to[last..].write_copy_of_slice(&bytes[last..]);
}

/// Returns only if all of `memory` has been written: `write` works for any lifetime, so the only
/// room that it can return is what is left of the one that it was given.
#[inline(always)]
fn fill(memory: &mut [MaybeUninit<u8>], write: impl FnOnce(Room) -> Room) {
    assert!(write(Room(memory)).0.is_empty(), "the size was miscounted");
}

/// Appends the `size` bytes that `write` puts.
#[inline(always)]
pub fn append_with(buffer: &mut Vec<u8>, size: usize, write: impl FnOnce(Room) -> Room) {
    if buffer.capacity() - buffer.len() < size {
        *buffer = grown(std::mem::take(buffer), size);
    }
    let length = buffer.len() + size;
    fill(&mut buffer.spare_capacity_mut()[..size], write);
    // SAFETY: that much of the spare capacity has just been filled.
    unsafe { buffer.set_len(length) };
}

/// `Vec::extend_from_slice`.
#[inline(always)]
pub fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    append_with(
        buffer,
        bytes.len(),
        #[inline(always)]
        |room| room.put(bytes),
    );
}

/// By value, so that a caller's own `Vec` can stay in registers.
#[cold]
#[inline(never)]
fn grown(mut buffer: Vec<u8>, more_bytes: usize) -> Vec<u8> {
    buffer.reserve(more_bytes);
    buffer
}

/// The `size` bytes that `write` puts, in one allocation.
#[inline(always)]
pub fn counted_with(size: usize, write: impl FnOnce(Room) -> Room) -> Rc<[u8]> {
    let mut whole = Rc::new_uninit_slice(size);
    fill(Rc::get_mut(&mut whole).expect("not shared yet"), write);
    // SAFETY: all of it has just been filled.
    unsafe { whole.assume_init() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_whole() {
        let bytes: Vec<u8> = (1..=80).collect();
        let mut buffer = Vec::new();
        for length in 0..=bytes.len() {
            let (start, end) = bytes.split_at(length);
            assert_eq!(*counted_with(bytes.len(), |room| room.put(start).put(end)), bytes);
            append(&mut buffer, start);
            assert!(buffer.ends_with(start) && buffer.len() == length * (length + 1) / 2);
        }
    }

    #[test]
    #[should_panic = "miscounted"]
    fn memory_left_unwritten_is_never_handed_out() {
        counted_with(3, |room| room.put(b"ab"));
    }
}
