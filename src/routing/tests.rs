use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::*;
use crate::wire::{Properties, RawTable, Table, Value};

/// A routing key, arguments, and the number of the target.
type Bound = (String, Table, u32);

struct Subject {
    matcher: Matcher,
    scratch: Scratch,
}

impl Subject {
    fn new(algorithm: Algorithm, arguments: &Table, bindings: &[Bound]) -> Self {
        let matcher = Matcher::new(algorithm, arguments).unwrap();
        let mut subject = Self { matcher, scratch: Scratch::default() };
        bindings.iter().for_each(|binding| subject.edit(binding, Matcher::insert));
        subject
    }

    fn edit<T>(&mut self, bound: &Bound, edit: impl FnOnce(&mut Matcher, &Rule) -> T) -> T {
        let (routing_key, arguments, number) = bound;
        let (arguments, name) = (arguments.to_raw(), format!("shard-{number}"));
        let (arguments, target) = (RawTable(&arguments), Target::Exchange(*number));
        edit(&mut self.matcher, &Rule { routing_key, arguments, target, target_name: &name })
    }

    fn matches(&mut self, key: &str, properties: &Properties) -> Vec<u32> {
        let publication = Publication { routing_key: key.as_bytes(), properties, released: false };
        let mut matches = Matches::default();
        self.matcher.find(&publication, &mut self.scratch, &mut matches);
        matches.exchanges
    }

    fn targets(&mut self, key: &str, headers: &Table) -> BTreeSet<u32> {
        let headers = headers.to_raw();
        let properties = Properties { headers: Some(RawTable(&headers)), ..Properties::default() };
        self.matches(key, &properties).into_iter().collect()
    }
}

fn keyed(algorithm: Algorithm, keys: &[&str]) -> Subject {
    let bindings: Vec<_> =
        keys.iter().zip(1..).map(|(&key, number)| (key.into(), Table::default(), number)).collect();
    Subject::new(algorithm, &Table::default(), &bindings)
}

/// Binds and unbinds at random, and compares each match with a scan of the bindings.
fn agrees_with_a_scan(
    algorithm: Algorithm,
    binding: impl Fn(&mut Rng) -> (String, Table),
    message: impl Fn(&mut Rng) -> (String, Table),
    is_match: impl Fn(&Bound, &str, &Table) -> bool,
) {
    for seed in 0..100 {
        let random = &mut Rng::with_seed(seed);
        let (mut subject, mut bindings) = (keyed(algorithm, &[]), Vec::new());
        for step in 0..120 {
            let binds_in_ten = if step < 60 { 7 } else { 3 };
            if bindings.is_empty() || random.u8(..10) < binds_in_ten {
                let (key, arguments) = binding(random);
                let bound = (key, arguments, random.u32(..12));
                subject.edit(&bound, Matcher::insert);
                bindings.push(bound);
            } else {
                let bound = bindings.swap_remove(random.usize(..bindings.len()));
                subject.edit(&bound, Matcher::remove);
            }
            let (key, headers) = message(random);
            let matching = bindings.iter().filter(|bound| is_match(bound, &key, &headers));
            let expected: BTreeSet<_> = matching.map(|bound| bound.2).collect();
            assert_eq!(subject.targets(&key, &headers), expected, "seed {seed}, step {step}");
        }
    }
}

fn random_key(random: &mut Rng) -> (String, Table) {
    let words = ["a", "a", "\0a", "", "*", "*", "#", "#", "a*", "seven-7", "eight--8", "eight--9"];
    let key: Vec<_> = (0..random.u8(..6)).map(|_| random.choice(words).unwrap()).collect();
    (key.join("."), Table::default())
}

#[test]
fn direct_and_fanout_agree_with_a_scan() {
    agrees_with_a_scan(Algorithm::Direct, random_key, random_key, |bound, key, _| bound.0 == key);
    agrees_with_a_scan(Algorithm::Fanout, random_key, random_key, |_, _, _| true);
}

