//! Channels. Whoever sees a connection sees its channels.

use super::connections::{connection_name, state, visible};
use super::consumers;
use super::prelude::*;
use crate::admin::node::{NODE_NAME, Node};
use crate::admin::rates::with_details;
use crate::session::{ChannelReport, ConnectionReport};

#[derive(Clone)]
pub struct ChannelRow {
    pub connection: Arc<ConnectionReport>,
    index: usize,
    /// Of publishes and deliveries.
    rates: Option<[f64; 2]>,
}

impl Fields for ChannelRow {
    const FIELDS: &'static [Field<Self>] = &[
        ("name", |row| json!(row.name())),
        ("number", |row| json!(row.channel().number)),
        ("vhost", |row| json!(row.connection.vhost)),
        ("user", |row| json!(row.connection.user)),
        ("node", |_| json!(*NODE_NAME)),
        ("state", |row| state(&row.connection)),
        ("connection_details", |row| {
            let (name, peer) = (connection_name(&row.connection), row.connection.peer.address);
            json!({"name": name, "peer_host": peer.ip(), "peer_port": peer.port()})
        }),
        ("confirm", |row| json!(row.channel().confirm)),
        ("transactional", |row| json!(row.channel().transactional)),
        ("consumer_count", |row| json!(row.channel().consumers.len())),
        ("prefetch_count", |row| json!(row.channel().prefetch.count)),
        ("global_prefetch_count", |row| json!(row.channel().shared_prefetch.count)),
        ("messages_unacknowledged", |row| json!(row.channel().unacked)),
        ("messages_unconfirmed", |row| json!(row.channel().unconfirmed)),
        ("messages_uncommitted", |row| json!(row.channel().uncommitted)),
        ("message_stats", |row| {
            let rates = row.rates.as_ref().map(|rates| rates.as_slice());
            with_details(&["publish", "deliver_get"], &row.totals(), rates)
        }),
    ];
}

impl ChannelRow {
    pub fn all(connections: Vec<ConnectionReport>) -> impl Iterator<Item = Self> {
        connections.into_iter().map(Arc::new).flat_map(|connection| {
            let indexes = 0..connection.channels.len();
            indexes.map(move |index| Self {
                connection: Arc::clone(&connection),
                index,
                rates: None,
            })
        })
    }

    pub fn channel(&self) -> &ChannelReport {
        &self.connection.channels[self.index]
    }

    pub fn name(&self) -> String {
        format!("{} ({})", connection_name(&self.connection), self.channel().number)
    }

    fn totals(&self) -> [u64; 2] {
        [self.channel().published, self.channel().delivered]
    }

    /// Totals fall when a channel's number is used again.
    fn with_rates(self, node: &Node) -> Self {
        let key = (self.connection.id, self.channel().number);
        let rates = node.samples().channels.observe(key, node.broker.clock.now(), self.totals());
        Self { rates: rates.map(|rates| rates.map(|rate| rate.max(0.0))), ..self }
    }
}

pub async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    let channels = ChannelRow::all(visible(&caller).await?);
    listing.list(channels.map(|channel| channel.with_rates(&caller.node)).collect())
}

pub async fn get(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    let name = caller.named("channel");
    let row = ChannelRow::all(visible(&caller).await?).find(|row| row.name() == name);
    let row = row.ok_or_else(Refusal::no_object)?.with_rates(&caller.node);
    let mut channel = row.whole();
    channel["consumer_details"] = consumers::of_channel(&caller.node, row).await;
    Ok(listing.one(&channel))
}
