//! As much of an AMQP client as a load generator needs: a connection with one channel, which can
//! wait for replies during set-up and never waits under load.

mod broker;
mod calls;
mod connection;
mod transport;

pub use broker::Broker;
pub use connection::{CHANNEL, Connection, READ_BUFFER_BYTES, Refusal, check_notice};
pub use transport::tls_settings;

/// Text from a broker, made safe for a terminal.
fn printable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(char::is_control, "\u{fffd}")
}
