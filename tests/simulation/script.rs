//! One client that does as a test says, on one shard and on virtual time.

use std::sync::Arc;
use std::time::Duration;

use warrenmq::wire::method::*;
use warrenmq::wire::{Properties, RawTable, Table, write_content};

use crate::harness::rig::{FRAME_MAX, Rig};
use crate::harness::{Clock, MemoryDisk};

/// Over half of the rig's memory, so that it leaves RAM unless a consumer holds it.
pub const LARGE_BYTES: usize = 17 << 10;

/// Three seconds pass after each thing that it sends.
pub struct Script {
    pub disk: Arc<MemoryDisk>,
    pub rig: Rig,
    pub socket: usize,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let disk = MemoryDisk::new(|_| false);
        let mut rig = Rig::start(&disk, 1, Clock::new(seed)).unwrap();
        let socket = rig.connect();
        let mut script = Self { disk, rig, socket };
        script.send([ChannelOpen::default()]);
        script
    }

    pub fn send(&mut self, methods: impl IntoIterator<Item = impl Encode>) {
        let mut bytes = Vec::new();
        methods.into_iter().for_each(|method| method.encode(1, &mut bytes));
        self.send_bytes(&bytes);
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.rig.send(self.socket, bytes);
        assert!(self.rig.wait(Duration::from_secs(3)), "the broker never comes to rest");
    }

    pub fn declare(&mut self, queue: &str, arguments: impl Into<Table>) {
        self.send([QueueDeclare { queue, arguments: arguments.into(), ..Default::default() }]);
    }

    /// All have the same key for deduplication. The first byte is the priority too.
    pub fn publish(&mut self, queue: &str, body: &[u8]) {
        let headers = Table::from([("x-deduplication-header", "key".into())]).to_raw();
        let (headers, priority) = (Some(RawTable(&headers)), body.first().copied());
        self.publish_with(queue, &Properties { headers, priority, ..Default::default() }, body);
    }

    pub fn publish_with(&mut self, queue: &str, properties: &Properties, body: &[u8]) {
        let mut bytes = Vec::new();
        BasicPublish { routing_key: queue.as_bytes(), ..Default::default() }.encode(1, &mut bytes);
        write_content(&mut bytes, 1, &properties.encode(), body, FRAME_MAX);
        self.send_bytes(&bytes);
    }

    pub fn get(&mut self, queue: &str) -> Option<Vec<u8>> {
        self.send([BasicGet { queue, ..Default::default() }]);
        let answer = self.rig.heard(self.socket).last().unwrap();
        assert!(matches!(answer.id, BasicGetOk::ID | BasicGetEmpty::ID));
        (answer.id == BasicGetOk::ID).then_some(answer.body)
    }

    pub fn requeue(&mut self, delivery_tag: u64) {
        self.send([BasicReject { delivery_tag, requeue: true }]);
    }

    /// `None` if the queue is gone.
    pub fn ready_after(&mut self, queue: &str, seconds: u64) -> Option<u64> {
        self.rig.wait(Duration::from_secs(seconds));
        self.rig.broker.report_queue(queue).map(|report| report.ready)
    }
}
