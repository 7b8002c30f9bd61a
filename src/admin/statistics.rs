//! Fetching figures from the shards, in questions small enough that no message notices them.

use std::time::Duration;

use super::history::{self, History, Set, Snapshot};
use super::node::Node;
use super::rates::{Rates, SHORTEST_SPAN};
use crate::base::{ConnectionId, QueueAddress, QueueId, ShardId, Time};
use crate::latency::new_histogram;
use crate::queue::{QueueReport, QueuesReport};
use crate::runtime::ShardLoad;
use crate::session::{ConnectionReport, SessionsReport};
use crate::shard::Shard;

const QUEUES_PER_QUESTION: usize = 200;
const CONNECTIONS_PER_QUESTION: usize = 50;
const SAMPLING_PERIOD: Duration = Duration::from_secs(5);

/// The fields of `message_stats`. A queue has the first five, and a shard all.
pub const EVENTS: [&str; 8] = [
    "publish",
    "deliver_get",
    "deliver_no_ack",
    "redeliver",
    "ack",
    "confirm",
    "drop_unroutable",
    "return_unroutable",
];
pub const QUEUE_EVENTS: usize = 5;
pub const DEPTHS: [&str; 3] = ["messages", "messages_ready", "messages_unacknowledged"];

pub struct Samples {
    /// `EVENTS`, then busy nanoseconds.
    shards: Rates<ShardId, 9>,
    /// Only of those that have had a message.
    queues: Rates<QueueId, 8>,
    /// Of all queues together.
    pub depths: Rates<(), 3>,
    pub connections: Rates<ConnectionId, 2>,
    pub channels: Rates<(ConnectionId, u16), 2>,
    pub history: History,
}

impl Samples {
    pub fn new(shards: usize, started_at: Time) -> Self {
        let mut rates = Rates::default();
        ShardId::all(shards).for_each(|shard| _ = rates.observe(shard, started_at, [0; 9]));
        Self {
            shards: rates,
            queues: Rates::default(),
            depths: Rates::default(),
            connections: Rates::default(),
            channels: Rates::default(),
            history: History::new(shards, started_at),
        }
    }
}

pub struct ShardFigures {
    pub id: ShardId,
    pub load: ShardLoad,
    pub sessions: SessionsReport,
    pub queues: QueuesReport,
    pub events: [u64; 8],
    pub event_rates: [f64; 8],
    /// The share of the last seconds that it spent working.
    pub utilisation: f64,
}

impl ShardFigures {
    pub fn disk_bytes(&self) -> u64 {
        self.queues.durable.disk_bytes + self.queues.spill.disk_bytes
    }

    pub fn segments(&self) -> usize {
        self.queues.durable.segments + self.queues.spill.segments
    }
}

/// Of one queue, or of several together.
#[derive(Clone, Copy, Default)]
pub struct QueueFigures {
    /// The queue's `EVENTS`, then its `DEPTHS`.
    pub totals: [u64; 8],
    pub rates: [f64; 8],
    pub consumers: usize,
}

impl QueueFigures {
    pub fn add(&mut self, other: &Self) {
        add_each(&mut self.totals, other.totals);
        add_each(&mut self.rates, other.rates);
        self.consumers += other.consumers;
    }
}

impl From<&QueueReport> for QueueFigures {
    fn from(&QueueReport { counters, ready, unacked, consumers, .. }: &QueueReport) -> Self {
        let totals = [
            counters.published,
            counters.delivered,
            counters.delivered_no_ack,
            counters.redelivered,
            counters.acked,
            ready + unacked,
            ready,
            unacked,
        ];
        Self { totals, rates: [0.0; 8], consumers }
    }
}

pub fn add_each<T: std::ops::AddAssign, const N: usize>(sums: &mut [T; N], parts: [T; N]) {
    sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
}

impl Node {
    pub async fn shard_figures(&self) -> Vec<ShardFigures> {
        let mut all = Vec::new();
        for id in self.shards() {
            let report =
                |shard: &mut Shard, load| (shard.sessions.report(), shard.queues.report(), load);
            let (sessions, queues, load): (_, _, ShardLoad) = self.ask(id, report).await;
            let totals = [
                sessions.counters.published,
                queues.counters.delivered,
                queues.counters.delivered_no_ack,
                queues.counters.redelivered,
                queues.counters.acked,
                sessions.counters.confirmed,
                sessions.counters.unroutable_dropped,
                sessions.counters.unroutable_returned,
                load.busy.as_nanos() as u64,
            ];
            let rates = self.samples().shards.observe(id, self.broker.clock.now(), totals);
            let ([events @ .., _], [event_rates @ .., busy]) = (totals, rates.unwrap_or_default());
            let utilisation = (busy / 1e9).clamp(0.0, 1.0);
            all.push(ShardFigures { id, load, sessions, queues, events, event_rates, utilisation });
        }
        all
    }

