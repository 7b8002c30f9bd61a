//! Flags and their environment variables. clap lets a flag win over its variable.

use std::net::SocketAddr;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;
use clap::builder::{BoolishValueParser, PathBufValueParser, TypedValueParser};

use super::{Config, LogFormat, LogLevel, TlsConfig, checks};

#[derive(Args, Clone, Debug, Default)]
pub struct ServeFlags {
    /// TOML file of settings; the environment and flags override it
    #[arg(long, env = "WARRENMQ_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where messages and definitions are kept [default: ~/.local/share/warrenmq]
    #[arg(long, env = "WARRENMQ_DATA_DIR", value_name = "DIR")]
    #[arg(value_parser = PathBufValueParser::new().try_map(checks::data_dir))]
    pub data_dir: Option<PathBuf>,
    /// AMQP address, repeatable [default: 127.0.0.1:5672]
    #[arg(long, env = "WARRENMQ_LISTEN", value_name = "ADDR", value_delimiter = ',')]
    pub listen: Vec<SocketAddr>,
    /// Address of the API, dashboard and metrics, repeatable [default: 127.0.0.1:15672]
    #[arg(long, env = "WARRENMQ_HTTP_LISTEN", value_name = "ADDR", value_delimiter = ',')]
    pub http_listen: Vec<SocketAddr>,
    /// Number of shards [default: one per usable CPU]
    #[arg(long, env = "WARRENMQ_SHARDS", value_name = "N")]
    #[arg(value_parser = parse_shards)]
    pub shards: Option<usize>,
    /// Definitions to import at start
    #[arg(long, env = "WARRENMQ_DEFINITIONS", value_name = "FILE")]
    pub definitions: Option<PathBuf>,
    /// Serve /metrics to remote peers without a login
    #[arg(long, env = "WARRENMQ_PUBLIC_METRICS", value_name = "BOOL")]
    #[arg(num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    pub public_metrics: Option<bool>,
    /// Least severe events to log [default: info]
    #[arg(long, env = "WARRENMQ_LOG_LEVEL", value_name = "LEVEL", ignore_case = true)]
    pub log_level: Option<LogLevel>,
    /// Format of the log on standard error [default: text]
    #[arg(long, env = "WARRENMQ_LOG_FORMAT", value_name = "FORMAT", ignore_case = true)]
    pub log_format: Option<LogFormat>,
    /// Memory to stay within, such as 4GiB [default: from the cgroup or the host]
    #[arg(long, env = "WARRENMQ_MEMORY_LIMIT", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = parse_memory_limit)]
    pub memory_limit: Option<ByteSize>,
    /// Free disk space below which publishers are blocked
    #[arg(long, env = "WARRENMQ_DISK_FREE_LIMIT", value_name = "SIZE", help_heading = "Limits")]
    pub disk_free_limit: Option<ByteSize>,
    /// Largest message body [default: 128MiB]
    #[arg(long, env = "WARRENMQ_MAX_MESSAGE_SIZE", value_name = "SIZE", help_heading = "Limits")]
    #[arg(value_parser = parse_message_size)]
    pub max_message_size: Option<ByteSize>,
    /// Most open connections [default: 1000000]
    #[arg(long, env = "WARRENMQ_MAX_CONNECTIONS", value_name = "N", help_heading = "Limits")]
    pub max_connections: Option<usize>,
    /// Most queues [default: 1000000]
    #[arg(long, env = "WARRENMQ_MAX_QUEUES", value_name = "N", help_heading = "Limits")]
    pub max_queues: Option<usize>,
    /// Most exchanges [default: 1000000]
    #[arg(long, env = "WARRENMQ_MAX_EXCHANGES", value_name = "N", help_heading = "Limits")]
    pub max_exchanges: Option<usize>,
    /// Most bindings [default: 5000000]
    #[arg(long, env = "WARRENMQ_MAX_BINDINGS", value_name = "N", help_heading = "Limits")]
    pub max_bindings: Option<usize>,
    /// AMQPS address, repeatable
    #[arg(long, env = "WARRENMQ_TLS_LISTEN", value_name = "ADDR", help_heading = "TLS")]
    #[arg(value_delimiter = ',')]
    pub tls_listen: Vec<SocketAddr>,
    /// HTTPS address, repeatable
    #[arg(long, env = "WARRENMQ_TLS_HTTP_LISTEN", value_name = "ADDR", help_heading = "TLS")]
    #[arg(value_delimiter = ',')]
    pub tls_http_listen: Vec<SocketAddr>,
    /// The broker's certificate chain, in PEM
    #[arg(long, env = "WARRENMQ_TLS_CERTIFICATE", value_name = "FILE", help_heading = "TLS")]
    pub tls_certificate: Option<PathBuf>,
    /// The broker's private key, in PEM
    #[arg(long, env = "WARRENMQ_TLS_KEY", value_name = "FILE", help_heading = "TLS")]
    pub tls_key: Option<PathBuf>,
    /// Authorities that sign client certificates, in PEM
    #[arg(long, env = "WARRENMQ_TLS_CLIENT_CA", value_name = "FILE", help_heading = "TLS")]
    pub tls_client_ca: Option<PathBuf>,
    /// Refuse clients that show no certificate
    #[arg(
        long,
        env = "WARRENMQ_TLS_REQUIRE_CLIENT_CERTIFICATE",
        value_name = "BOOL",
        help_heading = "TLS"
    )]
    #[arg(num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    pub tls_require_client_certificate: Option<bool>,
}

