//! Exchanges, and where one would send a message.

use super::prelude::*;
use super::queues::Conditions;
use crate::admin::link::Link;
use crate::topology::{
    Exchange, ExchangeDefinition, Policies, Publication, QueueDefinition, QueueRole, Router, Vhost,
};
use crate::wire::method::{ExchangeDeclare, ExchangeDelete};
use crate::wire::{Properties, RawTable, Table};

pub struct ExchangeRow {
    vhost: Arc<str>,
    pub exchange: Arc<ExchangeDefinition>,
    policies: Arc<Policies>,
}

impl Fields for ExchangeRow {
    const FIELDS: &'static [Field<Self>] = &[
        ("name", |row| json!(row.exchange.name)),
        ("vhost", |row| json!(row.vhost)),
        ("type", |row| json!(row.exchange.kind.as_str())),
        ("durable", |row| json!(row.exchange.durable)),
        ("auto_delete", |row| json!(row.exchange.auto_delete)),
        ("internal", |row| json!(row.exchange.internal)),
        ("arguments", |row| json::from_table(&row.exchange.arguments)),
        ("policy", |row| json!(row.policies.for_exchange(&row.exchange.name).map(|it| &it.name))),
    ];
}

fn rows<'a>(
    vhost: &'a Vhost,
    exchanges: impl Iterator<Item = &'a Exchange>,
) -> impl Iterator<Item = ExchangeRow> {
    let policies = Arc::new(vhost.all_policies().clone());
    exchanges.map(move |exchange| ExchangeRow {
        vhost: Arc::clone(&vhost.name),
        exchange: Arc::clone(exchange.definition()),
        policies: Arc::clone(&policies),
    })
}

pub fn copy(_: &Caller, vhost: &Vhost, all: &mut Vec<ExchangeRow>) {
    all.extend(rows(vhost, vhost.exchanges()))
}

pub fn sort(all: &mut [ExchangeRow]) {
    all.sort_unstable_by(|one, other| {
        (&one.vhost, &one.exchange.name).cmp(&(&other.vhost, &other.exchange.name))
    });
}

async fn find(caller: &Caller) -> Result<ExchangeRow> {
    let name = caller.exchange("name")?;
    caller.find(move |vhost| rows(vhost, vhost.exchange(name.as_bytes()).into_iter()).next()).await
}

pub async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    let mut rows = caller.gather(copy).await;
    sort(&mut rows);
    listing.list(rows)
}

pub async fn get(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    Ok(listing.one(&find(&caller).await?))
}

#[derive(Deserialize)]
pub struct Declaration {
    #[serde(rename = "type", default = "direct")]
    pub kind: String,
    /// As in RabbitMQ, the default is false in a PUT and true in a definitions file.
    #[serde(default, deserialize_with = "json::optional_flag")]
    pub durable: Option<bool>,
    #[serde(default, deserialize_with = "json::flag")]
    pub auto_delete: bool,
    #[serde(default, deserialize_with = "json::flag")]
    pub internal: bool,
    #[serde(default, deserialize_with = "json::table")]
    pub arguments: Table,
}

fn direct() -> String {
    "direct".into()
}

pub async fn put(caller: Caller, Payload(declaration): Payload<Declaration>) -> Result<StatusCode> {
    let Declaration { kind, durable, auto_delete, internal, arguments } = declaration;
    let existed = find(&caller).await.is_ok();
    let declare = ExchangeDeclare {
        exchange: &caller.exchange("name")?,
        kind: json::short("the type", &kind)?,
        durable: durable.unwrap_or(false),
        auto_delete,
        internal,
        arguments,
        ..Default::default()
    };
    Link::once(&caller, declare).await?;
    Ok(put_status(existed))
}

pub async fn delete(caller: Caller, uri: Uri) -> Result<StatusCode> {
    let Conditions { if_unused, .. } = json::query(&uri)?;
    let exchange = &find(&caller).await?.exchange.name;
    Link::once(&caller, ExchangeDelete { exchange, if_unused, ..Default::default() }).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Probe {
    #[serde(default)]
    routing_key: String,
    #[serde(default, deserialize_with = "json::table")]
    headers: Table,
}

/// It tells no more than the list of bindings does, and so takes no permission.
pub async fn route(caller: Caller, Payload(probe): Payload<Probe>) -> Result<Json<Value>> {
    json::short("the routing key", &probe.routing_key)?;
    let name = caller.exchange("name")?;
    let reached = caller.read(move |caller, topology| {
        let (vhost, headers) = (caller.vhosts(topology).next()?, probe.headers.to_raw());
        let properties = &Properties { headers: Some(RawTable(&headers)), ..Default::default() };
        let routing_key = probe.routing_key.as_bytes();
        let publication = Publication { routing_key, properties, released: false };
        let mut router = Router::default();
        let queues = router.route(vhost, vhost.exchange(name.as_bytes())?, &publication).queues;
        queues.iter().map(|queue| topology.queue_by_id(queue.id).cloned()).collect::<Option<_>>()
    });
    let mut reached: Vec<Arc<QueueDefinition>> = reached.await.ok_or_else(Refusal::no_object)?;
    reached.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    let (queues, hidden): (Vec<_>, Vec<_>) =
        reached.iter().partition(|queue| queue.role == QueueRole::Plain);
    let queues = queues.iter().map(|it| json!({"name": it.name, "shard": it.address.shard.0}));
    let held_by = hidden.iter().map(|queue| &*queue.name);
    Ok(Json(json!({"queues": Value::from_iter(queues), "held_by": Value::from_iter(held_by)})))
}
