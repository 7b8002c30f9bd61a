//! What a shard does with nothing to do: it spins for a moment, and then glommio parks it.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::time::Duration;

use futures_lite::future;
use glommio::io::BufferedFile;
use glommio::timer::sleep;

use super::doorbell::Doorbell;

/// Under steady traffic the next message comes within this, and is spared the wake-up.
pub const SPIN_TIME: Duration = Duration::from_micros(200);

pub struct Parking {
    event: BufferedFile,
}

impl Parking {
    pub fn new(doorbell: &Doorbell) -> io::Result<Self> {
        // SAFETY: the descriptor was just duplicated, and the file becomes its only owner.
        let event = unsafe { BufferedFile::from_raw_fd(doorbell.event.try_clone()?.into_raw_fd()) };
        Ok(Self { event })
    }

    /// Returns when the doorbell's event is signalled, or after the timeout.
    pub async fn park(&self, doorbell: &Doorbell, timeout: Duration) {
        // The timer ends the read by the same event. Cancelling the read could swallow a signal,
        // and one kept for the next park gains a waker per poll, until glommio's count overflows.
        let alarm = async {
            sleep(timeout).await;
            doorbell.signal();
            future::pending().await
        };
        future::or(self.event.read_at(0, 8), alarm).await.expect("an eventfd can be read");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_parks_may_time_out() {
        let doorbell = Doorbell::new().unwrap();
        let executor =
            glommio::LocalExecutorBuilder::default().io_memory(0).ring_depth(8).make().unwrap();
        executor.run(async {
            let parking = Parking::new(&doorbell).unwrap();
            for _ in 0..=i16::MAX {
                parking.park(&doorbell, Duration::ZERO).await;
            }
            let began = std::time::Instant::now();
            parking.park(&doorbell, Duration::from_millis(5)).await;
            assert!(began.elapsed() >= Duration::from_millis(5), "a stale signal ended the park");
        });
    }
}
