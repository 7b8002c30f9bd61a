//! The line that a run prints each second, and the finer timeline that it keeps for plots.

use warrenmq::latency::{format_count, format_nanos};

use super::shared::{Count, Phase, Sample};
use super::{Rates, Run};

const LINE_INTERVAL_NANOS: u64 = 1_000_000_000;
const TIMELINE_INTERVAL_NANOS: u64 = 250_000_000;

pub struct Progress<'a> {
    run: &'a Run<'a>,
    start: Sample,
    last_line: Sample,
    last_point: Sample,
    timeline: Vec<(f64, Rates)>,
}

impl<'a> Progress<'a> {
    pub fn new(run: &'a Run<'a>) -> Self {
        let start = run.shared.sample();
        Self { run, start, last_line: start, last_point: start, timeline: Vec::new() }
    }

    /// Forgets the time spent connecting.
    pub fn start_timeline(&mut self) {
        *self = Self::new(self.run);
    }

    pub fn into_timeline(self) -> Vec<(f64, Rates)> {
        self.timeline
    }

    pub fn observe(&mut self, now: Sample) {
        let has_crossed = |last: &Sample, interval| {
            (now.nanos - self.start.nanos) / interval > (last.nanos - self.start.nanos) / interval
        };
        if has_crossed(&self.last_point, TIMELINE_INTERVAL_NANOS) {
            self.timeline.push((now.seconds_since(&self.start), now.rates_since(&self.last_point)));
            self.last_point = now;
        }
        if has_crossed(&self.last_line, LINE_INTERVAL_NANOS) {
            eprintln!("{}", self.line(&now));
            self.last_line = now;
        }
    }

    fn line(&self, now: &Sample) -> String {
        let (workload, totals) = (self.run.workload, &now.totals);
        let mut line = format!("{:5.0} s", now.seconds_since(&self.start));
        match self.run.shared.phase() {
            Phase::Connecting => return line + "  connecting",
            Phase::Filling => line += "  filling ",
            Phase::Running => line += "  running ",
            Phase::Draining | Phase::Stopping => line += "  draining",
        }
        let rates = now.rates_since(&self.last_line);
        let is_delivered = workload.publishers > 0 && workload.consumers > 0;
        for (name, rate, applies) in [
            ("published", rates.published, workload.publishers > 0),
            ("confirmed", rates.confirmed, workload.is_confirmed()),
            ("delivered", rates.delivered, is_delivered),
            ("churned", rates.churned, !workload.churn.is_empty()),
        ] {
            if applies {
                line += &format!("  {name} {:>10}/s", format_count(rate.round() as u64));
            }
        }
        let mut news = self.run.shared.news();
        if news.slowest_nanos > 0 {
            line +=
                &format!("  slowest {:>7}", format_nanos(std::mem::take(&mut news.slowest_nanos)));
        }
        let faults = totals[Count::Duplicated] + totals[Count::Reordered] + totals[Count::Damaged];
        for (name, count) in [("refused", totals.refused()), ("FAULTS", faults)] {
            if count > 0 {
                line += &format!("  {name} {}", format_count(count));
            }
        }
        if let Some(reason) = &news.blocked {
            line += &format!("  blocked by the broker: {reason}");
        }
        line
    }
}
