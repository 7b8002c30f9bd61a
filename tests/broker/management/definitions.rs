//! Import and export.

use serde_json::{Value, json};
use warrenmq::wire::method::QueueDeclare;

use super::{column, start, status};
use crate::support::{Login, Options};

/// One of everything, in the order of an export.
fn shop() -> Value {
    let cap = json!({"pattern": "", "apply-to": "queues", "definition": {"max-length": 9}, "priority": 0});
    json!({
        "users": [{
            "name": "till", "tags": ["monitoring"], "limits": {"max-channels": 4},
            "password_hash": "c2FsdLvS25LbSYh8fPEA4iTr5tkdkb7THtL+ML69vn+U3jwk", "hashing_algorithm": "rabbit_password_hashing_sha256",
        }],
        "vhosts": [{
            "name": "shop", "description": "d", "tags": ["t"], "default_queue_type": "quorum",
            "metadata": {"description": "d", "tags": ["t"], "default_queue_type": "quorum"},
        }],
        "permissions": [{"user": "till", "vhost": "shop", "configure": "", "write": ".*", "read": "^o"}],
        "topic_permissions": [{"user": "till", "vhost": "shop", "exchange": "x", "write": "a", "read": ""}],
        "parameters": [
            {"vhost": "shop", "component": "operator_policy", "name": "cap", "value": cap},
            {"vhost": "shop", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 0}},
        ],
        "policies": [{
            "vhost": "shop", "name": "p", "pattern": "^o", "apply-to": "all", "priority": 1,
            "definition": {"message-ttl": 5},
        }],
        "queues": [{
            "vhost": "shop", "name": "orders", "durable": true, "auto_delete": false,
            "arguments": {"x-queue-type": "classic"},
        }],
        "exchanges": [{
            "vhost": "shop", "name": "x", "type": "topic", "durable": true, "auto_delete": false,
            "internal": false, "arguments": {},
        }],
        "bindings": [{
            "vhost": "shop", "source": "x", "destination": "orders", "destination_type": "queue",
            "routing_key": "#", "arguments": {"n": 1},
        }],
    })
}

#[test]
fn what_is_imported_is_exported_again_after_a_crash() {
    let (mut broker, api) = start();
    assert_eq!([(); 2].map(|()| status(&api, "POST", "/api/definitions", shop())), [204, 204]);
    broker.crash_and_restart();
    let (api, channel) = (broker.api(), broker.channel());
    channel.call(QueueDeclare { queue: "mine", exclusive: true, ..Default::default() });
    channel.bind("mine", "amq.topic", "#");
    broker.login(&Login::new("till", "open sesame", "shop")).unwrap();

    let mut export = api.get("/api/definitions");
    for defaults in ["users", "vhosts", "permissions"] {
        export[defaults].as_array_mut().unwrap().remove(0);
    }
    shop().as_object().unwrap().iter().for_each(|(name, list)| assert_eq!(&export[name], list));

    let part = api.get("/api/definitions/shop");
    assert!(part["users"].is_null() && part["queues"][0]["vhost"].is_null(), "{part}");
    api.put("/api/vhosts/copy", json!({}));
    assert_eq!(status(&api, "POST", "/api/definitions/copy", part.clone()), 204);
    assert_eq!(api.get("/api/definitions/copy"), part);
}

#[test]
fn what_a_file_does_not_call_transient_survives_a_restart() {
    let (mut broker, api) = start();
    let entries = json!([{"name": "kept"}, {"name": "lost", "durable": false}]);
    let file = json!({"queues": entries, "exchanges": entries});
    assert_eq!(status(&api, "POST", "/api/definitions/%2F", file), 204);
    broker.restart();
    let export = broker.api().get("/api/definitions");
    for section in ["queues", "exchanges"] {
        assert_eq!(column(&export[section], "name"), json!(["kept"]));
    }
}

#[test]
fn a_refused_import_names_every_obstacle_and_changes_nothing() {
    let (_broker, api) = start();
    let before = api.get("/api/definitions");
    let obstacles = [
        ("parameters", json!({"name": "move", "component": "shovel", "value": {"uri": "secret"}})),
        ("global_parameters", json!({"name": "mqtt_port_to_vhost_mapping"})),
        ("Queues", json!({"name": "Queues"})),
        ("queues", json!({"name": "log", "arguments": {"x-queue-type": "stream"}})),
        ("exchanges", json!({"name": "dice", "type": "x-random"})),
        ("policies", json!({"name": "mirror", "pattern": "", "definition": {"ha-mode": "all"}})),
    ];
    for obstacles in obstacles.chunks(1).chain([&obstacles[..]]) {
        let mut file = shop();
        for (section, entry) in obstacles {
            let mut entry = entry.clone();
            entry["vhost"] = json!("shop");
            file[section] =
                file[section].as_array().into_iter().flatten().cloned().chain([entry]).collect();
        }
        let (status, answer) = api.request("POST", "/api/definitions", file);
        let reason = answer["reason"].as_str().unwrap();
        assert_eq!((status, answer["problems"].as_array().unwrap().len()), (400, obstacles.len()));
        assert!(
            obstacles.iter().all(|(_, it)| reason.contains(&it["name"].to_string())),
            "{reason}"
        );
        assert!(!reason.contains("secret"));
        assert_eq!(api.get("/api/definitions"), before);
    }
}

#[test]
fn a_file_is_imported_at_each_start_and_a_bad_one_prevents_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!("\u{feff}{:#}", shop()).replace('\n', "\r\n");
    std::fs::write(&file, &text).unwrap();
    let mut broker = Options::shards(1).config(format!("definitions = {:?}", file.path())).start();
    assert_eq!(column(&broker.api().get("/api/queues"), "name"), json!(["orders"]));

    std::fs::write(&file, text.replace("topic\"", "fanout\"")).unwrap();
    broker.restart();
    assert_eq!(broker.api().get("/api/exchanges/shop/x")["type"], "topic");

    std::fs::write(&file, text.replace("message-ttl", "ha-mode")).unwrap();
    broker.stop();
    broker.respawn();
    assert!(!broker.wait_for_exit().success());
    assert!(broker.log().contains("ha-mode"), "{}", broker.log());
}
