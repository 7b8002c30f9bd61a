//! Where a broker is and how to log in. No error or label made here holds the password.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use url::Url;

use super::printable;

pub struct Broker {
    pub label: String,
    /// The URI without its credentials.
    pub address: String,
    /// How long the broker may take to answer, or to make progress.
    pub timeout: Duration,
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) tls: Option<Arc<ClientConfig>>,
    pub(super) virtual_host: String,
    pub(super) user: String,
    pub(super) password: String,
}

impl Broker {
    /// Reads `[LABEL=]URI`.
    pub fn parse(text: &str, tls: &Arc<ClientConfig>, timeout: Duration) -> Result<Self> {
        let (label, uri) = match text.split_once('=') {
            Some((label, uri)) if !label.contains("://") => (Some(label), uri),
            _ => (None, text),
        };
        ensure!(uri.contains("://"), "it must start with amqp:// or amqps://");
        let uri = Url::parse(uri)?;
        let (tls, default_port) = match uri.scheme() {
            "amqp" => (None, 5672),
            "amqps" => (Some(tls.clone()), 5671),
            _ => bail!("it must start with amqp:// or amqps://"),
        };
        // Otherwise part of a password could be taken for the host or the path, and be shown.
        ensure!(
            uri.query().is_none() && uri.fragment().is_none() && !uri.path().contains('@'),
            "it takes no query, and the characters / ? # @ in its parts must be percent-encoded"
        );
        let host = uri.host_str().context("it has no host")?;
        let port = uri.port().unwrap_or(default_port);
        let place = format!("{host}:{port}{}", uri.path().trim_end_matches('/'));
        Ok(Self {
            label: printable(label.filter(|label| !label.is_empty()).unwrap_or(&place).as_bytes()),
            address: format!("{}://{place}", uri.scheme()),
            timeout,
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            tls,
            virtual_host: decode_or(uri.path().strip_prefix('/').unwrap_or_default(), "/")?,
            user: decode_or(uri.username(), "guest")?,
            password: decode_or(uri.password().unwrap_or_default(), "guest")?,
        })
    }
}

fn decode_or(part: &str, default: &str) -> Result<String> {
    let text = percent_decode_str(if part.is_empty() { default } else { part });
    Ok(text.decode_utf8().context("a percent-encoded part is not UTF-8")?.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::tls_settings;

    fn parse(text: &str) -> Result<Broker> {
        Broker::parse(text, &tls_settings(None)?, Duration::from_secs(1))
    }

    #[test]
    fn reads_every_part() {
        let broker = parse("mine=amqps://us%65r:p=%2F@[::1]/a%2Fb").unwrap();
        assert_eq!([broker.label, broker.address], ["mine", "amqps://[::1]:5671/a%2Fb"]);
        assert_eq!([broker.user, broker.password], ["user", "p=/"]);
        assert_eq!([broker.host, broker.virtual_host], ["::1", "a/b"]);
        assert!(broker.tls.is_some());
    }

    #[test]
    fn fills_in_what_is_left_out() {
        let broker = parse("AMQP://localhost/").unwrap();
        assert_eq!([broker.label, broker.virtual_host], ["localhost:5672", "/"]);
        assert_eq!([broker.user, broker.password], ["guest", "guest"]);
    }

    #[test]
    fn refuses_bad_uris_without_quoting_them() {
        for uri in [
            "user:secret@localhost",
            "http://user:secret@localhost",
            "amqp://user:12/secret@localhost",
            "amqp://user:12#secret@localhost",
            "amqp://user:secret@localhost:port",
        ] {
            let error = parse(uri).err().expect(uri);
            assert!(!format!("{error:#}").contains("secret"), "{error:#}");
        }
    }
}
