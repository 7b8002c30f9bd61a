//! A connection's one timer: for heartbeats while it runs, and else for its handshakes.

use std::time::Duration;

use super::Sessions;
use super::connection::{Phase, Socket};
use crate::base::ConnectionKey;
use crate::mail::Surroundings;
use crate::wire::HEARTBEAT;

impl Sessions {
    pub(super) fn handle_timeout(&mut self, key: ConnectionKey, around: &mut Surroundings) {
        let (connection, now) = (&mut self.connections[key], around.now);
        let interval = Duration::from_secs(connection.heartbeat_seconds.into());
        let reason = match connection.phase {
            Phase::Running
                if connection.is_paused || now - connection.received_at <= 2 * interval =>
            {
                if connection.sent_bytes == connection.sent_mark && connection.output.is_empty() {
                    connection.output(&mut self.common).buffer.extend(HEARTBEAT);
                }
                connection.sent_mark = connection.sent_bytes + connection.output.len() as u64;
                return connection.set_timer(now + interval / 2, &mut self.common);
            }
            Phase::Running => {
                format!("missed heartbeats from client, timeout: {}s", interval.as_secs())
            }
            _ => "the handshake took too long".to_owned(),
        };
        self.force_close(key, &reason, around);
        self.connections[key].set_socket(Socket::Abort, &mut self.common);
    }
}
