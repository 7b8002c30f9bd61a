//! The change that a command on a queue, an exchange or a binding calls for, if any.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use super::arguments::{
    check_exchange_arguments, check_names_exchange, check_queue_arguments, check_queue_type,
    check_same_arguments, check_same_queue_arguments,
};
use super::change::{QueueRecord, VhostEdit};
use super::exchange::RESERVED_PREFIX;
use super::resource::{check_length, check_name, precondition_failed};
use super::{
    Binding, BindingDeclaration, Change, Destination, Exchange, ExchangeDeclaration,
    ExchangeDefinition, ExchangeKind, Located, QueueDeclaration, QueueDefinition, QueueRole,
    QueueType, Resource, Topology, Vhost,
};
use crate::base::QueueId;
use crate::base::limits::ARGUMENT_BYTES;
use crate::wire::{ReplyCode, Result, Table, Value};

impl Topology {
    pub(super) fn declare_queue(&self, declaration: &QueueDeclaration) -> Result<Option<Change>> {
        let QueueDeclaration { name, durable, auto_delete, exclusive, .. } = declaration;
        let vhost = self.existing_vhost(&declaration.vhost)?;
        let located = vhost.locate(Resource::Queue(name));
        let arguments = with_default_type(declaration, vhost.metadata.default_queue_type);
        check_queue_type(located, &arguments)?;
        if let Some(queue) = vhost.queue(name.as_bytes()) {
            return check_same_queue(queue, declaration, &arguments).map(|()| None);
        }
        check_size(&declaration.arguments, located)?;
        check_name("the queue name", name)?;
        check_names_exchange(located, &arguments, "x-dead-letter-exchange")?;
        check_queue_arguments(located, &arguments)?;
        if QueueType::of(&arguments) == QueueType::Quorum {
            check_can_be_quorum(declaration, located)?;
        }
        if *exclusive && declaration.connection.is_none() {
            return Err(precondition_failed(format_args!(
                "exclusive {located} needs a connection"
            )));
        }
        if let Some(limit) = vhost.limits.max_queues
            && vhost.queues().len() >= limit as usize
        {
            return Err(precondition_failed(format_args!(
                "cannot declare queue '{name}': queue limit in vhost '{}' ({limit}) is reached",
                vhost.name
            )));
        }
        check_room("queue", self.queues.len(), self.limits.queues, "declare", located)?;
        let record = QueueRecord {
            id: self.next_queue_id,
            name: name.as_str().into(),
            durable: *durable,
            auto_delete: *auto_delete,
            arguments: arguments.into_owned(),
            owner: declaration.connection.filter(|_| *exclusive),
        };
        let edit = VhostEdit::AddQueue(record, OnceLock::new());
        Ok(Some(Change::in_vhost(&vhost.name, edit, *durable && !exclusive)))
    }

    /// A hidden queue goes only with its exchange.
    pub(super) fn forget_queue(&self, id: QueueId) -> Option<Change> {
        let queue = self.queue_by_id(id).filter(|queue| queue.role == QueueRole::Plain)?;
        Some(Change::in_vhost(&queue.vhost, VhostEdit::RemoveQueue(id), queue.is_stored()))
    }

