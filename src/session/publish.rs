//! Checking and routing a published message, and sending it to its queues.

use smallvec::SmallVec;

use super::channel::Scope;
use super::reply_to::{self, ReplyAddress};
use crate::auth::{Access, Tag};
use crate::base::QueueAddress;
use crate::mail::{Publisher, Receipt};
use crate::message::{Draft, Envelope, Message, Packable};
use crate::topology::{Publication, Resource};
use crate::wire::method::BasicReturn;
use crate::wire::{Properties, ReplyCode, Result, Value};

/// RabbitMQ's limit on a time to live: ten years.
const LONGEST_EXPIRATION_MILLIS: i128 = 315_360_000_000;

/// The channel's last route. Publishers mostly repeat themselves.
#[derive(Default)]
pub struct RouteCache {
    /// The topology generation for which the user was found free to publish to `exchange`.
    generation: Option<u64>,
    exchange: SmallVec<[u8; 24]>,
    /// Set if `queues` hold for any message with this routing key and no extra ones.
    is_reusable: bool,
    routing_key: SmallVec<[u8; 40]>,
    pub queues: SmallVec<[QueueAddress; 1]>,
}

impl RouteCache {
    /// For a message that was routed earlier.
    pub fn holding(queues: SmallVec<[QueueAddress; 1]>) -> Self {
        Self { queues, ..Self::default() }
    }
}

/// Where a message goes.
pub enum Destination {
    /// Those in the channel's route cache.
    Queues,
    Requester(Option<ReplyAddress>),
}

