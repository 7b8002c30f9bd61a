//! Queues as publishers: of dead letters, of delayed messages that are due, and of messages that
//! a deduplication exchange has not seen.
//!
//! They publish as a channel in confirm mode does, under credit, and act on the confirms in order.

use std::collections::VecDeque;
use std::time::Duration;

use super::Queues;
use super::answers::Sender;
use super::dead_letter::rewrite;
use super::entry::{Entry, Stored};
use super::intake::Admission;
use super::services::Context;
use super::state::Queue;
use crate::base::{QueueAddress, QueueId};
use crate::mail::{Creditor, Publisher, Receipt, Surroundings};
use crate::message::{Envelope, Message, MessageView};
use crate::store::Log;
use crate::topology::{Publication, Router, deduplication_key, delay_of};
use crate::wire::{Properties, RawTable, Value};

/// What to do once a forwarded message is safe in all its queues.
pub enum Afterwards {
    Nothing,
    Settle(Stored),
    /// Only now may the key be stored: a crash must not leave a key without its message.
    Remember {
        queue: QueueId,
        key: Message,
    },
    Confirm {
        sender: Sender,
        accepted: bool,
        needs_sync: bool,
    },
}

impl Afterwards {
    pub fn settle(source: Option<Stored>) -> Self {
        source.map_or(Self::Nothing, Self::Settle)
    }
}

pub struct Forwarder {
    router: Router,
    queues: Vec<QueueAddress>,
    /// Each with the number of shards that have yet to confirm.
    pending: VecDeque<(u16, Afterwards)>,
    first_pending: u64,
    credit_used: usize,
    credit: usize,
}

impl Forwarder {
    pub fn new(memory_bytes: usize) -> Self {
        Self {
            router: Router::default(),
            queues: Vec::new(),
            pending: VecDeque::new(),
            first_pending: 0,
            credit_used: 0,
            credit: (memory_bytes / 8).min(8 << 20),
        }
    }

    pub fn is_congested(&self) -> bool {
        self.credit_used > self.credit || self.pending.len() > self.credit / 64
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn has_finished(&self) -> bool {
        self.pending.front().is_some_and(|(shards, _)| *shards == 0)
    }

    pub fn credit_returned(&mut self, bytes: u32) {
        self.credit_used -= bytes as usize;
    }

    pub fn confirm(&mut self, first: u64, count: u32) {
        let start = (first - self.first_pending) as usize;
        self.pending.range_mut(start..start + count as usize).for_each(|(shards, _)| *shards -= 1);
    }

    /// Confirms a publish once everything forwarded so far is safe.
    pub fn confirm_afterwards(&mut self, sender: Option<Sender>, accepted: bool, needs_sync: bool) {
        self.pending
            .extend(sender.map(|sender| (0, Afterwards::Confirm { sender, accepted, needs_sync })));
    }
}

impl Context<'_> {
    /// Routes a message by its envelope, to any queue but those named in `avoid`.
    pub fn forward(
        &mut self,
        vhost: &str,
        message: &Message,
        released: bool,
        avoid: &[String],
        afterwards: Afterwards,
    ) {
        let (topology, view) = (self.topology, message.view());
        self.strain.forwarder = true;
        let (forwarder, post) = self.forwarder_and_post();
        forwarder.queues.clear();
        if let Some(vhost) = topology.vhost(vhost)
            && let Some(exchange) = vhost.exchange(view.envelope().exchange)
        {
            let without_copies;
            let mut properties = view.properties();
            if view.envelope().traits.is_readdressed()
                && let Some(headers) = properties.headers
                && headers.get("CC").or(headers.get("BCC")).is_some()
            {
                without_copies = headers.with(&[("CC", None), ("BCC", None)]);
                properties.headers = Some(RawTable(&without_copies));
            }
            let publication = Publication {
                routing_key: view.envelope().routing_key,
                properties: &properties,
                released,
            };
            let is_avoided = |queue: &QueueAddress| {
                avoid.iter().any(|name| {
                    vhost.queue(name.as_bytes()).is_some_and(|avoided| avoided.address == *queue)
                })
            };
            let route = forwarder.router.route(vhost, exchange, &publication);
            forwarder.queues.extend(route.queues.iter().filter(|queue| !is_avoided(queue)));
        }
        let number = forwarder.first_pending + forwarder.pending.len() as u64;
        let receipt = (!matches!(afterwards, Afterwards::Nothing))
            .then_some(Receipt { publisher: Publisher::Queues, number });
        let (shards, credit) = post.publish(&forwarder.queues, message.lend(), receipt);
        post.request_credit(Creditor::Queues);
        forwarder.credit_used += credit;
        forwarder.pending.extend(receipt.map(|_| (shards, afterwards)));
    }
}

