//! Executing a command: plan its changes without touching anything, then commit them.

use std::sync::Arc;

use super::change::{Edit, VhostEdit};
use super::{Binding, Change, Command, ExchangeDefinition, Resource, Topology, Vhost};
use crate::wire::{Result, Table};

/// Something that clients create, and that takes memory.
#[derive(Clone, Copy)]
pub enum Object<'t> {
    Queue { name: &'t str, arguments: &'t Table },
    Exchange(&'t ExchangeDefinition),
    Binding(&'t Binding),
}

/// Hears of each object just before it comes or goes, and may refuse it.
pub trait Budget: Clone {
    fn charge(&mut self, vhost: &Vhost, object: Object) -> Result<()>;
    fn refund(&mut self, vhost: &Vhost, object: Object);
}

#[derive(Clone)]
struct Unlimited;

impl Budget for Unlimited {
    fn charge(&mut self, _: &Vhost, _: Object) -> Result<()> {
        Ok(())
    }

    fn refund(&mut self, _: &Vhost, _: Object) {}
}

impl Vhost {
    pub fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        let queues =
            self.queues().map(|it| Object::Queue { name: &it.name, arguments: &it.arguments });
        let exchanges = self.exchanges().map(|exchange| Object::Exchange(exchange));
        queues.chain(exchanges).chain(self.bindings().map(|binding| Object::Binding(binding)))
    }
}

impl Topology {
    /// Appends what changed. After an error nothing has.
    pub fn execute(&mut self, command: Command, changes: &mut Vec<Change>) -> Result<()> {
        self.execute_within(command, changes, &mut Unlimited)
    }

    /// The same, unless what the command adds does not fit in the budget.
    pub fn execute_within(
        &mut self,
        command: Command,
        changes: &mut Vec<Change>,
        budget: &mut impl Budget,
    ) -> Result<()> {
        if let Command::Batch(commands) = command {
            let mut trial = budget.clone();
            let (after, mut made) = self.rehearse(commands, &mut trial)?;
            (*self, *budget) = (after, trial);
            changes.append(&mut made);
            return Ok(());
        }
        // A command that adds anything makes only that change.
        for change in self.plan(&command)? {
            self.charge(&change, budget)?;
            self.commit(change, changes, budget);
        }
        Ok(())
    }

    /// Whether executing the command would change nothing. It fails as executing would.
    pub fn is_satisfied(&self, command: &Command) -> Result<bool> {
        Ok(self.plan(command)?.is_empty())
    }

    fn rehearse(
        &self,
        commands: Vec<Command>,
        budget: &mut impl Budget,
    ) -> Result<(Self, Vec<Change>)> {
        let (mut copy, mut changes) = (self.clone(), Vec::new());
        for (number, command) in (1..).zip(commands) {
            let subject = subject(&command);
            copy.execute_within(command, &mut changes, budget).map_err(|error| {
                let reason = error.reason();
                error.code().because(format_args!("entry {number} ({subject}): {reason}"))
            })?;
        }
        Ok((copy, changes))
    }

    fn plan(&self, command: &Command) -> Result<Vec<Change>> {
        let change = match command {
            Command::DeclareQueue(declaration) => self.declare_queue(declaration)?,
            Command::ForgetQueue(id) => self.forget_queue(*id),
            Command::DropExclusiveQueues(owner) => {
                let owned = self.exclusive_queues(*owner);
                return Ok(owned.filter_map(|id| self.forget_queue(id)).collect());
            }
            Command::DeclareExchange(declaration) => self.declare_exchange(declaration)?,
            Command::DeleteExchange { vhost, name, if_unused } => {
                self.delete_exchange(vhost, name, *if_unused)?
            }
            Command::Bind(declaration) => self.bind(declaration)?,
            Command::Unbind(declaration) => self.unbind(declaration)?,
            Command::PutVhost { name, metadata } => self.put_vhost(name, metadata)?,
            Command::DeleteVhost { name } => self.delete_vhost(name),
            Command::SetVhostLimit { vhost, limit, value } => {
                self.set_vhost_limit(vhost, *limit, *value)?
            }
            Command::PutUser { name, password, tags } => {
                self.put_user(name, password.as_ref(), tags)?
            }
            Command::DeleteUser { name } => self.delete_user(name),
            Command::SetUserLimit { user, limit, value } => {
                self.set_user_limit(user, *limit, *value)?
            }
            Command::PutPermissions { vhost, user, permissions } => {
                self.set_permissions(vhost, user, Some(permissions))?
            }
            Command::DeletePermissions { vhost, user } => {
                self.set_permissions(vhost, user, None)?
            }
            Command::PutTopicPermissions { vhost, user, exchange, write, read } => {
                self.put_topic_permissions(vhost, user, exchange, write, read)?
            }
            Command::DeleteTopicPermissions { vhost, user, exchange } => {
                return self.delete_topic_permissions(vhost, user, exchange.as_deref());
            }
            Command::PutPolicy { vhost, kind, policy } => {
                self.set_policy(vhost, *kind, &policy.name, Some(policy))?
            }
            Command::DeletePolicy { vhost, kind, name } => {
                self.set_policy(vhost, *kind, name, None)?
            }
            Command::Batch(commands) => {
                return Ok(self.rehearse(commands.clone(), &mut Unlimited)?.1);
            }
        };
        Ok(change.into_iter().collect())
    }

