//! A set of message ids whose memory follows its gaps, however long the run.

use std::collections::hash_map::Entry;
use std::ops::Range;

use warrenmq::base::{Map, RangeSet};

const WORD_BITS: u64 = 64;

/// Competing consumers fill gaps all the time. Bits absorb that at a few nanoseconds a message,
/// and only whole words reach the slower ranges.
#[derive(Default)]
pub struct IdSet {
    full_words: RangeSet,
    partial_words: Map<u64, u64>,
    len: u64,
}

impl IdSet {
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Returns whether `id` is new.
    #[inline(always)]
    pub fn insert(&mut self, id: u64) -> bool {
        let (word, bit) = (id / WORD_BITS, 1 << (id % WORD_BITS));
        match self.partial_words.entry(word) {
            Entry::Occupied(bits) if bits.get() & bit != 0 => return false,
            Entry::Occupied(bits) if bits.get() | bit == u64::MAX => {
                bits.remove();
                self.full_words.insert(word..word + 1);
            }
            Entry::Occupied(bits) => *bits.into_mut() |= bit,
            Entry::Vacant(_) if self.full_words.contains(word) => return false,
            Entry::Vacant(bits) => drop(bits.insert(bit)),
        }
        self.len += 1;
        true
    }

    /// How many of `ids`, which start at a multiple of 64, are in neither this set nor `excused`.
    pub fn count_absent(&self, ids: Range<u64>, excused: &Self) -> u64 {
        let mut absent = 0;
        let mut word = self.full_words.first_absent_from(ids.start / WORD_BITS);
        while word * WORD_BITS < ids.end {
            let wanted = u64::MAX >> ((word + 1) * WORD_BITS).saturating_sub(ids.end);
            absent += u64::from((wanted & !self.bits(word) & !excused.bits(word)).count_ones());
            word = self.full_words.first_absent_from(word + 1);
        }
        absent
    }

    fn bits(&self, word: u64) -> u64 {
        let whole = if self.full_words.contains(word) { u64::MAX } else { 0 };
        self.partial_words.get(&word).copied().unwrap_or(whole)
    }
}
