//! The only place that reads the time.

use std::time::{Instant, SystemTime};

use crate::base::Time;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    started: Instant,
    pub started_at: Time,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            started_at: Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.started_at + self.started.elapsed()
    }
}
