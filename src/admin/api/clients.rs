//! Connections, channels and consumers. Only monitors see other users' connections and channels.

use axum::http::HeaderMap;

use super::prelude::*;
use crate::admin::node::{NODE_NAME, Node};
use crate::admin::rates::{details, with_details};
use crate::base::{Map, Set};
use crate::mail::ConsumerId;
use crate::session::{ChannelReport, ConnectionReport, ConsumerReport};
use crate::topology::QueueDefinition;
use crate::wire::RawTable;

const DEFAULT_REASON: &[u8] = b"Closed via management plugin";

fn connection_name(connection: &ConnectionReport) -> String {
    format!("{} -> {}", connection.peer.address, connection.peer.local_address)
}

fn state(connection: &ConnectionReport) -> Value {
    json!(match (connection.is_blocked, connection.is_paused) {
        (true, _) => "blocked",
        (false, true) => "flow",
        (false, false) => "running",
    })
}

struct ConnectionRow {
    report: ConnectionReport,
    /// Of bytes received and sent.
    rates: Option<[f64; 2]>,
}

impl Fields for ConnectionRow {
    const FIELDS: &'static [Field<Self>] = &[
        ("name", |row| json!(connection_name(&row.report))),
        ("vhost", |row| json!(row.report.vhost)),
        ("user", |row| json!(row.report.user)),
        ("node", |_| json!(*NODE_NAME)),
        ("shard", |row| json!(row.report.id.shard.0)),
        ("state", |row| state(&row.report)),
        ("type", |_| json!("network")),
        ("protocol", |_| json!("AMQP 0-9-1")),
        ("ssl", |row| json!(row.report.peer.tls)),
        ("auth_mechanism", |row| json!(row.report.mechanism)),
        ("host", |row| json!(row.report.peer.local_address.ip())),
        ("port", |row| json!(row.report.peer.local_address.port())),
        ("peer_host", |row| json!(row.report.peer.address.ip())),
        ("peer_port", |row| json!(row.report.peer.address.port())),
        ("connected_at", |row| json!(row.report.connected_at.unix_millis())),
        ("timeout", |row| json!(row.report.heartbeat_seconds)),
        ("frame_max", |row| json!(row.report.frame_max)),
        ("channel_max", |row| json!(row.report.channel_max)),
        ("channels", |row| json!(row.report.channels.len())),
        ("client_properties", |row| row.client_properties()),
        ("user_provided_name", |row| row.client_properties()["connection_name"].take()),
        ("recv_oct", |row| json!(row.report.received_bytes)),
        ("recv_oct_details", |row| json!(row.rates.map(|[received, _]| details(received)))),
        ("send_oct", |row| json!(row.report.sent_bytes)),
        ("send_oct_details", |row| json!(row.rates.map(|[_, sent]| details(sent)))),
    ];
}

impl ConnectionRow {
    fn new(node: &Node, report: ConnectionReport) -> Self {
        let totals = [report.received_bytes, report.sent_bytes];
        let rates = node.samples().connections.observe(report.id, node.broker.clock.now(), totals);
        Self { report, rates }
    }

    fn client_properties(&self) -> Value {
        json::from_table(&RawTable(&self.report.client_properties).into())
    }
}

#[derive(Clone)]
struct ChannelRow {
    connection: Arc<ConnectionReport>,
    index: usize,
    /// Of publishes and deliveries.
    rates: Option<[f64; 2]>,
}

impl Fields for ChannelRow {
    const FIELDS: &'static [Field<Self>] = &[
        ("name", |row| json!(row.name())),
        ("number", |row| json!(row.channel().number)),
        ("vhost", |row| json!(row.connection.vhost)),
        ("user", |row| json!(row.connection.user)),
        ("node", |_| json!(*NODE_NAME)),
        ("state", |row| state(&row.connection)),
        ("connection_details", |row| {
            let (name, peer) = (connection_name(&row.connection), row.connection.peer.address);
            json!({"name": name, "peer_host": peer.ip(), "peer_port": peer.port()})
        }),
        ("confirm", |row| json!(row.channel().confirm)),
        ("transactional", |row| json!(row.channel().transactional)),
        ("consumer_count", |row| json!(row.channel().consumers.len())),
        ("prefetch_count", |row| json!(row.channel().prefetch.count)),
        ("global_prefetch_count", |row| json!(row.channel().shared_prefetch.count)),
        ("messages_unacknowledged", |row| json!(row.channel().unacked)),
        ("messages_unconfirmed", |row| json!(row.channel().unconfirmed)),
        ("messages_uncommitted", |row| json!(row.channel().uncommitted)),
        ("message_stats", |row| {
            let rates = row.rates.as_ref().map(|rates| rates.as_slice());
            with_details(&["publish", "deliver_get"], &row.totals(), rates)
        }),
    ];
}

