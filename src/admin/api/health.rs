//! Health checks. One that fails answers 503, with the reason.

use axum::response::IntoResponse;

use super::messages;
use super::prelude::*;
use crate::admin::link::Link;
use crate::admin::node::NODE_NAME;
use crate::admin::statistics;
use crate::auth::Access::{Configure, Read, Write};
use crate::wire::method::{BasicGet, QueueDeclare};
use crate::wire::{Method, Properties};

const DAY_SECONDS: i64 = 24 * 60 * 60;

fn verdict(is_well: bool, reason: &str, mut facts: Value) -> Response {
    facts["status"] = if is_well { "ok" } else { "failed" }.into();
    if is_well {
        return Json(facts).into_response();
    }
    facts["reason"] = reason.into();
    (StatusCode::SERVICE_UNAVAILABLE, Json(facts)).into_response()
}

/// Answers once every shard has. Control has answered the login already.
pub async fn in_service(caller: Caller) -> Json<Value> {
    caller.node.shard_figures().await;
    Json(json!({"status": "ok"}))
}

pub async fn alarms(caller: Caller) -> Response {
    let memory = statistics::has_memory_alarm(&caller.node.shard_figures().await);
    let alarms = [("memory", memory), ("disk", caller.node.has_disk_alarm())];
    let alarms = alarms.iter().filter(|(_, is_raised)| *is_raised);
    let alarms: Vec<_> =
        alarms.map(|(it, _)| json!({"node": *NODE_NAME, "resource": it})).collect();
    let facts = if alarms.is_empty() { json!({}) } else { json!({"alarms": alarms}) };
    verdict(alarms.is_empty(), "resource alarm(s) in effect", facts)
}

pub async fn connection_limit(caller: Caller) -> Response {
    let connections = statistics::connection_count(&caller.node.shard_figures().await);
    let limit = caller.node.settings.most_connections;
    let facts = json!({"connections": connections, "limit": limit});
    verdict(connections < limit, "node connection limit is reached", facts)
}

pub async fn port(caller: Caller) -> Result<Response> {
    let port: u16 =
        caller.named("port").parse().map_err(|_| Refusal::bad_request("Invalid port"))?;
    let ports: Vec<_> = caller.node.settings.endpoints.iter().map(|it| it.address.port()).collect();
    let is_open = ports.contains(&port);
    let facts =
        if is_open { json!({"port": port}) } else { json!({"missing": port, "ports": ports}) };
    Ok(verdict(is_open, "No active listener", facts))
}

pub async fn protocols(caller: Caller) -> Response {
    let served: Vec<_> = caller.node.settings.endpoints.iter().map(|it| it.protocol).collect();
    let asked = caller.named("protocols").to_lowercase();
    let asked = asked.split(',').map(|name| match name {
        "amqp091" | "amqp0-9-1" => "amqp",
        "amqps" | "amqp+tls" | "amqp/tls" => "amqp/ssl",
        other => other,
    });
    let missing: Vec<_> = asked.filter(|name| !served.contains(name)).collect();
    verdict(
        missing.is_empty(),
        "No active listener",
        json!({"protocols": served, "missing": missing}),
    )
}

pub async fn certificate(caller: Caller) -> Result<Response> {
    let days = match caller.named("unit").as_str() {
        "days" => 1,
        "weeks" => 7,
        "months" => 30,
        "years" => 365,
        _ => return Err(Refusal::bad_request("the unit must be days, weeks, months or years")),
    };
    let count: u32 = caller.named("within").parse().map_err(Refusal::bad_request)?;
    let now = caller.node.broker.clock.now().unix_seconds().cast_signed();
    let expiry = caller.node.settings.certificates.as_ref().map(|it| it.expiry_unix_seconds());
    let lasts = expiry.is_none_or(|expiry| expiry > now + i64::from(count) * days * DAY_SECONDS);
    Ok(verdict(lasts, "Certificates expiring", json!({})))
}

/// Passes a message through a queue that goes with the link. RabbitMQ asks for no permission here,
/// so probes are often set up without any: for those, it is enough that the shards answer.
pub async fn aliveness(caller: Caller) -> Result<Response> {
    let queue = &format!("aliveness-test-{:016x}", fastrand::u64(..));
    let user = Arc::clone(&caller.user);
    let granted = caller.find(move |vhost| vhost.permissions_of(&user.name).cloned()).await;
    let needs = [(Configure, queue.as_str()), (Write, "amq.default"), (Read, queue)];
    if !granted.is_ok_and(|it| needs.into_iter().all(|(access, name)| it.allows(access, name))) {
        return Ok(in_service(caller).await.into_response());
    }
    let mut link = Link::open(&caller).await?;
    link.send(QueueDeclare { queue, exclusive: true, no_wait: true, ..Default::default() });
    let properties = Properties::default().encode();
    messages::publish_on(&mut link, &caller, "", queue, &properties, b"").await?;
    link.send(BasicGet { queue, no_ack: true, ..Default::default() });
    let came_back = matches!(link.receive().await?, Method::BasicGetOk(_));
    if came_back {
        link.receive_content(0).await?;
    }
    link.close().await?;
    Ok(verdict(came_back, "the message did not come back", json!({})))
}
