//! The change that a command on a vhost, a user, a permission or a policy calls for, if any.

use std::sync::Arc;

use super::change::{Edit, VhostEdit};
use super::resource::{check_length, check_name};
use super::{Change, Policy, PolicyKind, Topology, VhostLimit, VhostMetadata};
use crate::auth::{PasswordHash, Permissions, Tag, TopicPermissions, User, UserLimit};
use crate::wire::Result;

impl Topology {
    pub(super) fn put_vhost(&self, name: &str, metadata: &VhostMetadata) -> Result<Option<Change>> {
        check_name("the vhost name", name)?;
        let differs = self.vhost(name).is_none_or(|vhost| vhost.metadata != *metadata);
        Ok(differs.then(|| Change::durable(Edit::PutVhost(name.into(), metadata.clone()))))
    }

    pub(super) fn delete_vhost(&self, name: &str) -> Option<Change> {
        self.vhost(name).map(|vhost| Change::durable(Edit::RemoveVhost(vhost.name.clone())))
    }

    pub(super) fn set_vhost_limit(
        &self,
        vhost: &str,
        limit: VhostLimit,
        value: Option<u32>,
    ) -> Result<Option<Change>> {
        let vhost = self.existing_vhost(vhost)?;
        let mut limits = vhost.limits;
        match limit {
            VhostLimit::MaxConnections => limits.max_connections = value,
            VhostLimit::MaxQueues => limits.max_queues = value,
        }
        Ok((limits != vhost.limits).then(|| vhost.durable_change(VhostEdit::SetLimits(limits))))
    }

    pub(super) fn put_user(
        &self,
        name: &str,
        password: Option<&PasswordHash>,
        tags: &[Tag],
    ) -> Result<Option<Change>> {
        check_name("the user name", name)?;
        let old = self.user(name);
        Ok(self.replace_user(User {
            name: name.into(),
            password: password.or(old.map(|user| &user.password)).cloned().unwrap_or_default(),
            tags: tags.into(),
            limits: old.map(|user| user.limits).unwrap_or_default(),
        }))
    }

    pub(super) fn delete_user(&self, name: &str) -> Option<Change> {
        self.user(name).map(|_| Change::durable(Edit::RemoveUser(name.into())))
    }

    pub(super) fn set_user_limit(
        &self,
        user: &str,
        limit: UserLimit,
        value: Option<u32>,
    ) -> Result<Option<Change>> {
        let mut user = self.existing_user(user)?.clone();
        match limit {
            UserLimit::MaxConnections => user.limits.max_connections = value,
            UserLimit::MaxChannels => user.limits.max_channels = value,
        }
        Ok(self.replace_user(user))
    }

    fn replace_user(&self, user: User) -> Option<Change> {
        let differs = self.user(&user.name) != Some(&user);
        differs.then(|| Change::durable(Edit::PutUser(Arc::new(user))))
    }

    pub(super) fn set_permissions(
        &self,
        vhost: &str,
        user: &str,
        permissions: Option<&Permissions>,
    ) -> Result<Option<Change>> {
        let vhost = self.existing_vhost(vhost)?;
        self.existing_user(user)?;
        Ok((vhost.permissions_of(user).map(Arc::as_ref) != permissions).then(|| {
            let permissions = permissions.cloned().map(Arc::new);
            vhost.durable_change(VhostEdit::SetPermissions { user: user.into(), permissions })
        }))
    }

    pub(super) fn put_topic_permissions(
        &self,
        vhost: &str,
        user: &str,
        exchange: &str,
        write: &str,
        read: &str,
    ) -> Result<Option<Change>> {
        let vhost = self.existing_vhost(vhost)?;
        self.existing_user(user)?;
        check_length("the exchange name", exchange)?;
        let permissions = TopicPermissions::new(user, &vhost.name, write, read)?;
        Ok((vhost.topic_permissions_of(user, exchange) != Some(&permissions)).then(|| {
            let permissions = Some(Arc::new(permissions));
            vhost.durable_change(VhostEdit::set_topic_permissions(user, exchange, permissions))
        }))
    }

    pub(super) fn delete_topic_permissions(
        &self,
        vhost: &str,
        user: &str,
        exchange: Option<&str>,
    ) -> Result<Vec<Change>> {
        let vhost = self.existing_vhost(vhost)?;
        self.existing_user(user)?;
        let edits = vhost
            .topic_permissions()
            .filter(|(holder, name, _)| *holder == user && exchange.is_none_or(|it| it == *name))
            .map(|(_, exchange, _)| VhostEdit::set_topic_permissions(user, exchange, None));
        Ok(edits.map(|edit| vhost.durable_change(edit)).collect())
    }

    pub(super) fn set_policy(
        &self,
        vhost: &str,
        kind: PolicyKind,
        name: &str,
        policy: Option<&Policy>,
    ) -> Result<Option<Change>> {
        let vhost = self.existing_vhost(vhost)?;
        policy.map_or(Ok(()), |policy| policy.check(kind))?;
        Ok((vhost.policy(kind, name).map(Arc::as_ref) != policy).then(|| {
            vhost.durable_change(VhostEdit::set_policy(kind, name, policy.cloned().map(Arc::new)))
        }))
    }
}
