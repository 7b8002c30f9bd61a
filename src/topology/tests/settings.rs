//! Arguments and policies, and the settings that they give together.

use std::time::Duration;

use super::PolicyKind::{Operator, Regular};
use super::*;

#[test]
fn the_lowest_limit_wins_and_otherwise_the_argument() {
    let mut broker = Broker::new();
    let definition = [
        ("max-length", 9.into()),
        ("message-ttl", 9.into()),
        ("dead-letter-exchange", "theirs".into()),
        ("overflow", "reject-publish".into()),
    ];
    broker.run([
        queue("q", [("x-max-length", 5.into()), ("x-dead-letter-exchange", "mine".into())]),
        policy(Regular, "q", 1, definition),
        policy(Regular, "^q", 0, [("expires", 1.into())]),
        policy(Operator, "q", 0, [("max-length", 20.into()), ("message-ttl", 3.into())]),
    ]);
    let expected = QueueSettings {
        max_length: Some(5),
        message_ttl: Some(Duration::from_millis(3)),
        dead_letter_exchange: Some("mine".into()),
        overflow: Overflow::RejectPublish,
        ..QueueSettings::default()
    };
    assert_eq!(*broker.queue("q").settings, expected);
    let merged = broker.vhost().policies.for_queue("q", &broker.queue("q").arguments).definition();
    assert_eq!(
        (merged.get("max-length"), merged.get("message-ttl")),
        (Some(&9.into()), Some(&3.into()))
    );
}

#[test]
fn a_policy_announces_only_the_queues_that_it_changes() {
    let mut broker = Broker::new();
    broker.run([queue("q1", []), queue("q2", [("x-max-length", 1.into())]), queue("other", [])]);
    let before = broker.queue("q1").clone();
    assert!(Arc::ptr_eq(&before.settings, &broker.queue("other").settings));
    broker.events.clear();
    broker.run([policy(Regular, "^q", 0, [("max-length", 2.into())])]);
    let during = broker.queue("q1").clone();
    assert_eq!(during.settings.max_length, Some(2));
    assert!(Arc::ptr_eq(&during, broker.master.queue_by_id(during.address.id).unwrap()));
    broker.run([Command::DeletePolicy { vhost: "/".into(), kind: Regular, name: "^q".into() }]);
    assert_eq!(broker.events, [Event::QueuePut(during), Event::QueuePut(before)]);
}

#[test]
fn a_policy_passes_over_a_queue_that_lacks_one_of_its_settings() {
    let mut broker = Broker::new();
    broker.run([
        policy(Regular, "q", 0, [("max-length", 9.into())]),
        policy(Regular, "^q", 1, [("max-length", 1.into()), ("delivery-limit", 3.into())]),
        queue("q1", []),
        queue("q2", [quorum()]),
    ]);
    assert_eq!(["q1", "q2"].map(|name| broker.queue(name).settings.max_length), [Some(9), Some(1)]);
}

#[test]
fn an_invalid_policy_is_refused() {
    let unknown = r#"[{<<"ha-mode">>,<<"all">>}] are not recognised policy settings"#;
    let not_for_operators = r#"[{<<"consumer-timeout">>,1}] are not recognised policy settings"#;
    let cases = [
        (policy(Regular, "q", 0, []), "no policy provided"),
        (policy(Regular, "q", 0, [("ha-mode", "all".into())]), unknown),
        (
            policy(Regular, "q", 0, [("max-length", "a".into())]),
            r#"<<"a">> is not a valid maximum length"#,
        ),
        (policy(Operator, "q", 0, [("consumer-timeout", 1.into())]), not_for_operators),
    ];
    for (command, complaint) in cases {
        let expected = format!("PRECONDITION_FAILED - Validation failed\n\n{complaint}\n");
        assert_eq!(Broker::new().refusal(command), expected);
    }
}

fn settings_of(arguments: impl Into<Table>) -> Arc<QueueSettings> {
    let mut broker = Broker::new();
    broker.run([queue("q", arguments)]);
    broker.queue("q").settings.clone()
}

#[test]
fn deliveries_are_limited_on_quorum_and_retrying_queues() {
    let limit = |limit: i64| ("x-delivery-limit", limit.into());
    assert_eq!(settings_of([quorum()]).delivery_limit, Some(20));
    assert_eq!(settings_of([quorum(), limit(50)]).delivery_limit, Some(50));
    assert_eq!(settings_of([quorum(), limit(-1)]).delivery_limit, None);
    assert_eq!(settings_of([("x-delayed-retry-min", 1.into()), limit(3)]).delivery_limit, Some(3));
}

#[test]
fn the_retry_delay_grows_up_to_its_cap() {
    let (min, max) =
        (("x-delayed-retry-min", Value::I32(100)), ("x-delayed-retry-max", Value::I32(950)));
    let retry = |extra| settings_of([min.clone(), max.clone(), extra]).retry;
    let delays = |retry: Retry| [1, 2, 4, u32::MAX].map(|count| retry.delay(count).as_millis());
    let linear = retry(("x-delayed-retry-type", "failed".into())).unwrap();
    assert_eq!(delays(linear), [100, 200, 400, 950]);
    assert!(linear.applies(true) && !linear.applies(false));
    let exponential = retry(("x-delayed-retry-multiplier", 2.into())).unwrap();
    assert_eq!(delays(exponential), [100, 200, 800, 950]);
    assert!(exponential.applies(true) && exponential.applies(false));
    assert_eq!(retry(("x-delayed-retry-type", "disabled".into())), None);
}
