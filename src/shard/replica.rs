//! Keeping the shard's replica of the topology, and its queues and sessions, in step with control.
//!
//! One round can hold a whole import, so a turn takes only so many of its changes. Each change
//! and its events are one step, or a session could find a queue that does not exist yet.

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
    /// That event makes the sessions look at all they have, so once a letter is enough.
    has_access_changed: bool,
}

impl Shard {
    pub(super) fn update_replica(&mut self) {
        let mut events = Vec::new();
        for _ in 0..STEPS_PER_TURN {
            let Some(letter) = self.updates.letters.front() else { return };
            let position = self.updates.position;
            self.updates.position += 1;
            match letter {
                ToReplica::CreateQueues(queues) if position < queues.len() => {
                    events.push(Event::QueuePut(queues[position].clone()));
                }
                ToReplica::Apply(changes, laggards) if position < changes.len() => {
                    self.post.laggards.clone_from(laggards);
                    self.topology.apply(&changes[position], &mut events);
                }
                _ => self.finish_update(),
            }
            for event in events.drain(..) {
                match event {
                    Event::AccessChanged => self.updates.has_access_changed = true,
                    event => self.handle_event(&event),
                }
            }
        }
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
