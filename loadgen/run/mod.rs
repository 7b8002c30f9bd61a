//! One workload against one broker: declare, load, audit, remove.
//!
//! Worker threads own the connections. The calling thread conducts: it moves the run through its
//! phases and samples the counters. Whatever ends a run, what it declared is removed.

mod churn;
mod conductor;
mod consumer;
mod ledger;
mod message;
mod names;
mod outcome;
mod parking;
mod progress;
mod publisher;
mod shared;
mod topology;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Result, ensure};
use warrenmq::latency::{Histogram, new_histogram};
use warrenmq::wire::ReplyCode;

use self::conductor::{Conductor, Timing};
use self::message::Messages;
use self::names::Names;
pub use self::outcome::{Faults, Latency, Measurement, Outcome, Rates};
use self::parking::{park, parked};
use self::shared::{Count, Phase, Shared};
use self::topology::Topology;
use self::worker::{Findings, Worker};
use crate::check::{Audit, Bodies, IdSet, audit};
use crate::client::{Broker, Connection, Refusal};
use crate::workload::Workload;

/// What every thread of a run reads.
struct Run<'a> {
    workload: &'a Workload,
    broker: &'a Broker,
    names: Names<'a>,
    bodies: Bodies,
    shared: Shared,
    interrupted: &'a AtomicBool,
}

impl Run<'_> {
    fn check_interrupt(&self) -> Result<()> {
        ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }

    /// The places where messages are checked: the publishers if they get replies, else the queues.
    fn inbox_count(&self) -> usize {
        if self.workload.reply.is_some() { self.workload.publishers } else { self.workload.queues }
    }

    /// Ends the run for all threads if one thread's `part` of it failed.
    fn stop_on_error<T>(&self, part: Result<T>) -> Result<T> {
        part.inspect_err(|_| self.shared.enter(Phase::Stopping))
    }
}

pub fn run(workload: &Workload, broker: &Broker, interrupted: &AtomicBool) -> Outcome {
    let (names, bodies) = (Names::new(workload), Bodies::new(workload));
    let run = Run { workload, broker, names, bodies, shared: Shared::new(), interrupted };
    let mut topology = Topology::new(&run);
    let measured = prepare(&run, &mut topology).and_then(|messages| measure(&run, &messages));
    let removed = topology.remove();
    match (measured, removed) {
        (Ok(measurement), Ok(left)) if measurement.faults.lost > 0 && left > parked(workload) => {
            Outcome::Failed(format!("the broker stopped delivering with {left} messages queued"))
        }
        (Ok(measurement), Ok(_)) => Outcome::Measured(Box::new(measurement)),
        (Ok(_), Err(error)) => Outcome::Failed(format!("{error:#}")),
        (Err(error), Ok(_)) => explain(&error, &run),
        (Err(error), Err(removal)) => Outcome::Failed(format!("{error:#}; {removal:#}")),
    }
}

fn prepare(run: &Run, topology: &mut Topology) -> Result<Messages> {
    run.check_interrupt()?;
    let mut connection = Connection::open(run.broker, 0)?;
    topology.declare(&mut connection)?;
    park(run, &mut connection)?;
    let messages = Messages::new(run, connection.frame_max());
    connection.close()?;
    Ok(messages)
}

/// A broker that refuses a declaration or a mode, before any message, lacks the feature.
fn explain(error: &anyhow::Error, run: &Run) -> Outcome {
    let codes =
        [ReplyCode::PreconditionFailed, ReplyCode::CommandInvalid, ReplyCode::NotImplemented];
    match error.downcast_ref::<Refusal>() {
        Some(Refusal { code, text, .. })
            if codes.iter().any(|lacking| *lacking as u16 == *code)
                && run.shared.totals()[Count::Published] == 0 =>
        {
            Outcome::Unsupported(format!("{code} {text}"))
        }
        _ => Outcome::Failed(format!("{error:#}")),
    }
}

fn measure(run: &Run, messages: &Messages) -> Result<Measurement> {
    thread::scope(|scope| {
        let work =
            |index| run.stop_on_error(Worker::new(run, messages, index).and_then(Worker::work));
        let workers: Vec<_> =
            (0..run.workload.threads).map(|index| scope.spawn(move || work(index))).collect();
        let churners: Vec<_> = (run.workload.churn.iter())
            .map(|&kind| scope.spawn(move || run.stop_on_error(churn::churn(run, kind))))
            .collect();
        let timing = Conductor::new(run).conduct();
        run.shared.enter(Phase::Stopping);
        // The threads' errors come first: the conductor's may only say that one of them failed.
        let findings = join_all(workers)?;
        join_all(churners)?;
        Ok(conclude(run, timing?, findings))
    })
}

fn join_all<T>(threads: Vec<thread::ScopedJoinHandle<Result<T>>>) -> Result<Vec<T>> {
    threads.into_iter().map(|thread| thread.join().expect("the thread did not panic")).collect()
}

fn conclude(run: &Run, timing: Timing, findings: Vec<Findings>) -> Measurement {
    let mut inboxes: Vec<IdSet> = (0..run.inbox_count()).map(|_| IdSet::default()).collect();
    let (mut sent, mut delivery, mut confirm) = (Vec::new(), new_histogram(), new_histogram());
    for worker in findings {
        for (inbox, own) in inboxes.iter_mut().zip(worker.ledger.inboxes) {
            if own.len() > 0 {
                *inbox = own;
            }
        }
        sent.extend(worker.sent);
        delivery += worker.ledger.delivery_latency;
        confirm += worker.ledger.confirm_latency;
    }
    let is_consumed = run.workload.consumers > 0;
    let Audit { lost, unexpected } =
        if is_consumed { audit(&sent, &inboxes) } else { Audit::default() };
    let totals = run.shared.totals();
    let recorded = |histogram: Histogram| (!histogram.is_empty()).then_some(Latency(histogram));
    Measurement {
        seconds: timing.seconds,
        per_second: timing.per_second,
        filled_per_second: timing.filled_per_second,
        published: totals[Count::Published],
        delivered: totals[Count::Delivered],
        nacked: totals[Count::Nacked],
        returned: totals[Count::Returned],
        times_blocked: totals[Count::Blocked],
        faults: Faults {
            lost,
            duplicated: totals[Count::Duplicated],
            reordered: totals[Count::Reordered],
            damaged: totals[Count::Damaged],
            unexpected,
        },
        delivery_latency: recorded(delivery),
        confirm_latency: recorded(confirm),
        timeline: timing.timeline,
    }
}
