//! A queue's one timer: for its messages' deadlines, its consumers' and its own.

use std::time::Duration;

use super::consumer::Consumer;
use super::contents::HELD_LANE;
use super::lane::Lane;
use super::services::Context;
use super::state::Queue;
use crate::base::Time;
use crate::mail::ToSessions;

const HELD_BACK_RETRY: Duration = Duration::from_millis(100);

impl Queue {
    /// Makes sure of a wake-up in time. One that comes too early does no harm.
    pub fn set_timer(&mut self, context: &mut Context) {
        if self.consumers.held_back {
            self.check_consumers_at = self.check_consumers_at.min(context.now + HELD_BACK_RETRY);
        }
        let mut at = self.check_consumers_at.min(self.expires_at());
        // An unfinished queue gets its turn anyway, and its deadlines may have passed.
        if !self.is_unfinished {
            at = at.min(self.contents.returned.next_deadline()).min(self.next_deadline(HELD_LANE));
            for lane in &self.contents.lanes {
                at = at.min(lane.next_deadline()).min(self.head_wakes_at(lane, context.now));
            }
        }
        if at < self.timer_at {
            context.agenda.timers.remove(&(self.timer_at, self.id));
            context.agenda.timers.insert((at, self.id));
            self.timer_at = at;
        }
    }

    /// A head that may be due is read at once, and the end of that read is a wake-up too.
    fn head_wakes_at(&self, lane: &Lane, now: Time) -> Time {
        if self.settings.message_ttl.is_none() || !lane.has_more() {
            return Time::NEVER;
        }
        self.head_expires_at(lane, now).unwrap_or(if lane.is_loading() { Time::NEVER } else { now })
    }

    fn expires_at(&self) -> Time {
        self.settings
            .expires
            .filter(|_| self.consumers.count() == 0)
            .map_or(Time::NEVER, |unused| self.used_at + unused)
    }

    pub fn handle_timeout(&mut self, context: &mut Context) {
        self.timer_at = Time::NEVER;
        self.is_expired = self.expires_at() <= context.now && !context.is_stopping;
        if self.check_consumers_at > context.now {
            return;
        }
        self.check_consumers_at = Time::NEVER;
        if self.consumers.held_back {
            self.consumers.wake_all();
        }
        let Some(timeout) = self.settings.consumer_timeout else { return };
        for consumer @ &Consumer { id, .. } in self.consumers.all.values() {
            match consumer.unacked.first().map(|(_, oldest)| oldest.delivered_at + timeout) {
                Some(due) if due <= context.now => {
                    context.post.to_sessions(
                        id.shard,
                        ToSessions::AckTimedOut { consumer: id.key, timeout },
                    );
                }
                due => {
                    self.check_consumers_at =
                        self.check_consumers_at.min(due.unwrap_or(Time::NEVER))
                }
            }
        }
    }
}
