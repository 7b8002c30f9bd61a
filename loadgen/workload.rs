//! The description of a load, and the quantities that follow from it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::builder::RangedU64ValueParser;
use clap::{ArgAction, Args, ValueEnum, value_parser};
use serde::Serialize;
use warrenmq::base::limits::LARGEST_MESSAGE_BYTES;
use warrenmq::wire::Value;

/// Every body starts with an id and a time.
pub const STAMP_BYTES: usize = 16;
/// The part of an id that tells the stream: the messages of one publisher, queue and priority.
pub const STREAM_BITS: u32 = 22;
/// Queues and bindings are numbered in six digits, with room above for those that churn.
const MOST_ROUTES: u64 = 900_000;
const MOST_MESSAGES: u64 = 1 << 40;
const LONGEST_TIME: Duration = Duration::from_hours(24 * 30);
const DEFAULT_IN_FLIGHT_DELIVERIES: u64 = 20_000;
const DEFAULT_IN_FLIGHT_BYTES: u64 = 32 << 20;

#[derive(Debug, Serialize)]
pub struct Scenario {
    pub name: &'static str,
    pub description: &'static str,
    /// The command-line options that give `workload`.
    pub options: String,
    #[serde(skip)]
    pub workload: Workload,
}

#[derive(Args, Debug)]
pub struct Workload {
    /// Publishing connections
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Topology")]
    #[arg(value_parser = within(0, 100_000))]
    pub publishers: usize,
    /// Consuming connections for each queue
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Topology")]
    #[arg(value_parser = within(0, 100_000))]
    pub consumers: usize,
    /// Durable queues
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Topology")]
    #[arg(value_parser = within(1, MOST_ROUTES))]
    pub queues: usize,
    /// An argument for each queue, such as x-queue-type=quorum; may be repeated
    #[arg(long = "queue-argument", value_name = "KEY=VALUE", help_heading = "Topology")]
    #[arg(value_parser = parse_argument)]
    pub queue_arguments: Vec<(String, Value)>,
    /// Publish to an exchange of this type, not to the default exchange
    #[arg(long, value_name = "TYPE", help_heading = "Topology")]
    pub exchange: Option<ExchangeKind>,
    /// Bindings, spread over the queues; each message matches one [default: one a queue]
    #[arg(long, value_name = "N", help_heading = "Topology")]
    #[arg(value_parser = within(1, MOST_ROUTES))]
    pub bindings: Option<usize>,
    /// Each publisher sends to every queue, as it also does when queues outnumber publishers
    #[arg(long, help_heading = "Topology")]
    pub spray: bool,
    /// Dead-letter every message in this way, and check it in a second queue
    #[arg(long, value_name = "REASON", help_heading = "Topology")]
    pub dead_letter: Option<DeadLetter>,
    /// Consumers send each message back to its publisher, which checks it
    #[arg(long, value_name = "WAY", help_heading = "Topology")]
    pub reply: Option<Reply>,

    /// Body size, such as 256 or 4KiB; with several, each message takes one at random
    #[arg(long = "size", value_name = "BYTES", default_value = "256", help_heading = "Messages")]
    #[arg(value_parser = parse_size, value_delimiter = ',', action = ArgAction::Set)]
    pub sizes: Vec<usize>,
    /// Which messages have delivery mode 2 [alone: all]
    #[arg(long, value_name = "SHARE", default_value = "none", help_heading = "Messages")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    pub persistent: Persistence,
    /// Send the properties and headers of a typical application
    #[arg(long, help_heading = "Messages")]
    pub properties: bool,
    /// Use priority queues, and this many priorities at random
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Messages")]
    #[arg(value_parser = within(1, 256))]
    pub priorities: usize,
    /// Each message's time to live
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Messages")]
    pub expiration: Option<Duration>,
    /// Hold each message this long in an x-delayed-message exchange
    #[arg(long, value_name = "TIME", value_parser = parse_duration, help_heading = "Messages")]
    pub delay: Option<Duration>,
    /// Set the mandatory flag
    #[arg(long, help_heading = "Messages")]
    pub mandatory: bool,

