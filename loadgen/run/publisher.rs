//! One publishing channel: what it may send and when, and the confirms, returns and replies it gets.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use warrenmq::base::SequenceMap;
use warrenmq::wire::method::{
    BasicConsume, BasicConsumeOk, ConfirmSelect, ConfirmSelectOk, TxCommit, TxSelect, TxSelectOk,
};
use warrenmq::wire::{Encode, Frame, FrameKind, Method};

use super::Run;
use super::ledger::Ledger;
use super::message::{Messages, Particulars};
use super::names::{DIRECT_REPLY_TO, number};
use super::shared::Count;
use crate::check::{BodyReader, IdSet, Order, Sent, Stamp, first_id};
use crate::client::{CHANNEL, Connection, check_notice};
use crate::workload::Reply;

/// A prime above any number of routes: steps of it visit them all, far apart.
const ROUTE_STRIDE: usize = 1_000_003;

/// What the worker allows a publisher in one turn.
pub struct Allowance {
    pub now_nanos: u64,
    /// Messages that may yet be put in flight.
    pub room: u64,
    /// When [`Phase::Running`](super::shared::Phase) began; `None` while the backlog goes in.
    pub started_nanos: Option<u64>,
}

pub struct Publisher<'a> {
    run: &'a Run<'a>,
    messages: &'a Messages,
    index: usize,
    random: fastrand::Rng,
    route: u32,
    /// Zero if it keeps to one route.
    route_stride: u32,
    /// The next id of each of its streams, by queue and then priority.
    next_ids: Vec<u64>,
    published: u64,
    /// This publisher's shares of the standing backlog, and of that and the count together.
    backlog: u64,
    quota: u64,
    unconfirmed: SequenceMap<Stamp>,
    refused: IdSet,
    /// Requests that it may still send before a reply comes.
    request_credit: u64,
    body: BodyReader,
    is_reading_return: bool,
    order: Order,
}

impl<'a> Publisher<'a> {
    pub fn new(run: &'a Run<'a>, messages: &'a Messages, index: usize) -> Self {
        let workload = run.workload;
        let publishers = workload.publishers as u64;
        let share = |total: u64| (total + publishers - 1 - index as u64) / publishers;
        let backlog = share(workload.standing_backlog());
        let streams = workload.streams_per_publisher();
        let requests = backlog + share(workload.in_flight()).max(1);
        Self {
            run,
            messages,
            index,
            random: fastrand::Rng::with_seed(index as u64),
            route: (index % workload.routes()) as u32,
            route_stride: if workload.sprays() {
                (ROUTE_STRIDE % workload.routes()) as u32
            } else {
                0
            },
            next_ids: (index * streams..(index + 1) * streams).map(first_id).collect(),
            published: 0,
            backlog,
            quota: workload.count.map_or(u64::MAX, |count| backlog + share(count)),
            unconfirmed: SequenceMap::default(),
            refused: IdSet::default(),
            request_credit: if workload.reply.is_some() { requests } else { u64::MAX },
            body: BodyReader::default(),
            is_reading_return: false,
            order: Order::default(),
        }
    }

    /// Puts the channel in the modes that the workload needs.
    pub fn prepare(&self, connection: &mut Connection) -> Result<()> {
        let workload = self.run.workload;
        if workload.confirm > 0 {
            connection.call(&ConfirmSelect::default(), ConfirmSelectOk::ID)?;
        }
        if workload.transaction > 0 {
            connection.call(&TxSelect {}, TxSelectOk::ID)?;
        }
        let queue = &match workload.reply {
            None => return Ok(()),
            Some(Reply::Direct) => DIRECT_REPLY_TO.to_owned(),
            Some(Reply::Queue) => self.run.names.reply_queue(&number(self.index)),
        };
        let consume =
            BasicConsume { queue, consumer_tag: b"r", no_ack: true, ..Default::default() };
        connection.call(&consume, BasicConsumeOk::ID).map(drop)
    }

    /// When the next message is meant to go, at a fixed rate. Publishers take turns.
    #[inline(always)]
    pub fn due_nanos(&self, started_nanos: Option<u64>) -> Option<u64> {
        let (rate, started_nanos) = self.run.workload.rate.zip(started_nanos)?;
        let own_turn = self.published.saturating_sub(self.backlog);
        let turn = own_turn * self.run.workload.publishers as u64 + self.index as u64;
        Some(started_nanos + (turn as f64 * 1e9 / f64::from(rate)) as u64)
    }

    /// Writes at most one batch or transaction, and returns how many messages that was.
    pub fn publish(&mut self, allowance: &Allowance, out: &mut Vec<u8>) -> u64 {
        let before = self.published;
        for _ in 0..self.limit(allowance) {
            let sent_nanos = self.due_nanos(allowance.started_nanos).unwrap_or(allowance.now_nanos);
            if sent_nanos > allowance.now_nanos {
                break;
            }
            self.write_message(sent_nanos, out);
        }
        let count = self.published - before;
        self.request_credit -= count;
        if count > 0 && self.run.workload.transaction > 0 {
            TxCommit {}.encode(CHANNEL, out);
        }
        count
    }

