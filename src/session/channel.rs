//! The state of one channel, and the scope in which its methods run.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Sessions;
use super::acks::Unacked;
use super::census::Seat;
use super::common::Common;
use super::confirms::Confirms;
use super::connection::Connection;
use super::content::Content;
use super::publish::RouteCache;
use super::qos::Qos;
use super::transaction::Transaction;
use super::wait::Waiting;
use crate::auth::Access;
use crate::base::{ConnectionKey, Map, QueueId, SequenceMap, ShardSet, Time};
use crate::mail::{ChannelKey, ConsumerKey, Creditor, Post, Surroundings};
use crate::topology::{QueueDefinition, Resource, Topology, Vhost};
use crate::wire::{AmqpError, Encode, MethodId, ReplyCode, Result};

/// An error, and the method to blame for it.
#[derive(Debug)]
pub struct Fault {
    pub error: AmqpError,
    pub method: MethodId,
}

impl From<AmqpError> for Fault {
    fn from(error: AmqpError) -> Self {
        Self { error, method: MethodId::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Open,
    /// It takes no more deliveries, and gives back what it holds.
    Releasing,
    AwaitingCloseOk,
    Closed,
}

#[derive(Default)]
pub struct Channel {
    pub key: ChannelKey,
    pub connection: ConnectionKey,
    pub number: u16,
    pub state: State,
    pub _seat: Option<Seat>,
    /// The method last begun.
    pub method: MethodId,
    pub waiting: Option<Box<Waiting>>,
    /// Whole frames that came during the wait.
    pub held: Vec<u8>,
    pub held_read: usize,
    /// An error from elsewhere, to raise when the wait ends.
    pub interrupt: Option<Box<Fault>>,
    /// The shards that closing has to wait for.
    pub touched: ShardSet,
    pub last_queue: Option<Arc<str>>,

    pub content: Content,
    /// The part of its connection's unfinished bytes that is this channel's message.
    pub unfinished_bytes: usize,
    pub route: RouteCache,
    pub confirms: Option<Box<Confirms>>,
    pub transaction: Option<Box<Transaction>>,
    pub published: u64,

    /// Ordered, so that a simulation closes them the same way every time.
    pub consumers: BTreeSet<ConsumerKey>,
    pub tags: Map<Box<[u8]>, ConsumerKey>,
    /// Tags of consumers whose queue is gone, and that the client is yet to hear of.
    pub cancel_notices: Vec<Box<[u8]>>,
    pub getters: Map<QueueId, ConsumerKey>,
    pub reply_consumer: Option<ConsumerKey>,
    pub qos: Qos,
    pub last_tag: u64,
    pub unacked: SequenceMap<Unacked>,
}

impl Channel {
    /// Whether a body frame with this payload would be read at once, and fit its message.
    pub fn awaits_body(&self, size: usize) -> bool {
        matches!(self.content, Content::AwaitingBody { missing_bytes, .. } if size <= missing_bytes)
            && self.waiting.is_none()
            && self.held.is_empty()
    }

    /// Returns how many bytes of them were unread.
    pub fn drop_held_frames(&mut self) -> usize {
        std::mem::take(&mut self.held).len() - std::mem::take(&mut self.held_read)
    }
}

pub struct Scope<'a> {
    pub connection: &'a mut Connection,
    pub channel: &'a mut Channel,
    pub common: &'a mut Common,
    pub post: &'a mut Post,
    pub topology: &'a Topology,
    pub now: Time,
}

impl Sessions {
    #[inline]
    pub(super) fn scope<'a>(
        &'a mut self,
        key: ChannelKey,
        around: &'a mut Surroundings,
    ) -> Option<Scope<'a>> {
        let channel = self.channels.get_mut(key)?;
        let connection = &mut self.connections[channel.connection];
        Some(Scope {
            connection,
            channel,
            common: &mut self.common,
            post: around.post,
            topology: around.topology,
            now: around.now,
        })
    }

    /// Lets a channel act, if it exists, and sees to all that follows: errors, held frames,
    /// credit, and its end.
    pub(super) fn with_channel(
        &mut self,
        key: ChannelKey,
        around: &mut Surroundings,
        act: impl FnOnce(&mut Scope) -> Result<()>,
    ) {
        let Some(mut scope) = self.scope(key, around) else { return };
        let acted = act(&mut scope);
        scope.send_cancel_notices();
        let outcome = scope.absorb(acted).and_then(|()| scope.carry_on());
        let (connection, is_closed) =
            (scope.channel.connection, scope.channel.state == State::Closed);
        scope.request_credit();
        scope.connection.resume_if_able(scope.common);
        if std::mem::take(&mut scope.connection.has_qos_to_spread) {
            self.spread_qos(connection, around);
        }
        if is_closed {
            self.remove_channel(key, around);
        }
        if let Err(fault) = outcome {
            self.fail_connection(connection, fault, around);
        }
    }
}

