//! The `warrenmq` program as a shell meets it, against a server that gives set replies.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::crypto::aws_lc_rs;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

/// Answers each request with the next reply, and keeps what it was asked.
struct Server {
    url: String,
    requests: mpsc::Receiver<Request>,
}

struct Request {
    head: String,
    body: Value,
}

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Server {
    fn start(replies: &[(u16, Value)]) -> Server {
        Server::start_with(None, replies)
    }

    fn start_with(tls: Option<Arc<ServerConfig>>, replies: &[(u16, Value)]) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        let replies = replies.to_vec();
        thread::spawn(move || {
            for reply in replies {
                let socket = listener.accept().unwrap().0;
                let request = match tls.clone().map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(session) => answer(StreamOwned::new(session, socket), reply),
                    None => answer(socket, reply),
                };
                let _ = request.map(|request| sender.send(request));
            }
        });
        Server { url, requests }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = warrenmq(arguments);
        command.env("WARRENMQ_URL", &self.url);
        command
    }

    fn run(&self, arguments: &[&str], input: &str) -> Outcome {
        run(&mut self.command(arguments), input)
    }

    /// The next request, which must begin with `start`.
    fn expect(&self, start: &str) -> Request {
        let request = self.requests.recv().unwrap();
        assert!(request.head.starts_with(start), "{}", request.head);
        request
    }
}

fn answer(stream: impl Read + Write, (status, reply): (u16, Value)) -> io::Result<Request> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while stream.read_line(&mut head)? > "\r\n".len() {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let reply = if reply.is_null() { String::new() } else { reply.to_string() };
    let headers = format!("connection: close\r\ncontent-length: {}", reply.len());
    write!(stream.get_mut(), "HTTP/1.1 {status} \r\n{headers}\r\n\r\n{reply}")?;
    Ok(Request { head, body: serde_json::from_slice(&body).unwrap_or_default() })
}

fn warrenmq(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warrenmq"));
    command.args(arguments).env_clear().stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(command: &mut Command, input: &str) -> Outcome {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(input.as_bytes()).unwrap();
    drop(writer);
    let output = command.stdin(reader).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Outcome { status: output.status.code(), stdout, stderr }
}

impl Outcome {
    fn succeeded(self) -> String {
        assert_eq!((self.status, self.stderr.as_str()), (Some(0), ""));
        self.stdout
    }

    fn failed_with(self, text: &str) {
        assert_eq!(self.status, Some(1));
        assert!(self.stderr.contains(text), "{}", self.stderr);
    }
}

#[test]
fn a_list_fetches_only_what_it_needs_and_filters_sorts_and_escapes() {
    let queues = json!([
        {"name": "a1", "messages": 1},
        {"name": "b", "messages": 9},
        {"name": "a\u{1b}", "messages": 5},
    ]);
    let server = Server::start(&[(200, queues)]);
    let list = ["queues", "list", "--vhost=/", "--columns=name", "--filter=^a", "--sort=messages"];
    assert_eq!(server.run(&list, "").succeeded(), "name\na\\u{1b}\na1\n");
    server.expect("GET /api/queues/%2F?columns=name%2Cname%2Cmessages ");
}

#[test]
fn both_passwords_come_from_standard_input() {
    let server = Server::start(&[(404, Value::Null), (201, Value::Null)]);
    let add = ["users", "add", "a/b", "--tags=management", "--user=root", "--password-stdin"];
    server.run(&add, "old one\r\nnew one\r\n").succeeded();
    server.expect("GET /api/users/a%2Fb ");
    let request = server.expect("PUT /api/users/a%2Fb ");
    assert!(request.head.contains(&BASE64_STANDARD.encode("root:old one")));
    assert_eq!(request.body, json!({"tags": ["management"], "password": "new one"}));
}

#[test]
fn adding_a_user_never_replaces_one() {
    let server = Server::start(&[(200, json!({"name": "a"}))]);
    server.run(&["users", "add", "a"], "secret\n").failed_with("user 'a' exists");
}

#[test]
fn a_binding_is_deleted_by_its_key_and_arguments() {
    let bindings = json!([
        {"routing_key": "k", "arguments": {}, "properties_key": "k"},
        {"routing_key": "k", "arguments": {"n": 1}, "properties_key": "k~x"},
    ]);
    let server = Server::start(&[(200, bindings), (204, Value::Null)]);
    server
        .run(&["bindings", "delete", "x", "q", "--routing-key=k", "--argument=n=1"], "")
        .succeeded();
    server.expect("GET /api/bindings/%2F/e/x/q/q ");
    server.expect("DELETE /api/bindings/%2F/e/x/q/q/k%7Ex ");
}

#[test]
fn the_reason_for_closing_may_be_in_any_language() {
    let server = Server::start(&[(204, Value::Null)]);
    server.run(&["connections", "close", "a -> b", "--reason=adiós"], "").succeeded();
    let request = server.expect("DELETE /api/connections/a%20-%3E%20b ");
    assert!(request.head.contains("x-reason: adiós\r\n"));
}

#[test]
fn failures_name_their_cause() {
    let server = Server::start(&[
        (401, json!({"reason": "Login failed"})),
        (404, json!({"reason": "Not Found"})),
        (400, json!({"reason": "bad\u{1b}name"})),
        (200, json!({"routed": false})),
    ]);
    server.run(&["status"], "").failed_with("refused user 'guest': Login failed");
    server.run(&["queues", "purge", "q"], "").failed_with("not found: queues '/' 'q'");
    server.run(&["vhosts", "add", "v"], "").failed_with("bad\\u{1b}name (HTTP 400)");
    server.run(&["queues", "publish", "q"], "body").failed_with("no queue took the message");
    server.run(&["queues", "delete", ""], "").failed_with("a name cannot be empty");
    server.run(&["status", "--url=localhost:1"], "").failed_with("--url must look like");
}

#[test]
fn a_silent_broker_is_given_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    run(&mut warrenmq(&["status", "--timeout=50ms", "--url", &url]), "")
        .failed_with(&format!("no answer from {url}: timeout"));
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    let server = Server::start(&[(200, json!([]))]);
    for arguments in [["queues", "list"], ["completions", "bash"]] {
        let (_, writer) = io::pipe().unwrap();
        run(server.command(&arguments).stdout(writer), "").succeeded();
    }
}

