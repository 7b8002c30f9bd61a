//! Connections. Only monitors see those of other users.

use axum::http::HeaderMap;

use super::prelude::*;
use crate::admin::node::{NODE_NAME, Node};
use crate::admin::rates::details;
use crate::session::ConnectionReport;
use crate::wire::RawTable;

const DEFAULT_REASON: &[u8] = b"Closed via management plugin";

pub fn connection_name(connection: &ConnectionReport) -> String {
    format!("{} -> {}", connection.peer.address, connection.peer.local_address)
}

pub fn state(connection: &ConnectionReport) -> Value {
    json!(match (connection.is_blocked, connection.is_paused) {
        (true, _) => "blocked",
        (false, true) => "flow",
        (false, false) => "running",
    })
}

struct ConnectionRow {
    report: ConnectionReport,
    /// Of bytes received and sent.
    rates: Option<[f64; 2]>,
}

impl Fields for ConnectionRow {
    const FIELDS: &'static [Field<Self>] = &[
        ("name", |row| json!(connection_name(&row.report))),
        ("vhost", |row| json!(row.report.vhost)),
        ("user", |row| json!(row.report.user)),
        ("node", |_| json!(*NODE_NAME)),
        ("shard", |row| json!(row.report.id.shard.0)),
        ("state", |row| state(&row.report)),
        ("type", |_| json!("network")),
        ("protocol", |_| json!("AMQP 0-9-1")),
        ("ssl", |row| json!(row.report.peer.tls)),
        ("auth_mechanism", |row| json!(row.report.mechanism)),
        ("host", |row| json!(row.report.peer.local_address.ip())),
        ("port", |row| json!(row.report.peer.local_address.port())),
        ("peer_host", |row| json!(row.report.peer.address.ip())),
        ("peer_port", |row| json!(row.report.peer.address.port())),
        ("connected_at", |row| json!(row.report.connected_at.unix_millis())),
        ("timeout", |row| json!(row.report.heartbeat_seconds)),
        ("frame_max", |row| json!(row.report.frame_max)),
        ("channel_max", |row| json!(row.report.channel_max)),
        ("channels", |row| json!(row.report.channels.len())),
        ("client_properties", |row| row.client_properties()),
        ("user_provided_name", |row| row.client_properties()["connection_name"].take()),
        ("recv_oct", |row| json!(row.report.received_bytes)),
        ("recv_oct_details", |row| json!(row.rates.map(|[received, _]| details(received)))),
        ("send_oct", |row| json!(row.report.sent_bytes)),
        ("send_oct_details", |row| json!(row.rates.map(|[_, sent]| details(sent)))),
    ];
}

impl ConnectionRow {
    fn new(node: &Node, report: ConnectionReport) -> Self {
        let totals = [report.received_bytes, report.sent_bytes];
        let rates = node.samples().connections.observe(report.id, node.broker.clock.now(), totals);
        Self { report, rates }
    }

    fn client_properties(&self) -> Value {
        json::from_table(&RawTable(&self.report.client_properties).into())
    }
}

/// Those that the path asks for and the user may see, by address.
pub async fn visible(caller: &Caller) -> Result<Vec<ConnectionReport>> {
    let is_visible = |user: &str| caller.oversees || user == caller.user.name;
    let (name, user) = (caller.optional("name"), caller.optional("user"));
    let is_asked_for = |connection: &ConnectionReport| match name {
        Some(name) => connection_name(connection) == name,
        None => {
            caller.asks_for("vhost", &connection.vhost)
                && caller.asks_for("user", &connection.user)
                && is_visible(&connection.user)
        }
    };
    let mut connections = caller.node.connections(is_asked_for).await;
    if name.is_some() && connections.is_empty() {
        return Err(Refusal::no_object());
    } else if !user.into_iter().chain(connections.iter().map(|it| &*it.user)).all(is_visible) {
        return Err(Refusal::not_authorised("User not authorised to access object"));
    }
    connections.sort_unstable_by_key(|connection| connection.peer.address);
    Ok(connections)
}

pub async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    let reports = visible(&caller).await?.into_iter();
    listing.list(reports.map(|report| ConnectionRow::new(&caller.node, report)).collect())
}

pub async fn get(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    Ok(listing.one(&ConnectionRow::new(&caller.node, only(visible(&caller).await?)?)))
}

pub async fn close(caller: Caller, headers: HeaderMap) -> Result<StatusCode> {
    let reason = headers.get("x-reason").map_or(DEFAULT_REASON, |reason| reason.as_bytes());
    let reason: Arc<str> = String::from_utf8_lossy(reason).into();
    for ConnectionReport { id, .. } in visible(&caller).await? {
        let reason = Arc::clone(&reason);
        let closed = caller.node.ask(id.shard, move |shard, _| {
            let (sessions, mut around) = shard.sessions();
            sessions.force_close(id.key, &reason, &mut around)
        });
        closed.await;
    }
    Ok(StatusCode::NO_CONTENT)
}
