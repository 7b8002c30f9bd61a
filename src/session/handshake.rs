//! The methods of channel 0: the handshake, above all.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::Sessions;
use super::census::Counted;
use super::channel::Fault;
use super::common::Common;
use super::connection::{Capabilities, Connection, Ender, Phase, Socket};
use crate::auth::{Credentials, PasswordHash};
use crate::base::limits::{
    CHANNEL_MAX, CLOSE_TIME, FRAME_MAX_BYTES, FRAME_MIN_BYTES, HEARTBEAT_SECONDS,
};
use crate::base::{COMPATIBLE_VERSION, ConnectionKey, PRODUCT, Time, VERSION};
use crate::mail::Surroundings;
use crate::topology::Topology;
use crate::wire::method::*;
use crate::wire::{AmqpError, Method, PROTOCOL_HEADER, ReplyCode, Result, Table, Value};

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

/// Without and with EXTERNAL. Encoded once, since clients may connect by the thousand.
static START_FRAMES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    ["PLAIN AMQPLAIN", "PLAIN AMQPLAIN EXTERNAL"].map(|mechanisms| {
        let server_properties = Table::from([
            ("capabilities", Table::from(CAPABILITIES.map(|name| (name, true.into()))).into()),
            ("cluster_name", "warrenmq".into()),
            ("platform", "Rust".into()),
            ("product", PRODUCT.into()),
            ("version", COMPATIBLE_VERSION.into()),
            ("warrenmq_version", VERSION.into()),
        ]);
        let (mechanisms, locales) = (LongString(mechanisms.as_bytes()), LongString(b"en_US"));
        let mut frame = Vec::new();
        ConnectionStart {
            version_major: 0,
            version_minor: 9,
            server_properties,
            mechanisms,
            locales,
        }
        .encode(0, &mut frame);
        frame
    })
});

/// Hashing is slow, so it is done off the shard. The answer goes to `handle_password_verdict`.
pub struct PasswordCheck {
    pub connection: ConnectionKey,
    pub source: IpAddr,
    pub credentials: Credentials,
    pub hash: PasswordHash,
}

impl Sessions {
    /// Returns whether there was enough input to tell.
    pub(super) fn read_protocol_header(
        &mut self,
        key: ConnectionKey,
        input: &mut &[u8],
        around: &mut Surroundings,
    ) -> bool {
        let Some(header) = input.split_off(..PROTOCOL_HEADER.len()) else { return false };
        let connection = &mut self.connections[key];
        // Old clients ask for 0-9 or 0-8 in these words, and speak 0-9-1 well enough.
        if header == PROTOCOL_HEADER || header == b"AMQP\x01\x01\0\x09" {
            let start = &START_FRAMES[usize::from(connection.peer.identity.is_some())];
            connection.output(&mut self.common).buffer.extend(start);
            connection.phase = Phase::AwaitingStartOk;
        } else {
            connection.output(&mut self.common).buffer.extend(PROTOCOL_HEADER);
            connection.set_socket(Socket::Finish, &mut self.common);
            connection.phase = Phase::Ending(Ender::Hangup);
            connection.set_timer(around.now + CLOSE_TIME, &mut self.common);
        }
        true
    }

    pub(super) fn handle_connection_method(
        &mut self,
        key: ConnectionKey,
        payload: &[u8],
        around: &mut Surroundings,
    ) -> Result<()> {
        let (connection, common) = (&mut self.connections[key], &mut self.common);
        match (connection.phase, Method::decode(payload)?) {
            (Phase::AwaitingStartOk, Method::ConnectionStartOk(method)) => {
                connection.log_in(method, around.topology, common)?
            }
            (Phase::AwaitingTuneOk, Method::ConnectionTuneOk(method)) => {
                connection.tune(&method)?
            }
            (Phase::AwaitingOpen, Method::ConnectionOpen(method)) => {
                connection.open(method.virtual_host, around, common)?
            }
            // Passwords do not expire, so there is nothing that a new secret could extend.
            (Phase::Running, Method::ConnectionUpdateSecret(_)) => {
                connection.send(0, ConnectionUpdateSecretOk {}, common)
            }
            (Phase::Running, Method::ConnectionBlocked(_) | Method::ConnectionUnblocked(_)) => {}
            (_, Method::ConnectionClose(_)) => self.end_connection(key, Ender::Client, around),
            (_, method) => {
                return Err(ReplyCode::CommandInvalid
                    .because(format!("unexpected method '{}' on channel 0", method.name())));
            }
        }
        Ok(())
    }

    pub fn handle_password_verdict(
        &mut self,
        key: ConnectionKey,
        is_right: bool,
        around: &mut Surroundings,
    ) {
        let Some(connection) = self
            .connections
            .get_mut(key)
            .filter(|connection| connection.phase == Phase::CheckingPassword)
        else {
            return;
        };
        if is_right {
            connection.offer_tuning(&mut self.common);
            connection.resume_if_able(&mut self.common);
        } else {
            let error = connection.refuse_login("wrong password");
            self.fail_connection(key, Fault { error, method: ConnectionStartOk::ID }, around);
        }
    }
}

