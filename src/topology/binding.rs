//! A binding. All four of its parts make its identity.

use serde::{Deserialize, Serialize};

use super::{BindingDeclaration, Resource};
use crate::routing::{Rule, Target};
use crate::wire::{RawTable, Table};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Destination {
    Queue(String),
    Exchange(String),
}

impl Destination {
    pub fn resource(&self) -> Resource<'_> {
        match self {
            Self::Queue(name) => Resource::Queue(name),
            Self::Exchange(name) => Resource::Exchange(name),
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binding {
    pub source: String,
    pub destination: Destination,
    pub routing_key: String,
    /// In wire form and sorted by name, so that the order they came in does not count.
    arguments: Box<[u8]>,
}

impl Binding {
    pub(super) fn new(declaration: &BindingDeclaration) -> Self {
        let mut arguments = declaration.arguments.clone();
        arguments.0.sort_by(|(one, _), (other, _)| one.cmp(other));
        Self {
            source: declaration.source.clone(),
            destination: declaration.destination.clone(),
            routing_key: declaration.routing_key.clone(),
            arguments: arguments.to_raw().into(),
        }
    }

    pub fn arguments(&self) -> Table {
        RawTable(&self.arguments).into()
    }

    pub(super) fn rule(&self, target: Target) -> Rule<'_> {
        Rule {
            routing_key: &self.routing_key,
            arguments: RawTable(&self.arguments),
            target,
            target_name: self.destination.resource().name(),
        }
    }
}