#[test]
fn https_trusts_only_the_authority_it_is_given() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let authority = tempfile::NamedTempFile::new().unwrap();
    fs::write(&authority, identity.cert.pem()).unwrap();
    let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into());
    let server =
        Server::start_with(Some(tls.unwrap().into()), &[(200, json!([])), (200, json!([]))]);
    let list = ["users", "list", "--json"];
    server.run(&list, "").failed_with("--ca");
    let trusting = run(server.command(&list).env("WARRENMQ_CA", authority.path()), "");
    assert_eq!(trusting.succeeded(), "[]\n");
}

#[test]
fn an_export_is_private_and_imports_after_an_editor_on_windows() {
    let definitions = json!({"users": [{"name": "é"}]});
    let server = Server::start(&[(200, definitions.clone()), (204, Value::Null)]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("definitions.json");
    server.run(&["definitions", "export", path.to_str().unwrap()], "").succeeded();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0);

    let edited = format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n"));
    server.run(&["definitions", "import"], &edited).succeeded();
    server.expect("GET /api/definitions ");
    assert_eq!(server.expect("POST /api/definitions ").body, definitions);
    server.run(&["definitions", "import"], "{\n,").failed_with("line 2");
}

#[test]
fn top_shows_shards_queues_and_alarms() {
    let sample = [
        (200, json!({"object_totals": {"queues": 3}})),
        (200, json!([{"disk_free_alarm": true}])),
        (200, json!([{"shard": 0, "load": 0.5}])),
        (200, json!({"items": [{"name": "orders"}]})),
    ];
    let server = Server::start(&[sample.clone(), sample].concat());
    let text = server.run(&["top", "--count=1", "--interval=1ms"], "").succeeded();
    for expected in ["3 queues", "ALARM", "█████░░░░░  50%", "orders"] {
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn the_environment_overrides_the_file_and_a_flag_overrides_both() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "shards = 3").unwrap();
    let mut doctor = warrenmq(&["doctor"]);
    assert!(run(doctor.env("WARRENMQ_CONFIG", file.path()), "").stdout.contains("for 3 shard"));
    assert!(run(doctor.env("WARRENMQ_SHARDS", "4"), "").stdout.contains("for 4 shard"));
    assert!(run(doctor.arg("--shards=5"), "").stdout.contains("for 5 shard"));
}
