//! What users type or pipe in: passwords, `KEY=VALUE` pairs, durations and payloads.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const LONGEST_DURATION: Duration = Duration::from_hours(24);

pub type Pair = (String, Value);

/// Prompts on a terminal, and otherwise takes the next line of standard input.
pub fn password(prompt: &str) -> Result<String> {
    let password = if io::stdin().is_terminal() {
        rpassword::prompt_password(prompt)
    } else {
        io::stdin().lines().next().unwrap_or(Ok(String::new()))
    };
    let password = password.context("cannot read the password")?;
    ensure!(!password.is_empty(), "expected a password on standard input");
    Ok(password)
}

pub fn rest_of_stdin() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    Ok(bytes)
}

/// The value is JSON if it reads as JSON, and otherwise a string.
pub fn pair(text: &str) -> Result<Pair> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| value.into())))
}

pub fn duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(!duration.is_zero() && duration <= LONGEST_DURATION, "must be over 0 and at most 24h");
    Ok(duration)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_json_or_else_text() {
        let pairs = ["a=5", "b=true", "c=x=y", r#"d="5""#, "e=", "f=007"].map(|t| pair(t).unwrap());
        let expected = json!({"a": 5, "b": true, "c": "x=y", "d": "5", "e": "", "f": "007"});
        assert_eq!(Value::from_iter(pairs), expected);
    }
}
