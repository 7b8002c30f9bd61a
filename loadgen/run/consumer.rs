//! One consuming channel: it checks each message, rejects it, or sends it back as a reply.

use anyhow::{Context, Result};
use warrenmq::wire::method::{
    BasicAck, BasicConsume, BasicDeliver, BasicGet, BasicPublish, BasicQos, BasicReject,
    ChannelClose, ChannelOpen,
};
use warrenmq::wire::{
    ContentHeader, Encode, Frame, FrameKind, Method, MethodId, Properties, write_content_header,
};

use super::Run;
use super::ledger::Ledger;
use super::names::number;
use super::shared::Count;
use crate::check::{Arrival, BodyReader, Order};
use crate::client::{CHANNEL, check_notice};
use crate::workload::{AckMode, DeadLetter};

#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    Check,
    CheckDeadLetters,
    Reject,
    Reply,
}

impl Duty {
    /// What is done for each queue, by `--consumers` connections apiece.
    pub fn all(run: &Run) -> &'static [Self] {
        match (run.workload.dead_letter, run.workload.reply) {
            (Some(DeadLetter::Rejected), _) => &[Self::Reject, Self::CheckDeadLetters],
            (Some(DeadLetter::Expired), _) => &[Self::CheckDeadLetters],
            (None, Some(_)) => &[Self::Reply],
            (None, None) => &[Self::Check],
        }
    }
}

pub struct Consumer<'a> {
    run: &'a Run<'a>,
    duty: Duty,
    inbox: usize,
    queue: String,
    ack_mode: AckMode,
    delivery_tag: u64,
    /// The last tag that an ack with `multiple` has yet to cover.
    unacked_tag: Option<u64>,
    left_until_resubscribing: u64,
    /// It has closed its channel, and ignores what was already on the way.
    is_closing: bool,
    body: BodyReader,
    order: Order,
}

impl<'a> Consumer<'a> {
    pub fn new(run: &'a Run<'a>, queue: usize, duty: Duty) -> Self {
        Self {
            run,
            duty,
            inbox: queue,
            queue: match duty {
                Duty::CheckDeadLetters => run.names.dead_letter_queue(&number(queue)),
                _ => run.names.queue(&number(queue)),
            },
            ack_mode: if duty == Duty::Reject { AckMode::Each } else { run.workload.ack_mode() },
            delivery_tag: 0,
            unacked_tag: None,
            left_until_resubscribing: 0,
            is_closing: false,
            body: BodyReader::default(),
            order: Order::default(),
        }
    }

    /// Whether its queue is one that publishers send to, where a standing backlog is.
    pub fn takes_from_backlog(&self) -> bool {
        self.duty != Duty::CheckDeadLetters
    }

    pub fn subscribe(&mut self, out: &mut Vec<u8>) {
        let workload = self.run.workload;
        self.left_until_resubscribing = workload.resubscribe.unwrap_or(u64::MAX);
        if workload.get {
            return self.get(out);
        }
        if workload.prefetch > 0 {
            BasicQos { prefetch_count: workload.prefetch, ..Default::default() }
                .encode(CHANNEL, out);
        }
        let (queue, no_ack) = (&self.queue, self.ack_mode == AckMode::Auto);
        BasicConsume { queue, consumer_tag: b"c", no_ack, ..Default::default() }
            .encode(CHANNEL, out);
    }

    fn get(&self, out: &mut Vec<u8>) {
        let no_ack = self.ack_mode == AckMode::Auto;
        BasicGet { ticket: 0, queue: &self.queue, no_ack }.encode(CHANNEL, out);
    }

    #[inline(always)]
    pub fn handle_frame(
        &mut self,
        frame: Frame,
        ledger: &mut Ledger,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if frame.kind == FrameKind::Method {
            match MethodId::split(frame.payload)? {
                (BasicDeliver::ID, fields) => {
                    self.delivery_tag = BasicDeliver::decode(fields)?.delivery_tag
                }
                _ => self.handle_rare_method(frame.payload, out)?,
            }
        } else if !self.is_closing {
            if self.duty == Duty::Reply {
                echo(frame, out)?;
            }
            if let Some(arrival) = self.body.read(frame, &self.run.bodies)? {
                self.handle_message(arrival, ledger, out);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn handle_rare_method(&mut self, payload: &[u8], out: &mut Vec<u8>) -> Result<()> {
        match Method::decode(payload)? {
            Method::BasicGetOk(reply) => self.delivery_tag = reply.delivery_tag,
            Method::BasicGetEmpty(_) => self.get(out),
            Method::ChannelCloseOk(_) => {
                self.is_closing = false;
                ChannelOpen::default().encode(CHANNEL, out);
                self.subscribe(out);
            }
            other => check_notice(&other)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn handle_message(&mut self, arrival: Arrival, ledger: &mut Ledger, out: &mut Vec<u8>) {
        ledger.tally[Count::Taken] += u64::from(self.takes_from_backlog());
        if matches!(self.duty, Duty::Check | Duty::CheckDeadLetters) {
            ledger.record_arrival(arrival, self.inbox, &mut self.order);
        }
        let delivery_tag = self.delivery_tag;
        match self.ack_mode {
            AckMode::Auto => {}
            AckMode::Each if self.duty == Duty::Reject => {
                BasicReject { delivery_tag, requeue: false }.encode(CHANNEL, out);
            }
            AckMode::Each => BasicAck { delivery_tag, multiple: false }.encode(CHANNEL, out),
            AckMode::Multiple => self.unacked_tag = Some(delivery_tag),
        }
        self.left_until_resubscribing -= 1;
        if self.left_until_resubscribing == 0 {
            self.acknowledge_read(out);
            ChannelClose { reply_code: 200, ..Default::default() }.encode(CHANNEL, out);
            self.is_closing = true;
        } else if self.run.workload.get {
            self.get(out);
        }
    }

    /// Sends the one ack that covers a whole read, unless that would split a reply's frames.
    pub fn acknowledge_read(&mut self, out: &mut Vec<u8>) {
        let is_mid_reply = self.duty == Duty::Reply && self.body.is_mid_message();
        if let Some(delivery_tag) = self.unacked_tag.take_if(|_| !is_mid_reply) {
            BasicAck { delivery_tag, multiple: true }.encode(CHANNEL, out);
        }
    }
}

/// Turns a request's header and body frames into those of its reply, as they arrive.
fn echo(frame: Frame, out: &mut Vec<u8>) -> Result<()> {
    if frame.kind != FrameKind::Header {
        frame.write(out);
        return Ok(());
    }
    let header = ContentHeader::decode(frame.payload)?;
    let reply_to = Properties::decode(header.properties)?.reply_to;
    let routing_key = reply_to.context("a request arrived without its reply-to property")?;
    BasicPublish { routing_key, ..Default::default() }.encode(CHANNEL, out);
    write_content_header(out, CHANNEL, header.properties, header.body_bytes as usize);
    Ok(())
}
