//! Serving, until a signal asks for a checkpoint and an exit.

use std::env::{self, VarError};
use std::io::{self, Write};
use std::net::{IpAddr, TcpListener};
use std::path::Path;

use freshet_database::database::{Membership, Persistence};
use freshet_database::memory;
use freshet_types::{Error, Result, SqlState};
use tokio::signal::unix::{SignalKind, signal};

use super::{Arguments, listen};
use crate::access::is_loopback;
use crate::demo::{self, Shop};
use crate::http::{Http, host_name};
use crate::{Access, Config, DATABASE_NAME, Database, Server, Tls};

const DEFAULT_HTTP: &str = "127.0.0.1:6544";

impl Arguments {
    /// With what the greeting says of it. Only an address that was asked for has to be free.
    fn bind_http(&self) -> Result<(Option<TcpListener>, String)> {
        let listener = match self.http.as_deref() {
            Some("off") => return Ok((None, String::new())),
            Some(address) => listen::bind(address, "--http")?,
            None => match listen::bind(DEFAULT_HTTP, "--http") {
                Ok(listener) => listener,
                Err(error) => {
                    let (cause, hint) = (error.message(), error.hint().unwrap_or_default());
                    return Ok((None, format!("There is no console: {cause}. {hint}\n\n")));
                }
            },
        };
        let address = listener.local_addr()?;
        let has_tls = self.tls_cert.is_some() || !(is_loopback(address) || self.plain_text);
        let scheme = if has_tls { "https" } else { "http" };
        Ok((Some(listener), format!("The console is at {scheme}://{address}\n\n")))
    }

    /// The data folder's own certificate, for the names and addresses in the flags.
    fn self_signed(&self, data: &Path) -> Result<Tls> {
        let addresses = self.http.iter().filter(|address| *address != "off").chain([&self.listen]);
        let mut names: Vec<_> = addresses.chain(&self.http_host).map(|it| host_name(it)).collect();
        names.retain(|name| !name.parse().is_ok_and(|address: IpAddr| address.is_unspecified()));
        Tls::kept(data, &names)
    }
}

fn password() -> Result<Option<String>> {
    match env::var("FRESHET_PASSWORD") {
        Err(VarError::NotUnicode(_)) => {
            Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, "FRESHET_PASSWORD is not UTF-8"))
        }
        password => Ok(password.ok()),
    }
}

pub(super) fn serve(arguments: &Arguments) -> Result<()> {
    let certificate = arguments.tls_cert.as_ref().zip(arguments.tls_key.as_ref());
    let mut tls = certificate.map(|(chain, key)| Tls::load(chain, key)).transpose()?;
    let is_demo = arguments.command.is_some();
    let url = arguments.persist.clone().filter(|_| !is_demo);
    // The ports come first, so that a start that cannot succeed creates no folder.
    let membership =
        if is_demo { None } else { arguments.cluster.membership(tls.clone(), url.clone())? };
    let membership = match membership {
        Some(membership) if membership.node > 0 => return serve_pieces(arguments, membership),
        leading => leading,
    };
    let listener = listen::bind(&arguments.listen, "--listen")?;
    let (http_listener, console) = arguments.bind_http()?;
    let demo_folder = is_demo.then(tempfile::tempdir).transpose()?;
    let data = demo_folder.as_ref().map_or(arguments.data.clone(), |folder| folder.path().into());
    let persistence = url.map(|url| Persistence { url, is_synchronous: arguments.persist_sync });
    let password = password()?;
    let addresses = [&listener].into_iter().chain(&http_listener).map(TcpListener::local_addr);
    let exposed = addresses.flatten().find(|address| !is_loopback(*address));
    let unprotected = |address| {
        let message = format!(
            "cannot listen on {address}: without a password, only loopback addresses are allowed"
        );
        Err(Error::new(SqlState::INVALID_PASSWORD, message).with_hint("Set FRESHET_PASSWORD."))
    };
    if let Some(address) = exposed
        && password.is_none()
        && !data.exists()
        && persistence.is_none()
    {
        return unprotected(address);
    }
    let mut notes = String::new();
    if exposed.is_some() && tls.is_none() && !arguments.plain_text {
        tls = Some(arguments.self_signed(&data)?);
        let path = data.join(Tls::CERTIFICATE_FILE);
        notes += &format!(
            "Clients beyond loopback need TLS. The self-signed certificate is {}\n\n",
            path.display()
        );
    }
    let access = Access::new(tls, arguments.plain_text)?;
    // Before the database, so that a long recovery is seen to be alive and not yet ready.
    let hosts = arguments.http_host.iter().chain(&arguments.http).cloned().collect();
    let http = http_listener.map(|it| Http::start(it, access.clone(), hosts)).transpose()?;
    arguments.limit_memory(&data)?;
    let config = Config { data: data.clone(), workers: arguments.workers() };
    let database =
        Database::open_persisted(config, memory::storage_options(), persistence, membership)?;
    password.map_or(Ok(()), |password| database.set_password(&password))?;
    if let Some(address) = exposed.filter(|_| !database.has_password()) {
        return unprotected(address);
    }
    if !arguments.log_slow.is_zero() {
        database.log_slow(arguments.log_slow)?;
    }
    let shop = demo_folder.as_ref().map(|_| Shop::open(&database)).transpose()?;
    if let Some(password) = access.temporary_password().filter(|_| !database.has_password()) {
        notes += &format!(
            "This system cannot say which user a connection comes from. Until FRESHET_PASSWORD is \
             set,\neach start makes a password, and this one's is: {password}\n\n"
        );
    }
    // The command has no password in it, since other users can read a process's arguments.
    let url = format!("postgresql://{DATABASE_NAME}@{}/{DATABASE_NAME}", listener.local_addr()?);
    let server = Server::start_with(database.clone(), listener, access)?;
    http.iter().for_each(|http| http.open(database.clone()));

    let mut greeting = format!(
        "Freshet {} is serving {}. Connect with:\n\n    psql {url}\n\n{console}{notes}",
        env!("CARGO_PKG_VERSION"),
        data.display(),
    );
    greeting.extend(shop.as_ref().map(|_| demo::GUIDE));
    // A closed standard output is no reason not to serve.
    wait_for_signal(|| drop(io::stdout().write_all(greeting.as_bytes())), database.fenced())?;

    http.iter().for_each(|http| http.close());
    drop((shop, server));
    database.shutdown()
}

/// All that such a node holds is durable at any moment, so it has nothing to do before it exits.
fn serve_pieces(arguments: &Arguments, membership: Membership) -> Result<()> {
    let (node, data) = (membership.node, &arguments.data);
    let greeting = format!(
        "Freshet {} is node {node}, with {}. Node 0 serves SQL.\n",
        env!("CARGO_PKG_VERSION"),
        data.display()
    );
    arguments.limit_memory(data)?;
    membership.serve(data, arguments.workers())?;
    Ok(wait_for_signal(
        || drop(io::stdout().write_all(greeting.as_bytes())),
        std::future::pending(),
    )?)
}

/// Calls `on_ready` once SIGTERM and Ctrl-C are being caught, and returns at the first of them, or
/// when `end` completes.
fn wait_for_signal(on_ready: impl FnOnce(), end: impl Future<Output = ()>) -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        on_ready();
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            () = end => Ok(()),
        }
    })
}
