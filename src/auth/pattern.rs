//! Regular expressions of bounded cost, for permissions and policies.
//!
//! They read as in RabbitMQ: over bytes, unanchored, and with look-around, as in `^(?!amq\.)`.

use fancy_regex::{BytesMode, Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::wire::{AmqpError, ReplyCode, Result};

const PATTERN_BYTES: usize = 8 << 10;
const PATTERN_COMPILED_BYTES: usize = 1 << 20;
const PATTERN_BACKTRACKS: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    source: String,
    test: Test,
}

/// The usual patterns skip the engine, whose scratch space is shared between threads.
#[derive(Clone, Debug)]
enum Test {
    Everything,
    OnlyEmpty,
    Regex(Box<Regex>),
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        let test = match source {
            "" | ".*" | "^.*" => Test::Everything,
            "^$" => Test::OnlyEmpty,
            _ => Test::Regex(Box::new(compile(source)?)),
        };
        Ok(Self { source: source.into(), test })
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// A search that backtracks past its limit counts as no match.
    #[inline]
    pub fn is_match(&self, text: &[u8]) -> bool {
        match &self.test {
            Test::Everything => true,
            Test::OnlyEmpty => text.is_empty(),
            Test::Regex(regex) => regex.is_match(text).unwrap_or(false),
        }
    }
}

fn compile(source: &str) -> Result<Regex> {
    if source.len() > PATTERN_BYTES {
        let reason = format!("a regular expression may not be longer than {PATTERN_BYTES} bytes");
        return Err(ReplyCode::PreconditionFailed.because(reason));
    }
    RegexBuilder::new(source)
        .bytes_mode(BytesMode::Ascii)
        .backtrack_limit(PATTERN_BACKTRACKS)
        .delegate_size_limit(PATTERN_COMPILED_BYTES)
        .delegate_dfa_size_limit(PATTERN_COMPILED_BYTES)
        .build()
        .map_err(|error| {
            let reason = format!("invalid regular expression '{source}': {error}");
            ReplyCode::PreconditionFailed.because(reason)
        })
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl TryFrom<String> for Pattern {
    type Error = AmqpError;

    fn try_from(source: String) -> Result<Self> {
        Self::new(&source)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}
