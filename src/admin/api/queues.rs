//! Queues. Shards are asked only about those that a reply shows, unless it is sorted by a figure.

use super::consumers;
use super::prelude::*;
use crate::admin::link::Link;
use crate::admin::node::{NODE_NAME, Node};
use crate::admin::rates::{details, with_details};
use crate::admin::statistics::{DEPTHS, EVENTS, QUEUE_EVENTS, QueueFigures};
use crate::queue::QueueReport;
use crate::topology::{Policies, PoliciesInEffect, QueueDefinition, Vhost};
use crate::wire::Table;
use crate::wire::method::{QueueDeclare, QueueDelete, QueuePurge};

pub struct QueueRow {
    pub queue: Arc<QueueDefinition>,
    policies: Arc<Policies>,
    statistics: Option<Box<(QueueReport, QueueFigures)>>,
}

/// How many of the fields need no shard.
const DEFINED_FIELDS: usize = 13;

impl Fields for QueueRow {
    const FIELDS: &'static [Field<Self>] = &[
        ("name", |row| json!(row.queue.name)),
        ("vhost", |row| json!(row.queue.vhost)),
        ("type", |row| json!(row.queue.queue_type().as_str())),
        ("durable", |row| json!(row.queue.durable)),
        ("auto_delete", |row| json!(row.queue.auto_delete)),
        ("exclusive", |row| json!(row.queue.owner.is_some())),
        ("arguments", |row| {
            let mut arguments = json::from_table(&row.queue.arguments);
            arguments["x-queue-type"] = row.queue.queue_type().as_str().into();
            arguments
        }),
        ("node", |_| json!(*NODE_NAME)),
        ("shard", |row| json!(row.queue.address.shard.0)),
        ("state", |_| json!("running")),
        ("policy", |row| json!(row.in_effect().policy.map(|policy| &policy.name))),
        ("operator_policy", |row| json!(row.in_effect().operator_policy.map(|it| &it.name))),
        ("effective_policy_definition", |row| json::from_table(&row.in_effect().definition())),
        ("messages", |row| row.depth(0)),
        ("messages_details", |row| row.depth_details(0)),
        ("messages_ready", |row| row.depth(1)),
        ("messages_ready_details", |row| row.depth_details(1)),
        ("messages_unacknowledged", |row| row.depth(2)),
        ("messages_unacknowledged_details", |row| row.depth_details(2)),
        ("messages_delayed", |row| row.figure(|report, _| json!(report.held))),
        ("message_bytes_ready", |row| row.figure(|report, _| json!(report.ready_body_bytes))),
        ("consumers", |row| row.figure(|report, _| json!(report.consumers))),
        ("memory", |row| row.figure(|report, _| json!(report.memory_bytes))),
        ("message_stats", |row| {
            row.figure(|_, figures| match figures.totals[..QUEUE_EVENTS] == [0; QUEUE_EVENTS] {
                true => Value::Null,
                false => message_stats(figures),
            })
        }),
    ];
}

impl QueueRow {
    fn in_effect(&self) -> PoliciesInEffect<'_> {
        self.policies.for_queue(&self.queue.name, &self.queue.arguments)
    }

    fn figure(&self, of: impl Fn(&QueueReport, &QueueFigures) -> Value) -> Value {
        self.statistics.as_deref().map_or(Value::Null, |(report, figures)| of(report, figures))
    }

    fn depth(&self, index: usize) -> Value {
        self.figure(|_, figures| json!(figures.totals[QUEUE_EVENTS + index]))
    }

    fn depth_details(&self, index: usize) -> Value {
        self.figure(|_, figures| details(figures.rates[QUEUE_EVENTS + index]))
    }
}

pub fn message_stats(figures: &QueueFigures) -> Value {
    with_details(&EVENTS[..QUEUE_EVENTS], &figures.totals, Some(&figures.rates))
}

pub fn depths(figures: &QueueFigures) -> Value {
    with_details(&DEPTHS, &figures.totals[QUEUE_EVENTS..], Some(&figures.rates[QUEUE_EVENTS..]))
}

fn rows<'a>(
    vhost: &Vhost,
    queues: impl Iterator<Item = &'a Arc<QueueDefinition>>,
) -> impl Iterator<Item = QueueRow> {
    let policies = Arc::new(vhost.all_policies().clone());
    queues.map(move |queue| QueueRow {
        queue: Arc::clone(queue),
        policies: Arc::clone(&policies),
        statistics: None,
    })
}

