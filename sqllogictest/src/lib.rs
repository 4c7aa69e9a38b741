//! Runs sqllogictest files over the wire, against a fresh Freshet or any PostgreSQL server.

mod connection;
mod file;
mod sandbox;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io, thread};

/// Failures beyond these many in a file tend to follow from the first ones.
const FAILURES_SHOWN: usize = 5;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Run against this server, each file in a new schema [default: a fresh Freshet for each file]
    #[arg(long)]
    pub dsn: Option<String>,

    /// With --dsn, make no schema and leave everything behind: for one file on a new database
    #[arg(long, requires = "dsn")]
    pub in_place: bool,

    /// Send MATERIALIZED VIEW as VIEW, so that PostgreSQL gives the answers that Freshet should
    #[arg(long)]
    pub plain_views: bool,

    /// Write each query's rows into its file as the expected ones, if nothing else in it fails
    #[arg(long)]
    pub record: bool,
}

/// The files named, and the `.slt` files anywhere under the folders named.
pub fn find_files(paths: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let named = |error| io::Error::other(format!("{}: {error}", path.display()));
        if !fs::metadata(path).map_err(named)?.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = fs::read_dir(path).map_err(named)?.map(|entry| Ok(entry?.path()));
        let mut inside: Vec<PathBuf> = entries.collect::<io::Result<_>>()?;
        inside.retain(|path| path.is_dir() || path.extension().is_some_and(|it| it == "slt"));
        inside.sort();
        files.extend(find_files(&inside)?);
    }
    Ok(files)
}

/// Runs files, and returns a report for each one that fails.
///
/// Files with servers of their own run side by side. On a shared server they take turns.
pub fn run_files(files: &[PathBuf], options: &Options) -> Vec<String> {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let (queue, reports) = (Mutex::new(files.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().expect("no panic").next();
    thread::scope(|scope| {
        for _ in 0..if options.dsn.is_some() { 1 } else { cores } {
            scope.spawn(|| {
                while let Some(path) = next() {
                    let report = report(path, options);
                    reports.lock().expect("no panic").extend(report);
                }
            });
        }
    });
    let mut reports = reports.into_inner().expect("no panic");
    reports.sort();
    reports
}

fn report(path: &Path, options: &Options) -> Option<String> {
    let failures = file::run(path, options).unwrap_or_else(|error| vec![error.to_string()]);
    let shown = &failures[..failures.len().min(FAILURES_SHOWN)];
    (!failures.is_empty()).then(|| {
        format!("FAIL {} ({} failing)\n\n{}\n", path.display(), failures.len(), shown.join("\n\n"))
    })
}
