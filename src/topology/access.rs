//! The permissions that a vhost grants, and the checks against them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Exchange, Resource, Vhost};
use crate::auth::{Access, Permissions, TopicPermissions};
use crate::routing::Algorithm;
use crate::wire::{ReplyCode, Result};

/// By user, and for topics then by exchange.
#[derive(Clone, Debug, Default)]
pub(super) struct Grants {
    resources: BTreeMap<String, Arc<Permissions>>,
    topics: BTreeMap<String, BTreeMap<String, Arc<TopicPermissions>>>,
}

impl Grants {
    pub fn set(&mut self, user: &str, permissions: Option<Arc<Permissions>>) {
        match permissions {
            Some(permissions) => self.resources.insert(user.into(), permissions),
            None => self.resources.remove(user),
        };
    }

    pub fn set_topic(&mut self, user: &str, exchange: &str, value: Option<Arc<TopicPermissions>>) {
        let by_exchange = self.topics.entry(user.into()).or_default();
        match value {
            Some(permissions) => by_exchange.insert(exchange.into(), permissions),
            None => by_exchange.remove(exchange),
        };
        if by_exchange.is_empty() {
            self.topics.remove(user);
        }
    }

    pub fn remove_user(&mut self, user: &str) {
        self.resources.remove(user);
        self.topics.remove(user);
    }
}

impl Vhost {
    /// Whether the user may connect.
    pub fn admits(&self, user: &str) -> bool {
        self.permissions_of(user).is_some()
    }

    pub fn permissions_of(&self, user: &str) -> Option<&Arc<Permissions>> {
        self.grants.resources.get(user)
    }

    /// Each with its user.
    pub fn permissions(&self) -> impl Iterator<Item = (&str, &Arc<Permissions>)> {
        self.grants.resources.iter().map(|(user, permissions)| (user.as_str(), permissions))
    }

    /// Without any, every routing key is allowed.
    pub fn topic_permissions_of(&self, user: &str, exchange: &str) -> Option<&TopicPermissions> {
        self.grants.topics.get(user)?.get(exchange).map(Arc::as_ref)
    }

    /// Each with its user and its exchange.
    pub fn topic_permissions(&self) -> impl Iterator<Item = (&str, &str, &Arc<TopicPermissions>)> {
        self.grants.topics.iter().flat_map(|(user, by_exchange)| {
            by_exchange
                .iter()
                .map(|(exchange, granted)| (user.as_str(), exchange.as_str(), granted))
        })
    }

    pub fn check_access(&self, user: &str, access: Access, resource: Resource) -> Result<()> {
        let resource = match resource {
            Resource::Exchange("") => Resource::Exchange("amq.default"),
            named => named,
        };
        if self.permissions_of(user).is_some_and(|granted| granted.allows(access, resource.name()))
        {
            return Ok(());
        }
        Err(ReplyCode::AccessRefused.because(format_args!(
            "{access} access to {} refused for user '{user}'",
            self.locate(resource)
        )))
    }

    /// Passes on an exchange that does not route by topic.
    #[inline]
    pub fn check_topic_access(
        &self,
        user: &str,
        access: Access,
        exchange: &Exchange,
        routing_key: &[u8],
    ) -> Result<()> {
        if exchange.algorithm == Algorithm::Topic
            && let Some(granted) = self.topic_permissions_of(user, &exchange.name)
            && !granted.allows(access, routing_key)
        {
            return Err(ReplyCode::AccessRefused.because(format_args!(
                "{access} access to topic '{}' in {} refused for user '{user}'",
                String::from_utf8_lossy(routing_key),
                self.locate(Resource::Exchange(&exchange.name))
            )));
        }
        Ok(())
    }
}
