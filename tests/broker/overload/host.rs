//! Trouble from the host: few descriptors, a clock that jumps, a log that nobody reads.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Instant, SystemTime};

use rustix::process::{Resource, Rlimit, getrlimit, prlimit, setrlimit};
use warrenmq::wire::FrameKind;

use super::*;

#[test]
fn sockets_never_take_the_descriptors_that_the_log_needs() {
    for options in Options::each() {
        let broker = Options { prelude: Some("ulimit -n 200".into()), ..options }.start();
        let (channel, mut clients) = (broker.channel(), Vec::new());
        let refusal =
            (0..200).find_map(|_| broker.login(&Login::default()).map(|it| clients.push(it)).err());
        refusal.unwrap().assert_starts_with("connection 530").assert_mentions("connection limit");
        clients.extend((0..200).map(|_| Connection::dial(broker.address("amqp"))));
        assert_eq!(clients.last().unwrap().read_frame(), None);

        for queue in (0..8).map(|index| format!("q{index}")) {
            channel.declare(&queue);
            channel.publish_numbered(&Message::to(&queue, "").persistent(), 0..16, BODY_BYTES);
            channel.consume_numbered(&queue, 0..16);
        }
        assert!(!broker.log().contains("ERROR"));
        clients.clear();
        wait_until("room for a client", || {
            let probe = Connection::dial(broker.address("amqp"));
            probe.send_bytes(&warrenmq::wire::PROTOCOL_HEADER);
            probe.read_frame().is_some()
        });
    }
}

#[test]
fn with_no_descriptor_left_the_disk_waits_and_recovers() {
    for broker in brokers() {
        let channel = broker.channel();
        broker.assert_serves();
        channel.declare("q");
        channel.select_confirms();
        let limit = getrlimit(Resource::Nofile).maximum;
        let allow = |current| {
            prlimit(Some(broker.pid()), Resource::Nofile, Rlimit { current, maximum: limit })
                .unwrap()
        };
        allow(Some(3));
        channel.publish(Message::to("q", "kept").persistent());
        broker.wait_for_log("a disk operation failed, and is retried until it works");
        let _waiting = [(); 8].map(|()| Connection::dial(broker.address("amqp")));
        broker.wait_for_log("cannot accept a connection");
        channel.assert_quiet(&["q"]);
        allow(limit);
        assert_eq!(channel.confirms([1]), [true]);
        broker.assert_serves();
    }
}

#[test]
fn timers_ignore_a_wall_clock_that_jumps() {
    let year = Duration::from_secs(365 * 24 * 3600);
    for options in Options::each() {
        let (shim, broker) = Shim::start(options);
        let channel = broker.channel();
        channel.declare_with(
            "hour",
            table! { "x-message-ttl" => 3_600_000, "x-expires" => 3_600_000 },
        );
        channel.declare_dead_lettering("moment", table! { "x-message-ttl" => 200 });
        channel.fill("hour", ["kept"]);
        for time in [SystemTime::now() + year, SystemTime::now() - year] {
            let mut login = Login::default();
            login.tune.heartbeat = 1;
            let (beating, published_at) = (broker.login(&login).unwrap(), Instant::now());
            channel.fill("moment", ["m"]);
            shim.set_clock(time);
            assert_eq!(channel.dead_letters(1), ["m expired"]);
            assert_waited(published_at, 200);
            assert_eq!(beating.read_frame().unwrap().0, FrameKind::Heartbeat);
            assert_eq!(channel.ready("hour"), 1);
        }
        let last = broker.log().lines().count();
        broker.login(&Login::new("nobody", "", "/")).unwrap_err();
        wait_until("a line in the log", || broker.log().lines().count() > last);
        let stamp = |message| broker.wait_for_log(message)["timestamp"].to_string();
        assert!(stamp("login refused") < stamp("ready"), "the clock has not moved");
    }
}

#[test]
fn a_log_that_nobody_reads_stalls_no_shard() {
    for options in Options::each() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("log");
        assert!(Command::new("mkfifo").arg(&pipe).stdin(Stdio::null()).status().unwrap().success());
        let _broker =
            Options { prelude: Some(format!("exec 2>{}", pipe.display())), ..options }.spawn();
        let lines = BufReader::new(std::fs::File::open(&pipe).unwrap()).lines();
        let mut log =
            lines.map(|line| serde_json::from_str::<serde_json::Value>(&line.unwrap()).unwrap());
        let listening = log.find(|entry| entry["protocol"] == "amqp").unwrap();
        let address = listening["address"].as_str().unwrap().parse().unwrap();
        let fail =
            || Connection::open(address, &Login::new(&"n".repeat(200), "", "/")).unwrap_err();
        (0..1500).for_each(|_| assert_eq!(fail().code, 403));
        Connection::open(address, &Login::default()).unwrap().channel().declare("q");
        let notice = log.find(|entry| entry["message"] == "the log could not keep up").unwrap();
        assert!(notice["dropped_lines"].as_u64().unwrap() > 0);
    }
}

#[test]
#[ignore = "takes a minute and as many descriptors as CONNECTIONS, which is 15,000"]
fn very_many_connections_with_heartbeats_and_a_consumer_each_are_served() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let mut login = Login::default();
    login.tune.heartbeat = 20;
    for options in Options::each() {
        let broker = Capped::start(options, 512 * MIB);
        let address = broker.address("amqp");
        let subscribe = || {
            let channel = Connection::open(address, &login).unwrap().channel();
            channel.call(QueueDeclare { exclusive: true, ..Default::default() });
            channel.bind("", "amq.fanout", "");
            channel.consume("");
            channel
        };
        let beat = |client: &Channel| client.connection.send_bytes(&warrenmq::wire::HEARTBEAT);
        let (mut clients, mut beaten_at) = (Vec::new(), Instant::now());
        for _ in 0..count_from_environment("CONNECTIONS", 15_000) {
            clients.push(subscribe());
            if beaten_at.elapsed() > Duration::from_secs(5) {
                beaten_at = Instant::now();
                clients.iter().for_each(beat);
            }
        }
        for client in &clients {
            assert_eq!(client.connection.read_frame().unwrap().0, FrameKind::Heartbeat);
            beat(client);
        }
        broker.channel().publish_confirmed([Message::new("amq.fanout", "", "to all")]);
        clients.iter().for_each(|client| assert_eq!(client.delivery().text(), "to all"));
    }
}
