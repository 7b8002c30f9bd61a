//! One module for each fuzz target. Its `check` takes any bytes, and panics on a fault.

pub mod connection;
pub mod definitions;
mod dice;
pub mod frames;
pub mod recovery;
mod requests;
pub mod tables;
