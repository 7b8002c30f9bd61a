//! A shard's sockets: each has at most one read and one write under way.
//!
//! So a flooding client gets one buffer a turn, like any other, and a client that does not read
//! leaves its next output with the session, where back-pressure sees it.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::os::fd::AsFd;

use slotmap::SecondaryMap;

use super::tls::Tls;
use super::uring::{Appetite, Uring};
use crate::base::ConnectionKey;
use crate::session::{Output, Peer, Socket};
use crate::shard::Shard;

/// An accepted socket, on its way to the shard that will serve it.
pub struct Arrival {
    pub socket: socket2::Socket,
    pub peer: Peer,
    pub tls: Option<Box<Tls>>,
}

struct Connection {
    socket: socket2::Socket,
    tls: Option<Box<Tls>>,
    appetite: Appetite,
    is_receiving: bool,
    is_sending: bool,
    /// A send failed. What the peer sent before it went is still read.
    is_deaf: bool,
    /// The peer has sent all that it will.
    is_at_end: bool,
    /// The socket only waits for its operations to end.
    has_hung_up: bool,
}

#[derive(Default)]
pub struct Connections {
    connections: SecondaryMap<ConnectionKey, Connection>,
    /// Those with an operation that has just completed.
    touched: VecDeque<ConnectionKey>,
}

impl Connections {
    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    pub fn adopt(&mut self, Arrival { socket, peer, tls }: Arrival, shard: &mut Shard) {
        let (sessions, around) = shard.sessions();
        let key = sessions.handle_accept(peer, &around);
        let appetite = Appetite::default();
        self.connections.insert(
            key,
            Connection {
                socket,
                tls,
                appetite,
                is_receiving: false,
                is_sending: false,
                is_deaf: false,
                is_at_end: false,
                has_hung_up: false,
            },
        );
        self.touched.push_back(key);
    }

    pub fn handle_received(
        &mut self,
        key: ConnectionKey,
        bytes: &[u8],
        appetite: Appetite,
        shard: &mut Shard,
    ) {
        let connection = &mut self.connections[key];
        (connection.is_receiving, connection.appetite) = (false, appetite);
        self.touched.push_back(key);
        match &mut connection.tls {
            _ if connection.has_hung_up => {}
            _ if bytes.is_empty() => connection.is_at_end = true,
            Some(tls) => tls.decrypt(key, bytes, shard),
            None => shard.handle_input(key, bytes),
        }
    }

    pub fn handle_no_buffer(&mut self, key: ConnectionKey, appetite: Appetite) {
        let connection = &mut self.connections[key];
        (connection.is_receiving, connection.appetite) = (false, appetite);
        // First in line next time, or the same sockets would always go without.
        self.touched.push_front(key);
    }

    pub fn handle_sent(
        &mut self,
        key: ConnectionKey,
        output: Output,
        failed: bool,
        shard: &mut Shard,
    ) {
        let connection = &mut self.connections[key];
        connection.is_sending = false;
        connection.is_deaf |= failed;
        self.touched.push_back(key);
        shard.sessions.recycle(output);
    }

    /// Starts the reads and writes that are due, and returns how many sockets were closed.
    pub fn flush(&mut self, shard: &mut Shard, uring: &mut Uring) -> usize {
        let mut closed = 0;
        while let Some(key) = shard.sessions.poll_ready().or_else(|| self.touched.pop_front()) {
            let Some(connection) = self.connections.get_mut(key) else { continue };
            if !connection.has_hung_up && connection.drive(key, shard, uring) {
                connection.has_hung_up = true;
                if connection.is_receiving || connection.is_sending {
                    // It fails only if the peer has reset the connection, which ends them too.
                    let _ = connection.socket.shutdown(Shutdown::Both);
                }
            }
            if connection.has_hung_up && !connection.is_receiving && !connection.is_sending {
                self.connections.remove(key);
                let (sessions, mut around) = shard.sessions();
                sessions.handle_hangup(key, &mut around);
                closed += 1;
            }
        }
        closed
    }
}

impl Connection {
    /// Returns whether the connection is over.
    fn drive(&mut self, key: ConnectionKey, shard: &mut Shard, uring: &mut Uring) -> bool {
        let (sessions, mut around) = shard.sessions();
        let fate = if self.tls.as_ref().is_some_and(|tls| tls.has_ended) {
            Socket::Finish
        } else {
            sessions.socket(key)
        };
        if !self.is_sending {
            let mut output = sessions.take_output(key, &mut around);
            if let Some(tls) = &mut self.tls {
                let encrypted = tls.encrypt(output.as_ref(), fate != Socket::Open);
                output.into_iter().for_each(|plain| sessions.recycle(plain));
                output = encrypted;
            }
            if let Some(output) = output.filter(|_| !self.is_deaf) {
                uring.send(key, self.socket.as_fd(), output);
                self.is_sending = true;
                if fate == Socket::Abort {
                    // One try at a last word, without waiting for the peer to take it.
                    uring.submit();
                }
            }
        }
        let wants_input = sessions.wants_input(key);
        let is_over = match fate {
            Socket::Open => {
                self.is_at_end || self.is_deaf && !wants_input && sessions.is_blocked(key)
            }
            Socket::Finish => !self.is_sending || sessions.socket(key) == Socket::Abort,
            Socket::Abort | Socket::Gone => true,
        };
        if wants_input && !is_over && fate == Socket::Open && !self.is_receiving {
            uring.receive(key, self.socket.as_fd(), self.appetite);
            self.is_receiving = true;
        }
        is_over
    }
}
