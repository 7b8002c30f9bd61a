//! What the connections of a shard share.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use slotmap::SlotMap;

use super::consume::Consumer;
use super::output::Buffers;
use super::{Alarm, Census, PasswordCheck, SessionCounters};
use crate::base::{ConnectionKey, Time};
use crate::latency::Recorder;
use crate::mail::{ChannelKey, ConsumerKey};
use crate::topology::Router;

#[derive(Clone, Copy, Debug)]
pub struct SessionLimits {
    pub connections: u32,
    pub message_bytes: usize,
    /// Of messages that are partly received or in open transactions: per connection, and in all.
    pub unfinished_bytes_each: usize,
    pub unfinished_bytes: usize,
    /// Of publishes that a shard's connections have sent and the queues have not taken yet.
    pub credit_bytes: usize,
}

pub struct Common {
    pub limits: SessionLimits,
    pub census: Arc<Census>,
    pub consumers: SlotMap<ConsumerKey, Consumer>,
    pub router: Router,
    pub buffers: Buffers,
    pub ready: VecDeque<ConnectionKey>,
    pub resumable: Vec<ConnectionKey>,
    pub finished: Vec<ConnectionKey>,
    pub timers: BTreeSet<(Time, ConnectionKey)>,
    /// Channels whose wait includes a time, in order.
    pub pauses: VecDeque<(Time, ChannelKey)>,
    pub password_checks: Vec<PasswordCheck>,
    pub credit_used: usize,
    pub alarm: Alarm,
    /// When connections that the alarm slows may next publish a little.
    pub refill_at: Time,
    pub is_stopping: bool,
    pub counters: SessionCounters,
    pub publish_to_delivery: Recorder,
    pub publish_to_confirm: Recorder,
    seed: [u8; 32],
    drawn: u64,
}

impl Common {
    pub fn new(limits: SessionLimits, census: Arc<Census>, seed: [u8; 32]) -> Self {
        Self {
            limits,
            census,
            consumers: SlotMap::default(),
            router: Router::default(),
            buffers: Buffers::default(),
            ready: VecDeque::new(),
            resumable: Vec::new(),
            finished: Vec::new(),
            timers: BTreeSet::new(),
            pauses: VecDeque::new(),
            password_checks: Vec::new(),
            credit_used: 0,
            alarm: Alarm::default(),
            refill_at: Time::NEVER,
            is_stopping: false,
            counters: SessionCounters::default(),
            publish_to_delivery: Recorder::default(),
            publish_to_confirm: Recorder::default(),
            seed,
            drawn: 0,
        }
    }

    /// Bytes that no client can predict.
    pub fn draw<const N: usize>(&mut self) -> [u8; N] {
        self.drawn += 1;
        let digest =
            Sha256::new().chain_update(self.seed).chain_update(self.drawn.to_le_bytes()).finalize();
        std::array::from_fn(|index| digest[index])
    }

    pub fn new_name(&mut self, prefix: &str) -> String {
        format!("{prefix}{}", URL_SAFE_NO_PAD.encode(self.draw::<16>()))
    }
}
