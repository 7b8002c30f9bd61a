//! One vhost's queues, exchanges and bindings, and the indexes over them.
//!
//! Both ends of every binding exist. It is in three places: its source's set, its source's
//! matcher, and the index by destination.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::access::Grants;
use super::exchange::{DEFAULT_EXCHANGE, PREDECLARED};
use super::policy::Policies;
use super::{
    Binding, Exchange, ExchangeDefinition, Located, Policy, PolicyKind, QueueDefinition, QueueType,
    Resource,
};
use crate::base::{Map, QueueAddress, QueueId};
use crate::routing::{Bag, Matcher, Target};
use crate::wire::Table;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VhostMetadata {
    pub description: String,
    pub tags: Vec<String>,
    pub default_queue_type: QueueType,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VhostLimits {
    pub max_connections: Option<u32>,
    pub max_queues: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VhostLimit {
    MaxConnections,
    MaxQueues,
}

#[derive(Clone, Debug)]
pub struct Vhost {
    pub name: Arc<str>,
    pub metadata: VhostMetadata,
    pub limits: VhostLimits,
    pub(super) grants: Grants,
    pub(super) policies: Policies,
    /// By the name inside the definition, so that an entry is a single pointer.
    queues: HashTable<Arc<QueueDefinition>>,
    hasher: RandomState,
    exchanges: Slab<Exchange>,
    exchange_numbers: Map<Box<[u8]>, u32>,
    bindings_by_target: BTreeMap<Target, Bag<Arc<Binding>>>,
    binding_count: usize,
}

impl Vhost {
    #[inline]
    pub fn queue(&self, name: &[u8]) -> Option<&Arc<QueueDefinition>> {
        self.queues.find(self.hasher.hash_one(name), |queue| queue.name.as_bytes() == name)
    }

    #[inline]
    pub fn exchange(&self, name: &[u8]) -> Option<&Exchange> {
        // Not through the map: `memcmp` takes over 100 ns on an empty key's dangling pointer.
        let number =
            if name.is_empty() { DEFAULT_EXCHANGE } else { *self.exchange_numbers.get(name)? };
        Some(self.exchange_by_number(number))
    }

    pub fn locate<'a>(&'a self, resource: Resource<'a>) -> Located<'a> {
        resource.in_vhost(&self.name)
    }

    /// In no particular order, and without the hidden ones.
    pub fn queues(&self) -> impl ExactSizeIterator<Item = &Arc<QueueDefinition>> {
        self.queues.iter()
    }

    pub fn exchanges(&self) -> impl ExactSizeIterator<Item = &Exchange> {
        self.exchanges.iter().map(|(_, exchange)| exchange)
    }

    /// Without those of the default exchange, which are implied.
    pub fn bindings(&self) -> impl Iterator<Item = &Arc<Binding>> {
        self.exchanges().flat_map(Exchange::bindings)
    }

    pub fn binding_count(&self) -> usize {
        self.binding_count
    }

    pub fn bindings_to(&self, destination: Resource) -> impl Iterator<Item = &Arc<Binding>> {
        let bindings = self.target(destination).and_then(|it| self.bindings_by_target.get(&it));
        bindings.into_iter().flat_map(Bag::iter)
    }

    pub fn policies(&self, kind: PolicyKind) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies.of_kind(kind).values()
    }

    pub fn all_policies(&self) -> &Policies {
        &self.policies
    }

    pub fn policy(&self, kind: PolicyKind, name: &str) -> Option<&Arc<Policy>> {
        self.policies.of_kind(kind).get(name)
    }

    #[inline]
    pub(super) fn exchange_by_number(&self, number: u32) -> &Exchange {
        &self.exchanges[number as usize]
    }

    pub(super) fn hidden_queue_ids(&self) -> impl Iterator<Item = QueueId> {
        self.exchanges().filter_map(|exchange| exchange.hidden_queue_id)
    }

    pub(super) fn declared_exchange_count(&self) -> usize {
        self.exchanges.len() - PREDECLARED.len()
    }

    pub(super) fn target(&self, resource: Resource) -> Option<Target> {
        match resource {
            Resource::Queue(name) => Some(self.queue(name.as_bytes())?.address.into()),
            Resource::Exchange(name) => {
                Some(Target::Exchange(self.exchange(name.as_bytes())?.number))
            }
        }
    }

    /// A binding survives a restart if both of its ends do.
    pub(super) fn is_stored(&self, binding: &Binding) -> bool {
        [Resource::Exchange(&binding.source), binding.destination.resource()].iter().all(|end| {
            match end {
                Resource::Queue(name) => {
                    self.queue(name.as_bytes()).is_some_and(|it| it.is_stored())
                }
                Resource::Exchange(name) => {
                    self.exchange(name.as_bytes()).is_some_and(|it| it.durable)
                }
            }
        })
    }
}

/// Edits. Each has been validated against this very state.
impl Vhost {
    pub(super) fn new(name: Arc<str>, metadata: VhostMetadata) -> Self {
        let mut vhost = Self {
            name,
            metadata,
            limits: VhostLimits::default(),
            grants: Grants::default(),
            policies: Policies::default(),
            queues: HashTable::new(),
            hasher: RandomState::default(),
            exchanges: Slab::new(),
            exchange_numbers: Map::default(),
            bindings_by_target: BTreeMap::new(),
            binding_count: 0,
        };
        for (name, kind, internal) in PREDECLARED {
            let definition = ExchangeDefinition {
                name: name.into(),
                kind,
                durable: true,
                auto_delete: false,
                internal,
                arguments: Table::default(),
                hidden_queue_id: None,
            };
            vhost.add_exchange(Arc::new(definition), None);
        }
        vhost
    }

    pub(super) fn put_queue(&mut self, queue: Arc<QueueDefinition>) {
        let hash = |queue: &Arc<QueueDefinition>| self.hasher.hash_one(queue.name.as_bytes());
        self.queues.entry(hash(&queue), |other| other.name == queue.name, hash).insert(queue);
    }

    pub(super) fn remove_queue(&mut self, queue: &QueueDefinition) {
        self.remove_bindings_to(Resource::Queue(&queue.name));
        let hash = self.hasher.hash_one(queue.name.as_bytes());
        let entry = self.queues.find_entry(hash, |other| other.address == queue.address);
        entry.expect("the queue exists").remove();
    }

    pub(super) fn add_exchange(
        &mut self,
        definition: Arc<ExchangeDefinition>,
        hidden_queue: Option<QueueAddress>,
    ) {
        const CHECKED: &str = "the arguments were checked";
        let algorithm = definition.kind.algorithm(&definition.arguments).expect(CHECKED);
        let number = self.exchanges.vacant_key() as u32;
        self.exchange_numbers.insert(definition.name.as_bytes().into(), number);
        self.exchanges.insert(Exchange {
            number,
            algorithm,
            matcher: Matcher::new(algorithm, &definition.arguments).expect(CHECKED),
            bindings: BTreeSet::new(),
            alternate: alternate_of(&definition, &self.policies),
            hidden_queue,
            definition,
        });
    }

    pub(super) fn remove_exchange(&mut self, name: &str) -> Exchange {
        self.remove_bindings_to(Resource::Exchange(name));
        let number = self.exchange_numbers.remove(name.as_bytes()).expect("the exchange exists");
        let exchange = self.exchanges.remove(number as usize);
        exchange.bindings().for_each(|binding| _ = self.forget_at_target(binding));
        exchange
    }

    pub(super) fn refresh_alternates(&mut self) {
        for (_, exchange) in &mut self.exchanges {
            exchange.alternate = alternate_of(exchange, &self.policies);
        }
    }

    pub(super) fn add_binding(&mut self, binding: &Arc<Binding>) {
        let target = self.target_of(binding);
        self.bindings_by_target.entry(target).or_default().insert(binding.clone());
        self.binding_count += 1;
        let source = self.source_of(binding);
        source.matcher.insert(&binding.rule(target));
        source.bindings.insert(binding.clone());
    }

    pub(super) fn remove_binding(&mut self, binding: &Arc<Binding>) {
        let target = self.forget_at_target(binding);
        let source = self.source_of(binding);
        source.matcher.remove(&binding.rule(target));
        source.bindings.remove(binding);
    }

    fn remove_bindings_to(&mut self, destination: Resource) {
        let bindings: Vec<_> = self.bindings_to(destination).cloned().collect();
        bindings.iter().for_each(|binding| self.remove_binding(binding));
    }

    fn forget_at_target(&mut self, binding: &Arc<Binding>) -> Target {
        let target = self.target_of(binding);
        let bindings = self.bindings_by_target.get_mut(&target).expect("the binding exists");
        bindings.remove(binding);
        if bindings.is_empty() {
            self.bindings_by_target.remove(&target);
        }
        self.binding_count -= 1;
        target
    }

    fn target_of(&self, binding: &Binding) -> Target {
        self.target(binding.destination.resource()).expect("the destination exists")
    }

    fn source_of(&mut self, binding: &Binding) -> &mut Exchange {
        &mut self.exchanges[self.exchange_numbers[binding.source.as_bytes()] as usize]
    }
}

/// As in RabbitMQ, the default exchange is nobody's alternate.
fn alternate_of(exchange: &ExchangeDefinition, policies: &Policies) -> Option<Box<str>> {
    const KEY: &str = "alternate-exchange";
    let from_policy = || policies.for_exchange(&exchange.name)?.definition.get(KEY);
    let name = exchange.arguments.get(KEY).or_else(from_policy)?.as_str()?;
    (!name.is_empty()).then(|| name.into())
}
