//! Back-pressure: when a connection is not read, and when it is read again.
//!
//! Credit comes back when the queues have taken a message, never when it is consumed, so a
//! connection that both publishes and acks cannot wait for itself.

use std::time::Duration;

use super::channel::Scope;
use super::common::Common;
use super::connection::{Connection, Phase, Socket};
use super::consume::Kind;
use super::content::Content;
use super::deliver::OWED_BYTES;
use super::wait::Wait;
use super::{Output, Sessions};
use crate::base::limits::{HELD_FRAME_BYTES, UNCONFIRMED_PER_CONNECTION, UNREAD_REPLY_BYTES};
use crate::base::{ConnectionKey, Time};
use crate::mail::{ChannelKey, ConsumerKey, Surroundings, ToQueues};
use crate::topology::heap_bytes;
use crate::wire::ReplyCode;
use crate::wire::method::{ConnectionBlocked, ConnectionUnblocked};

/// Two reads: enough to keep a ring busy, and little enough to stay in the cache.
const CREDIT_BYTES: usize = 512 << 10;

/// During a disk alarm a connection that consumes is slowed rather than stopped, since its acks
/// queue up behind its publishes. It may publish twice what it is delivered, and a trickle more.
const TRICKLE_BYTES: isize = 8 << 10;
const TRICKLE_INTERVAL: Duration = Duration::from_millis(100);
const LARGEST_ALARM_ALLOWANCE: isize = 4 << 20;

/// What one of each takes of the heap, on its own shard and on its queue's.
const CHANNEL_BYTES: usize = 768;
const CONSUMER_BYTES: usize = 640;
/// The most that an open transaction holds beside its unfinished bytes.
const TRANSACTION_BYTES: usize = 64 << 10;
/// A connection that is shed with more than this unread is not waited for.
const SHED_OUTPUT_BYTES: usize = 64 << 10;

impl Connection {
    #[inline]
    pub fn use_credit(&mut self, bytes: usize, common: &mut Common) {
        self.credit_used += bytes;
        common.credit_used += bytes;
        if common.disk_alarm {
            self.alarm_allowance -= bytes as isize;
        }
    }

    /// When the shard's credit is gone, each connection still gets one publish at a time.
    #[inline]
    pub fn is_out_of_credit(&self, common: &Common) -> bool {
        let own = CREDIT_BYTES.min(common.limits.credit_bytes);
        self.credit_used
            > if common.credit_used > common.limits.credit_bytes { own / 64 } else { own }
    }

    pub fn must_pause(&self, common: &Common) -> bool {
        common.is_stopping
            || self.phase == Phase::CheckingPassword
            || self.is_out_of_credit(common)
            || self.unconfirmed > UNCONFIRMED_PER_CONNECTION
            || self.held_bytes > HELD_FRAME_BYTES
            || self.has_unread_replies()
    }

    pub fn has_unread_replies(&self) -> bool {
        self.output.len() - self.output.delivered_bytes > UNREAD_REPLY_BYTES
    }

    pub fn resume_if_able(&mut self, common: &mut Common) {
        if self.is_paused && !self.is_resuming && (self.is_ending() || !self.must_pause(common)) {
            self.is_resuming = true;
            common.resumable.push(self.id.key);
        }
    }

    pub fn earn_alarm_allowance(&mut self, deliveries: usize, delivered_bytes: usize) {
        let earned = 1024 * deliveries + 2 * delivered_bytes;
        self.alarm_allowance = LARGEST_ALARM_ALLOWANCE.min(self.alarm_allowance + earned as isize);
    }
}

impl Scope<'_> {
    /// Makes the channel wait for room on the disk, unless its connection may still publish.
    pub fn block(&mut self) -> bool {
        let connection = &mut *self.connection;
        let consumes = connection.consumer_count > 0;
        if consumes && connection.alarm_allowance > 0 {
            return false;
        }
        if !std::mem::replace(&mut connection.is_blocked, true) && connection.capabilities.blocked {
            connection.send(0, ConnectionBlocked { reason: "low on disk or memory" }, self.common);
        }
        self.common.refill_at = self.common.refill_at.min(self.now + TRICKLE_INTERVAL);
        self.wait(Wait::DiskSpace);
        true
    }
}

