//! Starting and stopping the process.

use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;
use warrenmq::wire::method::*;

use crate::support::*;

#[test]
fn a_signal_closes_every_connection_and_ends_the_process() {
    for signal in [Signal::TERM, Signal::INT] {
        for mut broker in brokers() {
            let connections: Vec<_> = (0..8).map(|_| broker.channel().connection).collect();
            broker.signal(signal);
            for connection in connections {
                assert_eq!(
                    connection.closed(),
                    "connection 320 CONNECTION_FORCED - broker forced connection closure with \
                     reason 'shutdown'"
                );
            }
            assert!(broker.wait_for_exit().success());
        }
    }
}

#[test]
fn connections_spread_evenly_over_the_shards() {
    let broker = Options::shards(4).start();
    let _channels: Vec<_> = (0..40).map(|_| broker.channel()).collect();
    let mut counts = [0; 4];
    for connection in broker.api().get("/api/connections").as_array().unwrap() {
        counts[connection["shard"].as_u64().unwrap() as usize] += 1;
    }
    assert_eq!(counts, [10; 4]);
}

#[test]
fn the_service_manager_hears_when_the_broker_is_ready() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let environment = vec![("NOTIFY_SOCKET".into(), path.to_str().unwrap().into())];
    let _broker = Options { environment, ..Options::shards(1) }.spawn();
    let mut notice = [0; 64];
    manager.recv(&mut notice).unwrap();
    assert!(notice.starts_with(b"READY=1"));
}

#[test]
fn a_port_that_is_taken_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let other_broker = Options::shards(2).start();
    for taken in [listener.local_addr().unwrap(), other_broker.address("amqp")] {
        for options in Options::each() {
            let mut broker = Options { listen: taken.to_string(), ..options }.spawn();
            assert_eq!(broker.wait_for_exit().code(), Some(1));
            let log = broker.log();
            assert!(log.contains(&taken.to_string()) && log.contains("in use"));
        }
    }
}

#[test]
fn transient_exchanges_and_queues_end_with_the_process() {
    for mut broker in brokers() {
        let transient = ExchangeDeclare { durable: false, ..exchange("x", "fanout") };
        broker.channel().call(transient.clone());
        broker.channel().call(QueueDeclare { queue: "q", ..Default::default() });
        broker.restart();
        let channel = broker.channel();
        assert_eq!(channel.refusal(ExchangeDeclare { passive: true, ..transient }).code, 404);
        assert_eq!(channel.refusal(passive_queue("q")).code, 404);
    }
}

#[test]
fn the_port_can_be_taken_again_straight_after_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let mut address = "127.0.0.1:0".to_owned();
    for _ in 0..10 {
        let mut child = std::process::Command::new(env!("CARGO_BIN_EXE_warrenmq"))
            .args(["serve", "--log-format", "json", "--http-listen", "127.0.0.1:0"])
            .args(["--listen", &address, "--data-dir", folder.path().to_str().unwrap()])
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let log = std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap()));
        let event = |line: std::io::Result<String>| serde_json::from_str(&line.unwrap()).unwrap();
        let first: serde_json::Value = log.map(event).next().unwrap();
        address = first["address"].as_str().unwrap_or_else(|| panic!("{first}")).to_owned();
        Connection::dial(address.parse().unwrap()).greet();
        child.kill().unwrap();
        child.wait().unwrap();
    }
}
