//! Verifies every live message of a stopped broker, without changing anything.

use std::io;

use super::recovery::Survey;
use super::source::{SegmentFile, Source};
use super::{Folder, Log};
use crate::base::{Map, QueueId, ShardId};

#[derive(Debug, Default)]
pub struct LogReport {
    pub directory: String,
    pub stopped_cleanly: bool,
    pub segments: usize,
    pub disk_bytes: u64,
    pub queues: Map<QueueId, QueueContents>,
    /// The file and offset of each damaged record.
    pub damage: Vec<(String, usize)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct QueueContents {
    pub messages: u64,
    pub body_bytes: u64,
    pub damaged: u64,
}

pub fn verify(
    folder: &Folder,
    shard: ShardId,
    exists: &dyn Fn(QueueId) -> bool,
) -> io::Result<LogReport> {
    let directory = folder.directory(shard, Log::Durable);
    let Survey { catalog, corrupt, clean, .. } = Survey::take(&directory, exists)?;
    let mut report = LogReport {
        directory: directory.path.clone(),
        stopped_cleanly: clean,
        segments: catalog.segments.len(),
        disk_bytes: catalog.disk_bytes(),
        queues: Map::default(),
        damage: corrupt
            .into_iter()
            .map(|(id, gap)| (directory.segment_path(id), gap.start))
            .collect(),
    };
    let lanes = catalog.lanes.iter();
    let mut runs: Vec<_> =
        lanes.flat_map(|(key, lane)| lane.runs.iter().map(move |run| (*key, lane, run))).collect();
    runs.sort_by_key(|(.., run)| (run.segment, run.slot));
    let (mut index, mut segment) = (None, None);
    for (key, lane, run) in runs {
        let contents = report.queues.entry(key.queue).or_default();
        let segment = SegmentFile::open(&mut segment, &directory, run.segment)?;
        for entry in Source::new(&catalog, key, lane, run).live_entries(&directory, &mut index)? {
            if segment.intact_message(&entry).is_some() {
                contents.messages += 1;
                contents.body_bytes += u64::from(entry.body_bytes);
            } else {
                contents.damaged += 1;
                report.damage.push((directory.segment_path(run.segment), entry.offset as usize));
            }
        }
    }
    Ok(report)
}
