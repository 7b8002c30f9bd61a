//! The modules depend one way, and the core does no I/O of its own.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const PEERS: [&str; 3] = ["queue", "session", "control"];
/// They read files or the host for the core, which is their job.
const HOST_MODULES: [&str; 2] = ["config", "disk"];

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(path)
}

/// In the order of `lib.rs`.
fn modules() -> Vec<String> {
    let root = fs::read_to_string(source("lib.rs")).unwrap();
    let declared = Regex::new(r"(?m)^pub mod (\w+);").unwrap();
    declared.captures_iter(&root).map(|found| found[1].to_owned()).collect()
}

fn rust_files(directory: &Path) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push((path.clone(), fs::read_to_string(path).unwrap()));
        }
    }
    files
}

#[test]
fn a_module_imports_only_those_before_it() {
    let (modules, import) = (modules(), Regex::new(r"\bcrate::(\w+|\{[^;]*)").unwrap());
    let (word, mut imports) = (Regex::new(r"\w+").unwrap(), 0);
    for (position, module) in modules.iter().enumerate() {
        for (path, text) in rust_files(&source(module)) {
            let paths = import.captures_iter(&text).map(|found| found.get(1).unwrap().as_str());
            for used in paths.flat_map(|path| word.find_iter(path)).map(|word| word.as_str()) {
                let is_later = modules[position + 1..].iter().any(|later| later == used);
                let is_peer = used != module && PEERS.contains(&used) && PEERS.contains(&&**module);
                assert!(!is_later && !is_peer, "{} imports {used}", path.display());
                imports += 1;
            }
        }
    }
    assert!(imports > modules.len(), "the sources were not found");
}

#[test]
fn the_core_touches_no_socket_clock_thread_or_file() {
    let ambient =
        Regex::new(r"glommio|io_uring|tokio|TcpStream|Instant|SystemTime|std::thread|std::fs")
            .unwrap();
    let core = modules().into_iter().take_while(|module| module != "runtime");
    for module in core.filter(|module| !HOST_MODULES.contains(&&**module)) {
        for (path, text) in rust_files(&source(&module)) {
            let found = ambient.find(&text).map(|found| found.as_str());
            assert_eq!(found, None, "in {}", path.display());
        }
    }
}
