//! A function for each subject, from facts to a finding. Advice gives the reason, then the remedy.

use std::io;
use std::path::Path;

use bytesize::ByteSize;
use rustix::io::Errno;

use super::Finding;
use super::host::{Host, Volume};
use crate::config::Config;

const MEMLOCK_BYTES_PER_SHARD: u64 = 1 << 20;
/// Fewer descriptors than this are worth a warning, unless the connection limit is as low.
const AMPLE_CONNECTIONS: usize = 60_000;
const DESCRIPTORS_BESIDE_CONNECTIONS: u64 = 1024;
const AMPLE_LISTEN_BACKLOG: u64 = 4096;
const AMPLE_DISK: ByteSize = ByteSize::gib(2);

pub fn all(host: &Host, config: &Config) -> Vec<Finding> {
    let shards = config.shards.unwrap_or(host.cpus);
    let mut findings = vec![
        io_uring(host),
        memlock(host, shards),
        open_files(host, config),
        cpus(host, shards),
        memory(host, config),
        data_directory(host, config),
    ];
    if let Ok(volume) = &host.volume {
        findings.extend([filesystem(volume), disk_space(volume, config)]);
    }
    findings.extend(host.files.iter().map(|(path, opened)| file(path, opened)));
    findings.push(listeners(config));
    findings.extend(host.listen_backlog.map(listen_backlog));
    findings.extend(host.swappiness.filter(|_| host.has_swap).map(swap));
    findings.extend(host.governor.as_deref().map(governor));
    findings.extend(host.clock_source.as_deref().map(clock_source));
    findings
}

fn io_uring(host: &Host) -> Finding {
    let Err(error) = &host.io_uring else {
        return Finding::new("io_uring", format!("works, on Linux {}", host.kernel));
    };
    let advice = match Errno::from_io_error(error) {
        Some(Errno::INVAL) => "This kernel's io_uring is too old.\nUse Linux 6.1 or later.",
        Some(Errno::NOMEM) => "There is no locked memory left for a ring.\nRaise LimitMEMLOCK.",
        _ if host.io_uring_disabled.is_some_and(|level| level > 0) => {
            "It is switched off, and all of the broker's I/O uses it.\n\
             Set: sysctl kernel.io_uring_disabled=0"
        }
        _ => {
            "A seccomp filter forbids it, as containers do by default, or the kernel lacks it.\n\
             Run the container with: --security-opt seccomp=tuning/seccomp.json"
        }
    };
    Finding::new("io_uring", format!("{error}, on Linux {}", host.kernel)).fail_if(true, advice)
}

fn memlock(host: &Host, shards: usize) -> Finding {
    let needed = ByteSize(shards as u64 * MEMLOCK_BYTES_PER_SHARD);
    let Some(limit) = host.memlock_bytes.map(ByteSize) else {
        return Finding::new("locked memory", "unlimited");
    };
    Finding::new("locked memory", format!("{limit}, and {needed} is needed")).fail_if(
        limit < needed,
        "Each shard locks the memory of its rings.\n\
         Set LimitMEMLOCK=512M in the unit, or --ulimit memlock=536870912 on the container.",
    )
}

fn open_files(host: &Host, config: &Config) -> Finding {
    let connections = config.limits.connections.min(AMPLE_CONNECTIONS) as u64;
    let Some(limit) = host.open_files else { return Finding::new("open files", "unlimited") };
    Finding::new("open files", limit.to_string()).warn_if(
        limit < connections + DESCRIPTORS_BESIDE_CONNECTIONS,
        "Each connection takes one, and at the limit no more are accepted.\n\
         Set LimitNOFILE=1048576 in the unit, or --ulimit nofile=1048576 on the container.",
    )
}

fn cpus(host: &Host, shards: usize) -> Finding {
    Finding::new("CPUs", format!("{} usable, for {shards} shard(s)", host.cpus)).warn_if(
        shards > host.cpus,
        "Shards that share a CPU wait for each other.\n\
         Leave `shards` unset, or allow the process more CPUs.",
    )
}

fn memory(host: &Host, config: &Config) -> Finding {
    let available = ByteSize(host.memory_bytes);
    Finding::new("memory", format!("{available} available")).warn_if(
        config.memory_limit.is_some_and(|limit| limit >= available),
        "The kernel would kill the broker before it reached its `memory_limit`.\n\
         Lower that, or leave it unset.",
    )
}

