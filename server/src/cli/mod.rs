//! The command line: its flags, and serving until a signal asks for a checkpoint and an exit.

mod listen;
mod size;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;

use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use freshet_engine::Workers;
use freshet_storage::Options;
use freshet_types::{Error, Result, SqlState};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::database::{Persistence, upkeep};
use crate::demo::{self, Shop};
use crate::{Config, Database, Server, Tls, memory};

const MAX_WORKERS: u64 = 256;

/// A database that speaks the PostgreSQL protocol and keeps materialized views current.
#[derive(Parser)]
#[command(name = "freshet", version)]
struct Arguments {
    /// The folder that holds the database; created if missing
    #[arg(long, global = true, value_name = "DIR")]
    #[arg(env = "FRESHET_DATA", default_value = "./freshet-data")]
    data: PathBuf,

    /// Where to listen; port 0 picks a free one. Beyond loopback, set FRESHET_PASSWORD
    #[arg(long, global = true, value_name = "HOST:PORT")]
    #[arg(env = "FRESHET_LISTEN", default_value = "127.0.0.1:6543")]
    listen: String,

    /// Threads for large commits and backfills [default: one per core]
    #[arg(long, global = true, value_name = "N", env = "FRESHET_WORKERS")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_WORKERS))]
    workers: Option<usize>,

    /// Past this, such as 8GiB, data spills to the folder [default: 3/4 of what the machine or cgroup has]
    #[arg(long, global = true, value_name = "SIZE", env = "FRESHET_MEMORY_LIMIT", value_parser = size::parse)]
    memory_limit: Option<usize>,

    /// Keep a copy in a folder, or at an s3://, postgresql:// or redis:// URL. An empty data folder resumes from it
    #[arg(long, value_name = "URL", env = "FRESHET_PERSIST", hide_env_values = true)]
    persist: Option<String>,

    /// Acknowledge a commit only once it has been copied
    #[arg(long, env = "FRESHET_PERSIST_SYNC", requires = "persist")]
    persist_sync: bool,

    /// Offer TLS with the certificate chain in this PEM file
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "FRESHET_TLS_CERT",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in a PEM file
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "FRESHET_TLS_KEY",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a small shop whose orders keep arriving, from a temporary folder
    Demo,
    /// Look for damage in the data folder, which may be in use
    Check,
    /// Rebuild damaged views and indexes from the tables, while no server runs
    Repair,
    /// Copy the data folder, which may be in use. An earlier backup there is brought up to date
    Backup(Place),
    /// Fill an empty data folder from a backup, or from the copy that a server keeps
    Restore(Place),
}

#[derive(clap::Args)]
struct Place {
    /// A folder, or an s3://, postgresql:// or redis:// URL
    #[arg(env = "FRESHET_BACKUP", hide_env_values = true)]
    url: String,
}

/// Runs `freshet` with the process's arguments.
pub fn main() -> ExitCode {
    let arguments = parse_arguments();
    // What goes wrong in a library is logged by its caller, without secrets.
    let own = Targets::new().with_target("freshet", tracing::Level::INFO);
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).finish().with(own).init();
    match run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let hint = error.hint().map(|hint| format!(". {hint}")).unwrap_or_default();
            eprintln!("freshet: {}{hint}", error.message());
            ExitCode::FAILURE
        }
    }
}

fn parse_arguments() -> Arguments {
    let matches = Arguments::command().get_matches();
    let is_given = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
    let conflict = match matches.subcommand_name() {
        Some("demo") if is_given("data") => {
            Some("the demo runs in a temporary folder, and takes no --data")
        }
        Some(_) if is_given("persist") => Some("--persist is for serving a data folder"),
        _ => None,
    };
    if let Some(message) = conflict {
        Arguments::command().error(ErrorKind::ArgumentConflict, message).exit();
    }
    Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

impl Arguments {
    fn workers(&self) -> usize {
        self.workers.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZeroUsize::get))
    }

    fn limit_memory(&self, data: &Path) -> Result<()> {
        self.memory_limit
            .or_else(memory::default_limit)
            .map_or(Ok(()), |bytes| memory::limit(bytes, data))
    }
}

