//! The loop of one shard's thread.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::broker::{Broker, ShardLoad};
use super::connections::{Arrival, Connections};
use super::spin::Spinner;
use super::uring::{Completion, Uring};
use super::workers::Workers;
use crate::base::{ConnectionKey, ShardId, Time};
use crate::session::PasswordCheck;
use crate::shard::Shard;
use crate::store::Job;

const ERRANDS_PER_TURN: usize = 64;
const FULL_RING_PAUSE: Duration = Duration::from_micros(100);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long dismissed clients have to say goodbye.
const DISMISSAL_TIME: Duration = Duration::from_millis(500);
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

type Call = Box<dyn FnOnce(&mut Shard, ShardLoad) + Send>;

/// What threads other than shards and control send to a shard.
pub enum Errand {
    Job(Job),
    Adopt(Box<Arrival>),
    PasswordVerdict(ConnectionKey, bool),
    Call(Call),
}

pub struct Reactor {
    me: ShardId,
    broker: Arc<Broker>,
    shard: Shard,
    connections: Connections,
    uring: Uring,
    spinner: Spinner,
    workers: Workers,
    load: ShardLoad,
    /// Listeners without an accept under way, and when to start one.
    idle_listeners: Vec<usize>,
    accept_at: Time,
    exit_at: Time,
}

impl Reactor {
    pub fn new(me: ShardId, broker: Arc<Broker>, shard: Shard, cpu: usize) -> io::Result<Self> {
        let doorbell = &broker.mesh.doorbells[me.index()];
        Ok(Self {
            me,
            shard,
            connections: Connections::default(),
            uring: Uring::new(doorbell.event.try_clone()?)?,
            spinner: Spinner::new(broker.spins),
            workers: Workers::new(me, Arc::clone(&broker.mesh), broker.cpus),
            load: ShardLoad { cpu, ..ShardLoad::default() },
            idle_listeners: (0..broker.listeners.len()).collect(),
            accept_at: Time(0),
            exit_at: Time::NEVER,
            broker,
        })
    }

    pub fn run(mut self) {
        let mut now = self.broker.clock.now();
        loop {
            let began = now;
            let is_mail_stuck = self.turn(&mut now);
            self.load.busy += now - began;
            if self.shard.has_stopped() {
                self.exit_at = self.exit_at.min(now + DISMISSAL_TIME);
                if !is_mail_stuck && self.connections.is_empty() || self.exit_at <= now {
                    return;
                }
            }
            let retry_at = if is_mail_stuck { now + FULL_RING_PAUSE } else { Time::NEVER };
            let deadline =
                self.shard.poll_timeout().min(retry_at).min(self.accept_at).min(self.exit_at);
            now = self.idle(now, deadline);
        }
    }

    /// Returns whether some mail found its ring full.
    fn turn(&mut self, now: &mut Time) -> bool {
        self.shard.begin_turn(*now);
        self.uring.submit();
        self.complete(*now);
        self.broker.mesh.receive(self.me, |from, batch| self.shard.handle_batch(from, batch));
        for _ in 0..ERRANDS_PER_TURN {
            let Some(errand) = self.broker.mesh.next_errand(self.me) else { break };
            self.run_errand(errand);
        }
        while let Some(check) = self.shard.sessions.poll_password_check() {
            self.check_password(check);
        }
        self.shard.settle();

        let closed = self.connections.flush(&mut self.shard, &mut self.uring);
        if closed > 0 {
            self.broker.sockets[self.me.index()].fetch_sub(closed, Relaxed);
        }
        self.start_accepts(*now);
        let is_mail_stuck = self.dispatch();
        while let Some(job) = self.shard.poll_job() {
            self.workers.start(job);
        }
        self.uring.submit();
        *now = self.broker.clock.now();
        self.shard.end_turn(*now);
        is_mail_stuck
    }

    fn complete(&mut self, now: Time) {
        let mut accepted = Vec::new();
        let (connections, shard) = (&mut self.connections, &mut self.shard);
        self.uring.complete(|completion| match completion {
            Completion::Received { connection, bytes, appetite } => {
                connections.handle_received(connection, bytes, appetite, shard)
            }
            Completion::NoBuffer { connection, appetite } => {
                connections.handle_no_buffer(connection, appetite)
            }
            Completion::Sent { connection, output, failed } => {
                connections.handle_sent(connection, output, failed, shard)
            }
            Completion::Accepted { listener, socket } => accepted.push((listener, socket)),
        });
        for (listener, socket) in accepted {
            self.handle_accepted(listener, socket, now);
        }
    }

    fn handle_accepted(&mut self, listener: usize, socket: io::Result<OwnedFd>, now: Time) {
        self.idle_listeners.push(listener);
        self.accept_at = Time(0);
        match socket {
            Ok(socket) => self.broker.admit(socket.into(), listener, self.me),
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // The listener has been shut down.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                self.idle_listeners.retain(|idle| *idle != listener);
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                self.accept_at = now + ACCEPT_PAUSE;
            }
        }
    }

    fn start_accepts(&mut self, now: Time) {
        if self.accept_at <= now {
            self.accept_at = Time::NEVER;
            for listener in self.idle_listeners.drain(..).filter(|_| !self.shard.is_stopping()) {
                self.uring.accept(listener, self.broker.listeners[listener].socket.as_fd());
            }
        }
    }

    fn run_errand(&mut self, errand: Errand) {
        match errand {
            Errand::Job(job) => self.shard.handle_job(job),
            Errand::Adopt(_) if self.shard.is_stopping() => {}
            Errand::Adopt(arrival) => self.connections.adopt(*arrival, &mut self.shard),
            Errand::PasswordVerdict(connection, is_right) => {
                let (sessions, mut around) = self.shard.sessions();
                sessions.handle_password_verdict(connection, is_right, &mut around);
            }
            Errand::Call(call) => call(&mut self.shard, self.load),
        }
    }

    fn check_password(
        &mut self,
        PasswordCheck { connection, source, credentials, hash }: PasswordCheck,
    ) {
        let (me, mesh) = (self.me, Arc::clone(&self.broker.mesh));
        let later =
            move |is_right| mesh.send_errand(me, Errand::PasswordVerdict(connection, is_right));
        if let Some(is_right) = self.broker.verifier.verify(source, credentials, hash, later) {
            self.run_errand(Errand::PasswordVerdict(connection, is_right));
        }
    }

    fn dispatch(&mut self) -> bool {
        self.shard.dispatch(|to, batch| {
            let bytes = batch.bytes() as u64;
            let sent = self.broker.mesh.send(self.me, to, batch);
            self.load.ring_batches += u64::from(sent);
            self.load.ring_bytes += if sent { bytes } else { 0 };
            sent
        })
    }

    /// Waits for work or for the deadline, and returns the time.
    fn idle(&mut self, now: Time, deadline: Time) -> Time {
        let (mesh, clock) = (&self.broker.mesh, &self.broker.clock);
        let mut has_work = || self.uring.has_work() || mesh.has_mail(self.me);
        if let Some(now) = self.spinner.spin(now, clock, |now| deadline <= now || has_work()) {
            return now;
        }
        let doorbell = &mesh.doorbells[self.me.index()];
        if doorbell.may_sleep(has_work) {
            self.uring.sleep((deadline - clock.now()).min(LONGEST_SLEEP));
        }
        doorbell.note_awake();
        clock.now()
    }
}
