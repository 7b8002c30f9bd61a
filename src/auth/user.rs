//! A user, with the tags that open the management API and the limits on its connections.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::PasswordHash;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub password: PasswordHash,
    pub tags: Vec<Tag>,
    pub limits: UserLimits,
}

impl User {
    /// Everybody knows `guest`'s password, so that user is for the local host only.
    pub fn may_log_in_from(&self, address: IpAddr) -> bool {
        self.name != "guest" || address.to_canonical().is_loopback()
    }

    /// Whether the user has the tag, or one that includes it.
    pub fn acts_as(&self, role: &Tag) -> bool {
        self.tags.iter().any(|tag| tag.includes(role))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserLimits {
    pub max_connections: Option<u32>,
    pub max_channels: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserLimit {
    MaxConnections,
    MaxChannels,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tag {
    Administrator,
    Monitoring,
    Policymaker,
    Management,
    /// May publish with any `user-id`.
    Impersonator,
    /// Kept for the operator, and grants nothing.
    Other(String),
}

impl Tag {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Administrator => "administrator",
            Self::Monitoring => "monitoring",
            Self::Policymaker => "policymaker",
            Self::Management => "management",
            Self::Impersonator => "impersonator",
            Self::Other(name) => name,
        }
    }

    fn includes(&self, role: &Self) -> bool {
        use Tag::{Administrator, Management, Monitoring, Policymaker};
        self == role
            || matches!(
                (self, role),
                (Administrator, Monitoring | Policymaker | Management)
                    | (Monitoring | Policymaker, Management)
            )
    }
}

impl From<&str> for Tag {
    fn from(name: &str) -> Self {
        use Tag::{Administrator, Impersonator, Management, Monitoring, Other, Policymaker};
        [Administrator, Monitoring, Policymaker, Management, Impersonator]
            .into_iter()
            .find(|tag| tag.as_str() == name)
            .unwrap_or_else(|| Other(name.into()))
    }
}
