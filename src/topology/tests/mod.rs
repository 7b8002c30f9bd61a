//! The fixture that the topology's tests share.

mod access;
mod declarations;
mod replay;
mod routes;
mod settings;

use std::sync::Arc;

use super::*;
use crate::base::{ConnectionId, ConnectionKey, ShardId};
use crate::wire::{Properties, RawTable, Table, Value};

const LIMITS: TopologyLimits =
    TopologyLimits { queues: 1_000, exchanges: 20_000, bindings: 20_000 };

/// A master, a replica that follows it, and all that they put out.
struct Broker {
    master: Topology,
    replica: Topology,
    changes: Vec<Change>,
    events: Vec<Event>,
}

impl Broker {
    fn new() -> Self {
        Self::with_limits(LIMITS)
    }

    fn with_limits(limits: TopologyLimits) -> Self {
        let (master, replica) = (Topology::new(4, limits), Topology::new(4, limits));
        let mut broker = Self { master, replica, changes: Vec::new(), events: Vec::new() };
        broker.run(Topology::initial_commands());
        broker.events.clear();
        broker
    }

    /// Returns how many changes the command made, or its reply text.
    fn attempt(&mut self, command: Command) -> Result<usize, String> {
        let (before, verdict) = (self.changes.len(), self.replica.is_satisfied(&command));
        let outcome = self.master.execute(command, &mut self.changes);
        let made = &self.changes[before..];
        assert_eq!(verdict, outcome.clone().map(|()| made.is_empty()));
        assert!(outcome.is_ok() || made.is_empty());
        made.iter().for_each(|change| self.replica.apply(change, &mut self.events));
        outcome.map(|()| made.len()).map_err(|error| error.to_string())
    }

    fn run(&mut self, commands: impl IntoIterator<Item = Command>) {
        commands.into_iter().for_each(|command| _ = self.attempt(command).unwrap());
    }

    fn refusal(&mut self, command: Command) -> String {
        self.attempt(command).unwrap_err()
    }

    fn vhost(&self) -> &Vhost {
        self.replica.vhost("/").unwrap()
    }

    fn queue(&self, name: &str) -> &Arc<QueueDefinition> {
        self.vhost().queue(name.as_bytes()).unwrap()
    }
}

fn connection(shard: u16) -> ConnectionId {
    ConnectionId { shard: ShardId(shard), key: ConnectionKey::default() }
}

fn queue_declaration(name: &str, arguments: impl Into<Table>) -> QueueDeclaration {
    let (vhost, name, arguments) = ("/".into(), name.into(), arguments.into());
    QueueDeclaration { vhost, name, durable: true, arguments, ..QueueDeclaration::default() }
}

fn queue(name: &str, arguments: impl Into<Table>) -> Command {
    Command::DeclareQueue(queue_declaration(name, arguments))
}

fn exchange_declaration(
    name: &str,
    kind: &str,
    arguments: impl Into<Table>,
) -> ExchangeDeclaration {
    let (vhost, name, kind, arguments) = ("/".into(), name.into(), kind.into(), arguments.into());
    ExchangeDeclaration { vhost, name, kind, durable: true, arguments, ..Default::default() }
}

fn exchange(name: &str, kind: &str, arguments: impl Into<Table>) -> Command {
    Command::DeclareExchange(exchange_declaration(name, kind, arguments))
}

fn delete_exchange(name: &str, if_unused: bool) -> Command {
    Command::DeleteExchange { vhost: "/".into(), name: name.into(), if_unused }
}

/// A destination whose name starts with `q` is a queue.
fn binding(source: &str, destination: &str, routing_key: &str) -> BindingDeclaration {
    let kind =
        if destination.starts_with('q') { Destination::Queue } else { Destination::Exchange };
    BindingDeclaration {
        vhost: "/".into(),
        source: source.into(),
        destination: kind(destination.into()),
        routing_key: routing_key.into(),
        arguments: Table::default(),
        connection: None,
    }
}

fn bind(source: &str, destination: &str, routing_key: &str) -> Command {
    Command::Bind(binding(source, destination, routing_key))
}

/// The policy is named after its pattern.
fn policy(kind: PolicyKind, pattern: &str, priority: i64, definition: impl Into<Table>) -> Command {
    let policy = Policy {
        name: pattern.into(),
        pattern: crate::auth::Pattern::new(pattern).unwrap(),
        apply_to: ApplyTo::All,
        priority,
        definition: definition.into(),
    };
    Command::PutPolicy { vhost: "/".into(), kind, policy }
}

fn quorum() -> (&'static str, Value) {
    ("x-queue-type", "quorum".into())
}

/// The names of the queues reached, in order, and whether the key alone decided.
fn route(
    topology: &Topology,
    exchange: &str,
    key: &str,
    headers: impl Into<Table>,
    released: bool,
) -> (String, bool) {
    let (vhost, headers) = (topology.vhost("/").unwrap(), headers.into().to_raw());
    let properties = &Properties { headers: Some(RawTable(&headers)), ..Properties::default() };
    let publication = Publication { routing_key: key.as_bytes(), properties, released };
    let mut router = Router::default();
    let route = router.route(vhost, vhost.exchange(exchange.as_bytes()).unwrap(), &publication);
    assert!(route.queues.is_sorted_by(|one, next| one < next));
    let name = |id| &*topology.queue_by_id(id).unwrap().name;
    let mut names: Vec<_> = route.queues.iter().map(|queue| name(queue.id)).collect();
    names.sort_unstable();
    (names.join(" "), route.by_key_alone)
}
