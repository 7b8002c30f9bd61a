//! The report files that were asked for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use warrenmq::latency::to_hgrm;

use super::{Distribution, Report, chart, html};

#[derive(Args)]
pub struct Files {
    /// Write every figure as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write one self-contained page with the comparison, and throughput and percentile plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the comparison chart
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Write each latency histogram into this folder, as WORKLOAD-BROKER-EVENT.hgrm
    #[arg(long, value_name = "FOLDER")]
    hgrm: Option<PathBuf>,
}

impl Files {
    /// Fails before the runs on a mistake that would otherwise show only after them.
    pub fn check_folders(&self) -> Result<()> {
        for file in [&self.json, &self.html, &self.svg].into_iter().flatten() {
            let has_folder = std::path::absolute(file)?.parent().is_some_and(Path::is_dir);
            ensure!(has_folder, "cannot write {}: its folder does not exist", file.display());
            ensure!(!file.is_dir(), "cannot write {}: it is a folder", file.display());
        }
        self.hgrm.iter().try_for_each(|folder| {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))
        })
    }

    pub fn write(&self, report: &Report) -> Result<()> {
        if let Some(file) = &self.json {
            save(file, &serde_json::to_string_pretty(report)?)?;
        }
        if let Some(file) = &self.html {
            save(file, &html::page(report))?;
        }
        if let Some(file) = &self.svg {
            save(file, &chart::chart(report))?;
        }
        let Some(folder) = &self.hgrm else { return Ok(()) };
        for series in &report.series {
            for Distribution { broker, event, latency } in series.distributions() {
                let label =
                    report.brokers[broker].label.replace(|c: char| !c.is_alphanumeric(), "_");
                let name = format!("{}-{label}-{event}.hgrm", series.scenario.name);
                save(&folder.join(name), &to_hgrm(&latency.0))?;
            }
        }
        Ok(())
    }
}

fn save(file: &Path, text: &str) -> Result<()> {
    std::fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}
