//! An ordinary client: lapin, with a short form for each common operation.

use std::ops::Deref;

use futures_lite::StreamExt;
use lapin::message::Delivery;
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Confirmation, Connection, Consumer, ExchangeKind};

use super::{PATIENCE, brokers, text};

/// Runs `test` against each of [`brokers`].
pub fn with_lapin(test: impl AsyncFn(Client)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for broker in brokers() {
        let run = async {
            let connection = Connection::connect(&broker.uri(), Default::default()).await.unwrap();
            test(Client(connection.create_channel().await.unwrap())).await;
            connection.close(200, "done".into()).await.unwrap();
        };
        runtime.block_on(async { tokio::time::timeout(PATIENCE, run).await.expect("test hung") });
    }
}

pub fn fields<const N: usize>(entries: [(&str, AMQPValue); N]) -> FieldTable {
    let mut table = FieldTable::default();
    for (key, value) in entries {
        table.insert(key.into(), value);
    }
    table
}

pub fn string(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub async fn next(consumer: &mut Consumer) -> Delivery {
    consumer.next().await.expect("the consumer was cancelled").unwrap()
}

pub struct Client(lapin::Channel);

impl Deref for Client {
    type Target = lapin::Channel;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Client {
    pub async fn declare(&self, queue: &str) {
        self.declare_with(queue, FieldTable::default()).await;
    }

    pub async fn declare_with(&self, queue: &str, arguments: FieldTable) {
        self.queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments).await.unwrap();
    }

    pub async fn exchange(&self, name: &str, kind: ExchangeKind, arguments: FieldTable) {
        self.exchange_declare(name.into(), kind, Default::default(), arguments).await.unwrap();
    }

    /// Declares the queue too.
    pub async fn bind(&self, queue: &str, exchange: &str, key: &str) {
        self.bind_with(queue, exchange, key, FieldTable::default()).await;
    }

    pub async fn bind_with(&self, queue: &str, exchange: &str, key: &str, arguments: FieldTable) {
        self.declare(queue).await;
        let options = Default::default();
        self.queue_bind(queue.into(), exchange.into(), key.into(), options, arguments)
            .await
            .unwrap();
    }

    pub async fn bind_exchange(&self, destination: &str, source: &str, key: &str) {
        let (options, arguments) = Default::default();
        let bind =
            self.exchange_bind(destination.into(), source.into(), key.into(), options, arguments);
        bind.await.unwrap();
    }

    pub async fn publish(&self, exchange: &str, key: &str, body: &str) -> Confirmation {
        self.publish_with(exchange, key, body, BasicProperties::default()).await
    }

    /// Publishes as mandatory, so that in confirm mode the result holds any return.
    pub async fn publish_with(
        &self,
        exchange: &str,
        key: &str,
        body: &str,
        properties: BasicProperties,
    ) -> Confirmation {
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let sent =
            self.basic_publish(exchange.into(), key.into(), options, body.as_ref(), properties);
        sent.await.unwrap().await.unwrap()
    }

    /// Declares the queue and publishes each body to it.
    pub async fn fill(&self, queue: &str, bodies: &[&str]) {
        self.declare(queue).await;
        for body in bodies {
            self.publish("", queue, body).await;
        }
    }

    pub async fn consume(&self, queue: &str, tag: &str) -> Consumer {
        let (options, arguments) = Default::default();
        self.basic_consume(queue.into(), tag.into(), options, arguments).await.unwrap()
    }

    /// Gets a message that is yet to be acknowledged.
    pub async fn get(&self, queue: &str) -> Option<Delivery> {
        let message = self.basic_get(queue.into(), Default::default()).await.unwrap();
        message.map(|message| message.delivery)
    }

    /// Takes the body of every ready message; a redelivered one ends in `!`.
    pub async fn drain(&self, queue: &str) -> Vec<String> {
        let mut bodies = Vec::new();
        let options = BasicGetOptions { no_ack: true };
        while let Some(message) = self.basic_get(queue.into(), options).await.unwrap() {
            bodies.push(text(&message.data) + if message.redelivered { "!" } else { "" });
        }
        bodies
    }
}
