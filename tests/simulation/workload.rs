//! What a channel does, on purpose or at random. It never waits for an answer before going on.

use fastrand::Rng;
use warrenmq::base::Time;
use warrenmq::wire::method::*;

use crate::channel::{Channel, Held, Mode, Purpose, Verdict};
use crate::layout::{self, CHURNED, FANOUT, Place, QUEUES, Queue, RELAY};
use crate::message::Message;
use crate::model::Model;

/// The least that a client may ask for, so that many messages take several frames.
pub const FRAME_MAX: usize = 4096;

/// Each stretch of a run stresses some queues and some actions, and leaves others out.
pub struct Taste {
    targets: Vec<Option<Queue>>,
    sources: Vec<Place>,
    actions: Vec<Action>,
    pub is_rough: bool,
}

#[derive(Clone, Copy)]
enum Action {
    Publish,
    Settle,
    Consume,
    Cancel,
    Get,
    Qos,
    Recover,
    EndTransaction,
    Purge,
    Churn,
}

impl Taste {
    pub fn new(random: &mut Rng) -> Self {
        use Action::*;
        let mut targets = vec![None];
        targets.extend(QUEUES.map(Some).into_iter().filter(|_| random.u8(..3) == 0));
        let is_read = |place: &Place| {
            let is_fed = targets.contains(&Some(place.queue));
            !matches!(place.queue, Queue::Stuck | Queue::Unique)
                && random.u8(..8) < 2 + 3 * u8::from(is_fed)
        };
        let sources = Place::all().filter(is_read).chain([Queue::Plain.place()]).collect();
        let mut actions = [[Publish; 8], [Settle; 8]].concat();
        for action in
            [Publish, Settle, Consume, Cancel, Get, Qos, Recover, EndTransaction, Purge, Churn]
        {
            actions.extend(vec![action; random.choice([0, 1, 1, 2, 6]).unwrap()]);
        }
        actions.extend([Consume, EndTransaction]);
        Self { targets, sources, actions, is_rough: random.bool() }
    }
}

impl Channel {
    pub fn open(number: u16, mode: Mode, model: &mut Model) -> Self {
        let mut channel = Self { number, id: model.tick(), mode, ..Self::default() };
        channel.ask(ChannelOpen::default(), ChannelOpenOk::ID, model);
        match mode {
            Mode::Plain => {}
            Mode::Confirm => _ = channel.ask(ConfirmSelect::default(), ConfirmSelectOk::ID, model),
            Mode::Transaction => _ = channel.ask(TxSelect {}, TxSelectOk::ID, model),
        }
        channel
    }

    pub fn act(&mut self, taste: &Taste, now: Time, random: &mut Rng, model: &mut Model) {
        let source = *random.choice(&taste.sources).unwrap();
        match random.choice(&taste.actions).unwrap() {
            Action::Publish => {
                let target = *random.choice(&taste.targets).unwrap();
                (0..random.usize(1..6)).for_each(|_| self.publish(target, now, random, model));
            }
            Action::Settle => (0..random.usize(1..6)).for_each(|_| self.settle_any(random, model)),
            Action::Consume if self.consumers.len() < 4 => self.consume(source, model),
            Action::Consume | Action::Cancel => {
                if let Some(tag) = random.choice(self.consumers.keys()).cloned() {
                    self.cancel(&tag, model);
                }
            }
            Action::Get => self.get(source, model),
            Action::Qos => self.set_qos(random, model),
            Action::Recover => {
                self.held.clear();
                self.ask(BasicRecover { requeue: true }, BasicRecoverOk::ID, model).purpose =
                    Purpose::Recover;
            }
            Action::EndTransaction if self.mode != Mode::Transaction => {}
            Action::EndTransaction if random.u8(..5) == 0 => self.roll_back(model),
            Action::EndTransaction => self.commit(model),
            Action::Purge => self.purge(Queue::Purged, model),
            Action::Churn => self.churn(random, model),
        }
    }

