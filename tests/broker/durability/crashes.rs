//! The broker under load, killed again and again, against a ledger of what it has promised.
//!
//! Each publisher's messages go to a queue that is consumed, and every so often to one that is
//! not, so that segments are compacted and backlogs live through many crashes.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use warrenmq::wire::method::*;

use super::*;

const PUBLISHERS: usize = 3;
const UNCONFIRMED: u64 = 32;
const KEPT_EVERY: u64 = 16;

/// Gives `None` once the broker is gone.
fn next_method(channel: &Channel) -> Option<Vec<u8>> {
    channel.connection.read_frame().map(|(_, payload)| payload)
}

#[derive(Default)]
struct Published {
    next: u64,
    confirmed: BTreeSet<u64>,
}

impl Published {
    fn publish(&mut self, channel: &Channel, name: &str, progress: &AtomicUsize) -> Option<()> {
        let (first, mut answered) = (self.next, 0);
        loop {
            while self.next < first + answered + UNCONFIRMED {
                let suffix = if self.next.is_multiple_of(KEPT_EVERY) { ".kept" } else { "" };
                let body = numbered(self.next, fastrand::Rng::with_seed(self.next).usize(16..6000));
                channel.publish(
                    Message::new("amq.topic", &format!("{name}{suffix}"), body).persistent(),
                );
                self.next += 1;
            }
            let payload = next_method(channel)?;
            let Ok(Method::BasicAck(ack)) = Method::decode(&payload) else { panic!("no confirm") };
            assert!(ack.multiple || ack.delivery_tag == answered + 1);
            self.confirmed.extend(first + answered..first + ack.delivery_tag);
            progress.fetch_add((ack.delivery_tag - answered) as usize, Relaxed);
            answered = ack.delivery_tag;
        }
    }
}

#[derive(Default)]
struct Consumed {
    delivered: BTreeSet<u64>,
    /// The broker may forget these.
    acked: BTreeSet<u64>,
    /// And must forget all up to this.
    committed: Option<u64>,
}

impl Consumed {
    fn consume(&mut self, channel: &Channel, queue: &str) -> Option<()> {
        channel.send(BasicConsume { no_wait: true, ..consume(queue, "c") });
        let (mut last, mut held, mut committing) = (self.committed, Vec::new(), None);
        loop {
            let payload = next_method(channel)?;
            match Method::decode(&payload).unwrap() {
                Method::TxCommitOk(_) => self.committed = committing.take(),
                Method::BasicDeliver(BasicDeliver { delivery_tag, redelivered, .. }) => {
                    let number =
                        next_method(channel).and(next_method(channel)).map(|it| number_of(&it))?;
                    assert!(
                        last.replace(number) < Some(number),
                        "{number} is acked or out of order"
                    );
                    assert!(self.delivered.insert(number) || redelivered, "{number} is not marked");
                    held.push(number);
                    if held.len() >= 20 && committing.is_none() {
                        self.acked.extend(held.drain(..));
                        channel.send(BasicAck { delivery_tag, multiple: true });
                        channel.send(TxCommit {});
                        committing = last;
                    }
                }
                other => panic!("unexpected {other:?}"),
            }
        }
    }
}

/// Declares queue `n` and deletes queue `n - 1`, on and on. `newest` is the last one declared.
fn churn(channel: &Channel, newest: &mut u64) -> Option<()> {
    loop {
        channel.send(durable_queue(&format!("churn-{}", *newest + 1), table! {}));
        next_method(channel)?;
        *newest += 1;
        channel
            .send(QueueDelete { queue: &format!("churn-{}", *newest - 1), ..Default::default() });
        next_method(channel)?;
    }
}

fn assert_churned(channel: &Channel, newest: u64) {
    channel.counts(&format!("churn-{newest}")).unwrap();
    channel.call(QueueDelete { queue: &format!("churn-{}", newest - 1), ..Default::default() });
    assert_eq!(channel.refusal(passive_queue(&format!("churn-{}", newest - 2))).code, 404);
}

/// What is left in the queue must be in order, and include all that is `owed`.
fn assert_holds(channel: &Channel, queue: &str, owed: impl Iterator<Item = u64>) {
    let left: Vec<_> = channel.drain(queue).iter().map(|it| number_of(&it.body)).collect();
    assert!(left.is_sorted_by(|one, next| one < next), "'{queue}' is out of order");
    let lost: Vec<_> = owed.filter(|number| left.binary_search(number).is_err()).collect();
    assert!(lost.is_empty(), "'{queue}' has lost {lost:?}");
}

fn survive(broker: &mut Broker, crashes: usize, crash: impl Fn(&mut Broker)) {
    let mut ledgers: [_; PUBLISHERS] = std::array::from_fn(|index| {
        (format!("p{index}"), Published::default(), Consumed::default())
    });
    let (mut random, mut newest, channel) = (fastrand::Rng::with_seed(1), 2, broker.channel());
    channel.declare("churn-2");
    for (name, ..) in &ledgers {
        for (queue, key) in [(name.clone(), "#"), (format!("{name}.kept"), "kept")] {
            channel.declare(&queue);
            channel.bind(&queue, "amq.topic", &format!("{name}.{key}"));
        }
    }
    for _ in 0..crashes {
        let progress = &AtomicUsize::new(0);
        thread::scope(|scope| {
            for (name, published, consumed) in &mut ledgers {
                let (name, publisher, consumer) = (&*name, broker.channel(), broker.channel());
                publisher.select_confirms();
                consumer.prefetch(100);
                consumer.call(TxSelect {});
                scope.spawn(move || published.publish(&publisher, name, progress));
                scope.spawn(move || consumed.consume(&consumer, name));
            }
            let (churner, newest) = (broker.channel(), &mut newest);
            scope.spawn(move || churn(&churner, newest));
            let confirms = random.usize(1..3000);
            let reach = move |count| wait_until("a confirm", || progress.load(Relaxed) >= count);
            let load = scope.spawn(move || (1..=confirms).for_each(reach)).join();
            // Whatever became of that, since nothing else ends the clients.
            crash(broker);
            load.unwrap();
        });
        broker.start_again(random.choice([1, 4, 4, broker.options.shards]).unwrap());
        assert!(!broker.log().contains("ERROR"), "a crash passed for corruption");
        assert_churned(&broker.channel(), newest);
    }
    for (name, Published { confirmed, .. }, Consumed { acked, .. }) in &ledgers {
        eprintln!("{name}: {} confirmed through {crashes} crashes", confirmed.len());
        assert_holds(&broker.channel(), name, confirmed.difference(acked).copied());
        let kept = confirmed.iter().copied().filter(|number| number.is_multiple_of(KEPT_EVERY));
        assert_holds(&broker.channel(), &format!("{name}.kept"), kept);
    }
}

/// `CRASHES` sets how many.
#[test]
fn nothing_confirmed_is_lost_to_sigkill() {
    let mut broker = Options::shards(4).config(SMALL_SEGMENTS).start();
    survive(&mut broker, count_from_environment("CRASHES", 3), Broker::kill);
}

#[test]
#[ignore = "needs root; CRASHES sets how many"]
fn nothing_confirmed_is_lost_to_power_cuts() {
    let volume = Volume::new(512 * MIB);
    let mut broker = volume.holding(Options::shards(4).config(SMALL_SEGMENTS)).start();
    survive(&mut broker, count_from_environment("CRASHES", 5), |broker| {
        volume.cut_power();
        broker.kill();
        volume.restore_power();
    });
}
