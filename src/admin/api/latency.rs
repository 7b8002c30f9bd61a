//! The latency histograms: of one shard or all, since the start or for a recent window.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::prelude::*;
use crate::admin::history::{self, LONGEST_WINDOW, NAMES};
use crate::base::ShardId;
use crate::latency::{Histogram, Percentiles};

/// Points of a curve for each halving of what lies above them.
const POINTS_PER_HALVING: u32 = 5;

#[derive(Deserialize)]
struct Question {
    shard: Option<u16>,
    window: Option<u64>,
}

pub async fn report(caller: Caller, uri: Uri) -> Result<Json<Value>> {
    let (node, Question { shard, window }) = (&caller.node, json::query(&uri)?);
    let (shard, count, longest) =
        (shard.map(ShardId), node.broker.shards(), LONGEST_WINDOW.as_secs());
    if shard.is_some_and(|shard| shard.index() >= count) {
        return Err(Refusal::bad_request(format!("shard must be from 0 to {}", count - 1)));
    } else if window.is_some_and(|seconds| !(1..=longest).contains(&seconds)) {
        return Err(Refusal::bad_request(format!("window must be from 1 to {longest} seconds")));
    }
    let now = node.broker.clock.now();
    let start =
        window.map(|it| node.samples().history.before(now, Duration::from_secs(it)).clone());
    let merged = node.merged_histograms(shard, start.as_ref()).await;
    Ok(Json(json!({
        "window_seconds": start.map(|start| (now - start.taken_at).as_secs_f64()),
        "histograms": Value::from_iter(NAMES.into_iter().zip(merged.iter().map(describe))),
    })))
}

fn describe(histogram: &Histogram) -> Value {
    let points = histogram.iter_quantiles(POINTS_PER_HALVING).filter(|_| !histogram.is_empty());
    let curve = points.map(|it| json!([it.quantile_iterated_to(), it.value_iterated_to()]));
    json!({
        "percentiles": Percentiles::from(histogram),
        "curve": Value::from_iter(curve),
        "encoded": BASE64_STANDARD.encode(history::encode(histogram)),
    })
}
