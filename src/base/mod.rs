//! Identifiers, time, limits and the small collections that every other module uses.

mod columns;
mod copy;
mod ids;
pub mod limits;
mod range_set;
mod sequence_map;
mod time;

pub use columns::align;
pub use copy::{Room, append, append_with, counted_with};
pub use ids::{ConnectionId, ConnectionKey, QueueAddress, QueueId, ShardId, ShardSet};
pub use range_set::RangeSet;
pub use sequence_map::SequenceMap;
pub use time::Time;

/// A hash map seeded at random, so that clients cannot choose colliding names.
pub type Map<K, V> = foldhash::HashMap<K, V>;
pub type Set<T> = foldhash::HashSet<T>;

/// The RabbitMQ release whose behaviour we follow. Clients switch features on it.
pub const COMPATIBLE_VERSION: &str = "4.2.5";
pub const PRODUCT: &str = "WarrenMQ";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
