//! Messages that leave a queue by its rules: over a limit, expired, or due after a wait.

use super::advance::Head;
use super::contents::HELD_LANE;
use super::dead_letter::Reason;
use super::lane::Lane;
use super::services::Context;
use super::state::Queue;
use crate::base::Time;
use crate::topology::{Overflow, QueueRole};

/// Retries that are due stay on disk while this many wait for a consumer.
const RETURNED_AHEAD: usize = 1024;

impl Queue {
    pub fn may_drop(&mut self, drops: &mut u32, context: &mut Context) -> bool {
        let forwards = self.settings.dead_letter_exchange.is_some()
            || self.definition.role == QueueRole::Delayed;
        if *drops == 0 || forwards && context.forwarder.is_congested() {
            context.strain.forwarder |= forwards;
            self.resume_soon(context);
            return false;
        }
        *drops -= 1;
        true
    }

    /// Returns whether all that should be gone is.
    pub fn apply_rules(&mut self, drops: &mut u32, context: &mut Context) -> bool {
        if self.contents.held.is_some() {
            self.take_due(HELD_LANE, drops, context);
        }
        let mut is_settled = self.trim(drops, context);
        while self.contents.returned.next_deadline() <= context.now {
            if !self.may_drop(drops, context) {
                return false;
            }
            if let Some(entry) = self.contents.returned.pop_due() {
                self.discard(entry, Reason::Expired, context);
            } else if let Some(loaded) = self.contents.returned.read_due(context.now, context) {
                self.handle_loaded(loaded, context);
            }
        }
        is_settled &= !self.contents.returned.is_loading();
        for lane in 0..self.contents.lanes.len() {
            is_settled &=
                self.expire_head(lane, drops, context) & self.take_due(lane as u16, drops, context);
        }
        is_settled
    }

    /// Drops the head down to the limits. As in RabbitMQ, that comes before its expiry.
    fn trim(&mut self, drops: &mut u32, context: &mut Context) -> bool {
        // A quorum queue lets waiting consumers take what they can before it drops anything.
        let is_spared = self.settings.quorum && self.consumers.may_have_room();
        while self.settings.overflow == Overflow::DropHead
            && !is_spared
            && self.exceeds_limits(0, 0)
        {
            let Head::Ready(source) = self.oldest(context) else {
                return self.contents.ready() == 0;
            };
            if self.exceeds_limits(0, 0) {
                if !self.may_drop(drops, context) {
                    return false;
                }
                let entry = self.contents.pop(source);
                self.discard(entry, Reason::MaxLength, context);
            }
        }
        true
    }

    /// The queue's own time to live runs out in order, so the head tells when.
    fn expire_head(&mut self, lane: usize, drops: &mut u32, context: &mut Context) -> bool {
        while self.settings.message_ttl.is_some() && self.contents.lanes[lane].has_more() {
            match self.head_expires_at(&self.contents.lanes[lane], context.now) {
                Some(expires_at) if expires_at > context.now => break,
                Some(_) if !self.may_drop(drops, context) => return false,
                Some(_) => {
                    let entry = self.contents.lanes[lane].pop();
                    self.discard(entry, Reason::Expired, context);
                }
                None => match self.contents.lanes[lane].read_ahead(context) {
                    Some(loaded) => self.handle_loaded(loaded, context),
                    None => return false,
                },
            }
        }
        true
    }

    /// At the earliest, or `None` if it takes a read to tell. A head that has left RAM is read
    /// only once it may be due, as memory may never hold the heads of all lanes at once.
    pub fn head_expires_at(&self, lane: &Lane, now: Time) -> Option<Time> {
        let time_to_live = self.settings.message_ttl?;
        match lane.head() {
            Some(head) => Some(head.expires_at(&self.settings)),
            None => Some(lane.published_since + time_to_live).filter(|at| *at > now),
        }
    }

    /// Acts on the messages of a lane whose own deadline has passed.
    fn take_due(&mut self, lane: u16, drops: &mut u32, context: &mut Context) -> bool {
        let now = context.now;
        if self.next_deadline(lane) <= now && self.may_drop(drops, context) {
            for loaded in self.contents.lane(lane, context).start_due(now, context) {
                self.handle_loaded(loaded, context);
            }
        }
        for entry in self.contents.lane(lane, context).finish_due() {
            if lane != HELD_LANE {
                self.discard(entry, Reason::Expired, context);
            } else if self.definition.role == QueueRole::Delayed {
                self.release_delayed(entry, context);
            } else {
                let expires_at = entry.expires_at(&self.settings);
                self.contents.returned.push(entry, expires_at);
                self.note_resident(context);
            }
        }
        self.next_deadline(lane) > now && !self.contents.lane(lane, context).is_fetching()
    }

    pub fn next_deadline(&self, lane: u16) -> Time {
        match &self.contents.held {
            _ if lane != HELD_LANE => self.contents.lanes[usize::from(lane)].next_deadline(),
            Some(held) if self.contents.returned.len() < RETURNED_AHEAD => held.next_deadline(),
            _ => Time::NEVER,
        }
    }
}
