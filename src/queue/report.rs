//! What queues tell an operator.

use super::Queues;
use crate::base::QueueId;
use crate::latency::Histogram;
use crate::mail::{ConsumerId, Delivery};
use crate::store::StoreUsage;

/// Totals since the broker started.
#[derive(Clone, Copy, Debug, Default)]
pub struct QueueCounters {
    pub published: u64,
    /// By `basic.deliver` and `basic.get-ok`; the next two count parts of these.
    pub delivered: u64,
    pub delivered_no_ack: u64,
    pub redelivered: u64,
    pub acked: u64,
    pub dead_lettered: u64,
}

impl QueueCounters {
    #[inline]
    pub(super) fn count_delivery(&mut self, delivery: &Delivery, no_ack: bool) {
        self.delivered += 1;
        self.delivered_no_ack += u64::from(no_ack);
        self.redelivered += u64::from(delivery.redelivered);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueReport {
    pub ready: u64,
    pub ready_body_bytes: u64,
    pub unacked: u64,
    /// Delayed, or waiting for a retry.
    pub held: u64,
    pub consumers: usize,
    /// Set if the queue has a single active consumer.
    pub active_consumer: Option<ConsumerId>,
    pub memory_bytes: usize,
    pub counters: QueueCounters,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct QueuesReport {
    pub queues: usize,
    pub memory_bytes: usize,
    pub memory_is_overrun: bool,
    pub counters: QueueCounters,
    pub durable: StoreUsage,
    pub spill: StoreUsage,
}

impl Queues {
    pub fn report(&self) -> QueuesReport {
        let services = &self.services;
        QueuesReport {
            queues: self.queues.len(),
            memory_bytes: services.memory.used_bytes,
            memory_is_overrun: services.memory.is_overrun(),
            counters: services.totals,
            durable: services.durable.usage(),
            spill: services.spill.usage(),
        }
    }

    pub fn report_queue(&self, id: QueueId) -> Option<QueueReport> {
        let queue = self.queues.get(&id)?;
        let (contents, consumers) = (&queue.contents, &queue.consumers);
        let windows: usize = contents.all_lanes().map(|lane| lane.resident_bytes()).sum();
        Some(QueueReport {
            ready: contents.ready(),
            ready_body_bytes: contents.ready_body_bytes(),
            unacked: consumers.all.values().map(|consumer| consumer.unacked.len() as u64).sum(),
            held: contents.held_count(),
            consumers: consumers.count(),
            active_consumer: consumers.single_active().map(|slot| consumers.all[slot].id),
            memory_bytes: windows
                + consumers.all.values().map(|consumer| consumer.unacked_footprint).sum::<usize>(),
            counters: queue.counters,
        })
    }

    /// Of delivery to ack, of sync time, and of bytes per sync.
    pub fn histograms(&self) -> [&Histogram; 3] {
        [
            self.services.delivery_to_ack.histogram(),
            &self.services.sync,
            &self.services.sync_batch_bytes,
        ]
    }
}