    /// Visits those that still exist, each with its index.
    pub async fn visit_queues(
        &self,
        addresses: &[QueueAddress],
        mut visit: impl FnMut(usize, QueueReport),
    ) {
        let mut by_shard = vec![Vec::new(); self.broker.shards()];
        (0..addresses.len()).for_each(|index| by_shard[addresses[index].shard.index()].push(index));
        for (shard, indexes) in self.shards().zip(by_shard) {
            for page in indexes.chunks(QUEUES_PER_QUESTION) {
                let ids: Vec<_> = page.iter().map(|index| addresses[*index].id).collect();
                let report = move |shard: &mut Shard, _| -> Vec<_> {
                    ids.iter().map(|id| shard.queues.report_queue(*id)).collect()
                };
                for (index, report) in page.iter().zip(self.ask(shard, report).await) {
                    report.into_iter().for_each(|report| visit(*index, report));
                }
            }
        }
    }

    /// As `visit_queues`, with rates. A queue with no earlier sample is looked at twice.
    pub async fn measure_queues(
        &self,
        addresses: &[QueueAddress],
        mut visit: impl FnMut(usize, QueueReport, QueueFigures),
    ) {
        let measure = |index: usize, report: &QueueReport| {
            let figures = QueueFigures::from(report);
            if figures.totals == [0; 8] {
                return Some(figures);
            }
            let now = self.broker.clock.now();
            let rates = self.samples().queues.observe(addresses[index].id, now, figures.totals)?;
            Some(QueueFigures { rates, ..figures })
        };
        let mut unseen = Vec::new();
        self.visit_queues(addresses, |index, report| match measure(index, &report) {
            Some(figures) => visit(index, report, figures),
            None => unseen.push(index),
        })
        .await;
        if !unseen.is_empty() {
            tokio::time::sleep(SHORTEST_SPAN).await;
            let again: Vec<_> = unseen.iter().map(|index| addresses[*index]).collect();
            self.visit_queues(&again, |position, report| {
                let index = unseen[position];
                visit(index, report, measure(index, &report).unwrap_or((&report).into()))
            })
            .await;
        }
    }

    pub async fn connections(
        &self,
        is_wanted: impl Fn(&ConnectionReport) -> bool,
    ) -> Vec<ConnectionReport> {
        let mut all = Vec::new();
        for shard in self.shards() {
            let keys = self.ask(shard, |shard, _| shard.sessions.connection_keys()).await;
            for page in keys.chunks(CONNECTIONS_PER_QUESTION) {
                let page = page.to_vec();
                let report = move |shard: &mut Shard, _| -> Vec<_> {
                    page.iter().filter_map(|key| shard.sessions.report_connection(*key)).collect()
                };
                all.extend(self.ask(shard, report).await.into_iter().filter(&is_wanted));
            }
        }
        all
    }

    /// Of one shard or of all, since the snapshot or the start.
    pub async fn merged_histograms(&self, only: Option<ShardId>, since: Option<&Snapshot>) -> Set {
        let mut merged = std::array::from_fn(|_| new_histogram());
        for shard in self.shards().filter(|shard| only.is_none_or(|only| only == *shard)) {
            let mut own = self.histograms(shard).await;
            since.into_iter().for_each(|snapshot| snapshot.subtract_from(shard, &mut own));
            add_each(&mut merged, own);
        }
        merged
    }

    async fn histograms(&self, shard: ShardId) -> Set {
        history::into_set(self.ask(shard, |shard, _| shard.histograms()).await)
    }

    /// Keeps the shards' rates and the history of latencies current, whether or not anybody asks.
    pub async fn keep_sampling(&self) -> ! {
        let mut recorded = vec![0; self.broker.shards()];
        loop {
            tokio::time::sleep(SAMPLING_PERIOD).await;
            self.shard_figures().await;
            let mut snapshot = self.samples().history.latest().clone();
            let now = self.broker.clock.now();
            snapshot.taken_at = now;
            for (shard, recorded) in self.shards().zip(&mut recorded) {
                let count = self.ask(shard, |shard, _| count_records(shard)).await;
                if std::mem::replace(recorded, count) != count {
                    snapshot.set(shard, &self.histograms(shard).await);
                }
            }
            let mut samples = self.samples();
            samples.history.push(snapshot);
            samples.queues.forget_unasked(now);
            samples.depths.forget_unasked(now);
            samples.connections.forget_unasked(now);
            samples.channels.forget_unasked(now);
        }
    }
}

fn count_records(shard: &Shard) -> u64 {
    let histograms = shard.sessions.histograms().into_iter().chain(shard.queues.histograms());
    histograms.map(|histogram| histogram.len()).sum()
}

pub fn resident_bytes() -> u64 {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let pages = statm.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0);
    pages * rustix::param::page_size() as u64
}

/// How many are open, and how many may be.
pub fn descriptors() -> (usize, u64) {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    (std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count), limit.current.unwrap_or(0))
}

/// Whether publishers wait, on any shard, for messages to leave memory.
pub fn has_memory_alarm(shards: &[ShardFigures]) -> bool {
    shards.iter().any(|shard| shard.queues.memory_is_overrun || shard.sessions.alarm.memory)
}

pub fn connection_count(shards: &[ShardFigures]) -> usize {
    shards.iter().map(|shard| shard.sessions.connections).sum()
}
