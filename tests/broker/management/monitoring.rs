//! Totals, rates, health checks, latency and metrics.

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::serialization::Deserializer;
use serde_json::{Value, json};
use warrenmq::latency::Histogram;

use super::{column, start, status};
use crate::support::{Broker, Channel, Message, Options, wait_until};

/// Five are published and confirmed: one is acked, one unacked, and three are ready.
fn make_traffic(broker: &Broker, queue: &str) -> Channel {
    let channel = broker.channel();
    channel.declare(queue);
    channel.publish_confirmed((0..5).map(|_| Message::to(queue, "body").persistent()));
    channel.ack(channel.get(queue).unwrap().tag);
    channel.get(queue).unwrap();
    channel.assert_quiet(&[queue]);
    channel
}

#[test]
fn every_view_agrees_on_the_totals() {
    let (broker, api) = start();
    let _channel = make_traffic(&broker, "q");
    let overview = api.get("/api/overview");
    let (queue, vhost) = (api.get("/api/queues/%2F/q"), api.get("/api/vhosts/%2F"));
    for view in [&overview["queue_totals"], &queue, &vhost] {
        let depths = ["messages", "messages_ready", "messages_unacknowledged"];
        assert_eq!(depths.map(|name| &view[name]), [4, 3, 1]);
    }
    for view in [&overview, &queue, &vhost] {
        assert_eq!(
            ["publish", "deliver_get", "ack"].map(|it| &view["message_stats"][it]),
            [5, 2, 1]
        );
    }
    assert_eq!(overview["message_stats"]["confirm"], 5);
    assert_eq!(["queues", "connections"].map(|it| &overview["object_totals"][it]), [1, 1]);
    let published = column(&api.get("/api/shards"), "published");
    assert_eq!(published[queue["shard"].as_u64().unwrap() as usize], 5);
    assert!(api.get("/api/nodes")[0]["mem_used"].as_u64().unwrap() > 1 << 20);
}

#[test]
fn rates_rise_with_traffic() {
    let (broker, api) = start();
    let channel = make_traffic(&broker, "q");
    for path in ["/api/overview", "/api/queues/%2F/q", "/api/vhosts/%2F"] {
        wait_until("a rate", || {
            channel.fill("q", ["more"]);
            api.get(path)["message_stats"]["publish_details"]["rate"].as_f64().unwrap() > 0.0
        });
    }
}

#[test]
fn latency_is_merged_or_by_shard_and_a_window_forgets() {
    let (broker, api) = start();
    let _channel = make_traffic(&broker, "q");
    let confirms = |query| {
        api.get(&format!("/api/latency?{query}"))["histograms"]["publish_to_confirm"].take()
    };
    let count = |query| confirms(query)["percentiles"]["count"].as_u64().unwrap();
    assert_eq!([count(""), count("shard=0") + count("shard=1"), count("window=900")], [5; 3]);

    let all = confirms("");
    let bytes = BASE64_STANDARD.decode(all["encoded"].as_str().unwrap()).unwrap();
    let decoded: Histogram = Deserializer::new().deserialize(&mut bytes.as_slice()).unwrap();
    assert_eq!(all["curve"].as_array().unwrap().last().unwrap(), &json!([1.0, decoded.max()]));
    wait_until("the window to pass", || count("window=1") == 0);
    for query in ["shard=2", "window=0", "window=901"] {
        assert_eq!(status(&api, "GET", &format!("/api/latency?{query}"), Value::Null), 400);
    }
}

#[test]
fn metrics_have_the_totals_a_bounded_number_of_queues_and_all_that_grafana_shows() {
    let (broker, api) = start();
    let queues: Value = (0..300).map(|number| json!({"name": number.to_string()})).collect();
    assert_eq!(status(&api, "POST", "/api/definitions/%2F", json!({"queues": queues})), 204);
    let _channel = make_traffic(&broker, r#"a"} 1\"#);
    let page = api.get("/metrics");
    let page = page.as_str().unwrap();
    for line in [
        "rabbitmq_queues 301.0",
        "rabbitmq_queue_messages_ready 3.0",
        "rabbitmq_global_messages_acknowledged_total 1.0",
        r#"rabbitmq_detailed_queue_messages{vhost="/",queue="a\"} 1\\"} 4.0"#,
        r#"warrenmq_publish_to_confirm_seconds_bucket{le="50.0"} 5"#,
    ] {
        assert!(page.lines().any(|other| other == line), "no {line} in {page}");
    }
    assert_eq!(page.matches("rabbitmq_detailed_queue_messages{").count(), 100);
    let names = regex::Regex::new("(rabbit|warren)mq_[a-z_]+").unwrap();
    for name in names.find_iter(include_str!("../../../tuning/grafana-dashboard.json")) {
        assert!(page.contains(&format!("\n{}", name.as_str())), "no {}", name.as_str());
    }
}

#[test]
fn health_checks_fail_for_what_is_wrong() {
    let healthy = Options::shards(1).start();
    let full =
        Options::shards(1).config("disk_free_limit = '1000 PB'\nlimits.connections = 1").start();
    let _connection = full.connect();
    let port = format!("health/checks/port-listener/{}", healthy.address("amqp").port());
    for (path, expected) in [
        ("health/checks/alarms", [200, 503]),
        ("aliveness-test/%2F", [200, 503]),
        ("health/checks/below-node-connection-limit", [200, 503]),
        (&port, [200, 503]),
        ("health/checks/protocol-listener/amqp", [200, 200]),
        ("health/checks/protocol-listener/amqp,mqtt", [503, 503]),
    ] {
        let ask =
            |broker: &Broker| status(&broker.api(), "GET", &format!("/api/{path}"), Value::Null);
        assert_eq!([&healthy, &full].map(ask), expected, "{path}");
    }
}
