//! The running broker, as other threads see it: they ask by mail, and never touch a shard's state.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::thread::CpuSet;

use super::connections::Arrival;
use super::control_thread::ControlErrand;
use super::mesh::Mesh;
use super::reactor::Errand;
use super::tls::{Certificates, Tls};
use super::{Clock, Verifier};
use crate::base::ShardId;
use crate::control::ReplyTo;
use crate::session::Peer;
use crate::shard::Shard;
use crate::topology::{Command, Topology};
use crate::wire;

pub struct Listener {
    pub socket: TcpListener,
    pub certificates: Option<Arc<Certificates>>,
}

/// Totals since the broker started.
#[derive(Clone, Copy, Debug, Default)]
pub struct ShardLoad {
    pub cpu: usize,
    /// Time spent working, without spinning and sleeping.
    pub busy: Duration,
    /// Sent to other shards and to control.
    pub ring_batches: u64,
    pub ring_bytes: u64,
}

pub struct Broker {
    pub clock: Clock,
    pub verifier: Arc<Verifier>,
    pub(super) mesh: Arc<Mesh>,
    pub(super) listeners: Vec<Listener>,
    /// How many each shard has.
    pub(super) sockets: Vec<AtomicUsize>,
    /// Past this, a socket is closed unserved, so that the log never runs out of descriptors.
    pub(super) most_sockets: usize,
    pub(super) cpus: CpuSet,
    pub(super) spins: bool,
}

impl Broker {
    pub fn shards(&self) -> usize {
        self.mesh.shards()
    }

    /// `reply` runs once the change is durable, and every shard has applied it.
    pub fn execute(&self, command: Command, reply: impl FnOnce(wire::Result<()>) + Send + 'static) {
        let reply_to = Some(ReplyTo::Callback(Box::new(reply)));
        self.mesh.send_control_errand(ControlErrand::Call(Box::new(|control| {
            control.execute(command, reply_to)
        })));
    }

    /// Runs on the control thread, where declares wait meanwhile: copy out, and work elsewhere.
    pub fn with_topology(&self, read: impl FnOnce(&Topology) + Send + 'static) {
        self.mesh
            .send_control_errand(ControlErrand::Call(Box::new(|control| read(control.topology()))));
    }

    /// Runs between a shard's messages, so it must take no more than some microseconds.
    pub fn with_shard(
        &self,
        shard: ShardId,
        call: impl FnOnce(&mut Shard, ShardLoad) + Send + 'static,
    ) {
        self.mesh.send_errand(shard, Errand::Call(Box::new(call)));
    }

    /// An AMQP connection within the process, on which EXTERNAL logs in as `user`.
    pub fn connect(&self, user: &str, address: SocketAddr) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        let peer = Peer {
            address,
            local_address: address,
            tls: false,
            identity: Some(user.to_owned()),
            internal: true,
        };
        self.hand_over(Arrival { socket: ours.into(), peer, tls: None }, ShardId(0));
        Ok(theirs)
    }

    pub(super) fn admit(&self, socket: socket2::Socket, listener: usize, acceptor: ShardId) {
        if self.sockets.iter().map(|sockets| sockets.load(Relaxed)).sum::<usize>()
            >= self.most_sockets
        {
            return tracing::warn!(
                "a connection was dropped for lack of file descriptors: raise the limit on open files"
            );
        }
        match describe(socket, &self.listeners[listener]) {
            Ok(arrival) => self.hand_over(arrival, acceptor),
            Err(error) => tracing::debug!(%error, "a connection ended as it began"),
        }
    }

    /// The shard with the fewest sockets takes it. Among equals, the one that has it keeps it.
    fn hand_over(&self, arrival: Arrival, holder: ShardId) {
        let load = |shard: &ShardId| (self.sockets[shard.index()].load(Relaxed), *shard != holder);
        let shard = ShardId::all(self.shards()).min_by_key(load).expect("there is a shard");
        self.sockets[shard.index()].fetch_add(1, Relaxed);
        self.mesh.send_errand(shard, Errand::Adopt(Box::new(arrival)));
    }
}

fn describe(socket: socket2::Socket, listener: &Listener) -> io::Result<Arrival> {
    let tls =
        listener.certificates.as_deref().map(Tls::new).transpose().map_err(io::Error::other)?;
    let internet = |address: socket2::SockAddr| address.as_socket().expect("the listener is TCP");
    let (address, local_address) = (internet(socket.peer_addr()?), internet(socket.local_addr()?));
    Ok(Arrival {
        socket,
        peer: Peer { address, local_address, tls: tls.is_some(), identity: None, internal: false },
        tls,
    })
}
