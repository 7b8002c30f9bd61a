//! Which of one exchange's bindings a message matches, for each type of exchange.
//!
//! A [`Matcher`] is updated in place, one binding at a time, and only read while matching. What a
//! match needs to write lives in a [`Scratch`], which stops allocating once it has grown.

mod bag;
mod consistent_hash;
mod headers;
mod interner;
mod marks;
mod matcher;
mod publication;
mod target;
#[cfg(test)]
mod tests;
mod topic;
mod value;

pub use bag::Bag;
pub use marks::Marks;
pub use matcher::{Algorithm, Matcher, Rule, Scratch};
pub use publication::{Publication, deduplication_key, delay_of};
pub use target::{Matches, Target};
