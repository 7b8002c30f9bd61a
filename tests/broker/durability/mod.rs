//! What the data folder keeps through stops, crashes, damage and disks in trouble.

mod crashes;
mod damage;
mod disk_use;
mod fixture;
mod folder;
mod full_disk;
mod restart;
mod slow_disk;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::support::*;

/// Segments of 256 KiB, the smallest, so that little data rolls and compacts them.
const SMALL_SEGMENTS: &str = "memory_limit = \"1 MiB\"";

fn persistent(queue: &str) -> Message<'_> {
    Message::to(queue, "").persistent()
}

/// Every file below a folder, in order.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    files(folder).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn check(broker: &Broker) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warrenmq"));
    command.args(["check", "--data-dir"]).arg(broker.data_dir()).output().unwrap()
}

/// Takes every ready message. The body of a redelivered one ends in `!`.
fn drain_marked(channel: &Channel, queue: &str) -> Vec<String> {
    let mark = |message: &Delivery| message.text() + if message.redelivered { "!" } else { "" };
    channel.drain(queue).iter().map(mark).collect()
}
