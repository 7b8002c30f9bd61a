//! The facts that `doctor` judges. A setting that this host does not expose is `None`.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use io_uring::IoUring;
use rustix::fs::Access;
use rustix::process::{Resource, getrlimit};

use crate::config::{Config, host};

pub struct Host {
    pub kernel: String,
    /// The outcome of opening a ring of the kind that a shard opens.
    pub io_uring: io::Result<()>,
    pub io_uring_disabled: Option<u64>,
    /// Hard limits, since the broker raises its soft ones. `None` is unlimited.
    pub memlock_bytes: Option<u64>,
    pub open_files: Option<u64>,
    pub cpus: usize,
    pub memory_bytes: u64,
    pub has_swap: bool,
    pub swappiness: Option<u64>,
    pub listen_backlog: Option<u64>,
    pub governor: Option<String>,
    pub clock_source: Option<String>,
    pub volume: io::Result<Volume>,
    /// Each file that the settings name, and the outcome of opening it.
    pub files: Vec<(PathBuf, io::Result<()>)>,
}

/// Where the data directory is or would be made.
pub struct Volume {
    pub is_writable: bool,
    /// As `statfs` numbers it.
    pub filesystem: u32,
    pub free_bytes: u64,
}

impl Host {
    pub fn inspect(config: &Config) -> Host {
        let mut files = Vec::from_iter(&config.definitions);
        if let Some(tls) = &config.tls {
            files.extend([&tls.certificate, &tls.key].into_iter().chain(&tls.client_ca));
        }
        let cpu = host::allowed_cpus().ok().and_then(|cpus| cpus.first().copied()).unwrap_or(0);
        Host {
            kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
            io_uring: open_ring(),
            io_uring_disabled: number("/proc/sys/kernel/io_uring_disabled"),
            memlock_bytes: getrlimit(Resource::Memlock).maximum,
            open_files: getrlimit(Resource::Nofile).maximum,
            cpus: host::default_shards(),
            memory_bytes: host::memory_bytes(),
            has_swap: rustix::system::sysinfo().totalswap > 0,
            swappiness: number("/proc/sys/vm/swappiness"),
            listen_backlog: number("/proc/sys/net/core/somaxconn"),
            governor: word(&format!("/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor")),
            clock_source: word("/sys/devices/system/clocksource/clocksource0/current_clocksource"),
            volume: Volume::inspect(&config.data_dir),
            files: files
                .iter()
                .map(|&path| (path.clone(), fs::File::open(path).map(drop)))
                .collect(),
        }
    }
}

impl Volume {
    fn inspect(data_dir: &Path) -> io::Result<Volume> {
        let data_dir = path::absolute(data_dir)?;
        let nearest = data_dir.ancestors().find(|path| path.exists()).unwrap_or(&data_dir);
        if !nearest.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        let space = rustix::fs::statvfs(nearest)?;
        Ok(Volume {
            is_writable: rustix::fs::access(nearest, Access::WRITE_OK | Access::EXEC_OK).is_ok(),
            filesystem: rustix::fs::statfs(nearest)?.f_type as u32,
            free_bytes: space.f_bavail.saturating_mul(space.f_frsize),
        })
    }
}

fn open_ring() -> io::Result<()> {
    let _ring: IoUring = IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(8)?;
    Ok(())
}

fn word(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

fn number(path: &str) -> Option<u64> {
    word(path)?.parse().ok()
}
