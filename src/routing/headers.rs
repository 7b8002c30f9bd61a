//! The index of a headers exchange.
//!
//! A criterion is a header name with a value, or a name alone that only has to be present. Each
//! has a number. A binding is filed under criteria that a message must meet to match it, so a
//! message meets only the bindings that share a header with it.

use super::interner::Interner;
use super::value::write_comparable;
use super::{Bag, Marks, Matches, Target};
use crate::wire::{RawTable, RawValue, ReplyCode, Result, Value};

/// A void value in a binding asks only that the header be there.
const PRESENT: RawValue = RawValue { tag: b'V', bytes: &[] };

#[derive(Clone, Debug, Default)]
pub struct HeadersIndex {
    criteria: Interner,
    /// By the number of the criterion that they are filed under.
    candidates: Vec<Bag<Candidate>>,
    unconditional: Bag<Target>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    target: Target,
    /// Empty if the criterion that it is filed under is enough.
    required: Box<[u32]>,
}

/// The criteria that a message meets.
#[derive(Debug, Default)]
pub struct MetCriteria {
    numbers: Vec<u32>,
    marks: Marks,
}

/// What the arguments of a binding ask for.
pub struct Condition {
    any_is_enough: bool,
    criteria: Vec<Vec<u8>>,
}

impl Condition {
    pub fn parse(arguments: RawTable) -> Result<Self> {
        let mode = arguments.get("x-match").unwrap_or(RawValue { tag: b'S', bytes: b"all" });
        let (any_is_enough, with_x) = match mode.as_string() {
            Some(b"all") => (false, false),
            Some(b"any") => (true, false),
            Some(b"all-with-x") => (false, true),
            Some(b"any-with-x") => (true, true),
            _ => return Err(ReplyCode::PreconditionFailed.because(invalid_mode(mode.into()))),
        };
        let criteria = arguments
            .entries()
            .filter(|(name, _)| *name != b"x-match" && (with_x || !name.starts_with(b"x-")))
            .map(|(name, value)| criterion(name, value, &mut Vec::new()).to_vec());
        Ok(Self { any_is_enough, criteria: criteria.collect() })
    }
}

fn invalid_mode(mode: Value) -> String {
    match mode {
        Value::String(_) => format!(
            "Invalid x-match field value <<\"{mode}\">>; expected all, any, all-with-x, or any-with-x"
        ),
        _ => format!(
            "Invalid x-match field type {} (value {mode}); expected longstr",
            mode.type_name()
        ),
    }
}

fn criterion<'b>(name: &[u8], value: RawValue, buffer: &'b mut Vec<u8>) -> &'b [u8] {
    buffer.clear();
    buffer.push(name.len() as u8);
    buffer.extend_from_slice(name);
    write_comparable(value, buffer);
    buffer
}

impl HeadersIndex {
    pub fn insert(&mut self, condition: &Condition, target: Target) {
        let numbers: Box<[u32]> =
            condition.criteria.iter().map(|criterion| self.criteria.acquire(criterion)).collect();
        let slots = numbers.iter().map(|&number| number as usize + 1).max().unwrap_or(0);
        self.candidates.resize_with(slots.max(self.candidates.len()), Bag::default);
        let crowd = |number: &&u32| self.candidates[**number as usize].distinct_members();
        if condition.any_is_enough {
            for number in numbers {
                self.candidates[number as usize].insert(Candidate { target, required: [].into() });
            }
        } else if let Some(&rarest) = numbers.iter().min_by_key(crowd) {
            self.candidates[rarest as usize].insert(Candidate { target, required: numbers });
        } else {
            self.unconditional.insert(target);
        }
    }

    pub fn remove(&mut self, condition: &Condition, target: Target) {
        let numbers: Box<[u32]> = condition
            .criteria
            .iter()
            .filter_map(|criterion| self.criteria.get(criterion))
            .collect();
        if condition.any_is_enough {
            for number in numbers {
                self.candidates[number as usize].remove(&Candidate { target, required: [].into() });
            }
        } else {
            let candidate = Candidate { target, required: numbers };
            let mut places = candidate.required.iter();
            if !places.any(|&number| self.candidates[number as usize].remove(&candidate)) {
                self.unconditional.remove(&target);
            }
        }
        condition.criteria.iter().for_each(|criterion| self.criteria.release(criterion));
    }

    pub fn find(
        &self,
        headers: RawTable,
        met: &mut MetCriteria,
        buffer: &mut Vec<u8>,
        matches: &mut Matches,
    ) {
        met.numbers.clear();
        met.marks.clear();
        for (name, value) in headers.entries() {
            for value in [value, PRESENT] {
                let number = self.criteria.get(criterion(name, value, buffer));
                met.numbers.extend(number.filter(|&number| met.marks.insert(number)));
            }
        }
        matches.add_all(&self.unconditional);
        for &number in &met.numbers {
            self.candidates[number as usize]
                .iter()
                .filter(|candidate| candidate.required.iter().all(|&it| met.marks.contains(it)))
                .for_each(|candidate| matches.add(candidate.target));
        }
    }
}
