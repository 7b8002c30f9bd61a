//! How reply texts name a queue or an exchange, and the refusals that apply to both.

use std::fmt::{self, Display};

use crate::wire::{AmqpError, ReplyCode, Result};

const NAME_BYTES: usize = u8::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource<'a> {
    Queue(&'a str),
    Exchange(&'a str),
}

/// Displays as `queue 'q' in vhost '/'`.
#[derive(Clone, Copy, Debug)]
pub struct Located<'a> {
    resource: Resource<'a>,
    vhost: &'a str,
}

impl<'a> Resource<'a> {
    pub fn name(self) -> &'a str {
        let (Self::Queue(name) | Self::Exchange(name)) = self;
        name
    }

    pub fn in_vhost(self, vhost: &'a str) -> Located<'a> {
        Located { resource: self, vhost }
    }

    /// The default exchange may only be published to.
    pub fn check_not_default_exchange(self) -> Result<()> {
        if self == Self::Exchange("") {
            let reason = "operation not permitted on the default exchange";
            return Err(ReplyCode::AccessRefused.because(reason));
        }
        Ok(())
    }
}

impl Located<'_> {
    pub fn not_found(self) -> AmqpError {
        ReplyCode::NotFound.because(format_args!("no {self}"))
    }

    pub fn locked(self) -> AmqpError {
        ReplyCode::ResourceLocked.because(format_args!(
            "cannot obtain exclusive access to locked {self}. It could be originally declared on \
             another connection or the exclusive property value does not match that of the \
             original declaration."
        ))
    }

    pub(super) fn inequivalent(self, key: &str, new: impl Display, old: impl Display) -> AmqpError {
        precondition_failed(format_args!(
            "inequivalent arg '{key}' for {self}: received {new} but current is {old}"
        ))
    }

    pub(super) fn check_same<T: PartialEq + Display>(
        self,
        key: &str,
        new: T,
        old: T,
    ) -> Result<()> {
        if new != old {
            return Err(self.inequivalent(key, format_args!("'{new}'"), format_args!("'{old}'")));
        }
        Ok(())
    }
}

impl Display for Located<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self.resource {
            Resource::Queue(_) => "queue",
            Resource::Exchange(_) => "exchange",
        };
        write!(formatter, "{kind} '{}' in vhost '{}'", self.resource.name(), self.vhost)
    }
}

pub(super) fn precondition_failed(reason: impl Display) -> AmqpError {
    ReplyCode::PreconditionFailed.because(reason)
}

/// What comes over HTTP must fit in a short string too.
pub(super) fn check_length(what: &str, name: &str) -> Result<()> {
    if name.len() > NAME_BYTES {
        return Err(precondition_failed(format_args!("{what} is longer than {NAME_BYTES} bytes")));
    }
    Ok(())
}

pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.is_empty() {
        return Err(precondition_failed(format_args!("{what} is empty")));
    }
    check_length(what, name)
}
