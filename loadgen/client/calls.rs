//! Exchanges that wait for the broker's answer: the handshake, declarations, the close.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use warrenmq::base::VERSION;
use warrenmq::base::limits::{FRAME_MAX_BYTES, FRAME_MIN_BYTES};
use warrenmq::wire::method::{
    ChannelOpen, ChannelOpenOk, ConnectionCloseOk, ConnectionOpen, ConnectionOpenOk,
    ConnectionStart, ConnectionStartOk, ConnectionTune, ConnectionTuneOk, LongString,
};
use warrenmq::wire::{Encode, Frame, FrameKind, Method, MethodId, PROTOCOL_HEADER, Table, Value};

use super::connection::broken;
use super::{Broker, CHANNEL, Connection, check_notice, printable};

const REPLY_READ_BYTES: usize = 4096;

impl Connection {
    /// Logs in and opens [`CHANNEL`].
    pub fn open(broker: &Broker, heartbeat_seconds: u16) -> Result<Self> {
        let mut connection = Self::connect(broker)?;
        connection
            .shake_hands(broker, heartbeat_seconds)
            .with_context(|| format!("cannot log in to {}", broker.address))?;
        connection.call(&ChannelOpen::default(), ChannelOpenOk::ID)?;
        Ok(connection)
    }

    fn shake_hands(&mut self, broker: &Broker, heartbeat: u16) -> Result<()> {
        self.out.extend_from_slice(&PROTOCOL_HEADER);
        let server = ConnectionStart::decode(&self.expect(ConnectionStart::ID)?)?.server_properties;
        self.product = describe_product(&server);

        let response = format!("\0{}\0{}", broker.user, broker.password);
        let login = ConnectionStartOk {
            client_properties: client_properties(),
            mechanism: "PLAIN",
            response: LongString(response.as_bytes()),
            locale: "en_US",
        };
        login.encode(0, &mut self.out);
        let offer = ConnectionTune::decode(&self.expect(ConnectionTune::ID)?)?;
        if offer.frame_max != 0 {
            self.frame_max = (offer.frame_max as usize).clamp(FRAME_MIN_BYTES, FRAME_MAX_BYTES);
        }
        self.heartbeat = Duration::from_secs(heartbeat.into());
        let (channel_max, frame_max) = (offer.channel_max, self.frame_max as u32);
        ConnectionTuneOk { channel_max, frame_max, heartbeat }.encode(0, &mut self.out);
        ConnectionOpen { virtual_host: &broker.virtual_host, ..Default::default() }
            .encode(0, &mut self.out);
        self.expect(ConnectionOpenOk::ID).map(drop)
    }

    pub fn close(mut self) -> Result<()> {
        self.begin_close()?;
        self.expect(ConnectionCloseOk::ID).map(drop)
    }

    /// Sends `request` on the channel and returns the arguments of its `reply`.
    pub fn call(&mut self, request: &impl Encode, reply: MethodId) -> Result<Vec<u8>> {
        request.encode(CHANNEL, &mut self.out);
        self.expect(reply)
    }

    /// Sends what is in `out`, and returns the arguments of the next method, which must be `reply`.
    pub fn expect(&mut self, reply: MethodId) -> Result<Vec<u8>> {
        let deadline = Instant::now() + self.timeout;
        loop {
            let (kind, channel, payload) = self.next_frame(deadline)?;
            if kind == FrameKind::Method && MethodId::split(&payload)?.0 == reply {
                return Ok(MethodId::split(&payload)?.1.to_vec());
            }
            if channel == 0 {
                self.handle_connection_frame(Frame { kind, channel, payload: &payload })?;
                continue;
            }
            ensure!(kind == FrameKind::Method, "the broker sent content out of turn");
            let method = Method::decode(&payload)?;
            check_notice(&method)?;
            bail!("the broker sent {} out of turn", method.name());
        }
    }

    /// The body of the message whose method was just read.
    pub fn expect_small_body(&mut self) -> Result<Vec<u8>> {
        let deadline = Instant::now() + self.timeout;
        loop {
            if let (FrameKind::Body, _, body) = self.next_frame(deadline)? {
                return Ok(body);
            }
        }
    }

    fn next_frame(&mut self, deadline: Instant) -> Result<(FrameKind, u16, Vec<u8>)> {
        loop {
            let parsed = Frame::parse(&self.unread, FRAME_MAX_BYTES)
                .context("the answer is not AMQP 0-9-1; are the port and the scheme right?")?;
            if let Some(frame) = parsed {
                let owned = (frame.kind, frame.channel, frame.payload.to_vec());
                self.unread.drain(..frame.wire_bytes());
                return Ok(owned);
            }
            self.flush()?;
            let mut buffer = [0; REPLY_READ_BYTES];
            match self.transport.read(&mut buffer).map_err(broken)? {
                0 => self.wait_for_socket(deadline)?,
                count => self.unread.extend_from_slice(&buffer[..count]),
            }
        }
    }

    fn wait_for_socket(&mut self, deadline: Instant) -> Result<()> {
        let Some(patience) = deadline.checked_duration_since(Instant::now()) else {
            let timeout = humantime::format_duration(self.timeout);
            match self.blocked() {
                Some(reason) => bail!("the broker blocked publishing for {timeout}: {reason}"),
                None => bail!("the broker did not answer within {timeout}"),
            }
        };
        // Reading may have advanced a TLS handshake, which then has something to send.
        self.flush()?;
        let mut interest = PollFlags::IN;
        interest.set(PollFlags::OUT, self.has_unsent());
        match poll(&mut [PollFd::new(self.socket(), interest)], Some(&patience.try_into()?)) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

fn client_properties() -> Table {
    let capabilities = [
        "authentication_failure_close",
        "basic.nack",
        "connection.blocked",
        "consumer_cancel_notify",
    ];
    Table::from([
        ("product", "warrenmq-loadgen".into()),
        ("version", VERSION.into()),
        ("capabilities", Table::from(capabilities.map(|name| (name, true.into()))).into()),
    ])
}

fn describe_product(server: &Table) -> String {
    let text = |key| server.get(key).and_then(Value::as_str);
    // WarrenMQ's `version` is that of the RabbitMQ it is compatible with.
    let version = text("warrenmq_version").or(text("version")).unwrap_or_default();
    printable(format!("{} {version}", text("product").unwrap_or("unnamed")).trim().as_bytes())
}
