//! A small ext4 filesystem of a test's own, on a loop device. It takes root.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::ioctl::{Opcode, Setter, ioctl, opcode};
use tempfile::TempDir;

use super::Options;

/// Drop whatever uses it first.
pub struct Volume(TempDir);

impl Volume {
    pub fn new(bytes: usize) -> Self {
        let volume = Self(TempDir::new().unwrap());
        fs::create_dir(volume.root()).unwrap();
        File::create(volume.0.path().join("image")).unwrap().set_len(bytes as u64).unwrap();
        volume.run("mkfs.ext4 -q -b 4096 -m 0 -E lazy_itable_init=0,lazy_journal_init=0 image");
        volume.mount();
        volume
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("root")
    }

    pub fn holding(&self, options: Options) -> Options {
        Options { data_dir: Some(self.root().join("data")), ..options }
    }

    pub fn free_bytes(&self) -> u64 {
        let space = rustix::fs::statvfs(self.root()).unwrap();
        space.f_bavail * space.f_frsize
    }

    /// From now on nothing reaches the device, so whatever was not synced is lost.
    #[allow(unsafe_code)]
    pub fn cut_power(&self) {
        const SHUTDOWN: Opcode = opcode::read::<u32>(b'X', 125);
        const WITHOUT_FLUSHING: u32 = 2;
        const LOOP_DEVICE: u32 = 7;
        let root = File::open(self.root()).unwrap();
        let device = root.metadata().unwrap().dev();
        let is_ours = device != self.0.path().metadata().unwrap().dev();
        assert!(is_ours && rustix::fs::major(device) == LOOP_DEVICE, "the volume is not mounted");
        // SAFETY: this request reads one u32, and writes nothing.
        unsafe { ioctl(root, Setter::<SHUTDOWN, u32>::new(WITHOUT_FLUSHING)) }.unwrap();
    }

    pub fn restore_power(&self) {
        self.run("umount root");
        self.mount();
    }

    /// The journal commits only when asked to, so that no write survives by luck.
    fn mount(&self) {
        self.run("mount -o loop,commit=300 image root");
    }

    fn run(&self, command: &str) {
        let status = Command::new("sh").args(["-c", command]).current_dir(&self.0).status();
        assert!(status.unwrap().success() || std::thread::panicking(), "`{command}` failed");
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        self.run("umount --lazy root");
    }
}