#[test]
fn the_trie_agrees_with_backtracking() {
    fn words(key: &str) -> Vec<&str> {
        if key.is_empty() { Vec::new() } else { key.split('.').collect() }
    }
    fn backtrack(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            (["#", rest @ ..], _) => (0..=key.len()).any(|taken| backtrack(rest, &key[taken..])),
            ([expected, rest @ ..], [word, key @ ..]) => {
                ["*", word].contains(expected) && backtrack(rest, key)
            }
            _ => pattern.is_empty() && key.is_empty(),
        }
    }
    agrees_with_a_scan(Algorithm::Topic, random_key, random_key, |bound, key, _| {
        backtrack(&words(&bound.0), &words(key))
    });
}

#[test]
fn topics_reach_the_queues_whose_patterns_fit() {
    let mut subject = keyed(Algorithm::Topic, &["emails.*.*", "*.marketing.*", "*.sales.#"]);
    let cases: [(_, &[u32]); 6] = [
        ("sms.marketing.all", &[2]),
        ("emails.sales.specific", &[1, 3]),
        ("sms.sales.specific", &[3]),
        ("sms.sales.specific.all", &[3]),
        ("emails.sales.specific.all", &[3]),
        ("emails.marketing.specific.all", &[]),
    ];
    for (key, queues) in cases {
        assert_eq!(Vec::from_iter(subject.targets(key, &Table::default())), queues, "{key}");
    }
}

#[test]
fn empty_words_count_but_the_empty_key_has_none() {
    let fits =
        |pattern, key| keyed(Algorithm::Topic, &[pattern]).targets(key, &Table::default()).len();
    for (pattern, key) in [("", ""), ("#.#", ""), ("a.*", "a."), ("*.*", "."), ("a.#", "a")] {
        assert_eq!(fits(pattern, key), 1, "{pattern} and {key}");
    }
    for (pattern, key) in [("*", ""), ("*.#", ""), ("a.*.#", "a"), ("a*", "ab")] {
        assert_eq!(fits(pattern, key), 0, "{pattern} and {key}");
    }
}

#[test]
fn extra_keys_do_not_multiply_the_matches() {
    let keys = (0..100).map(|number| format!("key.{number}").as_str().into()).collect();
    let headers = Table::from([("CC", Value::Array(keys))]).to_raw();
    let properties = Properties { headers: Some(RawTable(&headers)), ..Properties::default() };
    assert_eq!(keyed(Algorithm::Topic, &["key.*"; 3]).matches("", &properties), [1, 2, 3]);
}

fn random_headers(random: &mut Rng) -> (String, Table) {
    let values = [Value::I8(1), Value::I64(1), Value::F64(1.0), "1".into(), Value::Void];
    let mut headers = Table::default();
    for name in ["a", "b", "x-c"] {
        if random.bool() {
            headers.set(name, random.choice(&values).unwrap().clone());
        }
    }
    (String::new(), headers)
}

#[test]
fn the_headers_index_agrees_with_a_scan() {
    let binding = |random: &mut Rng| {
        let (key, mut arguments) = random_headers(random);
        if let Some(&mode) = ["all", "any", "all-with-x", "any-with-x"].get(random.usize(..5)) {
            arguments.set("x-match", mode);
        }
        (key, arguments)
    };
    agrees_with_a_scan(Algorithm::Headers, binding, random_headers, |bound, _, headers| {
        let mode = bound.1.get("x-match").and_then(Value::as_str).unwrap_or("all");
        let counts = |name: &str| name != "x-match" && (name != "x-c" || mode.ends_with("-x"));
        let mut met = bound.1.0.iter().filter(|(name, _)| counts(name)).map(|(name, wanted)| {
            headers.get(name).is_some_and(|value| {
                [value, &Value::Void].contains(&wanted)
                    || value.as_integer().is_some() && wanted.as_integer().is_some()
            })
        });
        if mode.starts_with("any") { met.any(|is_met| is_met) } else { met.all(|is_met| is_met) }
    });
}

