//! Every path, grouped by who may use it.

use std::sync::Arc;

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{any, delete, get, post, put};

use super::api::{
    bindings, channels, connections, consumers, exchanges, health, latency, limits, messages,
    overview, permissions, policies, queues, users, vhosts,
};
use super::error::Refusal;
use super::guard::{self, BODY_BYTES, DEFINITIONS_BYTES, PUBLISH_BYTES, Rule};
use super::node::Node;
use super::{browser, dashboard, definitions, metrics};
use crate::auth::Tag::{Administrator, Management, Monitoring, Policymaker};

pub fn router(node: &Arc<Node>) -> Router {
    let rule =
        |tag| Rule { tag, overseer: Administrator, needs_vhost: true, body_bytes: BODY_BYTES };
    let publishing =
        Router::new().route("/exchanges/{vhost}/{name}/publish", post(messages::publish));
    let groups = [
        (resources(), rule(Management)),
        (publishing, Rule { body_bytes: PUBLISH_BYTES, ..rule(Management) }),
        (activity(), Rule { overseer: Monitoring, ..rule(Management) }),
        (health_checks(), rule(Management)),
        (monitoring(), rule(Monitoring)),
        (policymaking(), rule(Policymaker)),
        (administration(), rule(Administrator)),
        (creation(), Rule { needs_vhost: false, ..rule(Administrator) }),
        (transfer(), Rule { body_bytes: DEFINITIONS_BYTES, ..rule(Administrator) }),
    ];
    let api = groups.into_iter().fold(Router::new(), |api, (group, rule)| {
        api.merge(group.route_layer(from_fn_with_state((Arc::clone(node), rule), guard::admit)))
    });
    Router::new()
        .nest("/api", api.route("/{*unknown}", any(async || Refusal::no_object())))
        .route("/metrics", get(metrics::scrape).with_state(Arc::clone(node)))
        .route_layer(from_fn(browser::protect))
        .merge(dashboard::routes())
}

/// Users reach the vhosts that they have permissions in.
fn resources() -> Router {
    const BETWEEN: &str = "/bindings/{vhost}/e/{source}/{kind}/{destination}";
    Router::new()
        .route("/queues", get(queues::list))
        .route("/queues/detailed", get(queues::list))
        .route("/queues/{vhost}", get(queues::list))
        .route("/queues/{vhost}/{name}", get(queues::get).put(queues::put).delete(queues::delete))
        .route("/queues/{vhost}/{name}/contents", delete(queues::purge))
        .route("/queues/{vhost}/{name}/get", post(messages::get))
        .route("/queues/{vhost}/{name}/bindings", get(bindings::to_queue))
        .route("/exchanges", get(exchanges::list))
        .route("/exchanges/{vhost}", get(exchanges::list))
        .route("/exchanges/{vhost}/{name}", get(exchanges::get).put(exchanges::put))
        .route("/exchanges/{vhost}/{name}", delete(exchanges::delete))
        .route("/exchanges/{vhost}/{name}/route", post(exchanges::route))
        .route("/exchanges/{vhost}/{name}/bindings/source", get(bindings::from_exchange))
        .route("/exchanges/{vhost}/{name}/bindings/destination", get(bindings::to_exchange))
        .route("/bindings", get(bindings::list))
        .route("/bindings/{vhost}", get(bindings::list))
        .route(BETWEEN, get(bindings::between).post(bindings::post))
        .route(&format!("{BETWEEN}/{{key}}"), get(bindings::get).delete(bindings::delete))
        .route("/policies", get(policies::list::<false>))
        .route("/policies/{vhost}", get(policies::list::<false>))
        .route("/operator-policies", get(policies::list::<true>))
        .route("/operator-policies/{vhost}", get(policies::list::<true>))
        .route("/connections/{name}", delete(connections::close))
        .route("/connections/username/{user}", delete(connections::close))
        .route("/aliveness-test/{vhost}", get(health::aliveness))
}

/// Users see their own connections and vhosts, and monitors see all.
fn activity() -> Router {
    Router::new()
        .route("/overview", get(overview::overview))
        .route("/whoami", get(users::whoami))
        .route("/version", get(overview::version))
        .route("/cluster-name", get(overview::cluster_name))
        .route("/extensions", get(overview::none))
        .route("/feature-flags", get(overview::feature_flags))
        .route("/deprecated-features", get(overview::none))
        .route("/deprecated-features/used", get(overview::none))
        .route("/user-limits", get(limits::of_users))
        .route("/user-limits/{user}", get(limits::of_users))
        .route("/vhosts", get(vhosts::list))
        .route("/vhosts/{vhost}", get(vhosts::get))
        .route("/vhosts/{vhost}/connections", get(connections::list))
        .route("/vhosts/{vhost}/channels", get(channels::list))
        .route("/vhost-limits", get(limits::of_vhosts))
        .route("/vhost-limits/{vhost}", get(limits::of_vhosts))
        .route("/connections", get(connections::list))
        .route("/connections/{name}", get(connections::get))
        .route("/connections/{name}/channels", get(channels::list))
        .route("/connections/username/{user}", get(connections::list))
        .route("/channels", get(channels::list))
        .route("/channels/{channel}", get(channels::get))
        .route("/consumers", get(consumers::list))
        .route("/consumers/{vhost}", get(consumers::list))
}

