//! A blocking client of the management API. Its errors say what to do next, and hold no password.

use std::fs;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request, Response, StatusCode, header, request};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Body};
use url::Url;

use super::input;

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const CONNECT_TIME: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(next_help_heading = "Reaching the broker")]
pub struct ApiFlags {
    /// The broker's HTTP address
    #[arg(long, global = true, env = "WARRENMQ_URL", hide_env_values = true)]
    #[arg(default_value = "http://127.0.0.1:15672")]
    url: String,
    /// Whom to log in as
    #[arg(long, global = true, env = "WARRENMQ_USER", default_value = "guest")]
    user: String,
    /// Other users of this host can see a flag: prefer the variable or --password-stdin
    #[arg(long, global = true, env = "WARRENMQ_PASSWORD", hide_env_values = true)]
    #[arg(default_value = "guest", allow_hyphen_values = true)]
    password: String,
    /// Take the password from the first line of standard input, or prompt for it on a terminal
    #[arg(long, global = true)]
    password_stdin: bool,
    /// Trust the authorities in this PEM file for https, in place of the public ones
    #[arg(long, global = true, env = "WARRENMQ_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// How long one request may take
    #[arg(long, global = true, env = "WARRENMQ_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "60s", value_parser = input::duration)]
    timeout: Duration,
}

pub struct Api {
    agent: Agent,
    /// Without a trailing slash.
    url: String,
    user: String,
    authorization: String,
}

/// The broker answered, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{explanation} (HTTP {})", status.as_u16())]
pub struct Refusal {
    status: StatusCode,
    explanation: String,
    /// The entries that stand in the way of an import.
    pub problems: Vec<String>,
}

