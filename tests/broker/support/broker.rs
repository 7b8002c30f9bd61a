//! The broker as a child process, with its data folder and its log.
//!
//! Dropping it kills the process, and prints the log if the test is failing.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Api, Channel, Connection, Login, wait_for};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub shards: usize,
    pub listen: String,
    /// The text of the configuration file, if there is to be one.
    pub config: Option<String>,
    pub environment: Vec<(String, String)>,
    pub flags: Vec<String>,
    /// In place of a temporary one.
    pub data_dir: Option<PathBuf>,
    /// A shell command that prepares the process, such as `ulimit -n 64`.
    pub prelude: Option<String>,
}

impl Options {
    pub fn shards(shards: usize) -> Self {
        Self { shards, listen: "127.0.0.1:0".to_owned(), ..Self::default() }
    }

    /// One shard, and enough of them that most messages cross from one to another.
    pub fn each() -> impl Iterator<Item = Self> {
        [1, 4].into_iter().map(Self::shards)
    }

    pub fn config(self, text: impl Into<String>) -> Self {
        Self { config: Some(text.into()), ..self }
    }

    /// Starts the process, which may yet fail.
    pub fn spawn(self) -> Broker {
        let folder = TempDir::new().unwrap();
        Broker { process: Process::spawn(&self, &folder), options: self, folder }
    }

    pub fn start(self) -> Broker {
        let broker = self.spawn();
        broker.wait_for_log("ready");
        broker
    }
}

/// A fresh broker for each of [`Options::each`], one after the other.
pub fn brokers() -> impl Iterator<Item = Broker> {
    Options::each().map(Options::start)
}

pub struct Broker {
    /// What the next start uses.
    pub options: Options,
    process: Process,
    folder: TempDir,
}

impl Broker {
    /// Where it listens for `protocol`: amqp, amqps, http or https.
    pub fn address(&self, protocol: &str) -> SocketAddr {
        let lines = self.log_entries("listening");
        let line = lines.iter().find(|line| line["protocol"] == protocol);
        let line = line.unwrap_or_else(|| panic!("the broker has no {protocol} listener"));
        line["address"].as_str().unwrap().parse().unwrap()
    }

    pub fn uri(&self) -> String {
        format!("amqp://guest:guest@{}/%2f", self.address("amqp"))
    }

    pub fn login(&self, login: &Login) -> Result<Connection, super::Closed> {
        Connection::open(self.address("amqp"), login)
    }

    pub fn connect(&self) -> Connection {
        self.login(&Login::default()).unwrap()
    }

    /// A channel on a connection of its own.
    pub fn channel(&self) -> Channel {
        self.connect().channel()
    }

    pub fn api(&self) -> Api {
        Api::new(self.address("http"), "guest", "guest")
    }

    pub fn data_dir(&self) -> PathBuf {
        data_dir(&self.options, &self.folder)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process.child)
    }

    /// All that the latest process has written to standard error.
    pub fn log(&self) -> String {
        self.process.log.lock().unwrap().join("\n")
    }

    /// The entries whose `message` field is the given one.
    pub fn log_entries(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.filter(|entry| entry["message"] == message).collect()
    }

    pub fn wait_for_log(&self, message: &str) -> Value {
        wait_for(&format!("the log entry '{message}'"), || {
            let ended = self.process.log_reader.is_finished();
            let entry = self.log_entries(message).pop();
            assert!(entry.is_some() || !ended, "the broker ended without logging '{message}'");
            entry
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for the process to end and for its log to be complete.
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let Process { child, log_reader, .. } = &mut self.process;
        wait_for("the broker to exit", || {
            child.try_wait().unwrap().filter(|_| log_reader.is_finished())
        })
    }

    /// Stops it with SIGTERM, which must succeed. Drop clients first: it waits for their answer.
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        let status = self.wait_for_exit();
        assert!(status.success(), "a clean stop ended with {status}");
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.wait_for_exit();
    }

    /// Starts the process again on the same folder; it may yet fail.
    pub fn respawn(&mut self) {
        self.process = Process::spawn(&self.options, &self.folder);
    }

    /// Starts the stopped or killed broker on the same folder, and on new ports.
    pub fn start_again(&mut self, shards: usize) {
        self.options.shards = shards;
        self.respawn();
        self.wait_for_log("ready");
    }

    /// A clean stop, then a start with one shard more, which moves most queues.
    pub fn restart(&mut self) {
        self.stop();
        self.start_again(self.options.shards + 1);
    }

    /// SIGKILL, then a start with one shard more.
    pub fn crash_and_restart(&mut self) {
        self.kill();
        self.start_again(self.options.shards + 1);
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- log of the broker with {} shards\n{}", self.options.shards, self.log());
        }
    }
}

fn data_dir(options: &Options, folder: &TempDir) -> PathBuf {
    options.data_dir.clone().unwrap_or_else(|| folder.path().join("data"))
}

struct Process {
    child: Child,
    log: Arc<Mutex<Vec<String>>>,
    log_reader: JoinHandle<()>,
}

impl Process {
    fn spawn(options: &Options, folder: &TempDir) -> Self {
        let script = format!("{}\nexec \"$0\" \"$@\"", options.prelude.as_deref().unwrap_or(""));
        let mut command = Command::new("sh");
        command.args(["-ec", &script, env!("CARGO_BIN_EXE_warrenmq")]);
        command.arg("serve").arg("--data-dir").arg(data_dir(options, folder));
        command.args(["--listen", &options.listen, "--http-listen", "127.0.0.1:0"]);
        command.args(["--shards", &options.shards.to_string(), "--log-format", "json"]);
        if let Some(config) = &options.config {
            let path = folder.path().join("warrenmq.toml");
            std::fs::write(&path, config).unwrap();
            command.arg("--config").arg(path);
        }
        command.args(&options.flags).envs(options.environment.clone());
        let mut child = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();

        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let log = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&log);
        let log_reader = thread::spawn(move || {
            lines.for_each(|line| sink.lock().unwrap().push(line));
        });
        Self { child, log, log_reader }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
