//! A non-blocking byte stream to a broker, with or without TLS.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::ToSocketAddrs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use mio::net::TcpStream;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::Broker;

/// By itself rustls takes 4 KiB from the socket at a time.
const TLS_READ_BYTES: usize = 64 << 10;

/// Trusts the certificates in the file `authorities`, or else the public authorities.
pub fn tls_settings(authorities: Option<&Path>) -> Result<Arc<ClientConfig>> {
    let roots = match authorities {
        Some(path) => read_roots(path).with_context(|| format!("--ca {}", path.display()))?,
        None => webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect(),
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

fn read_roots(path: &Path) -> Result<RootCertStore> {
    let text = std::fs::read(path)?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(text) {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "the file holds no PEM certificate");
    Ok(roots)
}

pub struct Transport {
    /// The buffer is empty without TLS.
    socket: BufReader<TcpStream>,
    tls: Option<Box<ClientConnection>>,
}

impl Transport {
    pub fn connect(broker: &Broker) -> Result<Self> {
        let mut attempt = Err(ErrorKind::AddrNotAvailable.into());
        for address in (broker.host.as_str(), broker.port).to_socket_addrs()? {
            attempt =
                attempt.or_else(|_| std::net::TcpStream::connect_timeout(&address, broker.timeout));
        }
        let socket = attempt?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let (tls, buffer_bytes) = match &broker.tls {
            Some(settings) => {
                let tls = ClientConnection::new(settings.clone(), broker.host.clone().try_into()?)?;
                (Some(Box::new(tls)), TLS_READ_BYTES)
            }
            None => (None, 0),
        };
        Ok(Self {
            socket: BufReader::with_capacity(buffer_bytes, TcpStream::from_std(socket)),
            tls,
        })
    }

    pub fn socket(&mut self) -> &mut TcpStream {
        self.socket.get_mut()
    }

    /// Fills less than `buffer` only if nothing more has arrived. The stream's end is an error.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return arrived(self.socket.get_mut().read(buffer)) };
        let mut filled = 0;
        while filled < buffer.len() {
            let step = arrived(tls.reader().read(&mut buffer[filled..])).and_then(|count| {
                filled += count;
                if count > 0 { Ok(count) } else { arrived(tls.read_tls(&mut self.socket)) }
            });
            match step {
                Ok(0) => break,
                Ok(_) => _ = tls.process_new_packets().map_err(io::Error::other)?,
                // What came before the end may say why, and the next read meets the end again.
                Err(_) if filled > 0 => break,
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    /// Takes as much of `bytes` as the socket has room for.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let socket = self.socket.get_mut();
        let Some(tls) = &mut self.tls else { return or_zero(socket.write(bytes)) };
        let mut taken = 0;
        loop {
            taken += tls.writer().write(&bytes[taken..])?;
            if !tls.wants_write() || or_zero(tls.write_tls(socket))? == 0 {
                return Ok(taken);
            }
        }
    }

    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }
}

fn arrived(read: io::Result<usize>) -> io::Result<usize> {
    match read {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        other => or_zero(other),
    }
}

fn or_zero(transfer: io::Result<usize>) -> io::Result<usize> {
    match transfer {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        other => other,
    }
}
