//! Buffers that the kernel picks from when data arrives, so that a waiting socket holds none.

#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::IoUring;
use io_uring::types::BufRingEntry;
use memmap2::{MmapOptions, MmapRaw};

/// A buffer belongs to the kernel from `provide` until a completion names it, and then to us.
pub struct ReceiveBuffers {
    ring: MmapRaw,
    memory: MmapRaw,
    buffer_bytes: usize,
    count: u16,
    tail: u16,
    /// The last one used is provided first, since it is still in the cache.
    free: Vec<u16>,
    /// Receives that wait for one of these. No more buffers than that are provided.
    pub wanted: usize,
}

impl ReceiveBuffers {
    /// `count` must be a power of two.
    ///
    /// # Safety
    /// The value must not be dropped while `uring` can still complete a receive.
    pub unsafe fn register(
        uring: &IoUring,
        group: u16,
        count: u16,
        buffer_bytes: usize,
    ) -> io::Result<Self> {
        let map = |bytes| MmapOptions::new().len(bytes).map_anon().map(MmapRaw::from);
        let ring = map(usize::from(count) * size_of::<BufRingEntry>())?;
        // SAFETY: the mapping is page-aligned, holds `count` entries, and lives long enough.
        unsafe {
            uring.submitter().register_buf_ring_with_flags(ring.as_ptr() as u64, count, group, 0)
        }?;
        let memory = map(usize::from(count) * buffer_bytes)?;
        Ok(Self {
            ring,
            memory,
            buffer_bytes,
            count,
            tail: 0,
            free: (0..count).collect(),
            wanted: 0,
        })
    }

    pub fn provide(&mut self) {
        let entries = self.ring.as_mut_ptr().cast::<BufRingEntry>();
        while usize::from(self.count) - self.free.len() < self.wanted
            && let Some(id) = self.free.pop()
        {
            // SAFETY: the index is within the ring. At most `count` buffers are out, so the kernel
            // is done with this entry, and will not read it again before the tail moves.
            let entry = unsafe { &mut *entries.add(usize::from(self.tail % self.count)) };
            entry.set_addr(
                self.memory.as_ptr() as u64 + (usize::from(id) * self.buffer_bytes) as u64,
            );
            entry.set_len(self.buffer_bytes as u32);
            entry.set_bid(id);
            self.tail = self.tail.wrapping_add(1);
        }
        // SAFETY: the tail is an aligned field of the first entry, which the kernel only reads.
        unsafe { AtomicU16::from_ptr(BufRingEntry::tail(entries).cast_mut()) }
            .store(self.tail, Ordering::Release);
    }

    /// Lends what was received, and frees the buffer.
    ///
    /// # Safety
    /// A completion must have named this buffer and length, and not have been used before.
    pub unsafe fn consume<T>(
        &mut self,
        id: u16,
        length: usize,
        read: impl FnOnce(&[u8]) -> T,
    ) -> T {
        // SAFETY: the kernel has written these bytes, and leaves them until they are provided again.
        let bytes = unsafe {
            std::slice::from_raw_parts(
                self.memory.as_ptr().add(usize::from(id) * self.buffer_bytes),
                length,
            )
        };
        let result = read(bytes);
        self.free.push(id);
        result
    }
}
