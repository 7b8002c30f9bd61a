//! How much memory each connection answers for, and closing one to get that back.

use super::Sessions;
use super::connection::Socket;
use super::content::Content;
use crate::base::ConnectionKey;
use crate::mail::{ChannelKey, ConsumerKey, Surroundings};
use crate::topology::heap_bytes;
use crate::wire::ReplyCode;

/// What one of each takes of the heap, on its own shard and on its queue's.
const CHANNEL_BYTES: usize = 768;
const CONSUMER_BYTES: usize = 640;
/// The most that an open transaction holds beside its unfinished bytes.
const TRANSACTION_BYTES: usize = 64 << 10;
/// A connection that is shed with more than this unread is not waited for.
const SHED_OUTPUT_BYTES: usize = 64 << 10;

impl Sessions {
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
            let buffers =
                connection.input.capacity() + connection.output.len() + connection.writing_bytes;
            let frames = connection.held_bytes + connection.unfinished_bytes;
            let channels = connection.channels.values().map(channel_bytes).sum::<usize>();
            (key, connection.client_properties.len() + buffers + frames + channels)
        })
    }

    /// What each connection keeps its queues from moving out of memory.
    pub fn unacked_bytes(&self) -> impl Iterator<Item = (ConnectionKey, usize)> {
        self.connections.iter().map(|(key, connection)| (key, connection.holdings.unacked_bytes()))
    }

    /// Closes a connection to free its memory, so one that is not reading hears of no reason.
    pub fn shed(&mut self, key: ConnectionKey, reason: &str, around: &mut Surroundings) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        let is_behind = connection.output.len() + connection.writing_bytes > SHED_OUTPUT_BYTES;
        connection.input = Vec::new();
        self.fail_connection(key, ReplyCode::ResourceError.because(reason).into(), around);
        if let Some(connection) = self.connections.get_mut(key).filter(|_| is_behind) {
            connection.set_socket(Socket::Abort, &mut self.common);
        }
    }
}
