//! Refusals, with RabbitMQ's status codes and bodies.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::wire::{AmqpError, ReplyCode};

pub type Result<T> = std::result::Result<T, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    error: &'static str,
    pub reason: String,
}

impl Refusal {
    pub fn new(status: StatusCode, error: &'static str, reason: impl Display) -> Self {
        Self { status, error, reason: reason.to_string() }
    }

    pub fn bad_request(reason: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", reason)
    }

    pub fn not_authorised(reason: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "not_authorised", reason)
    }

    /// The path names nothing.
    pub fn no_object() -> Self {
        Self::new(StatusCode::NOT_FOUND, "Object Not Found", "Not Found")
    }

    /// Something that the request relies on is missing.
    pub fn not_found(reason: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", reason)
    }

    pub fn unavailable(reason: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "service_unavailable", reason)
    }

    /// RabbitMQ answers 400 to a publish that is not allowed, where other changes get 401.
    pub fn of_publish(self) -> Self {
        if self.status == StatusCode::UNAUTHORIZED { Self::bad_request(self.reason) } else { self }
    }

    pub fn of_reply(code: u16, reason: &str) -> Self {
        let is = |other: ReplyCode| code == other as u16;
        if is(ReplyCode::AccessRefused) || is(ReplyCode::NotAllowed) {
            Self::not_authorised(reason)
        } else if is(ReplyCode::NotFound) {
            Self::not_found(reason)
        } else if is(ReplyCode::ConnectionForced) || is(ReplyCode::ResourceError) {
            Self::unavailable(reason)
        } else {
            Self::bad_request(reason)
        }
    }
}

impl From<AmqpError> for Refusal {
    fn from(error: AmqpError) -> Self {
        Self::of_reply(error.code() as u16, error.reason())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.error, "reason": self.reason}))).into_response()
    }
}
