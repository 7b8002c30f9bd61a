//! Back-pressure: when a connection is not read, and when it is read again.
//!
//! Credit comes back when the queues have taken a message, never when it is consumed, so a
//! connection that both publishes and acks cannot wait for itself.

use super::channel::Scope;
use super::common::Common;
use super::connection::{Connection, Phase};
use super::consume::Kind;
use super::deliver::OWED_BYTES;
use super::{Output, Sessions};
use crate::base::ConnectionKey;
use crate::base::limits::{HELD_FRAME_BYTES, UNCONFIRMED_PER_CONNECTION, UNREAD_REPLY_BYTES};
use crate::mail::{Surroundings, ToQueues};

/// Two reads: enough to keep a ring busy, and little enough to stay in the cache.
const CREDIT_BYTES: usize = 512 << 10;

impl Connection {
    #[inline]
    pub fn use_credit(&mut self, bytes: usize, common: &mut Common) {
        self.credit_used += bytes;
        common.credit_used += bytes;
        if common.alarm.is_raised() {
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
        connection.writing_bytes = connection.output.len();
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
}

impl Scope<'_> {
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