impl Queues {
    pub(super) fn finish_forwards(&mut self, around: &mut Surroundings) {
        while let Some((_, afterwards)) =
            self.services.forwarder.pending.pop_front_if(|(shards, _)| *shards == 0)
        {
            self.services.forwarder.first_pending += 1;
            match afterwards {
                Afterwards::Nothing => {}
                Afterwards::Settle(source) => self.services.settle(Some(source)),
                Afterwards::Remember { queue, key } => {
                    self.with_queue(queue, around, |queue, context| queue.remember(key, context));
                }
                Afterwards::Confirm { sender, accepted, needs_sync } => {
                    self.services.lend(around).confirm(Some(sender), accepted, needs_sync);
                }
            }
        }
    }
}

impl Queue {
    /// Sends a message on from the exchange that this hidden queue belongs to.
    fn release(
        &self,
        view: MessageView,
        changes: &[(&str, Option<Value>)],
        afterwards: Afterwards,
        context: &mut Context,
    ) {
        let envelope = Envelope {
            exchange: self.definition.name.as_bytes(),
            published_at: context.now,
            ..view.envelope()
        };
        let message = rewrite(envelope, view.properties(), changes, view.body());
        context.forward(&self.definition.vhost, &message, true, &[], afterwards);
    }

    /// The plugin negates `x-delay`, so that the message is not delayed again.
    pub fn release_delayed(&mut self, entry: Entry, context: &mut Context) {
        let source = self.remove(entry.lend(), context);
        let waited =
            delay_of(entry.message.view().headers()).unwrap_or_default().as_millis() as i64;
        self.release(
            entry.message.view(),
            &[("x-delay", Some((-waited).into()))],
            Afterwards::settle(source),
            context,
        );
    }

    /// A deduplication exchange's cache is a queue of keys, with a length limit and a time to live.
    pub fn pass_on_unless_seen(&mut self, view: MessageView, context: &mut Context) {
        let afterwards = match self.fingerprint(view) {
            Some(fingerprint) if !self.fingerprints.insert(fingerprint) => return,
            Some(_) => Afterwards::Remember { queue: self.id, key: self.cache_entry(view) },
            None => Afterwards::Nothing,
        };
        self.release(view, &[], afterwards, context);
    }

    /// A message's own `x-cache-ttl` replaces the exchange's. A queue's time to live would cap it,
    /// so a key that lives longer is dated ahead, and every key carries its own expiration.
    fn cache_entry(&self, message: MessageView) -> Message {
        let own =
            message.headers().get("x-cache-ttl").and_then(|ttl| Value::from(ttl).as_integer());
        let own = own.and_then(|ttl| ttl.try_into().ok()).map(Duration::from_millis);
        let usual = self.settings.message_ttl;
        let expiration = own.into_iter().chain(usual).min().map(|ttl| ttl.as_millis().to_string());
        let ahead = own.zip(usual).map_or(Duration::ZERO, |(own, usual)| own.saturating_sub(usual));
        let published_at = message.published_at() + ahead;
        rewrite(
            Envelope { exchange: b"", routing_key: b"", published_at, ..message.envelope() },
            Properties {
                expiration: expiration.as_deref().map(str::as_bytes),
                ..Default::default()
            },
            &[("x-deduplication-header", deduplication_key(message.headers()).map(Value::from))],
            b"",
        )
    }

    fn remember(&mut self, key: Message, context: &mut Context) {
        // It stood in the set for the message on its way, and is admitted afresh.
        self.fingerprint(key.view()).map(|fingerprint| self.fingerprints.remove(&fingerprint));
        let Admission::Accepted(target) = self.admit(key.view(), context) else { return };
        if self.is_stored {
            context.durable.append(&[target], key.view());
        }
        self.enqueue(target, key.lend(), self.is_stored.then_some(Log::Durable), context);
    }
}
