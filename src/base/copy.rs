//! Copying bytes on the message path, where most pieces are a few bytes long.
//!
//! The standard library's ways stay calls in large functions, and each then calls `memcpy`.
//! These are always inlined, so that a field of known size is one store and a short one is two.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::rc::Rc;

/// `Vec::extend_from_slice`.
#[inline(always)]
pub fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    if buffer.capacity() - buffer.len() < bytes.len() {
        grow(buffer, bytes.len());
    }
    fill(&mut buffer.spare_capacity_mut()[..bytes.len()], bytes);
    // SAFETY: that many bytes of the spare capacity have just been filled.
    unsafe { buffer.set_len(buffer.len() + bytes.len()) };
}

#[cold]
fn grow(buffer: &mut Vec<u8>, more_bytes: usize) {
    buffer.reserve(more_bytes);
}

/// The parts one after the other, in one allocation.
#[inline(always)]
pub fn concatenate([a, b, c, d, e]: [&[u8]; 5]) -> Rc<[u8]> {
    let mut whole = Rc::new_uninit_slice(a.len() + b.len() + c.len() + d.len() + e.len());
    let rest = Rc::get_mut(&mut whole).expect("not shared yet");
    fill(fill(fill(fill(fill(rest, a), b), c), d), e);
    // SAFETY: the parts have been written back to back, and its length is the sum of theirs.
    unsafe { whole.assume_init() }
}

/// Writes `bytes` at the start of `room`, and returns the rest of that.
#[inline(always)]
fn fill<'r>(room: &'r mut [MaybeUninit<u8>], bytes: &[u8]) -> &'r mut [MaybeUninit<u8>] {
    let (to, rest) = room.split_at_mut(bytes.len());
    match bytes.len() {
        0 => {}
        1 => fill_ends::<1>(to, bytes),
        2..4 => fill_ends::<2>(to, bytes),
        4..8 => fill_ends::<4>(to, bytes),
        8..=16 => fill_ends::<8>(to, bytes),
        _ => _ = to.write_copy_of_slice(bytes),
    }
    rest
}

/// The first and the last `N` bytes cover any length from `N` to twice that.
#[inline(always)]
fn fill_ends<const N: usize>(to: &mut [MaybeUninit<u8>], bytes: &[u8]) {
    let last = bytes.len() - N;
    to[..N].write_copy_of_slice(&bytes[..N]);
    to[last..].write_copy_of_slice(&bytes[last..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_whole() {
        let bytes: Vec<u8> = (1..=40).collect();
        let mut buffer = Vec::new();
        for length in 0..=bytes.len() {
            let parts = [&bytes[..length], b"", &bytes[length..], b"x", &bytes[..length / 2]];
            assert_eq!(*concatenate(parts), parts.concat());
            append(&mut buffer, parts[0]);
            assert!(buffer.ends_with(parts[0]) && buffer.len() == length * (length + 1) / 2);
        }
    }
}
