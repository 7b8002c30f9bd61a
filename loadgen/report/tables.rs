//! The closing tables as cells, for the terminal and the HTML report.

use warrenmq::latency::Percentiles;

use super::figures::{Cell, Figure};
use super::{Distribution, Report, Series};

/// The leading columns of the comparison, which hold words.
pub const COMPARISON_TEXT_COLUMNS: usize = 2;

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
