//! How latencies are spread, as bars in a terminal.

use super::{Histogram, format_nanos, plain_table};

const BAR_CELLS: usize = 14;
const FIRST_BOUND_NANOS: u64 = 1_000;

/// Histograms side by side, with a row for each step of 1, 2, 5, 10 … µs from the fastest value to
/// the slowest. Empty ones are left out, and there is no chart if all are.
pub fn distribution_chart(histograms: &[(String, Histogram)]) -> Option<String> {
    let shown: Vec<_> = histograms.iter().filter(|(_, histogram)| !histogram.is_empty()).collect();
    let first = shown.iter().map(|(_, histogram)| step_of(histogram.min())).min()?;
    let last = shown.iter().map(|(_, histogram)| step_of(histogram.max())).max()?;

    let mut header = vec!["up to".to_owned()];
    let mut rows: Vec<_> =
        (first..=last).map(|step| vec![format!("{:>7}", format_nanos(bound(step)))]).collect();
    for (name, histogram) in shown {
        let mut counts = vec![0; rows.len()];
        for value in histogram.iter_recorded() {
            counts[step_of(value.value_iterated_to()) - first] += value.count_at_value();
        }
        let tallest = *counts.iter().max()?;
        header.push(name.clone());
        for (row, count) in rows.iter_mut().zip(counts) {
            row.push(bar(count, tallest, histogram.len()));
        }
    }
    Some(plain_table(&header, &rows, header.len()))
}

fn bound(step: usize) -> u64 {
    (FIRST_BOUND_NANOS * [1, 2, 5][step % 3]).saturating_mul(10u64.saturating_pow(step as u32 / 3))
}

fn step_of(nanos: u64) -> usize {
    (0..).take_while(|&step| bound(step) < nanos).count()
}

/// Even one value in millions leaves a mark, since the tail is what people look for.
fn bar(count: u64, tallest: u64, total: u64) -> String {
    if count == 0 {
        return String::new();
    }
    let eighths = (count as f64 / tallest as f64 * (BAR_CELLS * 8) as f64).ceil() as usize;
    let tip = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    let percent = count as f64 / total as f64 * 100.0;
    let share = if percent < 0.1 { "<0.1".to_owned() } else { format!("{percent:.1}") };
    format!("{share:>5}% {}{tip}", "█".repeat(eighths / 8))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::latency::new_histogram;

    #[test]
    fn shows_the_bulk_the_gaps_and_a_single_outlier() {
        let mut busy = new_histogram();
        for (nanos, count) in [(15_000, 8_000), (40_000, 2_000), (150_000, 1)] {
            busy.saturating_record_n(nanos, count);
        }
        let idle = ("idle".to_owned(), new_histogram());
        let chart = distribution_chart(&[("busy".into(), busy), idle.clone()]).unwrap();
        let expected = [
            "up to    busy",
            "20.0 µs   80.0% ██████████████",
            "50.0 µs   20.0% ███▌",
            " 100 µs",
            " 200 µs   <0.1% ▏",
        ];
        assert_eq!(chart, expected.join("\n"));
        assert_eq!(distribution_chart(&[idle]), None);
    }
}
