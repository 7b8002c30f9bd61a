//! Declares what a run needs, remembers what the broker created, and removes exactly that.

use anyhow::{Context, Result};
use clap::ValueEnum;
use warrenmq::wire::method::{
    ExchangeDeclare, ExchangeDeclareOk, ExchangeDelete, ExchangeDeleteOk, QueueBind, QueueBindOk,
    QueueDeclare, QueueDeclareOk, QueueDelete, QueueDeleteOk,
};
use warrenmq::wire::{Encode, Table};

use super::Run;
use super::names::number;
use crate::client::{CHANNEL, Connection};
use crate::workload::{Churn, Reply};

/// Requests sent ahead of their replies. An interrupt is noticed between two such rounds.
const PIPELINED: usize = 256;

pub struct Topology<'a> {
    run: &'a Run<'a>,
    has_exchange: bool,
    queues: Vec<String>,
}

impl<'a> Topology<'a> {
    pub fn new(run: &'a Run<'a>) -> Self {
        Self { run, has_exchange: false, queues: Vec::new() }
    }

    pub fn declare(&mut self, connection: &mut Connection) -> Result<()> {
        self.declare_exchange(connection)?;
        for round in queues(self.run).chunks(PIPELINED) {
            self.run.check_interrupt()?;
            for (name, arguments) in round {
                declaration(name, arguments.clone()).encode(CHANNEL, &mut connection.out);
            }
            for (name, _) in round {
                connection.expect(QueueDeclareOk::ID)?;
                self.queues.push(name.clone());
            }
        }
        let bindings = if self.has_exchange { self.run.workload.routes() } else { 0 };
        for first in (0..bindings).step_by(PIPELINED) {
            self.run.check_interrupt()?;
            let mut round = first..bindings.min(first + PIPELINED);
            for route in round.clone() {
                with_binding(self.run, route, |bind| bind.encode(CHANNEL, &mut connection.out));
            }
            round.try_for_each(|_| connection.expect(QueueBindOk::ID).map(drop))?;
        }
        Ok(())
    }

    fn declare_exchange(&mut self, connection: &mut Connection) -> Result<()> {
        let Some(kind) = self.run.workload.exchange else { return Ok(()) };
        let kind = kind.to_possible_value().expect("every type has a name");
        let (kind, arguments) = match self.run.workload.delay {
            Some(_) => ("x-delayed-message", [("x-delayed-type", kind.get_name().into())].into()),
            None => (kind.get_name(), Table::default()),
        };
        let exchange = self.run.names.exchange();
        let declare =
            ExchangeDeclare { exchange, kind, durable: true, arguments, ..Default::default() };
        connection.call(&declare, ExchangeDeclareOk::ID)?;
        self.has_exchange = true;
        Ok(())
    }

    /// Returns how many messages the queues still held.
    pub fn remove(self) -> Result<u64> {
        if !self.has_exchange && self.queues.is_empty() {
            return Ok(0);
        }
        let prefix = &self.run.names.prefix;
        self.delete().with_context(|| format!("cannot remove what is named {prefix}*"))
    }

    /// Uses a new connection, as the others may be closed or blocked.
    fn delete(&self) -> Result<u64> {
        let mut connection = Connection::open(self.run.broker, 0)?;
        let mut messages = 0;
        for round in self.queues.chunks(PIPELINED) {
            for queue in round {
                QueueDelete { queue, ..Default::default() }.encode(CHANNEL, &mut connection.out);
            }
            for _ in round {
                let reply = QueueDeleteOk::decode(&connection.expect(QueueDeleteOk::ID)?)?;
                messages += u64::from(reply.message_count);
            }
        }
        if self.has_exchange {
            let delete =
                ExchangeDelete { exchange: self.run.names.exchange(), ..Default::default() };
            connection.call(&delete, ExchangeDeleteOk::ID)?;
        }
        connection.close()?;
        Ok(messages)
    }
}

pub fn declaration(queue: &str, arguments: Table) -> QueueDeclare<'_> {
    QueueDeclare { queue, durable: true, arguments, ..Default::default() }
}

/// Makes use of the request that binds `route` to its queue.
pub fn with_binding<T>(run: &Run, route: usize, act: impl FnOnce(QueueBind) -> T) -> T {
    let (key, arguments) = run.names.binding(route);
    let queue = &run.names.queue(&number(route % run.workload.queues));
    let exchange = run.names.exchange();
    act(QueueBind { queue, exchange, routing_key: &key, arguments, ..Default::default() })
}

/// The name and arguments of every queue of the run.
fn queues(Run { workload, names, .. }: &Run) -> Vec<(String, Table)> {
    let mut queues = Vec::new();
    for number in (0..workload.queues).map(number) {
        let mut arguments = Table::default();
        if workload.priorities > 1 {
            arguments.set("x-max-priority", workload.priorities as i64 - 1);
        }
        if workload.dead_letter.is_some() {
            let target = names.dead_letter_queue(&number);
            arguments.set("x-dead-letter-exchange", "");
            arguments.set("x-dead-letter-routing-key", target.as_str());
            queues.push((target, Table::default()));
        }
        for (key, value) in &workload.queue_arguments {
            arguments.set(key, value.clone());
        }
        queues.push((names.queue(&number), arguments));
    }
    if workload.reply == Some(Reply::Queue) {
        let names = (0..workload.publishers).map(|index| names.reply_queue(&number(index)));
        queues.extend(names.map(|name| (name, Table::default())));
    }
    if workload.churn.contains(&Churn::Queues) {
        queues.push((names.churn_queue(), Table::default()));
    }
    queues
}
