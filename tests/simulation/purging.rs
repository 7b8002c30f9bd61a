//! A purge that takes only part of what lies together on disk.

use warrenmq::wire::Properties;
use warrenmq::wire::method::*;

use crate::script::{LARGE_BYTES, Script};

#[test]
fn nothing_stays_on_disk_once_what_was_unacked_is_acked() {
    for is_indexed in [false, true] {
        let mut script = Script::new(0);
        script.send([QueueDeclare { queue: "q", durable: true, ..Default::default() }]);
        // The transient one leaves a gap, and the large one begins another segment.
        let messages = [(true, 1), (false, 1), (true, 700), (true, LARGE_BYTES)];
        for &(is_persistent, size) in &messages[..3 + usize::from(is_indexed)] {
            let delivery_mode = is_persistent.then_some(Properties::PERSISTENT);
            let properties = Properties { delivery_mode, ..Default::default() };
            script.publish_with("q", &properties, &vec![1; size]);
        }
        script.get("q").and(script.get("q")).unwrap();
        script.send([QueuePurge { queue: "q", ..Default::default() }]);
        script.send([BasicAck { delivery_tag: 2, multiple: true }]);
        assert_eq!(script.rig.broker.reports().next().unwrap().durable.live_bytes, 0);
    }
}
