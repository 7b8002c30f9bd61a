//! One client that keeps within every limit on a single thing, and takes very many of them.

use std::net::TcpStream;

use warrenmq::base::limits::*;
use warrenmq::wire::{Table, Value};

use super::*;

/// Declares or binds something under the name given.
type Hoarder<'h> = dyn Fn(&str) -> Result<Command, Closed> + 'h;

fn padding(bytes: usize) -> Table {
    table! { "padding" => &*"p".repeat(bytes) }
}

fn transient_queue(queue: &str, arguments: Table) -> QueueDeclare<'_> {
    QueueDeclare { queue, arguments, ..Default::default() }
}

#[test]
fn arguments_are_limited_by_the_memory_that_they_take() {
    let broker = Options::shards(1).start();
    broker.channel().declare_with("q", padding(ARGUMENT_BYTES - KIB));
    let voids = table! { "a" => Value::Array(vec![Value::Void; KIB]) };
    for arguments in [padding(ARGUMENT_BYTES), voids] {
        let arguments = || arguments.clone();
        let (queue, source) = ("q", "amq.direct");
        let bind =
            QueueBind { queue, exchange: source, arguments: arguments(), ..Default::default() };
        let declare = ExchangeDeclare { arguments: arguments(), ..exchange("x", "direct") };
        for refusal in [
            broker.channel().refusal(durable_queue("other", arguments())),
            broker.channel().refusal(declare),
            broker.channel().refusal(bind),
        ] {
            refusal.assert_starts_with("channel 406").assert_mentions("limit (16384)");
        }
    }
}

#[test]
fn large_definitions_share_a_quota_that_deleting_gives_back() {
    let broker = Options::shards(4).config("memory_limit = \"32 MiB\"").start();
    let channel = broker.channel();
    let bind = |source, routing_key: &str, arguments| {
        let queue = "q";
        channel.try_call(QueueBind {
            queue,
            exchange: source,
            routing_key,
            arguments,
            no_wait: false,
            ..Default::default()
        })
    };
    let criteria = |name: &str| {
        Table((0..100).map(|index| (format!("{name}.{index}"), Value::Void)).collect())
    };
    let hoarders: [&Hoarder; 5] = [
        &|name| channel.try_call(transient_queue(name, padding(15 * KIB))),
        &|name| channel.try_call(transient_queue(name, table! { "x-max-priority" => 255 })),
        &|name| {
            let (durable, arguments) = (false, padding(15 * KIB));
            channel.try_call(ExchangeDeclare { durable, arguments, ..exchange(name, "direct") })
        },
        &|name| bind("amq.topic", &format!("{name}{}", ".".repeat(250)), table! {}),
        &|name| bind("amq.headers", "", criteria(name)),
    ];
    for hoard in hoarders {
        let counts = [(); 2].map(|()| {
            channel.call(transient_queue("q", table! {}));
            let refused = |count| Some((count, hoard(&format!("{count}")).err()?));
            let (count, refusal) = (0..500).find_map(refused).expect("a limit");
            refusal.assert_starts_with("channel 406").assert_mentions("memory for large arguments");
            channel.call(ChannelOpen::default());
            channel.call(transient_queue("plain", table! { "x-max-length" => 1 }));
            for name in
                (0..count).map(|count| count.to_string()).chain(["q".into(), "plain".into()])
            {
                channel.send(QueueDelete { queue: &name, no_wait: true, ..Default::default() });
                channel.send(ExchangeDelete {
                    exchange: &name,
                    no_wait: true,
                    ..Default::default()
                });
            }
            count
        });
        assert!(counts[0] > 10 && counts[0] == counts[1], "{counts:?}");
    }
}

#[test]
fn a_connection_that_hoards_consumer_arguments_is_closed() {
    for broker in capped_brokers() {
        let (channel, neighbour) = (broker.channel(), broker.channel());
        channel.declare("q");
        let hoard = |_| {
            channel
                .try_call(BasicConsume { arguments: padding(100 * KIB), ..consume("q", "") })
                .err()
        };
        let refusal = (0..2000).find_map(hoard).expect("a limit");
        refusal.assert_starts_with("connection 506").assert_mentions("holds the most");
        neighbour.ping().unwrap();
        broker.assert_serves();
    }
}

/// Sends the same bytes on many connections, and then the broker must still serve a neighbour.
fn hoard_on_connections(count: usize, bytes: &[u8]) {
    for broker in capped_brokers() {
        let neighbour = broker.channel();
        neighbour.declare("q");
        let hoard = |_| {
            let channel = broker.channel();
            send_until_pushed_back(&channel.connection, [bytes.to_vec()].into_iter());
            channel
        };
        let _hoarders: Vec<_> = (0..count).map(hoard).collect();
        let closing = broker.wait_for_log("closing a connection");
        assert!(closing["reason"].as_str().unwrap().contains("holds the most"), "{closing}");
        neighbour.ping().unwrap();
    }
}

#[test]
#[ignore = "takes many seconds"]
fn connections_that_hoard_channels_are_closed() {
    let open = |number| encoded(number, ChannelOpen::default());
    hoard_on_connections(150, &(2..=CHANNEL_MAX).flat_map(open).collect::<Vec<_>>());
}

#[test]
fn connections_that_hoard_small_transactions_are_closed() {
    let mut bytes = Vec::new();
    for number in 2..100 {
        bytes.extend(encoded(number, ChannelOpen::default()));
        bytes.extend(encoded(number, TxSelect {}));
        Message::to("q", vec![0; 60 * KIB]).encode(number, FRAME_MAX_BYTES, &mut bytes);
    }
    hoard_on_connections(30, &bytes);
}

