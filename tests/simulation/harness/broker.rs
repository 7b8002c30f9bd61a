//! Real shards and control, driven as the runtime drives them, with all between them delayed.
//!
//! A shard takes a turn only when something has reached it or its own timeout has come, so a
//! missing wake-up shows as a stall.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use warrenmq::base::{ShardId, Time};
use warrenmq::control::Control;
use warrenmq::mail::Batch;
use warrenmq::queue::{QueueReport, QueuesReport};
use warrenmq::session::{SessionLimits, Shortage};
use warrenmq::shard::{Foundation, Shard, ShardSettings};
use warrenmq::store::{Job, Worker};
use warrenmq::topology::{Command, TopologyLimits};

use super::pipe::{Clock, Pipe};
use super::{MemoryDisk, Socket};

pub const SALT: u64 = 0x5eed;
const RING_BATCHES: usize = 4;
const FULL_RING_PAUSE: Duration = Duration::from_millis(1);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

pub fn settings(count: usize, memory_bytes: usize, segment_bytes: u64) -> ShardSettings {
    let sessions = SessionLimits {
        connections: 1000,
        message_bytes: 1 << 20,
        unfinished_bytes_each: 16 << 20,
        unfinished_bytes: 64 << 20,
        credit_bytes: memory_bytes / 8,
    };
    let topology = TopologyLimits { queues: 1000, exchanges: 1000, bindings: 10_000 };
    ShardSettings { count, memory_bytes, segment_bytes, sessions, topology }
}

pub struct Broker {
    disk: Arc<MemoryDisk>,
    cores: Vec<Core>,
    control: Control,
    control_at: Time,
    /// By receiver, then by sender. Control comes after the shards.
    rings: Vec<Vec<Pipe<Batch>>>,
    pub sockets: Vec<Socket>,
    /// Whose disk work the crash cut short.
    pub struck: Option<String>,
}

struct Core {
    shard: Shard,
    wake_at: Time,
    workers: Vec<(Worker, Pipe<Job>)>,
    finished_jobs: Pipe<Job>,
}

#[derive(Clone, Copy)]
enum Event {
    Turn(usize),
    Job(usize, usize),
    Control,
}

impl Broker {
    pub fn start(
        disk: &Arc<MemoryDisk>,
        settings: ShardSettings,
        clock: &mut Clock,
    ) -> io::Result<Self> {
        let mut foundation = Foundation::read(disk.clone(), settings, SALT)?;
        let control = Control::new(foundation.store()?);
        let census = Arc::default();
        let open = |id| {
            let seed = std::array::from_fn(|_| clock.random.u8(..));
            let shard = foundation.open_shard(id, &census, seed, clock.now)?;
            let (workers, finished_jobs) = Default::default();
            Ok(Core { shard, wake_at: clock.now, workers, finished_jobs })
        };
        let nodes = 0..=settings.count;
        Ok(Self {
            disk: Arc::clone(disk),
            cores: ShardId::all(settings.count).map(open).collect::<io::Result<_>>()?,
            control,
            control_at: Time::NEVER,
            rings: nodes
                .clone()
                .map(|_| nodes.clone().map(|_| Pipe::default()).collect())
                .collect(),
            sockets: Vec::new(),
            struck: None,
        })
    }

    /// Returns the place of the new socket among `sockets`.
    pub fn connect(&mut self, clock: &mut Clock) -> usize {
        let index = clock.random.usize(..self.cores.len());
        let shard = self.interrupt(index, clock.now);
        let socket = Socket::accept(index, shard);
        self.sockets.push(socket);
        self.sockets.len() - 1
    }

    /// Whether all that the socket's connection ever sent has had its effect.
    pub fn has_forgotten(&self, socket: usize) -> bool {
        let Socket { shard, key, is_closed, .. } = self.sockets[socket];
        is_closed && !self.cores[shard].shard.sessions.connection_keys().contains(&key)
    }

    /// As the management API would.
    pub fn execute(&mut self, command: Command, now: Time) {
        self.control.execute(command, None);
        self.control_at = now;
    }

    pub fn set_disk_alarm(&mut self, alarm: bool, now: Time) {
        for index in 0..self.cores.len() {
            let (sessions, mut around) = self.interrupt(index, now).sessions();
            sessions.set_shortage(Shortage::Disk, alarm, &mut around);
        }
    }

    /// Tells one more shard to stop, and returns whether there was one.
    pub fn stop_next_shard(&mut self, now: Time) -> bool {
        let running = self.cores.iter().position(|core| !core.shard.is_stopping());
        running.map(|index| self.interrupt(index, now).stop()).is_some()
    }

    pub fn has_stopped(&self) -> bool {
        self.cores.iter().all(|core| core.shard.has_stopped())
    }

    /// Ends the process. What it had written to sockets still arrives.
    pub fn exit(&mut self) {
        if self.has_stopped() {
            // A failure loses only changes that nobody was told of.
            drop(self.control.sync());
        }
        for socket in &mut self.sockets {
            socket.finish_write(&mut self.cores[socket.shard].shard, Time::NEVER);
        }
    }

    fn interrupt(&mut self, index: usize, now: Time) -> &mut Shard {
        let core = &mut self.cores[index];
        core.wake_at = now;
        core.shard.begin_turn(now);
        &mut core.shard
    }

    /// Whether no letter, job or byte is on its way. Timers may still be set.
    pub fn is_calm(&self) -> bool {
        let is_idle = |core: &Core| {
            core.finished_jobs.count() == 0
                && core.workers.iter().all(|(_, jobs)| jobs.count() == 0)
        };
        self.cores.iter().all(is_idle)
            && self.control_at == Time::NEVER
            && self.rings.iter().flatten().all(|ring| ring.count() == 0)
            && self.sockets.iter().all(Socket::is_calm)
    }

