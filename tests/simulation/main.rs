//! The broker under random clients, delays and crashes, in one thread and replayable by seed.
//!
//! `SIMULATION_SEEDS` chooses other seeds: one, as `17`, or many, as `0..100000`.

mod channel;
mod checks;
mod client;
mod expiry;
#[path = "../fuzz/checks/mod.rs"]
mod fuzz;
mod fuzz_inputs;
mod harness;
mod layout;
mod message;
mod model;
mod process;
mod purging;
mod races;
mod rot;
mod run;
mod script;
mod spilling;
mod turns;
mod workload;

use std::ops::Range;
use std::panic::catch_unwind;

use harness::Sabotage;
use run::{Coverage, Run};

const QUICK_SEEDS: Range<u64> = 0..100;
/// Those that came to a rare case in a long run.
const RARE_SEEDS: [u64; 3] = [2775, 3060, 7402];
#[rustfmt::skip]
const COVERED: [&str; 28] = [
    "segments", "reused segments", "spill segments", "segment reads", "compactions", "links",
    "writes to a full disk", "clean stops", "kills", "power cuts", "crashes in Commit",
    "crashes in Upkeep", "crashes in Control", "crashes in recovery", "crashes in resharding",
    "flips in segment", "flips in index", "flips in checkpoint", "flips in topology",
    "damaged records", "dead letters", "nacks", "purged", "deleted", "transient",
    "acked and synced", "acked in a transaction", "starts on a full disk",
];
const HONEST: Sabotage = |_| false;

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SIMULATION_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("SIMULATION_SEEDS is like 17 or 0..1000");
    Some(match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

/// The error names the invariant that was broken, and tells how.
fn play(seed: u64, sabotage: Sabotage) -> Result<Coverage, String> {
    catch_unwind(|| Run::play(seed, sabotage).0).map_err(|panic| {
        let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
        text.or_else(|| panic.downcast_ref().cloned()).unwrap_or_default()
    })
}

#[test]
fn every_invariant_holds() {
    let (mut total, mut failures) = (Coverage::default(), Vec::new());
    let rare = RARE_SEEDS.into_iter().filter(|_| chosen_seeds().is_none());
    for seed in chosen_seeds().unwrap_or(QUICK_SEEDS).chain(rare) {
        match play(seed, HONEST) {
            Ok(coverage) => coverage.0.iter().for_each(|(what, times)| total.add(what, *times)),
            Err(error) => {
                println!("SIMULATION_SEEDS={seed} {error}");
                failures.push(seed);
            }
        }
    }
    println!("{:#?}", total.0);
    assert!(failures.is_empty(), "failed seeds: {failures:?}");
    if chosen_seeds().is_none() {
        let missed: Vec<_> = COVERED.iter().filter(|what| total.0.get(**what) < Some(&1)).collect();
        assert!(missed.is_empty(), "the quick seeds never came to {missed:?}");
    }
}

#[test]
fn a_seed_always_plays_the_same_way() {
    for seed in 0..4 {
        assert_eq!(Run::play(seed, HONEST), Run::play(seed, HONEST), "seed {seed}");
    }
}

/// Some seed must break one of these invariants on a disk that ignores these syncs.
fn assert_caught(sabotage: Sabotage, invariants: &[&str]) {
    let mut errors = (0..200).filter_map(|seed| play(seed, sabotage).err());
    assert!(errors.any(|error| invariants.iter().any(|name| error.starts_with(name))));
}

#[test]
fn a_missing_segment_sync_is_caught() {
    assert_caught(|path| path.ends_with(".segment"), &["lost"]);
}

#[test]
fn a_missing_directory_sync_is_caught() {
    assert_caught(
        |path| path.starts_with("log-") && path.ends_with('/'),
        &["lost", "unrecoverable"],
    );
}

#[test]
fn a_missing_checkpoint_sync_is_caught() {
    assert_caught(|path| path.ends_with("checkpoint.new"), &["unrecoverable"]);
}

#[test]
fn a_missing_journal_sync_is_caught() {
    assert_caught(|path| path == "topology", &["lost", "returned", "refused"]);
}
