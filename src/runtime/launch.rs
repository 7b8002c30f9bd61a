//! Starting the threads of the shards and of control, and stopping them.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use glommio::{LocalExecutorBuilder, Placement};
use rustix::process::{Resource, getrlimit};
use rustix::thread::CpuSet;

use super::control_thread::{self, ControlErrand};
use super::mesh::Mesh;
use super::reactor::Reactor;
use super::{Broker, Clock, Listener, Verifier};
use crate::base::ShardId;
use crate::config::host;
use crate::control::{Control, StoredTopology};
use crate::shard::Shard;

/// glommio refuses to start below this.
const LEAST_MEMLOCK_BYTES: u64 = 512 << 10;

/// Recovers a shard, on the thread that will run it.
pub type ShardOpener = dyn Fn(ShardId, &Clock) -> io::Result<Shard> + Send + Sync;

pub struct Running {
    pub broker: Arc<Broker>,
    shards: Vec<JoinHandle<()>>,
    control: JoinHandle<()>,
}

/// Returns once every shard is serving.
pub fn launch(
    topology: StoredTopology,
    open: Arc<ShardOpener>,
    listeners: Vec<Listener>,
    most_sockets: usize,
) -> Result<Running> {
    check_host()?;
    let (shards, allowed) = (topology.shards, host::allowed_cpus()?);
    let mut cpus = CpuSet::new();
    allowed.iter().for_each(|cpu| cpus.set(*cpu));
    let mesh = Arc::new(Mesh::new(shards)?);
    let broker = Arc::new(Broker {
        clock: Clock::start(),
        verifier: Verifier::start()?,
        mesh: Arc::clone(&mesh),
        listeners,
        sockets: (0..shards).map(|_| 0.into()).collect(),
        most_sockets,
        cpus,
        // Spinning would take time from another shard, or from a cgroup's quota.
        spins: shards <= allowed.len() && host::default_shards() == allowed.len(),
    });

    let (started, outcomes) = mpsc::channel();
    let spawn = |(shard, cpu): (ShardId, &usize)| {
        let (broker, open, started, cpu) =
            (Arc::clone(&broker), Arc::clone(&open), started.clone(), *cpu);
        std::thread::Builder::new().name(format!("shard-{}", shard.0)).spawn(move || {
            if let Err(error) = run_shard(shard, cpu, broker, &*open, || drop(started.send(Ok(()))))
            {
                drop(started.send(Err(error.context(format!("cannot start shard {}", shard.0)))));
            }
        })
    };
    let threads =
        ShardId::all(shards).zip(allowed.iter().cycle()).map(spawn).collect::<io::Result<_>>()?;
    outcomes.iter().take(shards).collect::<Result<()>>()?;
    let control = std::thread::Builder::new()
        .name("control".into())
        .spawn(move || control_thread::run(Control::new(topology), &mesh))?;
    Ok(Running { broker, shards: threads, control })
}

fn check_host() -> Result<()> {
    let memlock = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX);
    ensure!(
        memlock >= LEAST_MEMLOCK_BYTES,
        "the memlock limit is {} KiB, and io_uring needs about 1 MiB per shard: raise it with `ulimit -l`, or LimitMEMLOCK in the systemd unit",
        memlock >> 10
    );
    let probe: io::Result<io_uring::IoUring> =
        io_uring::IoUring::builder().setup_single_issuer().setup_coop_taskrun().build(1);
    probe.map(drop).context(
        "io_uring is unavailable: it takes Linux 6.1 or later, kernel.io_uring_disabled=0, and in a container \
         a seccomp profile that allows it. `warrenmq doctor` tells more",
    )
}

fn run_shard(
    id: ShardId,
    cpu: usize,
    broker: Arc<Broker>,
    open: &ShardOpener,
    on_start: impl FnOnce(),
) -> Result<()> {
    const MEMLOCK_ADVICE: &str = "cannot set up io_uring; if memory is the cause, raise the memlock limit to 1 MiB per shard";
    // The task never yields, so the executor needs neither I/O memory nor a preemption timer.
    let builder = LocalExecutorBuilder::new(Placement::Fixed(cpu)).io_memory(0).ring_depth(8);
    let builder = builder.preempt_timer(Duration::from_secs(24 * 3600));
    let executor = builder.make().map_err(|error| anyhow!("{error}")).context(MEMLOCK_ADVICE)?;
    let shard = open(id, &broker.clock)?;
    executor.run(async {
        let reactor = Reactor::new(id, broker, shard, cpu).context(MEMLOCK_ADVICE)?;
        on_start();
        reactor.run();
        Ok(())
    })
}

impl Running {
    /// Returns once everything is on disk.
    pub fn stop(self) {
        for listener in &self.broker.listeners {
            // From now on connections are refused, not left waiting. It cannot fail on a listener.
            let _ = rustix::net::shutdown(&listener.socket, rustix::net::Shutdown::Read);
        }
        for shard in ShardId::all(self.broker.shards()) {
            self.broker.with_shard(shard, |shard, _| shard.stop());
        }
        self.shards.into_iter().for_each(|thread| thread.join().expect("a panic ends the process"));
        self.broker.mesh.send_control_errand(ControlErrand::Stop);
        self.control.join().expect("a panic ends the process");
    }
}
