//! The PostgreSQL wire protocol, version 3.0.
//!
//! tokio accepts connections. Each then has a thread of its own, which reads a message, runs it
//! in its [`Session`](crate::Session) and answers, so a statement is never handed between threads.
//! The messages that come with every statement are read and written in place. pgwire encodes and
//! decodes the others.

mod clients;
mod connection;
mod copy;
mod extended;
mod messages;
mod progress;
mod rows;
mod socket;
mod startup;
mod transport;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use freshet_database::memory::huge_pages;
use freshet_types::Result;
use socket2::{SockRef, TcpKeepalive};
use tokio::runtime::{Builder, Runtime};

use crate::access::is_loopback;
use crate::{Access, DATABASE_NAME, Database, STACK_BYTES, Tls};
use clients::Clients;

/// Sessions beyond this many are refused with SQLSTATE 53300.
pub const MAX_CONNECTIONS: usize = 500;
/// The size of the largest message that a client may send.
pub const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// A client whose machine has vanished loses its session, and so its locks, after two minutes.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(60))
    .with_interval(Duration::from_secs(10))
    .with_retries(6);

/// Serves a database until it is stopped or dropped.
pub struct Server {
    address: SocketAddr,
    /// The temporary one, if clients needed it when the server started.
    password: Option<String>,
    acceptor: Option<Runtime>,
    clients: Arc<Clients>,
}

impl Server {
    /// Until the first superuser has a password, only this process's operating-system user and root
    /// may connect. Beyond loopback clients need TLS, which is offered with a self-signed certificate.
    pub fn start(database: Database, listener: TcpListener) -> Result<Self> {
        let tls = if is_loopback(listener.local_addr()?) { None } else { Some(Tls::temporary()?) };
        Self::start_with(database, listener, Access::new(tls, false)?)
    }

    /// As [`Server::start`], with a certificate of the caller's or with plain text allowed.
    pub fn start_with(database: Database, listener: TcpListener, access: Access) -> Result<Self> {
        let address = listener.local_addr()?;
        let password = access.temporary_password().filter(|_| !database.has_password());
        let password = password.map(str::to_owned);
        let acceptor = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("accept")
            .enable_all()
            .build()?;
        listener.set_nonblocking(true)?;
        let listener = acceptor.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let clients = Arc::new(Clients::new(access));
        acceptor.spawn(watch_logins(Arc::clone(&clients)));
        acceptor.spawn(accept_all(listener, database, Arc::clone(&clients)));
        Ok(Self { address, password, acceptor: Some(acceptor), clients })
    }

    /// The connection string for this server, with its [temporary password](Access::temporary_password)
    /// if it needs one.
    pub fn url(&self) -> String {
        let password = self.password.as_ref().map(|it| format!(":{it}")).unwrap_or_default();
        format!("postgresql://{DATABASE_NAME}{password}@{}/{DATABASE_NAME}", self.address)
    }
}

/// Stops accepting, ends running statements and tells every client why it is disconnected.
impl Drop for Server {
    fn drop(&mut self) {
        drop(self.acceptor.take());
        self.clients.disconnect_all();
    }
}

async fn watch_logins(clients: Arc<Clients>) {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        clients.expel_dawdlers();
    }
}

async fn accept_all(listener: tokio::net::TcpListener, database: Database, clients: Arc<Clients>) {
    loop {
        if let Err(error) = accept(&listener, &database, &clients).await {
            // The usual cause is a lack of file descriptors or threads, which takes time to pass.
            tracing::warn!("could not accept a connection: {error}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn accept(
    listener: &tokio::net::TcpListener,
    database: &Database,
    clients: &Arc<Clients>,
) -> io::Result<()> {
    let stream = listener.accept().await?.0.into_std()?;
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
    let Some(client) = clients.add(stream) else { return Ok(()) };
    // The new thread's pages are not to land among huge ones.
    huge_pages::withdraw();
    let database = database.clone();
    let thread = thread::Builder::new().name("connection".into()).stack_size(STACK_BYTES);
    thread.spawn(move || connection::serve(&client, &database))?;
    Ok(())
}
