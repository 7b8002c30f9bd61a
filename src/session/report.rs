//! What sessions tell an operator.

use std::sync::Arc;

use super::connection::{Peer, Phase};
use super::consume::Kind;
use super::{Alarm, Sessions};
use crate::base::{ConnectionId, ConnectionKey, QueueId, Time};
use crate::latency::Histogram;
use crate::mail::{ConsumerKey, Prefetch};
use crate::wire::Table;

/// Totals since the broker started.
#[derive(Clone, Copy, Debug, Default)]
pub struct SessionCounters {
    pub connections_opened: u64,
    pub channels_opened: u64,
    pub published: u64,
    pub confirmed: u64,
    pub unroutable_dropped: u64,
    pub unroutable_returned: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SessionsReport {
    pub connections: usize,
    pub channels: usize,
    pub counters: SessionCounters,
    pub alarm: Alarm,
}

#[derive(Clone, Debug)]
pub struct ConnectionReport {
    pub id: ConnectionId,
    pub peer: Peer,
    pub user: Arc<str>,
    pub vhost: Arc<str>,
    pub mechanism: &'static str,
    /// A raw table.
    pub client_properties: Box<[u8]>,
    pub connected_at: Time,
    pub frame_max: usize,
    pub channel_max: u16,
    pub heartbeat_seconds: u16,
    /// By an alarm.
    pub is_blocked: bool,
    /// By back-pressure.
    pub is_paused: bool,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    pub channels: Vec<ChannelReport>,
}

#[derive(Clone, Debug)]
pub struct ChannelReport {
    pub number: u16,
    pub confirm: bool,
    pub transactional: bool,
    pub prefetch: Prefetch,
    pub shared_prefetch: Prefetch,
    pub published: u64,
    pub delivered: u64,
    pub unacked: usize,
    pub unconfirmed: usize,
    pub uncommitted: usize,
    pub consumers: Vec<ConsumerReport>,
}

#[derive(Clone, Debug)]
pub struct ConsumerReport {
    pub key: ConsumerKey,
    pub tag: Box<[u8]>,
    pub queue: QueueId,
    pub queue_name: Arc<str>,
    pub no_ack: bool,
    pub exclusive: bool,
    pub arguments: Table,
}

impl Sessions {
    pub fn report(&self) -> SessionsReport {
        SessionsReport {
            connections: self.connections.len(),
            channels: self.channels.len(),
            counters: self.common.counters,
            alarm: self.common.alarm,
        }
    }

    pub fn connection_keys(&self) -> Vec<ConnectionKey> {
        self.connections.keys().collect()
    }

    /// `None` unless it is a client's connection, and open.
    pub fn report_connection(&self, key: ConnectionKey) -> Option<ConnectionReport> {
        let connection = self
            .connections
            .get(key)
            .filter(|connection| connection.phase == Phase::Running && !connection.peer.internal)?;
        Some(ConnectionReport {
            id: connection.id,
            peer: connection.peer.clone(),
            user: Arc::clone(&connection.user),
            vhost: Arc::clone(&connection.vhost_name),
            mechanism: connection.mechanism,
            client_properties: connection.client_properties.clone(),
            connected_at: connection.connected_at,
            frame_max: connection.frame_max,
            channel_max: connection.channel_max,
            heartbeat_seconds: connection.heartbeat_seconds,
            is_blocked: connection.is_blocked,
            is_paused: connection.is_paused,
            received_bytes: connection.received_bytes,
            sent_bytes: connection.sent_bytes,
            channels: connection
                .channel_keys()
                .into_iter()
                .map(|key| self.report_channel(&self.channels[key]))
                .collect(),
        })
    }

    fn report_channel(&self, channel: &super::Channel) -> ChannelReport {
        let consumers = channel.consumers.iter().map(|key| (*key, &self.common.consumers[*key]));
        let subscribers = consumers
            .filter(|(_, consumer)| consumer.kind == Kind::Subscriber && consumer.is_active);
        let report = |(key, consumer): (_, &super::consume::Consumer)| ConsumerReport {
            key,
            tag: consumer.tag.clone(),
            queue: consumer.queue.id,
            queue_name: Arc::clone(&consumer.queue_name),
            no_ack: consumer.no_ack,
            exclusive: consumer.exclusive,
            arguments: consumer.arguments.clone(),
        };
        ChannelReport {
            number: channel.number,
            confirm: channel.confirms.is_some() && channel.transaction.is_none(),
            transactional: channel.transaction.is_some(),
            prefetch: channel.qos.each,
            shared_prefetch: channel.qos.shared,
            published: channel.published,
            delivered: channel.last_tag,
            unacked: channel.unacked.len(),
            unconfirmed: channel.confirms.as_ref().map_or(0, |confirms| confirms.pending.len()),
            uncommitted: channel
                .transaction
                .as_ref()
                .map_or(0, |transaction| transaction.operations()),
            consumers: subscribers.map(report).collect(),
        }
    }

    /// Of publish to delivery, and of publish to confirm.
    pub fn histograms(&self) -> [&Histogram; 2] {
        [self.common.publish_to_delivery.histogram(), self.common.publish_to_confirm.histogram()]
    }
}
