//! Writes the log on a thread of its own, so that a slow reader of it never holds up a shard.
//!
//! Lines that find the queue full are dropped and counted.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::Duration;

use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

const QUEUED_LINES: usize = 1024;
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// The sender is dropped once the bytes are written.
type Line = (Vec<u8>, Sender<()>);

#[derive(Clone)]
pub struct LogWriter {
    lines: SyncSender<Line>,
    dropped: Arc<AtomicU64>,
    waits: bool,
}

impl LogWriter {
    pub fn start() -> io::Result<Self> {
        let (lines, queue) = mpsc::sync_channel(QUEUED_LINES);
        let writer = Self { lines, dropped: Arc::default(), waits: false };
        let dropped = Arc::clone(&writer.dropped);
        std::thread::Builder::new().name("log".into()).spawn(move || work(&queue, &dropped))?;
        Ok(writer)
    }

    /// Gives the lines so far a moment to be written.
    pub fn finish(&self) {
        self.send(Vec::new(), true);
    }

    fn send(&self, bytes: Vec<u8>, waits: bool) {
        let (done, written) = mpsc::channel();
        if self.lines.try_send((bytes, done)).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        } else if waits {
            let _ = written.recv_timeout(FLUSH_TIME);
        }
    }
}

fn work(queue: &Receiver<Line>, dropped: &AtomicU64) {
    while let Ok(first) = queue.recv() {
        for (bytes, _done) in [first].into_iter().chain(queue.try_iter()) {
            // A closed log must not end the broker.
            let _ = io::stderr().write_all(&bytes);
        }
        if let dropped_lines @ 1.. = dropped.swap(0, Relaxed) {
            tracing::warn!(dropped_lines, "the log could not keep up");
        }
    }
}

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.send(line.to_vec(), self.waits);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl MakeWriter<'_> for LogWriter {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        self.clone()
    }

    /// An error may be the process's last word, and no client can cause one.
    fn make_writer_for(&self, event: &Metadata) -> Self {
        Self { waits: *event.level() == Level::ERROR, ..self.clone() }
    }
}
