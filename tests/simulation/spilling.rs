//! Messages that have left memory, where the disk's timing or its damage matters.

use std::sync::Arc;
use std::time::Duration;

use warrenmq::wire::method::*;
use warrenmq::wire::{Properties, RawTable, Table, write_content};

use crate::harness::rig::{FRAME_MAX, Rig};
use crate::harness::{Clock, MemoryDisk};

/// Over half of the rig's memory, so that it leaves RAM unless a consumer holds it.
const LARGE_BYTES: usize = 17 << 10;

struct Client {
    disk: Arc<MemoryDisk>,
    rig: Rig,
    socket: usize,
}

impl Client {
    fn new() -> Self {
        let disk = MemoryDisk::new(|_| false);
        let mut rig = Rig::start(&disk, 1, Clock::new(0)).unwrap();
        let socket = rig.connect();
        let mut client = Self { disk, rig, socket };
        client.send([ChannelOpen::default()]);
        client
    }

    fn send(&mut self, methods: impl IntoIterator<Item = impl Encode>) {
        let mut bytes = Vec::new();
        methods.into_iter().for_each(|method| method.encode(1, &mut bytes));
        self.send_bytes(&bytes);
    }

    fn send_bytes(&mut self, bytes: &[u8]) {
        self.rig.send(self.socket, bytes);
        assert!(self.rig.wait(Duration::from_secs(3)), "the broker never comes to rest");
    }

    fn declare(&mut self, queue: &str, arguments: impl Into<Table>) {
        self.send([QueueDeclare { queue, arguments: arguments.into(), ..Default::default() }]);
    }

    /// All have the same key for deduplication. The first byte is the priority too.
    fn publish(&mut self, queue: &str, body: &[u8]) {
        let headers = Table::from([("x-deduplication-header", "key".into())]).to_raw();
        let (headers, priority) = (Some(RawTable(&headers)), body.first().copied());
        let properties = Properties { headers, priority, ..Default::default() };
        let mut bytes = Vec::new();
        BasicPublish { routing_key: queue.as_bytes(), ..Default::default() }.encode(1, &mut bytes);
        write_content(&mut bytes, 1, &properties.encode(), body, FRAME_MAX);
        self.send_bytes(&bytes);
    }

    fn get(&mut self, queue: &str) -> Option<Vec<u8>> {
        self.send([BasicGet { queue, ..Default::default() }]);
        let answer = self.rig.heard(self.socket).last().unwrap();
        assert!(matches!(answer.id, BasicGetOk::ID | BasicGetEmpty::ID));
        (answer.id == BasicGetOk::ID).then_some(answer.body)
    }

    fn requeue(&mut self, delivery_tag: u64) {
        self.send([BasicReject { delivery_tag, requeue: true }]);
    }

    /// Spoils the newest copy of a body that is all this byte.
    fn damage(&self, byte: u8) {
        let copies = self.disk.files().into_iter().filter_map(|(path, content)| {
            Some((path, content.windows(64).rposition(|window| window == [byte; 64])?))
        });
        let (path, offset) = copies.max().expect("it has spilled");
        self.disk.damage(&path, |content| content[offset] = 0);
    }
}

#[test]
fn a_get_is_answered_although_memory_holds_no_two_heads_at_once() {
    let mut client = Client::new();
    client.declare("q", [("x-message-ttl", 3_600_000.into()), ("x-max-priority", 5.into())]);
    (1..=5).for_each(|priority| client.publish("q", &[priority; LARGE_BYTES]));
    assert_eq!(client.get("q").unwrap(), [5; LARGE_BYTES]);
    client.requeue(1);
    assert_eq!(client.get("q").unwrap(), [5; LARGE_BYTES]);
}

#[test]
fn a_head_that_left_memory_expires_on_time() {
    let mut client = Client::new();
    client.declare("q", [("x-message-ttl", 60_000.into())]);
    let ready_after = |client: &mut Client, seconds| {
        client.rig.wait(Duration::from_secs(seconds));
        client.rig.broker.report_queue("q").unwrap().ready
    };
    client.publish("q", &[1; LARGE_BYTES]);
    assert_eq!(ready_after(&mut client, 27), 1);
    client.publish("q", &[2; LARGE_BYTES]);
    assert_eq!([26, 2, 28, 2].map(|seconds| ready_after(&mut client, seconds)), [2, 1, 1, 0]);
}

#[test]
fn a_spilled_message_that_is_damaged_leaves_nothing_behind() {
    for is_requeued in [false, true] {
        let mut client = Client::new();
        client.declare("q", [("x-message-deduplication", true.into())]);
        client.publish("q", &[1; LARGE_BYTES]);
        if is_requeued {
            client.get("q").unwrap();
            client.requeue(1);
        }
        client.damage(1);
        assert_eq!(client.get("q"), None);
        assert_eq!(client.rig.broker.reports().next().unwrap().spill.live_bytes, 0);
        client.publish("q", b"again");
        assert_eq!(client.get("q").unwrap(), b"again");
    }
}

#[test]
fn queues_that_read_requeued_messages_at_once_share_the_memory() {
    let mut client = Client::new();
    let queues: Vec<_> = (0..32).map(|number| number.to_string()).collect();
    for queue in &queues {
        client.declare(queue, []);
        (0..16).for_each(|_| client.publish(queue, b""));
        client.send((0..16).map(|_| BasicGet { queue, ..Default::default() }));
        client.send([BasicRecover { requeue: true }]);
    }
    let spilled_bytes = |client: &Client| {
        let files = client.disk.files().into_iter();
        files.map(|(_, content)| content.iter().filter(|byte| **byte != 0).count()).sum::<usize>()
    };
    let before = spilled_bytes(&client);
    let mut bytes = Vec::new();
    for (channel, queue) in (2..).zip(&queues) {
        ChannelOpen::default().encode(channel, &mut bytes);
        BasicGet { queue, no_ack: true, ..Default::default() }.encode(channel, &mut bytes);
    }
    client.send_bytes(&bytes);
    assert_eq!(spilled_bytes(&client), before);
}
