//! Bindings, including those by which the default exchange reaches every queue.

use axum::http::header;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use xxhash_rust::xxh3::xxh3_64;

use super::prelude::*;
use crate::admin::link::Link;
use crate::topology::{Binding, QueueDefinition, Resource, Vhost};
use crate::wire::Table;
use crate::wire::method::{ExchangeBind, ExchangeUnbind, QueueBind, QueueUnbind};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub enum BindingRow {
    Declared(Arc<str>, Arc<Binding>),
    Implied(Arc<QueueDefinition>),
}

impl Fields for BindingRow {
    const NAMED_BY: &'static [&'static str] = &["source", "destination", "routing_key"];
    const FIELDS: &'static [Field<Self>] = &[
        ("source", |row| json!(row.source())),
        ("vhost", |row| json!(row.vhost())),
        ("destination", |row| json!(row.destination().name())),
        ("destination_type", |row| match row.destination() {
            Resource::Queue(_) => json!("queue"),
            Resource::Exchange(_) => json!("exchange"),
        }),
        ("routing_key", |row| json!(row.routing_key())),
        ("arguments", |row| json::from_table(&row.arguments())),
        ("properties_key", |row| json!(properties_key(row.routing_key(), row.arguments()))),
    ];
}

impl BindingRow {
    fn vhost(&self) -> &str {
        match self {
            Self::Declared(vhost, _) => vhost,
            Self::Implied(queue) => &queue.vhost,
        }
    }

    fn declared(&self) -> Option<&Binding> {
        if let Self::Declared(_, binding) = self { Some(binding) } else { None }
    }

    fn source(&self) -> &str {
        self.declared().map_or("", |binding| &binding.source)
    }

    fn destination(&self) -> Resource<'_> {
        match self {
            Self::Declared(_, binding) => binding.destination.resource(),
            Self::Implied(queue) => Resource::Queue(&queue.name),
        }
    }

    fn routing_key(&self) -> &str {
        self.declared().map_or(self.destination().name(), |binding| &binding.routing_key)
    }

    fn arguments(&self) -> Table {
        self.declared().map(Binding::arguments).unwrap_or_default()
    }
}

/// Tells apart the bindings between two ends. Without arguments, it is the same as RabbitMQ's.
fn properties_key(routing_key: &str, mut arguments: Table) -> String {
    let key = utf8_percent_encode(routing_key, ESCAPED).to_string().replace("%20", "+");
    if arguments.0.is_empty() {
        return if key.is_empty() { "~".into() } else { key };
    }
    arguments.0.sort_by(|(one, _), (other, _)| one.cmp(other));
    format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(xxh3_64(&arguments.to_raw()).to_be_bytes()))
}

pub fn declared<'a>(
    vhost: &'a Vhost,
    bindings: impl Iterator<Item = &'a Arc<Binding>>,
) -> impl Iterator<Item = BindingRow> {
    bindings.map(|binding| BindingRow::Declared(Arc::clone(&vhost.name), Arc::clone(binding)))
}

fn implied(vhost: &Vhost) -> impl Iterator<Item = BindingRow> {
    vhost.queues().cloned().map(BindingRow::Implied)
}

fn leading_to(vhost: &Vhost, destination: Resource) -> Vec<BindingRow> {
    let queue = match destination {
        Resource::Queue(name) => vhost.queue(name.as_bytes()).cloned(),
        Resource::Exchange(_) => None,
    };
    let declared = declared(vhost, vhost.bindings_to(destination));
    queue.map(BindingRow::Implied).into_iter().chain(declared).collect()
}

pub fn sorted(mut rows: Vec<BindingRow>) -> Vec<BindingRow> {
    fn key(row: &BindingRow) -> (&str, Option<&Binding>, &str) {
        (row.vhost(), row.declared(), row.routing_key())
    }
    rows.sort_unstable_by(|one, other| key(one).cmp(&key(other)));
    rows
}

pub async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    let rows = caller.gather(|_, vhost, rows| {
        rows.extend(implied(vhost).chain(declared(vhost, vhost.bindings())))
    });
    listing.list(sorted(rows.await))
}

pub async fn to_queue(caller: Caller, listing: Listing) -> Result<Response> {
    let name = caller.resource("name")?;
    let rows = caller.gather(move |_, it, rows| *rows = leading_to(it, Resource::Queue(&name)));
    listing.list(sorted(rows.await))
}

