//! The shortest history that leads to the durable state, with which a journal starts afresh.

use std::sync::{Arc, OnceLock};

use super::change::{Edit, QueueRecord, VhostEdit};
use super::{Change, PolicyKind, QueueDefinition, Topology, Vhost};

impl Topology {
    /// The same state always gives the same changes.
    pub fn durable_snapshot(&self) -> Vec<Change> {
        let mut edits = vec![Edit::NextQueueId(self.next_queue_id)];
        edits.extend(self.users.values().cloned().map(Edit::PutUser));
        for vhost in self.vhosts() {
            edits.push(Edit::PutVhost(vhost.name.clone(), vhost.metadata.clone()));
            // Policies go first, so that each queue is defined once.
            let contents = rules_of(vhost).into_iter().chain(resources_of(vhost));
            edits.extend(contents.map(|edit| Edit::InVhost(vhost.name.clone(), edit)));
        }
        edits.into_iter().map(Change::durable).collect()
    }
}

fn rules_of(vhost: &Vhost) -> Vec<VhostEdit> {
    let mut edits = vec![VhostEdit::SetLimits(vhost.limits)];
    edits.extend(vhost.permissions().map(|(user, granted)| VhostEdit::SetPermissions {
        user: user.into(),
        permissions: Some(granted.clone()),
    }));
    edits.extend(vhost.topic_permissions().map(|(user, exchange, granted)| {
        VhostEdit::set_topic_permissions(user, exchange, Some(granted.clone()))
    }));
    for kind in [PolicyKind::Regular, PolicyKind::Operator] {
        let policies = vhost.policies(kind);
        edits.extend(policies.map(|it| VhostEdit::set_policy(kind, &it.name, Some(it.clone()))));
    }
    edits
}

fn resources_of(vhost: &Vhost) -> impl Iterator<Item = VhostEdit> {
    let mut queues: Vec<_> = vhost.queues().filter(|queue| queue.is_stored()).collect();
    queues.sort_unstable_by_key(|queue| queue.address.id);
    let mut exchanges: Vec<_> = vhost.exchanges().filter(|exchange| exchange.durable).collect();
    exchanges.sort_unstable_by_key(|exchange| &exchange.name);

    let declared = exchanges.clone().into_iter().filter(|exchange| !exchange.is_predeclared());
    let bindings = exchanges.into_iter().flat_map(|exchange| exchange.bindings());
    declared
        .map(|exchange| VhostEdit::AddExchange(exchange.definition.clone(), OnceLock::new()))
        .chain(queues.into_iter().map(add_queue))
        .chain(bindings.filter(|it| vhost.is_stored(it)).cloned().map(VhostEdit::AddBinding))
}

fn add_queue(queue: &Arc<QueueDefinition>) -> VhostEdit {
    let record = QueueRecord {
        id: queue.address.id,
        name: queue.name.clone(),
        durable: queue.durable,
        auto_delete: queue.auto_delete,
        arguments: queue.arguments.clone(),
        owner: queue.owner,
    };
    VhostEdit::AddQueue(record, OnceLock::new())
}
