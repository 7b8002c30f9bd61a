//! A channel's request to queues or to control, and what it does with the reply.

use super::channel::Scope;
use super::closing::Farewell;
use crate::base::ShardId;
use crate::mail::{ConsumerKey, Reply, Request, ToControl, ToQueues};
use crate::topology::{Command, QueueDeclaration, Resource};
use crate::wire::method::{BasicGetEmpty, BasicRecoverOk, QueueDeleteOk, QueuePurgeOk};
use crate::wire::{AmqpError, Encode, Result};

pub struct Waiting {
    wait: Wait,
    replies_left: u32,
    /// The first reply that says more than `Done`.
    reply: Reply,
}

pub enum Wait {
    /// Then sends these bytes, which are none for `no-wait`.
    Send(Vec<u8>),
    /// For the queue to be created.
    Declare {
        name: String,
        no_wait: bool,
    },
    Count {
        name: String,
        no_wait: bool,
        if_gone: IfGone,
    },
    Purge {
        name: String,
        no_wait: bool,
    },
    Delete {
        no_wait: bool,
    },
    Consume {
        consumer: ConsumerKey,
        no_wait: bool,
    },
    Cancel {
        consumer: ConsumerKey,
        no_wait: bool,
    },
    Get {
        getter: ConsumerKey,
    },
    /// For the queues to have taken their messages back.
    Recover,
    Release(Farewell),
    /// For a commit's publishes to be confirmed. No reply ends this wait, nor the next.
    Publishes,
    Alarm,
}

/// What a declare does if the queue that it found is deleted before it is counted.
pub enum IfGone {
    Fail,
    DeclareAgain(QueueDeclaration),
    CountZero,
}

impl Scope<'_> {
    pub fn wait(&mut self, wait: Wait) {
        self.channel.waiting =
            Some(Box::new(Waiting { wait, replies_left: 0, reply: Reply::Done }));
    }

    pub fn wait_to_send(&mut self, method: Option<impl Encode>) {
        let mut bytes = Vec::new();
        method.inspect(|method| method.encode(self.channel.number, &mut bytes));
        self.wait(Wait::Send(bytes));
    }

    pub fn is_waiting_for(&self, test: impl FnOnce(&Wait) -> bool) -> bool {
        self.channel.waiting.as_ref().is_some_and(|waiting| test(&waiting.wait))
    }

    /// Clients take all deliveries before `recover-ok` to be void, so no later one may pass it.
    pub fn answer_recover_now(&mut self) {
        if let Some(Waiting { wait: wait @ Wait::Recover, .. }) =
            self.channel.waiting.as_deref_mut()
        {
            *wait = Wait::Send(Vec::new());
            self.send(BasicRecoverOk {});
        }
    }

    pub fn expect_reply(&mut self) {
        self.channel.waiting.as_mut().expect("a wait was begun").replies_left += 1;
    }

    pub fn ask(&mut self, shard: ShardId, request: Request) {
        self.expect_reply();
        self.post.to_queues(
            shard,
            ToQueues::Request { channel: self.channel.key, request: Box::new(request) },
        );
    }

    pub fn ask_control(&mut self, command: Command) {
        self.expect_reply();
        self.post.to_control(ToControl::Execute { command, reply_to: Some(self.channel.key) });
    }

    /// While another shard lags, what this one knows is no promise: a message published there
    /// would miss the queue or the binding that the client was just told of.
    pub fn is_satisfied(&self, command: &Command) -> Result<bool> {
        Ok(self.topology.is_satisfied(command)? && self.post.laggards.are_none())
    }

    /// Has the command executed, unless this shard can tell that it would change nothing.
    pub fn execute(&mut self, command: Command, answer: Option<impl Encode>) -> Result<()> {
        let is_satisfied = self.is_satisfied(&command)?;
        self.wait_to_send(answer);
        if !is_satisfied {
            self.ask_control(command);
        }
        self.finish_if_answered()
    }

    pub fn handle_reply(&mut self, reply: Reply) -> Result<()> {
        // The client must not hear of a deletion before it is durable and known everywhere.
        if let Reply::Deleted { queue, .. } | Reply::Gone(queue) = reply {
            self.ask_control(Command::ForgetQueue(queue));
        }
        let waiting = self.channel.waiting.as_mut().expect("every reply is waited for");
        waiting.replies_left -= 1;
        if matches!(waiting.reply, Reply::Done) {
            waiting.reply = reply;
        }
        self.finish_if_answered()
    }

    pub fn finish_if_answered(&mut self) -> Result<()> {
        let Some(waiting) = self.channel.waiting.take_if(|waiting| waiting.replies_left == 0)
        else {
            return Ok(());
        };
        match (waiting.wait, waiting.reply) {
            (Wait::Release(farewell), _) => self.finish_release(farewell),
            (Wait::Consume { consumer, no_wait }, reply) => {
                return self.finish_consume(consumer, no_wait, reply);
            }
            (Wait::Cancel { consumer, no_wait }, _) => self.finish_cancel(consumer, no_wait),
            (_, Reply::Refused(error)) => return Err(error),
            (Wait::Send(bytes), _) if bytes.is_empty() => {}
            (Wait::Send(bytes), _) => self.send(Encoded(&bytes)),
            (Wait::Recover, _) => self.send(BasicRecoverOk {}),
            (Wait::Declare { name, no_wait }, _) => {
                return self.count_queue(name, no_wait, IfGone::CountZero);
            }
            (Wait::Count { name, no_wait, if_gone }, reply) => {
                return self.finish_count(name, no_wait, if_gone, reply);
            }
            (Wait::Purge { no_wait: true, .. }, Reply::Counts { .. })
            | (Wait::Delete { no_wait: true }, _) => {}
            (Wait::Purge { .. }, Reply::Counts { messages, .. }) => {
                self.send(QueuePurgeOk { message_count: saturate(messages) })
            }
            (Wait::Purge { name, .. }, _) => return Err(self.no_queue(&name)),
            (Wait::Delete { .. }, Reply::Deleted { messages, .. }) => {
                self.send(QueueDeleteOk { message_count: saturate(messages) })
            }
            (Wait::Delete { .. }, _) => self.send(QueueDeleteOk { message_count: 0 }),
            (Wait::Get { getter }, Reply::Gone(_)) => {
                return Err(self.no_queue(&self.common.consumers[getter].queue_name));
            }
            (Wait::Get { getter }, reply) => {
                if matches!(reply, Reply::Counts { .. }) {
                    self.send(BasicGetEmpty::default());
                }
                self.retire(getter);
            }
            (Wait::Publishes | Wait::Alarm, _) => unreachable!("these ask nothing"),
        }
        Ok(())
    }

    pub fn no_queue(&self, name: &str) -> AmqpError {
        Resource::Queue(name).in_vhost(&self.connection.vhost_name).not_found()
    }
}

pub fn saturate(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

struct Encoded<'b>(&'b [u8]);

impl Encode for Encoded<'_> {
    fn encode(&self, _: u16, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0);
    }
}
