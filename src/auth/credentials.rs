//! The user name and password inside a SASL response.

use std::fmt;

use crate::wire::{RawTable, ReplyCode, Result};

#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub user: String,
    pub password: Vec<u8>,
}

impl Credentials {
    /// `None` if the mechanism is not one that carries a password; 403 if the response is malformed.
    pub fn from_sasl(mechanism: &str, response: &[u8]) -> Result<Option<Self>> {
        let fields = match mechanism {
            "PLAIN" => plain(response),
            "AMQPLAIN" => amqplain(RawTable(response)),
            _ => return Ok(None),
        };
        let credentials = fields.and_then(|(user, password)| {
            Some(Self { user: str::from_utf8(user).ok()?.into(), password: password.into() })
        });
        credentials.map(Some).ok_or_else(|| {
            ReplyCode::AccessRefused.because(format_args!("malformed {mechanism} response"))
        })
    }
}

/// An identity to act as, which is ignored, the user and the password, with zeros between them.
fn plain(response: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut fields = response.splitn(3, |byte| *byte == 0).skip(1);
    Some((fields.next()?, fields.next()?))
}

fn amqplain(table: RawTable<'_>) -> Option<(&[u8], &[u8])> {
    Some((table.get("LOGIN")?.as_string()?, table.get("PASSWORD")?.as_string()?))
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Table;

    #[test]
    fn both_mechanisms_give_the_user_and_password() {
        let expected = Ok(Some(Credentials { user: "ann".into(), password: b"secret".into() }));
        let table = Table::from([("LOGIN", "ann".into()), ("PASSWORD", "secret".into())]);
        assert_eq!(Credentials::from_sasl("AMQPLAIN", &table.to_raw()), expected);
        assert_eq!(Credentials::from_sasl("PLAIN", b"\0ann\0secret"), expected);
        assert_eq!(Credentials::from_sasl("PLAIN", b"ann\0ann\0secret"), expected);
        assert_eq!(Credentials::from_sasl("EXTERNAL", b""), Ok(None));
        assert_eq!(format!("{expected:?}"), r#"Ok(Some(Credentials { user: "ann", .. }))"#);
    }

    #[test]
    fn a_malformed_response_is_refused_without_being_quoted() {
        for response in [&b""[..], b"secret", b"\0secret", b"\0\xff\0secret"] {
            for mechanism in ["PLAIN", "AMQPLAIN"] {
                let error = Credentials::from_sasl(mechanism, response).unwrap_err();
                assert_eq!(error.reason(), format!("malformed {mechanism} response"));
            }
        }
    }
}
