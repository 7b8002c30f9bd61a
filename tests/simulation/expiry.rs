//! Expiry that must come neither early nor late, which only virtual time can show reliably.

use std::time::Duration;

use warrenmq::wire::method::*;
use warrenmq::wire::{Properties, Table};

use crate::script::{LARGE_BYTES, Script};

const MINUTE_MILLIS: i64 = 60_000;

fn with_queue(seed: u64, argument: &str) -> Script {
    let mut script = Script::new(seed);
    script.declare("q", [(argument, MINUTE_MILLIS.into())]);
    script
}

#[test]
fn a_passive_declare_renews_a_queue() {
    let mut script = with_queue(0, "x-expires");
    script.ready_after("q", 30);
    script.send([QueueDeclare { queue: "q", passive: true, ..Default::default() }]);
    assert_eq!([56, 2].map(|seconds| script.ready_after("q", seconds)), [Some(0), None]);
}

#[test]
fn a_consumer_keeps_a_queue_from_expiring() {
    let mut script = with_queue(0, "x-expires");
    script.send([BasicConsume { queue: "q", consumer_tag: "c".as_ref(), ..Default::default() }]);
    assert_eq!(script.ready_after("q", 100), Some(0));
    script.send([BasicCancel { consumer_tag: "c".as_ref(), no_wait: false }]);
    assert_eq!([56, 2].map(|seconds| script.ready_after("q", seconds)), [Some(0), None]);
}

#[test]
fn a_time_to_live_runs_from_the_commit() {
    let minute = MINUTE_MILLIS.to_string();
    for expiration in [None, Some(minute.as_bytes())] {
        let mut script = Script::new(0);
        let of_queue = expiration.is_none().then(|| ("x-message-ttl".into(), MINUTE_MILLIS.into()));
        script.declare("q", Table(of_queue.into_iter().collect()));
        script.send([TxSelect {}]);
        script.publish_with("q", &Properties { expiration, ..Default::default() }, b"");
        assert_eq!(script.ready_after("q", 100), Some(0));
        script.send([TxCommit {}]);
        assert_eq!([56, 2].map(|seconds| script.ready_after("q", seconds)), [1, 0].map(Some));
    }
}

#[test]
fn a_head_that_left_memory_expires_on_time() {
    let mut script = with_queue(0, "x-message-ttl");
    script.publish("q", &[1; LARGE_BYTES]);
    script.ready_after("q", 27);
    script.publish("q", &[2; LARGE_BYTES]);
    let ready = [26, 2, 28, 2].map(|seconds| script.ready_after("q", seconds));
    assert_eq!(ready, [2, 1, 1, 0].map(Some));
}

#[test]
fn expiry_goes_on_behind_a_head_that_is_taken_as_soon_as_it_is_read() {
    for seed in 0..20 {
        let mut script = with_queue(seed, "x-message-ttl");
        (1..=3).for_each(|byte| script.publish("q", &[byte; LARGE_BYTES]));
        let rig = &mut script.rig;
        while rig.broker.report_queue("q").unwrap().ready == 3 {
            rig.broker.step(rig.clock.now + Duration::from_secs(1), &mut rig.clock);
        }
        script.send([BasicGet { queue: "q", no_ack: true, ..Default::default() }]);
        assert_eq!(script.ready_after("q", 4), Some(0), "seed {seed}");
    }
}
