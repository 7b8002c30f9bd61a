//! `warrenmq check`: what a stopped broker's data folder holds, and what of it is damaged.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::output::Output;
use super::table::Format::{Bytes, Number, Text};
use super::table::{self, Column};
use crate::config::{Config, ServeFlags};
use crate::server::check::{Findings, check};

const LOG_COLUMNS: &[Column] = &[
    Column("LOG", "directory", Text),
    Column("SHARD", "shard", Number),
    Column("SEGMENTS", "segments", Number),
    Column("DISK", "disk_bytes", Bytes),
    Column("STOPPED CLEANLY", "stopped_cleanly", Text),
];
const QUEUE_COLUMNS: &[Column] = &[
    Column("VHOST", "vhost", Text),
    Column("NAME", "name", Text),
    Column("KIND", "kind", Text),
    Column("SHARD", "shard", Number),
    Column("MESSAGES", "messages", Number),
    Column("BODIES", "body_bytes", Bytes),
    Column("DAMAGED", "damaged", Number),
];
const DAMAGE_COLUMNS: &[Column] =
    &[Column("DAMAGED FILE", "file", Text), Column("OFFSET", "offset", Number)];

#[derive(Args)]
pub struct Check {
    /// The folder to check [default: the one that `serve` would use]
    #[arg(long, env = "WARRENMQ_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// TOML file of settings that names the folder
    #[arg(long, env = "WARRENMQ_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let Check { data_dir, config, output } = self;
        let folder = Config::load(&ServeFlags { data_dir, config, ..Default::default() })?.data_dir;
        let findings = check(&folder)?;
        let printed = output.print(&findings, describe);
        // Before the outcome of printing: a closed pipe counts as success, and damage must not.
        ensure!(findings.damage.is_empty(), "{} holds damaged records", folder.display());
        printed
    }
}

fn describe(Findings { logs, queues, damage }: &Findings) -> String {
    let verdict = match damage.is_empty() {
        true => "Nothing is damaged.".to_owned(),
        false => rows(DAMAGE_COLUMNS, damage),
    };
    [rows(LOG_COLUMNS, logs), rows(QUEUE_COLUMNS, queues), verdict].join("\n\n")
}

fn rows(columns: &[Column], findings: &[impl Serialize]) -> String {
    table::rows(columns, &findings.iter().map(|finding| json!(finding)).collect::<Vec<_>>())
}
