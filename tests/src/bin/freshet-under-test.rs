//! The `freshet` command, built within this package so that its tests can find it.

#[global_allocator]
static ALLOCATOR: freshet_server::Allocator = freshet_server::Allocator;

fn main() -> std::process::ExitCode {
    freshet_server::cli::main()
}
