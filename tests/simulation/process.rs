//! One life of the broker's process, with the clients that connect during it.

use std::hash::{DefaultHasher, Hasher};
use std::time::Duration;

use warrenmq::base::Time;

use crate::channel::{Channel, Mode};
use crate::checks;
use crate::client::Client;
use crate::harness::{Broker, Clock, MemoryDisk};
use crate::layout::{DELAYING, FILTERING, Place};
use crate::model::Model;
use crate::workload::Taste;

/// Longer than the broker waits to sync, and shorter than it waits to look at memory again.
const LULL: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(3);
const STEPS_TO_CALM: usize = 300_000;

/// The process died at a disk operation.
pub struct Crash;
pub type Outcome = Result<(), Crash>;

pub struct Process<'r> {
    pub broker: Broker,
    pub clients: Vec<Client>,
    pub disk: &'r MemoryDisk,
    pub clock: &'r mut Clock,
    pub model: &'r mut Model,
    pub trace: &'r mut DefaultHasher,
    /// Whether the clients ack whatever they get, at once.
    pub are_eager: bool,
}

impl Process<'_> {
    /// Returns whether anything happened before the deadline.
    fn step(&mut self, deadline: Time) -> Result<bool, Crash> {
        for client in &mut self.clients {
            if self.are_eager {
                client.ack_everything(self.model);
            }
            client.flush(&mut self.broker.sockets[client.socket], self.clock);
        }
        let has_stepped = self.broker.step(deadline, self.clock);
        if self.disk.has_crashed() {
            return Err(Crash);
        }
        self.read_sockets();
        let ended = self.clients.extract_if(.., |client| self.broker.has_forgotten(client.socket));
        for mut client in ended {
            client.channels.values_mut().for_each(|channel| channel.end(self.model));
        }
        Ok(has_stepped)
    }

    fn read_sockets(&mut self) {
        for client in &mut self.clients {
            let socket = &mut self.broker.sockets[client.socket];
            if !socket.received.is_empty() {
                self.trace.write_u64(self.clock.now.0);
                client.read(socket, self.clock.now, self.model, self.trace);
            }
        }
    }

    pub fn wait(&mut self, duration: Duration) -> Outcome {
        let deadline = self.clock.now + duration;
        while self.step(deadline)? {}
        Ok(())
    }

    /// Goes on until nothing has been on its way for this long. By then all must be answered.
    pub fn settle(&mut self, lull: Duration) -> Outcome {
        let mut busy_at = self.clock.now;
        for _ in 0..STEPS_TO_CALM {
            let has_stepped = self.step(busy_at + lull)?;
            if !self.broker.is_calm() {
                assert!(has_stepped, "stalled: a socket is not read");
                busy_at = self.clock.now;
            } else if !has_stepped {
                self.clients.iter().for_each(Client::check_all_is_answered);
                self.model.note_synced();
                return Ok(());
            }
        }
        panic!("stalled: the broker never comes to rest");
    }

    pub fn catch_up(&mut self) -> Outcome {
        self.settle(LULL)
    }

    /// Has a new client do something on a channel of its own.
    pub fn visit(&mut self, errand: impl FnOnce(&mut Channel, &mut Model)) {
        let mut client = Client::connect(&mut self.broker, self.clock);
        errand(client.open_channel(1, Mode::Confirm, self.model), self.model);
        self.clients.push(client);
    }

    /// What is durable is declared only once, so that its loss shows.
    pub fn set_up(&mut self, is_first: bool) -> Outcome {
        self.visit(|channel, model| {
            for exchange in [DELAYING, FILTERING].into_iter().filter(|_| is_first) {
                channel.declare_exchange(exchange, model);
            }
            for place in Place::all().filter(|place| is_first || !place.queue.is_durable()) {
                channel.declare(place, model);
                place.source().inspect(|exchange| channel.bind(&place.name(), exchange, model));
            }
        });
        // A write that waits for room never lets the broker come to rest.
        if self.disk.is_full() { self.wait(Duration::from_secs(1)) } else { self.catch_up() }
    }

    pub fn work(&mut self, actions: usize) -> Outcome {
        let taste = Taste::new(&mut self.clock.random);
        let (clients, pace_micros) =
            (self.clock.random.usize(2..6), self.clock.random.u64(50..1500));
        for _ in 0..actions {
            if self.clients.len() < clients {
                self.clients.push(Client::connect(&mut self.broker, self.clock));
            }
            let client = self.clock.random.choice(&mut self.clients).unwrap();
            client.act(&taste, &mut self.broker.sockets[client.socket], self.clock, self.model);
            let pause = Duration::from_micros(self.clock.random.u64(..pace_micros));
            self.wait(pause)?;
        }
        Ok(())
    }

    /// The consumers that are there ack all they get, and so must empty their queues.
    pub fn let_consumers_finish(&mut self) -> Outcome {
        self.are_eager = true;
        self.settle(LONGEST_DELAY)?;
        self.are_eager = false;
        let channels = self.clients.iter().flat_map(|client| client.channels.values());
        for (place, _) in channels.flat_map(|channel| channel.consumers.values()) {
            checks::nothing_waits_in(*place, &self.broker);
        }
        Ok(())
    }

    /// The consumers are cancelled first, so that they see every delivery.
    pub fn dismiss_clients(&mut self) -> Outcome {
        for channel in self.clients.iter_mut().flat_map(Client::open_channels) {
            for tag in channel.consumers.clone().keys() {
                channel.cancel(tag, self.model);
            }
            channel.prove_acks(self.model);
        }
        self.catch_up()?;
        self.clients.iter_mut().for_each(Client::close);
        self.catch_up()?;
        checks::only_redeliveries_are_marked(self.model);
        Ok(())
    }

    /// One client takes every message that is left.
    pub fn drain(&mut self) -> Outcome {
        self.dismiss_clients()?;
        self.model.duplicable.clear();
        self.visit(|channel, model| {
            channel.is_alone = true;
            for place in Place::all() {
                if place.is_churned() {
                    channel.declare(place, model);
                }
                channel.consume(place, model);
            }
        });
        self.let_consumers_finish()?;
        checks::nothing_confirmed_is_lost(self.model);
        self.dismiss_clients()
    }

    /// The shards hear of the stop one by one, as their threads would.
    pub fn stop(&mut self) -> Outcome {
        while self.broker.stop_next_shard(self.clock.now) {
            let pause = self.clock.later() - self.clock.now;
            self.wait(pause)?;
        }
        self.wait(Duration::from_secs(2))?;
        assert!(self.broker.has_stopped(), "stalled: the broker does not stop");
        self.model.note_synced();
        Ok(())
    }

    pub fn exit(mut self) -> Broker {
        self.broker.exit();
        self.read_sockets();
        for channel in self.clients.iter_mut().flat_map(|client| client.channels.values_mut()) {
            channel.end(self.model);
        }
        self.broker
    }
}
