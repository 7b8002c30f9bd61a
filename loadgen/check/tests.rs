use warrenmq::wire::{Frame, write_content};

use super::Verdict::{Duplicate, InOrder, Reordered};
use super::*;
use crate::options::tests::scenarios;

fn inbox(ids: impl IntoIterator<Item = u64>) -> IdSet {
    let mut inbox = IdSet::default();
    ids.into_iter().for_each(|id| assert!(inbox.insert(id)));
    inbox
}

fn sent(ids: Range<u64>, inboxes: Range<usize>, refused: &[u64]) -> Sent {
    Sent { streams: vec![(ids, inboxes)], refused: inbox(refused.iter().copied()) }
}

#[test]
fn order_is_judged_within_each_stream() {
    let (mut order, mut inbox) = (Order::default(), IdSet::default());
    let other = first_id(1);
    let verdicts = [0, other, 2, 1, other + 1, 2, 3].map(|id| order.judge(id, &mut inbox));
    assert_eq!(verdicts, [InOrder, InOrder, InOrder, Reordered, InOrder, Duplicate, InOrder]);
}

#[test]
fn competing_consumers_may_overtake_each_other_but_not_share_a_message() {
    let (mut first, mut second, mut inbox) = (Order::default(), Order::default(), IdSet::default());
    assert_eq!(first.judge(1, &mut inbox), InOrder);
    assert_eq!(second.judge(0, &mut inbox), InOrder);
    assert_eq!(second.judge(1, &mut inbox), Duplicate);
}

#[test]
fn the_audit_finds_a_loss_anywhere_in_a_stream() {
    let ids = first_id(3)..first_id(3) + 200;
    assert_eq!(audit(&[sent(ids.clone(), 0..1, &[])], &[inbox(ids.clone())]), Audit::default());
    for missing in ids.clone() {
        let inboxes = [inbox(ids.clone()), inbox(ids.clone().filter(|&id| id != missing))];
        let found = audit(&[sent(ids.clone(), 0..2, &[])], &inboxes);
        assert_eq!(found, Audit { lost: 1, unexpected: 0 });
    }
}

#[test]
fn a_refusal_excuses_only_its_own_message() {
    assert_eq!(audit(&[sent(0..3, 0..1, &[1])], &[inbox([0, 2])]), Audit::default());
    assert_eq!(audit(&[sent(0..3, 0..1, &[1])], &[inbox([0, 1])]).lost, 1);
}

#[test]
fn misrouted_and_invented_messages_are_unexpected() {
    let found = audit(&[sent(0..2, 0..1, &[])], &[inbox([0, 7]), inbox([1])]);
    assert_eq!(found, Audit { lost: 1, unexpected: 2 });
}

#[test]
fn the_id_set_agrees_with_a_plain_set() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut set, mut model) = (IdSet::default(), std::collections::HashSet::new());
        for _ in 0..random.usize(..3000) {
            let id = random.u64(..300);
            assert_eq!(set.insert(id), model.insert(id), "seed {seed}");
        }
        let absent = (64..290).filter(|id| !model.contains(id)).count() as u64;
        assert_eq!(set.count_absent(64..290, &IdSet::default()), absent, "seed {seed}");
        assert_eq!(set.len(), model.len() as u64);
    }
}

#[test]
fn a_body_is_checked_however_it_is_framed() {
    let bodies = Bodies::new(&scenarios("--size 100").unwrap()[0].workload);
    let stamp = Stamp { id: 5, sent_nanos: 6 };
    let body = [&stamp.to_bytes(), &bodies.of_size(100)[16..]].concat();
    let mut damaged = body.clone();
    damaged[99] ^= 1;
    for frame_max in [9, 15, 24, 50, 4096] {
        for (body, is_intact) in [(&body[..], true), (&damaged, false), (&body[..99], false)] {
            let (mut reader, mut bytes) = (BodyReader::default(), Vec::new());
            write_content(&mut bytes, 1, &[0, 0], body, frame_max);
            let (mut input, mut arrivals) = (&bytes[..], Vec::new());
            while let Some(frame) = Frame::parse(input, 4096).unwrap() {
                input = &input[frame.wire_bytes()..];
                arrivals.extend(reader.read(frame, &bodies).unwrap());
            }
            assert_eq!(arrivals, [Arrival { stamp, is_intact }], "frames of {frame_max}");
        }
    }
}