impl ChannelRow {
    fn all(connections: Vec<ConnectionReport>) -> impl Iterator<Item = Self> {
        connections.into_iter().map(Arc::new).flat_map(|connection| {
            let indexes = 0..connection.channels.len();
            indexes.map(move |index| Self {
                connection: Arc::clone(&connection),
                index,
                rates: None,
            })
        })
    }

    fn channel(&self) -> &ChannelReport {
        &self.connection.channels[self.index]
    }

    fn name(&self) -> String {
        format!("{} ({})", connection_name(&self.connection), self.channel().number)
    }

    fn totals(&self) -> [u64; 2] {
        [self.channel().published, self.channel().delivered]
    }

    /// Totals fall when a channel's number is used again.
    fn with_rates(self, node: &Node) -> Self {
        let key = (self.connection.id, self.channel().number);
        let rates = node.samples().channels.observe(key, node.broker.clock.now(), self.totals());
        Self { rates: rates.map(|rates| rates.map(|rate| rate.max(0.0))), ..self }
    }
}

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

/// Those that the path asks for and the user may see, by address.
pub async fn visible(caller: &Caller) -> Result<Vec<ConnectionReport>> {
    let is_visible = |user: &str| caller.oversees || user == caller.user.name;
    let (name, user) = (caller.optional("name"), caller.optional("user"));
    let is_asked_for = |connection: &ConnectionReport| match name {
        Some(name) => connection_name(connection) == name,
        None => {
            caller.asks_for("vhost", &connection.vhost)
                && caller.asks_for("user", &connection.user)
                && is_visible(&connection.user)
        }
    };
    let mut connections = caller.node.connections(is_asked_for).await;
    if name.is_some() && connections.is_empty() {
        return Err(Refusal::no_object());
    } else if !user.into_iter().chain(connections.iter().map(|it| &*it.user)).all(is_visible) {
        return Err(Refusal::not_authorised("User not authorised to access object"));
    }
    connections.sort_unstable_by_key(|connection| connection.peer.address);
    Ok(connections)
}

pub async fn connections(caller: Caller, listing: Listing) -> Result<Response> {
    let reports = visible(&caller).await?.into_iter();
    listing.list(reports.map(|report| ConnectionRow::new(&caller.node, report)).collect())
}

pub async fn connection(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    Ok(listing.one(&ConnectionRow::new(&caller.node, only(visible(&caller).await?)?)))
}

pub async fn close(caller: Caller, headers: HeaderMap) -> Result<StatusCode> {
    let reason = headers.get("x-reason").map_or(DEFAULT_REASON, |reason| reason.as_bytes());
    let reason: Arc<str> = String::from_utf8_lossy(reason).into();
    for ConnectionReport { id, .. } in visible(&caller).await? {
        let reason = Arc::clone(&reason);
        let closed = caller.node.ask(id.shard, move |shard, _| {
            let (sessions, mut around) = shard.sessions();
            sessions.force_close(id.key, &reason, &mut around)
        });
        closed.await;
    }
    Ok(StatusCode::NO_CONTENT)
}

pub async fn channels(caller: Caller, listing: Listing) -> Result<Response> {
    let channels = ChannelRow::all(visible(&caller).await?);
    listing.list(channels.map(|channel| channel.with_rates(&caller.node)).collect())
}

pub async fn channel(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    let name = caller.named("channel");
    let row = ChannelRow::all(visible(&caller).await?).find(|row| row.name() == name);
    let row = row.ok_or_else(Refusal::no_object)?.with_rates(&caller.node);
    let mut channel = row.whole();
    let consumers = ConsumerRow::all(&caller.node, vec![row]).await;
    channel["consumer_details"] = consumers.iter().map(Row::whole).collect();
    Ok(listing.one(&channel))
}

/// As in RabbitMQ, whoever sees a vhost sees its consumers.
async fn consumers_in_reach(caller: &Caller) -> Vec<ConsumerRow> {
    let vhosts = caller.gather(|_, vhost, names| names.push(Arc::clone(&vhost.name))).await;
    let in_reach = |connection: &ConnectionReport| vhosts.binary_search(&connection.vhost).is_ok();
    let channels = ChannelRow::all(caller.node.connections(in_reach).await).collect();
    ConsumerRow::all(&caller.node, channels).await
}

pub async fn consumers(caller: Caller, listing: Listing) -> Result<Response> {
    listing.list(consumers_in_reach(&caller).await)
}

pub async fn consumers_of(caller: &Caller, queue: &QueueDefinition) -> Value {
    let consumers = consumers_in_reach(caller).await;
    consumers.iter().filter(|row| row.queue.address == queue.address).map(Row::whole).collect()
}
