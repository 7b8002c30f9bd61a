//! What is read from the data folder, and set right in it, before any shard starts.

use std::io;
use std::sync::Arc;

use super::Shard;
use crate::base::{ShardId, Time};
use crate::control::{self, StoredTopology};
use crate::disk::Disk;
use crate::mail::Post;
use crate::queue::Queues;
use crate::session::{Census, SessionLimits, Sessions};
use crate::store::Folder;
use crate::topology::{Command, Topology, TopologyLimits};

#[derive(Clone, Copy, Debug)]
pub struct ShardSettings {
    pub count: usize,
    /// For each shard's messages in RAM.
    pub memory_bytes: usize,
    pub segment_bytes: u64,
    pub sessions: SessionLimits,
    pub topology: TopologyLimits,
}

pub struct Foundation {
    pub topology: Topology,
    disk: Arc<dyn Disk>,
    folder: Folder,
    settings: ShardSettings,
}

impl Foundation {
    /// `salt` is for a new folder. One that cannot be read is left untouched.
    pub fn read(disk: Arc<dyn Disk>, settings: ShardSettings, salt: u64) -> io::Result<Self> {
        let folder = match Folder::find(Arc::clone(&disk))? {
            Some(folder) => folder,
            None => Folder::create(Arc::clone(&disk), salt)?,
        };
        let mut topology = Topology::new(settings.count, settings.topology);
        if folder.shards() == 0 {
            topology
                .execute(Command::Batch(Topology::initial_commands()), &mut Vec::new())
                .map_err(io::Error::other)?;
        } else {
            control::replay(Arc::clone(&disk), folder.salt(), &mut topology)?;
        }
        Ok(Self { topology, disk, folder, settings })
    }

    /// Saves the topology, and moves the stored queues to the shards that own them now.
    pub fn store(&mut self) -> io::Result<StoredTopology> {
        let stored = StoredTopology::store(
            Arc::clone(&self.disk),
            self.folder.salt(),
            self.topology.clone(),
            self.settings.count,
        )?;
        self.folder.arrange(self.settings.count, &|id| {
            self.topology.queue_by_id(id).map(|queue| queue.address.shard)
        })?;
        Ok(stored)
    }

    pub fn open_shard(
        &self,
        id: ShardId,
        census: &Arc<Census>,
        seed: [u8; 32],
        now: Time,
    ) -> io::Result<Shard> {
        let ShardSettings { count, memory_bytes, segment_bytes, sessions, .. } = self.settings;
        let logs = self.folder.open_shard(
            id,
            &|queue| self.topology.queue_by_id(queue).is_some(),
            segment_bytes,
        )?;
        Ok(Shard {
            sessions: Sessions::new(sessions, Arc::clone(census), seed),
            queues: Queues::new(id, logs, &self.topology, memory_bytes, now),
            topology: self.topology.clone(),
            updates: Default::default(),
            post: Post::new(id, count),
            local: Default::default(),
            now,
            shutdown: Default::default(),
        })
    }
}