impl Sessions {
    pub(super) fn resume(&mut self, key: ConnectionKey, around: &mut Surroundings) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        (connection.is_paused, connection.is_resuming) = (false, false);
        connection.received_at = around.now;
        connection.mark_ready(&mut self.common);
        self.read_kept_input(key, around);
        self.end_if_hung_up(key, around);
    }

    pub(super) fn handle_credit(
        &mut self,
        key: ConnectionKey,
        bytes: u32,
        around: &mut Surroundings,
    ) {
        self.common.credit_used -= bytes as usize;
        let Some(connection) = self.connections.get_mut(key) else { return };
        connection.credit_used -= bytes as usize;
        connection.resume_if_able(&mut self.common);
        self.wake_stalled(key, around);
    }

    /// Lets the channels go on that stopped for credit, or for the client to read.
    fn wake_stalled(&mut self, key: ConnectionKey, around: &mut Surroundings) {
        for channel in std::mem::take(&mut self.connections[key].stalled) {
            self.with_channel(channel, around, |scope| scope.continue_commit());
        }
    }

    /// Call it only once the previous output has been sent: it makes room for more deliveries.
    pub fn take_output(&mut self, key: ConnectionKey, around: &mut Surroundings) -> Option<Output> {
        let connection = &mut self.connections[key];
        if connection.output.is_empty() {
            return None;
        }
        if connection.holdings.is_clogged() {
            connection.holdings.set_clogged(false);
            // Those that were passed over go first, so that all get their turn.
            let channels = connection.channel_keys().into_iter().map(|key| &self.channels[key]);
            let is_passed_over = |key: &&_| {
                let consumer = &self.common.consumers[**key];
                consumer.kind == Kind::Subscriber && consumer.owed_bytes < OWED_BYTES
            };
            let consumers = channels.flat_map(|channel| &channel.consumers);
            connection.owing.splice(..0, consumers.filter(is_passed_over).copied());
        }
        for key in connection.owing.drain(..) {
            if let Some(consumer) = self.common.consumers.get_mut(key) {
                let bytes = std::mem::take(&mut consumer.owed_bytes);
                around.post.to_queues(
                    consumer.queue.shard,
                    ToQueues::Window { queue: consumer.queue.id, consumer: key, bytes },
                );
            }
        }
        let output = std::mem::take(&mut connection.output);
        connection.sent_bytes += output.len() as u64;
        connection.resume_if_able(&mut self.common);
        self.wake_stalled(key, around);
        Some(output)
    }

    pub fn recycle(&mut self, output: Output) {
        self.common.buffers.give_back(output);
    }

    /// About what each connection holds in memory, apart from messages in queues.
    pub fn footprints(&self) -> impl Iterator<Item = (ConnectionKey, usize)> {
        let consumer_bytes = |key: &ConsumerKey| {
            let consumer = &self.common.consumers[*key];
            CONSUMER_BYTES + 2 * consumer.tag.len() + heap_bytes(&consumer.arguments)
        };
        let channel_bytes = move |key: &ChannelKey| {
            let channel = &self.channels[*key];
            let content_bytes = match &channel.content {
                Content::AwaitingBody { packed, .. } if channel.unfinished_bytes == 0 => {
                    packed.len()
                }
                _ => 0,
            };
            CHANNEL_BYTES
                + content_bytes
                + channel
                    .transaction
                    .as_ref()
                    .map_or(0, |it| it.operations().min(1) * TRANSACTION_BYTES)
                + channel.consumers.iter().map(consumer_bytes).sum::<usize>()
        };
        self.connections.iter().map(move |(key, connection)| {
            let buffers = connection.input.capacity() + connection.output.len();
            let frames = connection.held_bytes + connection.unfinished_bytes;
            let channels = connection.channels.values().map(channel_bytes).sum::<usize>();
            (key, connection.client_properties.len() + buffers + frames + channels)
        })
    }

    /// Closes a connection to free its memory, so one that is not reading hears of no reason.
    pub fn shed(&mut self, key: ConnectionKey, reason: &str, around: &mut Surroundings) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        let is_behind = connection.output.len() > SHED_OUTPUT_BYTES;
        connection.input = Vec::new();
        self.fail_connection(key, ReplyCode::ResourceError.because(reason).into(), around);
        if let Some(connection) = self.connections.get_mut(key).filter(|_| is_behind) {
            connection.set_socket(Socket::Abort, &mut self.common);
        }
    }

    pub fn set_disk_alarm(&mut self, alarm: bool, around: &mut Surroundings) {
        self.common.disk_alarm = alarm;
        self.unblock(|_| !alarm, around);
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
                scope.stop_waiting_for_disk();
                Ok(())
            });
        }
    }
}

impl Scope<'_> {
    /// Returns whether the channel was waiting for that.
    pub fn stop_waiting_for_disk(&mut self) -> bool {
        let was_waiting = self.is_waiting_for(|wait| matches!(wait, Wait::DiskSpace));
        self.channel.waiting.take_if(|_| was_waiting).is_some()
    }

    /// Whether the channel has to stop for now. If so, it is woken when that may have changed.
    pub fn stalls(&mut self) -> bool {
        let stalls = self.connection.is_out_of_credit(self.common)
            || self.connection.has_unread_replies() && !self.connection.is_ending();
        if stalls && !self.connection.stalled.contains(&self.channel.key) {
            self.connection.stalled.push(self.channel.key);
        }
        stalls
    }
}
