//! Waiting for work without sleeping, which spares the next message a wake-up.
//!
//! A spinning shard yields, since disk workers and local clients may be waiting for its CPU. But a
//! thread with much to do then keeps that for a whole time slice, whereas a shard that wakes from
//! sleep takes it back at once. So after a long yield the shard does not spin for a while.

use std::time::Duration;

use super::Clock;
use crate::base::Time;

/// Under steady traffic the next message comes within this.
const SPIN_TIME: Duration = Duration::from_micros(200);
const LONG_YIELD: Duration = Duration::from_micros(500);
const SHORTEST_BREAK: Duration = Duration::from_millis(50);
const LONGEST_BREAK: Duration = Duration::from_secs(3);

pub struct Spinner {
    resumes_at: Time,
    last_break: Duration,
}

impl Spinner {
    pub fn new(is_allowed: bool) -> Self {
        let resumes_at = if is_allowed { Time(0) } else { Time::NEVER };
        Self { resumes_at, last_break: Duration::ZERO }
    }

    /// Returns the time at which `is_done` held, if that was soon.
    pub fn spin(
        &mut self,
        mut now: Time,
        clock: &Clock,
        mut is_done: impl FnMut(Time) -> bool,
    ) -> Option<Time> {
        let until = now + SPIN_TIME;
        while !is_done(now) {
            if now < self.resumes_at || now >= until {
                return None;
            }
            std::thread::yield_now();
            let yielded_at = std::mem::replace(&mut now, clock.now());
            if now - yielded_at >= LONG_YIELD {
                self.take_break(now);
            }
        }
        Some(now)
    }

    /// It grows for as long as the other thread is still there after each.
    fn take_break(&mut self, now: Time) {
        let is_repeat = now - self.resumes_at < SHORTEST_BREAK;
        self.last_break =
            if is_repeat { LONGEST_BREAK.min(8 * self.last_break) } else { SHORTEST_BREAK };
        self.resumes_at = now + self.last_break;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn breaks_grow_while_the_cpu_is_wanted_and_start_afresh_after() {
        let mut spinner = Spinner::new(true);
        let breaks = [1000, 1, 1, 1, 1000].map(|spun_millis| {
            spinner.take_break(spinner.resumes_at + Duration::from_millis(spun_millis));
            spinner.last_break.as_millis()
        });
        assert_eq!(breaks, [50, 400, 3000, 3000, 50]);
    }
}
