//! A whole broker in one thread, on virtual time and a disk in memory. The fuzzers use it too.

pub mod blocks;
mod broker;
mod disk;
mod pipe;
pub mod rig;
mod socket;
pub mod speech;

pub use broker::{Broker, settings};
pub use disk::{DiskCounters, MemoryDisk, Sabotage};
pub use pipe::Clock;
pub use socket::Socket;
