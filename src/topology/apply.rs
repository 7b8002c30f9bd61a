//! Applying a change. It was validated against the same state, so nothing here can fail.

use std::sync::Arc;

use super::change::{Edit, VhostEdit};
use super::define::{define_hidden_queue, define_queue, redefine_queues};
use super::{Change, Event, QueueDefinition, QueueRole, Topology, Vhost, VhostId};
use crate::base::QueueId;

impl Topology {
    /// Changes must come in the order that [`Self::execute`] made them in: all of them, or all the
    /// durable ones.
    pub fn apply(&mut self, change: &Change, events: &mut Vec<Event>) {
        self.generation += 1;
        match &*change.edit {
            Edit::NextQueueId(id) => self.next_queue_id = self.next_queue_id.max(*id),
            Edit::PutUser(user) => {
                self.users.insert(user.name.clone(), user.clone());
                events.push(Event::AccessChanged);
            }
            Edit::RemoveUser(name) => {
                self.users.remove(name);
                self.vhosts.values_mut().for_each(|vhost| vhost.grants.remove_user(name));
                events.extend([Event::UserRemoved(name.as_str().into()), Event::AccessChanged]);
            }
            Edit::PutVhost(name, metadata) => match self.vhost_id(name) {
                Some(id) => self.vhosts[id].metadata = metadata.clone(),
                None => {
                    let id = self.vhosts.insert(Vhost::new(name.clone(), metadata.clone()));
                    self.vhost_ids.insert(name.clone(), id);
                }
            },
            Edit::RemoveVhost(name) => self.remove_vhost(name, events),
            Edit::InVhost(name, edit) => {
                let id = self.vhost_ids[name];
                self.exchange_count -= self.vhosts[id].declared_exchange_count();
                self.binding_count -= self.vhosts[id].binding_count();
                self.edit_vhost(id, edit, events);
                self.exchange_count += self.vhosts[id].declared_exchange_count();
                self.binding_count += self.vhosts[id].binding_count();
            }
        }
    }

    fn edit_vhost(&mut self, id: VhostId, edit: &VhostEdit, events: &mut Vec<Event>) {
        let vhost = &mut self.vhosts[id];
        match edit {
            VhostEdit::AddQueue(record, queue) => {
                let queue = queue.get_or_init(|| define_queue(record, vhost, self.shards));
                self.put_queue(id, queue, events);
            }
            VhostEdit::RemoveQueue(queue) => {
                vhost.remove_queue(&self.queues[queue]);
                self.unregister_queue(*queue, events);
            }
            VhostEdit::AddExchange(exchange, queue) => {
                let hidden = exchange.hidden_queue_id.map(|queue_id| {
                    queue
                        .get_or_init(|| define_hidden_queue(queue_id, exchange, vhost, self.shards))
                });
                vhost.add_exchange(exchange.clone(), hidden.map(|queue| queue.address));
                hidden.into_iter().for_each(|queue| self.put_queue(id, queue, events));
            }
            VhostEdit::RemoveExchange(name) => {
                if let Some(queue) = vhost.remove_exchange(name).hidden_queue_id {
                    self.unregister_queue(queue, events);
                }
            }
            VhostEdit::AddBinding(binding) => vhost.add_binding(binding),
            VhostEdit::RemoveBinding(binding) => vhost.remove_binding(binding),
            VhostEdit::SetLimits(limits) => vhost.limits = *limits,
            VhostEdit::SetPermissions { user, permissions } => {
                vhost.grants.set(user, permissions.clone());
                events.push(Event::AccessChanged);
            }
            VhostEdit::SetTopicPermissions { user, exchange, permissions } => {
                vhost.grants.set_topic(user, exchange, permissions.clone());
                events.push(Event::AccessChanged);
            }
            VhostEdit::SetPolicy { kind, name, policy, changed_queues } => {
                let versions = [vhost.policies.set(*kind, name, policy.clone()), policy.clone()];
                vhost.refresh_alternates();
                let redefine = || redefine_queues(vhost, &self.queues, &versions);
                for queue in changed_queues.get_or_init(redefine) {
                    self.put_queue(id, queue, events);
                }
            }
        }
    }

    fn put_queue(&mut self, vhost: VhostId, queue: &Arc<QueueDefinition>, events: &mut Vec<Event>) {
        let id = queue.address.id;
        if queue.role == QueueRole::Plain {
            self.vhosts[vhost].put_queue(queue.clone());
        }
        self.queues.insert(id, queue.clone());
        self.exclusive_queues.extend(queue.owner.map(|owner| (owner, id)));
        self.next_queue_id = self.next_queue_id.max(QueueId(id.0 + 1));
        events.push(Event::QueuePut(queue.clone()));
    }

    fn unregister_queue(&mut self, id: QueueId, events: &mut Vec<Event>) {
        let queue = self.queues.remove(&id).expect("the queue exists");
        if let Some(owner) = queue.owner {
            self.exclusive_queues.remove(&(owner, id));
        }
        events.push(Event::QueueRemoved(queue.address));
    }

    fn remove_vhost(&mut self, name: &Arc<str>, events: &mut Vec<Event>) {
        let vhost = self.vhost_ids.remove(name).and_then(|id| self.vhosts.remove(id));
        let vhost = vhost.expect("the vhost exists");
        self.exchange_count -= vhost.declared_exchange_count();
        self.binding_count -= vhost.binding_count();
        let hidden = vhost.hidden_queue_ids();
        let mut ids: Vec<_> = vhost.queues().map(|queue| queue.address.id).chain(hidden).collect();
        ids.sort_unstable();
        ids.into_iter().for_each(|id| self.unregister_queue(id, events));
        events.push(Event::VhostRemoved(name.clone()));
    }
}