impl Connection {
    fn log_in(
        &mut self,
        method: ConnectionStartOk,
        topology: &Topology,
        common: &mut Common,
    ) -> Result<()> {
        let capabilities = method.client_properties.get("capabilities").and_then(Value::as_table);
        let has = |name| capabilities.and_then(|table| table.get(name)) == Some(&Value::Bool(true));
        self.capabilities = Capabilities {
            cancel_notify: has("consumer_cancel_notify"),
            blocked: has("connection.blocked"),
            login_refusal: has("authentication_failure_close"),
        };
        self.client_properties = method.client_properties.to_raw().into();

        let credentials = Credentials::from_sasl(method.mechanism, method.response.0)?;
        (self.mechanism, self.user) = match (&credentials, &self.peer.identity) {
            (Some(credentials), _) => (
                if method.mechanism == "PLAIN" { "PLAIN" } else { "AMQPLAIN" },
                credentials.user.as_str().into(),
            ),
            (None, Some(identity)) if method.mechanism == "EXTERNAL" => {
                ("EXTERNAL", identity.as_str().into())
            }
            (None, _) => {
                return Err(ReplyCode::CommandInvalid
                    .because(format!("unknown authentication mechanism '{}'", method.mechanism)));
            }
        };
        let user = topology.user(&self.user).ok_or_else(|| self.refuse_login("no such user"))?;
        let source = self.peer.address.ip().to_canonical();
        if !user.may_log_in_from(source) {
            return Err(self.refuse_login("this user may connect from loopback only"));
        }
        match credentials {
            Some(credentials) => {
                self.phase = Phase::CheckingPassword;
                common.password_checks.push(PasswordCheck {
                    connection: self.id.key,
                    source,
                    credentials,
                    hash: user.password.clone(),
                });
            }
            None => self.offer_tuning(common),
        }
        Ok(())
    }

    fn refuse_login(&self, why: &str) -> AmqpError {
        tracing::warn!(peer = %self.peer.address, user = ?self.user, why, "login refused");
        ReplyCode::AccessRefused.because(format!(
            "Login was refused using authentication mechanism {}. For details see the broker logfile.",
            self.mechanism
        ))
    }

    fn offer_tuning(&mut self, common: &mut Common) {
        self.phase = Phase::AwaitingTuneOk;
        self.send(
            0,
            ConnectionTune {
                channel_max: CHANNEL_MAX,
                frame_max: FRAME_MAX_BYTES as u32,
                heartbeat: HEARTBEAT_SECONDS,
            },
            common,
        );
    }

    /// Zero means no limit of the client's own, and so ours.
    fn tune(&mut self, method: &ConnectionTuneOk) -> Result<()> {
        let agree = |name, asked: usize, least: usize, most: usize| match asked {
            0 => Ok(most),
            _ if (least..=most).contains(&asked) => Ok(asked),
            _ => Err(ReplyCode::NotAllowed.because(format!(
                "negotiated {name} = {asked} is outside the allowed {least} to {most}"
            ))),
        };
        self.channel_max =
            agree("channel_max", method.channel_max.into(), 1, CHANNEL_MAX.into())? as u16;
        self.frame_max =
            agree("frame_max", method.frame_max as usize, FRAME_MIN_BYTES, FRAME_MAX_BYTES)?;
        self.heartbeat_seconds = method.heartbeat;
        self.phase = Phase::AwaitingOpen;
        Ok(())
    }

    fn open(&mut self, name: &str, around: &Surroundings, common: &mut Common) -> Result<()> {
        let (topology, user) = (around.topology, &self.user);
        let id = topology
            .vhost_id(name)
            .ok_or_else(|| ReplyCode::NotAllowed.because(format!("vhost {name} not found")))?;
        let vhost = topology.vhost_by_id(id).expect("just found");
        let refuse = |why: &str| {
            ReplyCode::NotAllowed
                .because(format!("access to vhost '{name}' refused for user '{user}'{why}"))
        };
        if !vhost.admits(user) {
            return Err(refuse(""));
        }
        let limits = [
            (Counted::Connections, Some(common.limits.connections), "node connection"),
            (
                Counted::ConnectionsToVhost(Arc::clone(&vhost.name)),
                vhost.limits.max_connections,
                "connection",
            ),
            (
                Counted::ConnectionsOfUser(Arc::clone(user)),
                topology.user(user).and_then(|user| user.limits.max_connections),
                "user connection",
            ),
        ];
        for (counted, limit, kind) in limits.into_iter().filter(|_| !self.peer.internal) {
            let reached = || refuse(&format!(": {kind} limit ({}) is reached", limit.unwrap_or(0)));
            self.seats.push(common.census.seat(counted, limit).ok_or_else(reached)?);
        }
        (self.vhost, self.vhost_name, self.phase) = (id, Arc::clone(&vhost.name), Phase::Running);
        let half_beat = Duration::from_secs(self.heartbeat_seconds.into()) / 2;
        self.set_timer(
            if half_beat.is_zero() { Time::NEVER } else { around.now + half_beat },
            common,
        );
        self.send(0, ConnectionOpenOk::default(), common);
        tracing::debug!(peer = %self.peer.address, user = ?self.user, vhost = ?name, "connection opened");
        Ok(())
    }
}
