//! Line plots of one workload: throughput over time, and latency by percentile.

use warrenmq::latency::format_nanos;

use super::figures::throughput;
use super::markup::{colour_class, drawing, rule, text};
use super::{Distribution, Series};

const WIDTH: f64 = 430.0;
const HEIGHT: f64 = 220.0;
const LEFT: f64 = 58.0;
const RIGHT: f64 = WIDTH - 26.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 26.0;
/// The percentile axis counts nines, so that the tail gets most of it.
const NINES: [&str; 5] = ["0%", "90%", "99%", "99.9%", "99.99%"];
const POINTS_PER_NINE: u32 = 25;

struct Curve {
    class: String,
    points: Vec<(f64, f64)>,
}

/// Two or more ticks in ascending order, each with its label. The outer ones bound the axis.
struct Axis(Vec<(f64, String)>);

impl Axis {
    /// From zero to at least `largest`, in at most five round steps.
    fn linear(largest: f64, label: impl Fn(f64) -> String) -> Self {
        let least_step = (largest / 5.0).max(1.0);
        let magnitude = 10f64.powf(least_step.log10().floor());
        let mut round_steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * magnitude);
        let step = round_steps.find(|&step| step >= least_step).unwrap_or(10.0 * magnitude);
        let ticks = (0..=(largest / step).ceil().max(1.0) as u32).map(|n| f64::from(n) * step);
        Self(ticks.map(|value| (value, label(value))).collect())
    }

    /// Where `value` lies, when the axis is drawn from `start` to `end`.
    fn place(&self, value: f64, start: f64, end: f64) -> f64 {
        let (low, high) = (self.0[0].0, self.0[self.0.len() - 1].0);
        start + (value - low) / (high - low) * (end - start)
    }
}

pub fn throughput_plot(series: &Series) -> Option<String> {
    let workload = &series.scenario.workload;
    let curves: Vec<Curve> = (series.measurements())
        .map(|(broker, measurement)| {
            let samples = measurement.timeline.iter();
            let points = samples.map(|(seconds, rates)| (*seconds, throughput(workload, rates)));
            Curve { class: colour_class(broker), points: points.collect() }
        })
        .filter(|curve| curve.points.len() > 1)
        .collect();
    let seconds = points(&curves).map(|point| point.0).reduce(f64::max)?;
    let rate = points(&curves).map(|point| point.1).reduce(f64::max)?;
    let across = Axis::linear(seconds, |seconds| format!("{seconds} s"));
    let up = Axis::linear(rate, |rate| match rate {
        1e6.. => format!("{} M", rate / 1e6),
        1e3.. => format!("{} k", rate / 1e3),
        _ => rate.to_string(),
    });
    Some(plot("Throughput over time", &across, &up, &curves))
}

pub fn percentile_plot(series: &Series) -> Option<String> {
    let curve = |Distribution { broker, event, latency }| {
        let point = |step| {
            let nines = f64::from(step) / f64::from(POINTS_PER_NINE);
            let nanos = latency.0.value_at_quantile(1.0 - 10f64.powf(-nines));
            (nines, (nanos.max(1) as f64).log10())
        };
        let points = (0..=POINTS_PER_NINE * (NINES.len() as u32 - 1)).map(point).collect();
        Curve { class: format!("{} {event}", colour_class(broker)), points }
    };
    let curves: Vec<Curve> = series.distributions().map(curve).collect();
    let lowest = points(&curves).map(|point| point.1 as u32).min()?;
    let highest = points(&curves).map(|point| point.1 as u32).max()? + 1;
    let across =
        Axis((0..).zip(NINES).map(|(nines, label)| (nines.into(), label.into())).collect());
    let decade = |power: u32| (power.into(), format_nanos(10u64.pow(power)));
    let up = Axis((lowest..=highest).map(decade).collect());
    Some(plot("Latency by percentile", &across, &up, &curves))
}

fn points(curves: &[Curve]) -> impl Iterator<Item = &(f64, f64)> {
    curves.iter().flat_map(|curve| &curve.points)
}

fn plot(title: &str, across: &Axis, up: &Axis, curves: &[Curve]) -> String {
    let (x, y) = (|value| across.place(value, LEFT, RIGHT), |value| up.place(value, BOTTOM, TOP));
    let mut content = String::new();
    for (value, label) in &up.0 {
        content += &rule((LEFT, y(*value)), (RIGHT, y(*value)));
        content += &text(LEFT - 6.0, y(*value) + 4.0, "faint end", label);
    }
    for (value, label) in &across.0 {
        content += &rule((x(*value), BOTTOM), (x(*value), BOTTOM + 4.0));
        content += &text(x(*value), BOTTOM + 18.0, "faint middle", label);
    }
    for Curve { class, points } in curves {
        let place = |&(across, up): &(f64, f64)| format!("{:.1},{:.1} ", x(across), y(up));
        let points: String = points.iter().map(place).collect();
        content += &format!(r#"<polyline class="curve {class}" points="{points}"/>"#);
    }
    drawing(WIDTH, HEIGHT, title, &content)
}