pub async fn to_exchange(caller: Caller, listing: Listing) -> Result<Response> {
    let name = caller.exchange("name")?;
    let rows = caller.gather(move |_, it, rows| *rows = leading_to(it, Resource::Exchange(&name)));
    listing.list(sorted(rows.await))
}

pub async fn from_exchange(caller: Caller, listing: Listing) -> Result<Response> {
    let name = caller.exchange("name")?;
    let rows = caller.gather(move |_, vhost, rows| match vhost.exchange(name.as_bytes()) {
        Some(exchange) if exchange.is_default() => rows.extend(implied(vhost)),
        Some(exchange) => rows.extend(declared(vhost, exchange.bindings())),
        None => {}
    });
    listing.list(sorted(rows.await))
}

struct Ends {
    source: String,
    destination: String,
    is_to_queue: bool,
}

impl Ends {
    fn of(caller: &Caller) -> Result<Self> {
        let is_to_queue = match caller.named("kind").as_str() {
            "q" => true,
            "e" => false,
            _ => return Err(Refusal::no_object()),
        };
        let read = if is_to_queue { Caller::resource } else { Caller::exchange };
        let destination = read(caller, "destination")?;
        Ok(Self { source: caller.exchange("source")?, destination, is_to_queue })
    }

    async fn bindings(self, caller: &Caller) -> Result<Vec<BindingRow>> {
        let Self { source, destination, is_to_queue } = self;
        let rows = caller.find(move |vhost| {
            let kind = if is_to_queue { Resource::Queue } else { Resource::Exchange };
            Some(leading_to(vhost, kind(&destination)))
        });
        Ok(rows.await?.into_iter().filter(|row| row.source() == source).collect())
    }
}

pub async fn between(caller: Caller, listing: Listing) -> Result<Response> {
    listing.list(sorted(Ends::of(&caller)?.bindings(&caller).await?))
}

/// Clients differ in whether they escape the key once more for the path.
async fn find(caller: &Caller) -> Result<BindingRow> {
    let (mut rows, key) = (Ends::of(caller)?.bindings(caller).await?, caller.named("key"));
    let exact =
        rows.iter().position(|row| properties_key(row.routing_key(), row.arguments()) == key);
    let plain =
        || rows.iter().position(|row| row.routing_key() == key && row.arguments().0.is_empty());
    let position = exact.or_else(plain).ok_or_else(Refusal::no_object)?;
    Ok(rows.swap_remove(position))
}

pub async fn get(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    Ok(listing.one(&find(&caller).await?))
}

#[derive(Deserialize)]
pub struct Declaration {
    #[serde(default)]
    pub routing_key: String,
    #[serde(default, deserialize_with = "json::table")]
    pub arguments: Table,
}

pub async fn post(caller: Caller, Payload(binding): Payload<Declaration>) -> Result<Response> {
    let Ends { source, destination, is_to_queue } = &Ends::of(&caller)?;
    let routing_key = json::short("the routing key", &binding.routing_key)?;
    let (arguments, ticket, no_wait) = (binding.arguments, 0, false);
    let key = properties_key(routing_key, arguments.clone());
    if *is_to_queue {
        let (queue, exchange) = (destination, source);
        let bind = QueueBind { ticket, queue, exchange, routing_key, no_wait, arguments };
        Link::once(&caller, bind).await?;
    } else {
        let bind = ExchangeBind { ticket, destination, source, routing_key, no_wait, arguments };
        Link::once(&caller, bind).await?;
    }
    const IN_PATHS: &AsciiSet = &ESCAPED.remove(b'~');
    let [destination, key] = [destination, &key].map(|it| utf8_percent_encode(it, IN_PATHS));
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("{destination}/{key}"))]).into_response())
}

pub async fn delete(caller: Caller) -> Result<StatusCode> {
    let row = find(&caller).await?;
    let (source, routing_key, arguments) = (row.source(), row.routing_key(), row.arguments());
    let (ticket, no_wait) = (0, false);
    match row.destination() {
        Resource::Queue(queue) => {
            let unbind = QueueUnbind { ticket, queue, exchange: source, routing_key, arguments };
            Link::once(&caller, unbind).await?
        }
        Resource::Exchange(destination) => {
            let unbind =
                ExchangeUnbind { ticket, destination, source, routing_key, no_wait, arguments };
            Link::once(&caller, unbind).await?
        }
    }
    Ok(StatusCode::NO_CONTENT)
}