    pub fn reports(&self) -> impl Iterator<Item = QueuesReport> {
        self.cores.iter().map(|core| core.shard.queues.report())
    }

    pub fn report_queue(&self, name: &str) -> Option<QueueReport> {
        let address = self.control.topology().vhost("/")?.queue(name.as_bytes())?.address;
        self.cores[address.shard.index()].shard.queues.report_queue(address.id)
    }

    fn next_event(&self) -> (Time, Event) {
        let mail_due = |node: usize| self.rings[node].iter().map(Pipe::due).min().unwrap();
        let mut next = (self.control_at.min(mail_due(self.cores.len())), Event::Control);
        let mut consider = |at, event| next = if at < next.0 { (at, event) } else { next };
        for (index, core) in self.cores.iter().enumerate() {
            consider(
                core.wake_at.min(mail_due(index)).min(core.finished_jobs.due()),
                Event::Turn(index),
            );
            for (worker, (_, jobs)) in core.workers.iter().enumerate() {
                consider(jobs.due(), Event::Job(index, worker));
            }
        }
        self.sockets.iter().for_each(|socket| consider(socket.due(), Event::Turn(socket.shard)));
        next
    }

    /// Does the next thing that is due by `deadline`. If there is none, that time has come.
    pub fn step(&mut self, deadline: Time, clock: &mut Clock) -> bool {
        let (at, event) = self.next_event();
        clock.now = clock.now.max(at.min(deadline));
        if at > deadline {
            return false;
        }
        clock.now = clock.now + Duration::from_micros(clock.random.u64(1..20));
        match event {
            Event::Turn(index) => self.turn(index, clock),
            Event::Job(index, worker) => self.run_job(index, worker, clock),
            Event::Control => self.run_control(clock),
        }
        true
    }

    fn turn(&mut self, index: usize, clock: &mut Clock) {
        let (Core { shard, wake_at, workers, finished_jobs }, now) =
            (&mut self.cores[index], clock.now);
        let mut sockets: Vec<_> = (self.sockets.iter_mut())
            .filter(|socket| socket.shard == index && !socket.is_closed)
            .map(|socket| (socket.due() <= now, socket))
            .collect();
        shard.begin_turn(now);
        sockets.iter_mut().for_each(|(_, socket)| socket.complete(shard, now));
        receive(&mut self.rings[index], now, |from, batch| shard.handle_batch(from, batch));
        while let Some(job) = finished_jobs.pop(now) {
            shard.handle_job(job);
        }
        while let Some(check) = shard.sessions.poll_password_check() {
            let (sessions, mut around) = shard.sessions();
            let is_right = check.credentials.password == b"guest";
            sessions.handle_password_verdict(check.connection, is_right, &mut around);
        }
        shard.settle();

        loop {
            let ready = shard.sessions.poll_ready();
            let next = sockets.iter_mut().find(|(is_touched, socket)| {
                !socket.is_closed && ready.map_or(*is_touched, |key| key == socket.key)
            });
            let Some((is_touched, socket)) = next else { break };
            *is_touched = false;
            socket.drive(shard, clock);
        }
        let is_stuck =
            shard.dispatch(|to, batch| send(&mut self.rings[to.index()][index], batch, clock));
        while let Some(job) = shard.poll_job() {
            let worker = workers.iter().position(|(worker, _)| *worker == job.worker());
            let worker = worker.unwrap_or_else(|| {
                workers.push((job.worker(), Pipe::default()));
                workers.len() - 1
            });
            workers[worker].1.push(job, clock);
        }
        shard.end_turn(now);
        let retry_at = if is_stuck { now + FULL_RING_PAUSE } else { Time::NEVER };
        *wake_at = shard.poll_timeout().max(now).min(retry_at);
    }

    fn run_job(&mut self, index: usize, worker: usize, clock: &mut Clock) {
        let Core { workers, finished_jobs, .. } = &mut self.cores[index];
        let (worker, jobs) = &mut workers[worker];
        let mut job = jobs.pop(clock.now).unwrap();
        match job.run() {
            _ if self.disk.has_crashed() => self.struck = Some(format!("{worker:?}")),
            Ok(()) => finished_jobs.push(job, clock),
            Err(error) => jobs.put_back(job, retry_time(&error, clock)),
        }
    }

    fn run_control(&mut self, clock: &mut Clock) {
        let (control, me) = (&mut self.control, self.cores.len());
        receive(&mut self.rings[me], clock.now, |from, batch| control.handle_batch(from, batch));
        self.control_at = match control.advance() {
            _ if self.disk.has_crashed() => return self.struck = Some("Control".into()),
            Ok(true) => clock.later(),
            Ok(false) => Time::NEVER,
            Err(error) => retry_time(&error, clock),
        };
        if control.post.dispatch(|to, batch| send(&mut self.rings[to.index()][me], batch, clock)) {
            self.control_at = self.control_at.min(clock.now + FULL_RING_PAUSE);
        }
    }
}

fn retry_time(error: &io::Error, clock: &Clock) -> Time {
    assert_eq!(error.kind(), io::ErrorKind::StorageFull, "a job would fail for ever: {error}");
    clock.now + RETRY_PAUSE
}

fn send(ring: &mut Pipe<Batch>, batch: &mut Batch, clock: &mut Clock) -> bool {
    (ring.count() < RING_BATCHES).then(|| ring.push(std::mem::take(batch), clock)).is_some()
}

fn receive(rings: &mut [Pipe<Batch>], now: Time, mut read: impl FnMut(ShardId, &mut Batch)) {
    for (from, ring) in (0..).map(ShardId).zip(rings) {
        while let Some(mut batch) = ring.pop(now) {
            read(from, &mut batch);
        }
    }
}