    /// Applies the change, and deletes each auto-delete exchange that loses its last binding by it.
    fn commit(&mut self, change: Change, changes: &mut Vec<Change>, budget: &mut impl Budget) {
        let mut sources = Vec::new();
        let mut next = Some(change);
        while let Some(change) = next {
            sources.extend(self.sources_unbound_by(&change));
            self.refund(&change, budget);
            self.apply(&change, &mut Vec::new());
            changes.push(change);
            next = std::iter::from_fn(|| sources.pop()).find_map(|(vhost, name)| {
                let exchange = self.vhost(&vhost)?.exchange(name.as_bytes())?;
                let edit = || VhostEdit::RemoveExchange(name);
                (exchange.auto_delete && exchange.bindings.is_empty())
                    .then(|| Change::in_vhost(&vhost, edit(), exchange.durable))
            });
        }
    }

    fn charge(&self, change: &Change, budget: &mut impl Budget) -> Result<()> {
        let Edit::InVhost(vhost, edit) = &*change.edit else { return Ok(()) };
        let object = match edit {
            VhostEdit::AddQueue(it, _) => {
                Object::Queue { name: &it.name, arguments: &it.arguments }
            }
            VhostEdit::AddExchange(exchange, _) => Object::Exchange(exchange),
            VhostEdit::AddBinding(binding) => Object::Binding(binding),
            _ => return Ok(()),
        };
        budget.charge(self.existing_vhost(vhost)?, object)
    }

    fn refund(&self, change: &Change, budget: &mut impl Budget) {
        let (Edit::RemoveVhost(name) | Edit::InVhost(name, _)) = &*change.edit else { return };
        let vhost = &self.vhosts[self.vhost_ids[name]];
        let mut refund = |object| budget.refund(vhost, object);
        match &*change.edit {
            Edit::RemoveVhost(_) => vhost.objects().for_each(refund),
            Edit::InVhost(_, VhostEdit::RemoveBinding(binding)) => refund(Object::Binding(binding)),
            Edit::InVhost(_, VhostEdit::RemoveQueue(id)) => {
                let (name, arguments) = (&self.queues[id].name, &self.queues[id].arguments);
                refund(Object::Queue { name, arguments });
                vhost.bindings_to(Resource::Queue(name)).for_each(|it| refund(Object::Binding(it)));
            }
            Edit::InVhost(_, VhostEdit::RemoveExchange(name)) => {
                let exchange = vhost.exchange(name.as_bytes()).expect("the exchange exists");
                let inward = vhost.bindings_to(Resource::Exchange(name));
                let inward = inward.filter(|binding| binding.source != **name);
                refund(Object::Exchange(exchange));
                exchange.bindings().chain(inward).for_each(|it| refund(Object::Binding(it)));
            }
            _ => {}
        }
    }

    /// The vhost and name of each exchange that the change takes a binding from.
    fn sources_unbound_by(&self, change: &Change) -> Vec<(Arc<str>, Arc<str>)> {
        let Edit::InVhost(vhost, edit) = &*change.edit else { return Vec::new() };
        let source = |name: &str| (vhost.clone(), name.into());
        let removed = match edit {
            VhostEdit::RemoveBinding(binding) => return vec![source(&binding.source)],
            VhostEdit::RemoveQueue(id) => Resource::Queue(&self.queues[id].name),
            VhostEdit::RemoveExchange(name) => Resource::Exchange(name),
            _ => return Vec::new(),
        };
        let bindings = self.vhosts[self.vhost_ids[vhost]].bindings_to(removed);
        bindings.map(|binding| source(&binding.source)).collect()
    }
}

/// What an entry of a batch is about, for its error.
fn subject(command: &Command) -> String {
    match command {
        Command::DeclareQueue(queue) => format!("queue '{}'", queue.name),
        Command::ForgetQueue(_) | Command::DropExclusiveQueues(_) => "queue".into(),
        Command::DeclareExchange(exchange) => format!("exchange '{}'", exchange.name),
        Command::DeleteExchange { name, .. } => format!("exchange '{name}'"),
        Command::Bind(binding) | Command::Unbind(binding) => {
            let destination = binding.destination.resource().name();
            format!("binding from '{}' to '{destination}'", binding.source)
        }
        Command::PutVhost { name, .. }
        | Command::DeleteVhost { name }
        | Command::SetVhostLimit { vhost: name, .. } => format!("vhost '{name}'"),
        Command::PutUser { name, .. }
        | Command::DeleteUser { name }
        | Command::SetUserLimit { user: name, .. } => format!("user '{name}'"),
        Command::PutPermissions { user, .. }
        | Command::DeletePermissions { user, .. }
        | Command::PutTopicPermissions { user, .. }
        | Command::DeleteTopicPermissions { user, .. } => format!("permissions of '{user}'"),
        Command::PutPolicy { policy, .. } => format!("policy '{}'", policy.name),
        Command::DeletePolicy { name, .. } => format!("policy '{name}'"),
        Command::Batch(_) => "batch".into(),
    }
}
