//! Changes of the topology against publishes and acks, on real threads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::*;

const QUEUES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const BATCH: u64 = 50;

/// Every publish reaches `steady`, and whichever other queues are bound just then.
fn publish(channel: &Channel, rounds: u64) {
    channel.select_confirms();
    for round in 0..rounds {
        let numbers = round * BATCH..(round + 1) * BATCH;
        for number in numbers.clone() {
            let message = Message::new("amq.fanout", "", numbered(number, 64));
            channel.publish(if number % 3 == 0 { message.persistent() } else { message });
        }
        assert_eq!(channel.confirms(numbers.map(|number| number + 1)), [true; BATCH as usize]);
    }
    channel.assert_quiet(&["steady"]);
}

fn meddle(channel: &Channel, random: &mut fastrand::Rng) -> Result<Command, Closed> {
    let (queue, exchange) = (random.choice(QUEUES).unwrap(), "amq.fanout");
    let (durable, auto_delete) = (queue < "d", queue == "c" || queue == "f");
    for delivery in channel.events().iter().filter_map(Delivery::of) {
        [Channel::ack, Channel::requeue, Channel::discard][random.usize(..3)](
            channel,
            delivery.tag,
        );
    }
    match random.u8(..12) {
        0..3 => {
            channel.try_call(QueueDeclare { queue, durable, auto_delete, ..Default::default() })
        }
        3..6 => channel.try_call(QueueBind { queue, exchange, ..Default::default() }),
        6 => channel.try_call(QueueUnbind { queue, exchange, ..Default::default() }),
        7 => {
            channel.try_call(QueueDelete { queue, if_unused: random.bool(), ..Default::default() })
        }
        8 => channel.try_call(QueuePurge { queue, ..Default::default() }),
        9 => channel.try_call(BasicGet { queue, ..Default::default() }),
        choice => {
            let cancelled = channel.try_call(BasicCancel { consumer_tag: b"c", no_wait: false })?;
            if choice == 10 { channel.try_call(consume(queue, "c")) } else { Ok(cancelled) }
        }
    }
}

fn keep_meddling(broker: &Broker, seed: u64, is_over: &AtomicBool) {
    let mut random = fastrand::Rng::with_seed(seed);
    while !is_over.load(Relaxed) {
        let channel = broker.channel();
        match (0..20).find_map(|_| meddle(&channel, &mut random).err()) {
            Some(refusal) => {
                assert!(refusal.code == 404 || refusal.text.ends_with("in use"), "{refusal:?}")
            }
            None if random.bool() => channel.close(),
            None => {}
        }
        if random.bool() {
            channel.connection.close();
        }
    }
}

/// `RACE_ROUNDS` sets how long it goes on.
#[test]
fn every_publish_is_confirmed_exactly_once() {
    let rounds = count_from_environment("RACE_ROUNDS", 100) as u64;
    for mut broker in capped_brokers() {
        let (channel, is_over) = (broker.channel(), &AtomicBool::new(false));
        channel.declare("steady");
        channel.bind("steady", "amq.fanout", "");
        thread::scope(|scope| {
            let broker = &*broker;
            (0..4).for_each(|seed| drop(scope.spawn(move || keep_meddling(broker, seed, is_over))));
            let publisher = scope.spawn(|| publish(&broker.channel(), rounds));
            let consumer = scope.spawn(|| channel.consume_numbered("steady", 0..rounds * BATCH));
            let outcomes = [publisher.join(), consumer.join()];
            is_over.store(true, Relaxed);
            assert!(outcomes.iter().all(Result::is_ok));
        });
        broker.assert_serves();
        broker.stop();
    }
}
