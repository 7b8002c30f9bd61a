//! What can be wrong with the settings.

use std::io;
use std::path::PathBuf;

use super::{ADMIN_PASSWORD_VARIABLE, ADMIN_USER_VARIABLE};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{}, line {line}: {problem}", path.display())]
    Mistake { path: PathBuf, line: usize, problem: String },
    #[error("TLS needs {missing}")]
    IncompleteTls { missing: &'static str },
    #[error("set both {ADMIN_USER_VARIABLE} and {ADMIN_PASSWORD_VARIABLE}, or neither")]
    IncompleteAdministrator,
}
