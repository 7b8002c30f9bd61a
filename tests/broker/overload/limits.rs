//! Each stated limit refuses clearly, and leaves everybody else alone.

use warrenmq::base::limits::*;
use warrenmq::wire::{FrameKind, Table, write_body};

use super::*;

fn limited(limits: &str) -> impl Iterator<Item = Capped> {
    Options::each()
        .map(move |it| Capped::start(it.config(format!("[limits]\n{limits}")), 128 * MIB))
}

#[test]
fn a_message_that_is_too_large_is_refused_at_its_header() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.connection.send_bytes(&announcement(1, 128 * MIB + 1));
        assert_eq!(
            channel.closed(),
            "channel 406 PRECONDITION_FAILED - message size 134217729 is larger than configured \
             max size 134217728"
        );
    }
}

/// Sends all but the end of a message, and gives the refusal if there is one.
fn leave_unfinished(channel: &Channel, bytes: usize) -> Option<Closed> {
    let mut frames = announcement(channel.number, bytes + 1);
    write_body(&mut frames, channel.number, &vec![0; bytes], FRAME_MAX_BYTES);
    channel.connection.send_bytes(&frames);
    let other = channel.connection.channel();
    other.counts("none").unwrap_err();
    let closed = channel.connection.unclaimed(channel.number).pop();
    closed.map(|closed| closed.as_closed().unwrap())
}

#[test]
fn unfinished_messages_are_limited_for_each_connection_and_for_all() {
    for broker in limited("message_size = \"4 MiB\"") {
        let connection = broker.connect();
        let refusal = (0..100).find_map(|_| leave_unfinished(&connection.channel(), 2 * MIB));
        refusal.unwrap().assert_starts_with("channel 406").assert_mentions("of this connection");

        let channels: Vec<_> = (0..100).map(|_| broker.channel()).collect();
        let refusal = channels.iter().find_map(|channel| leave_unfinished(channel, 2 * MIB));
        refusal.unwrap().assert_starts_with("channel 406").assert_mentions("of all connections");
        broker.assert_serves();
    }
}

#[test]
fn a_body_takes_no_memory_before_it_arrives() {
    for broker in capped_brokers() {
        let connections = [(); 4].map(|()| broker.connect());
        for connection in &connections {
            for number in 1..CHANNEL_MAX {
                connection.send(number, ChannelOpen::default());
                connection.send_bytes(&announcement(number, 8 * MIB));
            }
            Channel::open(connection, CHANNEL_MAX).unwrap();
        }
        let status = std::fs::read_to_string(format!("/proc/{}/statm", broker.pid())).unwrap();
        let pages: usize = status.split(' ').next().unwrap().parse().unwrap();
        assert!(pages * 4 * KIB < 16 * 1024 * MIB, "{pages} pages of address space are taken");
        broker.assert_serves();
    }
}

#[test]
fn a_transaction_is_limited_in_size() {
    for broker in limited("message_size = \"4 MiB\"") {
        let channel = broker.channel();
        channel.declare("q");
        channel.call(TxSelect {});
        channel.fill("q", (0..BACKLOG).map(|_| vec![0; BODY_BYTES]));
        channel.closed().assert_starts_with("channel 406").assert_mentions("transactions");
        assert_eq!(channel.ready("q"), 0);
        broker.assert_serves();
    }
}

#[test]
fn a_frame_that_is_too_large_is_refused_at_its_header() {
    for broker in capped_brokers() {
        let stranger = Connection::dial(broker.address("amqp"));
        stranger.greet();
        for (connection, most) in
            [(stranger, LOGIN_FRAME_BYTES), (broker.connect(), FRAME_MAX_BYTES)]
        {
            connection.send_bytes(&[FrameKind::Method as u8, 0, 0]);
            connection.send_bytes(&(most as u32 + 1).to_be_bytes());
            connection.closed().assert_starts_with("connection 501");
        }
        broker.assert_serves();
    }
}

#[test]
fn tables_nest_only_so_deep() {
    let nested = |depth| (0..depth).fold(Table::default(), |inner, _| table! { "t" => inner });
    for broker in capped_brokers() {
        broker.channel().declare_with("q", nested(TABLE_DEPTH - 1));
        let refusal = broker.channel().refusal(durable_queue("deep", nested(TABLE_DEPTH + 1)));
        refusal.assert_starts_with("connection 502").assert_mentions("nest");
        let channel = broker.channel();
        channel.publish(Message::to("q", "").header("h", nested(TABLE_DEPTH + 1)));
        channel.closed().assert_starts_with("connection 502").assert_mentions("nest");
    }
}

