//! Careless clients, each with a well-behaved neighbour.

use std::thread;

use super::*;

#[test]
fn a_client_that_never_reads_its_deliveries() {
    for broker in capped_brokers() {
        let (rough, publisher) = (broker.channel(), broker.channel());
        rough.declare("q");
        (0..BACKLOG)
            .for_each(|_| drop(rough.call(BasicConsume { no_ack: true, ..consume("q", "") })));
        publisher.publish_numbered(&Message::to("q", ""), 0..BACKLOG, BODY_BYTES);
        broker.assert_serves();
        (0..BACKLOG).for_each(|number| assert_eq!(number_of(&rough.delivery().body), number));
    }
}

#[test]
fn a_client_that_never_reads_its_returns() {
    let mut returned = Vec::new();
    Message::to("nowhere", vec![0; BODY_BYTES]).mandatory().encode(1, 131_072, &mut returned);
    for broker in capped_brokers() {
        let rough = broker.channel().connection;
        assert!(!send_until_pushed_back(&rough, (0..BACKLOG).map(|_| returned.clone())));
        broker.assert_serves();
    }
}

#[test]
fn a_client_that_never_acks_and_sets_no_prefetch() {
    for (broker, consumers) in
        [1, BACKLOG].into_iter().flat_map(|it| capped_brokers().zip([it, it]))
    {
        let (rough, publisher) = (broker.channel(), broker.channel());
        rough.declare("q");
        (0..consumers).for_each(|_| drop(rough.consume("q")));
        let mut socket = rough.connection.socket();
        let reader = thread::spawn(move || std::io::copy(&mut socket, &mut std::io::sink()));
        publisher.publish_numbered(&Message::to("q", ""), 0..BACKLOG, BODY_BYTES);
        broker.assert_serves();
        rough.connection.cut();
        drop(reader.join());
        publisher.wait_for_ready("q", BACKLOG as u32);
        broker.assert_serves();
        publisher.consume_numbered("q", 0..BACKLOG);
    }
}

#[test]
fn a_client_that_sends_a_byte_at_a_time() {
    let mut frames = Vec::new();
    Message::to("q", "slow").encode(1, 131_072, &mut frames);
    for broker in capped_brokers() {
        let (rough, neighbour) = (broker.channel(), broker.channel());
        rough.declare("q");
        for byte in &frames {
            neighbour.fill("q", ["quick"]);
            assert_eq!(neighbour.drain_bodies("q"), ["quick"]);
            rough.connection.send_bytes(&[*byte]);
        }
        assert_eq!(neighbour.wait_and_get("q").text(), "slow");
    }
}

#[test]
fn a_client_that_vanishes_in_mid_frame() {
    let mut frames = Vec::new();
    Message::to("q", "half").encode(1, 131_072, &mut frames);
    for broker in capped_brokers() {
        let neighbour = broker.channel();
        neighbour.declare("q");
        neighbour.fill("q", ["held"]);
        for length in 0..frames.len() {
            let rough = broker.channel();
            rough.wait_and_get("q");
            rough.connection.send_bytes(&frames[..length]);
            if length % 2 == 0 {
                let socket = rough.connection.socket();
                socket2::SockRef::from(&socket).set_linger(Some(Duration::ZERO)).unwrap();
            }
        }
        neighbour.wait_for_ready("q", 1);
        assert_eq!(neighbour.drain_bodies("q"), ["held"]);
    }
}

#[test]
fn a_client_that_pipelines_declares_and_reads_no_reply() {
    let name = "q".repeat(255);
    let thousand = encoded(1, durable_queue(&name, table! {})).repeat(1000);
    for broker in capped_brokers() {
        let rough = broker.channel().connection;
        assert!(!send_until_pushed_back(&rough, (0..1000).map(|_| thousand.clone())));
        broker.assert_serves();
    }
}

#[test]
fn a_storm_of_connections_that_drop_at_every_stage() {
    let descriptors =
        |broker: &Broker| std::fs::read_dir(format!("/proc/{}/fd", broker.pid())).unwrap().count();
    for broker in capped_brokers() {
        broker.assert_serves();
        let (address, before) = (broker.address("amqp"), descriptors(&broker));
        let storm = || {
            for _ in 0..100 {
                Connection::dial(address);
                Connection::dial(address).greet();
                let channel = Connection::open(address, &Login::default()).unwrap().channel();
                channel.send(QueueDeclare { exclusive: true, ..Default::default() });
                channel.send(consume("", ""));
            }
        };
        thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(storm)));
            broker.assert_serves();
        });
        wait_until("every socket to be closed", || descriptors(&broker) <= before);
    }
}

#[test]
fn a_client_that_requeues_one_message_for_ever() {
    for broker in capped_brokers() {
        let rough = broker.channel();
        rough.declare("q");
        rough.publish(Message::to("q", numbered(7, BODY_BYTES)).persistent());
        rough.consume("q");
        thread::scope(|scope| {
            scope.spawn(|| (0..BACKLOG).for_each(|_| rough.requeue(rough.delivery().tag)));
            broker.assert_serves();
        });
        rough.close();
        broker.channel().consume_numbered("q", [7]);
    }
}

#[test]
fn a_binding_with_forty_hashes() {
    let (pattern, words) = ("#.".repeat(40) + "z", "a.".repeat(120));
    for broker in capped_brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.bind("q", "amq.topic", &pattern);
        channel.bind("q", "amq.topic", &("#.a.".repeat(40) + "z"));
        for end in ["y", "z"] {
            channel.publish(Message::new("amq.topic", &(words.clone() + end), end));
        }
        assert_eq!(channel.drain_bodies("q"), ["z"]);
    }
}

#[test]
fn a_client_that_gets_from_many_channels_and_never_acks() {
    for broker in capped_brokers() {
        let (rough, publisher) = (broker.connect(), broker.channel());
        publisher.declare("q");
        publisher.publish_numbered(&Message::to("q", ""), 0..BACKLOG, BODY_BYTES);
        let get = BasicGet { queue: "q", ..Default::default() };
        let refusal = (0..BACKLOG).find_map(|_| rough.channel().try_call(get.clone()).err());
        refusal.unwrap().assert_starts_with("channel 406").assert_mentions("memory is short");
        broker.assert_serves();
    }
}
