//! `/metrics`, in Prometheus' text format, under RabbitMQ's names where it has one.

use std::cmp::Reverse;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::error::Result;
use super::history::Set;
use super::node::{CLUSTER_NAME, NODE_NAME, Node};
use super::statistics::{self, ShardFigures};
use super::{browser, login};
use crate::auth::Tag;
use crate::base::{COMPATIBLE_VERSION, VERSION};
use crate::latency::Histogram;
use crate::queue::QueueReport;
use crate::topology::QueueDefinition;

/// The deepest queues have series of their own; among equals, the oldest.
const DETAILED_QUEUES: usize = 100;

/// The name, the type, the help, and how to get the value.
type Series<T> = (&'static str, MetricType, &'static str, fn(&T) -> f64);

#[rustfmt::skip]
const OF_NODE: &[Series<Scrape>] = &[
    ("rabbitmq_alarms_memory_used_watermark", Gauge, "1 while publishers wait for memory", |it| statistics::has_memory_alarm(&it.shards).into()),
    ("rabbitmq_alarms_free_disk_space_watermark", Gauge, "1 while publishers wait for disk space", |it| it.node.has_disk_alarm().into()),
    ("rabbitmq_process_resident_memory_bytes", Gauge, "Memory in use", |_| statistics::resident_bytes() as f64),
    ("rabbitmq_resident_memory_limit_bytes", Gauge, "The memory budget", |it| it.node.settings.memory_bytes as f64),
    ("rabbitmq_disk_space_available_bytes", Gauge, "Free space for the data folder", |it| it.node.free_disk_bytes() as f64),
    ("rabbitmq_disk_space_available_limit_bytes", Gauge, "Free space below which publishers wait", |it| it.node.settings.disk_free_bytes as f64),
    ("rabbitmq_process_open_fds", Gauge, "Open file descriptors", |it| it.descriptors.0 as f64),
    ("rabbitmq_process_max_fds", Gauge, "The limit on file descriptors", |it| it.descriptors.1 as f64),
    ("rabbitmq_erlang_uptime_seconds", Gauge, "Time since the broker started", |it| (it.node.broker.clock.now() - it.node.broker.clock.started_at).as_secs_f64()),
    ("rabbitmq_queues", Gauge, "Queues", |it| it.queue_count as f64),
];

#[rustfmt::skip]
const SUMS_OF_SHARDS: &[Series<ShardFigures>] = &[
    ("rabbitmq_connections", Gauge, "Open connections", |it| it.sessions.connections as f64),
    ("rabbitmq_channels", Gauge, "Open channels", |it| it.sessions.channels as f64),
    ("rabbitmq_connections_opened_total", Counter, "Connections opened", |it| it.sessions.counters.connections_opened as f64),
    ("rabbitmq_connections_closed_total", Counter, "Connections closed", |it| it.sessions.counters.connections_opened as f64 - it.sessions.connections as f64),
    ("rabbitmq_channels_opened_total", Counter, "Channels opened", |it| it.sessions.counters.channels_opened as f64),
    ("rabbitmq_channels_closed_total", Counter, "Channels closed", |it| it.sessions.counters.channels_opened as f64 - it.sessions.channels as f64),
    ("rabbitmq_global_messages_received_total", Counter, "Messages received from publishers", |it| it.sessions.counters.published as f64),
    ("rabbitmq_global_messages_confirmed_total", Counter, "Messages confirmed to publishers", |it| it.sessions.counters.confirmed as f64),
    ("rabbitmq_global_messages_routed_total", Counter, "Messages put in queues", |it| it.queues.counters.published as f64),
    ("rabbitmq_global_messages_unroutable_dropped_total", Counter, "Unroutable messages dropped", |it| it.sessions.counters.unroutable_dropped as f64),
    ("rabbitmq_global_messages_unroutable_returned_total", Counter, "Unroutable messages returned", |it| it.sessions.counters.unroutable_returned as f64),
    ("rabbitmq_global_messages_delivered_total", Counter, "Messages delivered or got", |it| it.queues.counters.delivered as f64),
    ("rabbitmq_global_messages_redelivered_total", Counter, "Messages delivered again", |it| it.queues.counters.redelivered as f64),
    ("rabbitmq_global_messages_acknowledged_total", Counter, "Messages acknowledged by consumers", |it| it.queues.counters.acked as f64),
    ("warrenmq_messages_dead_lettered_total", Counter, "Messages dead-lettered", |it| it.queues.counters.dead_lettered as f64),
    ("warrenmq_damaged_records_total", Counter, "Records on disk that failed their checksum", |it| (it.queues.durable.damaged_records + it.queues.spill.damaged_records) as f64),
];

