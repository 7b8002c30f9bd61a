//! The broker as a whole: overview, its one node, and its shards.

use super::prelude::*;
use super::{connections, queues};
use crate::admin::node::{CLUSTER_NAME, NODE_NAME, Node};
use crate::admin::rates::with_details;
use crate::admin::statistics::{self, EVENTS, QUEUE_EVENTS, QueueFigures, ShardFigures, add_each};
use crate::base::{COMPATIBLE_VERSION, PRODUCT, QueueAddress, VERSION};
use crate::topology::ExchangeKind;

/// RabbitMQ's flags for what WarrenMQ always has. Tools look for these before they use it.
const FEATURE_FLAGS: [(&str, &str); 4] = [
    ("implicit_default_bindings", "Default bindings are implicit"),
    ("quorum_queue", "Queues of type quorum"),
    ("user_limits", "Connection and channel limits for a user"),
    ("virtual_host_metadata", "Descriptions and tags of virtual hosts"),
];

/// A user who is no monitor gets the figures of their own vhosts and connections.
pub async fn overview(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    let exchange_types = ExchangeKind::ALL.map(|it| json!({"name": it.as_str(), "enabled": true}));
    let mut overview = json!({
        "product_name": PRODUCT,
        "product_version": VERSION,
        "rabbitmq_version": COMPATIBLE_VERSION,
        "management_version": COMPATIBLE_VERSION,
        "erlang_version": "",
        "erlang_full_version": "",
        "cluster_name": CLUSTER_NAME,
        "node": *NODE_NAME,
        "rates_mode": "basic",
        "statistics_db_event_queue": 0,
        "exchange_types": exchange_types,
    });
    let (queues, exchanges) = caller
        .read(|caller, topology| {
            let queues = caller.vhosts(topology).flat_map(|vhost| vhost.queues());
            let exchanges = caller.vhosts(topology).map(|vhost| vhost.exchanges().len());
            (queues.map(|queue| queue.address).collect::<Vec<_>>(), exchanges.sum::<usize>())
        })
        .await;
    overview["object_totals"] = json!({"queues": queues.len(), "exchanges": exchanges});
    match caller.oversees {
        true => describe_everything(&caller.node, &queues, &mut overview).await,
        false => describe_own(&caller, &queues, &mut overview).await?,
    }
    Ok(listing.one(&overview))
}

async fn describe_everything(node: &Node, queues: &[QueueAddress], overview: &mut Value) {
    let mut sum = QueueFigures::default();
    node.visit_queues(queues, |_, report| sum.add(&(&report).into())).await;
    let [.., messages, ready, unacked] = sum.totals;
    let depths = [messages, ready, unacked];
    let rates = node.samples().depths.observe((), node.broker.clock.now(), depths);
    sum.rates[QUEUE_EVENTS..].copy_from_slice(&rates.unwrap_or_default());
    overview["queue_totals"] = queues::depths(&sum);

    let (mut events, mut rates, mut counts) = ([0; 8], [0.0; 8], [0; 4]);
    for ShardFigures { events: own, event_rates, sessions, .. } in node.shard_figures().await {
        add_each(&mut events, own);
        add_each(&mut rates, event_rates);
        let (open, opened) = ((sessions.connections, sessions.channels), sessions.counters);
        let own = [open.0 as u64, open.1 as u64, opened.connections_opened, opened.channels_opened];
        add_each(&mut counts, own);
    }
    overview["message_stats"] = with_details(&EVENTS, &events, Some(&rates));
    let [connections, channels, connections_opened, channels_opened] = counts;
    count_clients(overview, [connections as usize, channels as usize, sum.consumers]);

    let (created, left) =
        node.topology(|all| (all.next_queue_id().0 - 1, all.all_queues().len() as u64)).await;
    overview["churn_rates"] = json!({
        "connection_created": connections_opened,
        "connection_closed": connections_opened.saturating_sub(connections),
        "channel_created": channels_opened,
        "channel_closed": channels_opened.saturating_sub(channels),
        "queue_declared": created,
        "queue_created": created,
        "queue_deleted": created.saturating_sub(left),
    });
    let listeners = node.settings.endpoints.iter().map(|endpoint| {
        json!({
            "node": *NODE_NAME,
            "protocol": endpoint.protocol,
            "ip_address": endpoint.address.ip(),
            "port": endpoint.address.port(),
        })
    });
    overview["listeners"] = listeners.collect();
}

