//! The topic trie. `*` stands for one word and `#` for any number of them.
//!
//! A match follows every path at once, as a set of nodes, so a key costs at most its words times
//! the nodes of the trie, however many `#` a binding has.

use slab::Slab;

use super::interner::Interner;
use super::{Bag, Marks, Target};
use crate::base::Map;

type NodeId = u32;

/// The root is nobody's child, so its id also means "no child".
const ROOT: NodeId = 0;
const NO_CHILD: NodeId = ROOT;

/// Words up to this length are packed into their code; longer ones are interned.
const SHORT_WORD_BYTES: usize = 7;
const LONG_WORD_BIT: u64 = 1 << 63;

#[derive(Clone, Debug)]
pub struct TopicTrie {
    nodes: Slab<Node>,
    /// One table for the whole trie keeps nodes small, and a step to a single probe.
    literal_children: Map<Edge, NodeId>,
    long_words: Interner,
}

#[derive(Clone, Debug, Default)]
struct Node {
    targets: Bag<Target>,
    star_child: NodeId,
    hash_child: NodeId,
    literal_children: u32,
    /// The node stands for `#`, and so stays in the set at every later word.
    repeats: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
struct Edge {
    word_code: u64,
    parent: NodeId,
}

/// The nodes that the words so far lead to, each once.
#[derive(Debug, Default)]
pub struct States {
    current: Vec<NodeId>,
    previous: Vec<NodeId>,
    /// Only a `#` node has two ways into the set: from its parent and from itself.
    entered_hashes: Marks,
}

impl Default for TopicTrie {
    fn default() -> Self {
        let mut nodes = Slab::with_capacity(1);
        nodes.insert(Node::default());
        Self { nodes, literal_children: Map::default(), long_words: Interner::default() }
    }
}

impl TopicTrie {
    pub fn insert(&mut self, pattern: &[u8], target: Target) {
        let end = pattern_words(pattern).into_iter().fold(ROOT, |parent, word| {
            self.child(parent, word).unwrap_or_else(|| self.add_child(parent, word))
        });
        self.nodes[end as usize].targets.insert(target);
    }

    pub fn remove(&mut self, pattern: &[u8], target: Target) {
        let words = pattern_words(pattern);
        let mut path = vec![ROOT];
        for (depth, word) in words.iter().enumerate() {
            path.push(self.child(path[depth], word).expect("the pattern was inserted"));
        }
        self.nodes[path[words.len()] as usize].targets.remove(&target);
        for (depth, word) in words.iter().enumerate().rev() {
            if !self.nodes[path[depth + 1] as usize].is_unused() {
                break;
            }
            self.nodes.remove(path[depth + 1] as usize);
            self.unlink_child(path[depth], word);
        }
    }

    /// Visits the targets of every pattern that matches.
    #[inline]
    pub fn find(&self, key: &[u8], states: &mut States, mut visit: impl FnMut(&Bag<Target>)) {
        let States { current, previous, entered_hashes } = states;
        let (mut current, mut previous) = (current, previous);
        current.clear();
        entered_hashes.clear();
        self.enter(ROOT, current, entered_hashes);
        for word in words(key) {
            (current, previous) = (previous, current);
            current.clear();
            let word_code = self.word_code(word);
            for &parent in previous.iter() {
                let node = &self.nodes[parent as usize];
                if node.literal_children > 0
                    && let Some(word_code) = word_code
                    && let Some(&child) = self.literal_children.get(&Edge { word_code, parent })
                {
                    self.enter(child, current, entered_hashes);
                }
                if node.star_child != NO_CHILD {
                    self.enter(node.star_child, current, entered_hashes);
                }
                if node.repeats {
                    current.push(parent);
                }
            }
        }
        current.iter().for_each(|&node| visit(&self.nodes[node as usize].targets));
    }

    /// Adds a node to the set, and the `#` behind it, which may stand for no word at all.
    #[inline(always)]
    fn enter(&self, node: NodeId, set: &mut Vec<NodeId>, entered_hashes: &mut Marks) {
        set.push(node);
        let hash_child = self.nodes[node as usize].hash_child;
        if hash_child != NO_CHILD && entered_hashes.insert(hash_child) {
            set.push(hash_child);
        }
    }

