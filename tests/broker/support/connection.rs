//! A blocking AMQP connection that sends exactly what it is told to.
//!
//! It reads only when asked for something, and keeps what came for other channels. It panics if
//! the broker breaks the framing rules or is silent for longer than [`PATIENCE`].

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::{Buf, BytesMut};
use warrenmq::wire::method::*;
use warrenmq::wire::{ContentHeader, FRAME_OVERHEAD, Frame, FrameKind, PROTOCOL_HEADER, Table};

use super::{Channel, Closed, Command, PATIENCE, table};

const FRAME_MAX_BYTES: u32 = 131_072;

#[derive(Clone, Debug)]
pub struct Login {
    pub user: String,
    pub password: String,
    pub vhost: String,
    /// PLAIN or AMQPLAIN.
    pub mechanism: &'static str,
    pub capabilities: Table,
    pub tune: ConnectionTuneOk,
}

impl Login {
    pub fn new(user: &str, password: &str, vhost: &str) -> Self {
        Self {
            user: user.to_owned(),
            password: password.to_owned(),
            vhost: vhost.to_owned(),
            mechanism: "PLAIN",
            capabilities: table! {
                "authentication_failure_close" => true,
                "connection.blocked" => true,
                "consumer_cancel_notify" => true,
            },
            tune: ConnectionTuneOk { channel_max: 2047, frame_max: FRAME_MAX_BYTES, heartbeat: 0 },
        }
    }

    fn response(&self) -> Vec<u8> {
        match self.mechanism {
            "AMQPLAIN" => table! { "LOGIN" => &*self.user, "PASSWORD" => &*self.password }.to_raw(),
            _ => format!("\0{}\0{}", self.user, self.password).into_bytes(),
        }
    }
}

impl Default for Login {
    fn default() -> Self {
        Self::new("guest", "guest", "/")
    }
}

/// A handle; the socket closes with the last one, channels' included.
#[derive(Clone, Debug)]
pub struct Connection(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    socket: TcpStream,
    unparsed: BytesMut,
    unclaimed: VecDeque<Command>,
    frame_max: usize,
    last_channel: u16,
}

impl Connection {
    /// A socket on which nothing has been said.
    pub fn dial(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(Arc::new(Mutex::new(State {
            socket,
            unparsed: BytesMut::new(),
            unclaimed: VecDeque::new(),
            frame_max: FRAME_MAX_BYTES as usize,
            last_channel: 0,
        })))
    }

    pub fn open(address: SocketAddr, login: &Login) -> Result<Self, Closed> {
        let connection = Self::dial(address);
        connection.greet();
        connection.authenticate(login)?;
        connection.send(0, login.tune.clone());
        if login.tune.frame_max != 0 {
            connection.state().frame_max = login.tune.frame_max as usize;
        }
        connection.call(0, ConnectionOpen { virtual_host: &login.vhost, ..Default::default() })?;
        Ok(connection)
    }

    /// Sends the protocol header and gives the `connection.start`.
    pub fn greet(&self) -> Command {
        self.send_bytes(&PROTOCOL_HEADER);
        self.receive(0, |_| true).unwrap()
    }

    /// Answers `connection.start` and gives the `connection.tune`.
    pub fn authenticate(&self, login: &Login) -> Result<Command, Closed> {
        let start_ok = ConnectionStartOk {
            client_properties: table! { "capabilities" => login.capabilities.clone() },
            mechanism: login.mechanism,
            response: LongString(&login.response()),
            locale: "en_US",
        };
        self.call(0, start_ok)
    }

    /// Opens the next channel number.
    pub fn channel(&self) -> Channel {
        self.state().last_channel += 1;
        let number = self.state().last_channel;
        Channel::open(self, number).unwrap()
    }

    pub fn frame_max(&self) -> usize {
        self.state().frame_max
    }

    pub fn socket(&self) -> TcpStream {
        self.state().socket.try_clone().unwrap()
    }

    /// A broker that has hung up shows at the next read, behind the close that says why.
    pub fn send_bytes(&self, bytes: &[u8]) {
        let written = self.state().socket.write_all(bytes);
        if let Err(error) = written {
            assert_ne!(error.kind(), ErrorKind::WouldBlock, "the broker has stopped reading");
        }
    }

