//! What it costs to parse and to encode frames, methods, properties and field tables.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use warrenmq::base::limits::FRAME_MAX_BYTES;
use warrenmq::wire::method::{BasicAck, BasicDeliver, BasicPublish, QueueDeclare};
use warrenmq::wire::{
    ContentHeader, Encode, Frame, FrameKind, Method, MethodId, Properties, RawTable, Table, Value,
    write_content,
};

/// About what one read or one write holds under load.
const BATCH_MESSAGES: u64 = 256;

fn headers() -> Table {
    Table::from([
        ("traceparent", "00-5d1c0a93b27e4f68a1c4000001000042-3e8f51b7c2d94a06-01".into()),
        ("retries", 3.into()),
        ("replayed", false.into()),
        ("limits", Value::Array(vec![30.into(), Value::Void])),
        ("origin", Table::from([("host", "worker-7".into())]).into()),
        ("tenant", "example".into()),
    ])
}

fn minimal_properties() -> Properties<'static> {
    Properties { delivery_mode: Some(Properties::PERSISTENT), ..Default::default() }
}

fn typical_properties(headers: &[u8]) -> Properties<'_> {
    Properties {
        content_type: Some(b"application/json"),
        headers: Some(RawTable(headers)),
        correlation_id: Some(b"7c9e6679-7425-40de-944b-000001000042"),
        reply_to: Some(b"replies.worker-7"),
        timestamp: Some(1_800_000_000),
        ..minimal_properties()
    }
}

fn publish() -> BasicPublish<'static> {
    BasicPublish { exchange: b"orders", routing_key: b"eu.created", ..Default::default() }
}

fn deliver() -> BasicDeliver<'static> {
    let BasicPublish { exchange, routing_key, .. } = publish();
    let consumer_tag = b"worker-7";
    BasicDeliver { consumer_tag, delivery_tag: 42, redelivered: false, exchange, routing_key }
}

fn write_batch(out: &mut Vec<u8>, method: &impl Encode, properties: &[u8], body: &[u8]) {
    out.clear();
    for _ in 0..BATCH_MESSAGES {
        black_box(method).encode(1, out);
        write_content(out, 1, black_box(properties), black_box(body), FRAME_MAX_BYTES);
    }
}

fn parse_publishes(mut input: &[u8]) -> warrenmq::wire::Result<()> {
    while let Some(frame) = Frame::parse(input, FRAME_MAX_BYTES)? {
        input = &input[frame.wire_bytes()..];
        match frame.kind {
            FrameKind::Method => {
                _ = black_box(BasicPublish::decode(MethodId::split(frame.payload)?.1)?)
            }
            FrameKind::Header => _ = black_box(ContentHeader::decode(frame.payload)?),
            _ => _ = black_box(frame.payload),
        }
    }
    Ok(())
}

fn frames(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("frames");
    group.throughput(Throughput::Elements(BATCH_MESSAGES));
    let properties = minimal_properties().encode();
    for size in [16, 1024] {
        let (body, mut bytes) = (vec![7; size], Vec::new());
        write_batch(&mut bytes, &publish(), &properties, &body);
        group.bench_function(format!("parse publishes of {size} B"), |bencher| {
            bencher.iter(|| parse_publishes(black_box(&bytes)).unwrap());
        });
        group.bench_function(format!("encode deliveries of {size} B"), |bencher| {
            bencher.iter(|| write_batch(black_box(&mut bytes), &deliver(), &properties, &body));
        });
    }
}

fn methods(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("methods");
    let arguments = [("x-message-ttl", 60_000.into()), ("x-queue-type", "quorum".into())].into();
    for method in [
        Method::BasicPublish(publish()),
        Method::BasicDeliver(deliver()),
        Method::BasicAck(BasicAck { delivery_tag: 42, multiple: false }),
        Method::QueueDeclare(QueueDeclare { queue: "orders", arguments, ..Default::default() }),
    ] {
        let mut bytes = Vec::new();
        method.encode(1, &mut bytes);
        let payload = Frame::parse(&bytes, FRAME_MAX_BYTES).unwrap().unwrap().payload.to_vec();
        group.bench_function(format!("decode {}", method.name()), |bencher| {
            bencher.iter(|| Method::decode(black_box(&payload)).unwrap());
        });
        group.bench_function(format!("encode {}", method.name()), |bencher| {
            bencher.iter(|| {
                bytes.clear();
                black_box(&method).encode(1, black_box(&mut bytes));
            });
        });
    }
}

fn properties(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("properties");
    let headers = headers().to_raw();
    for (name, properties) in
        [("minimal", minimal_properties()), ("typical", typical_properties(&headers))]
    {
        let bytes = properties.encode();
        group.bench_function(format!("decode {name}"), |bencher| {
            bencher.iter(|| Properties::decode(black_box(&bytes)).unwrap());
        });
        group.bench_function(format!("encode {name}"), |bencher| {
            bencher.iter(|| black_box(&properties).encode());
        });
    }
}

fn tables(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("tables");
    let table = headers();
    let bytes = table.to_raw();
    let raw = || RawTable(black_box(&bytes));
    group.bench_function("validate", |bencher| bencher.iter(|| raw().validate().unwrap()));
    group.bench_function("find the last key", |bencher| {
        bencher.iter(|| raw().get("tenant").unwrap())
    });
    group.bench_function("decode", |bencher| bencher.iter(|| Table::from(raw())));
    group.bench_function("encode", |bencher| bencher.iter(|| black_box(&table).to_raw()));
}

criterion_group!(benches, frames, methods, properties, tables);
criterion_main!(benches);
