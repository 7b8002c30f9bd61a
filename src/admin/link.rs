//! An AMQP connection within the process, with one channel, on which a request acts as its user.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use super::caller::Caller;
use super::error::{Refusal, Result};
use crate::base::limits::FRAME_MAX_BYTES;
use crate::wire::method::*;
use crate::wire::{ContentHeader, Frame, Method, PROTOCOL_HEADER, write_content};

const CHANNEL: u16 = 1;
const ANSWER_TIME: Duration = Duration::from_secs(60);

pub struct Link<'a> {
    socket: BufReader<UnixStream>,
    /// Sent before the next read.
    output: Vec<u8>,
    frame: Vec<u8>,
    _seat: SemaphorePermit<'a>,
}

pub struct Content {
    pub properties: Vec<u8>,
    /// No more than was asked for.
    pub body: Vec<u8>,
    pub body_bytes: u64,
}

impl<'a> Link<'a> {
    /// To the vhost of the path.
    pub async fn open(caller: &'a Caller) -> Result<Self> {
        let seat = patiently(async { Ok(caller.node.links.acquire().await) }).await?;
        let connect = async {
            let socket = caller.node.broker.connect(&caller.user.name, caller.peer)?;
            socket.set_nonblocking(true)?;
            UnixStream::from_std(socket)
        };
        let mut link = Self {
            socket: BufReader::new(patiently(connect).await?),
            output: PROTOCOL_HEADER.into(),
            frame: Vec::new(),
            _seat: seat.expect("the semaphore is never closed"),
        };
        let (out, vhost) = (&mut link.output, caller.named("vhost"));
        ConnectionStartOk { mechanism: "EXTERNAL", ..Default::default() }.encode(0, out);
        ConnectionTuneOk::default().encode(0, out);
        ConnectionOpen { virtual_host: &vhost, ..Default::default() }.encode(0, out);
        link.send(ChannelOpen::default());
        while !matches!(link.receive().await?, Method::ChannelOpenOk(_)) {}
        Ok(link)
    }

    /// A link for one request and its answer.
    pub async fn once(caller: &'a Caller, method: impl Encode) -> Result<()> {
        let mut link = Self::open(caller).await?;
        link.send(method);
        link.receive().await?;
        link.close().await
    }

    pub fn send(&mut self, method: impl Encode) {
        method.encode(CHANNEL, &mut self.output);
    }

    pub fn send_content(&mut self, properties: &[u8], body: &[u8]) {
        write_content(&mut self.output, CHANNEL, properties, body, FRAME_MAX_BYTES);
    }

    /// A close is the broker's refusal.
    pub async fn receive(&mut self) -> Result<Method<'_>> {
        match Method::decode(self.read_frame().await?)? {
            Method::ChannelClose(ChannelClose { reply_code, reply_text, .. })
            | Method::ConnectionClose(ConnectionClose { reply_code, reply_text, .. }) => {
                let text = String::from_utf8_lossy(reply_text);
                let reason = text.split_once(" - ").map_or(&*text, |(_, reason)| reason);
                Err(Refusal::of_reply(reply_code, reason))
            }
            method => Ok(method),
        }
    }

    pub async fn receive_content(&mut self, kept_bytes: usize) -> Result<Content> {
        let ContentHeader { body_bytes, properties } =
            ContentHeader::decode(self.read_frame().await?)?;
        let mut content = Content { properties: properties.into(), body: Vec::new(), body_bytes };
        let mut read_bytes = 0;
        while read_bytes < body_bytes {
            let part = self.read_frame().await?;
            read_bytes += part.len() as u64;
            content.body.extend(&part[..part.len().min(kept_bytes - content.body.len())]);
        }
        Ok(content)
    }

    /// Returns once all that was sent has taken effect.
    pub async fn close(mut self) -> Result<()> {
        ConnectionClose { reply_code: 200, ..Default::default() }.encode(0, &mut self.output);
        while !matches!(self.receive().await?, Method::ConnectionCloseOk(_)) {}
        Ok(())
    }

    async fn read_frame(&mut self) -> Result<&[u8]> {
        let Self { socket, output, frame, .. } = self;
        patiently(async {
            // If the broker has hung up, the read finds the close that says why.
            let _ = socket.write_all(&std::mem::take(output)).await;
            frame.clear();
            while let missing @ 1.. = Frame::missing_bytes(frame) {
                let start = frame.len();
                frame.resize(start + missing, 0);
                socket.read_exact(&mut frame[start..]).await?;
            }
            Ok(())
        })
        .await?;
        Ok(Frame::parse(&self.frame, usize::MAX)?.expect("it has all arrived").payload)
    }
}

async fn patiently<T>(work: impl Future<Output = io::Result<T>>) -> Result<T> {
    let outcome = timeout(ANSWER_TIME, work).await.unwrap_or_else(|late| Err(late.into()));
    outcome.map_err(|error| Refusal::unavailable(format!("the broker did not answer: {error}")))
}
