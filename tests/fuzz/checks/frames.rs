//! Any bytes as frames: what decodes must encode to something that decodes the same.

use warrenmq::base::limits::FRAME_MAX_BYTES;
use warrenmq::wire::{ContentHeader, Encode, Frame, FrameKind, Method, Properties};

pub fn check(input: &[u8]) {
    // Also without a frame around it, so that a mutation need not keep a size right.
    check_method(input);
    check_header(input);
    let mut rest = input;
    while let Ok(Some(frame)) = Frame::parse(rest, FRAME_MAX_BYTES) {
        let mut written = Vec::new();
        frame.write(&mut written);
        assert_eq!(rest.split_off(..frame.wire_bytes()), Some(&written[..]));
        assert_eq!(Frame::missing_bytes(&written[..written.len() - 1]), 1);
        match frame.kind {
            FrameKind::Method => check_method(frame.payload),
            FrameKind::Header => check_header(frame.payload),
            FrameKind::Body | FrameKind::Heartbeat => {}
        }
    }
}

fn check_method(payload: &[u8]) {
    let encode = |method: Method| {
        let mut frame = Vec::new();
        method.encode(1, &mut frame);
        frame
    };
    match Method::decode(payload) {
        Ok(method) => {
            let encoded = encode(method);
            let frame = Frame::parse(&encoded, usize::MAX).unwrap().unwrap();
            assert_eq!(encode(Method::decode(frame.payload).unwrap()), encoded);
        }
        Err(error) => assert!(error.reply_text().len() <= u8::MAX.into()),
    }
}

fn check_header(payload: &[u8]) {
    if let Ok(header) = ContentHeader::decode(payload)
        && let Ok(properties) = Properties::decode(header.properties)
    {
        assert_eq!(properties.encode(), header.properties);
    }
}
