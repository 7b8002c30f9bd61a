//! What a shard does with nothing to do: it spins for a moment, and then glommio parks it.

#![allow(unsafe_code)]

use std::future::Future;
use std::io;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::FutureExt;
use glommio::io::BufferedFile;
use glommio::timer::sleep;

use super::doorbell::Doorbell;

/// Waking from a park costs more than this much spinning does under steady traffic.
pub const SPIN_TIME: Duration = Duration::from_micros(200);

pub struct Parking {
    event: Rc<BufferedFile>,
    /// Outlives a park that the timer ends, so that no signal is lost to a cancelled read.
    signal: Option<Pin<Box<dyn Future<Output = ()>>>>,
}

impl Parking {
    pub fn new(doorbell: &Doorbell) -> io::Result<Self> {
        // SAFETY: the descriptor was just duplicated, and the file becomes its only owner.
        let event = unsafe { BufferedFile::from_raw_fd(doorbell.event.try_clone()?.into_raw_fd()) };
        Ok(Self { event: Rc::new(event), signal: None })
    }

    /// Returns when the doorbell's event is signalled, or after the timeout.
    pub async fn park(&mut self, timeout: Duration) {
        let event = Rc::clone(&self.event);
        let signal = self
            .signal
            .get_or_insert_with(|| Box::pin(async move { drop(event.read_at(0, 8).await) }));
        let signalled = async {
            signal.await;
            true
        };
        let timed_out = async {
            sleep(timeout).await;
            false
        };
        if signalled.or(timed_out).await {
            self.signal = None;
        }
    }
}
