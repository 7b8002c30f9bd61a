//! One queue: what it consists of, and how it begins and ends.

use std::collections::VecDeque;
use std::sync::Arc;

use super::answers::Asker;
use super::consumers::Consumers;
use super::contents::Contents;
use super::entry::fingerprint;
use super::report::QueueCounters;
use super::returned::COPIES_LANE;
use super::services::{Context, Services};
use crate::base::{QueueId, Set, Time};
use crate::mail::{Reply, Request, ToSessions};
use crate::message::MessageView;
use crate::store::{Loaded, RecoveredLane};
use crate::topology::{QueueDefinition, QueueSettings};

pub struct Queue {
    pub id: QueueId,
    pub definition: Arc<QueueDefinition>,
    /// A copy of the definition's, so that the message path follows one pointer.
    pub settings: Arc<QueueSettings>,
    pub contents: Contents,
    pub consumers: Consumers,
    /// Requests that wait for the head to be read, expired or trimmed.
    pub waiting: VecDeque<(Asker, Request)>,
    /// Of the messages in the queue, if it drops duplicates.
    pub fingerprints: Set<u128>,
    pub counters: QueueCounters,
    pub is_stored: bool,
    /// Whether anything here depends on time or length. If not, that is never looked at.
    pub has_rules: bool,
    /// Listed in the agenda as unfinished, and in memory as a resident.
    pub is_unfinished: bool,
    pub is_resident: bool,
    /// Whether `x-expires` has run out.
    pub is_expired: bool,
    pub used_at: Time,
    pub timer_at: Time,
    pub check_consumers_at: Time,
}

impl Queue {
    pub fn new(definition: Arc<QueueDefinition>, now: Time) -> Self {
        let id = definition.address.id;
        let mut queue = Self {
            id,
            settings: Arc::clone(&definition.settings),
            contents: Contents::new(id),
            consumers: Consumers::default(),
            waiting: VecDeque::new(),
            fingerprints: Set::default(),
            counters: QueueCounters::default(),
            is_stored: definition.is_stored(),
            has_rules: false,
            is_unfinished: false,
            is_resident: false,
            is_expired: false,
            used_at: now,
            timer_at: Time::NEVER,
            check_consumers_at: Time::NEVER,
            definition: Arc::clone(&definition),
        };
        queue.redefine(definition);
        queue
    }

    pub fn redefine(&mut self, definition: Arc<QueueDefinition>) {
        self.settings = Arc::clone(&definition.settings);
        self.definition = definition;
        self.consumers.single_active = self.settings.single_active_consumer;
        self.consumers.gives_way = self.settings.quorum;
        if !self.settings.deduplication {
            // They would outlive their messages, and drop others if a policy turned it on again.
            self.fingerprints = Set::default();
        }
        let QueueSettings {
            message_ttl,
            expires,
            consumer_timeout,
            max_length,
            max_length_bytes,
            ..
        } = *self.settings;
        self.has_rules |= message_ttl.or(expires).or(consumer_timeout).is_some()
            || max_length.or(max_length_bytes).is_some();
        if consumer_timeout.is_some() {
            self.check_consumers_at = Time(0);
        }
    }

    pub fn recover(&mut self, mut found: RecoveredLane, services: &mut Services) {
        let fingerprints = std::mem::take(&mut found.fingerprints);
        if self.settings.deduplication {
            self.fingerprints.extend(fingerprints);
        }
        self.has_rules |= !found.deadlines.is_empty();
        self.contents.lane(found.key.lane, services).recover(found);
        self.resume_soon(services);
    }

    /// Has the queue's rules looked at in a coming turn.
    pub fn resume_soon(&mut self, services: &mut Services) {
        if self.has_rules && !std::mem::replace(&mut self.is_unfinished, true) {
            services.agenda.unfinished.push_back(self.id);
        }
    }

    #[inline(always)]
    pub fn note_resident(&mut self, services: &mut Services) {
        if !std::mem::replace(&mut self.is_resident, true) {
            services.memory.residents.push_back(self.id);
        }
    }

    pub fn handle_loaded(&mut self, loaded: Loaded, context: &mut Context) {
        let lost = match loaded.lane.lane {
            COPIES_LANE => self.contents.returned.handle_loaded(&loaded, context),
            lane => self.contents.lane(lane, context).handle_loaded(loaded, context),
        };
        for fingerprint in lost {
            self.fingerprints.remove(&fingerprint);
        }
        self.note_resident(context);
    }

    #[inline(always)]
    pub fn fingerprint(&self, message: MessageView) -> Option<u128> {
        fingerprint(message, &self.settings)
    }

    pub fn destroy(mut self: Box<Self>, context: &mut Context) {
        context.agenda.timers.remove(&(self.timer_at, self.id));
        for id in self.consumers.subscribers() {
            context.post.to_sessions(id.shard, ToSessions::QueueDeleted { consumer: id.key });
        }
        for (asker, _) in self.waiting.drain(..) {
            context.reply(asker, Reply::Gone(self.id));
        }
        context.memory.used_bytes -=
            self.consumers.all.values().map(|consumer| consumer.unacked_footprint).sum::<usize>();
        self.contents.destroy(context);
    }
}