    pub(super) fn declare_exchange(
        &self,
        declaration: &ExchangeDeclaration,
    ) -> Result<Option<Change>> {
        let ExchangeDeclaration { name, durable, arguments, .. } = declaration;
        let vhost = self.existing_vhost(&declaration.vhost)?;
        let located = vhost.locate(Resource::Exchange(name));
        let kind = ExchangeKind::from_name(&declaration.kind).ok_or_else(|| {
            precondition_failed(format_args!("unknown exchange type '{}'", declaration.kind))
        })?;
        Resource::Exchange(name).check_not_default_exchange()?;
        if let Some(exchange) = vhost.exchange(name.as_bytes()) {
            return check_same_exchange(exchange, declaration, located).map(|()| None);
        }
        if name.starts_with(RESERVED_PREFIX) {
            let reason = format!("exchange name '{name}' contains reserved prefix 'amq.*'");
            return Err(ReplyCode::AccessRefused.because(reason));
        }
        check_size(arguments, located)?;
        check_name("the exchange name", name)?;
        check_names_exchange(located, arguments, "alternate-exchange")?;
        check_exchange_arguments(kind, arguments)?;
        check_room("exchange", self.exchange_count, self.limits.exchanges, "declare", located)?;
        let hidden_queue_id = kind.hidden_queue_role().map(|_| self.next_queue_id);
        if hidden_queue_id.is_some() {
            check_room("queue", self.queues.len(), self.limits.queues, "declare", located)?;
        }
        let definition = ExchangeDefinition {
            name: name.as_str().into(),
            kind,
            durable: *durable,
            auto_delete: declaration.auto_delete,
            internal: declaration.internal,
            arguments: arguments.clone(),
            hidden_queue_id,
        };
        let edit = VhostEdit::AddExchange(Arc::new(definition), OnceLock::new());
        Ok(Some(Change::in_vhost(&vhost.name, edit, *durable)))
    }

    pub(super) fn delete_exchange(
        &self,
        vhost: &str,
        name: &str,
        if_unused: bool,
    ) -> Result<Option<Change>> {
        let vhost = self.existing_vhost(vhost)?;
        let located = vhost.locate(Resource::Exchange(name));
        Resource::Exchange(name).check_not_default_exchange()?;
        if name.starts_with(RESERVED_PREFIX) {
            let reason = format!("deletion of system {located} not allowed");
            return Err(ReplyCode::AccessRefused.because(reason));
        }
        let Some(exchange) = vhost.exchange(name.as_bytes()) else { return Ok(None) };
        if if_unused && !exchange.bindings.is_empty() {
            return Err(precondition_failed(format_args!("{located} in use")));
        }
        let edit = VhostEdit::RemoveExchange(exchange.name.clone());
        Ok(Some(Change::in_vhost(&vhost.name, edit, exchange.durable)))
    }

    pub(super) fn bind(&self, declaration: &BindingDeclaration) -> Result<Option<Change>> {
        let vhost = self.existing_vhost(&declaration.vhost)?;
        let binding = Binding::new(declaration);
        let destination = declaration.destination.resource();
        check_ends(declaration)?;
        let source = vhost
            .exchange(binding.source.as_bytes())
            .ok_or_else(|| vhost.locate(Resource::Exchange(&binding.source)).not_found())?;
        let located = vhost.locate(destination);
        let target = vhost.target(destination).ok_or_else(|| located.not_found())?;
        if source.bindings.contains(&binding) {
            return check_owner(vhost, declaration).map(|()| None);
        }
        check_size(&declaration.arguments, located)?;
        check_length("the routing key", &binding.routing_key)?;
        source.matcher.check(&binding.rule(target))?;
        check_owner(vhost, declaration)?;
        check_room("binding", self.binding_count, self.limits.bindings, "bind", located)?;
        let durable = vhost.is_stored(&binding);
        Ok(Some(Change::in_vhost(&vhost.name, VhostEdit::AddBinding(Arc::new(binding)), durable)))
    }

    pub(super) fn unbind(&self, declaration: &BindingDeclaration) -> Result<Option<Change>> {
        let vhost = self.existing_vhost(&declaration.vhost)?;
        check_ends(declaration)?;
        let source = vhost.exchange(declaration.source.as_bytes());
        let binding = source.and_then(|source| source.bindings.get(&Binding::new(declaration)));
        let Some(binding) = binding else { return Ok(None) };
        check_owner(vhost, declaration)?;
        let edit = VhostEdit::RemoveBinding(binding.clone());
        Ok(Some(Change::in_vhost(&vhost.name, edit, vhost.is_stored(binding))))
    }
}