    /// Use confirms, with this many unconfirmed messages for each publisher at most
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Publishing")]
    pub confirm: u32,
    /// Publish in transactions of this many messages
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Publishing")]
    pub transaction: u16,
    /// Messages in one write at most [default: 64 KiB of them]
    #[arg(long, value_name = "N", help_heading = "Publishing")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub batch: Option<u16>,
    /// Messages a second from all publishers, on a fixed schedule [default: flat out]
    #[arg(long, value_name = "N", help_heading = "Publishing")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// Messages published and not yet delivered, at most [default: 20,000 deliveries or 32 MiB]
    #[arg(long, value_name = "N", help_heading = "Publishing")]
    #[arg(value_parser = value_parser!(u64).range(1..=MOST_MESSAGES))]
    in_flight: Option<u64>,

    /// Unacknowledged messages for each consumer at most; 0 sets no limit
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Consuming")]
    pub prefetch: u16,
    /// How to acknowledge [default: each with --prefetch, otherwise auto]
    #[arg(long, value_name = "MODE", help_heading = "Consuming")]
    ack: Option<AckMode>,
    /// Poll with basic.get
    #[arg(long, help_heading = "Consuming")]
    pub get: bool,
    /// After this many messages a consumer reopens its channel, which requeues its prefetch
    #[arg(long, value_name = "N", help_heading = "Consuming")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub resubscribe: Option<u64>,