async fn describe_own(
    caller: &Caller,
    queues: &[QueueAddress],
    overview: &mut Value,
) -> Result<()> {
    let mut sum = QueueFigures::default();
    caller.node.measure_queues(queues, |_, _, figures| sum.add(&figures)).await;
    overview["queue_totals"] = queues::depths(&sum);
    overview["message_stats"] = queues::message_stats(&sum);
    let connections = connections::visible(caller).await?;
    let channels = connections.iter().map(|connection| connection.channels.len()).sum();
    count_clients(overview, [connections.len(), channels, sum.consumers]);
    Ok(())
}

fn count_clients(overview: &mut Value, counts: [usize; 3]) {
    for (name, count) in ["connections", "channels", "consumers"].into_iter().zip(counts) {
        overview["object_totals"][name] = count.into();
    }
}

async fn describe_node(node: &Node) -> Value {
    let (shards, clock) = (node.shard_figures().await, node.broker.clock);
    let (descriptors, most_descriptors) = statistics::descriptors();
    json!({
        "name": *NODE_NAME,
        "type": "disc",
        "running": true,
        "being_drained": false,
        "partitions": [],
        "os_pid": std::process::id().to_string(),
        "uptime": (clock.now() - clock.started_at).as_millis() as u64,
        "processors": shards.len(),
        "rates_mode": "basic",
        "mem_used": statistics::resident_bytes(),
        "mem_limit": node.settings.memory_bytes,
        "mem_alarm": statistics::has_memory_alarm(&shards),
        "disk_free": node.free_disk_bytes(),
        "disk_free_limit": node.settings.disk_free_bytes,
        "disk_free_alarm": node.has_disk_alarm(),
        "fd_used": descriptors,
        "fd_total": most_descriptors,
        "sockets_used": statistics::connection_count(&shards),
        "sockets_total": node.settings.most_connections,
    })
}

pub async fn nodes(caller: Caller, listing: Listing) -> Result<Response> {
    listing.list(vec![describe_node(&caller.node).await])
}

pub async fn node(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    if !caller.asks_for("name", &NODE_NAME) {
        return Err(Refusal::no_object());
    }
    Ok(listing.one(&describe_node(&caller.node).await))
}

pub async fn shards(caller: Caller, listing: Listing) -> Result<Response> {
    let describe = |shard: &ShardFigures| {
        json!({
            "shard": shard.id.0,
            "cpu": shard.load.cpu,
            "load": shard.utilisation,
            "connections": shard.sessions.connections,
            "queues": shard.queues.queues,
            "published": shard.queues.counters.published,
            "delivered": shard.queues.counters.delivered,
            "acked": shard.queues.counters.acked,
            "ring_batches": shard.load.ring_batches,
            "ring_bytes": shard.load.ring_bytes,
            "memory_bytes": shard.queues.memory_bytes,
            "disk_bytes": shard.disk_bytes(),
            "segments": shard.segments(),
        })
    };
    listing.list(caller.node.shard_figures().await.iter().map(describe).collect())
}

pub async fn feature_flags(listing: Listing) -> Result<Response> {
    let describe = |(name, description)| {
        json!({
            "name": name,
            "desc": description,
            "doc_url": "",
            "state": "enabled",
            "stability": "required",
            "provided_by": CLUSTER_NAME,
        })
    };
    listing.list(FEATURE_FLAGS.map(describe).into())
}

pub async fn version() -> Json<&'static str> {
    Json(COMPATIBLE_VERSION)
}

pub async fn cluster_name() -> Json<Value> {
    Json(json!({"name": CLUSTER_NAME}))
}

/// For kinds of object that RabbitMQ's tools list, and that do not exist here.
pub async fn none() -> Json<Value> {
    Json(json!([]))
}
