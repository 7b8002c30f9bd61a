//! Messages on their way to the broker, and as they come back.

use warrenmq::wire::method::{BasicDeliver, BasicGetOk, BasicPublish};
use warrenmq::wire::{Encode, Method, Properties, RawTable, Table, Value, write_content};

use super::{Command, text};

#[derive(Clone, Debug, Default)]
pub struct Message<'a> {
    pub publish: BasicPublish<'a>,
    pub properties: Properties<'a>,
    /// Replaces the headers in `properties`, unless it is empty.
    pub headers: Table,
    pub body: Vec<u8>,
}

impl<'a> Message<'a> {
    pub fn new(exchange: &'a str, routing_key: &'a str, body: impl AsRef<[u8]>) -> Self {
        let (exchange, routing_key) = (exchange.as_bytes(), routing_key.as_bytes());
        let publish = BasicPublish { exchange, routing_key, ..Default::default() };
        Self { publish, body: body.as_ref().to_vec(), ..Default::default() }
    }

    /// Straight to a queue, through the default exchange.
    pub fn to(queue: &'a str, body: impl AsRef<[u8]>) -> Self {
        Self::new("", queue, body)
    }

    pub fn mandatory(mut self) -> Self {
        self.publish.mandatory = true;
        self
    }

    pub fn persistent(mut self) -> Self {
        self.properties.delivery_mode = Some(Properties::PERSISTENT);
        self
    }

    pub fn priority(mut self, priority: u8) -> Self {
        self.properties.priority = Some(priority);
        self
    }

    pub fn expiration(mut self, milliseconds: &'a str) -> Self {
        self.properties.expiration = Some(milliseconds.as_bytes());
        self
    }

    pub fn reply_to(mut self, queue: &'a str) -> Self {
        self.properties.reply_to = Some(queue.as_bytes());
        self
    }

    pub fn user_id(mut self, user: &'a str) -> Self {
        self.properties.user_id = Some(user.as_bytes());
        self
    }

    pub fn header(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.headers.set(name, value);
        self
    }

    pub fn encoded_properties(&self) -> Vec<u8> {
        let raw = self.headers.to_raw();
        let headers = if raw.is_empty() { self.properties.headers } else { Some(RawTable(&raw)) };
        Properties { headers, ..self.properties }.encode()
    }

    pub fn encode(&self, channel: u16, frame_max: usize, out: &mut Vec<u8>) {
        self.publish.encode(channel, out);
        write_content(out, channel, &self.encoded_properties(), &self.body, frame_max);
    }
}

/// A `basic.deliver`, or a `basic.get-ok`, whose consumer tag is empty.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub consumer_tag: String,
    pub tag: u64,
    pub redelivered: bool,
    pub exchange: String,
    pub routing_key: String,
    pub encoded_properties: Vec<u8>,
    pub body: Vec<u8>,
}

impl Delivery {
    pub fn of(command: &Command) -> Option<Self> {
        let method = command.method();
        let consumer_tag = match method {
            Method::BasicDeliver(BasicDeliver { consumer_tag, .. }) => text(consumer_tag),
            _ => String::new(),
        };
        let (Method::BasicDeliver(BasicDeliver {
            delivery_tag,
            redelivered,
            exchange,
            routing_key,
            ..
        })
        | Method::BasicGetOk(BasicGetOk {
            delivery_tag,
            redelivered,
            exchange,
            routing_key,
            ..
        })) = method
        else {
            return None;
        };
        Some(Self {
            consumer_tag,
            tag: delivery_tag,
            redelivered,
            exchange: text(exchange),
            routing_key: text(routing_key),
            encoded_properties: command.properties.clone(),
            body: command.body.clone(),
        })
    }

    pub fn text(&self) -> String {
        text(&self.body)
    }

    pub fn properties(&self) -> Properties<'_> {
        Properties::decode(&self.encoded_properties).unwrap()
    }

    pub fn headers(&self) -> Table {
        self.properties().headers.map(Table::from).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<Value> {
        self.headers().get(name).cloned()
    }
}

pub fn bodies(deliveries: &[Delivery]) -> Vec<String> {
    deliveries.iter().map(Delivery::text).collect()
}
