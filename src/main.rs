//! The `warrenmq` program: the broker and the commands that manage it.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    warrenmq::cli::main()
}
