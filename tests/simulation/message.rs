//! The messages of the workload. Each names itself, and its every byte follows from its number.

use std::time::Duration;

use fastrand::Rng;
use warrenmq::base::Time;
use warrenmq::wire::method::{BasicPublish, Encode};
use warrenmq::wire::{self, Properties, RawTable, Table};

use crate::layout::{CHURNED, FANNED_OUT, FANOUT, Queue};

const LABEL: &[u8] = b"message ";

#[derive(Clone, Debug)]
pub struct Message {
    pub id: usize,
    /// The channel that it was first published on, unique in the run.
    pub publisher: u64,
    pub published_at: Time,
    /// `None` for the fanout exchange.
    pub queue: Option<Queue>,
    pub is_persistent: bool,
    pub priority: u8,
    pub expiration: Option<Duration>,
    pub delay: Option<Duration>,
    filler_bytes: usize,
}

impl Message {
    pub fn new(
        id: usize,
        publisher: u64,
        queue: Option<Queue>,
        now: Time,
        random: &mut Rng,
    ) -> Self {
        let mut millis = |is_wanted: bool, chance, most| {
            (is_wanted && random.u8(..100) < chance)
                .then(|| Duration::from_millis(random.u64(1..most)))
        };
        Self {
            id,
            publisher,
            published_at: now,
            queue,
            expiration: millis(queue.is_some_and(Queue::has_dead_letters), 40, 150),
            delay: (millis(queue == Some(Queue::Delayed), 10, 2500)).or(millis(
                queue == Some(Queue::Delayed),
                90,
                100,
            )),
            is_persistent: queue.is_some_and(Queue::deduplicates) || random.u8(..3) > 0,
            priority: random.u8(..7),
            filler_bytes: match random.u8(..100) {
                0..2 => random.usize(16_000..40_000),
                2..20 => random.usize(..2_000),
                _ => random.usize(..100),
            },
        }
    }

    /// Every queue that it may reach.
    pub fn queues(&self) -> Vec<Queue> {
        self.queue.map_or_else(|| [&FANNED_OUT[..], &CHURNED].concat(), |queue| vec![queue])
    }

    pub fn body(&self) -> Vec<u8> {
        let mut body = [LABEL, &self.id.to_le_bytes()].concat();
        let pattern = format!("{:x},", self.id).into_bytes();
        body.extend_from_slice(&pattern.repeat(self.filler_bytes / pattern.len()));
        body
    }

    /// The number of the first message whose body begins in these bytes.
    pub fn find_id(bytes: &[u8]) -> Option<usize> {
        let start = bytes.windows(LABEL.len()).position(|window| window == LABEL)?;
        Some(usize::from_le_bytes(*bytes[start + LABEL.len()..].first_chunk()?))
    }

    /// The properties that no broker may change.
    pub fn lasting_properties(&self) -> Properties<'static> {
        Properties {
            delivery_mode: Some(1 + u8::from(self.is_persistent)),
            priority: Some(self.priority),
            timestamp: Some(self.id as u64),
            ..Properties::default()
        }
    }

    pub fn write(&self, channel: u16, frame_max: usize, out: &mut Vec<u8>) {
        let place = self.queue.map(Queue::place);
        let exchange =
            place.map_or(FANOUT, |place| place.source().filter(|it| *it != FANOUT).unwrap_or(""));
        let key = place.map(|place| place.name()).unwrap_or_default();
        BasicPublish {
            exchange: exchange.as_bytes(),
            routing_key: key.as_bytes(),
            ..Default::default()
        }
        .encode(channel, out);

        let mut headers = Table::default();
        if let Some(delay) = self.delay {
            headers.set("x-delay", delay.as_millis() as i64);
        }
        if self.queue.is_some_and(Queue::deduplicates) {
            headers.set("x-deduplication-header", &*self.id.to_string());
        }
        let headers = headers.to_raw();
        let expiration = self.expiration.map(|expiration| expiration.as_millis().to_string());
        let properties = Properties {
            headers: (!headers.is_empty()).then_some(RawTable(&headers)),
            expiration: expiration.as_deref().map(str::as_bytes),
            ..self.lasting_properties()
        };
        wire::write_content(out, channel, &properties.encode(), &self.body(), frame_max);
    }
}
