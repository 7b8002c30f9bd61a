//! The closing report as text.

use warrenmq::latency::{percentile_table, plain_table};

use super::Report;
use super::tables::{COMPARISON_TEXT_COLUMNS, comparison, latency_rows};

pub fn for_terminal(report: &Report) -> String {
    let mut parts = Vec::new();
    let latencies: Vec<_> = (report.series.iter())
        .flat_map(|series| {
            let rows = latency_rows(report, series).into_iter();
            rows.map(|(name, summary)| (format!("{}, {name}", series.scenario.name), summary))
        })
        .collect();
    if !latencies.is_empty() {
        parts.push(percentile_table("latency", &latencies));
    }
    let (header, rows) = comparison(report);
    parts.push(plain_table(&header, &rows, COMPARISON_TEXT_COLUMNS));
    let remarks = report.series.iter().flat_map(|series| report.remarks(series));
    parts.push(remarks.chain([report.verdict()]).collect::<Vec<_>>().join("\n"));
    format!("\n{}", parts.join("\n\n"))
}
