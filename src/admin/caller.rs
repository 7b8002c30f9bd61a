//! A request that the guard has let in: who made it, and which vhosts it reaches.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::error::{Refusal, Result};
use super::json::short;
use super::node::Node;
use crate::auth::User;
use crate::topology::{Command, Topology, Vhost};

#[derive(Clone)]
pub struct Caller {
    pub node: Arc<Node>,
    pub user: Arc<User>,
    pub peer: SocketAddr,
    /// Whether this route shows the user every vhost.
    pub oversees: bool,
    pub path: Vec<(String, String)>,
}

/// A route that has no guard lets nobody in.
impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self> {
        head.extensions.remove().ok_or_else(Refusal::no_object)
    }
}

impl Caller {
    pub fn optional(&self, parameter: &str) -> Option<&str> {
        self.path.iter().find(|(name, _)| name == parameter).map(|(_, value)| value.as_str())
    }

    pub fn named(&self, parameter: &str) -> String {
        self.optional(parameter).expect("the route has this parameter").into()
    }

    /// A queue's or an exchange's name.
    pub fn resource(&self, parameter: &str) -> Result<String> {
        short("the name", &self.named(parameter)).map(String::from)
    }

    /// A segment of a path cannot be empty, so the default exchange has a name there.
    pub fn exchange(&self, parameter: &str) -> Result<String> {
        let name = self.resource(parameter)?;
        Ok(if name == "amq.default" { String::new() } else { name })
    }

    /// Whether the path has this value for the parameter, or leaves it open.
    pub fn asks_for(&self, parameter: &str, value: &str) -> bool {
        self.optional(parameter).is_none_or(|asked| asked == value)
    }

    /// By name.
    pub fn vhosts<'a>(&'a self, topology: &'a Topology) -> impl Iterator<Item = &'a Vhost> {
        let named = self.optional("vhost").map(|name| topology.vhost(name));
        let all = named.is_none().then(|| topology.vhosts()).into_iter().flatten();
        let asked_for = named.flatten().into_iter().chain(all);
        asked_for.filter(|vhost| self.oversees || vhost.admits(&self.user.name))
    }

    /// Runs on the control thread: copy out, and work elsewhere.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Self, &Topology) -> T + Send + 'static,
    ) -> T {
        let caller = self.clone();
        self.node.topology(move |topology| read(&caller, topology)).await
    }

    /// Collects from each vhost that the request reaches.
    pub async fn gather<T: Send + 'static>(
        &self,
        copy: impl Fn(&Self, &Vhost, &mut Vec<T>) + Send + 'static,
    ) -> Vec<T> {
        self.read(|caller, topology| caller.collect(topology, copy)).await
    }

    pub fn collect<T>(
        &self,
        topology: &Topology,
        copy: impl Fn(&Self, &Vhost, &mut Vec<T>),
    ) -> Vec<T> {
        let mut rows = Vec::new();
        self.vhosts(topology).for_each(|vhost| copy(self, vhost, &mut rows));
        rows
    }

    /// Looks in the vhost of the path.
    pub async fn find<T: Send + 'static>(
        &self,
        find: impl FnOnce(&Vhost) -> Option<T> + Send + 'static,
    ) -> Result<T> {
        let found = self.read(|caller, topology| caller.vhosts(topology).next().and_then(find));
        found.await.ok_or_else(Refusal::no_object)
    }

    pub async fn execute(&self, command: Command) -> Result<StatusCode> {
        self.node.execute(command).await?;
        Ok(StatusCode::NO_CONTENT)
    }
}

pub fn put_status(existed: bool) -> StatusCode {
    if existed { StatusCode::NO_CONTENT } else { StatusCode::CREATED }
}

/// The object that a path with every parameter given narrows a list down to.
pub fn only<T>(rows: Vec<T>) -> Result<T> {
    rows.into_iter().next().ok_or_else(Refusal::no_object)
}
