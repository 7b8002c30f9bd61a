//! The controls of `shim.c`: a disk that hangs or fails, and a wall clock that jumps.

use std::fs::{self, File};
use std::process::Command;
use std::time::SystemTime;

use tempfile::TempDir;

use super::{Broker, Options, wait_until};

pub struct Shim(TempDir);

impl Shim {
    pub fn start(mut options: Options) -> (Self, Broker) {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let library = folder.path().join("shim.so");
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&library);
        compile.arg(format!("-DSHIM_FOLDER={:?}", folder.path()));
        compile.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/broker/support/shim.c"));
        assert!(compile.status().unwrap().success());
        options.environment.push(("LD_PRELOAD".into(), library.display().to_string()));
        (Self(folder), options.start())
    }

    fn create(&self, name: &str) -> File {
        File::create(self.0.path().join(name)).unwrap()
    }

    pub fn hold_syncs(&self) {
        self.create("hold");
    }

    pub fn wait_for_held_sync(&self) {
        wait_until("a sync to begin", || self.0.path().join("held").exists());
    }

    pub fn release_syncs(&self) {
        fs::remove_file(self.0.path().join("hold")).unwrap();
    }

    pub fn fail_syncs(&self) {
        self.create("fail");
    }

    pub fn set_clock(&self, time: SystemTime) {
        self.create("clock").set_modified(time).unwrap();
    }
}
