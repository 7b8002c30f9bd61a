//! What guards the listener: logins, other sites, and limits.

use super::{GUEST, converse, dial, start};
use crate::support::{Api, Broker, Options, wait_until};

fn code(broker: &Broker, request: &str, headers: &[&str]) -> String {
    converse(dial(broker.address("http")), request, headers).chars().skip(9).take(3).collect()
}

#[test]
fn a_browser_is_asked_for_a_login_unless_the_page_asks_itself() {
    let (broker, _) = start();
    for (header, is_asked) in [("Authorization: Basic ???", true), ("X-Requested-With: a", false)] {
        let reply = converse(dial(broker.address("http")), "GET /api/overview", &[header]);
        assert!(reply.starts_with("HTTP/1.1 401"), "{reply}");
        assert_eq!(reply.contains("www-authenticate: Basic"), is_asked);
    }
}

#[test]
fn another_site_cannot_act_through_a_browser() {
    let (broker, api) = start();
    let put = |header| code(&broker, "PUT /api/vhosts/v", &[GUEST, "Host: localhost:1", header]);
    for header in [
        "Origin: http://other.example",
        "Origin: http://localhost:2",
        "Origin: null",
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
    ] {
        assert_eq!(put(header), "403", "{header}");
    }
    assert_eq!(api.get("/api/vhosts").as_array().unwrap().len(), 1);
    assert_eq!(
        ["Origin: http://localhost:1", "Sec-Fetch-Site: same-origin"].map(put),
        ["201", "204"]
    );
}

#[test]
fn loopback_earns_nothing_under_a_public_name_or_through_a_proxy() {
    let (broker, api) = start();
    super::add_user(&api, "ann", "monitoring");
    let public = Options::shards(1).config("public_metrics = true").start();
    for (header, expected) in [
        ("Host: localhost:15672", "200"),
        ("Host: [::1]:15672", "200"),
        ("Host: rebound.example:15672", "401"),
        ("Host: 127.0.0.1.rebound.example", "401"),
        ("X-Forwarded-For: 192.0.2.1", "401"),
    ] {
        assert_eq!(code(&broker, "GET /api/whoami", &[GUEST, header]), expected, "{header}");
        assert_eq!(code(&broker, "GET /metrics", &[header]), expected, "{header}");
        assert_eq!(
            code(&broker, "GET /metrics", &["Authorization: Basic YW5uOmFubg==", header]),
            "200"
        );
        assert_eq!(code(&public, "GET /metrics", &[header]), "200");
    }
}

#[test]
fn a_body_past_its_limit_is_refused_unread() {
    let (broker, _) = start();
    for (request, bytes) in [
        ("PUT /api/queues/%2F/q", 128 << 10),
        ("POST /api/exchanges/%2F/amq.direct/publish", 20 << 20),
        ("POST /api/definitions", 128 << 20),
    ] {
        let length = format!("Content-Length: {}", bytes + 1);
        assert_eq!(code(&broker, request, &[GUEST, &length]), "413");
    }
}

#[test]
fn a_refusal_reaches_a_client_that_has_much_to_send() {
    let (broker, _) = start();
    let stranger = Api::new(broker.address("http"), "guest", "wrong");
    assert_eq!(stranger.request("POST", "/api/definitions", " ".repeat(16 << 20).into()).0, 401);
}

#[test]
fn connections_past_the_budget_are_closed_and_amqp_goes_on() {
    let (broker, _) = start();
    let idle: Vec<_> = (0..300).map(|_| dial(broker.address("http"))).collect();
    assert_eq!(code(&broker, "GET /api/whoami", &[GUEST]), "");
    broker.channel().declare("q");
    drop(idle);
    wait_until("a free seat", || code(&broker, "GET /api/whoami", &[GUEST]) == "200");
}
