//! A broker with little memory, which fails its test by using more.
//!
//! It is told its budget, and its heap is watched. With `TEST_CGROUP=1`, which takes root and
//! cgroup v1, the kernel enforces the cap as well, and the broker has to find it by itself.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::Pid;
use tempfile::TempDir;

use super::{Broker, KIB, MIB, Options, count_from_environment};

pub struct Capped {
    broker: Broker,
    cap_bytes: usize,
    /// Ends the watch, which gives the largest heap seen.
    watch: Option<(Sender<()>, JoinHandle<usize>)>,
    _cgroup: Option<Cgroup>,
}

/// A broker with 128 MiB for each of [`Options::each`], one after the other.
pub fn capped_brokers() -> impl Iterator<Item = Capped> {
    Options::each().map(|options| Capped::start(options, 128 * MIB))
}

impl Capped {
    pub fn start(mut options: Options, cap_bytes: usize) -> Self {
        let cgroup =
            (count_from_environment("TEST_CGROUP", 0) == 1).then(|| Cgroup::new(cap_bytes));
        match &cgroup {
            Some(Cgroup(folder)) => {
                options.prelude = Some(format!("echo $$ >{}/cgroup.procs", folder.path().display()))
            }
            None => {
                let rest = options.config.take().unwrap_or_default();
                options.config = Some(format!("memory_limit = {}\n{rest}", cap_bytes / 5 * 3));
            }
        }
        let broker = options.start();
        let (pid, (end, ended)) = (broker.pid(), mpsc::channel());
        let watcher = thread::spawn(move || {
            let mut peak_bytes = heap_bytes(pid).unwrap_or(0);
            while ended.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
                peak_bytes = peak_bytes.max(heap_bytes(pid).unwrap_or(0));
            }
            peak_bytes
        });
        Self { broker, cap_bytes, watch: Some((end, watcher)), _cgroup: cgroup }
    }
}

/// `None` once the process has ended.
fn heap_bytes(pid: Pid) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.split_once("RssAnon:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<usize>().unwrap() * KIB)
}

impl Deref for Capped {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.broker
    }
}

impl DerefMut for Capped {
    fn deref_mut(&mut self) -> &mut Broker {
        &mut self.broker
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        let (end, watcher) = self.watch.take().unwrap();
        drop(end);
        let (peak, cap) = (watcher.join().unwrap() / MIB, self.cap_bytes / MIB);
        eprintln!("peak heap on {} shards: {peak} of {cap} MiB", self.options.shards);
        assert!(thread::panicking() || (1..cap).contains(&peak), "the heap reached {peak} MiB");
    }
}

/// Lies within this process's own, so that every limit on that still holds.
struct Cgroup(TempDir);

impl Cgroup {
    fn new(limit_bytes: usize) -> Self {
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = membership.lines().find_map(|line| line.split_once(":memory:/"));
        let parent = Path::new("/sys/fs/cgroup/memory").join(own.expect("cgroup v1").1);
        let mut builder = tempfile::Builder::new();
        let cgroup =
            Self(builder.prefix("warrenmq").disable_cleanup(true).tempdir_in(parent).unwrap());
        fs::write(cgroup.0.path().join("memory.limit_in_bytes"), limit_bytes.to_string()).unwrap();
        cgroup
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::remove_dir(self.0.path()).unwrap();
    }
}
