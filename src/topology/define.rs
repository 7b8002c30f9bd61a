//! Works out a queue's definition, from what was declared and from the policies of the moment.

use std::sync::Arc;

use super::change::QueueRecord;
use super::{ExchangeDefinition, Policy, QueueDefinition, QueueRole, QueueSettings, Vhost};
use crate::base::{Map, QueueAddress, QueueId, ShardId};
use crate::wire::Table;

pub(super) fn define_queue(
    record: &QueueRecord,
    vhost: &Vhost,
    shards: usize,
) -> Arc<QueueDefinition> {
    let QueueRecord { id, name, durable, auto_delete, arguments, owner } = record;
    Arc::new(QueueDefinition {
        address: QueueAddress { shard: ShardId::owning(&vhost.name, name, shards), id: *id },
        vhost: vhost.name.clone(),
        name: name.clone(),
        durable: *durable,
        auto_delete: *auto_delete,
        owner: *owner,
        arguments: arguments.clone(),
        role: QueueRole::Plain,
        settings: settings(vhost, QueueRole::Plain, name, arguments),
    })
}

pub(super) fn define_hidden_queue(
    id: QueueId,
    exchange: &ExchangeDefinition,
    vhost: &Vhost,
    shards: usize,
) -> Arc<QueueDefinition> {
    let ExchangeDefinition { name, kind, durable, arguments, .. } = exchange;
    let role = kind.hidden_queue_role().expect("only such an exchange has the id");
    Arc::new(QueueDefinition {
        address: QueueAddress { shard: ShardId::owning(&vhost.name, name, shards), id },
        vhost: vhost.name.clone(),
        name: name.clone(),
        durable: *durable,
        auto_delete: false,
        owner: None,
        arguments: Table::default(),
        role,
        settings: settings(vhost, role, name, arguments),
    })
}

/// The queues whose settings differ now that a policy went from one version to the other.
pub(super) fn redefine_queues(
    vhost: &Vhost,
    by_id: &Map<QueueId, Arc<QueueDefinition>>,
    versions: &[Option<Arc<Policy>>],
) -> Vec<Arc<QueueDefinition>> {
    let is_concerned = |queue: &&Arc<QueueDefinition>| {
        versions.iter().flatten().any(|policy| policy.pattern.is_match(queue.name.as_bytes()))
    };
    let redefine = |queue: &Arc<QueueDefinition>| {
        let arguments = match queue.role {
            QueueRole::Plain => &queue.arguments,
            _ => &vhost.exchange(queue.name.as_bytes())?.arguments,
        };
        let settings = settings(vhost, queue.role, &queue.name, arguments);
        (settings != queue.settings)
            .then(|| Arc::new(QueueDefinition { settings, ..QueueDefinition::clone(queue) }))
    };
    let all = vhost.queues().chain(vhost.hidden_queue_ids().map(|id| &by_id[&id]));
    let mut queues: Vec<_> = all.filter(is_concerned).filter_map(redefine).collect();
    queues.sort_unstable_by_key(|queue| queue.address);
    queues
}

/// A hidden queue goes by the name and the arguments of its exchange.
fn settings(vhost: &Vhost, role: QueueRole, name: &str, arguments: &Table) -> Arc<QueueSettings> {
    match role {
        QueueRole::Plain => {
            QueueSettings::resolve(arguments, vhost.policies.for_queue(name, arguments))
        }
        QueueRole::Deduplicating => {
            Arc::new(QueueSettings::of_cache(arguments, vhost.policies.for_exchange(name)))
        }
        QueueRole::Delayed => Arc::default(),
    }
}
