//! A client of the management API.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;

use super::PATIENCE;

pub struct Api {
    agent: Agent,
    address: SocketAddr,
    authorization: String,
}

impl Api {
    pub fn new(address: SocketAddr, user: &str, password: &str) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(PATIENCE)).build().into();
        let authorization =
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
        Self { agent, address, authorization }
    }

    /// The status and body of the answer. A null `body` sends none, and an answer that is not
    /// JSON comes back as a string.
    pub fn request(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address))
            .header("authorization", &self.authorization)
            .header("content-type", "application/json");
        let response = match body {
            Value::Null => self.agent.run(request.body(()).unwrap()),
            body => self.agent.run(request.body(body.to_string()).unwrap()),
        };
        let mut response = response.unwrap();
        let body = response.body_mut().read_to_string().unwrap();
        (response.status().as_u16(), serde_json::from_str(&body).unwrap_or(Value::String(body)))
    }

    /// The body of an answer that must be 200.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, answer) = self.request("GET", path, Value::Null);
        assert_eq!(status, 200, "GET {path}: {answer}");
        answer
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: Value) {
        let (status, answer) = self.request("PUT", path, body);
        assert!(matches!(status, 201 | 204), "PUT {path} gave {status}: {answer}");
    }
}
