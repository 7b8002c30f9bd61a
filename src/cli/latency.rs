//! `warrenmq latency`: a running broker's histograms, as percentiles and a chart.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, ValueEnum};
use hdrhistogram::serialization::Deserializer;
use serde::Deserialize;
use serde_json::Value;

use super::api::Api;
use super::output::{Output, print_line};
use super::{Action, input};
use crate::latency::{Histogram, Percentiles, distribution_chart, percentile_table, to_hgrm};

#[derive(Args)]
pub struct Latency {
    /// Only the recent past, such as 1m [default: since the broker started]
    #[arg(long, value_name = "DURATION", value_parser = input::duration)]
    window: Option<Duration>,
    /// Only this shard [default: all, merged]
    #[arg(long, value_name = "N")]
    shard: Option<u64>,
    /// Each shard in turn
    #[arg(long, conflicts_with = "shard")]
    per_shard: bool,
    /// Print one histogram in HdrHistogram's .hgrm format
    #[arg(long, value_name = "STAGE", conflicts_with_all = ["per_shard", "json"])]
    hgrm: Option<Stage>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Stage {
    PublishToDelivery,
    DeliveryToAck,
    PublishToConfirm,
    Sync,
}

#[derive(Deserialize)]
struct Report {
    shard: Option<u64>,
    window_seconds: Option<f64>,
    histograms: BTreeMap<String, Encoded>,
}

#[derive(Deserialize)]
struct Encoded {
    encoded: String,
}

impl Action for Latency {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        let shards = match self.per_shard {
            true => (0..api.get::<Vec<Value>>(&["shards"], &[])?.len() as u64).map(Some).collect(),
            false => vec![self.shard],
        };
        let replies: Vec<_> =
            shards.into_iter().map(|shard| self.fetch(api, shard)).collect::<Result<_>>()?;
        let reports: Vec<_> = replies.iter().map(Report::deserialize).collect::<Result<_, _>>()?;
        if let Some(stage) = self.hgrm {
            return print_line(to_hgrm(&reports[0].histogram(stage)?).trim_end());
        }
        let text = reports.iter().map(Report::describe).collect::<Result<Vec<_>>>()?.join("\n\n");
        let json = if self.per_shard { replies.into() } else { replies[0].clone() };
        output.print(&json, |_| text)
    }
}

impl Latency {
    /// The API's reply, with the shard that it is about.
    fn fetch(&self, api: &Api, shard: Option<u64>) -> Result<Value> {
        let seconds = self.window.map(|window| window.as_secs_f64().ceil() as u64);
        let values = [("shard", shard), ("window", seconds)]
            .map(|(key, number)| (key, number.map(|number| number.to_string())));
        let query: Vec<_> =
            values.iter().filter_map(|(key, text)| Some((*key, text.as_deref()?))).collect();
        let mut reply: Value = api.get(&["latency"], &query)?;
        ensure!(reply.is_object(), "{} does not report latency", api.url());
        reply["shard"] = shard.into();
        Ok(reply)
    }
}

impl Stage {
    /// Its key in the API.
    fn key(self) -> &'static str {
        match self {
            Stage::PublishToDelivery => "publish_to_delivery",
            Stage::DeliveryToAck => "delivery_to_ack",
            Stage::PublishToConfirm => "publish_to_confirm",
            Stage::Sync => "sync",
        }
    }
}

impl Report {
    fn histogram(&self, stage: Stage) -> Result<Histogram> {
        let context = || format!("the broker sent no readable {} histogram", stage.key());
        let Encoded { encoded } = self.histograms.get(stage.key()).with_context(context)?;
        let bytes = BASE64_STANDARD.decode(encoded).with_context(context)?;
        Deserializer::new().deserialize(&mut bytes.as_slice()).with_context(context)
    }

    fn describe(&self) -> Result<String> {
        let scope = self.shard.map_or("All shards".into(), |shard| format!("Shard {shard}"));
        let period = (self.window_seconds)
            .map_or("since the start".into(), |seconds| format!("last {seconds:.0} s"));
        let stages: Vec<_> = (Stage::value_variants().iter())
            .map(|&stage| Ok((stage.key().replace('_', " "), self.histogram(stage)?)))
            .collect::<Result<_>>()?;
        let summaries: Vec<_> = (stages.iter())
            .map(|(name, histogram)| (name.clone(), Percentiles::from(histogram)))
            .collect();
        let table = percentile_table(&format!("{scope}, {period}"), &summaries);
        Ok(match distribution_chart(&stages) {
            Some(chart) => format!("{table}\n\n{chart}"),
            None => table,
        })
    }
}
