//! Keeping the shard's replica of the topology, and its queues and sessions, in step with control.
//!
//! One round can hold a whole import, so a turn takes only so many steps of it.

use std::collections::VecDeque;

use super::Shard;
use crate::mail::{ToControl, ToReplica};
use crate::topology::Event;

const STEPS_PER_TURN: usize = 64;

#[derive(Default)]
pub struct Updates {
    pub letters: VecDeque<ToReplica>,
    /// How far the first letter has been read.
    position: usize,
    /// What the last step left to do, last first.
    events: Vec<Event>,
    /// That makes the sessions look at all they have, so once a letter is enough.
    has_access_changed: bool,
}

impl Shard {
    pub(super) fn update_replica(&mut self) {
        for _ in 0..STEPS_PER_TURN {
            match self.updates.events.pop() {
                Some(Event::AccessChanged) => self.updates.has_access_changed = true,
                Some(event) => self.handle_event(&event),
                None if self.updates.letters.is_empty() => return,
                None => self.read_update(),
            }
        }
    }

    fn read_update(&mut self) {
        let Updates { letters, position, events, .. } = &mut self.updates;
        match &letters[0] {
            ToReplica::CreateQueues(queues) if let Some(queue) = queues.get(*position) => {
                events.push(Event::QueuePut(queue.clone()));
            }
            ToReplica::Apply(changes, laggards) if let Some(change) = changes.get(*position) => {
                self.post.laggards.clone_from(laggards);
                self.topology.apply(change, events);
                events.reverse();
            }
            _ => return self.finish_update(),
        }
        *position += 1;
    }

    fn finish_update(&mut self) {
        if let Some(ToReplica::Apply(_, laggards)) = self.updates.letters.pop_front() {
            laggards.note_applied();
        }
        self.updates.position = 0;
        if std::mem::take(&mut self.updates.has_access_changed) {
            self.handle_event(&Event::AccessChanged);
        }
        self.post.to_control(ToControl::Done);
    }

    fn handle_event(&mut self, event: &Event) {
        let me = self.post.me();
        let (queues, mut around) = self.queues();
        match event {
            Event::QueuePut(queue) if queue.address.shard == me => queues.put(queue, &mut around),
            Event::QueueRemoved(queue) if queue.shard == me => queues.remove(queue.id, &mut around),
            _ => {
                let (sessions, mut around) = self.sessions();
                sessions.handle_event(event, &mut around);
            }
        }
    }
}