impl ServeFlags {
    pub(super) fn apply_to(&self, config: &mut Config) {
        set(&mut config.data_dir, &self.data_dir);
        set_list(&mut config.listen, &self.listen);
        set_list(&mut config.http_listen, &self.http_listen);
        set(&mut config.shards, &self.shards);
        set(&mut config.definitions, &self.definitions);
        set(&mut config.public_metrics, &self.public_metrics);
        set(&mut config.log.level, &self.log_level);
        set(&mut config.log.format, &self.log_format);
        set(&mut config.memory_limit, &self.memory_limit);
        set(&mut config.disk_free_limit, &self.disk_free_limit);
        set(&mut config.limits.message_size, &self.max_message_size);
        set(&mut config.limits.connections, &self.max_connections);
        set(&mut config.limits.queues, &self.max_queues);
        set(&mut config.limits.exchanges, &self.max_exchanges);
        set(&mut config.limits.bindings, &self.max_bindings);

        let mut tls = config.tls.take().unwrap_or_default();
        set_list(&mut tls.listen, &self.tls_listen);
        set_list(&mut tls.http_listen, &self.tls_http_listen);
        set(&mut tls.certificate, &self.tls_certificate);
        set(&mut tls.key, &self.tls_key);
        set(&mut tls.client_ca, &self.tls_client_ca);
        set(&mut tls.require_client_certificate, &self.tls_require_client_certificate);
        config.tls = (tls != TlsConfig::default()).then_some(tls);
    }
}

fn set<Flag: Clone + Into<Setting>, Setting>(setting: &mut Setting, flag: &Option<Flag>) {
    if let Some(value) = flag {
        *setting = value.clone().into();
    }
}

fn set_list(setting: &mut Vec<SocketAddr>, flag: &[SocketAddr]) {
    if !flag.is_empty() {
        *setting = flag.to_vec();
    }
}

fn parse_shards(text: &str) -> Result<usize, String> {
    checks::shards(text.parse::<usize>().map_err(|error| error.to_string())?)
}

fn parse_message_size(text: &str) -> Result<ByteSize, String> {
    checks::message_size(text.parse()?)
}

fn parse_memory_limit(text: &str) -> Result<ByteSize, String> {
    checks::memory_limit(text.parse()?)
}
