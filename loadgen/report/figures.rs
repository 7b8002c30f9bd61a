//! The few figures by which a workload compares brokers. The tables and the chart show the same.

use warrenmq::latency::{Percentiles, format_count, format_nanos};

use super::Series;
use crate::run::{Latency, Measurement, Outcome, Rates};
use crate::workload::Workload;

#[derive(Clone, Copy)]
pub enum Figure {
    Throughput,
    Fill,
    Churn,
    /// A percentile of latency, with its name.
    Latency(&'static str, fn(Percentiles) -> u64),
}

impl Figure {
    /// The first is the headline: latency at a fixed rate, and otherwise the rate.
    pub fn of(workload: &Workload) -> Vec<Self> {
        let mut figures = match workload.rate {
            Some(_) => vec![
                Self::Latency("p50", |summary| summary.p50_nanos),
                Self::Latency("p99", |summary| summary.p99_nanos),
                Self::Latency("p99.9", |summary| summary.p999_nanos),
            ],
            None => vec![Self::Throughput],
        };
        if workload.count == Some(0) {
            figures.insert(0, Self::Fill);
        }
        if !workload.churn.is_empty() && workload.churn_rate.is_none() && workload.publishers > 0 {
            figures.push(Self::Churn);
        }
        figures
    }

    pub fn unit(self, workload: &Workload) -> &'static str {
        match self {
            Self::Throughput if workload.publishers == 0 => "cycles/s",
            Self::Throughput if workload.count == Some(0) => "msg/s out",
            Self::Throughput if workload.consumers == 0 => "msg/s in",
            Self::Throughput if workload.reply.is_some() => "replies/s",
            Self::Throughput if workload.copies() > 1 => "deliveries/s",
            Self::Throughput => "msg/s",
            Self::Fill => "msg/s in",
            Self::Churn => "cycles/s",
            Self::Latency(name, _) => name,
        }
    }

    pub fn is_lower_better(self) -> bool {
        matches!(self, Self::Latency(..))
    }

    fn value(self, workload: &Workload, measurement: &Measurement) -> Option<f64> {
        match self {
            Self::Throughput => Some(throughput(workload, &measurement.per_second)),
            Self::Fill => measurement.filled_per_second,
            Self::Churn => Some(measurement.per_second.churned),
            Self::Latency(_, pick) => (measurement.delivery_latency.as_ref())
                .or(measurement.confirm_latency.as_ref())
                .map(Latency::percentiles)
                .map(|summary| pick(summary) as f64),
        }
    }

    fn format(self, value: f64) -> String {
        let format = if self.is_lower_better() { format_nanos } else { format_count };
        format(value.round() as u64)
    }
}

/// The rate of the last step that the workload takes a message through.
pub fn throughput(workload: &Workload, rates: &Rates) -> f64 {
    match (workload.publishers, workload.consumers) {
        (0, _) => rates.churned,
        (_, 0) if workload.is_confirmed() => rates.confirmed,
        (_, 0) => rates.published,
        _ => rates.delivered,
    }
}

/// One figure of one broker.
pub struct Cell {
    /// None for a run that gave no figure, or none to be trusted.
    pub value: Option<f64>,
    pub text: String,
    /// How many times better it is than the last broker's figure.
    pub ratio: Option<String>,
}

impl Series {
    pub(super) fn cells(&self, figure: Figure) -> Vec<Cell> {
        let value = |outcome: &Outcome| {
            let measurement = outcome.measurement().filter(|_| outcome.is_clean())?;
            figure.value(&self.scenario.workload, measurement)
        };
        let baseline = self.outcomes.last().and_then(value);
        let cell = |(broker, outcome): (usize, &Outcome)| {
            let value = value(outcome);
            let text = match (value, outcome) {
                (Some(value), _) => figure.format(value),
                (None, Outcome::Unsupported(_)) => "not supported".to_owned(),
                (None, _) if outcome.is_clean() => "no samples".to_owned(),
                (None, _) => "failed".to_owned(),
            };
            let compared = value.zip(baseline).filter(|_| broker + 1 < self.outcomes.len());
            let ratio = compared
                .map(|(own, last)| if figure.is_lower_better() { last / own } else { own / last })
                .filter(|ratio| ratio.is_finite());
            Cell { value, text, ratio: ratio.map(format_ratio) }
        };
        self.outcomes.iter().enumerate().map(cell).collect()
    }
}

fn format_ratio(ratio: f64) -> String {
    let decimals = usize::from(ratio < 9.95) + usize::from(ratio < 0.995);
    format!("{ratio:.decimals$}×")
}

/// Of repeated runs, the one that went wrong, or else the median by the headline figure.
pub fn representative(workload: &Workload, mut runs: Vec<Outcome>) -> Outcome {
    let headline = Figure::of(workload)[0];
    let value = |run: &Outcome| headline.value(workload, run.measurement()?);
    runs.sort_by(|a, b| value(a).unwrap_or_default().total_cmp(&value(b).unwrap_or_default()));
    let chosen = runs.iter().position(|run| !run.is_clean()).unwrap_or(runs.len() / 2);
    runs.swap_remove(chosen)
}
