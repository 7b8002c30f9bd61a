//! Every limit that a client can meet. `docs/limits.md` tells what happens at each.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

pub const MAX_SHARDS: usize = 256;

pub const FRAME_MIN_BYTES: usize = 4 * KIB;
pub const FRAME_MAX_BYTES: usize = 128 * KIB;
pub const CHANNEL_MAX: u16 = 2047;
pub const HEARTBEAT_SECONDS: u16 = 60;
pub const TABLE_DEPTH: usize = 64;
/// The arguments of one queue, exchange or binding, as they are in memory.
pub const ARGUMENT_BYTES: usize = 16 * KIB;

pub const LOGIN_FRAME_BYTES: usize = 32 * KIB;
pub const LOGIN_TIME: Duration = Duration::from_secs(10);
/// How long a peer has to answer `connection.close` and to take what was sent to it.
pub const CLOSE_TIME: Duration = Duration::from_secs(10);

pub const DEFAULT_MESSAGE_BYTES: usize = 128 * MIB;
pub const LARGEST_MESSAGE_BYTES: usize = 512 * MIB;
pub const TRANSACTION_OPERATIONS: usize = 1_000_000;

/// Frames that wait behind a request of their channel. Past this, the socket is not read.
pub const HELD_FRAME_BYTES: usize = MIB;
/// Replies that a client has not read. Past this, its socket is not read either.
pub const UNREAD_REPLY_BYTES: usize = 4 * MIB;
/// Deliveries that a client has not read. Past this, none of its consumers gets more.
pub const UNREAD_DELIVERY_BYTES: usize = 8 * MIB;
/// Direct replies have no queue to wait in. Past this much unread output they are dropped.
pub const UNREAD_DIRECT_REPLY_BYTES: usize = 16 * MIB;
pub const UNCONFIRMED_PER_CONNECTION: usize = 1_000_000;

pub const CONSUMERS_PER_CONNECTION: usize = 100_000;
/// The prefetch count of a consumer that sets none.
pub const UNACKED_PER_CONSUMER: usize = 1_000_000;
