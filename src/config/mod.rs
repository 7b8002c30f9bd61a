//! The broker's settings: defaults, then one TOML file, then the environment, then flags.
//!
//! A `Config` that `load` returns is valid. Whether its files exist and its addresses are free is
//! for those who open them to report.

mod checks;
mod error;
mod file;
mod flags;
pub mod host;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::{env, fmt};

use bytesize::ByteSize;
use clap::ValueEnum;
use serde::Deserialize;

pub use error::ConfigError;
pub use flags::ServeFlags;

use crate::base::limits::DEFAULT_MESSAGE_BYTES;

const ADMIN_USER_VARIABLE: &str = "WARRENMQ_ADMIN_USER";
const ADMIN_PASSWORD_VARIABLE: &str = "WARRENMQ_ADMIN_PASSWORD";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "file::data_dir")]
    pub data_dir: PathBuf,
    pub listen: Vec<SocketAddr>,
    pub http_listen: Vec<SocketAddr>,
    /// `None` stands for [`host::default_shards`].
    #[serde(deserialize_with = "file::shards")]
    pub shards: Option<usize>,
    pub tls: Option<TlsConfig>,
    /// `None` stands for a share of [`host::memory_bytes`].
    #[serde(deserialize_with = "file::memory_limit")]
    pub memory_limit: Option<ByteSize>,
    /// `None` leaves the choice to the broker.
    pub disk_free_limit: Option<ByteSize>,
    pub limits: Limits,
    /// A definitions file to import at start.
    pub definitions: Option<PathBuf>,
    /// From the environment only, so that the file holds no secret.
    #[serde(skip)]
    pub administrator: Option<Administrator>,
    /// Whether `/metrics` answers remote peers without a login.
    pub public_metrics: bool,
    pub log: LogConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsConfig {
    pub listen: Vec<SocketAddr>,
    pub http_listen: Vec<SocketAddr>,
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
    pub require_client_certificate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "file::message_size")]
    pub message_size: ByteSize,
    pub connections: usize,
    pub queues: usize,
    pub exchanges: usize,
    pub bindings: usize,
}

/// A user to create at start with the administrator tag, unless one of that name exists.
#[derive(Clone, PartialEq)]
pub struct Administrator {
    pub user: String,
    pub password: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogConfig {
    pub level: LogLevel,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Config {
    pub fn load(flags: &ServeFlags) -> Result<Config, ConfigError> {
        let mut config = match &flags.config {
            Some(path) => file::read(path)?,
            None => Config::default(),
        };
        flags.apply_to(&mut config);
        config.administrator = Administrator::from_variables(
            env::var(ADMIN_USER_VARIABLE).unwrap_or_default(),
            env::var(ADMIN_PASSWORD_VARIABLE).unwrap_or_default(),
        )?;
        if let Some(tls) = &config.tls {
            tls.check()?;
        }
        Ok(config)
    }
}

impl Default for Config {
    fn default() -> Self {
        Config {
            data_dir: default_data_dir(),
            listen: vec![(Ipv4Addr::LOCALHOST, 5672).into()],
            http_listen: vec![(Ipv4Addr::LOCALHOST, 15672).into()],
            shards: None,
            tls: None,
            memory_limit: None,
            disk_free_limit: None,
            limits: Limits::default(),
            definitions: None,
            administrator: None,
            public_metrics: false,
            log: LogConfig::default(),
        }
    }
}

fn default_data_dir() -> PathBuf {
    env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute())
        .or_else(|| env::home_dir().map(|home| home.join(".local/share")))
        .unwrap_or_else(|| "/var/lib".into())
        .join("warrenmq")
}

impl TlsConfig {
    /// Runs once all sources are merged, since each may give a part.
    fn check(&self) -> Result<(), ConfigError> {
        let missing = if self.certificate.as_os_str().is_empty() {
            "tls.certificate (--tls-certificate)"
        } else if self.key.as_os_str().is_empty() {
            "tls.key (--tls-key)"
        } else if self.listen.is_empty() && self.http_listen.is_empty() {
            "tls.listen (--tls-listen) or tls.http_listen (--tls-http-listen)"
        } else if self.require_client_certificate && self.client_ca.is_none() {
            "tls.client_ca (--tls-client-ca), to check the client certificates it requires"
        } else {
            return Ok(());
        };
        Err(ConfigError::IncompleteTls { missing })
    }
}

impl Default for Limits {
    fn default() -> Self {
        Limits {
            message_size: ByteSize(DEFAULT_MESSAGE_BYTES as u64),
            connections: 1_000_000,
            queues: 1_000_000,
            exchanges: 1_000_000,
            bindings: 5_000_000,
        }
    }
}

impl Administrator {
    fn from_variables(user: String, password: String) -> Result<Option<Self>, ConfigError> {
        match (user.is_empty(), password.is_empty()) {
            (true, true) => Ok(None),
            (false, false) => Ok(Some(Administrator { user, password })),
            _ => Err(ConfigError::IncompleteAdministrator),
        }
    }
}

impl fmt::Debug for Administrator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Administrator").field("user", &self.user).finish_non_exhaustive()
    }
}