impl Scope<'_> {
    #[inline(always)]
    pub fn publish(
        &mut self,
        exchange: &[u8],
        routing_key: &[u8],
        properties: &Properties,
        mandatory: bool,
        message: impl Packable,
    ) -> Result<()> {
        let is_plain = properties.headers.is_none()
            && properties.reply_to.is_none()
            && properties.user_id.is_none()
            && properties.expiration.is_none();
        let has_extra_keys = !is_plain && self.check_properties(properties)?;
        let destination = self.route(exchange, routing_key, properties, has_extra_keys)?;
        if has_extra_keys || properties.reply_to == Some(reply_to::QUEUE.as_bytes()) {
            return self.accept_rewritten(&message.keep(), destination, mandatory);
        }
        self.accept(message, destination, mandatory)
    }

    #[inline(always)]
    fn accept(
        &mut self,
        message: impl Packable,
        destination: Destination,
        mandatory: bool,
    ) -> Result<()> {
        self.channel.published += 1;
        self.common.counters.published += 1;
        if self.channel.transaction.is_some() {
            return self.publish_in_transaction(message.keep(), destination, mandatory);
        }
        self.send_message(message, destination, mandatory);
        Ok(())
    }

    #[inline(always)]
    pub fn send_message(
        &mut self,
        message: impl Packable,
        destination: Destination,
        mandatory: bool,
    ) {
        let number = self.channel.confirms.as_ref().map(|confirms| confirms.next_number());
        let receipt = number
            .map(|number| Receipt { publisher: Publisher::Channel(self.channel.key), number });
        let mut shards = 0;
        match destination {
            Destination::Requester(address) => self.send_reply(address, message),
            Destination::Queues if self.channel.route.queues.is_empty() && mandatory => {
                self.return_unroutable(&message.keep())
            }
            Destination::Queues if self.channel.route.queues.is_empty() => {
                self.common.counters.unroutable_dropped += 1
            }
            Destination::Queues => {
                let credit;
                (shards, credit) = self.post.publish(&self.channel.route.queues, message, receipt);
                self.connection.use_credit(credit, self.common);
            }
        }
        if receipt.is_some() {
            self.expect_confirms(shards);
        }
    }

    fn return_unroutable(&mut self, message: &Message) {
        self.common.counters.unroutable_returned += 1;
        let Envelope { exchange, routing_key, .. } = message.view().envelope();
        let code = ReplyCode::NoRoute;
        self.send(BasicReturn {
            reply_code: code as u16,
            reply_text: code.name(),
            exchange,
            routing_key,
        });
        let (channel, frame_max) = (self.channel.number, self.connection.frame_max);
        self.connection.output(self.common).write_content(channel, message.lend(), frame_max);
    }

    #[inline(always)]
    fn route(
        &mut self,
        exchange: &[u8],
        routing_key: &[u8],
        properties: &Properties,
        has_extra_keys: bool,
    ) -> Result<Destination> {
        let cache = &self.channel.route;
        let is_permitted =
            cache.generation == Some(self.topology.generation()) && *cache.exchange == *exchange;
        if is_permitted
            && cache.is_reusable
            && !has_extra_keys
            && *cache.routing_key == *routing_key
        {
            return Ok(Destination::Queues);
        }
        self.find_route(exchange, routing_key, properties, is_permitted, has_extra_keys)
    }

    fn find_route(
        &mut self,
        name: &[u8],
        routing_key: &[u8],
        properties: &Properties,
        is_permitted: bool,
        has_extra_keys: bool,
    ) -> Result<Destination> {
        let vhost = self.vhost()?;
        let exchange = match vhost.exchange(name) {
            Some(exchange) if is_permitted => exchange,
            found => {
                let text = String::from_utf8_lossy(name);
                let resource = Resource::Exchange(&text);
                self.check_access(Access::Write, resource)?;
                let exchange = found.ok_or_else(|| vhost.locate(resource).not_found())?;
                if exchange.internal {
                    return Err(ReplyCode::AccessRefused.because(format!(
                        "cannot publish to internal {}",
                        vhost.locate(resource)
                    )));
                }
                self.channel.route.generation = Some(self.topology.generation());
                self.channel.route.exchange = name.into();
                exchange
            }
        };
        let cache = &mut self.channel.route;
        cache.is_reusable = false;
        if name.is_empty() && routing_key.starts_with(reply_to::PREFIX.as_bytes()) {
            return Ok(Destination::Requester(ReplyAddress::parse(
                routing_key,
                self.post.shards(),
            )));
        }
        let publication = Publication { routing_key, properties, released: false };
        let mut allowed =
            vhost.check_topic_access(&self.connection.user, Access::Write, exchange, routing_key);
        if has_extra_keys {
            publication.for_each_extra_key(|key| {
                allowed = allowed.clone().and_then(|()| {
                    vhost.check_topic_access(&self.connection.user, Access::Write, exchange, key)
                });
            });
        }
        allowed?;
        let route = self.common.router.route(vhost, exchange, &publication);
        cache.is_reusable = route.by_key_alone && !has_extra_keys;
        cache.routing_key.clear();
        cache.routing_key.extend_from_slice(routing_key);
        cache.queues.clear();
        cache.queues.extend_from_slice(route.queues);
        Ok(Destination::Queues)
    }

    /// Returns whether there is a `CC` or `BCC` header.
    fn check_properties(&self, properties: &Properties) -> Result<bool> {
        let user = &*self.connection.user;
        if let Some(claimed) = properties.user_id.filter(|claimed| *claimed != user.as_bytes())
            && !self.topology.user(user).is_some_and(|user| user.acts_as(&Tag::Impersonator))
        {
            let claimed = String::from_utf8_lossy(claimed);
            return Err(ReplyCode::PreconditionFailed.because(format!(
                "user_id property set to '{claimed}' but authenticated user was '{user}'"
            )));
        }
        properties.expiration.map_or(Ok(()), check_expiration)?;
        let mut has_extra_keys = false;
        for (name, value) in properties
            .headers
            .unwrap_or_default()
            .entries()
            .filter(|(name, _)| matches!(*name, b"CC" | b"BCC"))
        {
            if value.elements().is_none() {
                let (name, kind) = (name.escape_ascii(), Value::from(value).type_name());
                return Err(ReplyCode::PreconditionFailed.because(format!(
                    "invalid message: {{unacceptable_type_in_header,\"{name}\",{kind}}}"
                )));
            }
            has_extra_keys = true;
        }
        Ok(has_extra_keys)
    }

    /// Notes a `BCC` header, and fills in the address for a direct reply.
    fn accept_rewritten(
        &mut self,
        message: &Message,
        destination: Destination,
        mandatory: bool,
    ) -> Result<()> {
        let (view, properties) = (message.view(), message.view().properties());
        let traits = view.envelope().traits.with_blind_copies(view.headers().get("BCC").is_some());
        let wants_reply = properties.reply_to == Some(reply_to::QUEUE.as_bytes());
        let address = wants_reply.then(|| self.own_reply_address()).transpose()?;
        let reply_to = address.as_deref().map(str::as_bytes).or(properties.reply_to);
        let properties = &Properties { reply_to, ..properties }.encode();
        let envelope = Envelope { properties, traits, ..view.envelope() };
        self.accept(Draft { envelope, body: view.body() }, destination, mandatory)
    }
}

fn check_expiration(expiration: &[u8]) -> Result<()> {
    let text = String::from_utf8_lossy(expiration);
    let sign = usize::from(text.starts_with(['+', '-']));
    let (number, leftover) =
        text.split_at(sign + text[sign..].bytes().take_while(u8::is_ascii_digit).count());
    let problem = match number.parse::<i128>() {
        Err(_) => "no_integer".to_owned(),
        Ok(_) if !leftover.is_empty() => format!("{{leftover_string,\"{leftover}\"}}"),
        Ok(millis) if millis < 0 => format!("{{value_negative,{millis}}}"),
        Ok(millis) if millis > LONGEST_EXPIRATION_MILLIS => format!("{{value_too_large,{millis}}}"),
        Ok(_) => return Ok(()),
    };
    Err(ReplyCode::PreconditionFailed.because(format!("invalid expiration '{text}': {problem}")))
}