impl<'a> Scope<'a> {
    #[inline]
    pub fn send(&mut self, method: impl Encode) {
        self.connection.send(self.channel.number, method, self.common);
    }

    #[inline]
    pub fn vhost(&self) -> Result<&'a Vhost> {
        let deleted = || {
            ReplyCode::ConnectionForced
                .because(format!("vhost '{}' is deleted", self.connection.vhost_name))
        };
        self.topology.vhost_by_id(self.connection.vhost).ok_or_else(deleted)
    }

    pub fn check_access(&self, access: Access, resource: Resource) -> Result<()> {
        self.vhost()?.check_access(&self.connection.user, access, resource)
    }

    /// An empty name stands for the queue last declared on the channel.
    pub fn queue_name(&self, name: &str) -> Result<String> {
        match &self.channel.last_queue {
            _ if !name.is_empty() => Ok(clean_name(name)),
            Some(last) => Ok(last.to_string()),
            None => Err(ReplyCode::NotFound.because("no previously declared queue")),
        }
    }

    /// A queue that exists, and is not another connection's.
    pub fn find_queue(&self, name: &str) -> Result<&'a Arc<QueueDefinition>> {
        let vhost = self.vhost()?;
        let queue = vhost
            .queue(name.as_bytes())
            .ok_or_else(|| vhost.locate(Resource::Queue(name)).not_found())?;
        queue.check_owner(self.connection.id)?;
        Ok(queue)
    }

    pub fn readable_queue(&self, name: &str) -> Result<&'a Arc<QueueDefinition>> {
        let name = self.queue_name(name)?;
        self.check_access(Access::Read, Resource::Queue(&name))?;
        self.find_queue(&name)
    }

    pub fn request_credit(&mut self) {
        let shards = self.post.request_credit(Creditor::Connection(self.connection.id.key));
        self.channel.touched.insert_all(shards);
    }

    /// Closes the channel for a soft error, and passes a hard one on.
    fn absorb(&mut self, result: Result<()>) -> std::result::Result<(), Fault> {
        let Err(error) = result else { return Ok(()) };
        let fault = Fault { error, method: self.channel.method };
        if fault.error.code().is_hard() {
            return Err(fault);
        }
        self.channel.interrupt.get_or_insert(Box::new(fault));
        Ok(())
    }

    /// Goes on for as long as the channel waits for nothing.
    fn carry_on(&mut self) -> std::result::Result<(), Fault> {
        while self.channel.waiting.is_none()
            && self.channel.state != State::Closed
            && !self.common.is_stopping
        {
            if let Some(fault) = self.channel.interrupt.take() {
                self.close_with(*fault);
            } else if !self.channel.held.is_empty() {
                if self.stalls() {
                    break;
                }
                let read = self.read_held();
                self.absorb(read)?;
            } else if self.connection.is_ending() {
                self.close_silently();
            } else {
                break;
            }
        }
        Ok(())
    }
}

/// RabbitMQ drops line breaks from the names of queues and exchanges.
pub fn clean_name(name: &str) -> String {
    name.replace(['\r', '\n'], "")
}
