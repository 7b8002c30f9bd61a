//! What a request passes before its handler: login, tag, vhost, and only then reading its body.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{ConnectInfo, RawPathParams, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use futures_lite::StreamExt;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;

use super::caller::Caller;
use super::error::{Refusal, Result};
use super::login::log_in;
use super::node::Node;
use crate::auth::Tag;

pub const BODY_BYTES: usize = 128 << 10;
pub const PUBLISH_BYTES: usize = 20 << 20;
pub const DEFINITIONS_BYTES: usize = 128 << 20;
/// Of all the bodies above `BODY_BYTES` together. Others wait their turn.
pub const BODIES_BYTES: usize = DEFINITIONS_BYTES + PUBLISH_BYTES;
const BODY_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Rule {
    pub tag: Tag,
    /// Users with this tag reach every vhost; others, those that they have permissions in.
    pub overseer: Tag,
    /// Whether a `{vhost}` in the path must exist.
    pub needs_vhost: bool,
    pub body_bytes: usize,
}

pub async fn admit(
    State((node, rule)): State<(Arc<Node>, Rule)>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    path: RawPathParams,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let caller = match identify(&node, &rule, peer, &path, &head).await {
        Ok(caller) => caller,
        Err(refusal) => {
            let _ = timeout(BODY_TIME, discard(body, rule.body_bytes)).await;
            return Err(refusal);
        }
    };
    let (body, _room) =
        timeout(BODY_TIME, read(&node, body, rule.body_bytes)).await.map_err(|_| {
            let reason = format!("the body did not arrive within {BODY_TIME:?}");
            Refusal::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", reason)
        })??;
    let _turn = match head.method {
        Method::GET | Method::HEAD => node.readers.acquire().await.ok(),
        _ => None,
    };
    head.extensions.insert(caller);
    Ok(next.run(Request::from_parts(head, body)).await)
}

async fn identify(
    node: &Arc<Node>,
    rule: &Rule,
    peer: SocketAddr,
    path: &RawPathParams,
    head: &Parts,
) -> Result<Caller> {
    let user = log_in(node, peer, &head.headers, &rule.tag).await?;
    let caller = Caller {
        node: Arc::clone(node),
        oversees: user.acts_as(&rule.overseer),
        user: Arc::new(user),
        peer,
        path: path.iter().map(|(name, value)| (name.into(), value.into())).collect(),
    };
    if rule.needs_vhost {
        check_vhost(&caller, &head.method).await?;
    }
    Ok(caller)
}

async fn check_vhost(caller: &Caller, method: &Method) -> Result<()> {
    let Some(name) = caller.optional("vhost").map(String::from) else { return Ok(()) };
    let user = Arc::clone(&caller.user);
    let admits = caller.node.topology(move |all| Some(all.vhost(&name)?.admits(&user.name))).await;
    match admits {
        None if [Method::PUT, Method::POST].contains(method) => {
            Err(Refusal::not_found("vhost_not_found"))
        }
        None => Err(Refusal::no_object()),
        Some(false) if !caller.oversees => {
            Err(Refusal::not_authorised("User not authorised to access virtual host"))
        }
        Some(_) => Ok(()),
    }
}

async fn read(
    node: &Node,
    body: Body,
    most_bytes: usize,
) -> Result<(Body, Option<SemaphorePermit<'_>>)> {
    let too_large = || {
        let reason = format!("the body must arrive whole, and be at most {most_bytes} bytes");
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", reason)
    };
    let expected_bytes = body.size_hint().exact().map_or(most_bytes, |bytes| bytes as usize);
    let room = match expected_bytes {
        bytes if bytes > most_bytes => return Err(too_large()),
        ..=BODY_BYTES => None,
        bytes => node.bodies.acquire_many(bytes as u32).await.ok(),
    };
    Ok((to_bytes(body, most_bytes).await.map_err(|_| too_large())?.into(), room))
}

/// A client that is still sending would otherwise see a reset, and not the refusal.
async fn discard(body: Body, mut most_bytes: usize) -> Option<()> {
    let mut chunks = body.into_data_stream();
    loop {
        most_bytes = most_bytes.checked_sub(chunks.next().await?.ok()?.len())?;
    }
}
