//! Latency histograms, and the forms in which the broker and the load generator show them.
//!
//! Times are in nanoseconds.

mod chart;
mod hgrm;
mod percentiles;
mod recorder;
mod text;

pub use chart::distribution_chart;
pub use hgrm::to_hgrm;
pub use percentiles::Percentiles;
pub use recorder::{Histograms, Recorder};
pub use text::{format_count, format_nanos, percentile_cells, percentile_table, plain_table};

pub type Histogram = hdrhistogram::Histogram<u64>;

const RESOLUTION_NANOS: u64 = 32;
const LONGEST_NANOS: u64 = 3_600_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 2;

/// Holds up to an hour, to within 1% or 32 ns, in 31 KiB that never grow.
///
/// Record with `saturating_record`, which counts anything longer as an hour.
pub fn new_histogram() -> Histogram {
    Histogram::new_with_bounds(RESOLUTION_NANOS, LONGEST_NANOS, SIGNIFICANT_DIGITS)
        .expect("the bounds are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_under_32_kib_whatever_is_recorded() {
        let mut histogram = new_histogram();
        histogram.saturating_record(0);
        histogram.saturating_record(u64::MAX);
        assert_eq!(histogram.len(), 2);
        assert!(histogram.equivalent(histogram.max(), LONGEST_NANOS));
        assert!(histogram.distinct_values() * size_of::<u64>() < 32 << 10);
    }
}
