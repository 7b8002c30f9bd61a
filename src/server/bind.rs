//! Opening the listening sockets.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};

use crate::config::Config;
use crate::runtime::Listener;
use crate::runtime::tls::Certificates;

/// For AMQP, and for HTTP.
pub fn all(
    config: &Config,
    certificates: Option<&Arc<Certificates>>,
) -> Result<(Vec<Listener>, Vec<Listener>)> {
    let tls = config.tls.clone().unwrap_or_default();
    let family = |protocol: &str, plain: &[SocketAddr], secure: &[SocketAddr]| {
        let plain = plain.iter().map(|address| listen(protocol, *address, None));
        plain
            .chain(
                secure
                    .iter()
                    .map(|address| listen(&format!("{protocol}s"), *address, certificates)),
            )
            .collect::<Result<Vec<_>>>()
    };
    Ok((
        family("amqp", &config.listen, &tls.listen)?,
        family("http", &config.http_listen, &tls.http_listen)?,
    ))
}

fn listen(
    protocol: &str,
    address: SocketAddr,
    certificates: Option<&Arc<Certificates>>,
) -> Result<Listener> {
    let socket = bind_patiently(address).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => io::Error::other(
            "the address is already in use: stop what listens there, or choose another",
        ),
        _ => error,
    });
    let socket = socket.with_context(|| format!("cannot listen for {protocol} on {address}"))?;
    tracing::info!(protocol, address = %socket.local_addr()?, "listening");
    Ok(Listener { socket, certificates: certificates.cloned() })
}

/// The kernel takes a killed broker's io_uring apart, and frees its port, just after its exit.
fn bind_patiently(address: SocketAddr) -> io::Result<TcpListener> {
    for _ in 0..200 {
        match bind(address) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                std::thread::sleep(Duration::from_millis(5))
            }
            result => return result,
        }
    }
    bind(address)
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    // Accepted sockets inherit these. Keepalive finds peers that vanish without heartbeats.
    socket.set_tcp_nodelay(true)?;
    socket.set_keepalive(true)?;
    if address.ip().is_loopback() {
        // Nothing is congested there, yet a default such as BBR would set a timer to pace each
        // write. Linux lets any process choose Reno, unless told not to; then the default stays.
        let _ = socket.set_tcp_congestion(b"reno");
    }
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    // The kernel lowers it to net.core.somaxconn.
    socket.listen(i32::MAX)?;
    Ok(socket.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_accepted_on_loopback_are_not_paced() {
        let listener = bind(([127, 0, 0, 1], 0).into()).unwrap();
        let _client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let accepted = Socket::from(listener.accept().unwrap().0);
        assert!(accepted.tcp_congestion().unwrap().starts_with(b"reno"));
    }
}