/// A vhost's default type applies only to queues that can be of that type.
fn with_default_type(declaration: &QueueDeclaration, default: QueueType) -> Cow<'_, Table> {
    let mut arguments = Cow::Borrowed(&declaration.arguments);
    if default == QueueType::Quorum
        && arguments.get(QueueType::ARGUMENT).is_none()
        && property_against_quorum(declaration).is_none()
    {
        arguments.to_mut().set(QueueType::ARGUMENT, default.as_str());
    }
    arguments
}

fn property_against_quorum(declaration: &QueueDeclaration) -> Option<&'static str> {
    let properties = [
        (declaration.auto_delete, "auto-delete"),
        (declaration.exclusive, "exclusive-owner"),
        (!declaration.durable, "non-durable"),
    ];
    properties.into_iter().find_map(|(is_set, name)| is_set.then_some(name))
}

fn check_can_be_quorum(declaration: &QueueDeclaration, queue: Located) -> Result<()> {
    if declaration.server_named {
        let reason = "Cannot declare a server-named queue for type rabbit_quorum_queue";
        return Err(precondition_failed(reason));
    }
    match property_against_quorum(declaration) {
        Some(name) => Err(precondition_failed(format!("invalid property '{name}' for {queue}"))),
        None => Ok(()),
    }
}

fn check_same_queue(
    old: &QueueDefinition,
    new: &QueueDeclaration,
    arguments: &Table,
) -> Result<()> {
    let located = old.located();
    if old.owner.is_some() != new.exclusive || new.exclusive && old.owner != new.connection {
        return Err(located.locked());
    }
    if !new.exclusive {
        located.check_same("durable", new.durable, old.durable)?;
    }
    located.check_same("auto_delete", new.auto_delete, old.auto_delete)?;
    check_same_queue_arguments(located, arguments, &old.arguments)
}

fn check_same_exchange(old: &Exchange, new: &ExchangeDeclaration, located: Located) -> Result<()> {
    located.check_same("type", new.kind.as_str(), old.kind.as_str())?;
    located.check_same("durable", new.durable, old.durable)?;
    located.check_same("auto_delete", new.auto_delete, old.auto_delete)?;
    located.check_same("internal", new.internal, old.internal)?;
    check_same_arguments(located, ["alternate-exchange"], &new.arguments, &old.arguments)
}

fn check_ends(declaration: &BindingDeclaration) -> Result<()> {
    Resource::Exchange(&declaration.source).check_not_default_exchange()?;
    declaration.destination.resource().check_not_default_exchange()
}

fn check_owner(vhost: &Vhost, declaration: &BindingDeclaration) -> Result<()> {
    if let Destination::Queue(name) = &declaration.destination
        && let Some(queue) = vhost.queue(name.as_bytes())
        && let Some(connection) = declaration.connection
    {
        queue.check_owner(connection)?;
    }
    Ok(())
}

fn check_room(what: &str, count: usize, limit: usize, verb: &str, object: Located) -> Result<()> {
    if count >= limit {
        return Err(precondition_failed(format_args!(
            "cannot {verb} {object}: the broker's {what} limit ({limit}) is reached"
        )));
    }
    Ok(())
}

fn check_size(arguments: &Table, object: Located) -> Result<()> {
    let bytes = heap_bytes(arguments);
    if bytes > ARGUMENT_BYTES {
        return Err(precondition_failed(format_args!(
            "arguments of {bytes} bytes in memory exceed the limit ({ARGUMENT_BYTES}) for {object}"
        )));
    }
    Ok(())
}

/// About what a decoded table takes, which may be thirty times its size on the wire.
pub fn heap_bytes(table: &Table) -> usize {
    fn of_value(value: &Value) -> usize {
        size_of::<Value>()
            + match value {
                Value::String(bytes) | Value::Bytes(bytes) => bytes.len(),
                Value::Array(values) => values.iter().map(of_value).sum(),
                Value::Table(table) => heap_bytes(table),
                _ => 0,
            }
    }
    table.0.iter().map(|(key, value)| size_of::<String>() + key.len() + of_value(value)).sum()
}
