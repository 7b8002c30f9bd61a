//! An ordered multiset that allocates nothing for its first member, which is usually its only one.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub enum Bag<T> {
    #[default]
    Empty,
    One(T),
    /// How often each member is in the bag.
    Many(Box<BTreeMap<T, u32>>),
}

impl<T: Ord> Bag<T> {
    pub fn insert(&mut self, member: T) {
        let mut counts = match std::mem::take(self) {
            Self::Empty => return *self = Self::One(member),
            Self::One(first) => Box::new(BTreeMap::from([(first, 1)])),
            Self::Many(counts) => counts,
        };
        *counts.entry(member).or_default() += 1;
        *self = Self::Many(counts);
    }

    /// Takes the member out once, and tells whether it was there.
    pub fn remove(&mut self, member: &T) -> bool {
        match self {
            Self::One(only) if only == member => *self = Self::Empty,
            Self::Empty | Self::One(_) => return false,
            Self::Many(counts) => {
                match counts.get_mut(member) {
                    None => return false,
                    Some(1) => drop(counts.remove(member)),
                    Some(count) => *count -= 1,
                }
                if counts.len() == 1
                    && let Some(only) = counts.first_entry().filter(|only| *only.get() == 1)
                {
                    *self = Self::One(only.remove_entry().0);
                }
            }
        }
        true
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub fn distinct_members(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::One(_) => 1,
            Self::Many(counts) => counts.len(),
        }
    }

    /// Each member once, in order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let (one, many) = match self {
            Self::Empty => (None, None),
            Self::One(only) => (Some(only), None),
            Self::Many(counts) => (None, Some(counts.keys())),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }
}
