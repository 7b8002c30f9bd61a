//! Black-box tests: each starts the real binary and talks to it over loopback.
//!
//! They form one test binary, a module per topic, because linking is most of their build time.

mod support;

mod access;
mod acknowledging;
mod back_pressure;
mod channels;
mod commands;
mod confirms;
mod consistent_hash;
mod consumers;
mod content;
mod dead_lettering;
mod deduplication;
mod delayed_messages;
mod differential;
mod direct_reply_to;
mod durability;
mod exchanges;
mod expiry;
mod handshake;
mod length_limits;
mod management;
mod overload;
mod priorities;
mod process;
mod qos;
mod queues;
mod quorum;
mod retry;
mod routing;
mod transactions;
mod vhosts;