#[test]
fn channels_are_limited() {
    for broker in capped_brokers() {
        let connection = broker.connect();
        (1..=CHANNEL_MAX).for_each(|number| connection.send(number, ChannelOpen::default()));
        let refusal = Channel::open(&connection, CHANNEL_MAX + 1).unwrap_err();
        refusal.assert_starts_with("connection 530").assert_mentions("channel_max (2047)");
    }
}

#[test]
fn connections_are_limited() {
    for broker in limited("connections = 3") {
        let connections = [(); 3].map(|()| broker.connect());
        let refusal = broker.login(&Login::default()).unwrap_err();
        refusal.assert_starts_with("connection 530").assert_mentions("connection limit (3)");
        connections[0].close();
        broker.assert_serves();
    }
}

#[test]
fn queues_exchanges_and_bindings_are_limited() {
    for broker in limited("queues = 10\nexchanges = 10\nbindings = 10") {
        let channel = broker.channel();
        let assert_limited = |kind: &str, add: &dyn Fn(&str) -> Result<Command, Closed>| {
            let refusal = (0..=10).find_map(|index| add(&index.to_string()).err()).unwrap();
            refusal
                .assert_starts_with("channel 406")
                .assert_mentions(&format!("{kind} limit (10)"));
            channel.call(ChannelOpen::default());
        };
        assert_limited("queue", &|name| channel.try_call(durable_queue(name, table! {})));
        assert_limited("exchange", &|name| channel.try_call(exchange(name, "direct")));
        assert_limited("binding", &|routing_key| {
            channel.try_call(QueueBind {
                queue: "0",
                exchange: "0",
                routing_key,
                ..Default::default()
            })
        });
        channel.call(QueueDelete { queue: "0", ..Default::default() });
        channel.declare("in its place");
    }
}

#[test]
#[ignore = "takes many seconds"]
fn consumers_are_limited() {
    // Under the cap, memory may run short first.
    for broker in brokers() {
        let connection = broker.connect();
        let channels: Vec<_> = (0..500).map(|_| connection.channel()).collect();
        channels[0].declare("q");
        for channel in channels.iter().cycle().take(CONSUMERS_PER_CONNECTION + 1) {
            channel.send(BasicConsume { no_wait: true, ..consume("q", "") });
        }
        connection
            .closed()
            .assert_starts_with("connection 530")
            .assert_mentions("100000 consumers");
        broker.assert_serves();
    }
}

#[test]
#[ignore = "waits for the 10 s that a login may take"]
fn a_login_is_limited_in_time() {
    let brokers: Vec<_> = capped_brokers().collect();
    let dial = |broker: &Capped| [(); 2].map(|()| Connection::dial(broker.address("amqp")));
    let strangers: Vec<_> = brokers.iter().map(dial).collect();
    strangers.iter().for_each(|[_, greeter]| drop(greeter.greet()));
    brokers.iter().for_each(|broker| broker.assert_serves());
    for [silent, greeter] in strangers {
        assert_eq!(silent.read_frame(), None);
        greeter.closed().assert_starts_with("connection 320").assert_mentions("took too long");
    }
}

#[test]
fn an_http_body_that_is_too_large_is_refused_at_its_head() {
    for broker in capped_brokers() {
        let mut socket = Connection::dial(broker.address("http")).socket();
        let head = "PUT /api/queues/%2F/q HTTP/1.1\r\nHost: localhost\r\n\
                    Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Length: 131073\r\n\r\n";
        socket.write_all(head.as_bytes()).unwrap();
        let mut status = [0; 12];
        std::io::Read::read_exact(&mut socket, &mut status).unwrap();
        assert_eq!(text(&status), "HTTP/1.1 413");
    }
}

#[test]
fn a_pattern_is_limited_in_size_and_in_effort() {
    for broker in capped_brokers() {
        let put = |pattern: &str| {
            let policy =
                serde_json::json!({ "pattern": pattern, "definition": { "max-length": 0 } });
            broker.api().request("PUT", "/api/policies/%2F/p", policy)
        };
        for pattern in ["a".repeat(8 * KIB + 1), "((a{100}){100}){100}".into()] {
            let (status, answer) = put(&pattern);
            assert_eq!(status, 400);
            assert!(answer["reason"].as_str().unwrap().contains("regular expression"), "{answer}");
        }
        assert_eq!(put(r"^(a|a|aa)*\1(?=b)").0, 201);
        let (channel, queue) = (broker.channel(), "a".repeat(255));
        channel.declare(&queue);
        channel.fill(&queue, ["m"]);
        assert_eq!(channel.ready(&queue), 1);
    }
}
