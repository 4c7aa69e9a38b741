//! The HTTP server: the console, `/metrics`, `/healthz` and `/readyz`.
//!
//! One tokio thread serves all connections, and sessions run on its pool for blocking work. The
//! console is a page that runs SQL through `/sql`, so it sees and may do just what its role may.

mod access;
mod connection;
mod message;
mod metrics;
mod sql;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

pub(crate) use access::host_name;
use hyper::StatusCode;
use message::{Refusal, Request, Response, TEXT, whole};
use parking_lot::RwLock;
use tokio::runtime::Builder;
use tokio::sync::Semaphore;

use crate::{Access, Database, STACK_BYTES};

/// How many connections may run SQL. The rest are room for probes, and to explain a refusal.
const MAX_SESSIONS: usize = 64;

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The path, the type and the contents of each of the console's files.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("console/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("console/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("console/style.css")),
    ("/activity.js", SCRIPT, include_str!("console/activity.js")),
    ("/changes.js", SCRIPT, include_str!("console/changes.js")),
    ("/chart.js", SCRIPT, include_str!("console/chart.js")),
    ("/dom.js", SCRIPT, include_str!("console/dom.js")),
    ("/editor.js", SCRIPT, include_str!("console/editor.js")),
    ("/graph.js", SCRIPT, include_str!("console/graph.js")),
    ("/live.js", SCRIPT, include_str!("console/live.js")),
    ("/main.js", SCRIPT, include_str!("console/main.js")),
    ("/overview.js", SCRIPT, include_str!("console/overview.js")),
    ("/relation.js", SCRIPT, include_str!("console/relation.js")),
    ("/sql.js", SCRIPT, include_str!("console/sql.js")),
    ("/status.js", SCRIPT, include_str!("console/status.js")),
];

/// It answers from before the database is open until the process ends.
pub(crate) struct Http {
    access: Access,
    /// The names that it may be called by, besides `localhost` and addresses.
    hosts: Vec<String>,
    /// Or why there is none.
    database: RwLock<Result<Database, &'static str>>,
    sessions: Arc<Semaphore>,
}

impl Http {
    pub fn start(
        listener: TcpListener,
        access: Access,
        hosts: Vec<String>,
    ) -> io::Result<Arc<Self>> {
        let (database, sessions) = (RwLock::new(Err("starting")), Semaphore::new(MAX_SESSIONS));
        let http = Arc::new(Self { access, hosts, database, sessions: Arc::new(sessions) });
        let runtime = Builder::new_current_thread()
            .thread_name("http session")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let serving = connection::accept_all(listener, http.clone());
        thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(serving))?;
        Ok(http)
    }

    pub fn open(&self, database: Database) {
        *self.database.write() = Ok(database);
    }

    pub fn close(&self) {
        *self.database.write() = Err("stopping");
    }

    fn answer(&self, request: &Request) -> Result<Response, Refusal> {
        let path = request.head.uri.path();
        let allowed = if path == "/sql" { "POST" } else { "GET, HEAD" };
        if allowed.split(", ").all(|method| method != request.head.method) {
            return Err(Refusal::Method(allowed));
        }
        let unavailable = |why: &str| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why);
        let database = || self.database.read().clone().map_err(unavailable);
        // Probes call the server by any name, even in plain text, and learn nothing of its data.
        if !matches!(path, "/healthz" | "/readyz") {
            access::check_transport(request, &self.access)?;
            access::check_site(request, &self.hosts)?;
        }
        match path {
            "/healthz" => Ok(whole(TEXT, "ok\n")),
            "/readyz" if database()?.shared.refuses_writes() => Err(unavailable("read-only")),
            "/readyz" => Ok(whole(TEXT, "ready\n")),
            "/metrics" | "/sql" => {
                let place = self.sessions.clone().try_acquire_owned().map_err(|_| {
                    unavailable(&format!("{MAX_SESSIONS} requests are running already"))
                })?;
                let mut session = access::log_in(request, &self.access, &database()?)?;
                match path {
                    "/sql" => sql::answer(request, session, place),
                    _ => Ok(whole(metrics::TYPE, metrics::all(&mut session)?)),
                }
            }
            _ => match FILES.iter().find(|(known, ..)| *known == path) {
                Some((_, kind, contents)) => Ok(whole(kind, *contents)),
                None => Err(Refusal::new(StatusCode::NOT_FOUND, "there is no such page")),
            },
        }
    }
}
