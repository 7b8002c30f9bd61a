//! The topic trie. `*` stands for one word and `#` for any number of them.
//!
//! A match follows every path at once, as a set of nodes, so a key costs at most its words times
//! the nodes of the trie, however many `#` a binding has.
//!
//! With many bindings the time goes to cache misses. So the nodes lie in one table, each under the
//! edge that leads to it, and a wildcard at the end of a pattern has no node: a step is one miss.

use slab::Slab;

use super::interner::Interner;
use super::{Bag, Marks, Target};
use crate::base::Map;

type NodeId = u32;
/// A number that no other word has.
type Code = u64;

/// For a long word that is in no pattern.
const UNKNOWN: Code = 0;
const EMPTY_WORD: Code = 1;
const STAR: Code = 2;
const HASH: Code = 3;
/// Words up to this length are packed into their code; longer ones are interned.
const SHORT_WORD_BYTES: usize = 7;
const LONG_WORD_BIT: Code = 1 << 63;

#[derive(Clone, Debug)]
pub struct TopicTrie {
    root: Node,
    nodes: Map<Edge, Node>,
    ids: Slab<()>,
    long_words: Interner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
struct Edge {
    code: Code,
    parent: NodeId,
}

#[derive(Clone, Debug, Default)]
struct Node {
    id: NodeId,
    literal_children: u32,
    has_star_child: bool,
    has_hash_child: bool,
    /// A `#` leads to it, so one key can reach it at several words.
    is_behind_hash: bool,
    /// By the `Ending` of the patterns whose other words lead here.
    targets: [Bag<Target>; 3],
}

#[derive(Clone, Copy)]
enum Ending {
    Word,
    Star,
    Hash,
}

/// What the next word needs to know of a node.
#[derive(Clone, Copy, Debug)]
struct State {
    id: NodeId,
    has_literal_children: bool,
    has_star_child: bool,
    /// It stands for `#`, and so stays in the set at every later word.
    repeats: bool,
}

/// The nodes that the words so far lead to, each once.
#[derive(Debug, Default)]
pub struct States {
    codes: Vec<Code>,
    current: Vec<State>,
    previous: Vec<State>,
    /// Of the nodes behind a `#`.
    reached: Marks,
}

impl Default for TopicTrie {
    fn default() -> Self {
        let mut ids = Slab::with_capacity(1);
        let root = Node { id: ids.insert(()) as NodeId, ..Node::default() };
        Self { root, nodes: Map::default(), ids, long_words: Interner::default() }
    }
}

impl TopicTrie {
    pub fn insert(&mut self, pattern: &[u8], target: Target) {
        let (words, ending) = split_pattern(pattern);
        let end = words.into_iter().fold(None, |parent, word| {
            let edge = Edge { parent: self.node(parent).id, code: self.pattern_code(word) };
            Some(if self.nodes.contains_key(&edge) { edge } else { self.add_child(parent, word) })
        });
        self.node(end).targets[ending as usize].insert(target);
    }

    pub fn remove(&mut self, pattern: &[u8], target: Target) {
        let (words, ending) = split_pattern(pattern);
        let mut path = Vec::with_capacity(words.len());
        for word in &words {
            let parent = self.node(path.last().copied()).id;
            path.push(Edge { parent, code: self.pattern_code(word) });
        }
        self.node(path.last().copied()).targets[ending as usize].remove(&target);
        while let Some(edge) = path.pop_if(|edge| self.nodes[edge].is_unused()) {
            self.remove_child(path.last().copied(), edge, words[path.len()]);
        }
    }

    /// Visits the targets of every pattern that matches.
    #[inline]
    pub fn find(&self, key: &[u8], states: &mut States, mut visit: impl FnMut(&Bag<Target>)) {
        let States { codes, current, previous, reached } = states;
        let (mut current, mut previous) = (current, previous);
        codes.clear();
        words(key).for_each(|word| codes.push(self.word_code(word)));
        current.clear();
        reached.clear();
        self.enter(&self.root, codes.len(), current, reached, &mut visit);
        for (words_left, &code) in (0..codes.len()).rev().zip(&*codes) {
            (current, previous) = (previous, current);
            current.clear();
            for &state in previous.iter() {
                let edges = [(state.has_literal_children, code), (state.has_star_child, STAR)];
                for (may_exist, code) in edges {
                    if may_exist
                        && let Some(child) = self.nodes.get(&Edge { code, parent: state.id })
                    {
                        self.enter(child, words_left, current, reached, &mut visit);
                    }
                }
                if state.repeats {
                    current.push(state);
                }
            }
        }
    }

    /// Adds a node to the set, and the `#` behind it, which may stand for no word at all.
    #[inline(always)]
    fn enter(
        &self,
        node: &Node,
        words_left: usize,
        set: &mut Vec<State>,
        reached: &mut Marks,
        visit: &mut impl FnMut(&Bag<Target>),
    ) {
        match words_left {
            0 => visit(&node.targets[Ending::Word as usize]),
            1 => visit(&node.targets[Ending::Star as usize]),
            _ => {}
        }
        if node.literal_children > 0 || node.has_star_child {
            set.push(node.state());
        }
        if !node.is_behind_hash || reached.insert(node.id) {
            visit(&node.targets[Ending::Hash as usize]);
            if node.has_hash_child {
                let child = &self.nodes[&Edge { code: HASH, parent: node.id }];
                set.push(State { repeats: true, ..child.state() });
            }
        }
    }

