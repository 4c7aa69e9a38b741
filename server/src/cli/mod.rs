//! The command line: its flags, and serving until a signal asks for a checkpoint and an exit.

mod listen;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use freshet_types::{Error, Result, SqlState};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::demo::{self, Shop};
use crate::{Config, Database, Server, Tls};

const MAX_WORKERS: u64 = 256;

/// A database that speaks the PostgreSQL protocol and keeps materialized views current.
#[derive(Parser)]
#[command(name = "freshet", version)]
struct Arguments {
    /// The folder that holds the database; created if missing
    #[arg(long, value_name = "DIR", env = "FRESHET_DATA", default_value = "./freshet-data")]
    data: PathBuf,

    /// Where to listen; port 0 picks a free one. Beyond loopback, set FRESHET_PASSWORD
    #[arg(long, global = true, value_name = "HOST:PORT")]
    #[arg(env = "FRESHET_LISTEN", default_value = "127.0.0.1:6543")]
    listen: String,

    /// Threads for large commits and backfills [default: one per core]
    #[arg(long, global = true, value_name = "N", env = "FRESHET_WORKERS")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_WORKERS))]
    workers: Option<usize>,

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
}

/// Runs `freshet` with the process's arguments.
pub fn main() -> ExitCode {
    let arguments = parse_arguments();
    // What goes wrong in a library is logged by its caller, without secrets.
    let own = Targets::new().with_target("freshet", tracing::Level::INFO);
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).finish().with(own).init();
    match serve(arguments) {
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
    let has_folder = matches.value_source("data") == Some(ValueSource::CommandLine);
    if has_folder && matches.subcommand().is_some() {
        let message = "the demo runs in a temporary folder, and takes no --data";
        Arguments::command().error(ErrorKind::ArgumentConflict, message).exit();
    }
    Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn serve(arguments: Arguments) -> Result<()> {
    // The port comes first, so that a start that cannot succeed creates no folder.
    let listener = listen::bind(&arguments.listen)?;
    let demo_folder = match arguments.command {
        Some(Command::Demo) => Some(tempfile::tempdir()?),
        None => None,
    };
    let data = demo_folder.as_ref().map_or(arguments.data, |folder| folder.path().into());
    let tls = arguments
        .tls_cert
        .zip(arguments.tls_key)
        .map(|(chain, key)| Tls::load(&chain, &key))
        .transpose()?;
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
    if is_exposed && password.is_none() && !data.exists() {
        return unprotected();
    }
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let workers = arguments.workers.unwrap_or(cores);
    let database = Database::open(Config { data: data.clone(), workers })?;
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