    /// A number that no other word has, or `None` for a long word that is in no pattern.
    #[inline(always)]
    fn word_code(&self, word: &[u8]) -> Option<u64> {
        if word.len() <= SHORT_WORD_BYTES {
            return Some(word.iter().fold(1, |code, &byte| code << 8 | u64::from(byte)));
        }
        self.long_words.get(word).map(|number| LONG_WORD_BIT | u64::from(number))
    }

    fn edge(&self, parent: NodeId, word: &[u8]) -> Option<Edge> {
        self.word_code(word).map(|word_code| Edge { word_code, parent })
    }

    fn child(&self, parent: NodeId, word: &[u8]) -> Option<NodeId> {
        let child = match word {
            b"*" => self.nodes[parent as usize].star_child,
            b"#" => self.nodes[parent as usize].hash_child,
            _ => *self.literal_children.get(&self.edge(parent, word)?)?,
        };
        (child != NO_CHILD).then_some(child)
    }

    fn add_child(&mut self, parent: NodeId, word: &[u8]) -> NodeId {
        let child = self.nodes.insert(Node { repeats: word == b"#", ..Node::default() }) as NodeId;
        let node = &mut self.nodes[parent as usize];
        match word {
            b"*" => node.star_child = child,
            b"#" => node.hash_child = child,
            _ => {
                node.literal_children += 1;
                if word.len() > SHORT_WORD_BYTES {
                    self.long_words.acquire(word);
                }
                let edge = self.edge(parent, word).expect("the word has a code");
                self.literal_children.insert(edge, child);
            }
        }
        child
    }

    fn unlink_child(&mut self, parent: NodeId, word: &[u8]) {
        let node = &mut self.nodes[parent as usize];
        match word {
            b"*" => node.star_child = NO_CHILD,
            b"#" => node.hash_child = NO_CHILD,
            _ => {
                node.literal_children -= 1;
                let edge = self.edge(parent, word).expect("the word has a code");
                self.literal_children.remove(&edge);
                if word.len() > SHORT_WORD_BYTES {
                    self.long_words.release(word);
                }
            }
        }
    }
}

impl Node {
    fn is_unused(&self) -> bool {
        self.targets.is_empty()
            && self.literal_children == 0
            && self.star_child == NO_CHILD
            && self.hash_child == NO_CHILD
    }
}

/// The empty key has no words, but any other key's empty words count.
#[inline(always)]
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|byte| *byte == b'.').filter(|_| !key.is_empty())
}

/// `#.#` means the same as `#`. Collapsing it leaves no `#` node with a `#` child.
fn pattern_words(pattern: &[u8]) -> Vec<&[u8]> {
    let mut words: Vec<_> = words(pattern).collect();
    words.dedup_by(|word, before| word == before && *word == b"#");
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_every_pattern_leaves_only_the_root() {
        let patterns: [&[u8]; 5] = [b"a.*.#", b"a.a-long-word.#.#", b"a-long-word", b"a", b""];
        let mut trie = TopicTrie::default();
        patterns.iter().for_each(|pattern| trie.insert(pattern, Target::Exchange(1)));
        patterns.iter().for_each(|pattern| trie.remove(pattern, Target::Exchange(1)));
        assert_eq!(trie.nodes.len(), 1);
        assert!(trie.literal_children.is_empty() && trie.long_words.get(b"a-long-word").is_none());
    }

    #[test]
    fn many_hashes_never_put_a_node_in_the_set_twice() {
        let (mut trie, mut states) = (TopicTrie::default(), States::default());
        trie.insert(["#.a"; 40].join(".").as_bytes(), Target::Exchange(1));
        trie.insert(["#"; 40].join(".").as_bytes(), Target::Exchange(2));
        let mut matched = 0;
        let key = ["a"; 120].join(".");
        trie.find(key.as_bytes(), &mut states, |targets| matched += targets.distinct_members());
        assert_eq!((matched, trie.nodes.len(), states.current.len()), (2, 81, 80));
    }
}
