//! The names of a run's exchanges and queues, and the keys that join them.
//!
//! Every name starts with a random prefix, so a run can neither meet nor remove anything else.
//! Numbers come as text, so that a message's template can hold a placeholder in their place.

use warrenmq::wire::Table;

use crate::workload::{ExchangeKind, Workload};

pub const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";
pub const NUMBER_DIGITS: usize = 6;

pub fn number(value: usize) -> String {
    format!("{value:0NUMBER_DIGITS$}")
}

pub struct Names<'a> {
    workload: &'a Workload,
    pub prefix: String,
}

impl<'a> Names<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        let random: String = std::iter::repeat_with(fastrand::alphanumeric).take(8).collect();
        Self { workload, prefix: format!("load-{random}") }
    }

    /// Empty for the default exchange.
    pub fn exchange(&self) -> &str {
        if self.workload.exchange.is_some() { &self.prefix } else { "" }
    }

    pub fn queue(&self, number: &str) -> String {
        format!("{}.{number}", self.prefix)
    }

    pub fn dead_letter_queue(&self, number: &str) -> String {
        format!("{}.dead.{number}", self.prefix)
    }

    pub fn reply_queue(&self, number: &str) -> String {
        format!("{}.reply.{number}", self.prefix)
    }

    pub fn churn_queue(&self) -> String {
        format!("{}.churn", self.prefix)
    }

    /// The key and arguments of the binding that messages on `route`, and no others, match.
    pub fn binding(&self, route: usize) -> (String, Table) {
        let number = number(route);
        match self.workload.exchange {
            Some(ExchangeKind::Topic) => {
                let (before, after) =
                    [("orders.eu", "*"), ("orders.*", "#"), ("*.eu", "#")][route % 3];
                (format!("{before}.{number}.{after}"), Table::default())
            }
            Some(ExchangeKind::Headers) => {
                let mut arguments = self.routing_headers(&number);
                arguments.set("x-match", "all");
                (String::new(), arguments)
            }
            _ => (number, Table::default()),
        }
    }

    /// A topic key ends in the message's `serial` number, so that caching routes does not help.
    pub fn routing_key(&self, route: &str, serial: &str) -> String {
        match self.workload.exchange {
            None => self.queue(route),
            Some(ExchangeKind::Direct) => route.to_owned(),
            Some(ExchangeKind::Topic) => format!("orders.eu.{route}.{serial}"),
            Some(ExchangeKind::Fanout | ExchangeKind::Headers) => String::new(),
        }
    }

    pub fn routing_headers(&self, route: &str) -> Table {
        match self.workload.exchange {
            Some(ExchangeKind::Headers) => {
                Table::from([("region", "eu".into()), ("account", route.into())])
            }
            _ => Table::default(),
        }
    }
}
