//! What all requests share, and their way of asking control and the shards.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use tokio::sync::{Semaphore, oneshot};

use super::guard::BODIES_BYTES;
use super::statistics::Samples;
use crate::base::ShardId;
use crate::disk::LocalDisk;
use crate::runtime::tls::Certificates;
use crate::runtime::{Broker, ShardLoad};
use crate::shard::Shard;
use crate::topology::{Command, Topology};
use crate::wire;

const READERS: usize = 8;

pub const CLUSTER_NAME: &str = "warrenmq";
pub static HOST_NAME: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into());
pub static NODE_NAME: LazyLock<String> = LazyLock::new(|| format!("{CLUSTER_NAME}@{}", *HOST_NAME));

pub struct Settings {
    pub endpoints: Vec<Endpoint>,
    pub certificates: Option<Arc<Certificates>>,
    pub public_metrics: bool,
    pub disk: Arc<LocalDisk>,
    /// Publishers are blocked while less than this is free.
    pub disk_free_bytes: u64,
    pub memory_bytes: u64,
    pub most_connections: usize,
    /// How many file descriptors HTTP may use.
    pub descriptors: usize,
}

pub struct Endpoint {
    /// As RabbitMQ names it.
    pub protocol: &'static str,
    pub address: SocketAddr,
}

pub struct Node {
    pub broker: Arc<Broker>,
    pub settings: Settings,
    /// For AMQP connections within the process.
    pub links: Semaphore,
    /// For the bytes of large request bodies.
    pub bodies: Semaphore,
    /// For requests that read, since each may hold a copy of something for every queue.
    pub readers: Semaphore,
    /// However many ask, a shard has one question before it at a time.
    turns: Vec<tokio::sync::Mutex<()>>,
    samples: Mutex<Samples>,
}

impl Node {
    pub fn new(broker: Arc<Broker>, settings: Settings) -> Self {
        Self {
            links: Semaphore::new((settings.descriptors / 8).max(1)),
            bodies: Semaphore::new(BODIES_BYTES),
            readers: Semaphore::new(READERS),
            turns: (0..broker.shards()).map(|_| Default::default()).collect(),
            samples: Mutex::new(Samples::new(broker.shards(), broker.clock.started_at)),
            broker,
            settings,
        }
    }

    /// The other descriptors are for links, which take two each.
    pub fn most_http_connections(&self) -> usize {
        (self.settings.descriptors / 4 * 3).max(2)
    }

    pub fn shards(&self) -> impl Iterator<Item = ShardId> + use<> {
        ShardId::all(self.broker.shards())
    }

    pub fn samples(&self) -> MutexGuard<'_, Samples> {
        self.samples.lock().expect("a panic ends the process")
    }

    /// Zero if the disk does not tell, as for the alarm.
    pub fn free_disk_bytes(&self) -> u64 {
        self.settings.disk.space().map_or(0, |space| space.free_bytes)
    }

    pub fn has_disk_alarm(&self) -> bool {
        self.free_disk_bytes() < self.settings.disk_free_bytes
    }

    pub async fn execute(&self, command: Command) -> wire::Result<()> {
        answer(|reply| self.broker.execute(command, |result| drop(reply.send(result)))).await
    }

    pub async fn topology<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Topology) -> T + Send + 'static,
    ) -> T {
        answer(|reply| self.broker.with_topology(|topology| drop(reply.send(read(topology))))).await
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        shard: ShardId,
        call: impl FnOnce(&mut Shard, ShardLoad) -> T + Send + 'static,
    ) -> T {
        let _turn = self.turns[shard.index()].lock().await;
        answer(|reply| {
            self.broker.with_shard(shard, |shard, load| drop(reply.send(call(shard, load))))
        })
        .await
    }
}

/// Only a broker that is stopping drops a question, and then the process ends soon.
async fn answer<T>(ask: impl FnOnce(oneshot::Sender<T>)) -> T {
    let (reply, answer) = oneshot::channel();
    ask(reply);
    match answer.await {
        Ok(answer) => answer,
        Err(_) => std::future::pending().await,
    }
}

/// Keeps work of more than some milliseconds from holding up other requests.
pub async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("a panic ends the process")
}