#[rustfmt::skip]
const OF_EACH_SHARD: &[Series<ShardFigures>] = &[
    ("warrenmq_shard_busy_seconds_total", Counter, "Time spent working", |it| it.load.busy.as_secs_f64()),
    ("warrenmq_shard_ring_batches_total", Counter, "Batches sent to other shards", |it| it.load.ring_batches as f64),
    ("warrenmq_shard_ring_bytes_total", Counter, "Bytes sent to other shards", |it| it.load.ring_bytes as f64),
    ("warrenmq_shard_connections", Gauge, "Connections served", |it| it.sessions.connections as f64),
    ("warrenmq_shard_queues", Gauge, "Queues owned", |it| it.queues.queues as f64),
    ("warrenmq_shard_memory_bytes", Gauge, "Memory that messages take", |it| it.queues.memory_bytes as f64),
    ("warrenmq_shard_disk_bytes", Gauge, "Size of the segment files", |it| it.disk_bytes() as f64),
    ("warrenmq_shard_live_bytes", Gauge, "Bytes in segments that are still needed", |it| (it.queues.durable.live_bytes + it.queues.spill.live_bytes) as f64),
    ("warrenmq_shard_segments", Gauge, "Segment files", |it| it.segments() as f64),
];

#[rustfmt::skip]
const SUMS_OF_QUEUES: [Series<QueueReport>; 7] = [
    ("rabbitmq_consumers", Gauge, "Consumers", |it| it.consumers as f64),
    ("rabbitmq_queue_consumers", Gauge, "Consumers", |it| it.consumers as f64),
    ("rabbitmq_queue_messages", Gauge, "Messages ready or unacknowledged", |it| (it.ready + it.unacked) as f64),
    ("rabbitmq_queue_messages_ready", Gauge, "Messages ready", |it| it.ready as f64),
    ("rabbitmq_queue_messages_unacked", Gauge, "Messages unacknowledged", |it| it.unacked as f64),
    ("rabbitmq_queue_messages_ready_bytes", Gauge, "Bodies of the messages ready", |it| it.ready_body_bytes as f64),
    ("warrenmq_queue_messages_delayed", Gauge, "Messages that wait for their time", |it| it.held as f64),
];

#[rustfmt::skip]
const OF_EACH_QUEUE: &[Series<QueueReport>] = &[
    ("rabbitmq_detailed_queue_consumers", Gauge, "Consumers", |it| it.consumers as f64),
    ("rabbitmq_detailed_queue_messages", Gauge, "Messages ready or unacknowledged", |it| (it.ready + it.unacked) as f64),
    ("rabbitmq_detailed_queue_messages_ready", Gauge, "Messages ready", |it| it.ready as f64),
    ("rabbitmq_detailed_queue_messages_unacked", Gauge, "Messages unacknowledged", |it| it.unacked as f64),
];

/// The name, the help, how many recorded units make one, and the buckets' range in powers of ten.
#[rustfmt::skip]
const HISTOGRAMS: [(&str, &str, f64, [u32; 2]); 5] = [
    ("warrenmq_publish_to_delivery_seconds", "From reading a publish to writing its delivery", 1e9, [3, 11]),
    ("warrenmq_delivery_to_ack_seconds", "From a delivery to its acknowledgement", 1e9, [3, 11]),
    ("warrenmq_publish_to_confirm_seconds", "From reading a publish to writing its confirm", 1e9, [3, 11]),
    ("warrenmq_sync_seconds", "From the start of a commit to the end of its sync", 1e9, [3, 11]),
    ("warrenmq_sync_batch_bytes", "Bytes that one sync covers", 1.0, [2, 8]),
];

struct Scrape {
    node: Arc<Node>,
    shards: Vec<ShardFigures>,
    descriptors: (usize, u64),
    queue_count: usize,
    queue_sums: [f64; SUMS_OF_QUEUES.len()],
    deepest: Vec<(Arc<QueueDefinition>, QueueReport)>,
    histograms: Set,
}

pub async fn scrape(
    State(node): State<Arc<Node>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
) -> Result<Response> {
    if !node.settings.public_metrics && !browser::is_local(peer, &headers) {
        login::log_in(&node, peer, &headers, &Tag::Monitoring).await?;
    }
    let _turn = node.readers.acquire().await;
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Scrape::take(Arc::clone(&node)).await));
    text::encode_registry(&mut page, &registry).expect("a String takes any write");
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page).into_response())
}

