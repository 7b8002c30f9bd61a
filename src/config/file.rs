//! The TOML file. Ranges are checked while deserializing, so that every mistake has a line.

use std::fs;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Config, ConfigError, checks};

pub(super) fn read(path: &Path) -> Result<Config, ConfigError> {
    let text = fs::read_to_string(path)
        .map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
    let mut config: Config = toml::from_str(&text).map_err(|error| mistake(path, &text, &error))?;
    resolve_paths(&mut config, path.parent().unwrap_or(path));
    Ok(config)
}

/// Quotes the line's key but not its value, which may be a misplaced password.
fn mistake(path: &Path, text: &str, error: &toml::de::Error) -> ConfigError {
    let offset = error.span().map_or(0, |span| span.start);
    let line_index = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    let assignment = text.lines().nth(line_index).and_then(|line| line.split_once('='));
    let problem = match assignment {
        Some((key, _)) => format!("{}: {}", key.trim(), error.message()),
        None => error.message().to_owned(),
    };
    ConfigError::Mistake { path: path.into(), line: line_index + 1, problem }
}

/// Makes the file mean the same wherever the broker is started.
fn resolve_paths(config: &mut Config, folder: &Path) {
    let mut paths = vec![&mut config.data_dir];
    paths.extend(&mut config.definitions);
    if let Some(tls) = &mut config.tls {
        paths.extend([&mut tls.certificate, &mut tls.key]);
        paths.extend(&mut tls.client_ca);
    }
    for path in paths.into_iter().filter(|path| !path.as_os_str().is_empty()) {
        *path = folder.join(&*path);
    }
}

pub(super) fn shards<'de, D: Deserializer<'de>>(value: D) -> Result<Option<usize>, D::Error> {
    checks::shards(usize::deserialize(value)?).map(Some).map_err(Error::custom)
}

pub(super) fn message_size<'de, D: Deserializer<'de>>(value: D) -> Result<ByteSize, D::Error> {
    checks::message_size(ByteSize::deserialize(value)?).map_err(Error::custom)
}

pub(super) fn memory_limit<'de, D: Deserializer<'de>>(
    value: D,
) -> Result<Option<ByteSize>, D::Error> {
    checks::memory_limit(ByteSize::deserialize(value)?).map(Some).map_err(Error::custom)
}

pub(super) fn data_dir<'de, D: Deserializer<'de>>(value: D) -> Result<PathBuf, D::Error> {
    checks::data_dir(PathBuf::deserialize(value)?).map_err(Error::custom)
}
