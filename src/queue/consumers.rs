//! A queue's consumers, and whose turn it is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use slotmap::SlotMap;

use super::consumer::Consumer;
use super::services::Context;
use crate::base::Map;
use crate::mail::{Allowance, ConsumerId, Prefetch, Subscription};

slotmap::new_key_type! {
    /// A consumer within its queue, so that a delivery hashes nothing.
    pub struct Slot;
}

#[derive(Default)]
pub struct Consumers {
    /// Also the cancelled ones, for as long as they hold messages.
    pub all: SlotMap<Slot, Consumer>,
    slots: Map<ConsumerId, Slot>,
    /// By falling priority, and then by serial.
    subscribed: BTreeMap<(Reverse<i64>, u64), Slot>,
    /// The one that gets the messages, if only one does.
    active: Option<Slot>,
    /// Those that may have room, in turn, by falling priority. Stale slots are dropped when met.
    rotation: Vec<(i64, VecDeque<Slot>)>,
    /// The starved that outrank another. They are asked again before that one is served.
    outranking: Vec<Slot>,
    next_serial: u64,
    pub exclusive: bool,
    pub single_active: bool,
    /// Whether the active consumer gives way to a higher priority, as in a quorum queue.
    pub gives_way: bool,
    /// One was passed over for lack of memory, which no letter of its own may end.
    pub held_back: bool,
}

impl Consumers {
    pub fn count(&self) -> usize {
        self.subscribed.len()
    }

    pub fn subscribers(&self) -> impl Iterator<Item = ConsumerId> {
        self.subscribed.values().map(|slot| self.all[*slot].id)
    }

    #[inline(always)]
    pub fn find(&self, id: ConsumerId) -> Option<Slot> {
        self.slots.get(&id).copied()
    }

    /// One that is neither subscribed nor holds anything goes again at its next `wake`.
    pub fn find_or_add(&mut self, id: ConsumerId) -> Slot {
        *self.slots.entry(id).or_insert_with(|| self.all.insert(Consumer::getter(id)))
    }

    #[inline(always)]
    pub fn may_have_room(&self) -> bool {
        self.rotation.iter().any(|(_, turns)| !turns.is_empty())
    }

    pub fn subscribe(&mut self, id: ConsumerId, subscription: Subscription) {
        let slot = self.find_or_add(id);
        self.next_serial += 1;
        self.exclusive = subscription.exclusive;
        self.subscribed.insert((Reverse(subscription.priority), self.next_serial), slot);
        self.all[slot] = Consumer::subscriber(id, self.next_serial, subscription);
        self.active.get_or_insert(slot);
        self.wake(self.single_active().unwrap_or(slot));
    }

    /// Returns whether it was subscribed.
    pub fn cancel(&mut self, slot: Slot) -> bool {
        let Some(serial) = self.all[slot].serial.take() else { return false };
        self.subscribed.remove(&(Reverse(self.all[slot].priority), serial));
        self.active = self.active.filter(|active| *active != slot).or_else(|| self.foremost());
        self.exclusive = false;
        if self.rotation.iter().map(|(_, turns)| turns.len() + 1).sum::<usize>() > 4 * self.count()
        {
            self.rotation.retain_mut(|(_, turns)| {
                turns.retain(|slot| {
                    self.all.get(*slot).is_some_and(|consumer| consumer.serial.is_some())
                });
                !turns.is_empty()
            });
        }
        if let Some(next) = self.single_active() {
            self.wake(next);
        }
        true
    }

    /// The one that a queue with a single active consumer delivers to.
    pub fn single_active(&self) -> Option<Slot> {
        self.active.filter(|_| self.single_active)
    }

    fn foremost(&self) -> Option<Slot> {
        self.subscribed.values().next().copied()
    }

    /// An outranked consumer gets nothing more, and hands over once it has settled all it holds.
    fn give_way(&mut self, active: Slot) -> bool {
        let outranks = |other: &Slot| self.all[*other].priority > self.all[active].priority;
        let Some(successor) = self.foremost().filter(outranks) else { return false };
        self.rotation.clear();
        self.all[active].in_rotation = false;
        if self.all[active].unacked.is_empty() {
            self.active = Some(successor);
            self.wake(successor);
        }
        true
    }

    /// Puts a consumer back in turn, or forgets it if it is cancelled and holds nothing.
    #[inline]
    pub fn wake(&mut self, slot: Slot) {
        let is_passive = self
            .single_active()
            .is_some_and(|active| active != slot || self.gives_way && self.give_way(active));
        let consumer = &mut self.all[slot];
        if consumer.serial.is_none() {
            if consumer.unacked.is_empty() {
                self.slots.remove(&consumer.id);
                self.all.remove(slot);
            }
        } else if !consumer.starved && !is_passive {
            self.put_in_rotation(slot);
        }
    }

    #[inline]
    fn put_in_rotation(&mut self, slot: Slot) {
        let Some(consumer) = self.all.get_mut(slot).filter(|it| !it.in_rotation) else { return };
        consumer.in_rotation = true;
        let level = self.rotation.partition_point(|(priority, _)| *priority > consumer.priority);
        if self.rotation.get(level).is_none_or(|(priority, _)| *priority != consumer.priority) {
            self.rotation.insert(level, (consumer.priority, VecDeque::new()));
        }
        self.rotation[level].1.push_back(slot);
    }

    #[cold]
    fn recall_outranking(&mut self) {
        std::mem::take(&mut self.outranking)
            .into_iter()
            .for_each(|slot| self.put_in_rotation(slot));
    }

    pub fn wake_all(&mut self) {
        self.held_back = false;
        self.subscribed
            .values()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|slot| self.wake(slot));
    }

    fn change(&mut self, id: ConsumerId, change: impl FnOnce(&mut Consumer)) {
        if let Some(slot) = self.find(id) {
            change(&mut self.all[slot]);
            self.wake(slot);
        }
    }

    pub fn widen(&mut self, id: ConsumerId, bytes: u32) {
        self.change(id, |consumer| consumer.widen(bytes));
    }

    pub fn set_prefetch(
        &mut self,
        id: ConsumerId,
        prefetch: Prefetch,
        shared: Option<Arc<Allowance>>,
    ) {
        self.change(id, |consumer| (consumer.prefetch, consumer.shared) = (prefetch, shared));
    }

    pub fn resume(&mut self, id: ConsumerId) {
        self.change(id, |consumer| consumer.starved = false);
    }

    pub fn is_starved(&self, id: ConsumerId) -> bool {
        self.find(id).is_some_and(|slot| self.all[slot].starved)
    }

    /// Chooses the consumer of a message, which the caller must then deliver.
    #[inline(always)]
    pub fn next_for(&mut self, body_bytes: u32, context: &mut Context) -> Option<Slot> {
        if !self.outranking.is_empty() {
            self.recall_outranking();
        }
        for (priority, turns) in &mut self.rotation {
            while let Some(&slot) = turns.front() {
                if let Some(consumer) = self.all.get_mut(slot) {
                    if consumer.takes(body_bytes, &mut self.held_back, context) {
                        if turns.len() > 1 {
                            turns.rotate_left(1);
                        }
                        return Some(slot);
                    }
                    consumer.in_rotation = false;
                    if consumer.starved
                        && !self.single_active
                        && let Some((Reverse(lowest), _)) = self.subscribed.keys().next_back()
                        && lowest < priority
                    {
                        self.outranking.push(slot);
                    }
                }
                turns.pop_front();
            }
        }
        None
    }
}
