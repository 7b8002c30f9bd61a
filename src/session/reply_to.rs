//! Direct reply-to: a reply goes straight to the channel that asked, through no queue.

use slotmap::{Key, KeyData};

use super::channel::Scope;
use super::consume::Kind;
use super::wait::{IfGone, Wait};
use crate::base::ShardId;
use crate::base::limits::UNREAD_DIRECT_REPLY_BYTES;
use crate::mail::{ConsumerKey, Delivery, Reply, ToSessions};
use crate::message::{Packable, Parcel};
use crate::wire::{ReplyCode, Result};

pub const QUEUE: &str = "amq.rabbitmq.reply-to";
pub const PREFIX: &str = "amq.rabbitmq.reply-to.";

/// What follows the prefix. The secret keeps others from guessing it.
#[derive(Clone, Copy)]
pub struct ReplyAddress {
    shard: ShardId,
    consumer: ConsumerKey,
    secret: u64,
}

impl ReplyAddress {
    pub fn parse(name: &[u8], shards: usize) -> Option<Self> {
        let mut parts = str::from_utf8(name)
            .ok()?
            .strip_prefix(PREFIX)?
            .split('.')
            .map(|part| u64::from_str_radix(part, 16).ok());
        let shard = parts.next()?.filter(|shard| *shard < shards as u64)?;
        Some(Self {
            shard: ShardId(shard as u16),
            consumer: KeyData::from_ffi(parts.next()??).into(),
            secret: parts.next()??,
        })
    }
}

impl Scope<'_> {
    pub fn become_requester(&mut self, no_ack: bool) -> Result<Kind> {
        if self.channel.reply_consumer.is_some() {
            Err(ReplyCode::PreconditionFailed.because("reply consumer already set"))
        } else if !no_ack {
            Err(ReplyCode::PreconditionFailed.because("reply consumer cannot acknowledge"))
        } else {
            Ok(Kind::Requester { secret: u64::from_le_bytes(self.common.draw()) })
        }
    }

    pub fn own_reply_address(&self) -> Result<String> {
        match self.channel.reply_consumer.map(|key| (key, self.common.consumers[key].kind)) {
            Some((key, Kind::Requester { secret })) => {
                Ok(format!("{PREFIX}{:x}.{:x}.{secret:x}", self.post.me().0, key.data().as_ffi()))
            }
            _ => Err(ReplyCode::PreconditionFailed.because("fast reply consumer does not exist")),
        }
    }

    pub fn send_reply(&mut self, address: Option<ReplyAddress>, message: impl Packable) {
        if let Some(ReplyAddress { shard, consumer, secret }) = address {
            let credit = self.post.spend(shard, message.size(), 1);
            self.connection.use_credit(credit, self.common);
            self.post.to_sessions(shard, ToSessions::DirectReply { consumer, secret });
            self.post.enclose(shard, message);
        }
    }

    /// Replies are at most once: with no queue to wait in, those that are not read are dropped.
    pub fn deliver_reply(&mut self, consumer: ConsumerKey, message: Parcel) {
        if self.connection.output.len() < UNREAD_DIRECT_REPLY_BYTES {
            let delivery =
                Delivery { consumer, ticket: 0, redelivered: false, counted: false, remaining: 0 };
            self.deliver(delivery, std::iter::once(message));
        }
    }

    /// Servers declare a reply address to learn whether the requester is still there.
    pub fn declare_reply_queue(&mut self, name: String, no_wait: bool) -> Result<()> {
        if name == QUEUE {
            return self.finish_count(
                name,
                no_wait,
                IfGone::Fail,
                Reply::Counts { messages: 0, consumers: 1 },
            );
        }
        let address = ReplyAddress::parse(name.as_bytes(), self.post.shards());
        self.wait(Wait::Count { name, no_wait, if_gone: IfGone::Fail });
        if let Some(ReplyAddress { shard, consumer, secret }) = address {
            self.expect_reply();
            self.post.to_sessions(
                shard,
                ToSessions::FindReplyConsumer { consumer, secret, channel: self.channel.key },
            );
        }
        self.finish_if_answered()
    }
}
