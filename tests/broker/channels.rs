//! Many channels on one connection, and how far an error reaches.

use warrenmq::wire::method::*;

use crate::support::*;

#[test]
fn every_channel_of_a_full_connection_works() {
    for broker in brokers() {
        let connection = broker.connect();
        let channels: Vec<_> = (0..2047).map(|_| connection.channel()).collect();
        channels[0].declare("q");
        for channel in &channels {
            channel.select_confirms();
            channel.fill("q", ["m"]);
            assert_eq!(channel.confirms([1]), [true]);
        }
        assert_eq!(channels[0].ready("q"), 2047);
    }
}

#[test]
fn a_channel_error_names_its_method_and_spares_the_other_channels() {
    for broker in brokers() {
        let failing = broker.channel();
        let other = failing.connection.channel();
        other.declare("q");
        other.consume("q");

        let closed = failing.refusal(QueuePurge { queue: "missing", ..Default::default() });
        assert_eq!(closed, "channel 404 NOT_FOUND - no queue 'missing' in vhost '/'");
        assert_eq!(closed.cause, QueuePurge::ID);

        failing.fill("q", ["after"]);
        assert_eq!(other.delivery().text(), "after");
    }
}

#[test]
fn a_long_reply_text_is_cut() {
    for broker in brokers() {
        let closed = broker.channel().refusal(passive_queue(&"q".repeat(255)));
        assert_eq!(closed.text.len(), 255);
        assert!(closed.text.ends_with("qqq..."), "{closed:?}");
    }
}

#[test]
fn what_follows_an_error_is_ignored_until_close_ok() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.declare("q");
        channel.send(passive_queue("missing"));
        channel.send(durable_queue("ignored", table! {}));
        channel.fill("q", ["ignored"]);
        assert_eq!(channel.closed().code, 404);

        assert_eq!(channel.ready("q"), 0);
        assert_eq!(channel.refusal(passive_queue("ignored")).code, 404);
    }
}

#[test]
fn a_crossing_close_is_acknowledged() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.send(passive_queue("missing"));
        let (_, close) = channel.connection.read_frame().unwrap();
        assert_eq!(Method::decode(&close).unwrap().name(), "channel.close");

        channel.close();
        channel.send(ChannelCloseOk {});
        Channel::open(&channel.connection, channel.number).unwrap().ping().unwrap();
    }
}

#[test]
fn a_channel_must_be_opened_exactly_once() {
    for broker in brokers() {
        assert_eq!(
            broker.channel().refusal(ChannelOpen::default()),
            "connection 504 CHANNEL_ERROR - second 'channel.open' seen"
        );
        assert_eq!(
            broker.connect().call(5, TxSelect {}).unwrap_err(),
            "connection 504 CHANNEL_ERROR - expected 'channel.open'"
        );
    }
}

#[test]
fn unsupported_flags_close_the_connection() {
    for broker in brokers() {
        let expected = |flag| format!("connection 540 NOT_IMPLEMENTED - {flag}");
        let refusal = broker.channel().refusal(ChannelFlow { active: false });
        assert_eq!(refusal, expected("active=false"));
        let refusal = broker.channel().refusal(BasicRecover { requeue: false });
        assert_eq!(refusal, expected("requeue=false"));

        let channel = broker.channel();
        let mut message = Message::to("q", "m");
        message.publish.immediate = true;
        channel.publish(message);
        assert_eq!(channel.closed(), expected("immediate=true"));
    }
}

#[test]
fn no_wait_methods_take_effect_in_order_and_get_no_reply() {
    for broker in brokers() {
        let channel = broker.channel();
        channel.send(ExchangeDeclare { no_wait: true, ..exchange("x", "fanout") });
        channel.send(QueueDeclare { no_wait: true, ..durable_queue("q", table! {}) });
        channel.send(QueueBind { queue: "q", exchange: "x", no_wait: true, ..Default::default() });
        channel.publish(Message::new("x", "", "purged"));
        channel.send(QueuePurge { queue: "q", no_wait: true, ..Default::default() });
        channel.send(ConfirmSelect { no_wait: true });
        channel.send(BasicConsume { no_wait: true, ..consume("q", "c") });
        channel.publish(Message::new("x", "", "kept"));
        assert_eq!(channel.delivery().text(), "kept");
        assert_eq!(channel.confirms([1]), [true]);

        channel.send(BasicCancel { consumer_tag: b"c", no_wait: true });
        channel.send(QueueDelete { queue: "q", no_wait: true, ..Default::default() });
        channel.send(ExchangeDelete { exchange: "x", no_wait: true, ..Default::default() });
        assert_eq!(channel.refusal(passive_queue("q")).code, 404);
    }
}

#[test]
fn pipelined_calls_are_answered_in_order() {
    for broker in brokers() {
        let channel = broker.channel();
        let queues: Vec<_> = (0..20).map(|number| format!("q{number}")).collect();
        for queue in &queues {
            channel.send(durable_queue(queue, table! {}));
            channel.fill(queue, [queue]);
            channel.send(BasicQos::default());
            channel.send(BasicGet { queue, no_ack: true, ..Default::default() });
        }
        let next = || channel.connection.receive(channel.number, |_| true).unwrap();
        for queue in &queues {
            assert_eq!(next().method().name(), "queue.declare-ok");
            assert_eq!(next().method().name(), "basic.qos-ok");
            assert_eq!(text(&next().body), *queue);
        }
    }
}
