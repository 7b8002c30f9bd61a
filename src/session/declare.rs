//! The methods that declare, bind, purge and delete queues and exchanges.

use super::channel::{Scope, clean_name};
use super::reply_to;
use super::wait::{IfGone, Wait, saturate};
use crate::auth::Access;
use crate::base::ShardId;
use crate::mail::{Reply, Request};
use crate::topology::{
    BindingDeclaration, Command, Destination, ExchangeDeclaration, QueueDeclaration, Resource,
};
use crate::wire::method::*;
use crate::wire::{ReplyCode, Result, Table, Value};

impl Scope<'_> {
    pub fn declare_queue(&mut self, method: QueueDeclare) -> Result<()> {
        let QueueDeclare {
            queue,
            passive,
            durable,
            exclusive,
            auto_delete,
            no_wait,
            arguments,
            ..
        } = method;
        let mut name = clean_name(queue);
        if name == reply_to::QUEUE || name.starts_with(reply_to::PREFIX) {
            return self.declare_reply_queue(name, no_wait);
        }
        if passive {
            self.find_queue(&name)?;
            return self.count_queue(name, no_wait, IfGone::Fail);
        }
        let server_named = name.is_empty();
        if server_named {
            name = self.name_local_queue();
        } else if name.starts_with("amq.") {
            return Err(ReplyCode::AccessRefused
                .because(format!("queue name '{name}' contains reserved prefix 'amq.*'")));
        }
        self.check_access(Access::Configure, Resource::Queue(&name))?;
        self.check_overflow_access(
            Resource::Queue(&name),
            arguments.get("x-dead-letter-exchange"),
        )?;
        let (vhost, connection) =
            (self.connection.vhost_name.to_string(), Some(self.connection.id));
        self.ensure_queue(
            QueueDeclaration {
                vhost,
                name,
                durable,
                auto_delete,
                exclusive,
                server_named,
                connection,
                arguments,
            },
            no_wait,
        )
    }

    /// Such a queue mostly serves its own connection, which is cheapest on the same shard.
    fn name_local_queue(&mut self) -> String {
        let names = std::iter::repeat_with(|| self.common.new_name("amq.gen-"));
        let is_local = |name: &String| {
            ShardId::owning(&self.connection.vhost_name, name, self.post.shards()) == self.post.me()
        };
        { names }.find(is_local).expect("the names never end")
    }

    /// Naming a dead-letter or alternate exchange moves messages from `source` into it.
    fn check_overflow_access(&self, source: Resource, exchange: Option<&Value>) -> Result<()> {
        let Some(exchange) = exchange.and_then(Value::as_str) else { return Ok(()) };
        self.check_access(Access::Read, source)?;
        self.check_access(Access::Write, Resource::Exchange(exchange))
    }

    fn ensure_queue(&mut self, declaration: QueueDeclaration, no_wait: bool) -> Result<()> {
        let name = declaration.name.clone();
        let command = Command::DeclareQueue(declaration.clone());
        if self.is_satisfied(&command)? {
            return self.count_queue(name, no_wait, IfGone::DeclareAgain(declaration));
        }
        self.connection.owns_queues |= declaration.exclusive;
        self.wait(Wait::Declare { name, no_wait });
        self.ask_control(command);
        Ok(())
    }

    pub fn count_queue(&mut self, name: String, no_wait: bool, if_gone: IfGone) -> Result<()> {
        let queue = self.vhost()?.queue(name.as_bytes());
        self.wait(Wait::Count { name, no_wait, if_gone });
        if let Some(queue) = queue {
            self.ask(queue.address.shard, Request::Count { queue: queue.address.id });
        }
        self.finish_if_answered()
    }

    pub fn finish_count(
        &mut self,
        name: String,
        no_wait: bool,
        if_gone: IfGone,
        reply: Reply,
    ) -> Result<()> {
        let (messages, consumers) = match (reply, if_gone) {
            (Reply::Counts { messages, consumers }, _) => (messages, consumers),
            (_, IfGone::Fail) => return Err(self.no_queue(&name)),
            (_, IfGone::DeclareAgain(declaration)) => {
                return self.ensure_queue(declaration, no_wait);
            }
            (_, IfGone::CountZero) => (0, 0),
        };
        if !no_wait {
            self.send(QueueDeclareOk {
                queue: &name,
                message_count: saturate(messages),
                consumer_count: saturate(consumers as u64),
            });
        }
        self.channel.last_queue = Some(name.into());
        Ok(())
    }

    pub fn purge_queue(&mut self, method: QueuePurge) -> Result<()> {
        let queue = self.readable_queue(method.queue)?;
        self.wait(Wait::Purge { name: queue.name.to_string(), no_wait: method.no_wait });
        self.ask(queue.address.shard, Request::Purge { queue: queue.address.id });
        Ok(())
    }

    pub fn delete_queue(&mut self, method: QueueDelete) -> Result<()> {
        let QueueDelete { queue, if_unused, if_empty, no_wait, .. } = method;
        let name = self.queue_name(queue)?;
        self.check_access(Access::Configure, Resource::Queue(&name))?;
        let queue = self.vhost()?.queue(name.as_bytes());
        queue.map_or(Ok(()), |queue| queue.check_owner(self.connection.id))?;
        self.wait(Wait::Delete { no_wait });
        if let Some(queue) = queue {
            self.ask(
                queue.address.shard,
                Request::Delete { queue: queue.address.id, if_unused, if_empty },
            );
        }
        self.finish_if_answered()
    }

    pub fn declare_exchange(&mut self, method: ExchangeDeclare) -> Result<()> {
        let ExchangeDeclare {
            exchange,
            kind,
            passive,
            durable,
            auto_delete,
            internal,
            no_wait,
            arguments,
            ..
        } = method;
        let (name, answer) = (clean_name(exchange), (!no_wait).then_some(ExchangeDeclareOk {}));
        let resource = Resource::Exchange(&name);
        if passive {
            resource.check_not_default_exchange()?;
            let vhost = self.vhost()?;
            vhost.exchange(name.as_bytes()).ok_or_else(|| vhost.locate(resource).not_found())?;
            answer.into_iter().for_each(|answer| self.send(answer));
            return Ok(());
        }
        self.check_access(Access::Configure, resource)?;
        self.check_overflow_access(resource, arguments.get("alternate-exchange"))?;
        let (vhost, kind) = (self.connection.vhost_name.to_string(), kind.to_owned());
        self.execute(
            Command::DeclareExchange(ExchangeDeclaration {
                vhost,
                name,
                kind,
                durable,
                auto_delete,
                internal,
                arguments,
            }),
            answer,
        )
    }

    pub fn delete_exchange(&mut self, method: ExchangeDelete) -> Result<()> {
        let (vhost, name) = (self.connection.vhost_name.to_string(), clean_name(method.exchange));
        self.check_access(Access::Configure, Resource::Exchange(&name))?;
        let command = Command::DeleteExchange { vhost, name, if_unused: method.if_unused };
        self.execute(command, (!method.no_wait).then_some(ExchangeDeleteOk {}))
    }

    pub fn bind_queue(&mut self, method: QueueBind) -> Result<()> {
        let binding = self.queue_binding(
            method.queue,
            method.exchange,
            method.routing_key,
            method.arguments,
        )?;
        self.execute(Command::Bind(binding), (!method.no_wait).then_some(QueueBindOk {}))
    }

    pub fn unbind_queue(&mut self, method: QueueUnbind) -> Result<()> {
        let binding = self.queue_binding(
            method.queue,
            method.exchange,
            method.routing_key,
            method.arguments,
        )?;
        self.execute(Command::Unbind(binding), Some(QueueUnbindOk {}))
    }

    pub fn bind_exchange(&mut self, method: ExchangeBind) -> Result<()> {
        let destination = Destination::Exchange(clean_name(method.destination));
        let binding =
            self.binding(destination, method.source, method.routing_key, method.arguments)?;
        self.execute(Command::Bind(binding), (!method.no_wait).then_some(ExchangeBindOk {}))
    }

    pub fn unbind_exchange(&mut self, method: ExchangeUnbind) -> Result<()> {
        let destination = Destination::Exchange(clean_name(method.destination));
        let binding =
            self.binding(destination, method.source, method.routing_key, method.arguments)?;
        self.execute(Command::Unbind(binding), (!method.no_wait).then_some(ExchangeUnbindOk {}))
    }

    /// With neither a queue nor a key, the last declared queue is bound under its own name.
    fn queue_binding(
        &self,
        queue: &str,
        source: &str,
        routing_key: &str,
        arguments: Table,
    ) -> Result<BindingDeclaration> {
        let name = self.queue_name(queue)?;
        let routing_key =
            if queue.is_empty() && routing_key.is_empty() { &name } else { routing_key };
        self.binding(Destination::Queue(name.clone()), source, routing_key, arguments)
    }

    fn binding(
        &self,
        destination: Destination,
        source: &str,
        routing_key: &str,
        arguments: Table,
    ) -> Result<BindingDeclaration> {
        let (vhost, source) = (self.vhost()?, clean_name(source));
        self.check_access(Access::Write, destination.resource())?;
        self.check_access(Access::Read, Resource::Exchange(&source))?;
        if let Some(exchange) = vhost.exchange(source.as_bytes()) {
            vhost.check_topic_access(
                &self.connection.user,
                Access::Read,
                exchange,
                routing_key.as_bytes(),
            )?;
        }
        let (vhost, routing_key, connection) =
            (vhost.name.to_string(), routing_key.to_owned(), Some(self.connection.id));
        Ok(BindingDeclaration { vhost, source, destination, routing_key, arguments, connection })
    }
}
