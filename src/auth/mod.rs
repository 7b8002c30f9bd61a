//! Who a client is and what it may do: credentials, password hashes, users and permissions.
//!
//! No type here shows a password or its hash in `Debug` output.

mod credentials;
mod password;
mod pattern;
mod permissions;
#[cfg(test)]
mod tests;
mod user;

pub use credentials::Credentials;
pub use password::{PasswordHash, VerifiedPasswords};
pub use pattern::Pattern;
pub use permissions::{Access, Permissions, TopicPermissions};
pub use user::{Tag, User, UserLimit, UserLimits};
