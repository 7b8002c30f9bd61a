//! The broker's log, on standard error: a line for each event, as text or JSON.

use std::io::{self, IsTerminal};
use std::{env, fmt};

use tracing::{Level, Subscriber};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FormatFields, MakeWriter};
use tracing_subscriber::prelude::*;

use super::log_writer::LogWriter;
use super::output::escape;
use crate::config::{LogConfig, LogFormat, LogLevel};

pub fn start(config: LogConfig) -> io::Result<LogWriter> {
    let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none();
    let writer = LogWriter::start()?;
    subscriber(config, colour, writer.clone()).init();
    Ok(writer)
}

fn subscriber<W>(config: LogConfig, colour: bool, writer: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let level = match config.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Trace => Level::TRACE,
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(writer);
    let lines = match config.format {
        LogFormat::Text => lines.with_ansi(colour).with_target(false).fmt_fields(Escaped).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let filter = Targets::new().with_default(level).with_target("glommio", Level::ERROR);
    tracing_subscriber::registry().with(lines).with(filter)
}

/// Keeps a name that a client chose from forging a line, whichever way it is logged.
struct Escaped;

impl<'a> FormatFields<'a> for Escaped {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'a>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        writer.write_str(&escape(&text))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn logged(format: LogFormat) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let config = LogConfig { level: LogLevel::Info, format };
        tracing::subscriber::with_default(
            subscriber(config, false, file.reopen().unwrap()),
            || {
                tracing::info!(queue = %"a\nb", "declared");
                tracing::debug!("too fine");
                tracing::warn!(target: "glommio::executor", "not ours");
            },
        );
        fs::read_to_string(file.path()).unwrap()
    }

    #[test]
    fn an_event_is_one_line_of_text() {
        let text = logged(LogFormat::Text);
        assert!(text.ends_with("INFO declared queue=a\\nb\n"), "{text}");
        assert_eq!(text.lines().count(), 1);
    }

    #[test]
    fn json_has_its_fields_at_the_top() {
        let event: serde_json::Value = serde_json::from_str(&logged(LogFormat::Json)).unwrap();
        assert_eq!([&event["message"], &event["queue"]], ["declared", "a\nb"]);
    }
}
