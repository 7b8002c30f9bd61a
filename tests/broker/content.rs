//! Content frames and properties: what passes unchanged, and what is refused.

use warrenmq::wire::method::*;
use warrenmq::wire::{
    FRAME_END, Frame, FrameKind, Properties, Table, Value, write_body, write_content_header,
};

use crate::support::*;

const NO_PROPERTIES: &[u8] = &[0, 0];

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

fn frame(kind: FrameKind, channel: u16, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    Frame { kind, channel, payload }.write(&mut bytes);
    bytes
}

/// A publish to `q` and its content header.
fn announcement(channel: u16, body_bytes: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    BasicPublish { routing_key: b"q", ..Default::default() }.encode(channel, &mut bytes);
    write_content_header(&mut bytes, channel, NO_PROPERTIES, body_bytes);
    bytes
}

/// Its keys are out of order, and must stay so.
fn every_field_type() -> Table {
    table! {
        "void" => Value::Void,
        "bool" => true,
        "i8" => Value::I8(-8),
        "u8" => Value::U8(200),
        "i16" => Value::I16(-1600),
        "u16" => Value::U16(60_000),
        "i32" => Value::I32(i32::MIN),
        "u32" => Value::U32(u32::MAX),
        "i64" => i64::MIN,
        "f32" => Value::F32(1.5),
        "f64" => Value::F64(-2.25),
        "nan" => Value::F64(f64::NAN),
        "decimal" => Value::Decimal { scale: 2, digits: 314 },
        "timestamp" => Value::Timestamp(1_700_000_000),
        "string" => Value::String(vec![0xff, 0, 0xfe]),
        "bytes" => Value::Bytes(vec![1, 2, 3]),
        "array" => Value::Array(vec![1.into(), "two".into(), Value::Void]),
        "table" => table! { "z" => 1, "a" => table! {} },
    }
}

#[test]
fn every_property_and_field_type_passes_unchanged() {
    let properties = Properties {
        content_type: Some(b"text/plain"),
        content_encoding: Some(b"identity"),
        headers: None,
        delivery_mode: Some(Properties::PERSISTENT),
        priority: Some(200),
        correlation_id: Some(b"\xff\x00"),
        reply_to: Some(b"replies"),
        expiration: Some(b"3600000"),
        message_id: Some(b"id"),
        timestamp: Some(1_700_000_000),
        kind: Some(b"order"),
        user_id: Some(b"guest"),
        app_id: Some(b""),
        cluster_id: Some(b"cluster"),
    };
    let message = Message { properties, headers: every_field_type(), ..Message::to("q", "m") };
    for mut broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.publish_confirmed([message.clone()]);
        assert_eq!(channel.get("q").unwrap().encoded_properties, message.encoded_properties());
        drop(channel);

        broker.restart();
        let channel = broker.channel();
        channel.consume("q");
        assert_eq!(channel.delivery().encoded_properties, message.encoded_properties());
    }
}

#[test]
fn bodies_of_any_size_pass_unchanged() {
    let sizes = [0, 1, 4095, 131_063, 131_064, 131_065, 2 * 131_064, 3 << 20, 2];
    for broker in brokers() {
        let (publisher, consumer) = (broker.channel(), broker.channel());
        publisher.declare("q");
        publisher.fill("q", sizes.map(noise));
        consumer.consume("q");
        for size in sizes {
            assert!(consumer.delivery().body == noise(size), "a body of {size} bytes changed");
        }
    }
}

#[test]
fn content_may_interleave_between_channels() {
    for broker in brokers() {
        let first = broker.channel();
        let second = first.connection.channel();
        first.declare("q");
        let frames = [
            announcement(first.number, 4),
            announcement(second.number, 4),
            frame(FrameKind::Body, first.number, b"ab"),
            frame(FrameKind::Body, second.number, b"wx"),
            frame(FrameKind::Heartbeat, 0, b""),
            frame(FrameKind::Body, second.number, b"yz"),
        ];
        first.connection.send_bytes(&frames.concat());
        assert_eq!(second.drain_bodies("q"), ["wxyz"]);
        first.connection.send_bytes(&frame(FrameKind::Body, first.number, b"cd"));
        assert_eq!(first.drain_bodies("q"), ["abcd"]);
    }
}

