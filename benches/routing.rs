//! What routing one message costs on each type of exchange, and what changing a binding costs.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use warrenmq::topology::{
    BindingDeclaration, Command, Destination, ExchangeDeclaration, Publication, QueueDeclaration,
    Router, Topology, TopologyLimits,
};
use warrenmq::wire::{Properties, RawTable, Table};

const EXCHANGE: &str = "bench";
/// More than the caches remember.
const MESSAGES: usize = 1 << 16;

/// A routing key, with the arguments of a binding or the headers of a message.
type Keyed = (String, Table);

fn key(key: String) -> Keyed {
    (key, Table::default())
}

fn binding(queue: usize, (routing_key, arguments): Keyed) -> BindingDeclaration {
    let (vhost, source) = ("/".into(), EXCHANGE.into());
    let destination = Destination::Queue(format!("queue-{queue}"));
    BindingDeclaration { vhost, source, destination, routing_key, arguments, connection: None }
}

/// One exchange, with a queue for each binding.
fn topology(kind: &str, bindings: usize, bound_with: impl Fn(usize) -> Keyed) -> Topology {
    let mut commands = Topology::initial_commands();
    let (vhost, name, kind) = ("/".into(), EXCHANGE.into(), kind.into());
    commands.push(Command::DeclareExchange(ExchangeDeclaration {
        vhost,
        name,
        kind,
        ..Default::default()
    }));
    for number in 0..bindings {
        let (vhost, name) = ("/".into(), format!("queue-{number}"));
        commands.push(Command::DeclareQueue(QueueDeclaration {
            vhost,
            name,
            ..Default::default()
        }));
        commands.push(Command::Bind(binding(number, bound_with(number))));
    }
    let limits = TopologyLimits { queues: usize::MAX, exchanges: 1, bindings: usize::MAX };
    let mut topology = Topology::new(4, limits);
    topology.execute(Command::Batch(commands), &mut Vec::new()).unwrap();
    topology
}

/// Each message is made from the number of a binding, in scattered order, and its own number.
fn route(
    criterion: &mut Criterion,
    name: &str,
    topology: &Topology,
    exchange: &str,
    message: impl Fn(usize, usize) -> Keyed,
) {
    let vhost = topology.vhost("/").unwrap();
    let exchange = vhost.exchange(exchange.as_bytes()).unwrap();
    let messages: Vec<_> = (0..MESSAGES)
        .map(|number| message(number * 2_654_435_761 % vhost.binding_count(), number))
        .map(|(key, headers)| (key, headers.to_raw()))
        .collect();
    let (mut router, mut messages) = (Router::default(), messages.iter().cycle());
    let mut properties = Properties::default();
    criterion.bench_function(name, |bencher| {
        bencher.iter(|| {
            let (key, headers) = messages.next().unwrap();
            properties.headers = (!headers.is_empty()).then_some(RawTable(headers));
            let publication = Publication {
                routing_key: key.as_bytes(),
                properties: &properties,
                released: false,
            };
            assert!(!router.route(vhost, black_box(exchange), &publication).queues.is_empty());
        });
    });
}

fn by_name(criterion: &mut Criterion) {
    let name = |number, _| key(format!("queue-{number}"));
    for bindings in [1, 10_000] {
        let direct = topology("direct", bindings, |number| name(number, 0));
        route(criterion, &format!("default/{bindings}"), &direct, "", name);
        route(criterion, &format!("direct/{bindings}"), &direct, EXCHANGE, name);
    }
    for kind in ["fanout", "x-consistent-hash"] {
        let sixteen = topology(kind, 16, |_| key("1".into()));
        route(criterion, &format!("{kind}/16"), &sixteen, EXCHANGE, |_, number| name(number, 0));
    }
}

fn topic_pattern(number: usize) -> Keyed {
    key(match number % 3 {
        0 => format!("m.{:02}.{number:06}.*", number % 100),
        1 => format!("m.*.{number:06}.#"),
        _ => format!("*.{:02}.{number:06}.#", number % 100),
    })
}

fn by_topic(criterion: &mut Criterion) {
    for bindings in [10_000, 100_000] {
        let topic = topology("topic", bindings, topic_pattern);
        route(criterion, &format!("topic/{bindings}"), &topic, EXCHANGE, |binding, number| {
            key(format!("m.{:02}.{binding:06}.{number:05}", binding % 100))
        });
    }
    let hashes = topology("topic", 1, |_| key(["#.a"; 40].join(".")));
    route(criterion, "topic/forty-hashes", &hashes, EXCHANGE, |_, _| key(["a"; 120].join(".")));
}

fn by_headers(criterion: &mut Criterion) {
    let headers = |number: usize| {
        (String::new(), [("type", "order".into()), ("customer", (number as i64).into())].into())
    };
    let indexed = topology("headers", 10_000, headers);
    route(criterion, "headers/10000", &indexed, EXCHANGE, |binding, _| headers(binding));
}

fn churn(criterion: &mut Criterion) {
    let same_key: fn(usize) -> Keyed = |_| key("same".into());
    for (kind, bound_with) in [("direct", same_key), ("topic", topic_pattern)] {
        let mut topology = topology(kind, 100_000, bound_with);
        let binding = binding(50_000, bound_with(50_000));
        criterion.bench_function(&format!("unbind-and-bind/{kind}/100000"), |bencher| {
            bencher.iter(|| {
                for command in [Command::Unbind, Command::Bind] {
                    topology.execute(command(binding.clone()), &mut Vec::new()).unwrap();
                }
            });
        });
    }
}

criterion_group!(benches, by_name, by_topic, by_headers, churn);
criterion_main!(benches);
