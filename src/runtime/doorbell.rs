//! Waking a thread for mail, with a system call only if it sleeps.
//!
//! The sleeper raises its flag, fences, and looks for mail once more. The sender posts, fences,
//! and looks at the flag. The two fences are ordered one way or the other, so the sleeper sees the
//! mail or the sender sees the flag.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rustix::event::{EventfdFlags, eventfd};

/// Written once for the real atomics and for loom's.
macro_rules! sleep_flag {
    ($($atomic:ident)::+) => {
        /// On a cache line of its own: senders read it after every batch.
        #[derive(Default)]
        #[repr(align(128))]
        struct SleepFlag($($atomic)::+::AtomicBool);

        impl SleepFlag {
            fn may_sleep(&self, has_mail: impl FnOnce() -> bool) -> bool {
                self.0.store(true, Relaxed);
                $($atomic)::+::fence(SeqCst);
                !has_mail()
            }

            /// True for only one of any number of senders.
            fn must_wake(&self) -> bool {
                $($atomic)::+::fence(SeqCst);
                self.0.load(Relaxed) && self.0.swap(false, Relaxed)
            }
        }
    };
}
sleep_flag!(std::sync::atomic);

pub struct Doorbell {
    flag: SleepFlag,
    /// What the sleeper reads.
    pub event: OwnedFd,
}

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        Ok(Self { flag: SleepFlag::default(), event: eventfd(0, EventfdFlags::CLOEXEC)? })
    }

    /// Call it after posting.
    pub fn ring(&self) {
        if self.flag.must_wake() {
            rustix::io::write(&self.event, &1u64.to_ne_bytes()).expect("an eventfd takes a write");
        }
    }

    /// If this returns true, any mail from now on makes `event` readable.
    pub fn may_sleep(&self, has_mail: impl FnOnce() -> bool) -> bool {
        self.flag.may_sleep(has_mail)
    }

    pub fn note_awake(&self) {
        self.flag.0.store(false, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicUsize;

    use super::{Relaxed, SeqCst};

    sleep_flag!(loom::sync::atomic);

    #[test]
    fn no_mail_is_slept_through() {
        loom::model(|| {
            let shared = Arc::new((SleepFlag::default(), AtomicUsize::new(0)));
            let senders = [(); 2].map(|()| {
                let shared = Arc::clone(&shared);
                loom::thread::spawn(move || {
                    shared.1.fetch_add(1, Relaxed);
                    shared.0.must_wake()
                })
            });
            let sleeps = shared.0.may_sleep(|| shared.1.load(Relaxed) > 0);
            let wakes = senders
                .into_iter()
                .filter_map(|sender| sender.join().unwrap().then_some(()))
                .count();
            assert!(wakes <= 1 && (!sleeps || wakes == 1));
        });
    }
}
