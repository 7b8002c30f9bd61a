//! What the broker sends, in a form that outlives the read buffer.

use std::fmt;

use warrenmq::wire::method::{ChannelClose, ConnectionClose};
use warrenmq::wire::{Method, MethodId};

use super::text;

/// A method, with its content if it carries any.
#[derive(Clone, Default)]
pub struct Command {
    pub channel: u16,
    pub payload: Vec<u8>,
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

impl Command {
    pub fn method(&self) -> Method<'_> {
        Method::decode(&self.payload).unwrap()
    }

    pub(super) fn has_content(&self) -> bool {
        use Method::{BasicDeliver, BasicGetOk, BasicReturn};
        matches!(self.method(), BasicDeliver(_) | BasicGetOk(_) | BasicReturn(_))
    }

    /// Whether it comes unasked, and so answers no call.
    pub(super) fn is_event(&self) -> bool {
        use Method::{BasicAck, BasicCancel, BasicDeliver, BasicNack, BasicReturn};
        matches!(
            self.method(),
            BasicDeliver(_) | BasicReturn(_) | BasicAck(_) | BasicNack(_) | BasicCancel(_)
        )
    }

    pub fn as_closed(&self) -> Option<Closed> {
        match self.method() {
            Method::ChannelClose(ChannelClose { reply_code, reply_text, class_id, method_id })
            | Method::ConnectionClose(ConnectionClose {
                reply_code,
                reply_text,
                class_id,
                method_id,
            }) => Some(Closed {
                whole_connection: self.channel == 0,
                code: reply_code,
                text: text(reply_text),
                cause: MethodId { class: class_id, method: method_id },
            }),
            _ => None,
        }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let start = text(&self.body[..self.body.len().min(40)]);
        write!(formatter, "{:?} on channel {} {start}", self.method(), self.channel)
    }
}

/// A close by the broker. It equals the text that it prints as, such as
/// `channel 404 NOT_FOUND - no queue 'q' in vhost '/'`.
#[derive(Clone)]
pub struct Closed {
    pub whole_connection: bool,
    pub code: u16,
    pub text: String,
    pub cause: MethodId,
}

impl Closed {
    /// For a close whose text is not fixed: `start` is, for example, `connection 501`.
    #[track_caller]
    pub fn assert_starts_with(&self, start: &str) -> &Self {
        assert!(format!("{self:?}").starts_with(start), "expected '{start}...', got '{self:?}'");
        self
    }

    #[track_caller]
    pub fn assert_mentions(&self, part: &str) {
        assert!(self.text.contains(part), "expected '{part}' in '{self:?}'");
    }
}

impl fmt::Debug for Closed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let scope = if self.whole_connection { "connection" } else { "channel" };
        write!(formatter, "{scope} {} {}", self.code, self.text)
    }
}

impl<Text: AsRef<str>> PartialEq<Text> for Closed {
    fn eq(&self, expected: &Text) -> bool {
        format!("{self:?}") == expected.as_ref()
    }
}
