//! Publishing a message, and getting some.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::prelude::*;
use crate::admin::json::Integer;
use crate::admin::link::{Content, Link};
use crate::base::ShardId;
use crate::wire::method::*;
use crate::wire::{Method, Properties, RawTable, Table};

/// A get ends early when it has this many messages, or this many bytes of them.
const MOST_MESSAGES: i64 = 10_000;
const MOST_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
pub struct Message {
    routing_key: String,
    payload: String,
    payload_encoding: Option<Encoding>,
    #[serde(default)]
    properties: GivenProperties,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    #[serde(alias = "auto")]
    String,
    Base64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GivenProperties {
    content_type: Option<String>,
    content_encoding: Option<String>,
    #[serde(deserialize_with = "json::table")]
    headers: Table,
    delivery_mode: Option<Integer>,
    priority: Option<Integer>,
    correlation_id: Option<String>,
    reply_to: Option<String>,
    expiration: Option<String>,
    message_id: Option<String>,
    timestamp: Option<Integer>,
    r#type: Option<String>,
    user_id: Option<String>,
    app_id: Option<String>,
    cluster_id: Option<String>,
}

impl GivenProperties {
    fn encode(&self) -> Result<Vec<u8>> {
        fn text<'a>(name: &str, value: &'a Option<String>) -> Result<Option<&'a [u8]>> {
            value.as_deref().map(|text| json::short(name, text).map(str::as_bytes)).transpose()
        }
        fn number<T: TryFrom<i64>>(name: &str, value: Option<Integer>) -> Result<Option<T>> {
            let out_of_range = |_| Refusal::bad_request(format!("{name} is out of range"));
            value.map(|Integer(number)| number.try_into().map_err(out_of_range)).transpose()
        }
        let headers = self.headers.to_raw();
        let properties = Properties {
            content_type: text("content_type", &self.content_type)?,
            content_encoding: text("content_encoding", &self.content_encoding)?,
            headers: (!headers.is_empty()).then_some(RawTable(&headers)),
            delivery_mode: number("delivery_mode", self.delivery_mode)?,
            priority: number("priority", self.priority)?,
            correlation_id: text("correlation_id", &self.correlation_id)?,
            reply_to: text("reply_to", &self.reply_to)?,
            expiration: text("expiration", &self.expiration)?,
            message_id: text("message_id", &self.message_id)?,
            timestamp: number("timestamp", self.timestamp)?,
            kind: text("type", &self.r#type)?,
            user_id: text("user_id", &self.user_id)?,
            app_id: text("app_id", &self.app_id)?,
            cluster_id: text("cluster_id", &self.cluster_id)?,
        };
        Ok(properties.encode())
    }
}

