//! Every endpoint against every tag, in a vhost where the user has permissions and in another.

use std::collections::BTreeSet;

use serde_json::json;

use crate::management::{add_user, start, status};
use crate::support::Api;

const TAGS: [&str; 6] =
    ["own", "impersonator", "management", "policymaker", "monitoring", "administrator"];
const ANY: &[&str] = &["management", "policymaker", "monitoring", "administrator"];
const MONITORS: &[&str] = &["monitoring", "administrator"];
const POLICYMAKERS: &[&str] = &["policymaker", "administrator"];
const ADMINISTRATORS: &[&str] = &["administrator"];
const NOBODY: &[&str] = &[];

/// Who is let in where they have permissions, who where they have none, and to what. `V` is the vhost.
const MATRIX: [(&[&str], &[&str], &str); 7] = [
    (
        ANY,
        MONITORS,
        "GET overview, GET whoami, GET version, GET cluster-name, GET extensions, GET feature-flags,
        GET deprecated-features, GET deprecated-features/used, GET user-limits, GET user-limits/_,
        GET vhosts, GET vhosts/V, GET vhosts/V/connections, GET vhosts/V/channels, GET vhost-limits,
        GET vhost-limits/V, GET connections, GET connections/_, GET connections/_/channels,
        GET channels, GET channels/_, GET consumers, GET consumers/V, GET healthchecks/node,
        GET health/checks/alarms, GET health/checks/local-alarms, GET health/checks/virtual-hosts,
        GET health/checks/certificate-expiration/_/_, GET health/checks/port-listener/_,
        GET health/checks/protocol-listener/_, GET health/checks/below-node-connection-limit,
        GET health/checks/ready-to-serve-clients, GET health/checks/is-in-service,
        GET health/checks/node-is-quorum-critical, GET health/checks/metadata-store/initialized,
        GET health/checks/metadata-store/initialized/with-data,
        GET health/checks/quorum-queues-without-elected-leaders/all-vhosts",
    ),
    (
        ANY,
        ADMINISTRATORS,
        "GET queues, GET queues/detailed, GET queues/V, GET queues/V/q, GET queues/V/q/bindings,
        GET exchanges, GET exchanges/V, GET exchanges/V/x, POST exchanges/V/x/route,
        GET exchanges/V/x/bindings/source, GET exchanges/V/x/bindings/destination, GET bindings,
        GET bindings/V, GET bindings/V/e/x/q/q, GET bindings/V/e/x/q/q/k, GET policies,
        GET policies/V, GET operator-policies, GET operator-policies/V, DELETE connections/_,
        GET aliveness-test/V, GET health/checks/quorum-queues-without-elected-leaders/vhost/V",
    ),
    (
        ANY,
        NOBODY,
        "PUT queues/V/q, PUT exchanges/V/x, POST bindings/V/e/x/q/q, POST exchanges/V/x/publish,
        POST queues/V/q/get, DELETE queues/V/q/contents, DELETE bindings/V/e/x/q/q/k,
        DELETE queues/V/q, DELETE exchanges/V/x",
    ),
    (MONITORS, NOBODY, "GET nodes, GET nodes/_, GET shards, GET latency, GET connections/username/_"),
    (
        POLICYMAKERS,
        ADMINISTRATORS,
        "PUT policies/V/p, GET policies/V/p, DELETE policies/V/p, GET parameters, GET parameters/_,
        GET parameters/_/V, GET parameters/_/V/_, GET global-parameters",
    ),
    (
        ADMINISTRATORS,
        ADMINISTRATORS,
        "PUT operator-policies/V/p, GET operator-policies/V/p, DELETE operator-policies/V/p,
        PUT vhost-limits/V/max-queues, DELETE vhost-limits/V/max-queues, GET vhosts/V/permissions,
        GET vhosts/V/topic-permissions, GET definitions, GET definitions/V, POST definitions,
        POST definitions/V, PUT vhosts/_, DELETE vhosts/_, DELETE connections/username/_,
        GET all-configuration, POST all-configuration",
    ),
    (
        ADMINISTRATORS,
        ADMINISTRATORS,
        "PUT users/_, GET users, GET users/_, GET users/without-permissions, GET users/_/permissions,
        GET users/_/topic-permissions, PUT user-limits/_/max-channels,
        DELETE user-limits/_/max-channels, PUT permissions/V/_, GET permissions, GET permissions/V/_,
        DELETE permissions/V/_, PUT topic-permissions/V/_, GET topic-permissions,
        GET topic-permissions/V/_, DELETE topic-permissions/V/_, DELETE topic-permissions/V/_/x,
        POST users/bulk-delete, DELETE users/_",
    ),
];

fn endpoints(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.split(',').map(|endpoint| endpoint.trim().split_once(' ').unwrap())
}

#[test]
fn nobody_gets_where_they_do_not_belong() {
    let (broker, guest) = start();
    let body = json!({
        "routing_key": "k", "payload": "", "count": 1, "ackmode": "ack_requeue_true", "value": 9,
        "pattern": "", "definition": {"max-length": 1}, "tags": "", "users": [],
        "exchange": "x", "configure": "", "write": "", "read": "",
    });
    guest.put("/api/vhosts/foreign", json!({}));
    for tag in TAGS {
        add_user(&guest, tag, tag);
        let api = Api::new(broker.address("http"), tag, tag);
        for vhost in ["%2F", "foreign"] {
            guest.put(&format!("/api/queues/{vhost}/q"), json!({}));
            guest.put(&format!("/api/exchanges/{vhost}/x"), json!({}));
            let binding = format!("/api/bindings/{vhost}/e/x/q/q");
            assert_eq!(status(&guest, "POST", &binding, body.clone()), 201);
        }
        for (at_home, abroad, list) in MATRIX {
            for (method, path) in endpoints(list) {
                let abroad = if path.contains('V') { abroad } else { at_home };
                for (vhost, admitted) in [("foreign", abroad), ("%2F", at_home)] {
                    let path = format!("/api/{}", path.replace('V', vhost));
                    let body =
                        if matches!(method, "PUT" | "POST") { body.clone() } else { json!(null) };
                    let (status, answer) = api.request(method, &path, body);
                    assert!(![405, 500].contains(&status), "{method} {path}: {status}");
                    assert_eq!(
                        status != 401,
                        admitted.contains(&tag),
                        "{tag}: {method} {path}: {answer}"
                    );
                }
            }
        }
    }
    let stranger = Api::new(broker.address("http"), "administrator", "wrong");
    assert_eq!(status(&stranger, "GET", "/api/whoami", json!(null)), 401);
}

#[test]
fn the_matrix_has_every_route() {
    let source = include_str!("../../../src/admin/routes.rs");
    let routes = regex::Regex::new(r#"(?:route\(\s*|&str = )"/([a-z][^"]*)""#).unwrap();
    let parameter = regex::Regex::new(r"\{\w+\}").unwrap();
    let tested: BTreeSet<_> =
        MATRIX.iter().flat_map(|row| endpoints(row.2)).map(|it| it.1).collect();
    let routes: Vec<_> = routes.captures_iter(source).map(|route| route[1].to_owned()).collect();
    assert!(routes.len() > 80);
    for route in routes.iter().filter(|route| *route != "metrics") {
        let pattern = format!("^(health/checks/)?{}$", parameter.replace_all(route, "[^/]+"));
        let pattern = regex::Regex::new(&pattern).unwrap();
        assert!(tested.iter().any(|path| pattern.is_match(path)), "{route} is not in the matrix");
    }
}
