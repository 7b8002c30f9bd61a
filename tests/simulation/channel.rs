//! A client's channel: what it has sent, what it waits for, and what it makes of the answers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use warrenmq::base::Time;
use warrenmq::wire::method::*;

use crate::checks::{self, Delivery, Order};
use crate::harness::speech::Utterance;
use crate::layout::{Place, Queue};
use crate::model::{Clearing, Model, Tick};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Plain,
    Confirm,
    Transaction,
}

#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub place: Place,
    pub id: usize,
    pub is_from_get: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ack,
    Discard,
    Requeue,
}

#[derive(Debug, Default)]
pub enum Purpose {
    #[default]
    Other,
    Declare(Queue),
    Clear(Clearing),
    Get(Place),
    Recover,
    Commit {
        publishes: Vec<usize>,
    },
}

#[derive(Debug)]
pub struct Request {
    answer: MethodId,
    sent: Tick,
    pub purpose: Purpose,
    /// Whether a race allows the broker to close the channel instead.
    pub may_fail: bool,
    /// The answer shows that the broker has read these acks.
    acks: Vec<Held>,
}

#[derive(Default)]
pub struct Channel {
    pub number: u16,
    pub id: Tick,
    pub mode: Mode,
    pub out: Vec<u8>,
    pub requests: VecDeque<Request>,
    pub is_closing: bool,
    pub is_closed: bool,
    /// Whether nobody else reads its queues, and it requeues nothing.
    pub is_alone: bool,
    /// The prefetch count that its consumers share, while that is certain.
    pub shared_limit: Option<usize>,

    pub published: u64,
    pub unconfirmed: BTreeMap<u64, usize>,
    pub uncommitted_publishes: Vec<usize>,
    pub uncommitted_verdicts: Vec<(u64, Held, Verdict)>,

    /// By tag, with the time of subscribing.
    pub consumers: BTreeMap<Vec<u8>, (Place, Tick)>,
    pub read_queues: BTreeSet<Queue>,
    pub held: BTreeMap<u64, Held>,
    pub unproven_acks: Vec<Held>,
    pub last_tag: u64,
    pub order: Order,
}

impl Channel {
    pub fn send(&mut self, method: impl Encode) {
        method.encode(self.number, &mut self.out);
    }

    pub fn ask(
        &mut self,
        method: impl Encode,
        answer: MethodId,
        model: &mut Model,
    ) -> &mut Request {
        self.send(method);
        let (sent, acks) = (model.tick(), std::mem::take(&mut self.unproven_acks));
        self.requests.push_back(Request {
            answer,
            sent,
            purpose: Purpose::Other,
            may_fail: false,
            acks,
        });
        self.requests.back_mut().unwrap()
    }

    pub fn is_recovering(&self) -> bool {
        self.requests.iter().any(|request| matches!(request.purpose, Purpose::Recover))
    }

    pub fn hear(&mut self, heard: &Utterance, now: Time, model: &mut Model) {
        let delivery = |place, asked, redelivered| Delivery {
            place,
            asked,
            redelivered,
            properties: heard.properties,
            body: &heard.body,
        };
        match &heard.method {
            Method::BasicDeliver(BasicDeliver {
                consumer_tag, delivery_tag, redelivered, ..
            }) => {
                let (place, asked) = self.consumers[*consumer_tag];
                self.receive(
                    *delivery_tag,
                    &delivery(place, asked, *redelivered),
                    false,
                    now,
                    model,
                );
            }
            Method::BasicGetOk(BasicGetOk { delivery_tag, redelivered, .. }) => {
                let Request { purpose: Purpose::Get(place), sent, .. } = self.requests[0] else {
                    panic!("unasked: get-ok while waiting for {:?}", self.requests[0]);
                };
                self.finish_request(BasicGetEmpty::ID, model);
                self.receive(*delivery_tag, &delivery(place, sent, *redelivered), true, now, model);
            }
            Method::BasicAck(ack) => {
                self.answer_publishes(ack.delivery_tag, ack.multiple, true, model)
            }
            Method::BasicNack(nack) => {
                self.answer_publishes(nack.delivery_tag, nack.multiple, false, model)
            }
            Method::BasicCancel(cancel) => {
                let (place, _) = self.consumers.remove(cancel.consumer_tag).unwrap();
                assert!(place.is_churned(), "unasked: {place:?} is said to be deleted");
            }
            Method::BasicCancelOk(cancelled) => {
                self.consumers.remove(cancelled.consumer_tag);
                self.finish_request(heard.id, model);
            }
            Method::ChannelClose(close) => {
                let (text, request) = (close.reply_text.escape_ascii(), self.requests.front());
                assert!(request.is_some_and(|it| it.may_fail), "refused: {request:?}: {text}");
                self.send(ChannelCloseOk {});
                // After closes that cross, the answer to ours is still to come.
                self.is_closed = !self.is_closing;
                self.end(model);
                if self.is_closing {
                    self.ask_nothing_more();
                }
            }
            _ => {
                self.finish_request(heard.id, model);
                if heard.id == ChannelCloseOk::ID {
                    self.is_closed = true;
                    self.end(model);
                }
            }
        }
    }

