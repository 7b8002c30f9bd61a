//! Appending bytes to a buffer, on the message path.

#![allow(unsafe_code)]

/// `Vec::extend_from_slice`, but always inlined, so that a field of known size becomes one store.
/// The standard one stays a call in large functions, which made small messages a fifth dearer.
#[inline(always)]
pub fn append(buffer: &mut Vec<u8>, bytes: &[u8]) {
    if buffer.capacity() - buffer.len() < bytes.len() {
        grow(buffer, bytes.len());
    }
    let length = buffer.len();
    // SAFETY: there is room for the bytes, which cannot overlap a buffer borrowed mutably, and
    // the new length covers just what has been written.
    unsafe {
        buffer.as_mut_ptr().add(length).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        buffer.set_len(length + bytes.len());
    }
}

#[cold]
fn grow(buffer: &mut Vec<u8>, more_bytes: usize) {
    buffer.reserve(more_bytes);
}
