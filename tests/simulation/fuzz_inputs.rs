//! Replays the inputs with which the fuzzers once found a fault, and a few random ones.

use std::path::Path;

fn replay(target: &str, check: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/inputs");
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().starts_with(target) {
            println!("{}", entry.path().display());
            check(&std::fs::read(entry.path()).unwrap());
        }
    }
    for seed in 0..20 {
        let mut input = vec![0; 8 * seed];
        fastrand::Rng::with_seed(seed as u64).fill(&mut input);
        println!("seed {seed}");
        check(&input);
    }
}

macro_rules! targets {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            replay(stringify!($target), crate::fuzz::$target::check);
        }
    )*};
}

targets!(frames, tables, connection, recovery, definitions);
