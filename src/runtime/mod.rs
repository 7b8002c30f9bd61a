//! The thin shell around the shards: threads, clocks, rings, sockets and TLS.
//!
//! Each shard is the one task of a pinned glommio executor. Its sockets are driven through an
//! io_uring beside the executor's own, so that one system call submits a whole turn's reads and
//! writes. It also sleeps in that ring: glommio 0.9 can park for good with a task runnable, if a
//! timer completes just after the wake-up. Disk jobs and password hashes run on plain threads.
//!
//! A panic on any thread ends the process: a broker with a shard missing would lose messages.

mod broker;
mod clock;
mod connections;
mod control_thread;
mod doorbell;
mod launch;
mod mesh;
mod reactor;
mod receive_buffers;
mod spin;
pub mod tls;
mod uring;
mod verifier;
mod workers;

pub use broker::{Broker, Listener, ShardLoad};
pub use clock::Clock;
pub use launch::{Running, launch};
pub use mesh::Ring;
pub use verifier::Verifier;