#[test]
fn a_rule_that_makes_no_sense_is_refused() {
    let reason = |algorithm, key: &str, mode: Value| {
        let bound = (key.into(), Table::from([("x-match", mode)]), 1);
        let result = keyed(algorithm, &[]).edit(&bound, |matcher, rule| matcher.check(rule));
        result.unwrap_err().reason().to_owned()
    };
    assert_eq!(
        reason(Algorithm::Headers, "", "x".into()),
        r#"Invalid x-match field value <<"x">>; expected all, any, all-with-x, or any-with-x"#
    );
    assert_eq!(
        reason(Algorithm::Headers, "", Value::I32(1)),
        "Invalid x-match field type signedint (value 1); expected longstr"
    );
    let weight = |key| reason(Algorithm::ConsistentHash, key, Value::Void);
    assert_eq!(weight("0"), "The binding key must be greater than 0");
    assert_eq!(weight("a"), r#"The binding key must be an integer: <<"a">>"#);
}

fn winners(subject: &mut Subject) -> Vec<u32> {
    let keys = (0..8_000).map(|number| format!("customer-{number}"));
    keys.flat_map(|key| subject.matches(&key, &Properties::default())).collect()
}

#[test]
fn consistent_hashing_follows_the_weights_and_moves_few_keys() {
    let mut subject = keyed(Algorithm::ConsistentHash, &["1", "1", "2", "4"]);
    let before = winners(&mut subject);
    for (target, expected) in [(1, 1_000), (2, 1_000), (3, 2_000), (4, 4_000)] {
        let count = before.iter().filter(|winner| **winner == target).count();
        assert!(count.abs_diff(expected) < expected / 10, "{target} got {count}");
    }
    let first = ("1".into(), Table::default(), 1);
    subject.edit(&first, Matcher::remove);
    let after = winners(&mut subject);
    assert!(before.iter().zip(&after).all(|(old, new)| (old == new) != (*old == 1)));
    subject.edit(&first, Matcher::insert);
    assert_eq!(winners(&mut subject), before, "the order of binding does not count");
}

#[test]
fn consistent_hashing_can_go_by_a_header_or_a_property() {
    let bindings: Vec<_> = (0..8).map(|number| ("1".into(), Table::default(), number)).collect();
    let hashing = |key, value: &str| {
        Subject::new(Algorithm::ConsistentHash, &Table::from([(key, value.into())]), &bindings)
    };
    let (mut by_header, mut by_id) =
        (hashing("hash-header", "h"), hashing("hash-property", "message_id"));
    let (mut header_targets, mut id_targets) = (BTreeSet::new(), BTreeSet::new());
    for number in 0..100 {
        let targets = by_header.targets("a", &Table::from([("h", Value::U8(number))]));
        assert_eq!(
            targets,
            by_header.targets("b", &Table::from([("h", Value::I64(number.into()))]))
        );
        header_targets.extend(targets);
        let properties = Properties { message_id: Some(&[number]), ..Properties::default() };
        assert_eq!(by_id.matches("a", &properties), by_id.matches("b", &properties));
        id_targets.extend(by_id.matches("a", &properties));
    }
    assert_eq!((header_targets.len(), id_targets.len()), (8, 8));
    assert!(by_header.matcher.reads_properties());
}

#[test]
fn a_delay_is_any_positive_number() {
    let delay = |value| delay_of(RawTable(&Table::from([("x-delay", value)]).to_raw()));
    for value in [Value::U8(5), Value::I64(5), Value::F64(5.5), "5".into()] {
        assert_eq!(delay(value), Some(Duration::from_millis(5)));
    }
    for value in [Value::I32(0), Value::I32(-5), Value::F64(f64::NAN), "soon".into(), Value::Void] {
        assert_eq!(delay(value), None);
    }
}
