//! After any history, the journal and the snapshot each restore exactly the durable part.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::base::QueueId;

fn random_command(random: &mut Rng) -> Command {
    let [queue, exchange, other] = ["q", "x", "x"].map(|kind| format!("{kind}{}", random.u8(..4)));
    let (durable, owner) = (random.u8(..4) > 0, connection(random.u16(..2)));
    let destination = if random.bool() { &queue } else { &other };
    let bound = binding(&exchange, destination, random.choice(["1", "2"]).unwrap());
    match random.u8(..100) {
        0..15 => Command::DeclareQueue(QueueDeclaration {
            durable,
            exclusive: random.u8(..4) == 0,
            connection: Some(owner),
            ..queue_declaration(&queue, [])
        }),
        15..30 => {
            let kind = random.choice(ExchangeKind::ALL).unwrap().as_str();
            let arguments = [("x-delayed-type", "topic".into()), ("x-cache-size", 1.into())];
            let declaration = exchange_declaration(&exchange, kind, arguments);
            Command::DeclareExchange(ExchangeDeclaration {
                durable,
                auto_delete: random.bool(),
                ..declaration
            })
        }
        30..65 => Command::Bind(bound),
        65..77 => Command::Unbind(bound),
        77..87 => Command::ForgetQueue(QueueId(random.u64(..25))),
        87..89 => Command::DropExclusiveQueues(owner),
        89..92 => delete_exchange(&exchange, random.bool()),
        92..95 => policy(PolicyKind::Regular, &queue, 0, [("max-length", random.i64(0..3).into())]),
        95..97 => {
            Command::DeletePolicy { vhost: "/".into(), kind: PolicyKind::Regular, name: queue }
        }
        97..99 => Command::Batch(vec![random_command(random), random_command(random)]),
        _ => {
            let delete = Command::DeleteVhost { name: "/".into() };
            Command::Batch([vec![delete], Topology::initial_commands()].concat())
        }
    }
}

/// A line for each object, with whether it should survive a restart.
fn inventory(topology: &Topology) -> BTreeSet<(String, bool)> {
    let vhost = topology.vhost("/").unwrap();
    let queues = topology.all_queues().map(|queue| {
        let line = format!("{:?} {} {:?}", queue.address.id, queue.name, queue.settings);
        (line, queue.is_stored())
    });
    let exchanges = vhost.exchanges().map(|it| (format!("{:?}", it.definition), it.durable));
    let is_durable = |name: &str| match vhost.exchange(name.as_bytes()) {
        Some(exchange) => exchange.durable,
        None => vhost.queue(name.as_bytes()).unwrap().is_stored(),
    };
    let bindings = vhost.bindings().map(|binding| {
        let destination = binding.destination.resource();
        assert!(vhost.bindings_to(destination).any(|other| other == binding));
        (format!("{binding:?}"), is_durable(&binding.source) && is_durable(destination.name()))
    });
    assert_eq!(topology.binding_count, vhost.bindings().count());
    let rules = format!("{:?} {:?} {:?}", topology.users, vhost.grants, vhost.policies);
    queues.chain(exchanges).chain(bindings).chain([(rules, true)]).collect()
}

fn restore<'a>(shards: usize, changes: impl Iterator<Item = &'a Change>) -> Topology {
    let mut topology = Topology::new(shards, LIMITS);
    for change in changes.filter(|change| change.is_durable()) {
        let stored: Change = postcard::from_bytes(&postcard::to_stdvec(change).unwrap()).unwrap();
        assert!(stored.is_durable());
        topology.apply(&stored, &mut Vec::new());
    }
    topology
}

fn queues_announced(events: &[Event]) -> BTreeMap<QueueId, &Arc<QueueDefinition>> {
    let mut queues = BTreeMap::new();
    for event in events {
        match event {
            Event::QueuePut(queue) => drop(queues.insert(queue.address.id, queue)),
            Event::QueueRemoved(address) => assert!(queues.remove(&address.id).is_some()),
            _ => {}
        }
    }
    queues
}

#[test]
fn a_restart_restores_the_durable_part_on_any_number_of_shards() {
    for seed in 0..150 {
        let (random, mut broker) = (&mut Rng::with_seed(seed), Broker::new());
        (0..200).for_each(|_| _ = broker.attempt(random_command(random)));
        let mut expected = inventory(&broker.master);
        assert_eq!(inventory(&broker.replica), expected, "seed {seed}");
        let live = broker.replica.all_queues().map(|queue| (queue.address.id, queue)).collect();
        assert_eq!(queues_announced(&broker.events), live, "seed {seed}");

        expected.retain(|(_, is_durable)| *is_durable);
        let last_stored_id = broker.events.iter().filter_map(|event| match event {
            Event::QueuePut(queue) if queue.is_stored() => Some(queue.address.id),
            _ => None,
        });
        let from_journal = restore(1, broker.changes.iter());
        let from_snapshot = restore(7, broker.master.durable_snapshot().iter());
        for restored in [&from_journal, &from_snapshot] {
            assert_eq!(inventory(restored), expected, "seed {seed}");
            assert!(last_stored_id.clone().all(|id| id < restored.next_queue_id), "seed {seed}");
        }
        for exchange in from_journal.vhost("/").unwrap().exchanges() {
            let reached = |topology| route(topology, &exchange.name, "1", [], false);
            assert_eq!(reached(&from_journal), reached(&from_snapshot), "seed {seed}");
        }
        assert!(
            from_snapshot
                .all_queues()
                .all(|it| it.address.shard == ShardId::owning("/", &it.name, 7))
        );
    }
}

#[test]
fn the_stored_form_of_a_change_stays_the_same() {
    let mut broker = Broker::new();
    broker.run([queue("q", []), exchange("x", "topic", []), bind("x", "q", "k")]);
    let stored: Vec<_> =
        broker.changes[3..].iter().map(|it| postcard::to_stdvec(it).unwrap()).collect();
    let expected: [&[u8]; 3] = [
        b"\x05\x01/\x00\x01\x01q\x01\x00\x00",
        b"\x05\x01/\x02\x01x\x02\x01\x00\x00\x00\x00",
        b"\x05\x01/\x04\x01x\x00\x01q\x01k\x00",
    ];
    assert_eq!(stored, expected);
}
