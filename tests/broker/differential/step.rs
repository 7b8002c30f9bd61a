//! A sequence, in a form from which any step can be removed.

use fastrand::Rng;

use super::operation::{self, Choice};

pub const CLIENTS: usize = 2;

/// What a step does follows from its seed and from what the client holds at the time.
#[derive(Clone, Copy)]
pub struct Step {
    pub client: usize,
    pub choice: Choice,
    pub seed: u64,
}

impl Step {
    /// Each sequence leaves out some kinds of operation, so that the others get deeper.
    pub fn sequence(seed: u64, length: usize) -> Vec<Self> {
        let mut rng = Rng::with_seed(seed);
        let mut menu = Vec::new();
        for (weight, choice) in operation::CHOICES {
            if weight >= operation::ESSENTIAL_WEIGHT || rng.bool() {
                menu.extend([choice].repeat(weight));
            }
        }
        let step = |position| {
            let opening = operation::OPENING.get(position).copied();
            let choice = opening.unwrap_or(menu[rng.usize(..menu.len())]);
            Self { client: usize::from(rng.u8(..3) == 0), choice, seed: rng.u64(..) }
        };
        (0..length).map(step).collect()
    }
}
