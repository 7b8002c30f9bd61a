//! A thread's event loop over its share of the publishers and consumers.
//!
//! A turn gives each publisher one write and each socket that has data one read. The clock is read
//! once for each of those, and the run's totals once for the turn.

use std::io::ErrorKind;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::Result;
use mio::{Events, Interest, Poll, Token};

use super::Run;
use super::consumer::{Consumer, Duty};
use super::ledger::Ledger;
use super::message::Messages;
use super::publisher::{Allowance, Publisher};
use super::shared::{Count, Phase, Tally};
use crate::check::Sent;
use crate::client::{Connection, READ_BUFFER_BYTES};

/// It polls without sleeping for this long after any activity, because the time to wake a thread
/// would be counted as the broker's.
const SPIN_NANOS: u64 = 100_000;
/// Nor does it sleep when a publish is due within this, since a nap may overrun.
const DUE_SOON_NANOS: u64 = 2_000_000;
const NAP: Duration = Duration::from_millis(1);
const CHORE_INTERVAL_NANOS: u64 = 250_000_000;
const CLOSE_NANOS: u64 = 2_000_000_000;
const EVENTS_PER_TURN: usize = 1024;

enum Role<'a> {
    Publisher(Box<Publisher<'a>>),
    Consumer(Box<Consumer<'a>>),
}

struct Peer<'a> {
    connection: Connection,
    role: Role<'a>,
    is_readable: bool,
    /// The broker has shut its side, so no further event will come: read on until the end.
    has_hung_up: bool,
}

pub struct Findings {
    pub sent: Vec<Sent>,
    pub ledger: Ledger,
}

pub struct Worker<'a> {
    run: &'a Run<'a>,
    messages: &'a Messages,
    index: usize,
    poll: Poll,
    events: Events,
    buffer: Vec<u8>,
    /// Publishers come first. A peer's position is its token.
    peers: Vec<Peer<'a>>,
    publisher_count: usize,
    next_publisher: usize,
    readable: Vec<usize>,
    phase: Phase,
    ledger: Ledger,
    awake_until_nanos: u64,
    chores_at_nanos: u64,
}

impl<'a> Worker<'a> {
    pub fn new(run: &'a Run<'a>, messages: &'a Messages, index: usize) -> Result<Self> {
        Ok(Self {
            run,
            messages,
            index,
            poll: Poll::new()?,
            events: Events::with_capacity(EVENTS_PER_TURN),
            buffer: vec![0; READ_BUFFER_BYTES],
            peers: Vec::new(),
            publisher_count: 0,
            next_publisher: 0,
            readable: Vec::new(),
            phase: Phase::Connecting,
            ledger: Ledger::new(run),
            awake_until_nanos: 0,
            chores_at_nanos: 0,
        })
    }

    pub fn work(mut self) -> Result<Findings> {
        self.connect()?;
        self.run.shared.count(Count::ConnectedWorkers);
        while self.phase != Phase::Stopping {
            self.turn()?;
        }
        // The run's result stands whether or not the broker answers the goodbye.
        self.close().ok();
        let sent = self.peers.into_iter().filter_map(|peer| match peer.role {
            Role::Publisher(publisher) => Some(publisher.into_sent()),
            Role::Consumer(_) => None,
        });
        Ok(Findings { sent: sent.collect(), ledger: self.ledger })
    }

    fn connect(&mut self) -> Result<()> {
        let (run, messages, workload) = (self.run, self.messages, self.run.workload);
        let own = |count| (self.index..count).step_by(workload.threads);
        let publishers = own(workload.publishers)
            .map(|index| Role::Publisher(Box::new(Publisher::new(run, messages, index))));
        let consumers = own(workload.queues).flat_map(|queue| {
            let duties = (0..workload.consumers).flat_map(|_| Duty::all(run));
            duties.map(move |&duty| Role::Consumer(Box::new(Consumer::new(run, queue, duty))))
        });
        for role in
            publishers.chain(consumers).take_while(|_| run.shared.phase() != Phase::Stopping)
        {
            self.add_peer(role)?;
            // Opening thousands takes long enough for the first ones to need heartbeats.
            self.turn()?;
        }
        Ok(())
    }

