//! Standard output, as text or JSON. Whatever a client named or sent is escaped on its way here.

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::Value;

use super::table;

#[derive(Args)]
pub struct Output {
    /// Print JSON in place of text
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

impl Output {
    /// Prints `value` if JSON was asked for, and otherwise what `text` makes of it.
    pub fn print<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        print_line(&if self.json { to_json(value)? } else { text(value) })
    }

    pub fn print_object(&self, object: &Value) -> Result<()> {
        self.print(object, table::details)
    }
}

/// Unlike `println!`, does not panic on a closed pipe.
pub fn print_line(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    Ok(escape_json(&serde_json::to_string_pretty(value)?).into_owned())
}

/// serde_json escapes only the ASCII controls. The others can stand nowhere but in its strings.
pub fn escape_json(json: &str) -> Cow<'_, str> {
    replace(json, |c| c != '\n' && is_unprintable(c), |c| format!("\\u{:04x}", u32::from(c)))
}

/// Makes text unable to move the cursor, forge a line or reorder what is around it.
pub fn escape(text: &str) -> Cow<'_, str> {
    replace(text, is_unprintable, |c| c.escape_default().to_string())
}

fn is_unprintable(c: char) -> bool {
    // The ranges are the line separators and the bidirectional overrides and isolates.
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace(text: &str, matches: fn(char) -> bool, substitute: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(matches) {
        return text.into();
    }
    let mut replaced = String::with_capacity(text.len());
    for c in text.chars() {
        if matches(c) { replaced += &substitute(c) } else { replaced.push(c) }
    }
    replaced.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: &str = "é\u{1b}[2J\n\u{9b}\u{202e}";

    #[test]
    fn text_cannot_drive_the_terminal() {
        assert_eq!(escape(AWKWARD), r"é\u{1b}[2J\n\u{9b}\u{202e}");
    }

    #[test]
    fn json_cannot_either_and_keeps_its_meaning() {
        let json = to_json(&AWKWARD).unwrap();
        assert_eq!(json, r#""é\u001b[2J\n\u009b\u202e""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), AWKWARD);
    }
}
