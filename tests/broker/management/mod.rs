//! The management API, definitions and metrics.

mod clients;
mod definitions;
mod http;
mod lists;
mod monitoring;
mod objects;
mod statuses;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::{Value, json};

use crate::support::{Api, Broker, Options, PATIENCE};

/// guest:guest
pub const GUEST: &str = "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=";

pub fn start() -> (Broker, Api) {
    let broker = Options::shards(2).start();
    let api = broker.api();
    (broker, api)
}

pub fn status(api: &Api, method: &str, path: &str, body: Value) -> u16 {
    api.request(method, path, body).0
}

pub fn grant(api: &Api, vhost: &str, user: &str, [configure, write, read]: [&str; 3]) {
    let patterns = json!({"configure": configure, "write": write, "read": read});
    api.put(&format!("/api/permissions/{vhost}/{user}"), patterns);
}

/// Its password is its name. It may do everything in `/`.
pub fn add_user(api: &Api, name: &str, tags: &str) {
    api.put(&format!("/api/users/{name}"), json!({"password": name, "tags": tags}));
    grant(api, "%2F", name, [".*"; 3]);
}

fn column(list: &Value, name: &str) -> Value {
    list.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

pub fn dial(address: SocketAddr) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// Sends exactly these headers, and gives all that comes back.
pub fn converse(mut stream: impl Read + Write, request: &str, headers: &[&str]) -> String {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let mut reply = Vec::new();
    let _ = stream
        .write_all(format!("{request} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n").as_bytes())
        .and_then(|()| stream.read_to_end(&mut reply));
    String::from_utf8(reply).unwrap()
}
