//! Opening, tuning, keeping and closing a connection.

use std::io::Read;
use std::thread;
use std::time::{Duration, Instant};

use warrenmq::wire::method::*;
use warrenmq::wire::{FrameKind, HEARTBEAT, PROTOCOL_HEADER, Value};

use crate::support::*;

fn tuned(channel_max: u16, frame_max: u32, heartbeat: u16) -> Login {
    Login { tune: ConnectionTuneOk { channel_max, frame_max, heartbeat }, ..Login::default() }
}

#[test]
fn start_names_the_product_and_its_capabilities() {
    for broker in brokers() {
        let start = Connection::dial(broker.address("amqp")).greet();
        let Method::ConnectionStart(start) = start.method() else { panic!("{start:?}") };
        assert_eq!((start.version_major, start.version_minor), (0, 9));
        let mechanisms = text(start.mechanisms.0);
        for mechanism in ["PLAIN", "AMQPLAIN"] {
            assert!(mechanisms.split(' ').any(|offered| offered == mechanism), "{mechanisms}");
        }

        let properties = start.server_properties;
        let capabilities = properties.get("capabilities").and_then(Value::as_table).unwrap();
        for capability in [
            "publisher_confirms",
            "exchange_exchange_bindings",
            "basic.nack",
            "consumer_cancel_notify",
            "connection.blocked",
            "consumer_priorities",
            "authentication_failure_close",
            "per_consumer_qos",
            "direct_reply_to",
        ] {
            assert_eq!(capabilities.get(capability), Some(&true.into()), "{capability}");
        }
        assert_eq!(properties.get("version"), Some(&"4.2.5".into()));
        assert_eq!(properties.get("product"), Some(&"WarrenMQ".into()));
        let own_version = Value::from(env!("CARGO_PKG_VERSION"));
        assert!(properties.0.iter().any(|(_, value)| *value == own_version), "{properties:?}");
    }
}

#[test]
fn tune_offers_the_usual_limits() {
    for broker in brokers() {
        let connection = Connection::dial(broker.address("amqp"));
        connection.greet();
        let tune = connection.authenticate(&Login::default()).unwrap();
        let expected = ConnectionTune { channel_max: 2047, frame_max: 131_072, heartbeat: 60 };
        assert_eq!(tune.method(), Method::ConnectionTune(expected));
    }
}

#[test]
fn another_protocol_is_answered_with_ours() {
    for broker in brokers() {
        for greeting in [&b"AMQP\0\0\x09\x02"[..], b"GET / HT"] {
            let connection = Connection::dial(broker.address("amqp"));
            connection.send_bytes(greeting);
            let mut answer = Vec::new();
            connection.socket().read_to_end(&mut answer).unwrap();
            assert_eq!(answer, PROTOCOL_HEADER);
        }
    }
}

#[test]
fn each_mechanism_checks_the_password() {
    for broker in brokers() {
        for mechanism in ["PLAIN", "AMQPLAIN"] {
            broker.login(&Login { mechanism, ..Login::default() }).unwrap().close();
            for (user, password) in [("guest", "not-the-password"), ("nobody", "guest")] {
                let login = Login { mechanism, ..Login::new(user, password, "/") };
                let expected = format!(
                    "connection 403 ACCESS_REFUSED - Login was refused using authentication \
                     mechanism {mechanism}. For details see the broker logfile."
                );
                assert_eq!(broker.login(&login).unwrap_err(), expected);
            }
        }
        assert!(!broker.log().contains("not-the-password"));
    }
}

#[test]
#[ignore = "needs a network namespace that has the address 192.0.2.1, as in .ci/run"]
fn guest_is_refused_from_outside_loopback() {
    for mut options in Options::each() {
        options.listen = "192.0.2.1:0".to_owned();
        options.environment = vec![
            ("WARRENMQ_ADMIN_USER".to_owned(), "admin".to_owned()),
            ("WARRENMQ_ADMIN_PASSWORD".to_owned(), "a-long-password".to_owned()),
        ];
        let broker = options.start();
        broker.login(&Login::default()).unwrap_err().assert_starts_with("connection 403");
        broker.login(&Login::new("admin", "a-long-password", "/")).unwrap().close();
    }
}

