//! Backlogs and messages that are large beside the memory allowed.

use super::*;

#[test]
fn backlogs_outgrow_memory_and_come_out_in_order() {
    for broker in capped_brokers() {
        let channel = broker.channel();
        channel.declare("transient");
        channel.declare("persistent");
        channel.publish_numbered(&Message::to("transient", ""), 0..BACKLOG, BODY_BYTES);
        channel.publish_numbered(
            &Message::to("persistent", "").persistent(),
            0..BACKLOG,
            BODY_BYTES,
        );
        broker.assert_serves();
        channel.consume_numbered("transient", 0..BACKLOG);
        channel.consume_numbered("persistent", 0..BACKLOG);
    }
}

#[test]
#[ignore = "takes many seconds"]
fn the_largest_messages_that_are_let_in_fit_in_memory() {
    for broker in capped_brokers() {
        let channel = broker.channel();
        channel.connection.send_bytes(&announcement(1, 129 * MIB));
        let largest = channel.closed().text.rsplit(' ').next().unwrap().parse::<usize>().unwrap();
        for (queue, message) in
            [("t", Message::to("t", "")), ("p", Message::to("p", "").persistent())]
        {
            channel.declare(queue);
            channel.publish_numbered(&message, 0..12, largest - 16);
            channel.consume_numbered(queue, 0..12);
        }
    }
}

#[test]
#[ignore = "takes many seconds"]
fn a_million_declarations_meet_a_limit_before_memory_ends() {
    let queue = |name: &str, number| {
        encoded(number, QueueDeclare { queue: name, no_wait: true, ..Default::default() })
    };
    let exchange = |name: &str, number| {
        encoded(
            number,
            ExchangeDeclare { durable: false, no_wait: true, ..exchange(name, "topic") },
        )
    };
    let binding = |routing_key: &str, number| {
        let (queue, exchange) = ("q", "amq.topic");
        encoded(
            number,
            QueueBind { queue, exchange, routing_key, no_wait: true, ..Default::default() },
        )
    };
    for broker in capped_brokers() {
        broker.assert_serves();
        broker.channel().call(QueueDeclare { queue: "q", ..Default::default() });
        for declare in [&queue as &dyn Fn(&str, u16) -> Vec<u8>, &exchange, &binding] {
            let connection = broker.connect();
            let channels: Vec<_> = (0..500).map(|_| connection.channel()).collect();
            let refusal = (0..2000).find_map(|round| {
                for channel in &channels {
                    connection.send_bytes(&declare(
                        &format!("{round}.{}", channel.number),
                        channel.number,
                    ));
                }
                channels[499].ping().err()
            });
            refusal.expect("a limit").assert_starts_with("channel 406").assert_mentions("limit");
        }
        broker.assert_serves();
    }
}
