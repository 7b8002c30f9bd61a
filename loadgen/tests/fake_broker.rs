//! A broker with one queue and one chosen flaw, on a loopback port.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use warrenmq::base::limits::FRAME_MAX_BYTES;
use warrenmq::wire::method::*;
use warrenmq::wire::{Encode, Frame, FrameKind, Method, write_content};

use crate::client::CHANNEL;

/// The flaw shows at the message with this number.
const VICTIM: u64 = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Flaw {
    None,
    Loses,
    Repeats,
    Swaps,
    Damages,
    Nacks,
    Returns,
    ConfirmsTwice,
    Closes,
    HangsUp,
    Blocks,
    LacksTransactions,
}

#[derive(Default)]
pub struct State {
    pub declared: Vec<String>,
    pub deleted: Vec<String>,
    consumer: Option<TcpStream>,
    /// Deliveries that wait for the consumer.
    ready: Vec<u8>,
    held_back: Option<Vec<u8>>,
    published: u64,
}

pub fn start(flaw: Flaw) -> (SocketAddr, Arc<Mutex<State>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, state) = (listener.local_addr().unwrap(), Arc::<Mutex<State>>::default());
    let shared = state.clone();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let state = shared.clone();
            thread::spawn(move || serve(socket, flaw, &state));
        }
    });
    (address, state)
}

fn serve(mut socket: TcpStream, flaw: Flaw, state: &Mutex<State>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket.read_exact(&mut [0; 8])?;
    let mut out = Vec::new();
    ConnectionStart::default().encode(0, &mut out);
    socket.write_all(&out)?;
    loop {
        let mut bytes = Vec::new();
        while let missing @ 1.. = Frame::missing_bytes(&bytes) {
            let start = bytes.len();
            bytes.resize(start + missing, 0);
            socket.read_exact(&mut bytes[start..])?;
        }
        let frame = Frame::parse(&bytes, FRAME_MAX_BYTES).unwrap().unwrap();
        let mut state = state.lock().unwrap();
        out.clear();
        match frame.kind {
            FrameKind::Method => state.answer(frame, flaw, &socket, &mut out),
            FrameKind::Body if flaw == Flaw::HangsUp => return Ok(()),
            FrameKind::Body => state.publish(frame.payload.to_vec(), flaw, &mut out),
            _ => {}
        }
        socket.write_all(&out)?;
        if let State { consumer: Some(consumer), ready, .. } = &mut *state {
            // The consumer may be gone, which is no concern of this connection.
            consumer.write_all(&std::mem::take(ready)).ok();
        }
    }
}

impl State {
    fn answer(&mut self, frame: Frame, flaw: Flaw, socket: &TcpStream, out: &mut Vec<u8>) {
        let reply: &dyn Encode = match Method::decode(frame.payload).unwrap() {
            Method::ConnectionStartOk(_) => &ConnectionTune::default(),
            Method::ConnectionOpen(_) => &ConnectionOpenOk::default(),
            Method::ConnectionClose(_) => &ConnectionCloseOk {},
            Method::ChannelOpen(_) => &ChannelOpenOk::default(),
            Method::ConfirmSelect(_) => &ConfirmSelectOk {},
            Method::TxSelect(_) if flaw == Flaw::LacksTransactions => {
                &ChannelClose { reply_code: 540, reply_text: b"no tx", ..Default::default() }
            }
            Method::QueueDeclare(declare) => {
                self.declared.push(declare.queue.to_owned());
                &QueueDeclareOk::default()
            }
            Method::QueueDelete(delete) => {
                self.deleted.push(delete.queue.to_owned());
                &QueueDeleteOk::default()
            }
            Method::BasicConsume(_) => {
                self.consumer = socket.try_clone().ok();
                &BasicConsumeOk::default()
            }
            _ => return,
        };
        reply.encode(frame.channel, out);
    }

    fn publish(&mut self, mut body: Vec<u8>, flaw: Flaw, out: &mut Vec<u8>) {
        self.published += 1;
        let ack = BasicAck { delivery_tag: self.published, multiple: false };
        match if self.published == VICTIM { flaw } else { Flaw::None } {
            Flaw::Loses => {}
            Flaw::Repeats => (0..2).for_each(|_| self.deliver(&body)),
            Flaw::Swaps => self.held_back = Some(body),
            Flaw::Damages => {
                body[100] ^= 1;
                self.deliver(&body);
            }
            Flaw::Nacks => {
                return BasicNack { delivery_tag: VICTIM, ..Default::default() }
                    .encode(CHANNEL, out);
            }
            Flaw::Returns => {
                BasicReturn::default().encode(CHANNEL, out);
                write_content(out, CHANNEL, &[0, 0], &body, FRAME_MAX_BYTES);
            }
            Flaw::ConfirmsTwice => ack.encode(CHANNEL, out),
            Flaw::Closes => {
                let reply_text = b"going\x1b[2J down";
                ConnectionClose { reply_code: 320, reply_text, ..Default::default() }
                    .encode(0, out);
            }
            Flaw::Blocks => return ConnectionBlocked { reason: "low on disk" }.encode(0, out),
            _ => {
                let late = self.held_back.take();
                [Some(body), late].iter().flatten().for_each(|body| self.deliver(body));
            }
        }
        ack.encode(CHANNEL, out);
    }

    fn deliver(&mut self, body: &[u8]) {
        BasicDeliver::default().encode(CHANNEL, &mut self.ready);
        write_content(&mut self.ready, CHANNEL, &[0, 0], body, FRAME_MAX_BYTES);
    }
}
