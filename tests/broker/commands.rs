//! The commands that need a real broker, or the folder that one left.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

/// The exit status, standard output and standard error.
fn warrenmq(broker: &Broker, arguments: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warrenmq"));
    command.args(arguments).env_clear().env("WARRENMQ_DATA_DIR", broker.data_dir());
    command.env("WARRENMQ_URL", format!("http://{}", broker.address("http")));
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

/// The words of the line that holds `text`.
fn row<'a>(table: &'a str, text: &str) -> Vec<&'a str> {
    let line = table.lines().find(|line| line.contains(text));
    line.unwrap_or_else(|| panic!("no '{text}' in\n{table}")).split_whitespace().collect()
}

fn broker_with_orders() -> Broker {
    let broker = Options::shards(1).start();
    let channel = broker.channel();
    channel.declare("orders");
    for body in ["first", "second", "third"] {
        channel.publish(Message::to("orders", body).persistent());
    }
    channel.call(passive_queue("orders"));
    broker
}

#[test]
fn check_counts_what_is_stored_and_fails_on_a_flipped_bit() {
    let mut broker = broker_with_orders();
    broker.stop();
    let (status, text, _) = warrenmq(&broker, &["check"]);
    assert_eq!(row(&text, "orders"), ["/", "orders", "queue", "0", "3", "16", "B", "0"]);
    assert_eq!((status, text.lines().last()), (0, Some("Nothing is damaged.")));

    let findings: Value = serde_json::from_str(&warrenmq(&broker, &["check", "--json"]).1).unwrap();
    let log = broker.data_dir().join(findings["logs"][0]["directory"].as_str().unwrap());
    let damaged = fs::read_dir(log).unwrap().map(|entry| entry.unwrap().path()).find(|path| {
        let mut bytes = fs::read(path).unwrap();
        let body = bytes.windows(6).position(|window| window == b"second");
        body.inspect(|&offset| {
            bytes[offset] ^= 1;
            fs::write(path, bytes).unwrap();
        })
        .is_some()
    });
    let (status, text, error) = warrenmq(&broker, &["check"]);
    assert_eq!(row(&text, "orders"), ["/", "orders", "queue", "0", "2", "10", "B", "1"]);
    assert!(text.contains(damaged.unwrap().file_name().unwrap().to_str().unwrap()), "{text}");
    assert_eq!(status, 1);
    assert!(error.contains("holds damaged records"), "{error}");
}

#[test]
fn check_refuses_a_folder_that_is_in_use_or_missing() {
    let broker = Options::shards(1).start();
    let (status, _, error) = warrenmq(&broker, &["check"]);
    assert!(status == 1 && error.contains("another"), "{error}");

    let missing = broker.data_dir().join("missing");
    let (status, _, error) = warrenmq(&broker, &["check", "--data-dir", missing.to_str().unwrap()]);
    assert!(status == 1 && error.contains("missing: "), "{error}");
    assert!(!missing.exists());
}

#[test]
fn latency_shows_the_same_deliveries_in_every_form() {
    let broker = Options::shards(2).start();
    let channel = broker.channel();
    channel.declare("q");
    channel.consume("q");
    for _ in 0..3 {
        channel.publish(Message::to("q", "m"));
        channel.delivery();
    }
    let latency = |flags: &[&str]| {
        let (status, text, error) = warrenmq(&broker, &[&["latency"], flags].concat());
        assert_eq!((status, error.as_str()), (0, ""));
        text
    };
    let text = latency(&[]);
    assert!(text.starts_with("All shards, since the start") && text.contains('█'), "{text}");
    assert_eq!(row(&text, "publish to delivery")[3], "3");
    assert_eq!(row(&text, "delivery to ack")[3..5], ["0", "-"]);
    assert!(latency(&["--shard=1", "--window=1m"]).starts_with("Shard 1, last "));
    assert_eq!(row(&latency(&["--hgrm=publish-to-delivery"]), "Total count").last(), Some(&"3]"));

    let shards: Vec<Value> = serde_json::from_str(&latency(&["--per-shard", "--json"])).unwrap();
    let count = |shard: &Value| {
        shard["histograms"]["publish_to_delivery"]["percentiles"]["count"].as_u64().unwrap()
    };
    assert_eq!(shards.iter().map(|shard| &shard["shard"]).collect::<Vec<_>>(), [0, 1]);
    assert_eq!(shards.iter().map(count).sum::<u64>(), 3);

    let (status, _, error) = warrenmq(&broker, &["latency", "--shard=2"]);
    assert!(status == 1 && error.contains("shard"), "{error}");
}

#[test]
fn a_refused_import_names_the_line_of_the_file_or_lists_its_entries() {
    let (broker, file) = (Options::shards(1).start(), tempfile::NamedTempFile::new().unwrap());
    let import = |text: &str| {
        fs::write(&file, text).unwrap();
        warrenmq(&broker, &["definitions", "import", file.path().to_str().unwrap()]).2
    };
    let error = import("{\"queues\": [\n\n{\"name\": 7}]}");
    assert!(error.contains("line 3"), "{error}");

    let error = import(r#"{"queues": [{"name": "a"}, {"name": "b"}]}"#);
    let entries: Vec<_> = error.lines().skip(1).map(|line| line.split(':').next()).collect();
    assert_eq!(entries, [Some(r#"  queue "a""#), Some(r#"  queue "b""#)]);
}

#[test]
fn adding_a_vhost_again_keeps_what_is_not_given() {
    let broker = Options::shards(1).start();
    warrenmq(&broker, &["vhosts", "add", "shop", "--description=Tills"]);
    warrenmq(&broker, &["vhosts", "add", "shop", "--default-queue-type=quorum"]);
    let (_, table, _) = warrenmq(&broker, &["vhosts", "list"]);
    assert_eq!(row(&table, "shop"), ["shop", "0", "0", "quorum", "Tills"]);
}
