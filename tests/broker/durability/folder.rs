//! The data folder is locked, private, and of a known format.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn a_folder_serves_one_process_at_a_time() {
    let first = Options::shards(1).start();
    let mut second = Options { data_dir: Some(first.data_dir()), ..Options::shards(4) }.spawn();
    assert_eq!(second.wait_for_exit().code(), Some(1));
    assert!(second.log().contains("in use by another process"));
    assert!(text(&check(&first).stderr).contains("in use by another process"));
    first.assert_serves();
}

#[test]
fn only_the_owner_can_read_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let mut broker = Options { data_dir: Some(folder.path().into()), ..Options::shards(1) }.start();
    broker.channel().declare("q");
    broker.channel().publish_numbered(&persistent("q"), 0..1, 16);
    broker.stop();
    for path in files(folder.path()).iter().flat_map(|file| file.ancestors().take(2)) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn an_unknown_format_is_refused_untouched() {
    let mut broker = Options::shards(1).start();
    broker.kill();
    fs::write(broker.data_dir().join("format"), "warrenmq 99\n").unwrap();
    let before = contents(&broker.data_dir());
    broker.options.shards = 2;
    broker.respawn();
    assert_eq!(broker.wait_for_exit().code(), Some(1));
    assert!(broker.log().contains("warrenmq 99") && broker.log().contains("warrenmq 1"));
    assert!(!check(&broker).status.success());
    assert!(contents(&broker.data_dir()) == before);
}