pub fn copy(_: &Caller, vhost: &Vhost, all: &mut Vec<QueueRow>) {
    all.extend(rows(vhost, vhost.queues()))
}

/// Vhosts come in order already.
pub fn sort(all: &mut [QueueRow]) {
    for vhost in all.chunk_by_mut(|one, other| Arc::ptr_eq(&one.policies, &other.policies)) {
        vhost.sort_unstable_by(|one, other| one.queue.name.cmp(&other.queue.name));
    }
}

async fn find(caller: &Caller) -> Result<QueueRow> {
    let name = caller.resource("name")?;
    caller.find(move |vhost| rows(vhost, vhost.queue(name.as_bytes()).into_iter()).next()).await
}

async fn measure(node: &Node, rows: &mut [QueueRow]) {
    let addresses: Vec<_> = rows.iter().map(|row| row.queue.address).collect();
    node.measure_queues(&addresses, |index, report, figures| {
        rows[index].statistics = Some(Box::new((report, figures)))
    })
    .await
}

pub async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    let is_defined = |path: &str| {
        let field = path.split('.').next();
        QueueRow::FIELDS[..DEFINED_FIELDS].iter().any(|(name, _)| Some(*name) == field)
    };
    let mut selection = listing.filter(caller.gather(copy).await)?;
    sort(&mut selection.rows);
    let sorts_by_figure =
        listing.sort.as_deref().is_some_and(|it| !it.is_empty() && !is_defined(it));
    if sorts_by_figure {
        measure(&caller.node, &mut selection.rows).await;
    }
    listing.arrange(&mut selection)?;
    let is_wanted = !listing.disable_stats || listing.enable_queue_totals;
    if !sorts_by_figure && is_wanted && listing.shows_more_than(is_defined) {
        measure(&caller.node, &mut selection.rows).await;
    }
    listing.write(selection)
}

pub async fn get(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    let mut rows = [find(&caller).await?];
    measure(&caller.node, &mut rows).await;
    let mut queue = rows[0].whole();
    queue["consumer_details"] = match queue["consumers"] == 0 {
        true => json!([]),
        false => consumers::of_queue(&caller.node, &rows[0].queue).await,
    };
    Ok(listing.one(&queue))
}

#[derive(Deserialize)]
pub struct Declaration {
    /// As in RabbitMQ, the default is false in a PUT and true in a definitions file.
    #[serde(default, deserialize_with = "json::optional_flag")]
    pub durable: Option<bool>,
    #[serde(default, deserialize_with = "json::flag")]
    pub auto_delete: bool,
    #[serde(default, deserialize_with = "json::table")]
    pub arguments: Table,
}

pub async fn put(caller: Caller, Payload(declaration): Payload<Declaration>) -> Result<StatusCode> {
    let Declaration { durable, auto_delete, arguments } = declaration;
    let (queue, existed) = (&caller.resource("name")?, find(&caller).await.is_ok());
    // AMQP drops line ends from a name, and makes one up if none is left.
    if queue.trim_matches(['\r', '\n']).is_empty() {
        return Err(Refusal::bad_request("the queue name is empty"));
    }
    let durable = durable.unwrap_or(false);
    let declare = QueueDeclare { queue, durable, auto_delete, arguments, ..Default::default() };
    Link::once(&caller, declare).await?;
    Ok(put_status(existed))
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Conditions {
    #[serde(default, deserialize_with = "json::flag")]
    pub if_unused: bool,
    #[serde(default, deserialize_with = "json::flag")]
    if_empty: bool,
}

pub async fn delete(caller: Caller, uri: Uri) -> Result<StatusCode> {
    let Conditions { if_unused, if_empty } = json::query(&uri)?;
    let queue = &find(&caller).await?.queue.name;
    Link::once(&caller, QueueDelete { queue, if_unused, if_empty, ..Default::default() }).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn purge(caller: Caller) -> Result<StatusCode> {
    let queue = &find(&caller).await?.queue.name;
    Link::once(&caller, QueuePurge { queue, ..Default::default() }).await?;
    Ok(StatusCode::NO_CONTENT)
}