    pub fn send(&self, channel: u16, method: impl Encode) {
        let mut bytes = Vec::new();
        method.encode(channel, &mut bytes);
        self.send_bytes(&bytes);
    }

    pub fn call(&self, channel: u16, method: impl Encode) -> Result<Command, Closed> {
        self.send(channel, method);
        self.receive(channel, |command| !command.is_event())
    }

    /// The first wanted command on `channel`. A close of it or of the connection is acknowledged.
    pub fn receive(
        &self,
        channel: u16,
        wanted: impl Fn(&Command) -> bool,
    ) -> Result<Command, Closed> {
        let command = self.state().claim(|command| match command.as_closed() {
            Some(closed) => closed.whole_connection || command.channel == channel,
            None => command.channel == channel && wanted(command),
        });
        let Some(closed) = command.as_closed() else { return Ok(command) };
        if closed.whole_connection {
            self.send(0, ConnectionCloseOk {});
        } else {
            self.send(channel, ChannelCloseOk {});
        }
        Err(closed)
    }

    /// Takes what has been read for `channel` and not yet asked for.
    pub fn unclaimed(&self, channel: u16) -> Vec<Command> {
        let unclaimed = &mut self.state().unclaimed;
        let (taken, left) = unclaimed.drain(..).partition(|command| command.channel == channel);
        *unclaimed = left;
        taken.into()
    }

    /// The next frame's kind and payload, or `None` if the broker has hung up.
    pub fn read_frame(&self) -> Option<(FrameKind, Vec<u8>)> {
        self.state().read_frame().map(|(kind, _, payload)| (kind, payload))
    }

    /// Waits for the broker to close the connection.
    pub fn closed(&self) -> Closed {
        self.receive(0, |_| false).unwrap_err()
    }

    pub fn close(&self) {
        let reply = self.call(0, ConnectionClose { reply_code: 200, ..Default::default() });
        assert_eq!(reply.unwrap().method().name(), "connection.close-ok");
    }

    /// Hangs up without a word.
    pub fn cut(&self) {
        self.state().socket.shutdown(Shutdown::Both).unwrap();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl State {
    fn claim(&mut self, wanted: impl Fn(&Command) -> bool) -> Command {
        if let Some(position) = self.unclaimed.iter().position(&wanted) {
            return self.unclaimed.remove(position).unwrap();
        }
        loop {
            let command = self.read_command();
            if wanted(&command) {
                return command;
            }
            self.unclaimed.push_back(command);
        }
    }

    fn read_command(&mut self) -> Command {
        let (channel, payload) = self.read_payload(FrameKind::Method);
        let mut command = Command { channel, payload, ..Default::default() };
        if command.has_content() {
            let header = self.read_content(FrameKind::Header, channel);
            let header = ContentHeader::decode(&header).unwrap();
            command.properties = header.properties.to_vec();
            while (command.body.len() as u64) < header.body_bytes {
                command.body.extend(self.read_content(FrameKind::Body, channel));
            }
        }
        command
    }

    fn read_content(&mut self, kind: FrameKind, expected_channel: u16) -> Vec<u8> {
        let (channel, payload) = self.read_payload(kind);
        assert_eq!(channel, expected_channel, "a content frame is on another channel");
        payload
    }

    fn read_payload(&mut self, expected: FrameKind) -> (u16, Vec<u8>) {
        loop {
            let (kind, channel, payload) = self.read_frame().expect("the broker hung up");
            if kind != FrameKind::Heartbeat {
                assert_eq!(kind, expected, "a frame is out of place on channel {channel}");
                return (channel, payload);
            }
        }
    }

    fn read_frame(&mut self) -> Option<(FrameKind, u16, Vec<u8>)> {
        loop {
            let parsed = Frame::parse(&self.unparsed, self.frame_max - FRAME_OVERHEAD).unwrap();
            if let Some(Frame { kind, channel, payload }) = parsed {
                let payload = payload.to_vec();
                self.unparsed.advance(payload.len() + FRAME_OVERHEAD);
                return Some((kind, channel, payload));
            }
            let mut chunk = [0; 16 * 1024];
            match self.socket.read(&mut chunk) {
                Ok(0) => return None,
                Ok(count) => self.unparsed.extend_from_slice(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return None,
                Err(error) => panic!("nothing came ({error}); unclaimed: {:#?}", self.unclaimed),
            }
        }
    }
}