fn run(arguments: Arguments) -> Result<()> {
    let (data, workers) = (&arguments.data, Workers::new(arguments.workers()));
    let limited = || arguments.limit_memory(data);
    let report = |damage: Vec<String>| {
        damage.iter().for_each(|line| println!("{line}"));
        let error =
            Error::new(SqlState::DATA_CORRUPTED, format!("\"{}\" has damage", data.display()));
        if damage.is_empty() { Ok("has no damage".to_owned()) } else { Err(error) }
    };
    let outcome = match &arguments.command {
        None | Some(Command::Demo) => return serve(&arguments),
        Some(Command::Check) => report(limited().and_then(|()| upkeep::check(data))?)
            .map_err(|error| error.with_hint("Run freshet repair."))?,
        Some(Command::Repair) => report(limited().and_then(|()| upkeep::repair(data, workers))?)
            .map_err(|error| {
                error.with_hint("It cannot be rebuilt. Restore a backup, or drop what needs it.")
            })?,
        Some(Command::Backup(Place { url })) => {
            format!(
                "is backed up to commit {}",
                limited().and_then(|()| upkeep::back_up(data, freshet_connectors::place(url)?))?
            )
        }
        Some(Command::Restore(Place { url })) => {
            format!(
                "is restored to commit {}",
                limited().and_then(|()| upkeep::restore(
                    data,
                    freshet_connectors::place(url)?,
                    workers
                ))?
            )
        }
    };
    println!("\"{}\" {outcome}", data.display());
    Ok(())
}

fn serve(arguments: &Arguments) -> Result<()> {
    // The port comes first, so that a start that cannot succeed creates no folder.
    let listener = listen::bind(&arguments.listen)?;
    let demo_folder = arguments.command.as_ref().map(|_| tempfile::tempdir()).transpose()?;
    let data = demo_folder.as_ref().map_or(arguments.data.clone(), |folder| folder.path().into());
    let certificate = arguments.tls_cert.as_ref().zip(arguments.tls_key.as_ref());
    let tls = certificate.map(|(chain, key)| Tls::load(chain, key)).transpose()?;
    let url = arguments.persist.clone().filter(|_| demo_folder.is_none());
    let persistence = url.map(|url| Persistence { url, is_synchronous: arguments.persist_sync });
    let password = std::env::var_os("FRESHET_PASSWORD")
        .map(|password| password.to_string_lossy().into_owned());
    let is_exposed = !listener.local_addr()?.ip().is_loopback();
    let unprotected = || {
        let message = format!(
            "cannot listen on {}: without a password, only loopback addresses are allowed",
            arguments.listen
        );
        Err(Error::new(SqlState::INVALID_PASSWORD, message).with_hint("Set FRESHET_PASSWORD."))
    };
    if is_exposed && password.is_none() && !data.exists() && persistence.is_none() {
        return unprotected();
    }
    arguments.limit_memory(&data)?;
    let config = Config { data: data.clone(), workers: arguments.workers() };
    let database = Database::open_persisted(config, Options::default(), persistence)?;
    password.map_or(Ok(()), |password| database.set_password(&password))?;
    if is_exposed && !database.has_password() {
        return unprotected();
    }
    let shop = demo_folder.as_ref().map(|_| Shop::open(&database)).transpose()?;
    let server = Server::start_with(database.clone(), listener, tls)?;

    let mut greeting = format!(
        "Freshet {} is serving {}. Connect with:\n\n    psql {}\n\n",
        env!("CARGO_PKG_VERSION"),
        data.display(),
        server.url()
    );
    greeting.extend(shop.as_ref().map(|_| demo::GUIDE));
    // A closed standard output is no reason not to serve.
    wait_for_signal(|| drop(io::stdout().write_all(greeting.as_bytes())))?;

    drop((shop, server));
    database.shutdown()
}

/// Calls `on_ready` once SIGTERM and Ctrl-C are being caught, and returns at the first of them.
fn wait_for_signal(on_ready: impl FnOnce()) -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        on_ready();
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    })
}