#[test]
fn frames_may_be_split_anywhere() {
    for broker in brokers() {
        let (channel, neighbour) = (broker.channel(), broker.channel());
        channel.declare("q");
        for byte in [announcement(1, 5), frame(FrameKind::Body, 1, b"split")].concat() {
            channel.connection.send_bytes(&[byte]);
            neighbour.ping().unwrap();
        }
        assert_eq!(channel.drain_bodies("q"), ["split"]);
    }
}

#[test]
fn a_payload_of_exactly_frame_max_passes() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        let body = noise(131_072);
        let frames = [announcement(1, body.len()), frame(FrameKind::Body, 1, &body)];
        channel.connection.send_bytes(&frames.concat());
        assert!(channel.get("q").unwrap().body == body);
    }
}

#[test]
fn malformed_and_misplaced_frames_close_the_connection() {
    let mut bad_end = announcement(1, 0);
    *bad_end.last_mut().unwrap() = FRAME_END + 1;
    let oversized = [announcement(1, 140_000), frame(FrameKind::Body, 1, &noise(140_000))];
    let cases = [
        ("a bad end octet", 501, bad_end),
        ("an oversized frame", 501, oversized.concat()),
        ("an unknown frame type", 501, vec![9, 0, 1, 0, 0, 0, 0, FRAME_END]),
        ("a truncated method", 501, frame(FrameKind::Method, 1, &[0, 50, 0, 10, 0, 0, 9])),
        ("a stray body", 505, frame(FrameKind::Body, 1, b"stray")),
        ("a method inside content", 505, announcement(1, 5).repeat(2)),
        ("a heartbeat on a channel", 505, frame(FrameKind::Heartbeat, 1, b"")),
    ];
    for broker in brokers() {
        for (case, code, bytes) in &cases {
            let connection = broker.channel().connection;
            connection.send_bytes(bytes);
            assert_eq!(connection.closed().code, *code, "{case}");
        }
    }
}

#[test]
fn a_message_over_the_size_limit_closes_only_its_channel() {
    for options in Options::each() {
        let broker = options.config("[limits]\nmessage_size = \"1 MiB\"").start();
        let channel = broker.channel();
        channel.declare("q");
        let mut bytes = announcement(1, 1_048_577);
        write_body(&mut bytes, 1, &noise(1_048_577), 131_072);
        channel.connection.send_bytes(&bytes);
        assert_eq!(
            channel.closed(),
            "channel 406 PRECONDITION_FAILED - message size 1048577 is larger than configured \
             max size 1048576"
        );
        channel.fill("q", [noise(1_048_576)]);
        assert_eq!(channel.drain("q").len(), 1);
    }
}

#[test]
fn user_id_must_name_the_logged_in_user() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.publish(Message::to("q", "own").user_id("guest"));
        channel.publish(Message::to("q", "forged").user_id("bob"));
        assert_eq!(
            channel.closed(),
            "channel 406 PRECONDITION_FAILED - user_id property set to 'bob' but authenticated \
             user was 'guest'"
        );
        assert_eq!(channel.drain_bodies("q"), ["own"]);
    }
}

#[test]
fn malformed_expirations_and_extra_keys_are_refused() {
    for broker in brokers() {
        let channel = broker.channel();
        let message = Message::to("q", "m");
        channel.publish(message.clone().expiration("abc"));
        assert_eq!(
            channel.closed(),
            "channel 406 PRECONDITION_FAILED - invalid expiration 'abc': no_integer"
        );
        for expiration in ["", "-1", "1.5"] {
            channel.publish(message.clone().expiration(expiration));
            channel.closed().assert_starts_with("channel 406").assert_mentions("expiration");
        }
        for header in ["CC", "BCC"] {
            channel.publish(message.clone().header(header, "not an array"));
            channel.closed().assert_starts_with("channel 406").assert_mentions(header);
        }
    }
}
