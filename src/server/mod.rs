//! `warrenmq serve`: puts the broker together from its configuration, and runs it until a signal.

mod alarm;
mod bind;
pub mod check;
mod disk_watch;
mod memory_watch;
mod sizing;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
pub use sizing::Sizing;

use crate::admin::{self, Endpoint};
use crate::auth::{PasswordHash, Permissions, Tag};
use crate::base::{ShardId, VERSION};
use crate::config::{Administrator, Config};
use crate::disk::LocalDisk;
use crate::runtime::tls::Certificates;
use crate::runtime::{self, Clock, Listener, Running};
use crate::session::Census;
use crate::shard::Foundation;
use crate::topology::{Command, Topology};

/// After this, a stop that is stuck on the disk ends as a crash would, which is safe.
const STOP_TIME: Duration = Duration::from_secs(30);

pub fn serve(config: Config) -> Result<()> {
    abort_on_panic();
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let certificates = config.tls.clone().map(Certificates::load).transpose()?.map(Arc::new);
    let (amqp_listeners, http_listeners) = bind::all(&config, certificates.as_ref())?;
    let endpoints = endpoints(&amqp_listeners, &http_listeners)?;

    let folder = || format!("cannot open the data folder {}", config.data_dir.display());
    let mut disk = LocalDisk::create(&config.data_dir).with_context(folder)?;
    let sizing = Sizing::new(&config, disk.space()?);
    disk.kept_free_bytes = sizing.kept_free_bytes();
    let disk = Arc::new(disk);
    let mut foundation =
        Foundation::read(disk.clone(), sizing.shards, getrandom::u64()?).with_context(folder)?;
    disk.make_private()?;
    prepare_topology(&mut foundation.topology, &config)?;
    let mut topology = foundation.store().with_context(folder)?;
    topology.quota_bytes = sizing.quota_bytes;

    let census = Arc::new(Census::default());
    let open = move |shard: ShardId, clock: &Clock| {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(io::Error::other)?;
        foundation.open_shard(shard, &census, seed, clock.now())
    };
    let running = runtime::launch(topology, Arc::new(open), amqp_listeners, sizing.most_sockets)?;
    disk_watch::start(Arc::clone(&disk), sizing.disk_free_bytes, &running.broker)?;
    memory_watch::start(sizing.heap, Arc::clone(&running.broker))?;
    let settings = admin::Settings {
        endpoints,
        certificates: certificates.clone(),
        public_metrics: config.public_metrics,
        disk,
        disk_free_bytes: sizing.disk_free_bytes,
        memory_bytes: sizing.memory_bytes,
        most_connections: sizing.shards.sessions.connections as usize,
        descriptors: sizing.http_descriptors,
    };
    admin::start(Arc::clone(&running.broker), http_listeners, settings)?;

    let (shards, memory_bytes) = (sizing.shards.count, sizing.memory_bytes);
    let data_dir = config.data_dir.display();
    tracing::info!(version = VERSION, shards, memory_bytes, %data_dir, "ready");
    sd_notify::notify(&[NotifyState::Ready])?;
    for _ in signals.forever().take_while(|signal| *signal == SIGHUP) {
        match certificates.as_deref().map(Certificates::reload) {
            Some(Ok(())) => tracing::info!("certificates reloaded"),
            Some(Err(error)) => {
                tracing::error!(error = format!("{error:#}"), "the old certificates stay in use")
            }
            None => {}
        }
    }
    stop(running)
}

fn endpoints(amqp: &[Listener], http: &[Listener]) -> io::Result<Vec<Endpoint>> {
    let amqp = amqp.iter().map(|listener| (listener, "amqp", "amqp/ssl"));
    let http = http.iter().map(|listener| (listener, "http", "https"));
    let describe = |(listener, plain, secure): (&Listener, _, _)| {
        let protocol = if listener.certificates.is_some() { secure } else { plain };
        Ok(Endpoint { protocol, address: listener.socket.local_addr()? })
    };
    amqp.chain(http).map(describe).collect()
}

fn abort_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let (thread, backtrace) = (std::thread::current(), std::backtrace::Backtrace::capture());
        tracing::error!(thread = thread.name(), %panic, %backtrace, "a bug has stopped the broker");
        std::process::abort();
    }));
}

/// Adds what the configuration asks for, before any client can connect.
fn prepare_topology(topology: &mut Topology, config: &Config) -> Result<()> {
    if let Some(path) = &config.definitions {
        admin::definitions::import_file(path, topology)?;
    }
    if let Some(Administrator { user, password }) =
        config.administrator.as_ref().filter(|first| topology.user(&first.user).is_none())
    {
        let password = Some(PasswordHash::new(password.as_bytes()));
        let mut commands =
            vec![Command::PutUser { name: user.clone(), password, tags: vec![Tag::Administrator] }];
        let grant = |vhost| Command::PutPermissions {
            vhost,
            user: user.clone(),
            permissions: Permissions::all(),
        };
        commands.extend(topology.vhosts().map(|vhost| grant(vhost.name.to_string())));
        topology
            .execute(Command::Batch(commands), &mut Vec::new())
            .context("cannot create the administrator")?;
        tracing::info!(user, "administrator created");
    }
    Ok(())
}

fn stop(running: Running) -> Result<()> {
    tracing::info!("stopping");
    sd_notify::notify(&[NotifyState::Stopping])?;
    let (stopped, outcome) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        running.stop();
        stopped.send(())
    });
    outcome
        .recv_timeout(STOP_TIME)
        .context("the disk did not take the last writes in time; the next start will recover")?;
    tracing::info!("stopped");
    Ok(())
}
