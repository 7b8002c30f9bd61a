//! One seed's story: several lives of a broker on one disk, each with its own work and its own end.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use std::time::Duration;

use warrenmq::shard::ShardSettings;

use crate::harness::{self, Broker, Clock, DiskCounters, MemoryDisk, Sabotage};
use crate::layout::{FILTERING, QUEUES};
use crate::model::Model;
use crate::process::{Outcome, Process};
use crate::{checks, rot};

/// After this long without traffic the broker has given back all the disk that it will.
const IDLE_TIME: Duration = Duration::from_secs(6);
/// Longer than the broker waits to try a checkpoint again.
const NEXT_CHECKPOINT_TIME: Duration = Duration::from_millis(300);

/// How often each thing worth testing happened.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Coverage(pub BTreeMap<String, u64>);

impl Coverage {
    pub fn add(&mut self, what: &str, times: u64) {
        *self.0.entry(what.to_owned()).or_default() += times;
    }
}

pub struct Run {
    disk: Arc<MemoryDisk>,
    clock: Clock,
    model: Model,
    settings: ShardSettings,
    is_set_up: bool,
    trace: DefaultHasher,
    coverage: Coverage,
}

impl Run {
    /// Returns what was covered, and a hash of all that the clients heard and when.
    pub fn play(seed: u64, sabotage: Sabotage) -> (Coverage, u64) {
        let mut clock = Clock::new(seed);
        let random = &mut clock.random;
        let (memory_bytes, segment_bytes) = (1 << random.u8(14..21), 1 << random.u8(13..18));
        let mut run = Self {
            disk: MemoryDisk::new(sabotage),
            settings: harness::settings(random.usize(1..5), memory_bytes, segment_bytes),
            clock,
            model: Model::default(),
            is_set_up: false,
            trace: DefaultHasher::new(),
            coverage: Coverage::default(),
        };
        // Without crashes the model can be exact, so some runs have none.
        let (may_crash, may_rot) = (run.clock.random.u8(..4) > 0, run.clock.random.u8(..4) == 0);
        for _ in 0..run.clock.random.u8(2..7) {
            run.live(may_crash, may_rot, |process, settings| {
                busy_life(process, settings, may_crash)
            });
        }
        run.live(false, false, last_life);
        run.count();
        (run.coverage, run.trace.finish())
    }

    fn live(
        &mut self,
        may_crash: bool,
        may_rot: bool,
        life: impl FnOnce(&mut Process, &ShardSettings) -> Outcome,
    ) {
        let (broker, is_full) = self.start(may_crash);
        let Self { disk, clock, model, trace, .. } = self;
        let mut process =
            Process { broker, clients: Vec::new(), disk, clock, model, trace, are_eager: false };
        let outcome = process.set_up(!self.is_set_up).and_then(|()| {
            self.is_set_up = true;
            if is_full {
                self.coverage.add("starts on a full disk", 1);
                process.work(150)?;
                process.disk.set_full(false);
                process.wait(NEXT_CHECKPOINT_TIME)?;
            }
            life(&mut process, &self.settings)
        });
        let broker = process.exit();
        broker
            .reports()
            .for_each(|it| self.coverage.add("damaged records", it.durable.damaged_records));
        let was_clean = outcome.is_ok() && broker.has_stopped();
        if let Some(struck) = broker.struck {
            self.coverage.add(&format!("crashes in {struck}"), 1);
        }
        // A start on a full disk cannot mend the copy that was damaged before it.
        if self.end(was_clean) && may_rot && !is_full {
            for kind in rot::flip_bytes(&self.disk, &mut self.clock.random, &mut self.model) {
                self.coverage.add(&format!("flips in {kind}"), 1);
            }
        }
    }

