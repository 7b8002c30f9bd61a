//! No client can crash the broker, exhaust its memory or stall another client.

mod hoarding;
mod host;
mod limits;
mod memory;
mod races;
mod rough_clients;

use std::io::Write;
use std::time::Duration;

use warrenmq::wire::method::*;

use crate::support::*;

/// More than all the memory of [`capped_brokers`].
const BACKLOG: u64 = 1280;
const BODY_BYTES: usize = 128 * KIB;

fn encoded(channel: u16, method: impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    method.encode(channel, &mut bytes);
    bytes
}

/// The frames that announce a body, without any of it.
fn announcement(channel: u16, body_bytes: usize) -> Vec<u8> {
    let mut bytes = encoded(channel, Message::to("q", "").publish);
    warrenmq::wire::write_content_header(&mut bytes, channel, &[0, 0], body_bytes);
    bytes
}

/// Sends the pieces and reads nothing. Returns whether the broker took them all.
fn send_until_pushed_back(connection: &Connection, pieces: impl Iterator<Item = Vec<u8>>) -> bool {
    let mut socket = connection.socket();
    socket.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    { pieces }.all(|piece| socket.write_all(&piece).is_ok())
}
