//! The consistent-hash exchange, by weighted rendezvous hashing.
//!
//! Every destination draws a number from its name and the message's key, and the best draw wins.
//! The winner therefore depends on nothing but names and weights, and a change of bindings moves
//! only the keys of the destination that came or went. A message costs one draw per destination.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::value::write_comparable;
use super::{Bag, Publication, Rule, Target};
use crate::wire::{ReplyCode, Result, Table};

/// The part of a message that is hashed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HashOn {
    RoutingKey,
    Header(String),
    CorrelationId,
    MessageId,
    Timestamp,
}

impl HashOn {
    pub fn parse(exchange_arguments: &Table) -> Result<Self> {
        let refuse = |reason: &str| Err(ReplyCode::PreconditionFailed.because(reason));
        match (exchange_arguments.get("hash-header"), exchange_arguments.get("hash-property")) {
            (None, None) => Ok(Self::RoutingKey),
            (Some(_), Some(_)) => refuse("hash-header and hash-property are mutually exclusive"),
            (Some(header), None) => match header.as_str() {
                Some(name) => Ok(Self::Header(name.into())),
                None => refuse("hash-header must be a string"),
            },
            (None, Some(property)) => match property.as_str() {
                Some("correlation_id") => Ok(Self::CorrelationId),
                Some("message_id") => Ok(Self::MessageId),
                Some("timestamp") => Ok(Self::Timestamp),
                _ => refuse(&format!("Unsupported property: {property}")),
            },
        }
    }

    /// Messages that lack the part all hash alike.
    fn hash(&self, publication: &Publication, buffer: &mut Vec<u8>) -> u64 {
        let properties = publication.properties;
        match self {
            Self::RoutingKey => xxh3_64(publication.routing_key),
            Self::CorrelationId => xxh3_64(properties.correlation_id.unwrap_or_default()),
            Self::MessageId => xxh3_64(properties.message_id.unwrap_or_default()),
            Self::Timestamp => xxh3_64(&properties.timestamp.unwrap_or_default().to_be_bytes()),
            Self::Header(name) => {
                buffer.clear();
                if let Some(value) = publication.headers().get(name) {
                    write_comparable(value, buffer);
                }
                xxh3_64(buffer)
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Rendezvous {
    pub hash_on: HashOn,
    /// A destination bound with several weights draws the same in each, so its largest counts.
    by_weight: BTreeMap<u32, Bag<Contender>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Contender {
    name_hash: u64,
    target: Target,
}

impl Contender {
    /// The contender that a binding enters, and its weight.
    pub fn parse(rule: &Rule) -> Result<(Self, u32)> {
        let key = rule.routing_key;
        let reason = match key.parse::<i64>() {
            Ok(weight @ 1..) => {
                let is_exchange = matches!(rule.target, Target::Exchange(_));
                let name_hash = xxh3_64_with_seed(rule.target_name.as_bytes(), is_exchange.into());
                let weight = weight.try_into().unwrap_or(u32::MAX);
                return Ok((Self { name_hash, target: rule.target }, weight));
            }
            Ok(_) => "The binding key must be greater than 0".into(),
            Err(_) => format!("The binding key must be an integer: <<\"{key}\">>"),
        };
        Err(ReplyCode::PreconditionFailed.because(reason))
    }
}

impl Rendezvous {
    pub fn new(hash_on: HashOn) -> Self {
        Self { hash_on, by_weight: BTreeMap::new() }
    }

    pub fn insert(&mut self, (contender, weight): (Contender, u32)) {
        self.by_weight.entry(weight).or_default().insert(contender);
    }

    pub fn remove(&mut self, (contender, weight): (Contender, u32)) {
        let peers = self.by_weight.entry(weight).or_default();
        peers.remove(&contender);
        if peers.is_empty() {
            self.by_weight.remove(&weight);
        }
    }

    pub fn find(&self, publication: &Publication, buffer: &mut Vec<u8>) -> Option<Target> {
        let key = self.hash_on.hash(publication, buffer).to_le_bytes();
        // Among equal weights the largest draw wins, which leaves one logarithm for each weight.
        let finalists = self.by_weight.iter().filter_map(|(&weight, peers)| {
            let draws = peers.iter().map(|peer| (xxh3_64_with_seed(&key, peer.name_hash), peer));
            let (draw, peer) = draws.max_by_key(|(draw, _)| *draw)?;
            Some(((draw as f64 / u64::MAX as f64).ln() / f64::from(weight), peer.target))
        });
        finalists.max_by(|(one, _), (other, _)| one.total_cmp(other)).map(|(_, target)| target)
    }
}
