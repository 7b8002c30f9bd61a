//! Priority queues.

use lapin::BasicProperties;
use lapin::options::BasicRejectOptions;
use lapin::types::AMQPValue;

use crate::support::ordinary::{Client, fields, with_lapin};
use crate::support::*;

async fn publish(client: &Client, messages: &[(&str, u8)]) {
    for &(body, priority) in messages {
        client
            .publish_with("", "q", body, BasicProperties::default().with_priority(priority))
            .await;
    }
}

async fn declare_up_to_five(client: &Client) {
    client.declare_with("q", fields([("x-max-priority", AMQPValue::LongInt(5))])).await;
}

#[test]
fn higher_goes_first_and_each_level_keeps_its_order() {
    with_lapin(async |client| {
        declare_up_to_five(&client).await;
        client.publish("", "q", "absent").await;
        publish(&client, &[("0", 0), ("5a", 5), ("2", 2), ("9", 9), ("5b", 5)]).await;
        assert_eq!(client.drain("q").await, ["5a", "9", "5b", "2", "absent", "0"]);
    });
}

#[test]
fn a_requeued_message_returns_to_its_level() {
    with_lapin(async |client| {
        declare_up_to_five(&client).await;
        publish(&client, &[("2a", 2), ("2b", 2), ("1", 1)]).await;
        let held = client.get("q").await.unwrap();
        publish(&client, &[("3", 3)]).await;
        held.reject(BasicRejectOptions { requeue: true }).await.unwrap();
        assert_eq!(client.drain("q").await, ["3", "2a!", "2b", "1"]);
    });
}

#[test]
fn a_plain_queue_ignores_priorities() {
    with_lapin(async |client| {
        client.declare("q").await;
        publish(&client, &[("1", 1), ("9", 9)]).await;
        assert_eq!(client.drain("q").await, ["1", "9"]);
    });
}

#[test]
fn priorities_hold_through_a_crash() {
    let message = |body: &str| Message::to("q", body).priority(body[..1].parse().unwrap());
    for mut broker in brokers() {
        let channel = broker.channel();
        channel.declare_with("q", table! { "x-max-priority" => 9 });
        channel.publish_confirmed(["1", "7a", "3", "7b"].map(|body| message(body).persistent()));

        broker.crash_and_restart();
        let channel = broker.channel();
        channel.publish(message("7c"));
        channel.publish(message("8"));
        assert_eq!(channel.drain_bodies("q"), ["8", "7a", "7b", "7c", "3", "1"]);
    }
}
