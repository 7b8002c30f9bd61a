//! A map for keys that arrive in ascending order and mostly leave in it, such as delivery tags.

use std::collections::VecDeque;

/// Memory follows the number of entries, even when the oldest one never leaves.
#[derive(Debug)]
pub struct SequenceMap<T> {
    /// Sorted by key. The front is never a hole, and holes are at most about half.
    slots: VecDeque<(u64, Option<T>)>,
    len: usize,
}

impl<T> Default for SequenceMap<T> {
    fn default() -> Self {
        Self { slots: VecDeque::new(), len: 0 }
    }
}

impl<T> SequenceMap<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `key` must be above every key pushed before.
    #[inline(always)]
    pub fn push(&mut self, key: u64, value: T) {
        debug_assert!(self.slots.back().is_none_or(|(last, _)| *last < key));
        self.slots.push_back((key, Some(value)));
        self.len += 1;
    }

    pub fn first(&self) -> Option<(u64, &T)> {
        self.slots.front().and_then(|(key, value)| Some((*key, value.as_ref()?)))
    }

    #[inline(always)]
    pub fn contains(&self, key: u64) -> bool {
        self.position(key).is_some_and(|index| self.slots[index].1.is_some())
    }

    #[inline(always)]
    pub fn remove(&mut self, key: u64) -> Option<T> {
        if self.slots.front()?.0 == key {
            return self.pop_first().map(|(_, value)| value);
        }
        let index = self.position(key)?;
        let value = self.slots[index].1.take()?;
        self.tidy_after_removal();
        Some(value)
    }

    #[inline(always)]
    pub fn pop_first(&mut self) -> Option<(u64, T)> {
        let (key, value) = self.slots.pop_front()?;
        self.tidy_after_removal();
        Some((key, value?))
    }

    /// Adds sorted entries, at a cost that follows how many present ones lie below the last.
    /// Returns those whose key was present already.
    pub fn merge(&mut self, sorted: Vec<(u64, T)>) -> Vec<T> {
        let mut repeated = Vec::new();
        let (Some(&(first, _)), Some(&(last, _))) = (sorted.first(), sorted.last()) else {
            return repeated;
        };
        if self.slots.back().is_none_or(|(key, _)| *key < first) {
            sorted.into_iter().for_each(|(key, value)| self.push(key, value));
            return repeated;
        }
        self.len += sorted.len();
        let below = self.slots.partition_point(|(key, _)| *key <= last);
        let present = self.slots.drain(..below).filter_map(|(key, value)| Some((key, value?)));
        let mut front: Vec<_> = present.chain(sorted).collect();
        front.sort_by_key(|(key, _)| *key);
        for (key, value) in front.into_iter().rev() {
            if self.slots.front().is_some_and(|(next, _)| *next == key) {
                repeated.push(value);
            } else {
                self.slots.push_front((key, Some(value)));
            }
        }
        self.len -= repeated.len();
        repeated
    }

    #[inline(always)]
    fn tidy_after_removal(&mut self) {
        self.len -= 1;
        if self.slots.len() > self.len || self.slots.capacity() > 4 * self.len + 4096 {
            self.close_holes();
        }
    }

    fn close_holes(&mut self) {
        while self.slots.pop_front_if(|(_, value)| value.is_none()).is_some() {}
        if self.slots.len() > 2 * self.len + 32 {
            self.slots.retain(|(_, value)| value.is_some());
        }
        if self.slots.capacity() > 4 * self.slots.len() + 4096 {
            self.slots.shrink_to(2 * self.slots.len());
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|(_, value)| value.as_ref())
    }

    #[inline(always)]
    fn position(&self, key: u64) -> Option<usize> {
        let guess = key.checked_sub(self.slots.front()?.0)? as usize;
        match self.slots.get(guess) {
            Some((found, _)) if *found == key => Some(guess),
            _ => self.slots.binary_search_by_key(&key, |(key, _)| *key).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_first_entry_does_not_keep_the_rest() {
        let mut map = SequenceMap::default();
        map.push(1, 1);
        for key in 2..10_000 {
            map.push(key, key);
            assert_eq!(map.remove(key), Some(key));
            assert_eq!(map.remove(key), None);
        }
        assert!(map.slots.len() < 40);
        assert_eq!(map.pop_first(), Some((1, 1)));
        assert!(map.is_empty());
    }
}
