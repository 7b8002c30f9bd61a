use std::io;

use bytesize::ByteSize;
use rustix::io::Errno;

use super::Verdict::{Failure, Warning};
use super::host::Volume;
use super::*;

fn volume(filesystem: u32) -> io::Result<Volume> {
    Ok(Volume { is_writable: true, filesystem, free_bytes: 100 << 30 })
}

/// What is said of a well-tuned host after `change`, leaving out what is fine.
fn complaints(change: Change) -> Vec<Finding> {
    let mut host = Host {
        kernel: "6.8.0".into(),
        io_uring: Ok(()),
        io_uring_disabled: Some(0),
        memlock_bytes: Some(8 << 20),
        open_files: Some(524_288),
        cpus: 8,
        memory_bytes: 16 << 30,
        has_swap: false,
        swappiness: Some(60),
        listen_backlog: Some(4096),
        governor: None,
        clock_source: Some("tsc".into()),
        volume: volume(0xef53),
        files: Vec::new(),
    };
    let mut config = Config::default();
    change(&mut host, &mut config);
    let mut findings = checks::all(&host, &config);
    findings.retain(|finding| finding.verdict != Verdict::Ok);
    findings
}

type Change = fn(&mut Host, &mut Config);

#[test]
fn each_fault_draws_one_complaint() {
    let faults: [(&str, Verdict, Change); 14] = [
        ("locked memory", Failure, |host, _| host.cpus = 9),
        ("open files", Warning, |host, _| host.open_files = Some(4096)),
        ("CPUs", Warning, |host, config| (host.cpus, config.shards) = (2, Some(3))),
        ("memory", Warning, |_, config| config.memory_limit = Some(ByteSize::gib(17))),
        ("data directory", Failure, |host, _| host.volume.as_mut().unwrap().is_writable = false),
        ("filesystem", Warning, |host, _| host.volume = volume(0x0102_1994)),
        ("disk space", Warning, |host, _| host.volume.as_mut().unwrap().free_bytes = 1 << 20),
        ("disk space", Failure, |_, config| config.disk_free_limit = Some(ByteSize::tib(1))),
        ("file", Failure, |host, _| host.files.push(("k".into(), Err(Errno::ACCESS.into())))),
        ("listeners", Warning, |_, config| config.listen.push("[::]:5672".parse().unwrap())),
        ("listen backlog", Warning, |host, _| host.listen_backlog = Some(128)),
        ("swap", Warning, |host, _| host.has_swap = true),
        ("CPU governor", Warning, |host, _| host.governor = Some("powersave".into())),
        ("clock source", Warning, |host, _| host.clock_source = Some("hpet".into())),
    ];
    assert!(complaints(|_, _| {}).is_empty());
    for (subject, verdict, fault) in faults {
        let found: Vec<_> = complaints(fault).iter().map(|f| (f.subject, f.verdict)).collect();
        assert_eq!(found, [(subject, verdict)]);
    }
}

#[test]
fn the_remedy_for_io_uring_follows_its_cause() {
    let causes: [(&str, Change); 3] = [
        ("Linux 6.1", |host, _| host.io_uring = Err(Errno::INVAL.into())),
        ("seccomp", |host, _| host.io_uring = Err(Errno::PERM.into())),
        ("io_uring_disabled=0", |host, _| {
            (host.io_uring, host.io_uring_disabled) = (Err(Errno::PERM.into()), Some(2))
        }),
    ];
    for (remedy, cause) in causes {
        let text = complaints(cause)[0].describe();
        assert!(text.starts_with("FAIL  io_uring") && text.contains(remedy), "{text}");
    }
}

#[test]
fn inspecting_creates_no_data_directory() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config { data_dir: folder.path().join("a/b"), ..Config::default() };
    assert!(Host::inspect(&config).volume.unwrap().is_writable);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