impl Scrape {
    async fn take(node: Arc<Node>) -> Self {
        let queues: Vec<_> =
            node.topology(|all| all.vhosts().flat_map(|it| it.queues().cloned()).collect()).await;
        let addresses: Vec<_> = queues.iter().map(|queue| queue.address).collect();
        let (mut queue_sums, mut deepest) = ([0.0; SUMS_OF_QUEUES.len()], Vec::new());
        let keep_deepest = |deepest: &mut Vec<(Arc<QueueDefinition>, QueueReport)>| {
            deepest.sort_by_key(|(queue, it)| (Reverse(it.ready + it.unacked), queue.address.id));
            deepest.truncate(DETAILED_QUEUES);
        };
        node.visit_queues(&addresses, |index, report| {
            statistics::add_each(&mut queue_sums, SUMS_OF_QUEUES.map(|(.., of)| of(&report)));
            deepest.push((Arc::clone(&queues[index]), report));
            if deepest.len() == 2 * DETAILED_QUEUES {
                keep_deepest(&mut deepest);
            }
        })
        .await;
        keep_deepest(&mut deepest);
        Self {
            shards: node.shard_figures().await,
            descriptors: statistics::descriptors(),
            queue_count: queues.len(),
            queue_sums,
            deepest,
            histograms: node.merged_histograms(None, None).await,
            node,
        }
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Scrape").finish_non_exhaustive()
    }
}

/// Counters are written as gauges are, under their full name: OpenMetrics would leave `_total`
/// out of the descriptor, which the text format does not allow.
impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let identity = [("rabbitmq_node", NODE_NAME.as_str()), ("rabbitmq_cluster", CLUSTER_NAME)];
        let build = [("rabbitmq_version", COMPATIBLE_VERSION), ("warrenmq_version", VERSION)];
        for (name, labels) in [("rabbitmq_identity_info", identity), ("rabbitmq_build_info", build)]
        {
            let mut family = out.encode_descriptor(name, "Always 1", None, Gauge)?;
            family.encode_family(&labels)?.encode_gauge(&1)?;
        }
        let mut single = |name, kind, help, value: f64| {
            out.encode_descriptor(name, help, None, kind)?.encode_gauge(&value)
        };
        for &(name, kind, help, of) in OF_NODE {
            single(name, kind, help, of(self))?;
        }
        for &(name, kind, help, of) in SUMS_OF_SHARDS {
            single(name, kind, help, self.shards.iter().map(of).sum())?;
        }
        for ((name, kind, help, _), sum) in SUMS_OF_QUEUES.into_iter().zip(self.queue_sums) {
            single(name, kind, help, sum)?;
        }
        for &(name, kind, help, of) in OF_EACH_SHARD {
            let mut family = out.encode_descriptor(name, help, None, kind)?;
            for shard in &self.shards {
                family.encode_family(&[("shard", shard.id.0)])?.encode_gauge(&of(shard))?;
            }
        }
        for &(name, kind, help, of) in OF_EACH_QUEUE {
            let mut family = out.encode_descriptor(name, help, None, kind)?;
            for (queue, report) in &self.deepest {
                let labels = [("vhost", &*queue.vhost), ("queue", &*queue.name)];
                family.encode_family(&labels)?.encode_gauge(&of(report))?;
            }
        }
        for ((name, help, units, powers), histogram) in HISTOGRAMS.into_iter().zip(&self.histograms)
        {
            let (count, buckets) = (histogram.len(), buckets(histogram, units, powers));
            let sum = histogram.mean() * count as f64 / units;
            out.encode_descriptor(name, help, None, MetricType::Histogram)?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        Ok(())
    }
}

/// Bounds at 1, 2 and 5 times each power of ten, each with the count since the one before.
fn buckets(histogram: &Histogram, units: f64, [lowest, highest]: [u32; 2]) -> Vec<(f64, u64)> {
    let bounds = (lowest..highest).flat_map(|power| [1, 2, 5].map(|step| step * 10_u64.pow(power)));
    let totals = bounds.map(|bound| (bound as f64 / units, histogram.count_between(0, bound)));
    let mut below = 0;
    let own = |(bound, total)| (bound, total - std::mem::replace(&mut below, total));
    totals.chain([(f64::INFINITY, histogram.len())]).map(own).collect()
}
