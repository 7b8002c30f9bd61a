//! Torn tails are dropped in silence. Corruption is set aside loudly, and costs nothing else.

use std::os::unix::fs::FileExt;

use super::*;

const BODY_BYTES: usize = 256;
const SET_ASIDE: &str = "DATA CORRUPTION: a damaged record was set aside";

/// Each message is confirmed by itself, and so lies in a commit of its own.
fn broker_holding(options: Options, count: u64) -> Broker {
    let broker = options.config(SMALL_SEGMENTS).start();
    let channel = broker.channel();
    channel.declare("q");
    for number in 0..count {
        channel.publish_numbered(&persistent("q"), number..number + 1, BODY_BYTES);
    }
    broker
}

/// The file and offset of a message's body.
fn locate(broker: &Broker, number: u64) -> (PathBuf, usize) {
    let body = numbered(number, BODY_BYTES);
    let find = |(path, bytes): (_, Vec<u8>)| {
        Some((path, bytes.windows(body.len()).position(|window| window == body)?))
    };
    contents(&broker.data_dir()).into_iter().find_map(find).unwrap()
}

fn overwrite(path: &Path, offset: usize, bytes: &[u8]) {
    let file = fs::OpenOptions::new().write(true).open(path).unwrap();
    file.write_all_at(bytes, offset as u64).unwrap();
}

fn assert_loses_only(mut broker: Broker, lost: u64, count: u64) {
    let (segment, offset) = locate(&broker, lost);
    overwrite(&segment, offset + 100, b"?");
    let before = contents(&broker.data_dir());
    let findings = check(&broker);
    assert!(!findings.status.success());
    assert!(text(&findings.stdout).contains(segment.file_name().unwrap().to_str().unwrap()));
    assert!(contents(&broker.data_dir()) == before, "a check changes nothing");

    broker.start_again(broker.options.shards);
    broker.channel().consume_numbered("q", (0..count).filter(|number| *number != lost));
    let kept = broker.data_dir().join(broker.wait_for_log(SET_ASIDE)["kept"].as_str().unwrap());
    assert!(text(&fs::read(kept).unwrap()).contains(&text(&numbered(lost, 16))));
    let (_, metrics) = broker.api().request("GET", "/metrics", serde_json::Value::Null);
    let counts = metrics.as_str().unwrap().lines().filter(|it| it.starts_with("warrenmq_damaged"));
    assert_eq!(
        counts.map(|it| it.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>(),
        1.0
    );
    broker.stop();
    assert!(check(&broker).status.success());
}

#[test]
fn a_torn_tail_is_dropped() {
    for options in Options::each() {
        let mut broker = broker_holding(options, 5);
        broker.kill();
        let (segment, offset) = locate(&broker, 4);
        overwrite(&segment, offset + 100, &[0; BODY_BYTES]);
        assert!(check(&broker).status.success());
        broker.start_again(broker.options.shards);
        broker.channel().publish_numbered(&persistent("q"), 5..6, BODY_BYTES);
        assert!(broker.log_entries(SET_ASIDE).is_empty());
        broker.crash_and_restart();
        broker.channel().consume_numbered("q", [0, 1, 2, 3, 5]);
    }
}

#[test]
fn a_corrupt_message_is_set_aside_and_those_around_it_are_served() {
    for end in [Broker::stop, Broker::kill] {
        for options in Options::each() {
            let mut broker = broker_holding(options, 5);
            end(&mut broker);
            assert_loses_only(broker, 2, 5);
        }
    }
}

#[test]
fn corruption_at_the_end_of_a_segment_does_not_pass_for_a_torn_tail() {
    let mut broker = broker_holding(Options::shards(1), 0);
    // So that no checkpoint takes the full segment out of the tail.
    fs::create_dir(broker.data_dir().join("log-1-0/checkpoint.new")).unwrap();
    broker.channel().publish_numbered(&persistent("q"), 0..40, BODY_BYTES);
    broker.kill();
    fs::remove_dir(broker.data_dir().join("log-1-0/checkpoint.new")).unwrap();
    let last = (0..39).find(|&it| locate(&broker, it).0 != locate(&broker, it + 1).0).unwrap();
    assert_loses_only(broker, last, 40);
}

#[test]
fn one_damaged_place_in_any_other_file_loses_nothing() {
    for eighths in [0, 3, 7] {
        let mut broker = broker_holding(Options::shards(1), 5);
        broker.restart();
        broker.stop();
        let is_spared = |path: &Path| {
            path.ends_with("format") || path.extension().is_some_and(|it| it == "segment")
        };
        for (path, bytes) in contents(&broker.data_dir()).iter().filter(|it| !is_spared(&it.0)) {
            let offset = bytes.len() * eighths / 8;
            overwrite(path, offset, &[!bytes[offset]]);
        }
        broker.start_again(1);
        broker.channel().consume_numbered("q", 0..5);
    }
}
