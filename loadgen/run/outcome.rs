//! What a run found. The JSON report is these types as they stand.

use serde::{Serialize, Serializer};
use warrenmq::latency::{Histogram, Percentiles};

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Measured(Box<Measurement>),
    /// The broker refused to set the workload up, for this reason.
    Unsupported(String),
    Failed(String),
}

impl Outcome {
    pub fn measurement(&self) -> Option<&Measurement> {
        match self {
            Self::Measured(measurement) => Some(measurement),
            _ => None,
        }
    }

    /// Whether it was measured and no message was mishandled.
    pub fn is_clean(&self) -> bool {
        self.measurement().is_some_and(|measurement| measurement.faults == Faults::default())
    }
}

/// Rates and latencies cover the measured `seconds`; counts cover the whole run.
#[derive(Debug, Default, Serialize)]
pub struct Measurement {
    pub seconds: f64,
    pub per_second: Rates,
    /// How fast a standing backlog went in.
    pub filled_per_second: Option<f64>,
    pub published: u64,
    pub delivered: u64,
    pub nacked: u64,
    pub returned: u64,
    pub times_blocked: u64,
    pub faults: Faults,
    pub delivery_latency: Option<Latency>,
    pub confirm_latency: Option<Latency>,
    /// Seconds since the first publish, and the rates up to then from the sample before.
    pub timeline: Vec<(f64, Rates)>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Rates {
    pub published: f64,
    pub confirmed: f64,
    pub delivered: f64,
    pub churned: f64,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Faults {
    pub lost: u64,
    pub duplicated: u64,
    pub reordered: u64,
    pub damaged: u64,
    /// Arrived in the wrong queue, or was never sent.
    pub unexpected: u64,
}

#[derive(Debug)]
pub struct Latency(pub Histogram);

impl Latency {
    pub fn percentiles(&self) -> Percentiles {
        Percentiles::from(&self.0)
    }
}

impl Serialize for Latency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.percentiles().serialize(serializer)
    }
}
