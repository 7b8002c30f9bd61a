//! Moves a run through its phases, times them, and notices when nothing moves.

use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use warrenmq::latency::format_count;

use super::progress::Progress;
use super::shared::{Count, Phase, Sample, Tally};
use super::{Rates, Run};

const TICK: Duration = Duration::from_millis(10);
/// A refused message may still reach some queues, so after one only silence shows the end.
const SILENCE_AFTER_REFUSALS: Duration = Duration::from_secs(1);

pub struct Timing {
    pub seconds: f64,
    pub per_second: Rates,
    pub filled_per_second: Option<f64>,
    pub timeline: Vec<(f64, Rates)>,
}

pub struct Conductor<'a> {
    run: &'a Run<'a>,
    progress: Progress<'a>,
}

impl<'a> Conductor<'a> {
    pub fn new(run: &'a Run<'a>) -> Self {
        Self { run, progress: Progress::new(run) }
    }

    pub fn conduct(mut self) -> Result<Timing> {
        let (shared, workload) = (&self.run.shared, self.run.workload);
        let threads = workload.threads as u64;
        self.wait(|_, now| now.totals[Count::ConnectedWorkers] == threads)?;
        self.progress.start_timeline();
        shared.progressed_nanos.store(shared.now_nanos(), SeqCst);
        let filled_per_second = self.fill()?;

        let start = shared.sample();
        shared.started_nanos.store(start.nanos, SeqCst);
        shared.enter(Phase::Running);
        let (from, until) = match workload.count {
            Some(count) => {
                let total = workload.standing_backlog() + count;
                self.wait(|_, now| now.totals[Count::Published] == total)?;
                (start, self.drain()?)
            }
            None => {
                let from = self.wait_for(workload.warmup(), start)?;
                let until = self.wait_for(workload.duration, from)?;
                self.drain()?;
                (from, until)
            }
        };
        Ok(Timing {
            seconds: until.seconds_since(&from),
            per_second: until.rates_since(&from),
            filled_per_second,
            timeline: self.progress.into_timeline(),
        })
    }

    /// Returns the rate at which the standing backlog went in, if there is one.
    fn fill(&mut self) -> Result<Option<f64>> {
        let backlog = self.run.workload.standing_backlog();
        if backlog == 0 {
            return Ok(None);
        }
        let start = self.run.shared.sample();
        self.run.shared.enter(Phase::Filling);
        self.wait(|this, now| {
            now.totals[Count::Published] == backlog && this.is_all_confirmed(&now.totals)
        })?;
        Ok(Some(self.last_progress().rates_since(&start).published))
    }

    /// Waits for what was published. What does not come, though the broker took it, is left for
    /// the audit to report as lost.
    fn drain(&mut self) -> Result<Sample> {
        let workload = self.run.workload;
        self.run.shared.enter(Phase::Draining);
        self.wait(|this, now| {
            let totals = &now.totals;
            let has_all = workload.consumers == 0
                || (totals.short_of(Count::Delivered, workload.copies()) == 0
                    && (totals.refused() == 0 || this.silence(now) > SILENCE_AFTER_REFUSALS));
            let is_hopeless = this.has_stalled(now) && this.run.shared.news().blocked.is_none();
            totals[Count::FinishedWorkers] == workload.threads as u64
                && this.is_all_confirmed(totals)
                && (has_all || is_hopeless)
        })?;
        Ok(self.last_progress())
    }

    fn wait_for(&mut self, time: Duration, from: Sample) -> Result<Sample> {
        self.wait(|_, now| now.nanos >= from.nanos + time.as_nanos() as u64)
    }

    fn wait(&mut self, is_done: impl Fn(&Self, &Sample) -> bool) -> Result<Sample> {
        loop {
            self.run.check_interrupt()?;
            ensure!(self.run.shared.phase() != Phase::Stopping, "a connection failed");
            let now = self.run.shared.sample();
            if is_done(self, &now) {
                return Ok(now);
            }
            if self.has_stalled(&now) {
                return Err(self.describe_stall(&now.totals));
            }
            self.progress.observe(now);
            sleep(TICK);
        }
    }

    /// The totals, with the time at which they last changed rather than that of the latest tick.
    fn last_progress(&self) -> Sample {
        let shared = &self.run.shared;
        Sample { totals: shared.totals(), nanos: shared.progressed_nanos.load(SeqCst) }
    }

    fn is_all_confirmed(&self, totals: &Tally) -> bool {
        !self.run.workload.is_confirmed() || totals.unconfirmed() == 0
    }

    fn silence(&self, now: &Sample) -> Duration {
        Duration::from_nanos(now.nanos.saturating_sub(self.last_progress().nanos))
    }

    /// Connecting and churning are left out, as each of their requests has its own timeout.
    fn has_stalled(&self, now: &Sample) -> bool {
        let workload = self.run.workload;
        let pause = workload.rate.map(|rate| Duration::from_secs(1) / rate).unwrap_or_default();
        let patience =
            self.run.broker.timeout + workload.holding_time().unwrap_or_default() + pause;
        workload.publishers > 0
            && self.run.shared.phase() != Phase::Connecting
            && self.silence(now) > patience
    }

    fn describe_stall(&self, totals: &Tally) -> anyhow::Error {
        let timeout = humantime::format_duration(self.run.broker.timeout);
        let cause = match &self.run.shared.news().blocked {
            Some(reason) => format!("the broker blocked publishing for {timeout} ({reason})"),
            None => format!("the broker made no progress for {timeout}"),
        };
        let [published, delivered] =
            [Count::Published, Count::Delivered].map(|it| format_count(totals[it]));
        anyhow!("{cause}, with {published} published and {delivered} delivered")
    }
}
