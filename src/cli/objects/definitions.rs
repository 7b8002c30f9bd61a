//! Definitions files, in RabbitMQ's format.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::cli::api::Api;
use crate::cli::output::{self, Output};
use crate::cli::{Action, input};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// An export holds password hashes.
const OWNER_ONLY: u32 = 0o600;

#[derive(Subcommand)]
pub enum Definitions {
    /// Write the broker's definitions as JSON
    Export(Transfer),
    /// Add a file's definitions to the broker, all or nothing
    Import(Transfer),
}

#[derive(Args)]
pub struct Transfer {
    /// A file, or - for standard input or output
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Only the topology and policies of this virtual host
    #[arg(long)]
    vhost: Option<String>,
}

impl Action for Definitions {
    fn run(self, api: &Api, output: &Output) -> Result<()> {
        match self {
            Definitions::Export(transfer) => transfer.write(&api.get(&transfer.path(), &[])?),
            Definitions::Import(transfer) => {
                match api.post_text(&transfer.path(), &transfer.read()?)? {
                    Value::Null => Ok(()),
                    report => output.print_object(&report),
                }
            }
        }
    }
}

impl Transfer {
    fn path(&self) -> Vec<&str> {
        ["definitions"].into_iter().chain(self.vhost.as_deref()).collect()
    }

    fn is_standard_stream(&self) -> bool {
        self.file == Path::new("-")
    }

    fn read(&self) -> Result<Vec<u8>> {
        let (mut bytes, name) = if self.is_standard_stream() {
            (input::rest_of_stdin()?, "standard input".to_owned())
        } else {
            let name = self.file.display().to_string();
            (fs::read(&self.file).with_context(|| format!("cannot read {name}"))?, name)
        };
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        serde_json::from_slice::<IgnoredAny>(&bytes)
            .with_context(|| format!("{name} is not JSON in UTF-8"))?;
        Ok(bytes)
    }

    fn write(&self, definitions: &Value) -> Result<()> {
        let json = output::to_json(definitions)?;
        if self.is_standard_stream() {
            return output::print_line(&json);
        }
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(OWNER_ONLY);
        options
            .open(&self.file)
            .and_then(|mut file| writeln!(file, "{json}"))
            .with_context(|| format!("cannot write {}", self.file.display()))
    }
}
