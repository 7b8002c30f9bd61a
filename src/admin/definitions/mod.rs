//! Definitions files, in RabbitMQ's format.
//!
//! An import adds to what exists, all of it or nothing. One that is refused names every entry
//! that stands in its way, and not only the first.

mod export;
mod plan;

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use axum::Json;
use axum::body::{Body, to_bytes};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
pub(super) use export::export;
pub use plan::Plan;
use serde_json::json;

use super::caller::Caller;
use super::error::{Refusal, Result};
use super::node::in_background;
use crate::topology::{Command, Topology};

const LISTED_PROBLEMS: usize = 100;

/// For a broker that is starting. Queues and exchanges that exist stay as they are, so that what
/// clients have done since the last start cannot prevent this one.
pub fn import_file(path: &Path, topology: &mut Topology) -> anyhow::Result<()> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let refused = format!("cannot import {}", path.display());
    let mut plan = Plan::read(&bytes, None).map_err(|reason| anyhow!("{refused}: {reason}"))?;
    plan.steps.retain(|(_, command)| !redeclares(command, topology));
    let problems = plan.try_on(topology);
    ensure!(problems.is_empty(), "{refused}: {}", report(&problems));
    tracing::info!(file = %path.display(), "definitions imported");
    Ok(())
}

fn redeclares(command: &Command, topology: &Topology) -> bool {
    match command {
        Command::DeclareQueue(new) => {
            topology.vhost(&new.vhost).is_some_and(|it| it.queue(new.name.as_bytes()).is_some())
        }
        Command::DeclareExchange(new) => {
            topology.vhost(&new.vhost).is_some_and(|it| it.exchange(new.name.as_bytes()).is_some())
        }
        _ => false,
    }
}

pub(super) async fn import(caller: Caller, body: Body) -> Result<Response> {
    // The guard has read it, within its limit.
    let bytes = to_bytes(body, usize::MAX).await.map_err(Refusal::bad_request)?;
    let vhost = caller.optional("vhost").map(String::from);
    let read = move || Plan::read(&bytes, vhost.as_deref()).map_err(Refusal::bad_request);
    let plan = in_background(read.clone()).await?;
    let mut failure = None;
    if plan.problems.is_empty() {
        let commands = plan.steps.into_iter().map(|(_, command)| command).collect();
        match caller.execute(Command::Batch(commands)).await {
            Ok(status) => return Ok(status.into_response()),
            Err(refusal) => failure = Some(refusal.reason),
        }
    }
    // Reading it again costs a refused import time, and spares a good one a copy of everything.
    let mut copy = caller.node.topology(Topology::clone).await;
    let mut problems = in_background(move || read().map(|plan| plan.try_on(&mut copy))).await?;
    problems.extend(failure.filter(|_| problems.is_empty()));
    let reply = json!({"error": "bad_request", "reason": report(&problems), "problems": problems});
    Ok((StatusCode::BAD_REQUEST, Json(reply)).into_response())
}

fn report(problems: &[String]) -> String {
    let mut lines = vec!["nothing was imported, because of these entries:".to_owned()];
    lines.extend(problems.iter().take(LISTED_PROBLEMS).map(|problem| format!("  {problem}")));
    if let unlisted @ 1.. = problems.len().saturating_sub(LISTED_PROBLEMS) {
        lines.push(format!("  and {unlisted} more"));
    }
    lines.join("\n")
}
