//! Any bytes as a definitions file. What an import makes must come back the same after a restart.

use warrenmq::admin::definitions::Plan;
use warrenmq::shard::Foundation;

use crate::harness::{self, MemoryDisk};

pub fn check(input: &[u8]) {
    for vhost in [None, Some("/")] {
        let Ok(plan) = Plan::read(input, vhost) else { continue };
        let disk = MemoryDisk::new(|_| false);
        let open =
            || Foundation::read(disk.clone(), harness::settings(2, 1 << 20, 1 << 20), 0).unwrap();
        let save = |mut foundation: Foundation| {
            foundation.store().unwrap();
            disk.files().into_iter().find(|(path, _)| path == "topology").unwrap().1
        };
        let mut foundation = open();
        plan.try_on(&mut foundation.topology);
        assert!(save(foundation) == save(open()), "a restart changes the topology");
    }
}
