//! What a message costs on its way to another core, alone and in batches.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use warrenmq::base::{QueueAddress, QueueId, ShardId, Time};
use warrenmq::mail::Post;
use warrenmq::message::{Envelope, Packable, Traits};
use warrenmq::runtime::Ring;

fn across_cores(criterion: &mut Criterion) {
    let envelope = Envelope {
        exchange: b"",
        routing_key: b"q",
        properties: &[0, 0],
        traits: Traits::default(),
        published_at: Time(0),
    };
    let (message, queue) =
        (envelope.seal(&[7; 64]), QueueAddress { shard: ShardId(1), id: QueueId(1) });
    let (ring, is_done) = (Ring::default(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                ring.receive(|batch| {
                    let (_, mut enclosures) = batch.open();
                    enclosures
                        .messages(u32::MAX)
                        .for_each(|message| drop(black_box(message.keep())));
                });
            }
        });
        let mut group = criterion.benchmark_group("ring");
        let mut post = Post::new(ShardId(0), 2);
        for batch in [1, 64, 1024] {
            group.throughput(Throughput::Elements(batch));
            group.bench_function(BenchmarkId::new("messages per batch", batch), |bencher| {
                bencher.iter(|| {
                    for _ in 0..batch {
                        post.publish(&[queue], message.lend(), None);
                    }
                    while post.dispatch(|_, batch| ring.send(batch)) {
                        spin_loop();
                    }
                });
            });
        }
        is_done.store(true, Relaxed);
    });
}

criterion_group!(benches, across_cores);
criterion_main!(benches);
