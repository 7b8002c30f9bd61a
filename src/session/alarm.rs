//! Blocking publishers for as long as the disk or the memory is short.

use std::time::Duration;

use super::Sessions;
use super::channel::Scope;
use super::connection::Connection;
use super::wait::Wait;
use crate::base::Time;
use crate::mail::Surroundings;
use crate::wire::method::{ConnectionBlocked, ConnectionUnblocked};

/// During an alarm a connection that consumes is slowed rather than stopped, since its acks
/// queue up behind its publishes. It may publish twice what it is delivered, and a trickle more.
const TRICKLE_BYTES: isize = 8 << 10;
const TRICKLE_INTERVAL: Duration = Duration::from_millis(100);
const LARGEST_ALARM_ALLOWANCE: isize = 4 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Shortage {
    Disk,
    Memory,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Alarm {
    pub disk: bool,
    pub memory: bool,
}

impl Alarm {
    #[inline(always)]
    pub fn is_raised(self) -> bool {
        self.disk | self.memory
    }

    pub fn reason(self) -> &'static str {
        if self.disk { "low on disk" } else { "low on memory" }
    }
}

impl Connection {
    pub fn earn_alarm_allowance(&mut self, deliveries: usize, delivered_bytes: usize) {
        let earned = 1024 * deliveries + 2 * delivered_bytes;
        self.alarm_allowance = LARGEST_ALARM_ALLOWANCE.min(self.alarm_allowance + earned as isize);
    }
}

impl Scope<'_> {
    /// Makes the channel wait for the alarm to end, unless its connection may still publish.
    pub fn block(&mut self) -> bool {
        let connection = &mut *self.connection;
        let consumes = connection.consumer_count > 0;
        if consumes && connection.alarm_allowance > 0 {
            return false;
        }
        if !std::mem::replace(&mut connection.is_blocked, true) && connection.capabilities.blocked {
            connection.send(
                0,
                ConnectionBlocked { reason: self.common.alarm.reason() },
                self.common,
            );
        }
        self.common.refill_at = self.common.refill_at.min(self.now + TRICKLE_INTERVAL);
        self.wait(Wait::Alarm);
        true
    }

    /// Returns whether the channel was waiting for that.
    pub fn stop_waiting_for_alarm(&mut self) -> bool {
        let was_waiting = self.is_waiting_for(|wait| matches!(wait, Wait::Alarm));
        self.channel.waiting.take_if(|_| was_waiting).is_some()
    }
}

impl Sessions {
    pub fn set_shortage(&mut self, shortage: Shortage, is_short: bool, around: &mut Surroundings) {
        match shortage {
            Shortage::Disk => self.common.alarm.disk = is_short,
            Shortage::Memory => self.common.alarm.memory = is_short,
        }
        if !self.common.alarm.is_raised() {
            self.unblock(|_| true, around);
        }
    }

    pub(super) fn refill_blocked(&mut self, around: &mut Surroundings) {
        if self.common.refill_at <= around.now {
            self.common.refill_at = Time::NEVER;
            for connection in self
                .connections
                .values_mut()
                .filter(|connection| connection.is_blocked && connection.consumer_count > 0)
            {
                connection.alarm_allowance += TRICKLE_BYTES;
            }
            self.unblock(
                |connection| connection.consumer_count > 0 && connection.alarm_allowance > 0,
                around,
            );
            if self.connections.values().any(|connection| connection.is_blocked) {
                self.common.refill_at = around.now + TRICKLE_INTERVAL;
            }
        }
    }

    fn unblock(&mut self, may_go_on: impl Fn(&Connection) -> bool, around: &mut Surroundings) {
        let mut channels = Vec::new();
        for connection in self
            .connections
            .values_mut()
            .filter(|connection| connection.is_blocked && may_go_on(connection))
        {
            connection.is_blocked = false;
            if connection.capabilities.blocked {
                connection.send(0, ConnectionUnblocked {}, &mut self.common);
            }
            channels.extend(connection.channel_keys());
        }
        for channel in channels {
            self.with_channel(channel, around, |scope| {
                scope.stop_waiting_for_alarm();
                Ok(())
            });
        }
    }
}