fn data_directory(host: &Host, config: &Config) -> Finding {
    let path = config.data_dir.display();
    let observed = match &host.volume {
        Ok(_) => path.to_string(),
        Err(error) => format!("{path}: {error}"),
    };
    Finding::new("data directory", observed).fail_if(
        !host.volume.as_ref().is_ok_and(|volume| volume.is_writable),
        "This user cannot make files there.\nChange its owner, or choose another `data_dir`.",
    )
}

fn filesystem(volume: &Volume) -> Finding {
    let named = |name| Finding::new("filesystem", name);
    let warn = |name, reason| {
        named(name)
            .warn_if(true, &format!("{reason}\nPut `data_dir` on a local XFS or ext4 volume."))
    };
    // The numbers are those of <linux/magic.h>.
    match volume.filesystem {
        0x5846_5342 => named("XFS"),
        0xef53 => named("ext4"),
        0x0102_1994 | 0x8584_58f6 => warn("in memory", "Confirmed messages are lost at reboot."),
        0x794c_7630 => warn("overlay", "Confirmed messages are lost with the container."),
        0x9123_683e | 0x2fc1_2fc1 => {
            warn("copy-on-write", "Preallocation reserves no space there, and syncs cost more.")
        }
        0x6969 | 0xff53_4d42 | 0xfe53_4d42 | 0x0102_1997 | 0x6573_5546 => {
            warn("network or FUSE", "Locks, syncs and mapped files depend on the other end.")
        }
        0x4d44 | 0x2011_bab0 => named("FAT")
            .fail_if(true, "It has no hard links.\nPut `data_dir` on a local XFS or ext4 volume."),
        other => Finding::new("filesystem", format!("type {other:#x}")),
    }
}

fn disk_space(volume: &Volume, config: &Config) -> Finding {
    let free = ByteSize(volume.free_bytes);
    Finding::new("disk space", format!("{free} free"))
        .fail_if(
            config.disk_free_limit.is_some_and(|limit| free <= limit),
            "Publishers are blocked below `disk_free_limit`.\nFree some space, or lower that.",
        )
        .warn_if(free < AMPLE_DISK, "A small backlog would block publishers.\nFree some space.")
}

fn file(path: &Path, opened: &io::Result<()>) -> Finding {
    match opened {
        Ok(()) => Finding::new("file", format!("{} is readable", path.display())),
        Err(error) => Finding::new("file", format!("{}: {error}", path.display()))
            .fail_if(true, "The settings name it.\nCorrect the path, or let this user read it."),
    }
}

fn listeners(config: &Config) -> Finding {
    let plain = config.listen.iter().chain(&config.http_listen);
    let exposed: Vec<_> =
        plain.filter(|address| !address.ip().is_loopback()).map(ToString::to_string).collect();
    if exposed.is_empty() {
        return Finding::new("listeners", "on loopback or behind TLS");
    }
    Finding::new("listeners", format!("no TLS on {}", exposed.join(", "))).warn_if(
        true,
        "Passwords and messages cross the network in the clear.\n\
         Unless it is private, move these to `tls.listen` and `tls.http_listen`.",
    )
}

fn listen_backlog(connections: u64) -> Finding {
    Finding::new("listen backlog", connections.to_string()).warn_if(
        connections < AMPLE_LISTEN_BACKLOG,
        "When many clients reconnect at once, those beyond it wait a second or more.\n\
         Set: sysctl net.core.somaxconn=65535",
    )
}

fn swap(swappiness: u64) -> Finding {
    Finding::new("swap", format!("on, with swappiness {swappiness}")).warn_if(
        swappiness > 10,
        "One page that was swapped out stalls a whole shard.\nSet: sysctl vm.swappiness=1",
    )
}

fn governor(name: &str) -> Finding {
    Finding::new("CPU governor", name).warn_if(
        name != "performance",
        "A core that has slowed down delays the first messages after a lull.\n\
         Set: cpupower frequency-set --governor performance",
    )
}

fn clock_source(name: &str) -> Finding {
    Finding::new("clock source", name).warn_if(
        matches!(name, "hpet" | "acpi_pm" | "xen" | "jiffies"),
        "Shards read the clock on every turn, and this one is slow or coarse.\n\
         Boot with clocksource=tsc, if the hardware has a stable one.",
    )
}
