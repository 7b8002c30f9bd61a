//! JSON as RabbitMQ reads and writes it: request bodies, field tables, flags and tags.

use axum::body::to_bytes;
use axum::extract::{FromRequest, Query, Request};
use axum::http::Uri;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Value as Json, json};

use super::error::{Refusal, Result};
use crate::wire::{RawTable, Table, Value};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A request's body, whatever its content type. An empty one is an empty object.
pub struct Payload<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Payload<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        // The guard has read it, within its limit.
        let body = to_bytes(request.into_body(), usize::MAX).await.map_err(Refusal::bad_request)?;
        parse(if body.is_empty() { b"{}" } else { &body }).map(Self)
    }
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)).map_err(|error| {
        let preface = if error.is_data() { "" } else { "not JSON in UTF-8: " };
        Refusal::bad_request(format!("{preface}{error}"))
    })
}

pub fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    Ok(Query::try_from_uri(uri).map_err(|error| Refusal::bad_request(error.body_text()))?.0)
}

/// The codec would cut what does not fit in a short string.
pub fn short<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    if text.len() > u8::MAX.into() {
        return Err(Refusal::bad_request(format!("{what} is longer than {} bytes", u8::MAX)));
    }
    Ok(text)
}

/// A boolean, also in quotes.
pub fn optional_flag<'de, D: Deserializer<'de>>(
    input: D,
) -> std::result::Result<Option<bool>, D::Error> {
    match Json::deserialize(input)? {
        Json::Bool(flag) => Ok(Some(flag)),
        Json::Null => Ok(None),
        Json::String(text) if text.eq_ignore_ascii_case("true") => Ok(Some(true)),
        Json::String(text) if text.eq_ignore_ascii_case("false") => Ok(Some(false)),
        other => Err(Error::custom(format!("expected true or false, found {other}"))),
    }
}

pub fn flag<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<bool, D::Error> {
    optional_flag(input).map(Option::unwrap_or_default)
}

/// An integer, also in quotes.
#[derive(Clone, Copy, Default)]
pub struct Integer(pub i64);

impl<'de> Deserialize<'de> for Integer {
    fn deserialize<D: Deserializer<'de>>(input: D) -> std::result::Result<Self, D::Error> {
        let value = Json::deserialize(input)?;
        let number = value.as_i64().or_else(|| value.as_str()?.parse().ok());
        number.map(Self).ok_or_else(|| Error::custom(format!("expected an integer, found {value}")))
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected tags as a list of strings, or as one with commas")]
pub enum Tags {
    List(Vec<String>),
    Joined(String),
}

impl Tags {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let parts = match self {
            Self::List(tags) => tags.as_slice(),
            Self::Joined(tags) => std::slice::from_ref(tags),
        };
        parts.iter().flat_map(|part| part.split(',')).map(str::trim).filter(|tag| !tag.is_empty())
    }
}

/// A field table. Old exports write an empty one as `[]`.
pub fn table<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Table, D::Error> {
    let table = match to_field(Json::deserialize(input)?) {
        Ok(Value::Table(table)) => table,
        Ok(Value::Void) => Table::default(),
        Ok(Value::Array(elements)) if elements.is_empty() => Table::default(),
        Ok(other) => return Err(Error::custom(format!("expected an object, found {other}"))),
        Err(refusal) => return Err(Error::custom(refusal.reason)),
    };
    RawTable(&table.to_raw()).validate().map_err(|error| Error::custom(error.reason()))?;
    Ok(table)
}

fn to_field(value: Json) -> Result<Value> {
    Ok(match value {
        Json::Null => Value::Void,
        Json::Bool(flag) => Value::Bool(flag),
        Json::Number(number) => number
            .as_i64()
            .map(Value::I64)
            .or(number.as_f64().map(Value::F64))
            .unwrap_or(Value::Void),
        Json::String(text) => Value::String(text.into()),
        Json::Array(all) => Value::Array(all.into_iter().map(to_field).collect::<Result<_>>()?),
        Json::Object(entries) => {
            let entry = |(key, value): (String, _)| {
                short("a key", &key)?;
                Ok((key, to_field(value)?))
            };
            Value::Table(Table(entries.into_iter().map(entry).collect::<Result<_>>()?))
        }
    })
}

pub fn from_table(table: &Table) -> Json {
    table.0.iter().map(|(key, value)| (key.as_str(), from_field(value))).collect()
}

pub fn from_bytes(bytes: &[u8]) -> Json {
    String::from_utf8_lossy(bytes).into()
}

fn from_field(value: &Value) -> Json {
    match value {
        Value::Bool(flag) => json!(flag),
        Value::F32(number) => json!(number),
        Value::F64(number) => json!(number),
        Value::Decimal { scale, digits } => {
            json!(f64::from(*digits) / 10_f64.powi((*scale).into()))
        }
        Value::Timestamp(seconds) => json!(seconds),
        Value::String(bytes) | Value::Bytes(bytes) => from_bytes(bytes),
        Value::Array(elements) => elements.iter().map(from_field).collect(),
        Value::Table(table) => from_table(table),
        other => json!(other.as_integer()),
    }
}
