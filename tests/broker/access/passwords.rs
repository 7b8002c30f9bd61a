//! Passwords: changing them, guessing them, and keeping them out of the log.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::management::{add_user, start, status};
use crate::support::{Api, Broker, Login, Options};

/// Over AMQP, and over HTTP.
fn logs_in(broker: &Broker, user: &str, password: &str) -> [bool; 2] {
    let api = Api::new(broker.address("http"), user, password);
    let over_amqp = broker.login(&Login::new(user, password, "/")).is_ok();
    [over_amqp, status(&api, "GET", "/api/whoami", Value::Null) == 200]
}

#[test]
fn only_the_current_password_logs_in() {
    let (broker, api) = start();
    add_user(&api, "ann", "management");
    assert_eq!(logs_in(&broker, "ann", "ann"), [true; 2]);
    api.put("/api/users/ann", json!({"tags": "management", "password": "né:w"}));
    assert_eq!(["ann", "né:w"].map(|it| logs_in(&broker, "ann", it)), [[false; 2], [true; 2]]);
    api.put("/api/users/ann", json!({"tags": "management", "password": ""}));
    assert_eq!(["", "né:w"].map(|it| logs_in(&broker, "ann", it)), [[false; 2]; 2]);
}

#[test]
fn guessing_locks_out_neither_the_user_nor_others() {
    let (broker, api) = start();
    ["ann", "bob"].into_iter().for_each(|user| add_user(&api, user, "management"));
    assert_eq!(logs_in(&broker, "ann", "ann"), [true; 2]);
    let (broker, is_over) = (&broker, &AtomicBool::new(false));
    let logins = thread::scope(|scope| {
        for guesser in 0..24 {
            scope.spawn(move || {
                for guess in (0..20).take_while(|_| !is_over.load(Relaxed)) {
                    assert_eq!(logs_in(broker, "ann", &format!("{guesser} {guess}")), [false; 2]);
                }
            });
        }
        broker.wait_for_log("HTTP login refused");
        let logins = ["ann", "bob"].map(|user| logs_in(broker, user, user));
        is_over.store(true, Relaxed);
        logins
    });
    assert_eq!(logins, [[true; 2]; 2]);
}

#[test]
fn no_secret_reaches_the_log_or_the_data_folder() {
    let mut options = Options::shards(1).config("log.level = 'trace'");
    let variables = [("WARRENMQ_ADMIN_USER", "root"), ("WARRENMQ_ADMIN_PASSWORD", "hush-1")];
    options.environment = variables.map(|(name, value)| (name.into(), value.into())).into();
    let mut broker = options.start();
    let api = broker.api();
    assert_eq!(
        ["hush-1", "hush-2"].map(|it| logs_in(&broker, "root", it)),
        [[true; 2], [false; 2]]
    );
    api.put("/api/users/ann", json!({"tags": "", "password": "hush-3"}));
    let file = json!({"users": [{"name": "bob", "tags": "", "password": "hush-4"}]});
    assert_eq!(status(&api, "POST", "/api/definitions", file), 204);
    let hash = api.get("/api/users/ann")["password_hash"].take();
    broker.stop();

    let log = broker.log();
    assert!(log.contains("HTTP login refused"));
    for secret in ["hush", hash.as_str().unwrap(), &BASE64_STANDARD.encode("root:hush")] {
        assert!(!log.contains(secret), "{secret} is in the log");
    }
    for entry in std::fs::read_dir(broker.data_dir()).unwrap() {
        let bytes = std::fs::read(entry.unwrap().path()).unwrap_or_default();
        assert!(!bytes.windows(5).any(|window| window == b"hush-"));
    }
}
