//! HdrHistogram's percentile distribution format, which its plotting tools read.

use super::Histogram;

const NANOS_PER_MILLI: f64 = 1e6;
const TICKS_PER_HALF_DISTANCE: u32 = 5;

/// The text of a `.hgrm` file. Its values are milliseconds, as those tools assume.
pub fn to_hgrm(histogram: &Histogram) -> String {
    let mut text = String::from("       Value     Percentile TotalCount 1/(1-Percentile)\n\n");
    let mut total = 0;
    for step in histogram.iter_quantiles(TICKS_PER_HALF_DISTANCE) {
        total += step.count_since_last_iteration();
        let millis = step.value_iterated_to() as f64 / NANOS_PER_MILLI;
        let quantile = step.quantile_iterated_to();
        text += &format!("{millis:12.6} {quantile:14.12} {total:10}");
        if quantile < 1.0 {
            text += &format!(" {:14.2}", 1.0 / (1.0 - quantile));
        }
        text.push('\n');
    }
    let [mean, deviation, max] = [histogram.mean(), histogram.stdev(), histogram.max() as f64]
        .map(|nanos| nanos / NANOS_PER_MILLI);
    text += &format!("#[Mean    = {mean:12.6}, StdDeviation   = {deviation:12.6}]\n");
    text + &format!("#[Max     = {max:12.6}, Total count    = {total:12}]\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::latency::new_histogram;

    #[test]
    fn rows_rise_to_the_largest_value_and_the_whole_count() {
        let mut histogram = new_histogram();
        (1..=1000).for_each(|millis| histogram.saturating_record(millis * 1_000_000));
        let text = to_hgrm(&histogram);
        let rows: Vec<Vec<f64>> = (text.lines().skip(2).filter(|line| !line.starts_with('#')))
            .map(|line| line.split_whitespace().map(|cell| cell.parse().unwrap()).collect())
            .collect();
        assert!(rows.is_sorted_by_key(|row| (row[0], row[1], row[2])));
        let median = rows.iter().find(|row| row[1] == 0.5).unwrap();
        assert!((median[0] - 500.0).abs() < 5.0 && median[3] == 2.0, "{median:?}");
        let last = rows.last().unwrap();
        assert!((last[0] - 1000.0).abs() < 10.0 && last[1..] == [1.0, 1000.0], "{last:?}");
    }
}
