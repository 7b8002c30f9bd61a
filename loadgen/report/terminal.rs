//! The closing tables, as cells that the HTML report also uses, and as text.

use warrenmq::latency::{Percentiles, percentile_table, plain_table};

use super::figures::{Cell, Figure};
use super::{Distribution, Report, Series};

/// The leading columns of the comparison, which hold words.
pub const COMPARISON_TEXT_COLUMNS: usize = 2;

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

/// The header and rows of the table that has a column for each broker.
pub fn comparison(report: &Report) -> (Vec<String>, Vec<Vec<String>>) {
    let labels = report.brokers.iter().map(|broker| broker.label.as_str());
    let header = ["workload", "figure"].into_iter().chain(labels).map(String::from).collect();
    let mut rows = Vec::new();
    for series in &report.series {
        let scenario = &series.scenario;
        for figure in Figure::of(&scenario.workload) {
            let lead = [scenario.name, figure.unit(&scenario.workload)].map(String::from);
            let cells =
                series.cells(figure).into_iter().map(|Cell { text, ratio, .. }| match ratio {
                    Some(ratio) => format!("({ratio}) {text}"),
                    None => text,
                });
            rows.push(lead.into_iter().chain(cells).collect());
        }
    }
    (header, rows)
}

pub fn latency_rows(report: &Report, series: &Series) -> Vec<(String, Percentiles)> {
    let row = |Distribution { broker, event, latency }| {
        let name = match report.brokers.len() {
            1 => event.to_owned(),
            _ => format!("{event}, {}", report.brokers[broker].label),
        };
        (name, latency.percentiles())
    };
    series.distributions().map(row).collect()
}
