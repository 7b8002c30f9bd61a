//! Plays seeded random sequences against WarrenMQ and a RabbitMQ, and compares what clients see.
//!
//! ```text
//! RABBITMQ_URI=amqp://guest:guest@127.0.0.1:5672/%2f cargo test --test broker differential -- --ignored
//! ```
//!
//! `DIFFERENTIAL_SEEDS` is a seed or a range (`0..200` by default). `DIFFERENTIAL_URI` puts a
//! running broker in WarrenMQ's place: another vhost of the same RabbitMQ shows that the test
//! itself finds no difference. A sequence uses names of its own and deletes them when it ends.

mod arguments;
mod describe;
mod holdings;
mod operation;
mod play;
mod side;
mod step;

use std::env;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use play::{Difference, Pace, play};
use side::Target;
use step::Step;

use crate::support::brokers;

const STEPS: usize = 60;
/// Most of a sequence's time is spent waiting for RabbitMQ's disk.
const PLAYERS: usize = 4;
const REPORTED_DIFFERENCES: usize = 3;

fn seeds() -> Range<u64> {
    let text = env::var("DIFFERENTIAL_SEEDS").unwrap_or_else(|_| "0..200".to_owned());
    let number = |text: &str| text.parse().expect("DIFFERENTIAL_SEEDS is a seed or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// Removes ever shorter runs of steps, for as long as a difference remains.
fn shrink(targets: [&Target; 2], mut smallest: Difference) -> Difference {
    let mut run = smallest.steps.len() / 2;
    while run > 0 {
        let mut start = 0;
        while start + run < smallest.steps.len() {
            let mut steps = smallest.steps.clone();
            steps.drain(start..start + run);
            match play(targets, &steps, Pace::Quick) {
                Some(difference) => smallest = difference,
                None => start += run,
            }
        }
        run /= 2;
    }
    smallest
}

/// RabbitMQ answers some calls before they have had their effect, so a quick play can outrun it.
/// A difference counts if a patient play shows it too.
fn investigate(targets: [&Target; 2], seed: u64) -> Option<Difference> {
    let suspected = play(targets, &Step::sequence(seed, STEPS), Pace::Quick)?;
    let Some(confirmed) = play(targets, &suspected.steps, Pace::Patient) else {
        eprintln!("seed {seed} differs only when played quickly");
        return None;
    };
    let shrunk = shrink(targets, confirmed.clone());
    play(targets, &shrunk.steps, Pace::Patient).or(Some(confirmed))
}

#[test]
#[ignore = "needs a RabbitMQ, given in RABBITMQ_URI"]
fn random_sequences_play_as_on_rabbitmq() {
    let reference = Target::new("RabbitMQ", &env::var("RABBITMQ_URI").expect("RABBITMQ_URI"));
    let mut running = Vec::new();
    let subjects = match env::var("DIFFERENTIAL_URI") {
        Ok(uri) => vec![Target::new("the other broker", &uri)],
        Err(_) => {
            running.extend(brokers());
            let name = |shards| format!("WarrenMQ with --shards {shards}");
            running.iter().map(|one| Target::new(&name(one.options.shards), &one.uri())).collect()
        }
    };

    let (seeds, differing) = (Mutex::new(seeds()), Mutex::new(Vec::new()));
    let next_seed = || {
        let wanted = differing.lock().unwrap().len() < REPORTED_DIFFERENCES;
        seeds.lock().unwrap().next().filter(|_| wanted)
    };
    thread::scope(|scope| {
        for _ in 0..PLAYERS {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let subject = &subjects[seed as usize % subjects.len()];
                    if let Some(difference) = investigate([&reference, subject], seed) {
                        eprintln!("DIFFERENTIAL_SEEDS={seed}\n{}\n", difference.report);
                        differing.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    let differing = differing.into_inner().unwrap();
    assert!(differing.is_empty(), "the brokers differ on the seeds {differing:?}");
}
