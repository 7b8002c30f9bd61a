//! What every client says first, and how it reads what the broker says.

use warrenmq::base::limits::FRAME_MAX_BYTES;
use warrenmq::wire::method::*;
use warrenmq::wire::{ContentHeader, Frame, FrameKind, PROTOCOL_HEADER, Properties, Table};

/// The whole handshake, sent without waiting for the answers.
pub fn greeting(frame_max: usize) -> Vec<u8> {
    let capabilities =
        Table::from([("consumer_cancel_notify", true.into()), ("connection.blocked", true.into())]);
    let mut bytes = PROTOCOL_HEADER.to_vec();
    ConnectionStartOk {
        client_properties: Table::from([("capabilities", capabilities.into())]),
        mechanism: "PLAIN",
        response: LongString(b"\0guest\0guest"),
        locale: "en_US",
    }
    .encode(0, &mut bytes);
    ConnectionTuneOk { frame_max: frame_max as u32, ..Default::default() }.encode(0, &mut bytes);
    ConnectionOpen { virtual_host: "/", ..Default::default() }.encode(0, &mut bytes);
    bytes
}

/// A method, with its content if it has one.
pub struct Utterance<'b> {
    pub channel: u16,
    pub id: MethodId,
    pub method: Method<'b>,
    pub properties: Properties<'b>,
    pub body: Vec<u8>,
}

impl<'b> Utterance<'b> {
    /// Takes the next from the broker's output, if it is all there. Panics if it is malformed.
    pub fn take(output: &mut &'b [u8]) -> Option<Self> {
        let mut rest = *output;
        let mut next = || {
            let frame = Frame::parse(rest, 2 * FRAME_MAX_BYTES).unwrap()?;
            rest = &rest[frame.wire_bytes()..];
            Some(frame)
        };
        let Frame { kind, channel, payload } =
            std::iter::from_fn(&mut next).find(|frame| frame.kind != FrameKind::Heartbeat)?;
        assert_eq!(kind, FrameKind::Method);
        let (id, method) = (MethodId::split(payload).unwrap().0, Method::decode(payload).unwrap());
        let (mut properties, mut body) = Default::default();
        if matches!(id, BasicDeliver::ID | BasicGetOk::ID | BasicReturn::ID) {
            let mut next_of = |kind| {
                next().inspect(|frame| assert_eq!((frame.kind, frame.channel), (kind, channel)))
            };
            let header = ContentHeader::decode(next_of(FrameKind::Header)?.payload).unwrap();
            properties = Properties::decode(header.properties).unwrap();
            while (Vec::len(&body) as u64) < header.body_bytes {
                Vec::extend_from_slice(&mut body, next_of(FrameKind::Body)?.payload);
            }
        }
        *output = rest;
        Some(Self { channel, id, method, properties, body })
    }
}