    pub fn publish(
        &mut self,
        target: Option<Queue>,
        now: Time,
        random: &mut Rng,
        model: &mut Model,
    ) {
        let is_again = target.is_some_and(Queue::deduplicates) && random.bool();
        let id =
            random.choice(&model.duplicable).copied().filter(|_| is_again).unwrap_or_else(|| {
                let id = model.messages.len();
                model.messages.push(Message::new(id, self.id, target, now, random));
                id
            });
        model.messages[id].write(self.number, FRAME_MAX, &mut self.out);
        self.published += 1;
        match self.mode {
            Mode::Transaction => return self.uncommitted_publishes.push(id),
            Mode::Confirm => _ = self.unconfirmed.insert(self.published, id),
            Mode::Plain => {}
        }
        model.publish(id, false);
    }

    fn begin_reading(&mut self, queue: Queue, model: &mut Model) {
        model.facts(queue).read = model.tick();
        model.facts(queue).readers += u32::from(self.read_queues.insert(queue));
    }

    pub fn consume(&mut self, place: Place, model: &mut Model) {
        self.begin_reading(place.queue, model);
        let (asked, no_ack) = (model.tick(), place.queue == Queue::Careless);
        let (queue, tag) = (&place.name(), asked.to_string().into_bytes());
        let consume = BasicConsume { queue, consumer_tag: &tag, no_ack, ..Default::default() };
        self.ask(consume, BasicConsumeOk::ID, model).may_fail = place.is_churned();
        self.consumers.insert(tag, (place, asked));
    }

    pub fn cancel(&mut self, consumer_tag: &[u8], model: &mut Model) {
        self.ask(BasicCancel { consumer_tag, no_wait: false }, BasicCancelOk::ID, model);
    }

    fn get(&mut self, place: Place, model: &mut Model) {
        self.begin_reading(place.queue, model);
        let get =
            BasicGet { ticket: 0, queue: &place.name(), no_ack: place.queue == Queue::Careless };
        let request = self.ask(get, BasicGetEmpty::ID, model);
        // It is refused when memory is short.
        (request.purpose, request.may_fail) = (Purpose::Get(place), true);
    }

    pub fn set_qos(&mut self, random: &mut Rng, model: &mut Model) {
        let (prefetch_count, global) = (random.u16(..8), random.bool());
        let prefetch_size = if random.u8(..5) == 0 { random.u32(1..30_000) } else { 0 };
        self.ask(BasicQos { prefetch_size, prefetch_count, global }, BasicQosOk::ID, model);
        let is_certain = global && prefetch_count > 0 && self.read_queues.is_empty();
        self.shared_limit = is_certain.then_some(prefetch_count.into());
    }

    fn settle_any(&mut self, random: &mut Rng, model: &mut Model) {
        let Some(&tag) = random.choice(self.held.keys()) else { return };
        let verdict = [Verdict::Discard, Verdict::Requeue, Verdict::Requeue].get(random.usize(..9));
        self.settle(tag, random.u8(..3) == 0, verdict.copied().unwrap_or(Verdict::Ack), model);
    }

    pub fn settle(
        &mut self,
        delivery_tag: u64,
        multiple: bool,
        verdict: Verdict,
        model: &mut Model,
    ) {
        let requeue = verdict == Verdict::Requeue;
        match verdict {
            Verdict::Ack => self.send(BasicAck { delivery_tag, multiple }),
            _ if multiple => self.send(BasicNack { delivery_tag, multiple, requeue }),
            _ => self.send(BasicReject { delivery_tag, requeue }),
        }
        let tags = if multiple { 0..=delivery_tag } else { delivery_tag..=delivery_tag };
        for (tag, held) in self.held.extract_if(tags, |_, _| true).collect::<Vec<_>>() {
            match self.mode {
                Mode::Transaction => self.uncommitted_verdicts.push((tag, held, verdict)),
                _ => self.let_go(held, verdict, model),
            }
        }
    }

    fn let_go(&mut self, held: Held, verdict: Verdict, model: &mut Model) {
        let is_dead_lettered = held.place.queue.has_dead_letters() && !held.place.is_dead;
        if verdict == Verdict::Ack || verdict == Verdict::Discard && !is_dead_lettered {
            model.copy((held.id, held.place.queue)).is_excused = true;
            self.unproven_acks.push(held);
        }
    }

