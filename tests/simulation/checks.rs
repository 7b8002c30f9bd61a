//! One checker for each invariant. A violation panics, with the invariant's name first.

use std::collections::BTreeMap;

use warrenmq::base::Time;
use warrenmq::shard::ShardSettings;
use warrenmq::wire::Properties;

use crate::harness::{Broker, MemoryDisk};
use crate::layout::{MAX_PRIORITY, Place, Queue};
use crate::message::Message;
use crate::model::{CopyKey, Model, Tick};

pub struct Delivery<'b> {
    pub place: Place,
    /// When the consume or the get was sent.
    pub asked: Tick,
    pub redelivered: bool,
    pub properties: Properties<'b>,
    pub body: &'b [u8],
}

/// The last message that one channel got, by queue, publisher and priority.
pub type Order = BTreeMap<(Queue, u64, u8), usize>;

/// Returns the message's number.
pub fn nothing_is_invented_or_damaged(model: &Model, delivery: &Delivery) -> usize {
    let Delivery { place, properties, body, .. } = *delivery;
    let id = Message::find_id(body).filter(|id| model.copies.contains_key(&(*id, place.queue)));
    let id = id.unwrap_or_else(|| panic!("invented: {:?} in {place:?}", Message::find_id(body)));
    let message = &model.messages[id];
    assert!(body == message.body(), "damaged: the body of {message:?}");
    let lasting = Properties { headers: None, expiration: None, ..properties };
    assert_eq!(lasting, message.lasting_properties(), "damaged: {message:?}");
    assert!(!model.copies[&(id, place.queue)].is_refused, "invented: {message:?} was nacked");
    id
}

pub fn nothing_gone_returns(model: &Model, id: usize, delivery: &Delivery) {
    let copy = &model.copies[&(id, delivery.place.queue)];
    if let Some((since, why)) = copy.gone {
        assert!(delivery.asked < since, "returned: {id} in {:?}, {why}: {copy:?}", delivery.place);
    }
}

pub fn nothing_is_acked_twice(model: &mut Model, key: CopyKey) {
    let copy = model.copy(key);
    copy.acks += 1;
    assert!(copy.acks == 1 || copy.may_repeat, "returned: {key:?} was acked twice: {copy:?}");
}

pub fn nothing_comes_early(message: &Message, now: Time) {
    let due = message.published_at + message.delay.unwrap_or_default();
    assert!(due <= now, "early: {message:?} at {now:?}");
}

/// A requeued message goes back to its place, so a queue's only reader sees even those in order.
pub fn order_is_kept(order: &mut Order, message: &Message, delivery: &Delivery, is_alone: bool) {
    let Place { queue, is_dead } = delivery.place;
    let level = match queue {
        _ if is_dead || queue == Queue::Delayed || queue.deduplicates() => return,
        Queue::Quorum | Queue::Retrying if delivery.redelivered => return,
        _ if delivery.redelivered && !is_alone => return,
        Queue::Priority => message.priority.min(MAX_PRIORITY),
        Queue::Quorum => u8::from(message.priority > 4),
        _ => 0,
    };
    let last = order.insert((queue, message.publisher, level), message.id);
    assert!(last < Some(message.id), "out of order: {message:?} after {last:?} in {queue:?}");
}

pub fn a_redelivery_is_marked(model: &mut Model, id: usize, delivery: &Delivery) {
    let (now, started, place) = (model.tick(), model.started, delivery.place);
    let copy = model.copy((id, place.queue));
    let sightings = &mut copy.sightings[usize::from(place.is_dead)];
    let first = *sightings.first.get_or_insert(now);
    sightings.as_new += u32::from(!delivery.redelivered);
    // Sockets deliver at their own pace, so within one run the first may be seen second.
    let is_right = delivery.redelivered || sightings.as_new == 1 && first > started;
    let is_new_copy = copy.may_repeat
        && (place.is_dead || matches!(place.queue, Queue::Delayed | Queue::Filtered));
    assert!(is_right || is_new_copy, "not marked redelivered: {id} in {place:?}: {copy:?}");
}

/// Holds once every connection has ended.
pub fn only_redeliveries_are_marked(model: &Model) {
    for (key, copy) in &model.copies {
        let may_be_unseen = model.queues[&key.1].blinded > copy.published;
        let is_unfounded =
            copy.sightings.iter().any(|seen| seen.first.is_some() && seen.as_new == 0);
        assert!(!is_unfounded || may_be_unseen, "marked redelivered: {key:?}: {copy:?}");
    }
}

/// Holds once every queue has been drained.
pub fn nothing_confirmed_is_lost(model: &Model) {
    for (key, copy) in &model.copies {
        let is_owed = copy.confirmed.is_some() && !copy.is_excused;
        assert!(!is_owed, "lost: {:?} in {:?}: {copy:?}", model.messages[key.0], key.1);
    }
}

pub fn nothing_waits_in(place: Place, broker: &Broker) {
    if let Some(report) = broker.report_queue(&place.name()) {
        let left = report.ready + report.ready_body_bytes + report.unacked + report.held;
        assert_eq!(left, 0, "stalled: {place:?} has a consumer: {report:?}");
    }
}

/// Holds once the broker has been idle for a while.
pub fn disk_use_is_bounded(disk: &MemoryDisk, broker: &Broker, settings: &ShardSettings) {
    let files = disk.files();
    let segments = files.iter().filter(|(path, _)| path.ends_with(".segment"));
    let sizes: Vec<_> = segments.map(|(path, content)| (path, content.len() as u64)).collect();
    let used: u64 = sizes.iter().map(|(_, bytes)| bytes).sum();
    let live: u64 = broker.reports().map(|it| it.durable.live_bytes + it.spill.live_bytes).sum();
    let bound = 2 * live + settings.count as u64 * settings.segment_bytes / 8;
    assert!(used <= bound, "disk use: {used} bytes for {live} live ones: {sizes:?}");
}

/// Holds once every queue has been drained.
pub fn nothing_is_left(broker: &Broker) {
    for report in broker.reports() {
        let live_bytes = report.durable.live_bytes + report.spill.live_bytes;
        assert_eq!((report.memory_bytes, live_bytes), (0, 0), "left over: {report:?}");
    }
}
