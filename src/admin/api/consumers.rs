//! Consumers. As in RabbitMQ, whoever sees a vhost sees its consumers.

use super::channels::ChannelRow;
use super::connections::connection_name;
use super::prelude::*;
use crate::admin::node::{NODE_NAME, Node};
use crate::base::{Map, Set};
use crate::mail::ConsumerId;
use crate::session::{ConnectionReport, ConsumerReport};
use crate::topology::QueueDefinition;

struct ConsumerRow {
    channel: ChannelRow,
    index: usize,
    queue: Arc<QueueDefinition>,
    /// Of the queue, if it has a single active consumer.
    active: Option<ConsumerId>,
}

impl Fields for ConsumerRow {
    const FIELDS: &'static [Field<Self>] = &[
        ("consumer_tag", |row| json::from_bytes(&row.consumer().tag)),
        ("queue", |row| json!({"name": row.queue.name, "vhost": row.queue.vhost})),
        ("ack_required", |row| json!(!row.consumer().no_ack)),
        ("exclusive", |row| json!(row.consumer().exclusive)),
        ("active", |row| json!(row.is_active())),
        ("activity_status", |row| match (row.active, row.is_active()) {
            (None, _) => json!("up"),
            (_, true) => json!("single_active"),
            (_, false) => json!("waiting"),
        }),
        ("prefetch_count", |row| json!(row.channel.channel().prefetch.count)),
        ("consumer_timeout", |row| {
            json!(row.queue.settings.consumer_timeout.unwrap_or_default().as_millis() as u64)
        }),
        ("arguments", |row| json::from_table(&row.consumer().arguments)),
        ("channel_details", |ConsumerRow { channel, .. }| {
            json!({
                "name": channel.name(),
                "number": channel.channel().number,
                "connection_name": connection_name(&channel.connection),
                "node": *NODE_NAME,
                "peer_host": channel.connection.peer.address.ip(),
                "peer_port": channel.connection.peer.address.port(),
                "user": channel.connection.user,
            })
        }),
    ];
}

impl ConsumerRow {
    async fn all(node: &Node, channels: Vec<ChannelRow>) -> Vec<Self> {
        let consumers = channels.iter().flat_map(|row| &row.channel().consumers);
        let ids: Set<_> = consumers.map(|consumer| consumer.queue).collect();
        let queues: Map<_, _> = node
            .topology(|topology| {
                ids.into_iter()
                    .filter_map(|id| Some((id, topology.queue_by_id(id)?.clone())))
                    .collect()
            })
            .await;
        let single = queues.values().filter(|queue| queue.settings.single_active_consumer);
        let single: Vec<_> = single.map(|queue| queue.address).collect();
        let mut active = Map::default();
        node.visit_queues(&single, |index, report| {
            active.extend(report.active_consumer.map(|consumer| (single[index].id, consumer)))
        })
        .await;
        let mut rows = Vec::new();
        for channel in &channels {
            for (index, consumer) in channel.channel().consumers.iter().enumerate() {
                let Some(queue) = queues.get(&consumer.queue).cloned() else { continue };
                let active = active.get(&consumer.queue).copied();
                rows.push(Self { channel: channel.clone(), index, queue, active });
            }
        }
        rows
    }

    fn consumer(&self) -> &ConsumerReport {
        &self.channel.channel().consumers[self.index]
    }

    fn is_active(&self) -> bool {
        let id = ConsumerId { shard: self.channel.connection.id.shard, key: self.consumer().key };
        self.active.is_none_or(|active| active == id)
    }
}

pub async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    let vhosts = caller.gather(|_, vhost, names| names.push(Arc::clone(&vhost.name))).await;
    let in_reach = |connection: &ConnectionReport| vhosts.binary_search(&connection.vhost).is_ok();
    let channels = ChannelRow::all(caller.node.connections(in_reach).await).collect();
    listing.list(ConsumerRow::all(&caller.node, channels).await)
}

pub async fn of_channel(node: &Node, channel: ChannelRow) -> Value {
    ConsumerRow::all(node, vec![channel]).await.iter().map(Row::whole).collect()
}

pub async fn of_queue(node: &Node, queue: &QueueDefinition) -> Value {
    let consumes = |connection: &ConnectionReport| {
        let mut consumers = connection.channels.iter().flat_map(|channel| &channel.consumers);
        consumers.any(|consumer| consumer.queue == queue.address.id)
    };
    let channels = ChannelRow::all(node.connections(consumes).await).collect();
    let consumers = ConsumerRow::all(node, channels).await;
    consumers.iter().filter(|row| row.queue.address == queue.address).map(Row::whole).collect()
}
