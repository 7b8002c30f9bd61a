//! A whole shard without its sockets: frames in, through a queue, frames out.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use warrenmq::base::{ConnectionKey, ShardId, Time};
use warrenmq::config::Config;
use warrenmq::disk::LocalDisk;
use warrenmq::server::Sizing;
use warrenmq::session::Peer;
use warrenmq::shard::{Foundation, Shard};
use warrenmq::topology::{Command, QueueDeclaration};
use warrenmq::wire::method::*;
use warrenmq::wire::{PROTOCOL_HEADER, write_content};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH: u64 = 100;

/// A shard, and a connection to it that consumes the queue `q`.
fn consuming(folder: &tempfile::TempDir, no_ack: bool) -> (Shard, ConnectionKey) {
    let disk = Arc::new(LocalDisk::create(folder.path()).unwrap());
    let sizing =
        Sizing::new(&Config { shards: Some(1), ..Config::default() }, disk.space().unwrap());
    let mut foundation = Foundation::read(disk, sizing.shards, 0).unwrap();
    let queue = QueueDeclaration { vhost: "/".into(), name: "q".into(), ..Default::default() };
    foundation.topology.execute(Command::DeclareQueue(queue), &mut Vec::new()).unwrap();
    foundation.store().unwrap();
    let mut shard = foundation.open_shard(ShardId(0), &Arc::default(), [0; 32], Time(1)).unwrap();

    let address = ([127, 0, 0, 1], 0).into();
    let (sessions, around) = shard.sessions();
    let peer = Peer {
        address,
        local_address: address,
        tls: false,
        identity: Some("guest".into()),
        internal: false,
    };
    let connection = sessions.handle_accept(peer, &around);
    let mut input = PROTOCOL_HEADER.to_vec();
    ConnectionStartOk { mechanism: "EXTERNAL", ..Default::default() }.encode(0, &mut input);
    ConnectionTuneOk::default().encode(0, &mut input);
    ConnectionOpen { virtual_host: "/", ..Default::default() }.encode(0, &mut input);
    ChannelOpen::default().encode(1, &mut input);
    BasicConsume { queue: "q", consumer_tag: b"c", no_ack, ..Default::default() }
        .encode(1, &mut input);
    turn(&mut shard, connection, &input);
    (shard, connection)
}

/// Returns how many bytes came out.
fn turn(shard: &mut Shard, connection: ConnectionKey, input: &[u8]) -> usize {
    shard.handle_input(connection, input);
    let mut sent = 0;
    loop {
        shard.settle();
        let (sessions, mut around) = shard.sessions();
        let Some(output) = sessions.take_output(connection, &mut around) else { break };
        sent += output.len();
        sessions.recycle(black_box(output));
    }
    shard.end_turn(Time(1));
    sent
}

fn through_a_queue(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("queue");
    group.throughput(Throughput::Elements(BATCH));
    for (name, body_bytes, no_ack) in [("16 B, no ack", 16, true), ("1 KiB, acked", 1024, false)] {
        let folder = tempfile::tempdir().unwrap();
        let (mut shard, connection) = consuming(&folder, no_ack);
        let mut input = Vec::new();
        if !no_ack {
            BasicAck { delivery_tag: 0, multiple: true }.encode(1, &mut input);
        }
        for _ in 0..BATCH {
            BasicPublish { routing_key: b"q", ..Default::default() }.encode(1, &mut input);
            write_content(&mut input, 1, &[0, 0], &vec![7; body_bytes], 4096);
        }
        assert!(turn(&mut shard, connection, &input) > BATCH as usize * body_bytes);
        group.bench_function(name, |bencher| bencher.iter(|| turn(&mut shard, connection, &input)));
    }
}

criterion_group!(benches, through_a_queue);
criterion_main!(benches);
