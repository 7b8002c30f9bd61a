//! What one user may do in one vhost.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Pattern;
use crate::wire::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Configure,
    Write,
    Read,
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Configure => "configure",
            Self::Write => "write",
            Self::Read => "read",
        })
    }
}

/// Patterns over the names of queues and exchanges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub configure: Pattern,
    pub write: Pattern,
    pub read: Pattern,
}

impl Permissions {
    pub fn new(configure: &str, write: &str, read: &str) -> Result<Self> {
        Ok(Self {
            configure: Pattern::new(configure)?,
            write: Pattern::new(write)?,
            read: Pattern::new(read)?,
        })
    }

    pub fn all() -> Self {
        Self::new(".*", ".*", ".*").expect("the patterns are valid")
    }

    pub fn allows(&self, access: Access, name: &str) -> bool {
        let pattern = match access {
            Access::Configure => &self.configure,
            Access::Write => &self.write,
            Access::Read => &self.read,
        };
        grants(pattern, name.as_bytes())
    }
}

/// Patterns over the routing keys that a user publishes with and binds with, on one topic exchange.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicPermissions {
    /// As it was given, with its variables.
    pub write: String,
    pub read: String,
    expanded_write: Pattern,
    expanded_read: Pattern,
}

impl TopicPermissions {
    /// `{username}` and `{vhost}` stand for those names, taken literally.
    pub fn new(user: &str, vhost: &str, write: &str, read: &str) -> Result<Self> {
        let (user, vhost) = (fancy_regex::escape(user), fancy_regex::escape(vhost));
        let expand = |source: &str| {
            Pattern::new(&source.replace("{username}", &user).replace("{vhost}", &vhost))
        };
        Ok(Self {
            write: write.into(),
            read: read.into(),
            expanded_write: expand(write)?,
            expanded_read: expand(read)?,
        })
    }

    pub fn allows(&self, access: Access, routing_key: &[u8]) -> bool {
        match access {
            Access::Configure => false,
            Access::Write => grants(&self.expanded_write, routing_key),
            Access::Read => grants(&self.expanded_read, routing_key),
        }
    }
}

/// In a permission, the empty pattern stands for `^$`.
fn grants(pattern: &Pattern, name: &[u8]) -> bool {
    if pattern.as_str().is_empty() { name.is_empty() } else { pattern.is_match(name) }
}
