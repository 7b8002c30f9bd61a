//! The summary of a histogram that tables and JSON show.

use serde::Serialize;

use super::Histogram;

/// All zero for an empty histogram.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Percentiles {
    pub count: u64,
    pub min_nanos: u64,
    pub mean_nanos: u64,
    pub p50_nanos: u64,
    pub p90_nanos: u64,
    pub p99_nanos: u64,
    pub p999_nanos: u64,
    pub p9999_nanos: u64,
    pub max_nanos: u64,
}

impl Percentiles {
    /// The names of the values of [`Self::columns`].
    pub const LABELS: [&str; 8] = ["min", "mean", "p50", "p90", "p99", "p99.9", "p99.99", "max"];

    pub fn columns(&self) -> [u64; 8] {
        [
            self.min_nanos,
            self.mean_nanos,
            self.p50_nanos,
            self.p90_nanos,
            self.p99_nanos,
            self.p999_nanos,
            self.p9999_nanos,
            self.max_nanos,
        ]
    }
}

impl From<&Histogram> for Percentiles {
    fn from(histogram: &Histogram) -> Self {
        if histogram.is_empty() {
            return Self::default();
        }
        Self {
            count: histogram.len(),
            min_nanos: histogram.min(),
            mean_nanos: histogram.mean().round() as u64,
            p50_nanos: histogram.value_at_quantile(0.5),
            p90_nanos: histogram.value_at_quantile(0.9),
            p99_nanos: histogram.value_at_quantile(0.99),
            p999_nanos: histogram.value_at_quantile(0.999),
            p9999_nanos: histogram.value_at_quantile(0.9999),
            max_nanos: histogram.value_at_quantile(1.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::latency::new_histogram;

    #[test]
    fn is_within_one_percent_of_a_known_distribution() {
        let mut histogram = new_histogram();
        (1..=10_000).for_each(|step| histogram.saturating_record(step * 10_000));
        let summary = Percentiles::from(&histogram);
        let steps = [1, 5_000, 5_000, 9_000, 9_900, 9_990, 9_999, 10_000];
        for (found, step) in summary.columns().into_iter().zip(steps) {
            assert!(found.abs_diff(step * 10_000) <= step * 100, "{found} at step {step}");
        }
        assert_eq!(summary.count, 10_000);
    }

    #[test]
    fn is_zero_when_nothing_was_recorded() {
        assert_eq!(Percentiles::from(&new_histogram()).columns(), [0; 8]);
    }
}
