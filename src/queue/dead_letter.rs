//! Dead-lettering, with the headers that RabbitMQ adds, and the other rewrites of a message.

use super::entry::Stored;
use super::forwarder::Afterwards;
use super::services::Context;
use super::state::Queue;
use crate::base::Time;
use crate::message::{Envelope, Message, MessageView};
use crate::wire::{Properties, RawTable, Table, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Rejected,
    Expired,
    MaxLength,
    DeliveryLimit,
}

impl Reason {
    fn as_str(self) -> &'static str {
        match self {
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::MaxLength => "maxlen",
            Self::DeliveryLimit => "delivery_limit",
        }
    }
}

impl Queue {
    /// Republishes the message, if the queue has a dead-letter exchange. `source` is settled once
    /// the copies are safe, so a crash between the two repeats the message rather than lose it.
    pub fn dead_letter(
        &mut self,
        view: MessageView,
        reason: Reason,
        source: Option<Stored>,
        context: &mut Context,
    ) {
        let Some(exchange) = &self.settings.dead_letter_exchange else {
            return context.settle(source);
        };
        self.counters.dead_lettered += 1;
        context.totals.dead_lettered += 1;
        let queue = &*self.definition.name;
        let deaths = deaths_after(view, queue, reason, context.now);
        let visited = queues_on_cycle(&deaths);
        let changes = death_headers(view, queue, reason, deaths);
        let new_key = self.settings.dead_letter_routing_key.as_ref();
        let envelope = Envelope {
            exchange: exchange.as_bytes(),
            routing_key: new_key.map_or(view.envelope().routing_key, |key| key.as_bytes()),
            traits: view.envelope().traits.dead_lettered(new_key.is_some()),
            published_at: context.now,
            ..view.envelope()
        };
        let letter = rewrite(
            envelope,
            Properties { expiration: None, ..view.properties() },
            &changes,
            view.body(),
        );
        context.forward(
            &self.definition.vhost,
            &letter,
            false,
            &visited,
            Afterwards::settle(source),
        );
    }
}

fn text(bytes: &[u8]) -> Value {
    Value::String(bytes.to_vec())
}

/// The `x-death` entries, newest first: one for each pair of queue and reason.
fn deaths_after(message: MessageView, queue: &str, reason: Reason, now: Time) -> Vec<Table> {
    let history =
        message.headers().get("x-death").filter(|_| message.envelope().traits.is_dead_lettered());
    let earlier = history.and_then(|deaths| deaths.elements()).into_iter().flatten();
    let mut deaths: Vec<Table> = earlier
        .filter(|death| death.tag == b'F')
        .map(|death| RawTable(death.bytes).into())
        .collect();
    let is_repeat =
        |death: &Table| field(death, "queue") == queue && field(death, "reason") == reason.as_str();
    let mut death = match deaths.iter().position(is_repeat) {
        Some(position) => deaths.remove(position),
        None => first_death(message, queue, reason, now),
    };
    deaths.retain(|death| !is_repeat(death));
    let count = death.get("count").and_then(Value::as_integer).unwrap_or(0);
    death.set("count", count.saturating_add(1));
    deaths.insert(0, death);
    deaths
}

fn first_death(message: MessageView, queue: &str, reason: Reason, now: Time) -> Table {
    let copies =
        message.headers().get("CC").filter(|_| !message.envelope().traits.is_readdressed());
    let copied_to = copies.and_then(|keys| keys.elements()).into_iter().flatten();
    let keys = [message.envelope().routing_key]
        .into_iter()
        .chain(copied_to.filter_map(|key| key.as_string()));
    let mut death = Table::from([
        ("count", 0.into()),
        ("reason", reason.as_str().into()),
        ("queue", queue.into()),
        ("time", Value::Timestamp(now.unix_seconds())),
        ("exchange", text(message.envelope().exchange)),
        ("routing-keys", Value::Array(keys.map(text).collect())),
    ]);
    if let Some(expiration) = message.properties().expiration {
        death.set("original-expiration", text(expiration));
    }
    death
}

fn field<'t>(death: &'t Table, name: &str) -> &'t str {
    death.get(name).and_then(Value::as_str).unwrap_or_default()
}

/// The queues that the message has left since a client last rejected it. Going back to one of
/// them would be a loop that nobody takes part in.
fn queues_on_cycle(deaths: &[Table]) -> Vec<String> {
    let automatic =
        deaths.iter().take_while(|death| field(death, "reason") != Reason::Rejected.as_str());
    automatic.map(|death| field(death, "queue").to_owned()).collect()
}

fn death_headers(
    message: MessageView,
    queue: &str,
    reason: Reason,
    deaths: Vec<Table>,
) -> Vec<(&'static str, Option<Value>)> {
    let facts =
        || [text(message.envelope().exchange), queue.into(), reason.as_str().into()].map(Some);
    let mut changes =
        vec![("x-death", Some(Value::Array(deaths.into_iter().map(Value::Table).collect())))];
    if !message.envelope().traits.is_dead_lettered() {
        changes.extend(
            ["x-first-death-exchange", "x-first-death-queue", "x-first-death-reason"]
                .into_iter()
                .zip(facts()),
        );
    }
    changes.extend(
        ["x-last-death-exchange", "x-last-death-queue", "x-last-death-reason"]
            .into_iter()
            .zip(facts()),
    );
    changes
}

pub fn with_delivery_count(view: MessageView, count: u32) -> Message {
    rewrite(
        view.envelope(),
        view.properties(),
        &[("x-delivery-count", Some(i64::from(count).into()))],
        view.body(),
    )
}

/// A message with these properties, after `changes` to their headers.
pub fn rewrite(
    envelope: Envelope,
    properties: Properties,
    changes: &[(&str, Option<Value>)],
    body: &[u8],
) -> Message {
    let headers = properties.headers.unwrap_or_default().with(changes);
    let properties = Properties { headers: Some(RawTable(&headers)), ..properties };
    let traits = envelope.traits.rewritten(&properties);
    Envelope { properties: &properties.encode(), traits, ..envelope }.seal(body)
}
