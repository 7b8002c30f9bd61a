//! A set of sequence numbers that costs memory per gap, not per member.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RangeSet {
    /// Everything below is a member. Messages mostly settle in order, and then only this moves.
    floor: u64,
    /// Start to end, all above the floor; no two touch.
    ranges: BTreeMap<u64, u64>,
}

impl RangeSet {
    pub fn below(floor: u64) -> Self {
        Self { floor, ranges: BTreeMap::new() }
    }

    /// Adds the members and returns the unbroken range that they are now part of.
    #[inline]
    pub fn insert(&mut self, members: Range<u64>) -> Range<u64> {
        if members.start <= self.floor && self.ranges.is_empty() {
            self.floor = self.floor.max(members.end);
            return 0..self.floor;
        }
        self.merge(members)
    }

    fn merge(&mut self, mut members: Range<u64>) -> Range<u64> {
        if members.is_empty() {
            return members;
        }
        while let Some((&start, &end)) = self.ranges.range(..=members.end).next_back()
            && end >= members.start
        {
            self.ranges.remove(&start);
            members = members.start.min(start)..members.end.max(end);
        }
        if members.start <= self.floor {
            self.floor = self.floor.max(members.end);
            return 0..self.floor;
        }
        self.ranges.insert(members.start, members.end);
        members
    }

    #[inline]
    pub fn contains(&self, member: u64) -> bool {
        self.first_absent_from(member) != member
    }

    #[inline]
    pub fn first_absent_from(&self, from: u64) -> u64 {
        let from = from.max(self.floor);
        self.ranges.range(..=from).next_back().map_or(from, |(_, &end)| end.max(from))
    }

    pub fn overlaps(&self, range: Range<u64>) -> bool {
        self.contains(range.start) || self.ranges.range(range).next().is_some()
    }

    /// A copy that agrees with this set inside `range`.
    pub fn within(&self, range: Range<u64>) -> Self {
        let floor = self.first_absent_from(range.start);
        let ranges = self.ranges.range(floor..range.end.max(floor));
        Self { floor, ranges: ranges.map(|(&start, &end)| (start, end)).collect() }
    }

    /// The parts of `range` that are not in the set.
    pub fn gaps(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let mut from = range.start;
        std::iter::from_fn(move || {
            let start = self.first_absent_from(from);
            from = self
                .ranges
                .range(start..)
                .next()
                .map_or(range.end, |(&next, _)| next.min(range.end));
            (start < from).then_some(start..from)
        })
    }

    /// For a set that was read from a file.
    pub fn is_well_formed(&self) -> bool {
        let bounds = self.ranges.iter().flat_map(|(start, end)| [start, end]);
        [&self.floor].into_iter().chain(bounds).is_sorted_by(|one, next| one < next)
    }

    /// One past the largest member.
    pub fn end(&self) -> u64 {
        self.ranges.last_key_value().map_or(self.floor, |(_, &end)| end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_set() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut set, mut model) = (RangeSet::default(), [false; 80]);
            for _ in 0..30 {
                let start = random.u64(..70);
                let added = start..start + random.u64(1..5);
                added.clone().for_each(|member| model[member as usize] = true);
                let merged = set.insert(added);
                assert!(merged.clone().all(|member| model[member as usize]), "seed {seed}");
                assert!(!model[merged.end as usize], "seed {seed}");
                assert!((0..80).all(|member| set.contains(member) == model[member as usize]));
                assert_eq!(set.overlaps(20..30), model[20..30].contains(&true));
                assert!(set.gaps(5..60).flatten().eq((5..60).filter(|&n| !model[n as usize])));
                let part = set.within(20..50);
                assert!((20..50).all(|member| part.contains(member) == model[member as usize]));
            }
        }
    }
}
