//! Rates from totals. Samples are taken when somebody asks, and forgotten when nobody does.

use std::hash::Hash;
use std::time::Duration;

use serde_json::{Value, json};

use crate::base::{Map, Time};

/// A rate covers at least this long, once there are samples that old.
const SPAN: Duration = Duration::from_secs(2);
/// Over less than this, a rate would be noise.
pub const SHORTEST_SPAN: Duration = Duration::from_millis(200);
const KEPT: Duration = Duration::from_secs(330);

type Sample<const N: usize> = (Time, [u64; N]);

/// The older and the newer sample of each object.
pub struct Rates<K, const N: usize>(Map<K, [Sample<N>; 2]>);

impl<K, const N: usize> Default for Rates<K, N> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<K: Eq + Hash, const N: usize> Rates<K, N> {
    /// The change per second, unless the object has only just been seen for the first time.
    pub fn observe(&mut self, key: K, now: Time, totals: [u64; N]) -> Option<[f64; N]> {
        let [older, newer] = self.0.entry(key).or_insert([(now, totals); 2]);
        if now - newer.0 >= SPAN {
            *older = std::mem::replace(newer, (now, totals));
        }
        let span = now - older.0;
        let change = |index: usize| totals[index].wrapping_sub(older.1[index]).cast_signed();
        (span >= SHORTEST_SPAN)
            .then(|| std::array::from_fn(|index| change(index) as f64 / span.as_secs_f64()))
    }

    pub fn forget_unasked(&mut self, now: Time) {
        self.0.retain(|_, [_, newer]| now - newer.0 < KEPT);
        self.0.shrink_to_fit();
    }
}

/// What RabbitMQ puts in a `*_details` field.
pub fn details(rate: f64) -> Value {
    json!({"rate": (rate * 10.0).round() / 10.0 + 0.0})
}

/// Each total under its name, beside its `*_details`.
pub fn with_details(names: &[&str], totals: &[u64], rates: Option<&[f64]>) -> Value {
    let mut object = json!({});
    for (index, (name, total)) in names.iter().zip(totals).enumerate() {
        object[name] = json!(total);
        if let Some(rates) = rates {
            object[format!("{name}_details")] = details(rates[index]);
        }
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time(0) + Duration::from_secs(seconds)
    }

    #[test]
    fn a_rate_follows_the_last_seconds_however_often_it_is_asked_for() {
        let mut rates = Rates::default();
        assert_eq!(rates.observe((), at(0), [100, 50]), None);
        assert_eq!(rates.observe((), at(1), [110, 40]), Some([10.0, -10.0]));
        assert_eq!(rates.observe((), at(2), [120, 30]), Some([10.0, -10.0]));
        assert_eq!(rates.observe((), at(2), [120, 30]), Some([10.0, -10.0]));
        assert_eq!(rates.observe((), at(4), [120, 30]), Some([0.0, 0.0]));
        assert_eq!(rates.observe((), at(64), [240, 30]), Some([2.0, 0.0]));
    }

    #[test]
    fn what_nobody_asks_for_takes_no_memory() {
        let mut rates = Rates::default();
        (0..1000).for_each(|key| _ = rates.observe(key, at(0), [1]));
        rates.forget_unasked(at(0) + KEPT);
        assert_eq!(rates.0.capacity(), 0);
    }
}
