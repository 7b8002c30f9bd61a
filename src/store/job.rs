//! The work that a store hands to other threads.

use std::io;
use std::time::Duration;

use super::checkpoint::Checkpointing;
use super::commit::Commit;
use super::load::{Load, Loaded};
use super::tidy::Tidy;
use super::{Log, Store};
use crate::base::Time;

/// Jobs for one worker must run, and come back, in order. Different workers are independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    Commit,
    Spill,
    Load,
    Upkeep,
}

pub struct Job {
    pub log: Log,
    task: Task,
}

pub enum Task {
    Commit(Commit),
    Load(Box<Load>),
    Checkpoint(Box<Checkpointing>),
    Tidy(Tidy),
}

pub enum Finished {
    Synced { took: Duration, bytes: usize },
    Load(Loaded),
    Other,
}

impl Job {
    pub fn worker(&self) -> Worker {
        match (&self.task, self.log) {
            (Task::Commit(_), Log::Durable) => Worker::Commit,
            (Task::Commit(_), Log::Spill) => Worker::Spill,
            (Task::Load(_), _) => Worker::Load,
            (Task::Checkpoint(_) | Task::Tidy(_), _) => Worker::Upkeep,
        }
    }

    /// Blocks on the disk. After an error, such as a full disk, call it again later.
    pub fn run(&mut self) -> io::Result<()> {
        match &mut self.task {
            Task::Commit(job) => job.run(),
            Task::Load(job) => job.run(),
            Task::Checkpoint(job) => job.run(),
            Task::Tidy(job) => job.run(),
        }
    }
}

impl Store {
    pub fn poll_job(&mut self, now: Time) -> Option<Job> {
        let log = self.directory.log;
        let has_settlements = !self.settlements.is_empty();
        let task = if !self.upkeep.is_recovering
            && self.appender.is_commit_due(now, log, has_settlements)
        {
            self.write_settlements();
            Task::Commit(self.appender.start_commit(&self.directory, now))
        } else if let Some(load) = self.loads.pop_front() {
            Task::Load(Box::new(load))
        } else {
            self.poll_upkeep(now)?
        };
        Some(Job { log, task })
    }

    /// Takes back a job that has run without error.
    pub fn handle_job(&mut self, job: Job, now: Time) -> Finished {
        match job.task {
            Task::Commit(commit) => {
                let finished =
                    Finished::Synced { took: now - commit.started_at, bytes: commit.bytes };
                self.appender.finish_commit(commit);
                if job.log == Log::Durable { finished } else { Finished::Other }
            }
            Task::Load(mut load) => {
                self.upkeep.loads_finished += 1;
                let vacancies = std::mem::take(&mut load.vacancies);
                let loaded = load.into_loaded();
                vacancies.into_iter().for_each(|sequences| self.purge(loaded.lane, sequences));
                self.damaged_records +=
                    loaded.entries.iter().filter(|entry| entry.damaged).count() as u64;
                Finished::Load(loaded)
            }
            Task::Checkpoint(job) => {
                self.finish_checkpoint(*job);
                Finished::Other
            }
            Task::Tidy(job) => {
                self.finish_tidy(job);
                Finished::Other
            }
        }
    }
}
