//! The `freshet-slt` command.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use freshet_sqllogictest::{Options, find_files, run_files};

/// Runs sqllogictest files against a fresh Freshet or any PostgreSQL server.
#[derive(Parser)]
#[command(name = "freshet-slt", version)]
struct Arguments {
    /// Files, or folders to search for .slt files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    options: Options,
}

fn main() -> ExitCode {
    let Arguments { paths, options } = Arguments::parse();
    let files = match find_files(&paths) {
        Ok(files) if !files.is_empty() => files,
        found => {
            let cause = found.err().map_or("no .slt files found".into(), |it| it.to_string());
            eprintln!("freshet-slt: {cause}");
            return ExitCode::from(2);
        }
    };
    let reports = run_files(&files, &options);
    reports.iter().for_each(|report| println!("{report}"));
    println!("{} of {} files pass", files.len() - reports.len(), files.len());
    if reports.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
