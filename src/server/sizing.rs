//! The budgets that follow from the configuration and the host.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::memory_watch::HeapLimits;
use crate::config::{Config, host};
use crate::disk::Space;
use crate::session::SessionLimits;
use crate::shard::ShardSettings;
use crate::topology::TopologyLimits;

const MIB: usize = 1 << 20;
/// What one of each takes of the heap: once, and again in each replica of the topology.
const QUEUE_BYTES: [usize; 2] = [1536, 256];
const EXCHANGE_BYTES: [usize; 2] = [256, 768];
const BINDING_BYTES: [usize; 2] = [256, 512];
const CONNECTION_BYTES: usize = 4096;
/// The budget that 128 MiB gives. A smaller one could be exceeded by the process alone.
const LEAST_WATCHED_BYTES: usize = 128 * MIB / 5 * 3;

#[derive(Clone, Copy, Debug)]
pub struct Sizing {
    pub shards: ShardSettings,
    pub memory_bytes: u64,
    /// Publishers are blocked while less than this is free.
    pub disk_free_bytes: u64,
    /// For what queues, exchanges and bindings take beyond their usual size.
    pub quota_bytes: usize,
    pub(super) heap: HeapLimits,
    pub most_sockets: usize,
    pub http_descriptors: usize,
}

impl Sizing {
    /// Also raises the process's soft limits as far as they go.
    pub fn new(config: &Config, disk: Space) -> Self {
        let count = config.shards.unwrap_or_else(host::default_shards);
        // The rest is for the page cache, socket buffers and what the allocator holds back.
        let memory_bytes = config
            .memory_limit
            .map_or_else(|| host::memory_bytes() / 5 * 3, |limit| limit.as_u64());
        let memory = memory_bytes as usize;
        let segment_bytes = (disk.total_bytes / 64 / count as u64)
            .min(memory_bytes / 4 / count as u64)
            .clamp(256 << 10, 32 << 20);

        raise(Resource::Memlock);
        let open_files = raise(Resource::Nofile);
        let http_descriptors = (open_files / 16).min(512);
        // Each shard has rings, events and files of the log.
        let most_sockets = open_files.saturating_sub(32 + 16 * count + http_descriptors).max(8);

        // On its way through, a message may be in memory three times, and the next with it.
        let message_bytes =
            (config.limits.message_size.as_u64() as usize).min((memory / 8).max(4 * MIB));
        let unfinished_bytes_each = (message_bytes + MIB).max((memory / 16).min(1024 * MIB));
        let sessions = SessionLimits {
            // A few sockets are left over, so that a client can be told of the limit.
            connections: config
                .limits
                .connections
                .min(most_sockets - most_sockets.div_ceil(64))
                .min((memory / 4 / CONNECTION_BYTES).max(4096))
                .try_into()
                .unwrap_or(u32::MAX),
            message_bytes,
            unfinished_bytes_each,
            unfinished_bytes: (unfinished_bytes_each + 8 * MIB).max(memory / 4),
            credit_bytes: (memory / 16 / count).min(32 * MIB),
        };
        let fitting = |bytes: usize, [once, per_replica]: [usize; 2]| {
            (bytes / (once + per_replica * (count + 1))).max(4096)
        };
        let topology = TopologyLimits {
            queues: config.limits.queues.min(fitting(memory / 2, QUEUE_BYTES)),
            exchanges: config.limits.exchanges.min(fitting(memory / 8, EXCHANGE_BYTES)),
            bindings: config.limits.bindings.min(fitting(memory / 4, BINDING_BYTES)),
        };
        let watched = memory.max(LEAST_WATCHED_BYTES);
        let heap = HeapLimits {
            shed_bytes: watched,
            block_bytes: watched / 3 * 4,
            // One connection may have a message coming in, one going out, and the next waiting.
            connection_bytes: (watched / 4).max(3 * message_bytes + MIB),
            unacked_bytes: watched / 4 * 3,
        };
        Self {
            shards: ShardSettings {
                count,
                memory_bytes: memory / 2 / count,
                segment_bytes,
                sessions,
                topology,
            },
            memory_bytes,
            // Room for each shard to finish its segment, compact, and checkpoint.
            disk_free_bytes: config
                .disk_free_limit
                .map_or(8 * segment_bytes * count as u64, |limit| limit.as_u64()),
            quota_bytes: (memory / 8).max(4 * MIB),
            heap,
            most_sockets,
            http_descriptors,
        }
    }

    /// The part of the free space that only indexes, checkpoints and compaction may use.
    pub fn kept_free_bytes(&self) -> u64 {
        (3 * self.shards.segment_bytes * self.shards.count as u64).min(self.disk_free_bytes / 2)
    }
}

/// Returns the limit afterwards.
fn raise(resource: Resource) -> usize {
    let Rlimit { maximum, .. } = getrlimit(resource);
    if let Err(error) = setrlimit(resource, Rlimit { current: maximum, maximum }) {
        tracing::warn!(?resource, %error, "cannot raise a limit");
    }
    getrlimit(resource).current.map_or(usize::MAX, |limit| limit as usize)
}
