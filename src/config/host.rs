//! What the host allows this process.

use std::path::Path;
use std::{fs, io, thread};

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::base::limits::MAX_SHARDS;

/// The lowest memory limit on this process's cgroup and its ancestors, or else physical memory.
pub fn memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    let physical_bytes = system.totalram * u64::from(system.mem_unit);
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_memory_bytes(Path::new("/sys/fs/cgroup"), &membership)
        .map_or(physical_bytes, |limit_bytes| limit_bytes.min(physical_bytes))
}

/// The CPUs in the calling thread's affinity mask, so ask before pinning it.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let mask = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect())
}

/// One shard for each CPU that affinity and the cgroup quota leave to this process.
pub fn default_shards() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(MAX_SHARDS)
}

/// `membership` has lines of `id:controllers:path`; cgroup v2's names no controllers.
fn cgroup_memory_bytes(mount: &Path, membership: &str) -> Option<u64> {
    let lowest_limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (hierarchy, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        // A level without a limit says "max", and a container cannot see the levels above it.
        Path::new(group)
            .ancestors()
            .filter_map(|level| fs::read_to_string(hierarchy.join(level).join(file)).ok())
            .filter_map(|limit| limit.trim().parse::<u64>().ok())
            .min()
    };
    membership.lines().filter_map(lowest_limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_given(files: &[(&str, &str)], membership: &str) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, limit) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        cgroup_memory_bytes(mount.path(), membership)
    }

    #[test]
    fn the_lowest_limit_up_the_hierarchy_counts() {
        let files = [
            ("a/memory.max", "1000\n"),
            ("a/b/memory.max", "max\n"),
            ("a/b/c/memory.max", "2000\n"),
            ("other/memory.max", "5\n"),
        ];
        assert_eq!(limit_given(&files, "0::/a/b/c\n"), Some(1000));
        assert_eq!(limit_given(&files, "0::/\n"), None);
    }

    #[test]
    fn a_version_1_container_finds_its_limit_at_the_root() {
        let files = [("memory/memory.limit_in_bytes", "4096\n")];
        assert_eq!(limit_given(&files, "5:cpu:/x\n4:memory:/docker/abc\n0::/\n"), Some(4096));
    }
}
