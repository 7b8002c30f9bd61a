//! The handlers, a module for each kind of object. `routes` says who reaches which.

pub mod bindings;
pub mod channels;
pub mod connections;
pub mod consumers;
pub mod exchanges;
pub mod health;
pub mod latency;
pub mod limits;
pub mod messages;
pub mod overview;
pub mod permissions;
pub mod policies;
pub mod queues;
pub mod users;
pub mod vhosts;

/// What most handlers need.
mod prelude {
    pub use std::sync::Arc;

    pub use axum::Json;
    pub use axum::http::{StatusCode, Uri};
    pub use axum::response::Response;
    pub use serde::Deserialize;
    pub use serde_json::{Value, json};

    pub use crate::admin::caller::{Caller, only, put_status};
    pub use crate::admin::error::{Refusal, Result};
    pub(super) use crate::admin::json::{self, Payload};
    pub use crate::admin::listing::{Field, Fields, Listing, Row};
}