#[test]
fn an_unknown_vhost_is_refused() {
    for broker in brokers() {
        let closed = broker.login(&Login::new("guest", "guest", "nope")).unwrap_err();
        assert_eq!(closed, "connection 530 NOT_ALLOWED - vhost nope not found");
        assert_eq!(closed.cause, ConnectionOpen::ID);
    }
}

/// The client checks every frame that it reads against its own frame_max.
#[test]
fn the_tuning_of_old_clients_is_accepted() {
    for broker in brokers() {
        for login in [tuned(2047, 8192, 0), tuned(2047, 4096, 0), tuned(0, 0, 0)] {
            let channel = broker.login(&login).unwrap().channel();
            channel.declare("q");
            let body = "0123456789".repeat(20_000);
            channel.fill("q", [&body]);
            assert!(channel.drain_bodies("q") == [body], "{:?}", login.tune);
        }
    }
}

#[test]
fn a_frame_max_below_the_minimum_is_refused_with_a_close() {
    for broker in brokers() {
        assert!(broker.login(&tuned(2047, 4095, 0)).unwrap_err().whole_connection);
    }
}

#[test]
fn a_silent_client_gets_heartbeats_and_is_then_dropped() {
    for broker in brokers() {
        let started = Instant::now();
        let connection = broker.login(&tuned(2047, 131_072, 1)).unwrap();
        assert_eq!(connection.read_frame(), Some((FrameKind::Heartbeat, Vec::new())));
        wait_until("the drop", || {
            !matches!(connection.read_frame(), Some((FrameKind::Heartbeat, _)))
        });
        assert!(started.elapsed() >= Duration::from_secs(2), "dropped before two missed beats");
    }
}

#[test]
fn heartbeats_keep_an_idle_connection_open() {
    let outlive_a_silent_client = |broker: Broker| {
        let beating = broker.login(&tuned(2047, 131_072, 1)).unwrap();
        let silent = broker.login(&tuned(2047, 131_072, 1)).unwrap();
        while let Some((FrameKind::Heartbeat, _)) = silent.read_frame() {
            beating.send_bytes(&HEARTBEAT);
        }
        beating.close();
    };
    thread::scope(|scope| {
        for broker in brokers() {
            scope.spawn(move || outlive_a_silent_client(broker));
        }
    });
}

#[test]
fn channel_max_limits_the_count_and_not_the_number() {
    for broker in brokers() {
        let connection = broker.login(&tuned(2, 131_072, 0)).unwrap();
        Channel::open(&connection, 1).unwrap().close();
        Channel::open(&connection, 7).unwrap();
        Channel::open(&connection, 9).unwrap();
        assert_eq!(
            Channel::open(&connection, 1).unwrap_err(),
            "connection 530 NOT_ALLOWED - number of channels opened (2) has reached the \
             negotiated channel_max (2)"
        );
    }
}

#[test]
fn update_secret_is_acknowledged() {
    for broker in brokers() {
        let channel = broker.channel();
        let update =
            ConnectionUpdateSecret { new_secret: LongString(b"guest"), reason: b"renewal" };
        let reply = channel.connection.call(0, update).unwrap();
        assert_eq!(reply.method().name(), "connection.update-secret-ok");
        channel.ping().unwrap();
    }
}

#[test]
fn what_was_published_before_an_orderly_close_is_queued() {
    for broker in brokers() {
        let (channel, watcher) = (broker.channel(), broker.channel());
        channel.declare("q");
        channel.fill("q", ["m"; 500]);
        channel.connection.close();
        assert_eq!(watcher.drain("q").len(), 500);
    }
}

#[test]
fn a_client_that_cannot_be_told_of_a_refused_login_is_dropped() {
    for broker in brokers() {
        let connection = Connection::dial(broker.address("amqp"));
        connection.greet();
        let response = LongString(b"\0guest\0wrong");
        connection
            .send(0, ConnectionStartOk { mechanism: "PLAIN", response, ..Default::default() });
        assert_eq!(connection.read_frame(), None);
    }
}
