//! The results of all runs, for the terminal and as files.

mod chart;
mod figures;
mod files;
mod html;
mod markup;
mod plot;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;

pub use figures::representative;
pub use files::Files;
use serde::Serialize;
pub use terminal::for_terminal;
use warrenmq::latency::format_count;

use crate::client::Broker;
use crate::run::{Faults, Latency, Measurement, Outcome};
use crate::workload::Scenario;

#[derive(Default, Serialize)]
pub struct Report {
    brokers: Vec<Contender>,
    #[serde(rename = "workloads")]
    pub series: Vec<Series>,
}

#[derive(Serialize)]
struct Contender {
    label: String,
    address: String,
    product: String,
}

/// One scenario on every broker.
#[derive(Serialize)]
pub struct Series {
    #[serde(flatten)]
    pub scenario: Scenario,
    /// In the order of the brokers.
    pub outcomes: Vec<Outcome>,
}

/// One histogram of one run.
struct Distribution<'a> {
    broker: usize,
    /// What the time from publishing ends with: `delivery` or `confirm`.
    event: &'static str,
    latency: &'a Latency,
}

impl Report {
    pub fn add_broker(&mut self, broker: &Broker, product: &str) {
        let (label, address) = (broker.label.clone(), broker.address.clone());
        self.brokers.push(Contender { label, address, product: product.to_owned() });
    }

    /// A missing feature is no failure, unless it left nothing to measure.
    pub fn passed(&self) -> bool {
        let outcomes = || self.series.iter().flat_map(|series| &series.outcomes);
        outcomes().any(Outcome::is_clean)
            && outcomes().all(|it| it.is_clean() || matches!(it, Outcome::Unsupported(_)))
    }

    /// A sentence for each run of `series` that has more to say than its figures.
    fn remarks(&self, series: &Series) -> Vec<String> {
        let remark = |(broker, outcome): (&Contender, &Outcome)| {
            let text = match outcome {
                Outcome::Measured(measurement) => incidents(&series.scenario, measurement)?,
                Outcome::Unsupported(reason) => format!("not supported: {reason}"),
                Outcome::Failed(reason) => format!("FAILED: {reason}"),
            };
            Some(format!("{} on {}: {text}", series.scenario.name, broker.label))
        };
        self.brokers.iter().zip(&series.outcomes).filter_map(remark).collect()
    }

    /// What the checks found, over all runs.
    fn verdict(&self) -> String {
        let measured = self.series.iter().flat_map(Series::measurements);
        let checked: u64 = measured.map(|(_, measurement)| measurement.delivered).sum();
        match (self.passed(), checked) {
            (false, _) => "Not every run passed.".to_owned(),
            (true, 0) => "No message was consumed, so none was checked.".to_owned(),
            (true, _) => format!(
                "Checked {} deliveries: none lost, duplicated, reordered or damaged.",
                format_count(checked)
            ),
        }
    }
}

impl Series {
    /// The runs that were measured, each with the index of its broker.
    fn measurements(&self) -> impl Iterator<Item = (usize, &Measurement)> {
        let outcomes = self.outcomes.iter().enumerate();
        outcomes.filter_map(|(broker, outcome)| Some((broker, outcome.measurement()?)))
    }

    fn distributions(&self) -> impl Iterator<Item = Distribution<'_>> {
        self.measurements().flat_map(|(broker, measurement)| {
            [("delivery", &measurement.delivery_latency), ("confirm", &measurement.confirm_latency)]
                .into_iter()
                .filter_map(move |(event, latency)| {
                    Some(Distribution { broker, event, latency: latency.as_ref()? })
                })
        })
    }
}

fn incidents(scenario: &Scenario, measurement: &Measurement) -> Option<String> {
    /// A fixed rate counts as kept if this share of it was reached.
    const KEPT_SHARE: f64 = 0.95;
    let Faults { lost, duplicated, reordered, damaged, unexpected } = measurement.faults;
    let counts = [
        (lost, "LOST"),
        (duplicated, "DUPLICATED"),
        (reordered, "REORDERED"),
        (damaged, "DAMAGED"),
        (unexpected, "UNEXPECTED"),
        (measurement.nacked, "nacked"),
        (measurement.returned, "returned"),
        (measurement.times_blocked, "connection.blocked received"),
    ];
    let mut parts: Vec<String> = (counts.iter().filter(|(count, _)| *count > 0))
        .map(|(count, what)| format!("{} {what}", format_count(*count)))
        .collect();
    let reached = measurement.per_second.published;
    if scenario.workload.rate.is_some_and(|rate| reached < f64::from(rate) * KEPT_SHARE) {
        parts.push(format!("fell behind the rate, at {} msg/s", format_count(reached as u64)));
    }
    (!parts.is_empty()).then(|| parts.join(", "))
}