    fn ask_nothing_more(&mut self) {
        let (answer, purpose) = (ChannelCloseOk::ID, Purpose::Other);
        self.requests.push_back(Request {
            answer,
            sent: 0,
            purpose,
            may_fail: false,
            acks: Vec::new(),
        });
    }

    fn finish_request(&mut self, answer: MethodId, model: &mut Model) {
        let request = self.requests.pop_front_if(|request| request.answer == answer);
        let Request { purpose, sent, acks, .. } =
            request.unwrap_or_else(|| panic!("unasked: {answer:?}, before {:?}", self.requests));
        for held in &acks {
            checks::nothing_is_acked_twice(model, (held.id, held.place.queue));
        }
        match purpose {
            Purpose::Declare(queue) => model.note_declared(queue, sent),
            Purpose::Clear(clearing) => model.end_clearing(clearing, true),
            Purpose::Commit { publishes } => {
                publishes.into_iter().for_each(|id| model.confirm(id));
                acks.into_iter().for_each(|held| model.commit_ack(held.place, held.id));
            }
            _ => {}
        }
    }

    fn answer_publishes(&mut self, number: u64, multiple: bool, accepted: bool, model: &mut Model) {
        assert!(self.unconfirmed.contains_key(&number), "answered twice: publish {number}");
        let first = if multiple { 0 } else { number };
        for (_, id) in self.unconfirmed.extract_if(first..=number, |_, _| true) {
            if accepted {
                model.confirm(id);
            } else {
                assert_eq!(
                    model.messages[id].queue,
                    Some(Queue::Refusing),
                    "refused: message {id}"
                );
                let copy = model.copy((id, Queue::Refusing));
                copy.is_refused = true;
                assert!(copy.sightings[0].first.is_none(), "invented: {id} was nacked");
            }
        }
    }

    fn receive(
        &mut self,
        tag: u64,
        delivery: &Delivery,
        is_from_get: bool,
        now: Time,
        model: &mut Model,
    ) {
        self.last_tag += 1;
        assert_eq!(tag, self.last_tag, "out of order: delivery tags");
        let (id, place) = (checks::nothing_is_invented_or_damaged(model, delivery), delivery.place);
        checks::nothing_gone_returns(model, id, delivery);
        checks::nothing_comes_early(&model.messages[id], now);
        checks::order_is_kept(&mut self.order, &model.messages[id], delivery, self.is_alone);
        checks::a_redelivery_is_marked(model, id, delivery);
        if place.queue == Queue::Careless {
            checks::nothing_is_acked_twice(model, (id, place.queue));
        } else if !self.is_recovering() {
            self.held.insert(tag, Held { place, id, is_from_get });
        }
        if let Some(limit) = self.shared_limit {
            let held = self.held.values().filter(|held| !held.is_from_get).count();
            assert!(held <= limit, "over the prefetch count: {held} of {limit}");
        }
    }

    /// A broker that stops has sent every delivery first, unless it was closing the channel.
    pub fn hear_dismissal(&mut self) {
        if !self.requests.iter().any(|request| request.may_fail) {
            self.consumers.clear();
        }
    }

    /// The broker is done with the channel, whatever is unanswered.
    pub fn end(&mut self, model: &mut Model) {
        self.unconfirmed.clear();
        for request in self.requests.drain(..) {
            match request.purpose {
                Purpose::Clear(clearing) => model.end_clearing(clearing, false),
                Purpose::Get(place) => model.note_blinded(place.queue),
                _ => {}
            }
        }
        let consumers = std::mem::take(&mut self.consumers);
        consumers.into_values().for_each(|(place, _)| model.note_blinded(place.queue));
        for queue in std::mem::take(&mut self.read_queues) {
            model.facts(queue).readers -= 1;
        }
    }
}