/// Each `path` is the segments after `/api/`, and each `query` its pairs, both unescaped.
impl Api {
    pub fn new(flags: ApiFlags) -> Result<Api> {
        let url = base_url(&flags.url)?;
        let password = match flags.password_stdin {
            true => input::password("Password: ")?,
            false => flags.password,
        };
        let roots = flags.ca.as_deref().map_or(Ok(RootCerts::WebPki), read_authorities)?;
        // With neither proxies nor redirects, the password goes only where the user said.
        let settings = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIME))
            .timeout_global(Some(flags.timeout))
            .tls_config(TlsConfig::builder().root_certs(roots).build());
        let credentials = BASE64_STANDARD.encode(format!("{}:{password}", flags.user));
        Ok(Api {
            agent: settings.build().into(),
            url,
            user: flags.user,
            authorization: format!("Basic {credentials}"),
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<T> {
        let body = self.exchange(path, self.request(Method::GET, path, query)?, b"")?;
        serde_json::from_reader(BufReader::new(body.into_reader()))
            .map_err(|error| self.unreadable(error))
    }

    /// Gives `None` for what does not exist, or is not for this user to see.
    pub fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        match self.get(path, &[]) {
            Err(error) if error.downcast_ref().is_some_and(Refusal::hides_object) => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn put(&self, path: &[&str], content: &Value) -> Result<()> {
        let request = self.request(Method::PUT, path, &[])?;
        self.exchange(path, request, &serde_json::to_vec(content)?).map(drop)
    }

    /// Gives null if the reply has no body.
    pub fn post(&self, path: &[&str], content: &Value) -> Result<Value> {
        self.post_text(path, &serde_json::to_vec(content)?)
    }

    /// Sends JSON as it is, so that the lines which a refusal names are the user's.
    pub fn post_text(&self, path: &[&str], json: &[u8]) -> Result<Value> {
        let body = self.exchange(path, self.request(Method::POST, path, &[])?, json)?;
        let mut values =
            serde_json::Deserializer::from_reader(BufReader::new(body.into_reader())).into_iter();
        values.next().unwrap_or(Ok(Value::Null)).map_err(|error| self.unreadable(error))
    }

    pub fn delete(&self, path: &[&str], query: &[(&str, &str)]) -> Result<()> {
        self.exchange(path, self.request(Method::DELETE, path, query)?, b"").map(drop)
    }

    /// A DELETE that tells those it affects why.
    pub fn close(&self, path: &[&str], reason: &str) -> Result<()> {
        ensure!(!reason.contains(char::is_control), "a reason cannot hold control characters");
        let request =
            self.request(Method::DELETE, path, &[])?.header("x-reason", reason.as_bytes());
        self.exchange(path, request, b"").map(drop)
    }

    fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<request::Builder> {
        // An empty segment would address the collection above it.
        ensure!(!path.contains(&""), "a name cannot be empty");
        let encode = |text| utf8_percent_encode(text, ESCAPED_IN_URLS);
        let mut url = format!("{}/api", self.url);
        url.extend(path.iter().map(|segment| format!("/{}", encode(segment))));
        for (index, (key, value)) in query.iter().enumerate() {
            url += &format!("{}{key}={}", if index == 0 { '?' } else { '&' }, encode(value));
        }
        Ok(Request::builder()
            .method(method)
            .uri(url)
            .header(header::AUTHORIZATION, &self.authorization)
            .header(header::CONTENT_TYPE, "application/json"))
    }

    fn exchange(&self, path: &[&str], request: request::Builder, content: &[u8]) -> Result<Body> {
        let reply = match content {
            [] => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(content)?),
        };
        let reply = reply.map_err(|error| self.unreachable(error))?;
        if !reply.status().is_success() {
            bail!(self.refusal(path, reply));
        }
        Ok(reply.into_body())
    }

    fn refusal(&self, path: &[&str], reply: Response<Body>) -> Refusal {
        let status = reply.status();
        let body: Value = serde_json::from_reader(BufReader::new(reply.into_body().into_reader()))
            .unwrap_or_default();
        let problems = Vec::deserialize(&body["problems"]).unwrap_or_default();
        let reason = body["reason"].as_str().or(status.canonical_reason()).unwrap_or("refused");
        let explanation = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => format!(
                "the broker refused user '{}': {reason}; check the password, tags and permissions",
                self.user
            ),
            StatusCode::NOT_FOUND if reason == "Not Found" => {
                let names: Vec<_> = path[1..].iter().map(|name| format!(" '{name}'")).collect();
                format!("not found: {}{}", path[0], names.concat())
            }
            _ if !problems.is_empty() => {
                "nothing was imported, because of the entries below".into()
            }
            _ => reason.trim_end().to_owned(),
        };
        Refusal { status, explanation, problems }
    }

    fn unreachable(&self, error: ureq::Error) -> anyhow::Error {
        let cause = match error {
            ureq::Error::Io(cause) => cause.to_string(),
            other => other.to_string(),
        };
        let advice = if cause.contains("certificate") {
            "name the authority that signed it with --ca, and use a host name that it lists"
        } else {
            "is the broker running, and is --url (WARRENMQ_URL) its HTTP address?"
        };
        anyhow!("no answer from {}: {cause}; {advice}", self.url)
    }

    fn unreadable(&self, error: serde_json::Error) -> anyhow::Error {
        anyhow!("cannot read the reply of {} as the management API's: {error}", self.url)
    }
}

impl Refusal {
    fn hides_object(&self) -> bool {
        [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::NOT_FOUND]
            .contains(&self.status)
    }
}

/// No error quotes `text`, as it may hold a password.
fn base_url(text: &str) -> Result<String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .context("--url must look like http://127.0.0.1:15672 or https://host:15671")?;
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "--url cannot hold a login: use --user, and WARRENMQ_PASSWORD or --password-stdin"
    );
    Ok(url[..url::Position::AfterPath].trim_end_matches('/').trim_end_matches("/api").to_owned())
}

fn read_authorities(path: &Path) -> Result<RootCerts> {
    let context = || format!("cannot read {}", path.display());
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&fs::read(path).with_context(context)?) {
        if let PemItem::Certificate(certificate) = item.with_context(context)? {
            certificates.push(certificate);
        }
    }
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(RootCerts::new_with_certs(&certificates))
}
