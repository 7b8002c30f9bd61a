//! HTTP Basic logins. The client learns only that one failed; the log says why.

use std::net::SocketAddr;

use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::oneshot;

use super::browser;
use super::error::{Refusal, Result};
use super::node::Node;
use crate::auth::{Credentials, Tag, User};

pub async fn log_in(node: &Node, peer: SocketAddr, headers: &HeaderMap, tag: &Tag) -> Result<User> {
    let refusal = || Refusal::new(StatusCode::UNAUTHORIZED, "not_authorized", "Not_Authorized");
    let credentials = credentials(headers).ok_or_else(refusal)?;
    let name = credentials.user.clone();
    let is_local = browser::is_local(peer, headers);
    let user = verify(node, peer, is_local, credentials).await.map_err(|why| {
        let user = &name[..name.floor_char_boundary(u8::MAX.into())];
        tracing::warn!(%peer, ?user, why, "HTTP login refused");
        refusal()
    })?;
    match [&Tag::Management, tag].into_iter().find(|tag| !user.acts_as(tag)) {
        Some(Tag::Monitoring) => Err(Refusal::not_authorised("Not monitor user")),
        Some(missing) => Err(Refusal::not_authorised(format!("Not {} user", missing.as_str()))),
        None => Ok(user),
    }
}

fn credentials(headers: &HeaderMap) -> Option<Credentials> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    let mut fields = decoded.splitn(2, |byte| *byte == b':');
    let (user, password) = (str::from_utf8(fields.next()?).ok()?.into(), fields.next()?.into());
    scheme.eq_ignore_ascii_case("basic").then_some(Credentials { user, password })
}

/// The error is for the log alone.
async fn verify(
    node: &Node,
    peer: SocketAddr,
    is_local: bool,
    credentials: Credentials,
) -> std::result::Result<User, &'static str> {
    let name = credentials.user.clone();
    let user = node.topology(move |topology| topology.user(&name).cloned()).await;
    let user = user.ok_or("no such user")?;
    let source = peer.ip().to_canonical();
    if !user.may_log_in_from(if is_local { source } else { [0; 4].into() }) {
        return Err("this user may connect from loopback only, to a local name and by no proxy");
    }
    let (reply, later) = oneshot::channel();
    let reply = move |is_right| _ = reply.send(is_right);
    let is_right =
        match node.broker.verifier.verify(source, credentials, user.password.clone(), reply) {
            Some(is_right) => is_right,
            None => later.await == Ok(true),
        };
    if is_right { Ok(user) } else { Err("wrong password") }
}
