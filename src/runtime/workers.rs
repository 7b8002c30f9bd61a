//! The threads that run a shard's disk jobs. Each starts when it is first needed.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use rustix::thread::CpuSet;

use super::mesh::Mesh;
use super::reactor::Errand;
use crate::base::ShardId;
use crate::store::Job;

const RETRY_PAUSE: Duration = Duration::from_millis(200);
const FAILURES_PER_REPORT: u32 = 50;

pub struct Workers {
    shard: ShardId,
    mesh: Arc<Mesh>,
    /// All that the process may use. A thread would otherwise inherit its shard's single CPU.
    cpus: CpuSet,
    senders: [Option<Sender<Job>>; 4],
}

impl Workers {
    pub fn new(shard: ShardId, mesh: Arc<Mesh>, cpus: CpuSet) -> Self {
        Self { shard, mesh, cpus, senders: Default::default() }
    }

    pub fn start(&mut self, job: Job) {
        let worker = job.worker();
        let sender = self.senders[worker as usize].get_or_insert_with(|| {
            let (sender, jobs) = channel();
            let (shard, mesh, cpus) = (self.shard, Arc::clone(&self.mesh), self.cpus);
            let thread =
                std::thread::Builder::new().name(format!("{worker:?}-{}", shard.0).to_lowercase());
            thread
                .spawn(move || work(&jobs, shard, &mesh, &cpus))
                .expect("a thread for disk work can be started");
            sender
        });
        sender.send(job).expect("a worker lives as long as its sender");
    }
}

fn work(jobs: &Receiver<Job>, shard: ShardId, mesh: &Mesh, cpus: &CpuSet) {
    if let Err(error) = rustix::thread::sched_setaffinity(None, cpus) {
        tracing::warn!(%error, "disk work stays on its shard's CPU");
    }
    for mut job in jobs {
        let mut failures = 0;
        while retry(job.run(), &mut failures).is_none() {}
        mesh.send_errand(shard, Errand::Job(job));
    }
}

/// After a failure, reports it now and then, and pauses before the next try.
pub fn retry<T>(result: io::Result<T>, failures: &mut u32) -> Option<T> {
    match result {
        Ok(value) => {
            if std::mem::take(failures) > 0 {
                tracing::info!("the disk works again");
            }
            Some(value)
        }
        Err(error) => {
            if failures.is_multiple_of(FAILURES_PER_REPORT) {
                tracing::error!(%error, "a disk operation failed, and is retried until it works");
            }
            *failures += 1;
            std::thread::sleep(RETRY_PAUSE);
            None
        }
    }
}
