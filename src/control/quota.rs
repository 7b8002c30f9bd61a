//! The memory that large queues, exchanges and bindings may take in all.
//!
//! The limits on their numbers allow each a usual size. Only what one takes beyond that counts
//! here, so plain ones can still be declared when the quota is used up.

use crate::topology::{Binding, Budget, ExchangeKind, Object, Topology, Vhost, heap_bytes};
use crate::wire::{ReplyCode, Result, Value};

/// The usual size of a definition, and of what each replica adds to its indexes.
const USUAL_SHARED_BYTES: usize = 512;
const USUAL_INDEX_BYTES: usize = 384;
/// A queue's state for one priority.
const LANE_BYTES: usize = 256;
/// A node of a topic trie with its edge, and a criterion of a headers exchange.
const WORD_BYTES: usize = 96;
const CRITERION_BYTES: usize = 128;

#[derive(Clone)]
pub struct Quota {
    limit_bytes: usize,
    used_bytes: usize,
    replicas: usize,
}

impl Quota {
    /// What the topology holds already counts, and stays even if it exceeds the limit.
    pub fn new(limit_bytes: usize, topology: &Topology, shards: usize) -> Self {
        let mut quota = Self { limit_bytes, used_bytes: 0, replicas: shards + 1 };
        for vhost in topology.vhosts() {
            quota.used_bytes += vhost.objects().map(|it| quota.excess(vhost, it)).sum::<usize>();
        }
        quota
    }

    /// How many bytes the object takes beyond the usual.
    fn excess(&self, vhost: &Vhost, object: Object) -> usize {
        let (shared_bytes, index_bytes) = match object {
            Object::Queue { name, arguments } => {
                let priorities = arguments.get("x-max-priority").and_then(Value::as_integer);
                let lanes = priorities.unwrap_or(0).clamp(0, u8::MAX.into()) as usize;
                (name.len() + heap_bytes(arguments) + lanes * LANE_BYTES, 0)
            }
            Object::Exchange(exchange) => {
                let header = exchange.arguments.get("hash-header").and_then(Value::as_str);
                (heap_bytes(&exchange.arguments), exchange.name.len() + header.map_or(0, str::len))
            }
            Object::Binding(binding) => sizes_of_binding(vhost, binding),
        };
        shared_bytes.saturating_sub(USUAL_SHARED_BYTES)
            + index_bytes.saturating_sub(USUAL_INDEX_BYTES) * self.replicas
    }
}

impl Budget for Quota {
    fn charge(&mut self, vhost: &Vhost, object: Object) -> Result<()> {
        let (bytes, limit) = (self.excess(vhost, object), self.limit_bytes);
        if bytes > limit.saturating_sub(self.used_bytes) {
            return Err(ReplyCode::PreconditionFailed.because(format_args!(
                "the broker's limit on memory for large arguments, binding keys and priorities \
                 ({limit} bytes) is reached"
            )));
        }
        self.used_bytes += bytes;
        Ok(())
    }

    fn refund(&mut self, vhost: &Vhost, object: Object) {
        self.used_bytes -= self.excess(vhost, object);
    }
}

/// Once, and in each replica.
fn sizes_of_binding(vhost: &Vhost, binding: &Binding) -> (usize, usize) {
    let (key, arguments) = (&binding.routing_key, binding.arguments());
    let source = vhost.exchange(binding.source.as_bytes()).expect("the source exists");
    let word_bytes = key.split('.').count() * WORD_BYTES;
    let criterion_bytes = heap_bytes(&arguments) + arguments.0.len() * CRITERION_BYTES;
    let index_bytes = match source.kind {
        ExchangeKind::Topic => word_bytes,
        ExchangeKind::Headers => criterion_bytes,
        // It may match in either way.
        ExchangeKind::Delayed => word_bytes.max(criterion_bytes),
        _ => 0,
    };
    let names = binding.source.len() + binding.destination.resource().name().len();
    (names + key.len() + heap_bytes(&arguments), key.len() + index_bytes)
}