    fn add_peer(&mut self, mut role: Role<'a>) -> Result<()> {
        let mut connection = Connection::open(self.run.broker, self.run.workload.heartbeat)?;
        match &mut role {
            Role::Publisher(publisher) => {
                publisher.prepare(&mut connection)?;
                self.publisher_count += 1;
            }
            Role::Consumer(_) if self.run.workload.standing_backlog() > 0 => {}
            Role::Consumer(consumer) => consumer.subscribe(&mut connection.out),
        }
        let (token, interest) = (self.peers.len(), Interest::READABLE | Interest::WRITABLE);
        self.poll.registry().register(connection.socket(), Token(token), interest)?;
        self.peers.push(Peer { connection, role, is_readable: true, has_hung_up: false });
        self.readable.push(token);
        Ok(())
    }

    fn turn(&mut self) -> Result<()> {
        self.follow_phase()?;
        let mut totals = self.run.shared.totals();
        if matches!(self.phase, Phase::Filling | Phase::Running) {
            self.publish(&mut totals)?;
        }
        self.await_events()?;
        let workload = self.run.workload;
        let backlog = workload.standing_backlog();
        let spares_backlog = backlog > 0
            && self.phase == Phase::Running
            && totals.short_of(Count::Taken, workload.copies()) <= backlog;
        self.receive(spares_backlog)?;

        let (tally, now_nanos) =
            (std::mem::take(&mut self.ledger.tally), self.run.shared.now_nanos());
        if tally != Tally::default() {
            self.run.shared.add(tally, now_nanos);
            self.stay_awake(now_nanos);
        }
        if now_nanos >= self.chores_at_nanos {
            self.do_chores(now_nanos)?;
        }
        Ok(())
    }

    fn stay_awake(&mut self, now_nanos: u64) {
        self.awake_until_nanos = now_nanos + SPIN_NANOS;
    }

    fn follow_phase(&mut self) -> Result<()> {
        let (run, phase) = (self.run, self.run.shared.phase());
        let previous = std::mem::replace(&mut self.phase, phase);
        let has_entered =
            |entered| previous < entered && entered <= phase && phase != Phase::Stopping;
        if has_entered(Phase::Running) {
            let warmup_nanos = run.workload.warmup().as_nanos() as u64;
            self.ledger.measured_from_nanos = run.shared.started_nanos.load(SeqCst) + warmup_nanos;
        }
        if has_entered(Phase::Running) && run.workload.standing_backlog() > 0 {
            for Peer { connection, role, .. } in &mut self.peers {
                if let Role::Consumer(consumer) = role {
                    consumer.subscribe(&mut connection.out);
                    connection.flush()?;
                }
            }
        }
        if has_entered(Phase::Draining) {
            run.shared.count(Count::FinishedWorkers);
        }
        Ok(())
    }

    fn publish(&mut self, totals: &mut Tally) -> Result<()> {
        let (shared, workload) = (&self.run.shared, self.run.workload);
        let room = match workload.consumers {
            0 => u64::MAX,
            _ => (workload.standing_backlog() + workload.in_flight())
                .saturating_sub(totals.short_of(Count::Delivered, workload.copies())),
        };
        let started_nanos =
            (self.phase == Phase::Running).then(|| shared.started_nanos.load(SeqCst));
        let mut allowance = Allowance { now_nanos: shared.now_nanos(), room, started_nanos };
        // When room is short, whoever went without is first next time.
        for _ in 0..self.publisher_count {
            if allowance.room == 0 {
                break;
            }
            let Peer { connection, role, .. } = &mut self.peers[self.next_publisher];
            self.next_publisher = (self.next_publisher + 1) % self.publisher_count;
            let Role::Publisher(publisher) = role else { unreachable!("publishers come first") };
            if connection.has_unsent() {
                continue;
            }
            let count = publisher.publish(&allowance, &mut connection.out);
            if count > 0 {
                connection.flush()?;
                self.ledger.tally[Count::Published] += count;
                totals[Count::Published] += count;
                allowance.room = allowance.room.saturating_sub(count);
                allowance.now_nanos = shared.now_nanos();
            }
            let due_nanos = publisher.due_nanos(started_nanos);
            if count > 0 || due_nanos.is_some_and(|due| due < allowance.now_nanos + DUE_SOON_NANOS)
            {
                self.stay_awake(allowance.now_nanos);
            }
        }
        Ok(())
    }