#[test]
#[ignore = "takes many seconds"]
fn connections_that_each_leave_a_frame_unfinished_are_closed() {
    let mut bytes = Vec::new();
    warrenmq::wire::write_body(&mut bytes, 1, &vec![0; 127 * KIB], FRAME_MAX_BYTES);
    bytes.pop();
    hoard_on_connections(900, &bytes);
}

/// A message of 4 MiB in each of more queues than memory holds, and their names.
fn fill_many_queues(channel: &Channel) -> Vec<String> {
    let queues: Vec<_> = (0..40).map(|index| index.to_string()).collect();
    for queue in &queues {
        channel.declare(queue);
        channel.bind(queue, "amq.fanout", "");
    }
    channel.select_confirms();
    channel.publish(Message::new("amq.fanout", "", vec![1; 4 * MIB]).persistent());
    channel.publish(Message::new("amq.fanout", "", "second").persistent());
    assert_eq!(channel.confirms([1, 2]), [true; 2]);
    queues
}

#[test]
fn requeued_messages_leave_memory_and_keep_their_place() {
    for broker in capped_brokers() {
        let channel = broker.channel();
        let queues = fill_many_queues(&channel);
        queues.iter().for_each(|queue| channel.requeue(channel.get(queue).unwrap().tag));
        for queue in &queues {
            let take =
                |_| channel.get(queue).inspect(|delivery| channel.ack(delivery.tag)).unwrap();
            let [first, second] = [(); 2].map(take);
            assert!(first.redelivered && first.body == vec![1; 4 * MIB]);
            assert_eq!((second.redelivered, &*second.text()), (false, "second"));
        }
    }
}

#[test]
fn requeued_messages_that_left_memory_still_expire_and_are_purged() {
    let broker = Options::shards(1).config("memory_limit = \"8 MiB\"").start();
    let channel = broker.channel();
    channel.declare_dead_lettering("q", table! {});
    let hold_three = || {
        channel.fill("q", (0..3).map(|number| vec![number; MIB]));
        let holders = [(); 3].map(|()| broker.channel());
        holders.iter().for_each(|holder| drop(holder.wait_and_get("q")));
        holders
    };
    hold_three().iter().for_each(Channel::close);
    assert_eq!(channel.ready("q"), 3);
    channel.call(QueuePurge { queue: "q", ..Default::default() });
    assert_eq!(channel.ready("q"), 0);

    let holders = hold_three();
    let policy = serde_json::json!({ "pattern": "^q$", "definition": { "message-ttl": 1000 } });
    broker.api().put("/api/policies/%2F/expire", policy);
    holders.iter().for_each(Channel::close);
    channel.wait_for_ready("dead", 3);
}

#[test]
fn connections_that_each_hold_a_large_message_are_closed() {
    let broker = Options::shards(1).config("memory_limit = \"77 MiB\"").start();
    let neighbour = broker.channel();
    let hold = |queue: &String| {
        let channel = broker.channel();
        channel.consume(queue);
        channel.delivery();
        channel
    };
    let _holders: Vec<_> = fill_many_queues(&neighbour).iter().map(hold).collect();
    let closing = broker.wait_for_log("closing a connection");
    assert!(closing["reason"].as_str().unwrap().contains("holds the most"), "{closing}");
    neighbour.ping().unwrap();
}

/// Far over a budget of 77 MiB, until the upload is dropped.
fn swell_heap(broker: &Broker) -> TcpStream {
    let mut upload = TcpStream::connect(broker.address("http")).unwrap();
    let head = format!(
        "POST /api/definitions HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
         authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\ncontent-length: {}\r\n\r\n",
        120 * MIB + 1
    );
    upload.write_all(&[head.into_bytes(), vec![b' '; 120 * MIB]].concat()).unwrap();
    broker.wait_for_log("memory is nearly used up: publishers are blocked");
    upload
}

#[test]
fn publishers_are_blocked_while_the_heap_is_far_over_the_budget() {
    let broker = Options::shards(1).config("memory_limit = \"77 MiB\"").start();
    let publisher = broker.channel();
    let upload = swell_heap(&broker);
    publisher.select_confirms();
    publisher.publish(Message::to("q", ""));
    publisher.connection.receive(0, |told| told.method().name() == "connection.blocked").unwrap();
    assert_eq!(broker.api().get("/api/nodes")[0]["mem_alarm"], true);
    let (status, refusal) = broker.api().request("GET", "/api/aliveness-test/%2F", ().into());
    assert_eq!(
        (status, &refusal["reason"]),
        (503, &"publishers are blocked: low on memory".into())
    );
    drop(upload);
    assert_eq!(publisher.confirms([1]), [true]);
}

#[test]
fn one_slow_consumer_of_the_largest_messages_is_not_closed() {
    let broker = Options::shards(1).config("memory_limit = \"77 MiB\"").start();
    let (publisher, consumer) = (broker.channel(), broker.channel());
    publisher.declare("q");
    publisher.fill("q", (0..3).map(|number| vec![number; 77 * MIB / 8]));
    consumer.send(BasicConsume { no_wait: true, ..consume("q", "c") });
    publisher.wait_for_ready("q", 1);
    drop(swell_heap(&broker));
    for number in 0..3 {
        let delivery = consumer.delivery();
        assert_eq!(delivery.body[0], number);
        consumer.ack(delivery.tag);
    }
}
