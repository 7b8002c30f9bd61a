//! A simulated broker with no model beside it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::speech::{Utterance, greeting};
use super::{Broker, Clock, MemoryDisk, settings};

pub const FRAME_MAX: usize = 32 << 10;

pub struct Rig {
    pub broker: Broker,
    pub clock: Clock,
    /// Clients can set up loops that never end, such as two queues that requeue to each other.
    pub steps_per_wait: usize,
}

impl Rig {
    pub fn start(disk: &Arc<MemoryDisk>, shards: usize, mut clock: Clock) -> io::Result<Self> {
        let broker = Broker::start(disk, settings(shards, 32 << 10, 32 << 10), &mut clock)?;
        Ok(Self { broker, clock, steps_per_wait: 20_000 })
    }

    /// Logs in, and returns the socket.
    pub fn connect(&mut self) -> usize {
        let socket = self.broker.connect(&mut self.clock);
        self.send(socket, &greeting(FRAME_MAX));
        socket
    }

    pub fn send(&mut self, socket: usize, bytes: &[u8]) {
        self.broker.sockets[socket].send(bytes, &mut self.clock);
    }

    /// Returns whether the time passed within the budget of steps.
    pub fn wait(&mut self, duration: Duration) -> bool {
        let deadline = self.clock.now + duration;
        (0..self.steps_per_wait).any(|_| !self.broker.step(deadline, &mut self.clock))
    }

    /// Also checks that it is well formed.
    pub fn heard(&self, socket: usize) -> impl Iterator<Item = Utterance<'_>> {
        let mut output = &self.broker.sockets[socket].received[..];
        std::iter::from_fn(move || Utterance::take(&mut output))
    }

    pub fn stop(mut self) -> Clock {
        while self.broker.stop_next_shard(self.clock.now) {}
        let has_waited = self.wait(Duration::from_secs(5));
        assert!(self.broker.has_stopped() || !has_waited, "the broker does not stop");
        self.broker.exit();
        self.clock
    }
}
