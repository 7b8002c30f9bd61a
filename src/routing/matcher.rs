//! One exchange's bindings, in the form that its type matches fastest.

use std::ptr;

use super::consistent_hash::{Contender, HashOn, Rendezvous};
use super::headers::{Condition, HeadersIndex, MetCriteria};
use super::topic::{States, TopicTrie};
use super::{Bag, Matches, Publication, Target};
use crate::base::{Map, Set};
use crate::wire::{RawTable, Result, Table};

const CHECKED: &str = "the rule was checked";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Direct,
    Fanout,
    Topic,
    Headers,
    ConsistentHash,
}

/// A binding, as far as matching cares.
#[derive(Clone, Copy, Debug)]
pub struct Rule<'a> {
    pub routing_key: &'a str,
    pub arguments: RawTable<'a>,
    pub target: Target,
    /// Unlike the target, this is the same after a restart.
    pub target_name: &'a str,
}

#[derive(Clone, Debug)]
pub struct Matcher(Index);

#[derive(Clone, Debug)]
enum Index {
    Direct(Map<Box<[u8]>, Bag<Target>>),
    Fanout(Bag<Target>),
    Topic(Box<TopicTrie>),
    Headers(Box<HeadersIndex>),
    ConsistentHash(Box<Rendezvous>),
}

/// Working memory for matching, one for each thread.
#[derive(Debug, Default)]
pub struct Scratch {
    states: States,
    met_criteria: MetCriteria,
    buffer: Vec<u8>,
    /// The addresses of the bags that a message's extra keys have matched.
    matched_bags: Set<usize>,
}

impl Matcher {
    pub fn new(algorithm: Algorithm, exchange_arguments: &Table) -> Result<Self> {
        Ok(Self(match algorithm {
            Algorithm::Direct => Index::Direct(Map::default()),
            Algorithm::Fanout => Index::Fanout(Bag::Empty),
            Algorithm::Topic => Index::Topic(Box::default()),
            Algorithm::Headers => Index::Headers(Box::default()),
            Algorithm::ConsistentHash => {
                Index::ConsistentHash(Box::new(Rendezvous::new(HashOn::parse(exchange_arguments)?)))
            }
        }))
    }

    /// Refuses a rule that makes no sense for this type of exchange.
    pub fn check(&self, rule: &Rule) -> Result<()> {
        match self.0 {
            Index::Headers(_) => Condition::parse(rule.arguments).map(drop),
            Index::ConsistentHash(_) => Contender::parse(rule).map(drop),
            Index::Direct(_) | Index::Fanout(_) | Index::Topic(_) => Ok(()),
        }
    }

    /// The rule must have passed [`Self::check`]. One inserted twice takes two removals.
    pub fn insert(&mut self, rule: &Rule) {
        let (key, target) = (rule.routing_key.as_bytes(), rule.target);
        match &mut self.0 {
            Index::Direct(by_key) => by_key.entry(key.into()).or_default().insert(target),
            Index::Fanout(targets) => targets.insert(target),
            Index::Topic(trie) => trie.insert(key, target),
            Index::Headers(index) => {
                index.insert(&Condition::parse(rule.arguments).expect(CHECKED), target);
            }
            Index::ConsistentHash(draw) => draw.insert(Contender::parse(rule).expect(CHECKED)),
        }
    }

    /// The rule must have been inserted.
    pub fn remove(&mut self, rule: &Rule) {
        let (key, target) = (rule.routing_key.as_bytes(), rule.target);
        match &mut self.0 {
            Index::Direct(by_key) => {
                let targets = by_key.get_mut(key).expect("the rule was inserted");
                targets.remove(&target);
                if targets.is_empty() {
                    by_key.remove(key);
                }
            }
            Index::Fanout(targets) => drop(targets.remove(&target)),
            Index::Topic(trie) => trie.remove(key, target),
            Index::Headers(index) => {
                index.remove(&Condition::parse(rule.arguments).expect(CHECKED), target);
            }
            Index::ConsistentHash(draw) => draw.remove(Contender::parse(rule).expect(CHECKED)),
        }
    }

    /// Whether a match depends on more than the routing keys.
    #[inline]
    pub fn reads_properties(&self) -> bool {
        match &self.0 {
            Index::Headers(_) => true,
            Index::ConsistentHash(draw) => draw.hash_on != HashOn::RoutingKey,
            Index::Direct(_) | Index::Fanout(_) | Index::Topic(_) => false,
        }
    }

    /// Adds the target of every rule that the message matches.
    #[inline]
    pub fn find(&self, publication: &Publication, scratch: &mut Scratch, matches: &mut Matches) {
        let Scratch { states, met_criteria, buffer, matched_bags } = scratch;
        match &self.0 {
            Index::Direct(_) | Index::Topic(_) => {
                self.find_by_key(publication.routing_key, states, |bag| matches.add_all(bag));
                // Or else the matches would grow with the number of keys times that of bindings.
                matched_bags.clear();
                publication.for_each_extra_key(|key| {
                    self.find_by_key(key, states, |bag| {
                        if matched_bags.insert(ptr::from_ref(bag).addr()) {
                            matches.add_all(bag);
                        }
                    });
                });
            }
            Index::Fanout(targets) => matches.add_all(targets),
            Index::Headers(index) => {
                index.find(publication.headers(), met_criteria, buffer, matches);
            }
            Index::ConsistentHash(draw) => {
                draw.find(publication, buffer).into_iter().for_each(|target| matches.add(target));
            }
        }
    }

    #[inline]
    fn find_by_key(&self, key: &[u8], states: &mut States, visit: impl FnMut(&Bag<Target>)) {
        match &self.0 {
            Index::Direct(by_key) => by_key.get(key).into_iter().for_each(visit),
            Index::Topic(trie) => trie.find(key, states, visit),
            Index::Fanout(_) | Index::Headers(_) | Index::ConsistentHash(_) => {}
        }
    }
}
