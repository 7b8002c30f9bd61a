//! A restart keeps what is durable, and only that.

use warrenmq::wire::method::*;

use super::*;

const RESTARTS: [fn(&mut Broker); 2] = [Broker::restart, Broker::crash_and_restart];

fn keep(channel: &Channel, queue: &str, bodies: &[&str]) {
    channel.declare(queue);
    channel.publish_confirmed(bodies.iter().map(|body| Message::to(queue, body).persistent()));
}

#[test]
fn persistent_messages_in_durable_queues_survive_with_their_properties() {
    for (mut broker, restart) in RESTARTS.iter().flat_map(|it| brokers().zip([it, it])) {
        let channel = broker.channel();
        channel.call(exchange("x", "topic"));
        channel.call(QueueDeclare { queue: "transient", ..Default::default() });
        channel.call(QueueDeclare { exclusive: true, ..durable_queue("own", table! {}) });
        channel.declare("q");
        ["q", "transient", "own"].iter().for_each(|queue| channel.bind(queue, "x", "a.*"));
        let message = |body| Message::new("x", "a.b", body).header("h", 7).priority(3);
        channel.publish_confirmed([
            message("1").persistent(),
            message("2"),
            message("3").persistent(),
        ]);
        restart(&mut broker);

        let channel = broker.channel();
        assert_eq!(channel.refusal(passive_queue("transient")).code, 404);
        assert_eq!(channel.refusal(passive_queue("own")).code, 404);
        channel.publish(message("4"));
        let kept = channel.drain("q");
        assert_eq!(bodies(&kept), ["1", "3", "4"]);
        assert_eq!((&*kept[0].exchange, &*kept[0].routing_key), ("x", "a.b"));
        assert_eq!(kept[0].encoded_properties, message("").persistent().encoded_properties());
    }
}

#[test]
fn nothing_deleted_purged_or_unbound_comes_back() {
    for (mut broker, restart) in RESTARTS.iter().flat_map(|it| brokers().zip([it, it])) {
        let channel = broker.channel();
        for queue in ["deleted", "renewed", "purged"] {
            keep(&channel, queue, &["old"]);
        }
        channel.call(exchange("x", "fanout"));
        channel.bind("purged", "amq.fanout", "");
        channel.call(QueueUnbind { queue: "purged", exchange: "amq.fanout", ..Default::default() });
        channel.call(ExchangeDelete { exchange: "x", ..Default::default() });
        channel.call(QueueDelete { queue: "deleted", ..Default::default() });
        channel.call(QueueDelete { queue: "renewed", ..Default::default() });
        keep(&channel, "renewed", &["new"]);
        channel.call(QueuePurge { queue: "purged", ..Default::default() });
        restart(&mut broker);

        let channel = broker.channel();
        assert_eq!(channel.refusal(passive_queue("deleted")).code, 404);
        assert_eq!(
            channel.refusal(ExchangeDeclare { passive: true, ..exchange("x", "") }).code,
            404
        );
        channel.publish(Message::new("amq.fanout", "", "unbound"));
        assert_eq!(channel.ready("purged"), 0);
        assert_eq!(channel.drain_bodies("renewed"), ["new"]);
    }
}

#[test]
fn a_clean_stop_marks_what_was_unacked_and_a_crash_all_that_may_have_been() {
    for (restart, expected) in RESTARTS.into_iter().zip([["a!", "c!", "d"], ["a!", "c!", "d!"]]) {
        for mut broker in brokers() {
            let channel = broker.channel();
            keep(&channel, "q", &["a", "b", "c", "d"]);
            let tags = [(); 3].map(|()| channel.get("q").unwrap().tag);
            channel.call(TxSelect {});
            channel.ack(tags[1]);
            channel.call(TxCommit {});
            restart(&mut broker);
            broker.restart();
            assert_eq!(drain_marked(&broker.channel(), "q"), expected);
        }
    }
}

#[test]
fn a_message_published_after_a_restart_is_not_marked_redelivered() {
    for mut broker in brokers() {
        let channel = broker.channel();
        keep(&channel, "q", &["unacked"]);
        channel.get("q").unwrap();
        channel.fill("q", ["transient"; 5]);
        channel.drain("q");
        broker.restart();
        keep(&broker.channel(), "q", &["new"]);
        assert_eq!(drain_marked(&broker.channel(), "q"), ["unacked!", "new"]);
    }
}

#[test]
fn a_clean_stop_keeps_publishes_and_acks_that_nobody_waited_for() {
    for mut broker in brokers() {
        let channel = broker.channel();
        keep(&channel, "q", &["acked"]);
        channel.ack(channel.get("q").unwrap().tag);
        channel.publish(Message::to("q", "unconfirmed").persistent());
        channel.ping().unwrap();
        broker.restart();
        assert_eq!(drain_marked(&broker.channel(), "q"), ["unconfirmed"]);
    }
}

#[test]
fn backlogs_follow_their_queues_through_any_shard_counts() {
    let mut broker = Options::shards(4).config(SMALL_SEGMENTS).start();
    let queues: Vec<_> = (0..8).map(|index| format!("q{index}")).collect();
    let to_all = Message::new("amq.fanout", "", "").persistent();
    for queue in &queues {
        broker.channel().declare(queue);
        broker.channel().bind(queue, "amq.fanout", "");
    }
    for (round, shards) in (0..).zip([1, 7, 2, 3]) {
        broker.channel().publish_numbered(&to_all, 50 * round..50 * (round + 1), 4 * KIB);
        broker.kill();
        // A start that is cut short at some point of handing the queues over.
        broker.options.shards = shards + 1;
        broker.respawn();
        broker.wait_for_log("listening");
        broker.kill();
        broker.start_again(shards);
    }
    queues.iter().for_each(|queue| broker.channel().consume_numbered(queue, 0..200));
}

#[test]
#[ignore = "takes a minute; QUEUES sets how many"]
fn very_many_durable_queues_keep_their_messages() {
    let queues: Vec<_> =
        (0..count_from_environment("QUEUES", 100_000)).map(|index| format!("q{index}")).collect();
    for options in Options::each() {
        let mut broker = Options { prelude: Some("ulimit -n 1024".into()), ..options }.start();
        let connection = broker.connect();
        let channels: Vec<_> = (0..500).map(|_| connection.channel()).collect();
        let batches = || queues.chunks(channels.len()).map(|batch| channels.iter().zip(batch));
        for batch in batches() {
            batch
                .clone()
                .for_each(|(channel, queue)| channel.send(durable_queue(queue, table! {})));
            batch.for_each(|(channel, _)| drop(channel.reply().unwrap()));
        }
        channels[0].publish_confirmed(queues.iter().map(|it| Message::to(it, it).persistent()));
        broker.crash_and_restart();

        let channel = broker.channel();
        for batch in queues.chunks(500) {
            for queue in batch {
                channel.send(BasicGet { queue, no_ack: true, ..Default::default() });
            }
            batch.iter().for_each(|it| assert_eq!(channel.reply().unwrap().body, it.as_bytes()));
        }
    }
}
