//! Named workloads. Each is nothing more than a line of options.

pub struct Preset {
    pub name: &'static str,
    pub description: &'static str,
    pub options: &'static str,
}

const fn preset(name: &'static str, description: &'static str, options: &'static str) -> Preset {
    Preset { name, description, options }
}

pub const DEFAULT: [&str; 3] = ["small", "acked", "latency"];
pub const CUSTOM: Preset = preset("custom", "as given on the command line", "");

/// Those that wait for the disk use quorum queues, as RabbitMQ's classic queues confirm unsynced.
#[rustfmt::skip]
pub const PRESETS: &[Preset] = &[
    preset("small", "16 B, no acks",
        "--size 16"),
    preset("acked", "1 KiB, an ack for each",
        "--size 1KiB --prefetch 1000"),
    preset("medium", "4 KiB to 64 KiB, acked",
        "--size 4KiB,16KiB,64KiB --prefetch 100"),
    preset("large", "1 MiB, acked",
        "--size 1MiB --prefetch 16"),
    preset("latency", "a steady 10,000 msg/s",
        "--rate 10000 --batch 1 --prefetch 100"),

    preset("fanout", "256 B to 50 queues",
        "--exchange fanout --queues 50"),
    preset("topic", "10,000 wildcard bindings",
        "--exchange topic --bindings 10000 --queues 10 --size 64"),
    preset("headers", "100 bindings on headers",
        "--exchange headers --bindings 100 --queues 10"),
    preset("binding-churn", "100,000 bindings, some changing",
        "--exchange topic --bindings 100000 --queues 10 --size 64 \
         --churn bindings --churn-rate 200"),
    preset("spray", "8 publishers over 200 queues",
        "--publishers 8 --queues 200 --prefetch 100"),
    preset("shared-queue", "16 publishers, 16 consumers",
        "--publishers 16 --consumers 16 --prefetch 100"),

    preset("ordinary", "128 clients, a message a write",
        "--publishers 64 --queues 64 --batch 1 --properties --size 512 --prefetch 50"),
    preset("prefetch-1", "8 workers, one task at a time",
        "--consumers 8 --prefetch 1 --properties --in-flight 1000"),
    preset("get", "4 clients poll with basic.get",
        "--consumers 4 --get --ack each --in-flight 1000"),
    preset("request-reply", "16 callers await each reply",
        "--reply queue --publishers 16 --in-flight 16 --consumers 4 --prefetch 16"),

    preset("durable", "1 KiB, synced and confirmed",
        "--size 1KiB --persistent --confirm 1000 --prefetch 1000 \
         --queue-argument x-queue-type=quorum"),
    preset("durable-many", "64 publishers await each sync",
        "--size 1KiB --persistent --confirm 1 --prefetch 100 --publishers 64 --queues 64 \
         --queue-argument x-queue-type=quorum"),
    preset("durable-fanout", "1 KiB synced to 10 queues",
        "--size 1KiB --persistent --confirm 1000 --prefetch 1000 --exchange fanout --queues 10 \
         --queue-argument x-queue-type=quorum"),
    preset("durable-latency", "a steady 5,000 msg/s, synced",
        "--size 4KiB --persistent --confirm 1000 --prefetch 1000 --rate 5000 --batch 1 \
         --duration 30s --queue-argument x-queue-type=quorum"),
    preset("backlog", "2 million messages in, then out",
        "--persistent --confirm 5000 --prefetch 1000 --backlog 2000000 --count 0"),

    preset("ttl", "consumed within their TTL",
        "--expiration 1h --queue-argument x-message-ttl=7200000 --prefetch 1000"),
    preset("expiry", "expired, then dead-lettered",
        "--expiration 5ms --dead-letter expired --prefetch 1000"),
    preset("dead-letter", "rejected, then dead-lettered",
        "--dead-letter rejected --prefetch 1000"),
    preset("priorities", "10 priorities",
        "--priorities 10 --prefetch 1000"),
    preset("delay", "delayed by 10 ms",
        "--exchange direct --delay 10ms --in-flight 100000 --prefetch 1000"),
    preset("transactions", "8 publishers commit 10 at a time",
        "--publishers 8 --transaction 10 --prefetch 1000"),
    preset("direct-reply", "1,000 calls in flight",
        "--reply direct --publishers 4 --in-flight 1000 --prefetch 1000"),

    preset("connection-churn", "opened and closed in turn",
        "--publishers 0 --consumers 0 --churn connections"),
    preset("idle", "15,000 consumers with heartbeats",
        "--queues 15000 --rate 1000 --batch 1 --heartbeat 5 --duration 30s"),
    preset("soak", "30 minutes of mixed load and churn",
        "--publishers 8 --queues 16 --exchange topic --bindings 1000 --size 64,256,1KiB,16KiB \
         --persistent=half --properties --priorities 3 --mandatory --confirm 200 --prefetch 100 \
         --resubscribe 5000 --churn connections,channels,queues,bindings --churn-rate 50 \
         --heartbeat 10 --duration 30m"),
];

pub fn listing() -> String {
    let entry = |Preset { name, description, options }: &Preset| {
        format!("{name:18}{description}\n{:18}{options}\n", "")
    };
    PRESETS.iter().map(entry).collect()
}
