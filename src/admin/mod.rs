//! The management API, definitions files and `/metrics`, in RabbitMQ's paths and formats.
//!
//! All of it runs on one thread of low priority, which holds none of the broker's state: it copies
//! definitions from control, and asks shards for figures a small page at a time. What an AMQP
//! client could also do is done as one, so that permissions and semantics exist once.

mod api;
mod browser;
mod caller;
mod dashboard;
pub mod definitions;
mod error;
mod guard;
mod history;
mod json;
mod link;
mod listing;
mod login;
mod metrics;
mod node;
mod rates;
mod routes;
mod serve;
mod statistics;

use std::io;
use std::sync::Arc;

use node::Node;
pub use node::{Endpoint, Settings};

use crate::runtime::{Broker, Listener};

/// For hashing passwords, and for reading and writing definitions.
const BLOCKING_THREADS: usize = 2;

/// Serves until the process ends.
pub fn start(broker: Arc<Broker>, listeners: Vec<Listener>, settings: Settings) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(BLOCKING_THREADS)
        .thread_name("admin-work")
        .build()?;
    let node = Arc::new(Node::new(broker, settings));
    let server = {
        let _within = runtime.enter();
        serve::Server::new(listeners)?
    };
    std::thread::Builder::new().name("admin".into()).spawn(move || {
        // On Linux this applies to the calling thread, and to those that it starts.
        let _ = rustix::process::nice(10);
        runtime.block_on(async {
            server.start(routes::router(&node), node.most_http_connections());
            node.keep_sampling().await
        })
    })?;
    Ok(())
}
