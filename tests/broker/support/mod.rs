//! What the tests share: a broker process, two AMQP clients and a management API client.
//!
//! [`Connection`] and [`Channel`] speak frames, for exact codes, texts and odd input.
//! [`ordinary`] goes through lapin, which shares no code with the broker.

mod api;
mod broker;
mod capped;
mod channel;
mod connection;
mod message;
mod numbered;
pub mod ordinary;
mod reply;
mod shim;
mod volume;

use std::thread;
use std::time::{Duration, Instant};

pub use api::Api;
pub use broker::{Broker, Options, brokers};
pub use capped::{Capped, capped_brokers};
pub use channel::{Channel, consume, durable_queue, exchange, passive_queue};
pub use connection::{Connection, Login};
pub use message::{Delivery, Message, bodies};
pub use numbered::{KIB, MIB, count_from_environment, number_of, numbered};
pub use reply::{Closed, Command};
pub use shim::Shim;
pub use volume::Volume;

/// How long anything may take before it counts as hung.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A field table: `table! { "x-max-length" => 2, "x-overflow" => "drop-head" }`.
macro_rules! table {
    ($($key:expr => $value:expr),* $(,)?) => {
        warrenmq::wire::Table::from([$(($key, warrenmq::wire::Value::from($value))),*])
    };
}
pub(crate) use table;

/// Asserts that something did not happen early. The broker reads its clock once for a batch, so
/// it is allowed a tenth.
#[track_caller]
pub fn assert_waited(since: Instant, milliseconds: u64) {
    let waited = since.elapsed();
    let least = Duration::from_millis(milliseconds) * 9 / 10;
    assert!(waited >= least, "expected a wait of {milliseconds} ms, but it took {waited:?}");
}