    fn limit(&self, allowance: &Allowance) -> u64 {
        let workload = self.run.workload;
        let batch = self.messages.batch.min(allowance.room);
        let by_mode = match (workload.transaction, workload.confirm) {
            (0, 0) => batch,
            (0, window) => batch.min(u64::from(window) - self.unconfirmed.len() as u64),
            // A whole transaction goes even if it overruns the room, so that all have one size.
            (size, _) if self.unconfirmed.is_empty() && batch > 0 => size.into(),
            _ => 0,
        };
        let quota = if allowance.started_nanos.is_some() { self.quota } else { self.backlog };
        by_mode.min(quota - self.published).min(self.request_credit)
    }

    #[inline(always)]
    fn write_message(&mut self, sent_nanos: u64, out: &mut Vec<u8>) {
        let workload = self.run.workload;
        let template = match self.messages.templates.as_slice() {
            [only] => only,
            several => &several[self.random.usize(..several.len())],
        };
        let (route, mut stream) = (self.route, template.priority);
        if self.route_stride != 0 {
            stream += (route % workload.queues as u32) as usize * workload.priorities;
            self.route = (route + self.route_stride) % workload.routes() as u32;
        }
        let stamp = Stamp { id: self.next_ids[stream], sent_nanos };
        self.next_ids[stream] += 1;
        self.published += 1;
        let (serial, publisher) = (self.published as u32, self.index as u32);
        template.write(out, &Particulars { route, serial, publisher, stamp });
        if workload.is_confirmed() {
            self.unconfirmed.push(self.published, stamp);
        }
    }

    pub fn handle_frame(&mut self, frame: Frame, ledger: &mut Ledger) -> Result<()> {
        if frame.kind == FrameKind::Method {
            return self.handle_method(Method::decode(frame.payload)?, ledger);
        }
        match self.body.read(frame, &self.run.bodies)? {
            Some(returned) if self.is_reading_return => {
                self.refuse(returned.stamp, Count::Returned, ledger)
            }
            Some(reply) => {
                self.request_credit = self.request_credit.saturating_add(1);
                ledger.record_arrival(reply, self.index, &mut self.order);
            }
            None => {}
        }
        Ok(())
    }

    fn handle_method(&mut self, method: Method, ledger: &mut Ledger) -> Result<()> {
        match method {
            Method::BasicAck(ack) => self.settle(ack.delivery_tag, ack.multiple, true, ledger)?,
            Method::BasicNack(nack) => {
                self.settle(nack.delivery_tag, nack.multiple, false, ledger)?
            }
            Method::TxCommitOk(_) => self.settle(self.published, true, true, ledger)?,
            Method::BasicReturn(_) => self.is_reading_return = true,
            Method::BasicDeliver(_) => {
                ensure!(self.run.workload.reply.is_some(), "the broker delivered to a publisher");
                self.is_reading_return = false;
            }
            other => check_notice(&other)?,
        }
        Ok(())
    }

    fn settle(
        &mut self,
        tag: u64,
        multiple: bool,
        is_ack: bool,
        ledger: &mut Ledger,
    ) -> Result<()> {
        ensure!(tag <= self.published, "the broker confirmed message {tag}, which was never sent");
        loop {
            let next = match self.unconfirmed.first() {
                _ if !multiple => tag,
                Some((first, _)) if first <= tag => first,
                _ => return Ok(()),
            };
            let stamp = (self.unconfirmed.remove(next))
                .with_context(|| format!("the broker confirmed message {tag} twice"))?;
            if is_ack {
                ledger.record_confirm(stamp.sent_nanos);
            } else {
                self.refuse(stamp, Count::Nacked, ledger);
            }
            if next == tag {
                return Ok(());
            }
        }
    }

    fn refuse(&mut self, stamp: Stamp, way: Count, ledger: &mut Ledger) {
        self.refused.insert(stamp.id);
        self.request_credit = self.request_credit.saturating_add(1);
        ledger.tally[way] += 1;
    }

    pub fn into_sent(self) -> Sent {
        let first_stream = self.index * self.next_ids.len();
        let stream = |(own, &end)| (first_id(first_stream + own)..end, self.inboxes(own));
        let streams = self.next_ids.iter().enumerate().map(stream).collect();
        Sent { streams, refused: self.refused }
    }

    /// Where the messages of this publisher's `stream` must arrive.
    fn inboxes(&self, stream: usize) -> Range<usize> {
        let workload = self.run.workload;
        let inbox = match workload.reply {
            Some(_) => self.index,
            None if workload.copies() > 1 => return 0..workload.queues,
            None if self.route_stride != 0 => stream / workload.priorities,
            None => self.route as usize % workload.queues,
        };
        inbox..inbox + 1
    }
}
