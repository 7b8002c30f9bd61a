//! WarrenMQ, a thread-per-core AMQP 0-9-1 broker.
//!
//! A module imports only those listed before it; `docs/architecture.md` tells how they fit.

pub mod base;

pub mod latency;

pub mod wire;

pub mod config;

pub mod auth;

pub mod routing;

pub mod topology;

pub mod message;

pub mod disk;

pub mod store;

pub mod mail;

pub mod queue;

pub mod session;

pub mod control;

pub mod shard;

pub mod runtime;

pub mod admin;

pub mod server;

pub mod cli;