fn health_checks() -> Router {
    let checks = Router::new()
        .route("/alarms", get(health::alarms))
        .route("/local-alarms", get(health::alarms))
        .route("/certificate-expiration/{within}/{unit}", get(health::certificate))
        .route("/port-listener/{port}", get(health::port))
        .route("/protocol-listener/{protocols}", get(health::protocols))
        .route("/below-node-connection-limit", get(health::connection_limit))
        .route("/ready-to-serve-clients", get(health::connection_limit))
        .route("/virtual-hosts", get(health::in_service))
        .route("/is-in-service", get(health::in_service))
        .route("/node-is-quorum-critical", get(health::in_service))
        .route("/quorum-queues-without-elected-leaders/all-vhosts", get(health::in_service))
        .route("/quorum-queues-without-elected-leaders/vhost/{vhost}", get(health::in_service))
        .route("/metadata-store/initialized", get(health::in_service))
        .route("/metadata-store/initialized/with-data", get(health::in_service));
    Router::new().nest("/health/checks", checks).route("/healthchecks/node", get(health::alarms))
}

fn monitoring() -> Router {
    Router::new()
        .route("/nodes", get(overview::nodes))
        .route("/nodes/{name}", get(overview::node))
        .route("/shards", get(overview::shards))
        .route("/latency", get(latency::report))
}

fn policymaking() -> Router {
    Router::new()
        .route("/policies/{vhost}/{name}", get(policies::get::<false>).put(policies::put::<false>))
        .route("/policies/{vhost}/{name}", delete(policies::delete::<false>))
        .route("/parameters", get(policies::parameters))
        .route("/parameters/{component}", get(policies::parameters))
        .route("/parameters/{component}/{vhost}", get(policies::parameters))
        .route("/parameters/{component}/{vhost}/{name}", get(policies::parameter))
        .route("/global-parameters", get(overview::none))
}

fn administration() -> Router {
    const OPERATOR_POLICY: &str = "/operator-policies/{vhost}/{name}";
    Router::new()
        .route("/vhosts/{vhost}", delete(vhosts::delete))
        .route("/vhosts/{vhost}/permissions", get(permissions::list::<false>))
        .route("/vhosts/{vhost}/topic-permissions", get(permissions::list::<true>))
        .route("/vhost-limits/{vhost}/{limit}", put(limits::set).delete(limits::lift))
        .route("/users", get(users::list))
        .route("/users/without-permissions", get(users::without_permissions))
        .route("/users/bulk-delete", post(users::delete_many))
        .route("/users/{user}", get(users::get).put(users::put).delete(users::delete))
        .route("/users/{user}/permissions", get(permissions::list::<false>))
        .route("/users/{user}/topic-permissions", get(permissions::list::<true>))
        .route("/user-limits/{user}/{limit}", put(limits::set).delete(limits::lift))
        .route("/permissions", get(permissions::list::<false>))
        .route("/permissions/{vhost}/{user}", get(permissions::get).delete(permissions::delete))
        .route("/topic-permissions", get(permissions::list::<true>))
        .route("/topic-permissions/{vhost}/{user}", get(permissions::get_topics))
        .route("/topic-permissions/{vhost}/{user}", delete(permissions::delete_topics))
        .route("/topic-permissions/{vhost}/{user}/{exchange}", delete(permissions::delete_topics))
        .route(OPERATOR_POLICY, get(policies::get::<true>).put(policies::put::<true>))
        .route(OPERATOR_POLICY, delete(policies::delete::<true>))
}

/// These have their own answer to a vhost that does not exist.
fn creation() -> Router {
    Router::new()
        .route("/vhosts/{vhost}", put(vhosts::put))
        .route("/permissions/{vhost}/{user}", put(permissions::put))
        .route("/topic-permissions/{vhost}/{user}", put(permissions::put_topic))
}

fn transfer() -> Router {
    let both = || get(definitions::export).post(definitions::import);
    Router::new()
        .route("/all-configuration", both())
        .route("/definitions", both())
        .route("/definitions/{vhost}", both())
}
