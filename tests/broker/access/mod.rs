//! Who gets where: tags, permissions, passwords and TLS.

mod changes;
mod passwords;
mod permissions;
mod tags;
mod tls;
