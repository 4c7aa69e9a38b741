//! The command line: its flags and its subcommands.

mod cluster;
mod listen;
mod logs;
mod serve;
mod size;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use freshet_database::monitor::transfer;
use freshet_database::{memory, upkeep};
use freshet_types::{Error, Result, SqlState};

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

    /// Acknowledge a commit only once it has been copied. With =false, the copy may lag
    #[arg(long, value_name = "BOOL", env = "FRESHET_PERSIST_SYNC", requires = "persist")]
    #[arg(action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(default_value_t = true, hide_possible_values = true)]
    persist_sync: bool,

    /// The certificate chain for TLS, in a PEM file [default: a self-signed one, beyond loopback]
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

    /// Let clients beyond loopback connect without TLS. For use behind a proxy that provides it
    #[arg(long, global = true, env = "FRESHET_PLAIN_TEXT")]
    plain_text: bool,

    /// Where to serve the console, metrics and health checks, or "off" [default: 127.0.0.1:6544]
    #[arg(long, global = true, value_name = "HOST:PORT", env = "FRESHET_HTTP")]
    http: Option<String>,

    /// Names by which browsers and Prometheus reach it, besides localhost and addresses
    #[arg(long, global = true, value_name = "NAME,...", env = "FRESHET_HTTP_HOST")]
    #[arg(value_delimiter = ',')]
    http_host: Vec<String>,

    /// How the log on standard error is written
    #[arg(long, global = true, value_name = "FORMAT")]
    #[arg(env = "FRESHET_LOG_FORMAT", default_value = "text")]
    log_format: logs::Format,

    /// Log the statements and views that take this long; 0 logs none
    #[arg(
        long,
        global = true,
        value_name = "TIME",
        env = "FRESHET_LOG_SLOW",
        default_value = "1s"
    )]
    #[arg(value_parser = |text: &str| freshet_session::duration(text).ok_or("it must be a time, such as 250ms or 5s"))]
    log_slow: Duration,

    #[command(flatten)]
    cluster: cluster::ClusterFlags,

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
    Repair {
        /// Also give up what cannot be rebuilt: the commits after damage to the log, and a lost key
        #[arg(long)]
        accept_data_loss: bool,
    },
    /// Copy the data folder, which may be in use. An earlier backup there is brought up to date
    Backup(Place),
    /// Fill an empty data folder from a backup, or from the copy that a server keeps
    Restore(Place),
    /// Print the key to the secrets, which FRESHET_SECRET_KEY must supply to a restored backup
    SecretKey,
    /// Print a script that completes these commands and flags in a shell
    Completions { shell: clap_complete::Shell },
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
    logs::start(arguments.log_format);
    memory::huge_pages::take_only_on_request();
    allow_many_files();
    match run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("freshet: {}", with_hint(&error));
            ExitCode::FAILURE
        }
    }
}

/// Each segment that is being read stays open, beside each connection.
fn allow_many_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls only use the structure that they are given.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}

fn with_hint(error: &Error) -> String {
    let hint = error.hint().map(|hint| format!(". {hint}")).unwrap_or_default();
    format!("{}{hint}", error.message())
}

fn parse_arguments() -> Arguments {
    let matches = Arguments::command().get_matches();
    let is_given = |name| matches.value_source(name) == Some(ValueSource::CommandLine);
    let conflict = match matches.subcommand_name() {
        Some("demo") if is_given("data") => {
            Some("the demo runs in a temporary folder, and takes no --data")
        }
        Some(_) if is_given("persist") => Some("--persist is for serving a data folder"),
        Some(_) if is_given("cluster") => Some("--cluster is for serving a data folder"),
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
    let (data, workers) =
        (&arguments.data, freshet_database::recovery::workers(arguments.workers()));
    let limited = || arguments.limit_memory(data);
    let report = |damage: Vec<Error>| {
        damage.iter().for_each(|error| println!("{}", with_hint(error)));
        let error =
            Error::new(SqlState::DATA_CORRUPTED, format!("\"{}\" has damage", data.display()));
        if damage.is_empty() { Ok("has no damage".to_owned()) } else { Err(error) }
    };
    let outcome = match &arguments.command {
        None | Some(Command::Demo) => return serve::serve(&arguments),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "freshet", &mut script);
            return Ok(io::stdout().write_all(&script)?);
        }
        Some(Command::SecretKey) => {
            return Ok(writeln!(io::stdout(), "{}", upkeep::secret_key(data)?)?);
        }
        Some(Command::Check) => report(limited().and_then(|()| upkeep::check(data))?)?,
        Some(Command::Repair { accept_data_loss }) => {
            report(limited().and_then(|()| upkeep::repair(data, workers, *accept_data_loss))?)?
        }
        Some(Command::Backup(Place { url })) => {
            format!(
                "is backed up to commit {}",
                limited().and_then(|()| upkeep::back_up(data, transfer::backing_up(url)?))?
            )
        }
        Some(Command::Restore(Place { url })) => {
            format!(
                "is restored to commit {}",
                limited().and_then(|()| upkeep::restore(
                    data,
                    transfer::restoring(url)?,
                    workers
                ))?
            )
        }
    };
    println!("\"{}\" {outcome}", data.display());
    Ok(())
}