    fn await_events(&mut self) -> Result<()> {
        let is_busy =
            !self.readable.is_empty() || self.run.shared.now_nanos() < self.awake_until_nanos;
        match self.poll.poll(&mut self.events, Some(if is_busy { Duration::ZERO } else { NAP })) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            other => other?,
        }
        for event in &self.events {
            let peer = &mut self.peers[event.token().0];
            peer.has_hung_up |= event.is_read_closed();
            if event.is_readable() && !peer.is_readable {
                peer.is_readable = true;
                self.readable.push(event.token().0);
            } else if event.is_writable() {
                peer.connection.flush()?;
            }
        }
        Ok(())
    }

    /// To keep a backlog standing, its consumers leave their sockets unread.
    fn receive(&mut self, spares_backlog: bool) -> Result<()> {
        for &token in &self.readable {
            let peer = &mut self.peers[token];
            if spares_backlog && matches!(&peer.role, Role::Consumer(it) if it.takes_from_backlog())
            {
                peer.connection.note_alive();
                peer.connection.flush()?;
            } else if peer.connection.is_closed() {
                peer.is_readable = false;
            } else {
                peer.receive(self.run, &mut self.buffer, &mut self.ledger)?;
            }
        }
        self.readable.retain(|&token| self.peers[token].is_readable);
        Ok(())
    }

    fn do_chores(&mut self, now_nanos: u64) -> Result<()> {
        self.chores_at_nanos = now_nanos + CHORE_INTERVAL_NANOS;
        let mut news = self.run.shared.news();
        news.slowest_nanos = news.slowest_nanos.max(std::mem::take(&mut self.ledger.slowest_nanos));
        drop(news);
        self.peers.iter_mut().try_for_each(|peer| peer.connection.keep_alive(now_nanos))
    }

    fn close(&mut self) -> Result<()> {
        self.peers.iter_mut().try_for_each(|peer| peer.connection.begin_close())?;
        let deadline_nanos = self.run.shared.now_nanos() + CLOSE_NANOS;
        while self.run.shared.now_nanos() < deadline_nanos
            && !self.peers.iter().all(|peer| peer.connection.is_closed())
        {
            self.turn()?;
        }
        Ok(())
    }
}

impl Peer<'_> {
    fn receive(&mut self, run: &Run, buffer: &mut [u8], ledger: &mut Ledger) -> Result<()> {
        let connection = &mut self.connection;
        let was_blocked = connection.blocked().is_some();
        let input = connection.read(buffer)?;
        self.is_readable = input.may_have_more || self.has_hung_up;
        ledger.now_nanos = run.shared.now_nanos();
        match &mut self.role {
            Role::Publisher(publisher) => {
                connection.handle(input, |frame, _| publisher.handle_frame(frame, ledger))?;
            }
            Role::Consumer(consumer) => {
                connection.handle(input, |frame, out| consumer.handle_frame(frame, ledger, out))?;
                consumer.acknowledge_read(&mut connection.out);
            }
        }
        if connection.blocked().is_some() != was_blocked {
            run.shared.news().blocked = connection.blocked().map(str::to_owned);
            ledger.tally[Count::Blocked] += u64::from(!was_blocked);
        }
        connection.flush()
    }
}
