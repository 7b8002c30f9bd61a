//! TLS with rustls: the server's certificate, which can be replaced while it runs, and the
//! encryption of one AMQP connection.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::{Arc, RwLock};

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection};

use crate::base::ConnectionKey;
use crate::config::TlsConfig;
use crate::session::Output;
use crate::shard::Shard;

pub struct Certificates {
    files: TlsConfig,
    current: RwLock<Loaded>,
}

struct Loaded {
    config: Arc<ServerConfig>,
    /// The earliest in the chain.
    expiry_unix_seconds: i64,
}

impl Certificates {
    pub fn load(files: TlsConfig) -> Result<Self> {
        Ok(Self { current: RwLock::new(read(&files)?), files })
    }

    /// New connections use the files as they are now. After an error the old ones still serve.
    pub fn reload(&self) -> Result<()> {
        *self.current.write().expect("a panic ends the process") = read(&self.files)?;
        Ok(())
    }

    pub fn current(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.current.read().expect("a panic ends the process").config)
    }

    pub fn expiry_unix_seconds(&self) -> i64 {
        self.current.read().expect("a panic ends the process").expiry_unix_seconds
    }
}

fn read(files: &TlsConfig) -> Result<Loaded> {
    let provider: Arc<CryptoProvider> = rustls::crypto::aws_lc_rs::default_provider().into();
    let clients = match &files.client_ca {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            read_certificates(path)?
                .into_iter()
                .try_for_each(|root| roots.add(root))
                .with_context(|| format!("cannot trust {}", path.display()))?;
            let clients =
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
            if files.require_client_certificate { clients } else { clients.allow_unauthenticated() }
                .build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let key = PrivateKeyDer::from_pem_slice(&read_pem(&files.key)?).with_context(|| {
        format!("{} holds no unencrypted private key in PEM", files.key.display())
    })?;
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients);
    let chain = read_certificates(&files.certificate)?;
    let parsed = chain.iter().filter_map(|it| x509_parser::parse_x509_certificate(it).ok());
    let expiry_unix_seconds =
        parsed.map(|(_, it)| it.validity().not_after.timestamp()).fold(i64::MAX, i64::min);
    let config = builder.with_single_cert(chain, key).with_context(|| {
        format!("cannot use {} with {}", files.certificate.display(), files.key.display())
    })?;
    Ok(Loaded { config: config.into(), expiry_unix_seconds })
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&read_pem(path)?)
        .collect::<Result<_, _>>()
        .with_context(|| format!("{} is not PEM", path.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no certificate in PEM", path.display());
    Ok(certificates)
}

pub struct Tls {
    session: ServerConnection,
    /// The peer has said goodbye, or broken the protocol.
    pub(super) has_ended: bool,
}

impl Tls {
    pub(super) fn new(certificates: &Certificates) -> Result<Box<Self>, rustls::Error> {
        let mut session = ServerConnection::new(certificates.current())?;
        // Consumers' windows bound the output already.
        session.set_buffer_limit(None);
        Ok(Box::new(Self { session, has_ended: false }))
    }

    pub(super) fn decrypt(&mut self, key: ConnectionKey, mut bytes: &[u8], shard: &mut Shard) {
        while !bytes.is_empty() && !self.has_ended {
            let was_handshaking = self.session.is_handshaking();
            let state = self
                .session
                .read_tls(&mut bytes)
                .and_then(|_| self.session.process_new_packets().map_err(std::io::Error::other));
            self.has_ended = state.map_or_else(
                |error| {
                    tracing::warn!(peer = %shard.sessions.peer_mut(key).address, %error, "TLS failed");
                    true
                },
                |state| state.peer_has_closed(),
            );
            if was_handshaking && !self.session.is_handshaking() {
                shard.sessions.peer_mut(key).identity = self.common_name();
            }
            let mut reader = self.session.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                let length = plain.len();
                shard.handle_input(key, plain);
                reader.consume(length);
            }
        }
    }

    fn common_name(&self) -> Option<String> {
        let (_, certificate) =
            x509_parser::parse_x509_certificate(self.session.peer_certificates()?.first()?).ok()?;
        Some(certificate.subject().iter_common_name().next()?.as_str().ok()?.to_owned())
    }

    /// Returns all there is to send, of the handshake too.
    pub(super) fn encrypt(&mut self, plain: Option<&Output>, is_last: bool) -> Option<Output> {
        for slice in plain.into_iter().flat_map(Output::slices) {
            self.session.writer().write_all(slice).expect("the buffer has no limit");
        }
        if is_last {
            self.session.send_close_notify();
        }
        let mut records =
            Vec::with_capacity(plain.map_or(0, |plain| plain.len() + plain.len() / 64 + 64));
        while self.session.wants_write() {
            self.session.write_tls(&mut records).expect("a Vec takes any write");
        }
        (!records.is_empty()).then(|| records.into())
    }
}
