//! Retry with backoff: which requeued messages wait, and for how long.

use std::time::Duration;

/// How long a requeued message waits before it is delivered again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    pub applies_to: RetryType,
    pub min: Duration,
    pub max: Duration,
    /// Without one, the delay grows linearly.
    pub multiplier: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryType {
    All,
    /// Messages that come back by `basic.reject`, or because their channel closed.
    Failed,
    /// Messages that come back by `basic.nack` or `basic.recover`.
    Returned,
}

impl RetryType {
    pub(super) fn from_name(name: &str) -> Option<Self> {
        match name {
            "all" => Some(Self::All),
            "failed" => Some(Self::Failed),
            "returned" => Some(Self::Returned),
            _ => None,
        }
    }

    pub(super) fn is_setting(name: &str) -> bool {
        name == "disabled" || Self::from_name(name).is_some()
    }
}

impl Retry {
    /// The wait after a message's `delivery_count`th delivery, counted from 1.
    pub fn delay(&self, delivery_count: u32) -> Duration {
        let count = delivery_count.max(1);
        let delay = match self.multiplier {
            None => self.min.checked_mul(count),
            Some(multiplier) => {
                let seconds = self.min.as_secs_f64() * multiplier.powf((count - 1).into());
                Duration::try_from_secs_f64(seconds).ok()
            }
        };
        delay.map_or(self.max, |delay| delay.min(self.max))
    }

    /// Whether a message waits that failed, or else was merely returned: see [`RetryType`].
    pub fn applies(&self, failed: bool) -> bool {
        self.applies_to != if failed { RetryType::Returned } else { RetryType::Failed }
    }
}
