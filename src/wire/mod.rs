//! The AMQP 0-9-1 wire format: frames, methods, field tables and message properties.
//!
//! Decoding borrows from the input and never panics. Malformed input is an [`AmqpError`] that
//! carries the reply code to close with.

mod error;
mod field;
mod frame;
pub mod method;
mod properties;
mod raw_table;
mod table;
#[cfg(test)]
mod tests;

pub use error::{AmqpError, ReplyCode};
pub use frame::{
    ContentHeader, FRAME_END, FRAME_OVERHEAD, FRAME_START_BYTES, Frame, FrameKind, HEARTBEAT,
    PROTOCOL_HEADER, body_frame_started, start_body_frame, write_body, write_content,
    write_content_header,
};
pub use method::{Encode, Method, MethodId};
pub use properties::Properties;
pub use raw_table::{RawTable, RawValue};
pub use table::{Table, Value};

pub type Result<T> = std::result::Result<T, AmqpError>;
