//! Replies that go straight to the requester, through no queue.

use warrenmq::wire::method::*;

use crate::support::*;

const REPLY_TO: &str = "amq.rabbitmq.reply-to";

fn reply_consumer(tag: &str) -> BasicConsume<'_> {
    BasicConsume { no_ack: true, ..consume(REPLY_TO, tag) }
}

/// A new requester, and the address that its request showed to the server.
fn requester(broker: &Broker, server: &Channel) -> (Channel, String) {
    let requester = broker.channel();
    requester.declare("requests");
    requester.call(reply_consumer("replies"));
    requester.publish(Message::to("requests", "m").reply_to(REPLY_TO));
    let request = server.wait_and_get("requests");
    (requester, text(request.properties().reply_to.unwrap()))
}

#[test]
fn each_reply_reaches_its_own_requester() {
    for broker in brokers() {
        let server = broker.channel();
        let requesters: Vec<_> = (0..8).map(|_| requester(&broker, &server)).collect();
        for (_, address) in &requesters {
            assert!(address.starts_with("amq.rabbitmq.reply-to."), "{address}");
            server.publish(Message::to(address, address).mandatory());
        }
        for (requester, address) in &requesters {
            let reply = requester.delivery();
            assert_eq!((&*reply.consumer_tag, &reply.text()), ("replies", address));
        }
        server.assert_quiet(&[]);
    }
}

#[test]
fn misuse_is_refused() {
    let failed = |why| format!("channel 406 PRECONDITION_FAILED - {why}");
    for broker in brokers() {
        let channel = broker.channel();
        channel.publish(Message::to("q", "m").reply_to(REPLY_TO));
        assert_eq!(channel.closed(), failed("fast reply consumer does not exist"));
        let refusal = channel.refusal(consume(REPLY_TO, "c"));
        assert_eq!(refusal, failed("reply consumer cannot acknowledge"));
        channel.call(reply_consumer("cancelled"));
        channel.cancel("cancelled");
        channel.call(reply_consumer("first"));
        assert_eq!(channel.refusal(reply_consumer("second")), failed("reply consumer already set"));
    }
}

#[test]
fn a_declare_tells_whether_the_requester_is_still_there() {
    for broker in brokers() {
        let server = broker.channel();
        assert_eq!(server.counts(REPLY_TO).unwrap(), (0, 1));
        let (requester, address) = requester(&broker, &server);
        assert_eq!(server.counts(&address).unwrap(), (0, 1));
        requester.connection.close();
        assert_eq!(server.refusal(passive_queue(&address)).code, 404);
    }
}

#[test]
fn a_reply_to_a_departed_requester_is_confirmed_and_not_returned() {
    for broker in brokers() {
        let server = broker.channel();
        let (requester, address) = requester(&broker, &server);
        requester.connection.close();
        server.select_confirms();
        server.publish(Message::to(&address, "late").mandatory());
        assert_eq!(server.confirms([1]), [true]);
        server.assert_quiet(&[]);
    }
}
