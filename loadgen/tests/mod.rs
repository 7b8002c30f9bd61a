//! Whole runs against a broker that misbehaves in one way at a time.

mod fake_broker;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use self::fake_broker::Flaw;
use crate::client::{Broker, tls_settings};
use crate::options::tests::scenarios;
use crate::run::{Faults, Measurement, Outcome, run};

const CONFIRMED: &str = "--count 200 --confirm 10";

/// Also asserts that the run removed the queue it declared, however it ended.
fn run_until(flaw: Flaw, options: &str, interrupts: bool) -> Outcome {
    let (address, state) = fake_broker::start(flaw);
    let timeout =
        Duration::from_secs(if matches!(flaw, Flaw::Loses | Flaw::Blocks) { 3 } else { 30 });
    let broker = Broker::parse(&format!("amqp://{address}"), &tls_settings(None).unwrap(), timeout);
    let (scenario, interrupted) = (&scenarios(options).unwrap()[0], AtomicBool::new(false));
    let outcome = thread::scope(|scope| {
        let running = scope.spawn(|| run(&scenario.workload, &broker.unwrap(), &interrupted));
        while state.lock().unwrap().declared.is_empty() && !running.is_finished() {
            thread::sleep(Duration::from_millis(1));
        }
        interrupted.store(interrupts, Ordering::Relaxed);
        running.join().unwrap()
    });
    let state = state.lock().unwrap();
    assert_eq!((state.declared.len(), &state.deleted), (1, &state.declared), "{outcome:?}");
    outcome
}

fn measure(flaw: Flaw, options: &str) -> Measurement {
    match run_until(flaw, options, false) {
        Outcome::Measured(measurement) => *measurement,
        other => panic!("{other:?}"),
    }
}

fn assert_fails(outcome: Outcome, cause: &str) {
    assert!(matches!(&outcome, Outcome::Failed(reason) if reason.contains(cause)), "{outcome:?}");
}

#[test]
fn a_sound_broker_passes_and_only_the_counted_messages_are_timed() {
    let found = measure(Flaw::None, &format!("{CONFIRMED} --backlog 70 --threads 2"));
    assert_eq!((found.published, found.delivered, found.faults), (270, 270, Faults::default()));
    let timed = [found.delivery_latency, found.confirm_latency].map(|it| it.unwrap().0.len());
    assert_eq!(timed, [200, 200]);
}

#[test]
fn loss_is_reported() {
    assert_eq!(measure(Flaw::Loses, CONFIRMED).faults, Faults { lost: 1, ..Default::default() });
}

#[test]
fn a_duplicate_is_reported() {
    let expected = Faults { duplicated: 1, ..Default::default() };
    assert_eq!(measure(Flaw::Repeats, CONFIRMED).faults, expected);
}

#[test]
fn reordering_is_reported() {
    let expected = Faults { reordered: 1, ..Default::default() };
    assert_eq!(measure(Flaw::Swaps, CONFIRMED).faults, expected);
}

#[test]
fn damage_is_reported() {
    let expected = Faults { damaged: 1, ..Default::default() };
    assert_eq!(measure(Flaw::Damages, CONFIRMED).faults, expected);
}

#[test]
fn a_nacked_or_returned_message_is_counted_and_is_not_lost() {
    for (flaw, counts) in [(Flaw::Nacks, (1, 0, 199)), (Flaw::Returns, (0, 1, 199))] {
        let found = measure(flaw, CONFIRMED);
        assert_eq!((found.nacked, found.returned, found.delivered), counts);
        assert_eq!(found.faults, Faults::default());
    }
}

#[test]
fn a_run_that_breaks_says_why() {
    for (flaw, options, cause) in [
        (Flaw::ConfirmsTwice, CONFIRMED, "confirmed message 50 twice"),
        (Flaw::Closes, CONFIRMED, "closed the connection: 320 going\u{fffd}[2J down"),
        (Flaw::HangsUp, "--count 1 --confirm 1", "dropped the connection"),
        (Flaw::Blocks, CONFIRMED, "blocked publishing for 3s (low on disk)"),
    ] {
        assert_fails(run_until(flaw, options, false), cause);
    }
}

#[test]
fn a_refused_feature_is_unsupported() {
    let outcome = run_until(Flaw::LacksTransactions, "--transaction 1", false);
    assert!(
        matches!(&outcome, Outcome::Unsupported(reason) if reason == "540 no tx"),
        "{outcome:?}"
    );
}

#[test]
fn an_interrupt_ends_the_run() {
    assert_fails(run_until(Flaw::None, "--duration 1h --rate 10 --confirm 1", true), "interrupted");
}
