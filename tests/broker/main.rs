//! Black-box tests: each starts the real binary and talks to it over loopback.
//!
//! They form one test binary, a module per topic, because linking is most of their build time.

pub mod support;
