//! Virtual hosts.

use super::prelude::*;
use super::queues::{depths, message_stats};
use crate::admin::json::Tags;
use crate::admin::node::NODE_NAME;
use crate::admin::statistics::QueueFigures;
use crate::auth::Permissions;
use crate::topology::{Command, QueueType, Vhost, VhostMetadata};

#[derive(Default, Deserialize)]
pub struct Metadata {
    description: Option<String>,
    tags: Option<Tags>,
    #[serde(alias = "defaultqueuetype")]
    default_queue_type: Option<String>,
}

impl Metadata {
    /// Changes what is given, and keeps the rest.
    pub fn over(self, mut metadata: VhostMetadata) -> Result<VhostMetadata> {
        metadata.description = self.description.unwrap_or(metadata.description);
        if let Some(tags) = self.tags {
            metadata.tags = tags.names().map(String::from).collect();
        }
        if let Some(name) = self.default_queue_type.filter(|name| name != "undefined") {
            metadata.default_queue_type = QueueType::from_name(&name).ok_or_else(|| {
                Refusal::bad_request(format!("unsupported default queue type '{name}'"))
            })?;
        }
        Ok(metadata)
    }
}

pub fn describe(vhost: &Vhost) -> Value {
    let VhostMetadata { description, tags, default_queue_type } = &vhost.metadata;
    let queue_type = default_queue_type.as_str();
    json!({
        "name": vhost.name,
        "description": description,
        "tags": tags,
        "default_queue_type": queue_type,
        "metadata": {"description": description, "tags": tags, "default_queue_type": queue_type},
    })
}

async fn measure(caller: &Caller, listing: &Listing) -> Vec<Value> {
    let has_statistics = !listing.disable_stats;
    let vhosts = caller.gather(move |_, vhost, rows| {
        let queues = vhost.queues().filter(|_| has_statistics).map(|queue| queue.address);
        rows.push((describe(vhost), queues.collect::<Vec<_>>()));
    });
    let (mut rows, queues): (Vec<_>, Vec<_>) = vhosts.await.into_iter().unzip();
    let owners = queues.iter().enumerate();
    let owners: Vec<_> = owners.flat_map(|(row, queues)| queues.iter().map(move |_| row)).collect();
    let mut sums = vec![QueueFigures::default(); rows.len()];
    let add = |index: usize, _, figures| sums[owners[index]].add(&figures);
    caller.node.measure_queues(&queues.concat(), add).await;
    for (row, sum) in rows.iter_mut().zip(sums) {
        row["tracing"] = false.into();
        row["cluster_state"] = json!({NODE_NAME.as_str(): "running"});
        if has_statistics {
            row["message_stats"] = message_stats(&sum);
            if let (Value::Object(row), Value::Object(depths)) = (row, depths(&sum)) {
                row.extend(depths);
            }
        }
    }
    rows
}

pub async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    let rows = measure(&caller, &listing).await;
    listing.list(rows)
}

pub async fn get(caller: Caller, listing: Listing) -> Result<Json<Value>> {
    Ok(listing.one(&only(measure(&caller, &listing).await)?))
}

/// As in RabbitMQ, whoever creates a vhost may do everything in it.
pub async fn put(caller: Caller, Payload(given): Payload<Metadata>) -> Result<StatusCode> {
    let old = caller.find(|vhost| Some(vhost.metadata.clone())).await.ok();
    let (name, existed) = (caller.named("vhost"), old.is_some());
    let metadata = given.over(old.unwrap_or_default())?;
    caller.execute(Command::PutVhost { name: name.clone(), metadata }).await?;
    if !existed {
        let (user, permissions) = (caller.user.name.clone(), Permissions::all());
        caller.execute(Command::PutPermissions { vhost: name, user, permissions }).await?;
    }
    Ok(put_status(existed))
}

pub async fn delete(caller: Caller) -> Result<StatusCode> {
    caller.execute(Command::DeleteVhost { name: caller.named("vhost") }).await
}
