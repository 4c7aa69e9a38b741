//! The `freshet` command, built within this package so that its tests can find it.

fn main() -> std::process::ExitCode {
    freshet_server::cli::main()
}
