//! Percentile tables, and the durations and counts in them, as a terminal shows them.

use super::Percentiles;
use crate::base::align;

/// Three significant digits and a unit, such as `41.7 µs`.
pub fn format_nanos(nanos: u64) -> String {
    let (value, unit) = match nanos {
        ..1_000 => return format!("{nanos} ns"),
        1_000..999_500 => (nanos as f64 / 1e3, "µs"),
        999_500..999_500_000 => (nanos as f64 / 1e6, "ms"),
        _ => (nanos as f64 / 1e9, "s"),
    };
    let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
    format!("{value:.decimals$} {unit}")
}

/// With commas between thousands.
pub fn format_count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// A header over rows whose first `text_columns` cells are words and the rest figures.
pub fn plain_table(header: &[String], rows: &[Vec<String>], text_columns: usize) -> String {
    let cells: Vec<_> = header.iter().chain(rows.iter().flatten()).collect();
    let to_right: Vec<_> = (0..header.len()).map(|column| column >= text_columns).collect();
    align(&cells, &to_right)
}

/// One row for each named summary, under a first column headed `title`.
pub fn percentile_table(title: &str, rows: &[(String, Percentiles)]) -> String {
    let (header, rows) = percentile_cells(title, rows);
    plain_table(&header, &rows, 1)
}

/// The header and rows of [`percentile_table`].
pub fn percentile_cells(
    title: &str,
    rows: &[(String, Percentiles)],
) -> (Vec<String>, Vec<Vec<String>>) {
    let header: Vec<String> =
        [title, "count"].into_iter().chain(Percentiles::LABELS).map(String::from).collect();
    let cells = |(name, summary): &(String, Percentiles)| {
        let figure = |nanos| if summary.count == 0 { "-".into() } else { format_nanos(nanos) };
        let lead = [name.clone(), format_count(summary.count)];
        lead.into_iter().chain(summary.columns().map(figure)).collect()
    };
    (header, rows.iter().map(cells).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_three_digits_across_the_units() {
        let nanos = [999, 1_000, 9_996, 41_749, 999_499, 999_500, 2_500_000_000];
        let expected = ["999 ns", "1.00 µs", "10.0 µs", "41.7 µs", "999 µs", "1.00 ms", "2.50 s"];
        assert_eq!(nanos.map(format_nanos), expected);
    }

    #[test]
    fn the_table_shows_dashes_where_nothing_was_recorded() {
        let busy = Percentiles { count: 12_345, p99_nanos: 2_000, ..Percentiles::default() };
        let rows = [("busy".into(), busy), ("idle".into(), Percentiles::default())];
        let table = percentile_table("latency", &rows);
        let lines: Vec<&str> = table.lines().collect();
        assert!(lines[1].contains("12,345") && lines[1].contains("2.00 µs"), "{table}");
        assert_eq!(lines[2].matches('-').count(), 8, "{table}");
    }
}
