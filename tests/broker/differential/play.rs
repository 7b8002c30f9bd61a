//! Plays one sequence on two brokers in lockstep, until they differ.

use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::describe;
use super::holdings::Holdings;
use super::operation::{Chooser, Names};
use super::side::{Side, Sight, Target};
use super::step::{CLIENTS, Step};
use crate::support::Delivery;

#[derive(Clone, Copy)]
pub enum Pace {
    Quick,
    Patient,
}

impl Pace {
    /// The pause between two looks at the brokers, and how long they may go on differing.
    fn pause_and_patience(self) -> (Duration, Duration) {
        match self {
            Self::Quick => (Duration::ZERO, Duration::from_millis(100)),
            Self::Patient => (Duration::from_millis(30), Duration::from_secs(2)),
        }
    }
}

#[derive(Clone)]
pub struct Difference {
    /// The steps up to the one that showed it.
    pub steps: Vec<Step>,
    pub report: String,
}

pub fn play(targets: [&Target; 2], steps: &[Step], pace: Pace) -> Option<Difference> {
    let names = Names::fresh();
    let mut sides = targets.map(Side::new);
    let mut holdings: [Holdings; CLIENTS] = Default::default();
    let mut story = Vec::new();
    let mut difference = None;
    for (position, &Step { client, choice, seed }) in steps.iter().enumerate() {
        let rng = Rng::with_seed(seed);
        let quorum_queues = &sides[0].quorum_queues;
        let chosen =
            choice(&mut Chooser { rng, names: &names, holdings: &holdings[client], quorum_queues });
        let Some(operation) = chosen else { continue };
        story.push(format!("client {client} {}", describe::operation(&operation)));
        sides.iter_mut().for_each(|side| side.perform(client, &operation));
        if is_accident(&sides[0].sights) {
            break;
        }

        let views = settle(&mut sides, pace);
        if views[0] != views[1] {
            story.extend(contrast(&sides, &views));
            let report = story.join("\n").replace(&names.prefix, "");
            difference = Some(Difference { steps: steps[..=position].to_vec(), report });
            break;
        }
        let request = operation.method();
        holdings[client].sent(request.as_ref());
        for (index, sight) in &sides[0].sights {
            holdings[*index].saw(sight, request.as_ref());
        }
    }
    sides.into_iter().for_each(|side| side.clean_up(&names));
    difference
}

/// RabbitMQ ends the connection with an Erlang term when a commit finds its queue deleted. And
/// what a failed commit requeues can reach its channel just ahead of the close.
fn is_accident(sights: &[(usize, Sight)]) -> bool {
    let has_closed = |text| {
        sights.iter().any(|(_, it)| matches!(it, Sight::Closed(it) if it.text.contains(text)))
    };
    let is_redelivery = |(_, sight): &(usize, Sight)| matches!(sight, Sight::Command(it) if Delivery::of(it).is_some_and(|it| it.redelivered));
    has_closed("failed to deliver message")
        || has_closed("partial tx completion") && sights.iter().any(is_redelivery)
}

/// Looks at both brokers until they agree twice running, or patience runs out.
fn settle(sides: &mut [Side; 2], pace: Pace) -> [Vec<String>; 2] {
    let (pause, patience) = pace.pause_and_patience();
    let mut earlier = sides.each_mut().map(Side::look);
    let mut changed = Instant::now();
    loop {
        thread::sleep(pause);
        let views = sides.each_mut().map(Side::look);
        if views != earlier {
            (earlier, changed) = (views, Instant::now());
        } else if views[0] == views[1] || changed.elapsed() > patience {
            return views;
        } else {
            thread::sleep(changed.elapsed().max(Duration::from_millis(1)) / 2);
        }
    }
}

fn contrast(sides: &[Side; 2], views: &[Vec<String>; 2]) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, side) in sides.iter().enumerate() {
        lines.push(format!("only on {}:", side.target.name));
        let mut own = views[index].clone();
        for line in &views[1 - index] {
            if let Some(position) = own.iter().position(|other| other == line) {
                own.remove(position);
            }
        }
        lines.extend(own.iter().map(|line| format!("    {line}")));
    }
    lines
}
