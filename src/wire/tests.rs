use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::method::{BasicNack, QueueDeclare};
use super::*;

fn table_of(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Table> {
    prop::collection::vec((".{0,12}", value), 0..5).prop_map(Table)
}

fn table() -> impl Strategy<Value = Table> {
    let leaf = prop_oneof![
        Just(Value::Void),
        any::<bool>().prop_map(Value::Bool),
        any::<i8>().prop_map(Value::I8),
        any::<u8>().prop_map(Value::U8),
        any::<i16>().prop_map(Value::I16),
        any::<u16>().prop_map(Value::U16),
        any::<i32>().prop_map(Value::I32),
        any::<u32>().prop_map(Value::U32),
        any::<i64>().prop_map(Value::I64),
        (-1e9f32..1e9).prop_map(Value::F32),
        (-1e99..1e99).prop_map(Value::F64),
        any::<(u8, u32)>().prop_map(|(scale, digits)| Value::Decimal { scale, digits }),
        any::<u64>().prop_map(Value::Timestamp),
        any::<Vec<u8>>().prop_map(Value::String),
        any::<Vec<u8>>().prop_map(Value::Bytes),
    ];
    table_of(leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
            table_of(inner).prop_map(Value::Table),
        ]
    }))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_method_survives_a_round_trip(
        channel: u16, queue in ".{0,60}", flags: [bool; 5], arguments in table(),
    ) {
        let [passive, durable, exclusive, auto_delete, no_wait] = flags;
        let method = Method::QueueDeclare(QueueDeclare {
            ticket: 0, queue: &queue, passive, durable, exclusive, auto_delete, no_wait, arguments,
        });
        let mut bytes = Vec::new();
        method.encode(channel, &mut bytes);
        let frame = Frame::parse(&bytes, usize::MAX)?.expect("a whole frame");
        prop_assert_eq!((frame.channel, frame.wire_bytes()), (channel, bytes.len()));
        prop_assert_eq!(Method::decode(frame.payload)?, method);
        prop_assert_eq!(Frame::parse(&bytes[..bytes.len() - 1], usize::MAX)?, None);
        prop_assert!(Method::decode(&frame.payload[..frame.payload.len() - 1]).is_err());
    }

    #[test]
    fn content_survives_a_round_trip(
        headers in table(), priority: Option<u8>, timestamp: Option<u64>, body: Vec<u8>,
    ) {
        let raw = headers.to_raw();
        let properties = Properties {
            headers: Some(RawTable(&raw)), priority, timestamp, app_id: Some(b"app"),
            ..Default::default()
        };
        let mut bytes = Vec::new();
        write_content(&mut bytes, 1, &properties.encode(), &body, 24);
        let mut rest = &bytes[..];
        let mut payloads = std::iter::from_fn(|| {
            let frame = Frame::parse(rest, usize::MAX).unwrap()?;
            rest = &rest[frame.wire_bytes()..];
            Some(frame.payload)
        });
        let header = ContentHeader::decode(payloads.next().unwrap())?;
        prop_assert_eq!(header.body_bytes, body.len() as u64);
        prop_assert_eq!(Properties::decode(header.properties)?, properties);
        prop_assert_eq!(payloads.collect::<Vec<_>>().concat(), body);
        prop_assert_eq!(RawTable(&raw).with(&[]), raw);
    }
}

#[test]
fn flags_share_an_octet_lowest_bit_first() {
    let mut bytes = Vec::new();
    BasicNack { delivery_tag: 7, multiple: false, requeue: true }.encode(1, &mut bytes);
    assert_eq!(bytes, b"\x01\0\x01\0\0\0\x0d\0\x3c\0\x78\0\0\0\0\0\0\0\x07\x02\xce");
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth| (1..depth).fold(Table::default(), |inner, _| [("k", inner.into())].into());
    assert!(RawTable(&nested(64).to_raw()).validate().is_ok());
    let error = RawTable(&nested(65).to_raw()).validate().unwrap_err();
    assert_eq!(error.code(), ReplyCode::SyntaxError);
}

#[test]
fn a_long_reply_text_is_cut_between_characters() {
    let text = ReplyCode::NotFound.because(format!("x{}", "é".repeat(200))).reply_text();
    assert!(text.len() <= 255 && text.ends_with("é..."));
}