    /// How long to measure
    #[arg(long, short, value_name = "TIME", default_value = "5s", help_heading = "Run")]
    #[arg(value_parser = parse_duration, overrides_with = "count")]
    pub duration: Duration,
    /// How long to run before the duration starts
    #[arg(long, value_name = "TIME", default_value = "1s", help_heading = "Run")]
    #[arg(value_parser = parse_duration)]
    warmup: Duration,
    /// Publish this many messages, in place of a warm-up and a duration
    #[arg(long, value_name = "N", help_heading = "Run")]
    #[arg(value_parser = value_parser!(u64).range(..=MOST_MESSAGES))]
    pub count: Option<u64>,
    /// Publish this many messages first, and keep that many waiting during the run
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Run")]
    #[arg(value_parser = value_parser!(u64).range(..=MOST_MESSAGES))]
    pub backlog: u64,
    /// Beside the messages, create and remove these over and over
    #[arg(long, value_name = "KINDS", help_heading = "Run")]
    #[arg(value_delimiter = ',', action = ArgAction::Set)]
    pub churn: Vec<Churn>,
    /// Cycles a second for each kind of churn [default: flat out]
    #[arg(long, value_name = "N", help_heading = "Run")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub churn_rate: Option<u32>,
    /// The heartbeat interval of publishers and consumers; 0 turns heartbeats off
    #[arg(long, value_name = "SECONDS", default_value_t = 0, help_heading = "Run")]
    pub heartbeat: u16,
    /// Threads that share the connections; the consumers of one queue stay on one thread
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Run")]
    #[arg(value_parser = within(1, 256))]
    pub threads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum ExchangeKind {
    Direct,
    Fanout,
    Topic,
    Headers,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DeadLetter {
    Rejected,
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Reply {
    /// Through a queue for each publisher
    Queue,
    /// Through amq.rabbitmq.reply-to
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Persistence {
    None,
    Half,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum AckMode {
    /// The broker expects none
    Auto,
    /// One for each message
    Each,
    /// One for all the messages of a read
    Multiple,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Churn {
    Connections,
    Channels,
    Queues,
    Bindings,
}

impl Workload {
    pub fn validate(&self) -> Result<()> {
        let has_messages = self.publishers > 0;
        ensure!(
            has_messages || !self.churn.is_empty(),
            "with no publishers and no --churn there is nothing to do"
        );
        ensure!(
            has_messages || (self.count.is_none() && self.backlog == 0 && self.rate.is_none()),
            "--count, --backlog and --rate need publishers"
        );
        ensure!(!self.duration.is_zero(), "--duration must be above zero");
        ensure!(
            self.count != Some(0) || (self.standing_backlog() > 0 && self.consumers > 0),
            "--count 0 only drains, so it needs consumers and a --backlog in the queues"
        );
        ensure!(
            self.confirm == 0 || self.transaction == 0,
            "--confirm and --transaction exclude each other"
        );
        ensure!(
            self.publishers * self.streams_per_publisher() <= 1 << STREAM_BITS,
            "publishers, times their queues, times priorities make more than {} streams to check",
            1 << STREAM_BITS
        );
        self.validate_routing()?;
        ensure!(
            self.resubscribe.is_none() || self.ack_mode() != AckMode::Auto,
            "--resubscribe loses messages unless consumers acknowledge: add --prefetch or --ack"
        );
        Ok(())
    }

    fn validate_routing(&self) -> Result<()> {
        let uses_bindings = self.bindings.is_some()
            || self.delay.is_some()
            || self.churn.contains(&Churn::Bindings);
        ensure!(
            self.exchange.is_some() || !uses_bindings,
            "--bindings, --delay and --churn bindings need an --exchange"
        );
        ensure!(self.routes() >= self.queues, "--bindings must be at least --queues");
        ensure!(
            self.dead_letter != Some(DeadLetter::Expired) || self.expiration.is_some(),
            "--dead-letter expired needs an --expiration"
        );
        ensure!(
            self.reply.is_none() || (self.dead_letter.is_none() && self.copies() == 1),
            "--reply excludes --dead-letter and a fanout to several queues"
        );
        Ok(())
    }

    pub fn ack_mode(&self) -> AckMode {
        self.ack.unwrap_or(if self.prefetch > 0 { AckMode::Each } else { AckMode::Auto })
    }

    pub fn warmup(&self) -> Duration {
        if self.count.is_some() { Duration::ZERO } else { self.warmup }
    }

    /// The different ways to address a message. Route `r` leads to queue `r % queues`.
    pub fn routes(&self) -> usize {
        self.bindings.unwrap_or(self.queues)
    }

    /// Whether each publisher takes every route in turn, rather than keeping to one.
    pub fn sprays(&self) -> bool {
        self.copies() == 1 && (self.spray || self.routes() > self.queues.min(self.publishers))
    }

    pub fn streams_per_publisher(&self) -> usize {
        self.priorities * if self.sprays() { self.queues } else { 1 }
    }

    /// How many queues each message reaches.
    pub fn copies(&self) -> u64 {
        if self.exchange == Some(ExchangeKind::Fanout) { self.queues as u64 } else { 1 }
    }

    pub fn largest_size(&self) -> usize {
        self.sizes.iter().copied().max().unwrap_or(STAMP_BYTES)
    }

    pub fn in_flight(&self) -> u64 {
        let by_bytes = DEFAULT_IN_FLIGHT_BYTES / self.largest_size() as u64;
        let default = by_bytes.min(DEFAULT_IN_FLIGHT_DELIVERIES) / self.copies();
        self.in_flight.unwrap_or(default.max(self.publishers.max(2) as u64))
    }

    /// Whether the broker tells the publisher that it has taken a message.
    pub fn is_confirmed(&self) -> bool {
        self.confirm > 0 || self.transaction > 0
    }

    /// How long the broker is asked to hold each message back.
    pub fn holding_time(&self) -> Option<Duration> {
        let expiry = self.expiration.filter(|_| self.dead_letter == Some(DeadLetter::Expired));
        self.delay.into_iter().chain(expiry).reduce(|delay, expiry| delay + expiry)
    }

    /// The backlog that messages flow through. Where they wait for a timer there is none: the
    /// backlog is then parked beside them, on timers that outlast the run.
    pub fn standing_backlog(&self) -> u64 {
        if self.holding_time().is_some() { 0 } else { self.backlog }
    }

    /// Timers promise no order, nor do competing consumers that pass messages on or back.
    pub fn keeps_order(&self) -> bool {
        let passes_on = self.reply.is_some()
            || self.dead_letter == Some(DeadLetter::Rejected)
            || self.resubscribe.is_some();
        self.delay.is_none() && (self.consumers == 1 || !passes_on)
    }
}

fn within(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration <= LONGEST_TIME, "the longest time is 30 days");
    Ok(duration)
}

fn parse_size(text: &str) -> Result<usize> {
    let bytes = text.parse::<ByteSize>().map_err(anyhow::Error::msg)?.as_u64() as usize;
    ensure!(bytes >= STAMP_BYTES, "a body needs at least {STAMP_BYTES} bytes for its id and time");
    ensure!(bytes <= LARGEST_MESSAGE_BYTES, "the largest body is 512 MiB");
    Ok(bytes)
}

/// A value is an integer or a boolean if it reads as one, and otherwise a string.
fn parse_argument(text: &str) -> Result<(String, Value)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    let typed = (value.parse().map(Value::I64)).or_else(|_| value.parse().map(Value::Bool));
    Ok((key.to_owned(), typed.unwrap_or_else(|_| value.into())))
}
