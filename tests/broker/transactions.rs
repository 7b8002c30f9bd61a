//! Publishes and acknowledgements that wait for a commit.

use warrenmq::wire::method::*;

use crate::support::ordinary::with_lapin;
use crate::support::*;

fn transactional(broker: &Broker) -> Channel {
    let channel = broker.channel();
    channel.declare("q");
    channel.call(TxSelect {});
    channel
}

#[test]
fn publishes_appear_at_commit_and_vanish_at_rollback() {
    let queues = ["a", "b", "c", "d"];
    with_lapin(async |client| {
        client.tx_select().await.unwrap();
        for queue in queues {
            client.fill(queue, &["rolled back"]).await;
        }
        client.tx_rollback().await.unwrap();
        for queue in queues {
            client.fill(queue, &["1", "2"]).await;
            assert!(client.get(queue).await.is_none());
        }
        client.tx_commit().await.unwrap();
        for queue in queues {
            assert_eq!(client.drain(queue).await, ["1", "2"]);
        }
    });
}

#[test]
fn a_rolled_back_ack_leaves_the_message_held() {
    for broker in brokers() {
        let channel = transactional(&broker);
        channel.publish_confirmed(["1", "2", "3"].map(|body| Message::to("q", body)));
        for _ in 0..3 {
            channel.ack(channel.get("q").unwrap().tag);
        }
        channel.call(TxRollback {});
        assert_eq!(channel.ready("q"), 0);

        channel.ack(1);
        channel.requeue(2);
        assert_eq!(channel.ready("q"), 0);
        channel.call(TxCommit {});
        channel.wait_for_ready("q", 1);

        channel.ack(3);
        channel.fill("q", ["never committed"]);
        channel.close();
        assert_eq!(broker.channel().drain_bodies("q"), ["2", "3"]);
    }
}

#[test]
fn transactions_and_confirms_exclude_each_other() {
    let failed = |why| format!("channel 406 PRECONDITION_FAILED - {why}");
    for broker in brokers() {
        let channel = transactional(&broker);
        let refusal = channel.refusal(ConfirmSelect::default());
        assert_eq!(refusal, failed("cannot switch from tx to confirm mode"));
        channel.select_confirms();
        assert_eq!(channel.refusal(TxSelect {}), failed("cannot switch from confirm to tx mode"));
        assert_eq!(channel.refusal(TxCommit {}), failed("channel is not transactional"));
        assert_eq!(channel.refusal(TxRollback {}), failed("channel is not transactional"));
    }
}

#[test]
fn mistakes_fail_without_waiting_for_the_commit() {
    for broker in brokers() {
        let channel = transactional(&broker);
        assert_eq!(channel.refusal(BasicAck { delivery_tag: 7, multiple: false }).code, 406);
        channel.call(TxSelect {});
        channel.publish(Message::new("missing", "", "m"));
        assert_eq!(channel.closed().code, 404);
    }
}

#[test]
fn returns_precede_commit_ok() {
    for broker in brokers() {
        let channel = transactional(&broker);
        channel.publish(Message::to("missing", "m").mandatory());
        channel.assert_quiet(&[]);
        channel.send(TxCommit {});
        assert_eq!(channel.expect(&["basic.return", "tx.commit-ok"]).body, b"m");
        channel.expect(&["tx.commit-ok"]);
    }
}

#[test]
fn a_full_queue_fails_the_commit() {
    for broker in brokers() {
        let channel = transactional(&broker);
        channel
            .declare_with("full", table! { "x-max-length" => 1, "x-overflow" => "reject-publish" });
        channel.fill("full", ["fits", "does not"]);
        let refusal = channel.refusal(TxCommit {});
        assert_eq!(refusal, "channel 406 PRECONDITION_FAILED - partial tx completion");
        assert_eq!(channel.drain_bodies("full"), ["fits"]);
    }
}

#[test]
fn only_what_was_committed_outlives_a_crash() {
    for mut broker in brokers() {
        let channel = transactional(&broker);
        channel.declare("results");
        channel.publish_confirmed(["1", "2"].map(|body| Message::to("q", body).persistent()));
        let work = || {
            let job = channel.get("q").unwrap();
            channel.publish(Message::to("results", &job.body).persistent());
            channel.ack(job.tag);
        };
        work();
        channel.call(TxCommit {});
        work();
        channel.ping().unwrap();

        broker.crash_and_restart();
        let channel = broker.channel();
        assert_eq!(channel.drain_bodies("results"), ["1"]);
        assert_eq!(channel.drain_bodies("q"), ["2"]);
    }
}
