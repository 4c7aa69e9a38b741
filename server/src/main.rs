//! The `freshet` binary.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: freshet_server::Allocator = freshet_server::Allocator;

fn main() -> ExitCode {
    freshet_server::cli::main()
}
