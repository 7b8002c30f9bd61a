//! HTTP connections: accepting them within a budget, TLS, and ending those that dawdle.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::{HeaderValue, Request, Uri, header};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::base::limits::LOGIN_TIME;
use crate::runtime::Listener;
use crate::runtime::tls::Certificates;

/// For the head of the next request to arrive, and for the peer to take any of a reply.
const IDLE_TIME: Duration = Duration::from_secs(30);
const HEAD_BYTES: usize = 64 << 10;
/// After a failed accept, which is a lack of descriptors or memory.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Server(Vec<(TcpListener, Option<Arc<Certificates>>)>);

impl Server {
    pub fn new(listeners: Vec<Listener>) -> io::Result<Self> {
        let adopt = |Listener { socket, certificates }| {
            socket.set_nonblocking(true)?;
            SockRef::from(&socket).set_tcp_user_timeout(Some(IDLE_TIME))?;
            Ok((TcpListener::from_std(socket)?, certificates))
        };
        listeners.into_iter().map(adopt).collect::<io::Result<_>>().map(Self)
    }

    pub fn start(self, router: Router, most_connections: usize) {
        let seats = Arc::new(Seats { most: most_connections, taken: Mutex::default() });
        for (listener, certificates) in self.0 {
            tokio::spawn(accept(listener, certificates, router.clone(), Arc::clone(&seats)));
        }
    }
}

struct Seats {
    most: usize,
    taken: Mutex<Vec<IpAddr>>,
}

struct Seat(Arc<Seats>, IpAddr);

impl Seats {
    /// One address may take three quarters, so that it cannot shut out the others.
    fn take(self: &Arc<Self>, source: IpAddr) -> Option<Seat> {
        let mut taken = self.taken.lock().expect("a panic ends the process");
        let own = taken.iter().filter(|other| **other == source).count();
        (taken.len() < self.most && own < self.most - self.most / 4).then(|| {
            taken.push(source);
            Seat(Arc::clone(self), source)
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.0.taken.lock().expect("a panic ends the process");
        let position = taken.iter().position(|other| *other == self.1);
        taken.swap_remove(position.expect("the seat was taken"));
    }
}

async fn accept(
    listener: TcpListener,
    certificates: Option<Arc<Certificates>>,
    router: Router,
    seats: Arc<Seats>,
) {
    let mut was_full = false;
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let seat = seats.take(peer.ip());
        if !std::mem::replace(&mut was_full, seat.is_none()) && was_full {
            tracing::warn!(%peer, most = seats.most, "too many HTTP connections: closing new ones");
        }
        let Some(seat) = seat else { continue };
        let (certificates, router) = (certificates.clone(), router.clone());
        tokio::spawn(async move {
            if let Err(error) = greet(socket, peer, certificates, router).await {
                tracing::debug!(%peer, %error, "an HTTP connection failed");
            }
            drop(seat);
        });
    }
}

async fn greet(
    socket: TcpStream,
    peer: SocketAddr,
    certificates: Option<Arc<Certificates>>,
    router: Router,
) -> io::Result<()> {
    match certificates {
        Some(certificates) => {
            let handshake = TlsAcceptor::from(certificates.current()).accept(socket);
            converse(timeout(LOGIN_TIME, handshake).await??, peer, router).await
        }
        None => converse(socket, peer, router).await,
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    router: Router,
) -> io::Result<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        if let Some(uri) = tidy(request.uri()) {
            *request.uri_mut() = uri;
        }
        let has_body = !request.body().is_end_stream();
        let reply = router.call(request);
        async move {
            let Ok(mut response) = reply.await;
            // A refused body may be unread, which ends the connection. The client must be told.
            if has_body && !response.status().is_success() {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIME)
        .max_buf_size(HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(io::Error::other)
}

/// RabbitMQ ignores a trailing slash, and reads an empty segment as the default exchange.
fn tidy(uri: &Uri) -> Option<Uri> {
    let path = uri.path().strip_prefix("/api/")?;
    let mut path = path.strip_suffix('/').unwrap_or(path).to_owned();
    if path.starts_with("exchanges/") {
        path = path.replacen("//", "/amq.default/", 1);
    }
    format!("/api/{path}?{}", uri.query().unwrap_or_default()).parse().ok()
}