    /// Also returns whether the disk is full.
    fn start(&mut self, may_crash: bool) -> (Broker, bool) {
        let mut is_full = self.is_set_up && self.clock.random.u8(..5) == 0;
        self.disk.set_full(is_full);
        loop {
            let random = &mut self.clock.random;
            let reshards = !is_full && random.u8(..3) == 0;
            if reshards {
                self.settings.count = random.usize(1..5);
            }
            self.disk.crash_after((may_crash && random.u8(..3) == 0).then(|| random.u64(1..150)));
            match Broker::start(&self.disk, self.settings, &mut self.clock) {
                _ if self.disk.has_crashed() => {}
                Ok(broker) => return (broker, is_full),
                Err(error) => panic!("unrecoverable: {error}"),
            }
            self.coverage
                .add(if reshards { "crashes in resharding" } else { "crashes in recovery" }, 1);
            self.end(false);
            is_full = false;
        }
    }

    /// Returns whether the power went too, so that the cache holds nothing that the disk does not.
    fn end(&mut self, was_clean: bool) -> bool {
        self.disk.crash_after(None);
        self.disk.set_full(false);
        self.model.note_restart(was_clean);
        if !was_clean {
            QUEUES.into_iter().for_each(|queue| self.model.note_blinded(queue));
        }
        let loses_power = self.clock.random.u8(..3) > 0;
        if loses_power {
            self.disk.cut_power(&mut self.clock.random);
        }
        let how = [["kills", "power cuts"], ["clean stops"; 2]];
        self.coverage.add(how[usize::from(was_clean)][usize::from(loses_power)], 1);
        self.clock.now = self.clock.now + Duration::from_millis(self.clock.random.u64(..200));
        loses_power
    }

    fn count(&mut self) {
        let DiskCounters {
            operations,
            refusals,
            segments,
            spill_segments,
            reused_segments,
            compactions,
            loads,
            links,
        } = self.disk.counters();
        let copies = || self.model.copies.values();
        let dead_letters = copies().filter(|copy| copy.sightings[1].first.is_some());
        for (what, times) in [
            ("disk operations", operations),
            ("writes to a full disk", refusals),
            ("segments", segments),
            ("spill segments", spill_segments),
            ("reused segments", reused_segments),
            ("compactions", compactions),
            ("segment reads", loads),
            ("links", links),
            ("messages", self.model.messages.len() as u64),
            ("dead letters", dead_letters.count() as u64),
            ("nacks", copies().filter(|copy| copy.is_refused).count() as u64),
        ] {
            self.coverage.add(what, times);
        }
        for (_, why) in copies().filter_map(|copy| copy.gone) {
            self.coverage.add(why, 1);
        }
    }
}

/// It ends in a crash, at a disk operation or between two, or else in a clean stop.
fn busy_life(process: &mut Process, settings: &ShardSettings, may_crash: bool) -> Outcome {
    let random = &mut process.clock.random.fork();
    let crashes = may_crash && random.u8(..4) > 0;
    process.disk.crash_after(None);
    for stretches_left in (0..random.u8(1..5)).rev() {
        if crashes && stretches_left == 0 {
            process.disk.crash_after(Some(random.u64(1..200)));
        }
        match random.u8(..12) {
            0 => process.drain()?,
            1 => process.let_consumers_finish()?,
            2 => process.catch_up()?,
            3 => {
                process.dismiss_clients()?;
                process.settle(IDLE_TIME)?;
                checks::disk_use_is_bounded(process.disk, &process.broker, settings);
            }
            4 => {
                process.broker.set_disk_alarm(random.bool(), process.clock.now);
                process.disk.set_full(random.u8(..4) > 0);
                process.work(random.usize(..150))?;
                process.disk.set_full(false);
                process.broker.set_disk_alarm(false, process.clock.now);
            }
            _ => {}
        }
        process.work(random.usize(..200))?;
    }
    if crashes && random.bool() { Ok(()) } else { process.stop() }
}

fn last_life(process: &mut Process, settings: &ShardSettings) -> Outcome {
    process.drain()?;
    // The keys that it remembers are all that is left.
    process.visit(|channel, model| channel.delete_exchange(FILTERING, model));
    process.settle(IDLE_TIME)?;
    checks::nothing_is_left(&process.broker);
    checks::disk_use_is_bounded(process.disk, &process.broker, settings);
    process.stop()
}
