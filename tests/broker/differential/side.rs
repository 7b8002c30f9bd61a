//! One broker's side of a play: its clients, and what they see, as lines that can be compared.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use percent_encoding::percent_decode_str;
use url::Url;
use warrenmq::wire::method::*;

use super::describe;
use super::operation::{Names, Operation};
use super::step::CLIENTS;
use crate::support::{Channel, Closed, Command, Connection, Login};

pub struct Target {
    pub name: String,
    address: SocketAddr,
    login: Login,
}

impl Target {
    pub fn new(name: &str, uri: &str) -> Self {
        let uri = Url::parse(uri).expect("an AMQP URI");
        let parts =
            [uri.username(), uri.password().unwrap_or(""), uri.path().trim_start_matches('/')];
        let [user, password, vhost] =
            parts.map(|part| percent_decode_str(part).decode_utf8_lossy());
        let login = Login::new(&user, &password, if vhost.is_empty() { "/" } else { &vhost });
        let address = uri.socket_addrs(|| Some(5672)).expect("a host in the URI")[0];
        Self { name: name.to_owned(), address, login }
    }

    fn connect(&self) -> Client {
        let connection = Connection::open(self.address, &self.login).unwrap();
        let (work, probe) = (connection.channel(), connection.channel());
        Client { work, probe, confirms: None, set_global_limit: false }
    }
}

struct Client {
    work: Channel,
    /// Counts messages without disturbing `work`.
    probe: Channel,
    confirms: Option<Confirms>,
    set_global_limit: bool,
}

#[derive(Default)]
struct Confirms {
    published: u64,
    unanswered: BTreeSet<u64>,
}

impl Confirms {
    /// The publishes that an answer covers; how answers are grouped is the broker's choice.
    fn answer(&mut self, last: u64, multiple: bool) -> BTreeSet<u64> {
        let first = if multiple { 0 } else { last };
        self.unanswered.extract_if(first..=last, |_| true).chain([last]).collect()
    }
}

/// Something that a client saw.
pub enum Sight {
    Command(Command),
    Confirm { number: u64, accepted: bool },
    Closed(Closed),
}

pub struct Side<'a> {
    pub target: &'a Target,
    clients: [Client; CLIENTS],
    /// What each client has seen since the last operation began.
    pub sights: Vec<(usize, Sight)>,
    /// The queues that may exist, each with a client that may look at it.
    queues: BTreeMap<String, usize>,
    /// Each with whether it has a single active consumer.
    pub quorum_queues: BTreeMap<String, bool>,
}

impl<'a> Side<'a> {
    pub fn new(target: &'a Target) -> Self {
        let clients = std::array::from_fn(|_| target.connect());
        let (sights, queues, quorum_queues) = Default::default();
        Self { target, clients, sights, queues, quorum_queues }
    }

    pub fn perform(&mut self, index: usize, operation: &Operation) {
        self.sights.clear();
        let Client { work, confirms, set_global_limit, .. } = &mut self.clients[index];
        *set_global_limit |=
            matches!(operation.method(), Some(Method::BasicQos(qos)) if qos.global);
        match operation {
            Operation::Call(frame) => {
                work.connection.send_bytes(frame);
                match work.reply() {
                    Ok(reply) => {
                        self.note_queue_type(operation);
                        self.note(index, reply);
                    }
                    Err(closed) => self.recover(index, closed),
                }
            }
            Operation::Cast { frames, publishes } => {
                work.connection.send_bytes(frames);
                if let Some(Confirms { published, unanswered }) = confirms {
                    unanswered.extend(*published + 1..=*published + publishes);
                    *published += publishes;
                }
            }
            Operation::CloseChannel => {
                work.close();
                self.reopen(index);
            }
            Operation::CloseConnection => self.reconnect(index),
        }
        self.listen(index);
    }

    fn reconnect(&mut self, index: usize) {
        self.clients[index].work.connection.close();
        self.clients[index] = self.target.connect();
    }

    fn reopen(&mut self, index: usize) {
        let client = &mut self.clients[index];
        if client.set_global_limit {
            // A new channel of this connection would inherit the limit, unlike on RabbitMQ.
            return self.reconnect(index);
        }
        client.work.events();
        client.work.call(ChannelOpen::default());
        client.confirms = None;
    }

    fn recover(&mut self, index: usize, closed: Closed) {
        if closed.whole_connection {
            self.clients[index] = self.target.connect();
        } else {
            self.reopen(index);
        }
        self.sights.push((index, Sight::Closed(closed)));
    }

    fn note_queue_type(&mut self, accepted: &Operation) {
        let Some(Method::QueueDeclare(declare)) = accepted.method() else { return };
        if declare.arguments.get("x-queue-type") == Some(&"quorum".into()) {
            let single = declare.arguments.get("x-single-active-consumer") == Some(&true.into());
            self.quorum_queues.insert(declare.queue.to_owned(), single);
        } else if !declare.passive {
            self.quorum_queues.remove(declare.queue);
        }
    }

    fn note(&mut self, index: usize, command: Command) {
        let confirms = &mut self.clients[index].confirms;
        let mut answer = |last, multiple, accepted| {
            let numbers = confirms.get_or_insert_default().answer(last, multiple);
            let sight = |number| (index, Sight::Confirm { number, accepted });
            self.sights.extend(numbers.into_iter().map(sight));
        };
        match command.method() {
            Method::BasicAck(ack) => return answer(ack.delivery_tag, ack.multiple, true),
            Method::BasicNack(nack) => return answer(nack.delivery_tag, nack.multiple, false),
            Method::ConfirmSelectOk(_) => _ = confirms.get_or_insert_default(),
            Method::QueueDeclareOk(ok) => _ = self.queues.insert(ok.queue.to_owned(), index),
            _ => {}
        }
        self.sights.push((index, Sight::Command(command)));
    }

    fn listen(&mut self, index: usize) {
        if let Err(closed) = self.clients[index].work.ping() {
            self.recover(index, closed);
        }
        for event in self.clients[index].work.events() {
            self.note(index, event);
        }
    }

    /// All that was seen since the last operation began, and the state of the queues now.
    pub fn look(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        self.queues.retain(|queue, &mut index| {
            let probe = &self.clients[index].probe;
            let counts = probe.counts(queue);
            match counts {
                // RabbitMQ counts whoever holds a message of these as a consumer, by accident.
                Ok((ready, _)) if self.quorum_queues.contains_key(queue) => {
                    lines.push(format!("{queue}: {ready} ready"))
                }
                Ok((ready, consumers)) => {
                    lines.push(format!("{queue}: {ready} ready, {consumers} consumers"))
                }
                Err(_) => _ = probe.call(ChannelOpen::default()),
            }
            counts.is_ok()
        });
        (0..CLIENTS).for_each(|index| self.listen(index));

        let vhost = format!("vhost '{}'", self.target.login.vhost);
        let seen = |(index, sight): &(usize, Sight)| {
            format!("client {index} sees {}", describe::sight(sight).replace(&vhost, "vhost '/'"))
        };
        lines.extend(self.sights.iter().map(seen));
        // Delivery tags and confirm numbers carry the order, wherever there is one.
        lines.sort();
        lines
    }

    pub fn clean_up(self, names: &Names) {
        for (queue, &index) in &self.queues {
            self.clients[index].probe.call(QueueDelete { queue, ..Default::default() });
        }
        for exchange in &names.exchanges {
            self.clients[0].probe.call(ExchangeDelete { exchange, ..Default::default() });
        }
        self.clients.iter().for_each(|client| client.work.connection.close());
    }
}
