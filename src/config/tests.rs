use std::fs;

use clap::{CommandFactory, Parser};

use super::*;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    flags: ServeFlags,
}

fn load(text: &str, flags: &[&str]) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("warrenmq.toml");
    fs::write(&path, text).unwrap();
    let start = ["serve", "--config", path.to_str().unwrap()];
    Config::load(&Arguments::parse_from(start.iter().chain(flags)).flags)
}

fn refusal(text: &str) -> String {
    load(text, &[]).unwrap_err().to_string()
}

#[test]
fn flags_override_the_file_and_leave_the_rest() {
    let text = "shards = 2\npublic_metrics = true\nlisten = ['0.0.0.0:1']\n[limits]\nqueues = 7";
    let flags = ["--listen=[::1]:0", "--listen=127.0.0.1:9", "--public-metrics=false"];
    let expected = Config {
        shards: Some(2),
        listen: vec!["[::1]:0".parse().unwrap(), "127.0.0.1:9".parse().unwrap()],
        limits: Limits { queues: 7, ..Limits::default() },
        ..Config::default()
    };
    assert_eq!(load(text, &flags).unwrap(), expected);
}

#[test]
fn a_mistake_names_its_line_and_key() {
    for (text, expected) in [
        ("\nshard = 2", "line 2: shard: unknown field `shard`"),
        ("shards = 0", "line 1: shards: must be from 1 to 256"),
        ("[limits]\n\nmessage_size = '1GiB'", "line 3: message_size: must be from 1 B to 512"),
        ("listen = ['localhost']", "line 1: listen: invalid socket address"),
        ("# é\r\nmemory_limit = 4GiB", "line 2: memory_limit: "),
        ("memory_limit = '0.4'", "line 1: memory_limit: must be at least 1.0 MiB"),
        ("data_dir = '~/queues'", "line 1: data_dir: ~ is not expanded"),
        ("data_dir = ''", "line 1: data_dir: must not be empty"),
        ("[logs]", "line 1: unknown field `logs`"),
    ] {
        assert!(refusal(text).contains(expected), "{}", refusal(text));
    }
}

#[test]
fn flags_are_checked_as_keys_are() {
    for (flag, expected) in [("--memory-limit=4", "give a unit"), ("--data-dir=~/q", "full path")] {
        let error = Arguments::try_parse_from(["serve", flag]).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let config = load("\u{feff}memory_limit = '2 gib'\r\n[log]\r\nformat = 'json'\r\n", &[]);
    let config = config.unwrap();
    assert_eq!((config.memory_limit, config.log.format), (Some(ByteSize::gib(2)), LogFormat::Json));
}

#[test]
fn paths_in_the_file_start_at_its_folder() {
    let config = load("data_dir = 'data'\ndefinitions = '/etc/d.json'", &[]).unwrap();
    assert!(config.data_dir.is_absolute() && config.data_dir.ends_with("data"));
    assert_eq!(config.definitions, Some("/etc/d.json".into()));
}

#[test]
fn tls_may_come_from_several_sources_but_must_be_whole() {
    let text = "[tls]\nlisten = ['[::]:5671']\ncertificate = '/c.pem'";
    assert!(refusal(text).contains("tls.key"));
    assert_eq!(load(text, &["--tls-key=k.pem"]).unwrap().tls.unwrap().key, PathBuf::from("k.pem"));
    let error = load(text, &["--tls-key=k.pem", "--tls-require-client-certificate"]).unwrap_err();
    assert!(error.to_string().contains("tls.client_ca"));
}

#[test]
fn the_administrators_password_is_never_shown() {
    let administrator = Administrator::from_variables("root".into(), "hunter2".into()).unwrap();
    assert_eq!(format!("{:?}", administrator.unwrap()), r#"Administrator { user: "root", .. }"#);
    assert!(!refusal("administrator = { password = 'hunter2' }").contains("hunter2"));
    assert!(Administrator::from_variables("root".into(), String::new()).is_err());
}

const ANNOTATED: &str = include_str!("../../tuning/warrenmq.toml");

#[test]
fn the_annotated_file_gives_the_defaults() {
    let expected = Config { data_dir: "/var/lib/warrenmq".into(), ..Config::default() };
    assert_eq!(load(ANNOTATED, &[]).unwrap(), expected);
}

#[test]
fn the_annotated_files_examples_load() {
    let uncommented = regex::Regex::new(r"(?m)^#(\S)").unwrap().replace_all(ANNOTATED, "$1");
    let config = load(&uncommented, &[]).unwrap();
    assert_eq!((config.shards, config.disk_free_limit), (Some(8), Some(ByteSize::gib(5))));
    assert!(config.tls.unwrap().client_ca.unwrap().ends_with("clients.pem"));
}

#[test]
fn the_manual_has_every_flag_and_its_rule_for_variables_holds() {
    let manual = include_str!("../../docs/configuration.md");
    for argument in Arguments::command().get_arguments() {
        let flag = argument.get_long().unwrap();
        assert!(manual.contains(&format!("`--{flag}`")), "--{flag}");
        let variable = format!("WARRENMQ_{}", flag.to_uppercase().replace('-', "_"));
        assert_eq!(argument.get_env().unwrap(), variable.as_str());
    }
}
