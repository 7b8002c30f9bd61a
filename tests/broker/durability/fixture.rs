//! A data folder of format 1, which every version that claims to read that format must.
//!
//! [`write_history`] is how it was made, and [`assert_history`] is what it holds. It has a
//! checkpoint, an index and a snapshot from a clean stop, and after those a tail with every kind
//! of record and a journal with every kind of change. `warrenmq check` lists its queues.

use serde_json::{Value, json};
use warrenmq::wire::method::*;

use super::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

/// A path of the management API, and what is put there.
fn objects(name: &str) -> [(String, Value); 9] {
    let policy = json!({ "pattern": "^limited$", "definition": { "max-length": 7 } });
    [
        ("vhosts/{}", json!({ "description": "a vhost" })),
        ("users/{}", json!({ "password": "secret", "tags": ["monitoring"] })),
        ("permissions/%2F/{}", json!({ "configure": "^c", "write": "^w", "read": "^r" })),
        (
            "topic-permissions/%2F/{}",
            json!({ "exchange": "amq.topic", "write": "^a", "read": "^b" }),
        ),
        ("policies/%2F/{}", policy.clone()),
        ("operator-policies/%2F/{}", policy),
        ("exchanges/%2F/{}", json!({ "type": "topic", "durable": true })),
        ("queues/%2F/{}", json!({ "durable": true, "arguments": { "x-max-priority": 2, "x-queue-type": "classic" } })),
        ("vhost-limits/{}/max-queues", json!({ "value": 9 })),
    ]
    .map(|(path, body)| (format!("/api/{}", path.replace("{}", name)), body))
}

fn unique(body: &str) -> Message<'static> {
    Message::to("unique", body).persistent().header("x-deduplication-header", "key")
}

fn write_history(broker: &mut Broker) {
    let channel = broker.channel();
    channel.declare("plain");
    channel.publish_confirmed(["1", "2", "3"].map(|body| Message::to("plain", body).persistent()));
    drop(channel);
    broker.stop();
    broker.start_again(1);

    let (api, channel) = (broker.api(), broker.channel());
    for (path, body) in objects("kept").into_iter().chain(objects("removed")) {
        api.put(&path, body);
    }
    for (path, _) in objects("removed").iter().rev() {
        assert_eq!(api.request("DELETE", path, Value::Null).0, 204, "{path}");
    }
    api.put("/api/user-limits/kept/max-channels", json!({ "value": 5 }));
    channel.declare_with("unique", table! { "x-message-deduplication" => true });
    channel.declare_with("quorum", table! { "x-queue-type" => "quorum" });
    let arguments = table! { "x-delayed-type" => "fanout" };
    channel.call(ExchangeDeclare { arguments, ..exchange("later", "x-delayed-message") });
    channel.declare("delayed");
    channel.bind("delayed", "later", "");
    ["kept", "quorum", "plain"].iter().for_each(|queue| channel.bind(queue, "kept", "a.#"));
    channel.call(QueueUnbind {
        queue: "plain",
        exchange: "kept",
        routing_key: "a.#",
        ..Default::default()
    });

    let shared = Message::new("kept", "a.b", "shared").persistent().priority(1).header("h", 1);
    channel.publish_confirmed([shared, unique("first")]);
    channel.ack(channel.get("plain").unwrap().tag);
    channel.requeue(channel.get("quorum").unwrap().tag);
    // There is one log, so this confirm covers all before it.
    channel
        .publish_confirmed([Message::new("later", "", "due").persistent().header("x-delay", 1000)]);
    broker.kill();
}

fn assert_history(broker: &Broker) {
    let (api, channel) = (broker.api(), broker.channel());
    let get = |path: &str| api.request("GET", path, Value::Null);
    for ((kept, body), (removed, _)) in objects("kept").iter().zip(&objects("removed")).take(8) {
        let found = get(kept).1;
        let found = if found.is_array() { &found[0] } else { &found };
        for (field, value) in body.as_object().unwrap().iter().filter(|it| it.0 != "password") {
            assert_eq!(&found[field], value, "{field} of {kept}");
        }
        assert_eq!(get(removed).0, 404, "{removed}");
    }
    assert_eq!(get("/api/vhost-limits/kept").1[0]["value"]["max-queues"], 9);
    assert_eq!(get("/api/user-limits/kept").1[0]["value"]["max-channels"], 5);
    broker.login(&Login::new("kept", "secret", "/")).unwrap();

    channel.publish_confirmed([unique("second"), Message::new("kept", "a", "new")]);
    assert_eq!(drain_marked(&channel, "plain"), ["2!", "3!"]);
    assert_eq!(drain_marked(&channel, "unique"), ["first!"]);
    assert_eq!(drain_marked(&channel, "kept"), ["shared!", "new"]);
    let shared = channel.get("quorum").unwrap();
    assert_eq!((&*shared.routing_key, shared.header("h")), ("a.b", Some(1.into())));
    assert_eq!(shared.header("x-delivery-count").unwrap().as_integer(), Some(1));
    assert_eq!(channel.wait_and_get("delayed").text(), "due");
}

/// Without the zeros that files are grown by, which is most of their size.
fn copy_trimmed(from: &Path, to: &Path) {
    for (path, bytes) in contents(from) {
        let used = bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0) + 32;
        let copy = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, &bytes[..used.min(bytes.len())]).unwrap();
    }
}

#[test]
fn a_folder_of_format_1_is_read() {
    for options in Options::each() {
        let folder = tempfile::tempdir().unwrap();
        copy_trimmed(FIXTURE.as_ref(), folder.path());
        assert_history(&Options { data_dir: Some(folder.path().into()), ..options }.start());
    }
}

/// With `WRITE_FIXTURE=FOLDER` this keeps a copy, as the fixture of a new format.
#[test]
fn the_same_history_is_kept_today() {
    let mut broker = Options::shards(1).start();
    write_history(&mut broker);
    if let Some(folder) = std::env::var_os("WRITE_FIXTURE") {
        copy_trimmed(&broker.data_dir(), folder.as_ref());
    }
    broker.start_again(2);
    assert_history(&broker);
}