fn describe_properties(bytes: &[u8]) -> Result<Value> {
    let properties = Properties::decode(bytes)?;
    let headers = properties.headers.filter(|headers| headers.validate().is_ok());
    let text = |value: Option<&[u8]>| value.map(json::from_bytes);
    let fields = [
        ("content_type", text(properties.content_type)),
        ("content_encoding", text(properties.content_encoding)),
        ("headers", headers.map(|headers| json::from_table(&headers.into()))),
        ("delivery_mode", properties.delivery_mode.map(Value::from)),
        ("priority", properties.priority.map(Value::from)),
        ("correlation_id", text(properties.correlation_id)),
        ("reply_to", text(properties.reply_to)),
        ("expiration", text(properties.expiration)),
        ("message_id", text(properties.message_id)),
        ("timestamp", properties.timestamp.map(Value::from)),
        ("type", text(properties.kind)),
        ("user_id", text(properties.user_id)),
        ("app_id", text(properties.app_id)),
        ("cluster_id", text(properties.cluster_id)),
    ];
    Ok(fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

/// Answers once the message is confirmed.
pub async fn publish(caller: Caller, Payload(message): Payload<Message>) -> Result<Json<Value>> {
    let (exchange, properties) = (caller.exchange("name")?, message.properties.encode()?);
    let routing_key = json::short("the routing key", &message.routing_key)?;
    let body = match message.payload_encoding {
        Some(Encoding::Base64) => BASE64_STANDARD
            .decode(message.payload.split_ascii_whitespace().collect::<String>())
            .map_err(|error| Refusal::bad_request(format!("the payload is not base64: {error}")))?,
        _ => message.payload.into_bytes(),
    };
    let mut link = Link::open(&caller).await?;
    let routed = publish_on(&mut link, &caller, &exchange, routing_key, &properties, &body).await?;
    link.close().await?;
    Ok(Json(json!({"routed": routed})))
}

/// Returns whether a queue took it.
pub async fn publish_on(
    link: &mut Link<'_>,
    caller: &Caller,
    exchange: &str,
    routing_key: &str,
    properties: &[u8],
    body: &[u8],
) -> Result<bool> {
    // Every shard is told of an alarm.
    let alarm = caller.node.ask(ShardId(0), |shard, _| shard.sessions.report().alarm).await;
    if alarm.is_raised() {
        return Err(Refusal::unavailable(format!("publishers are blocked: {}", alarm.reason())));
    }
    let (exchange, routing_key) = (exchange.as_bytes(), routing_key.as_bytes());
    link.send(ConfirmSelect { no_wait: true });
    link.send(BasicPublish { exchange, routing_key, mandatory: true, ..Default::default() });
    link.send_content(properties, body);
    match link.receive().await.map_err(Refusal::of_publish)? {
        Method::BasicReturn(_) => link.receive_content(0).await.map(|_| false),
        Method::BasicAck(_) => Ok(true),
        _ => Err(Refusal::bad_request("Unable to publish message. Check queue limits.")),
    }
}

#[derive(Deserialize)]
pub struct Fetch {
    count: Integer,
    ackmode: AckMode,
    encoding: Option<Encoding>,
    truncate: Option<Integer>,
}

#[derive(Clone, Copy, Deserialize)]
enum AckMode {
    #[serde(rename = "ack_requeue_false")]
    Ack,
    #[serde(rename = "reject_requeue_false")]
    Reject,
    #[serde(rename = "ack_requeue_true", alias = "reject_requeue_true")]
    Requeue,
}

/// Messages are settled only once all are here, so a get that fails takes none.
pub async fn get(caller: Caller, Payload(fetch): Payload<Fetch>) -> Result<Json<Vec<Value>>> {
    let queue = &caller.resource("name")?;
    let kept_bytes = fetch.truncate.and_then(|it| it.0.try_into().ok()).unwrap_or(usize::MAX);
    let mut link = Link::open(&caller).await?;
    let (mut messages, mut held_bytes) = (Vec::new(), 0);
    while (messages.len() as i64) < fetch.count.0.min(MOST_MESSAGES) && held_bytes < MOST_BYTES {
        link.send(BasicGet { queue, ..Default::default() });
        let Method::BasicGetOk(got) = link.receive().await? else { break };
        let mut message = json!({
            "redelivered": got.redelivered,
            "exchange": json::from_bytes(got.exchange),
            "routing_key": json::from_bytes(got.routing_key),
            "message_count": got.message_count,
        });
        let Content { properties, body, body_bytes } = link.receive_content(kept_bytes).await?;
        held_bytes += properties.len() + body.len();
        let (payload, encoding) = encode_payload(&body, body_bytes, fetch.encoding);
        message["properties"] = describe_properties(&properties)?;
        message["payload_bytes"] = body_bytes.into();
        message["payload"] = payload.into();
        message["payload_encoding"] = encoding.into();
        messages.push(message);
    }
    let (delivery_tag, multiple) = (0, true);
    match fetch.ackmode {
        AckMode::Ack => link.send(BasicAck { delivery_tag, multiple }),
        AckMode::Reject => link.send(BasicNack { delivery_tag, multiple, requeue: false }),
        AckMode::Requeue => link.send(BasicNack { delivery_tag, multiple, requeue: true }),
    }
    link.close().await?;
    Ok(Json(messages))
}

/// Text that was truncated within a character is still text.
fn encode_payload(body: &[u8], body_bytes: u64, asked: Option<Encoding>) -> (String, &'static str) {
    let text_bytes = match str::from_utf8(body) {
        Ok(text) => Some(text.len()),
        Err(error) => (error.error_len().is_none() && (body.len() as u64) < body_bytes)
            .then(|| error.valid_up_to()),
    };
    match text_bytes.filter(|_| asked != Some(Encoding::Base64)) {
        Some(end) => (String::from_utf8_lossy(&body[..end]).into(), "string"),
        None => (BASE64_STANDARD.encode(body), "base64"),
    }
}