    #[inline(always)]
    fn word_code(&self, word: &[u8]) -> Code {
        if word.len() <= SHORT_WORD_BYTES {
            return word.iter().fold(EMPTY_WORD, |code, &byte| code << 8 | Code::from(byte));
        }
        self.long_words.get(word).map_or(UNKNOWN, |number| LONG_WORD_BIT | Code::from(number))
    }

    fn pattern_code(&self, word: &[u8]) -> Code {
        match word {
            b"*" => STAR,
            b"#" => HASH,
            _ => self.word_code(word),
        }
    }

    /// No edge leads to the root.
    fn node(&mut self, edge: Option<Edge>) -> &mut Node {
        edge.map_or(&mut self.root, |edge| self.nodes.get_mut(&edge).expect("it was inserted"))
    }

    fn add_child(&mut self, parent: Option<Edge>, word: &[u8]) -> Edge {
        if word.len() > SHORT_WORD_BYTES {
            self.long_words.acquire(word);
        }
        let (code, id) = (self.pattern_code(word), self.ids.insert(()) as NodeId);
        let parent = self.node(parent);
        match code {
            STAR => parent.has_star_child = true,
            HASH => parent.has_hash_child = true,
            _ => parent.literal_children += 1,
        }
        let (edge, is_behind_hash) =
            (Edge { code, parent: parent.id }, parent.is_behind_hash || code == HASH);
        self.nodes.insert(edge, Node { id, is_behind_hash, ..Node::default() });
        edge
    }

    fn remove_child(&mut self, parent: Option<Edge>, edge: Edge, word: &[u8]) {
        let child = self.nodes.remove(&edge).expect("it was inserted");
        self.ids.remove(child.id as usize);
        let parent = self.node(parent);
        match edge.code {
            STAR => parent.has_star_child = false,
            HASH => parent.has_hash_child = false,
            _ => parent.literal_children -= 1,
        }
        if word.len() > SHORT_WORD_BYTES {
            self.long_words.release(word);
        }
    }
}

impl Node {
    #[inline(always)]
    fn state(&self) -> State {
        let (id, has_star_child) = (self.id, self.has_star_child);
        State {
            id,
            has_literal_children: self.literal_children > 0,
            has_star_child,
            repeats: false,
        }
    }

    fn is_unused(&self) -> bool {
        self.targets.iter().all(Bag::is_empty)
            && self.literal_children == 0
            && !self.has_star_child
            && !self.has_hash_child
    }
}

/// The empty key has no words, but any other key's empty words count.
#[inline(always)]
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|byte| *byte == b'.').filter(|_| !key.is_empty())
}

/// `#.*` means the same as `*.#`, and `#.#` as `#`. So a `#` is put behind the wildcards next to
/// it, and then either ends the pattern or has only literal children.
fn split_pattern(pattern: &[u8]) -> (Vec<&[u8]>, Ending) {
    let (mut path, mut owes_hash) = (Vec::new(), false);
    for word in words(pattern) {
        match word {
            b"#" => owes_hash = true,
            b"*" => path.push(word),
            _ if std::mem::take(&mut owes_hash) => path.extend([b"#", word]),
            _ => path.push(word),
        }
    }
    let ending = if owes_hash {
        Ending::Hash
    } else {
        path.pop_if(|word| *word == b"*").map_or(Ending::Word, |_| Ending::Star)
    };
    (path, ending)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_every_pattern_leaves_only_the_root() {
        let patterns: [&[u8]; 6] =
            [b"a.*.#", b"a.a-long-word.#.#", b"a-long-word", b"a", b"", b"#.*.a.*"];
        let mut trie = TopicTrie::default();
        patterns.iter().for_each(|pattern| trie.insert(pattern, Target::Exchange(1)));
        patterns.iter().for_each(|pattern| trie.remove(pattern, Target::Exchange(1)));
        assert!(trie.root.is_unused() && trie.nodes.is_empty() && trie.ids.len() == 1);
        assert!(trie.long_words.get(b"a-long-word").is_none());
    }

    #[test]
    fn many_hashes_never_put_a_node_in_the_set_twice() {
        let (mut trie, mut states) = (TopicTrie::default(), States::default());
        trie.insert(["#.a"; 40].join(".").as_bytes(), Target::Exchange(1));
        trie.insert(["#"; 40].join(".").as_bytes(), Target::Exchange(2));
        trie.insert(b"#.a.#", Target::Exchange(3));
        let mut matched = 0;
        let key = ["a"; 120].join(".");
        trie.find(key.as_bytes(), &mut states, |targets| matched += targets.distinct_members());
        assert_eq!((matched, trie.nodes.len(), states.current.len()), (3, 80, 40));
    }
}