    pub fn commit(&mut self, model: &mut Model) {
        for (_, held, verdict) in std::mem::take(&mut self.uncommitted_verdicts) {
            self.let_go(held, verdict, model);
        }
        let publishes = std::mem::take(&mut self.uncommitted_publishes);
        publishes.iter().for_each(|id| model.publish(*id, true));
        let may_fail =
            publishes.iter().any(|id| model.messages[*id].queue == Some(Queue::Refusing));
        let request = self.ask(TxCommit {}, TxCommitOk::ID, model);
        (request.purpose, request.may_fail) = (Purpose::Commit { publishes }, may_fail);
    }

    fn roll_back(&mut self, model: &mut Model) {
        self.uncommitted_publishes.clear();
        self.held.extend(self.uncommitted_verdicts.drain(..).map(|(tag, held, _)| (tag, held)));
        self.ask(TxRollback {}, TxRollbackOk::ID, model);
    }

    fn purge(&mut self, queue: Queue, model: &mut Model) {
        let purpose = Purpose::Clear(model.begin_clearing(queue, false));
        let purge = QueuePurge { queue: &queue.place().name(), ..Default::default() };
        let request = self.ask(purge, QueuePurgeOk::ID, model);
        (request.purpose, request.may_fail) = (purpose, queue.place().is_churned());
    }

    pub fn declare(&mut self, place: Place, model: &mut Model) {
        self.ask(place.declaration(&place.name()), QueueDeclareOk::ID, model).purpose =
            Purpose::Declare(place.queue);
    }

    pub fn bind(&mut self, queue: &str, exchange: &str, model: &mut Model) {
        let bind = QueueBind { queue, exchange, ..Default::default() };
        self.ask(bind, QueueBindOk::ID, model).may_fail = exchange == RELAY;
    }

    pub fn declare_exchange(&mut self, exchange: &str, model: &mut Model) {
        self.ask(layout::exchange_declaration(exchange), ExchangeDeclareOk::ID, model);
    }

    pub fn delete_exchange(&mut self, exchange: &str, model: &mut Model) {
        self.ask(ExchangeDelete { exchange, ..Default::default() }, ExchangeDeleteOk::ID, model);
    }

    fn churn(&mut self, random: &mut Rng, model: &mut Model) {
        let churned = random.choice(CHURNED).unwrap();
        let queue = &churned.place().name();
        match random.u8(..12) {
            0..4 => self.declare(churned.place(), model),
            4..6 => {
                let purpose = Purpose::Clear(model.begin_clearing(churned, true));
                let (if_unused, if_empty) = (random.u8(..6) == 0, random.u8(..6) == 0);
                let delete = QueueDelete { queue, if_unused, if_empty, ..Default::default() };
                let request = self.ask(delete, QueueDeleteOk::ID, model);
                (request.purpose, request.may_fail) = (purpose, if_unused || if_empty);
            }
            6 => self.purge(churned, model),
            7..9 => {
                self.declare_exchange(RELAY, model);
                let bind =
                    ExchangeBind { destination: RELAY, source: FANOUT, ..Default::default() };
                self.ask(bind, ExchangeBindOk::ID, model).may_fail = true;
                self.bind(queue, RELAY, model);
            }
            9 => {
                let unbind = QueueUnbind { queue, exchange: RELAY, ..Default::default() };
                self.ask(unbind, QueueUnbindOk::ID, model);
            }
            10 => self.delete_exchange(RELAY, model),
            _ => {
                self.ask(
                    QueueDeclare { exclusive: true, ..Default::default() },
                    QueueDeclareOk::ID,
                    model,
                );
                self.bind("", RELAY, model);
            }
        }
    }

    /// Any answer shows that the broker has read the acks before it.
    pub fn prove_acks(&mut self, model: &mut Model) {
        self.ask(ChannelFlow { active: true }, ChannelFlowOk::ID, model);
    }

    pub fn close(&mut self, model: &mut Model) {
        self.is_closing = true;
        self.ask(ChannelClose::default(), ChannelCloseOk::ID, model);
    }
}
