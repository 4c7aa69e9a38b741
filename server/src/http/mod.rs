//! The HTTP server: the console, `/metrics`, `/healthz` and `/readyz`.
//!
//! A connection has a thread and carries one request. The console is a page that runs SQL through
//! `/sql`, so it sees and may do just what its role may.

mod access;
mod message;
mod metrics;
mod sql;

use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

pub(crate) use access::host_name;
use freshet_engine::catch_panic;
use message::{Exchange, Refusal, Request};
use parking_lot::RwLock;

use crate::{Access, Database, STACK_BYTES};

/// Beyond this many at once, connections are closed unanswered.
const MAX_CONNECTIONS: usize = 128;
/// Of those, how many may run SQL. The rest are room for probes, and to explain a refusal.
const MAX_SESSIONS: usize = 64;

const TEXT: &str = "text/plain; charset=utf-8";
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
    /// Each holder of a clone is one.
    connections: Arc<()>,
    sessions: Arc<()>,
}

impl Http {
    pub fn start(
        listener: TcpListener,
        access: Access,
        hosts: Vec<String>,
    ) -> io::Result<Arc<Self>> {
        let (connections, sessions) = Default::default();
        let database = RwLock::new(Err("starting"));
        let http = Arc::new(Self { access, hosts, database, connections, sessions });
        let own = http.clone();
        thread::Builder::new().name("accept http".into()).spawn(move || {
            for stream in listener.incoming() {
                if let Err(error) = stream.and_then(|stream| own.accept(stream)) {
                    tracing::warn!("could not accept an HTTP connection: {error}");
                    thread::sleep(Duration::from_millis(100));
                }
            }
        })?;
        Ok(http)
    }

    pub fn open(&self, database: Database) {
        *self.database.write() = Ok(database);
    }

    pub fn close(&self) {
        *self.database.write() = Err("stopping");
    }

    fn accept(self: &Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let Some(place) = take_place(&self.connections, MAX_CONNECTIONS) else { return Ok(()) };
        let http = self.clone();
        let serve = move || {
            let _place = place;
            // An error here means that the client has gone.
            catch_panic(|| Ok(http.serve(&stream)?)).ok();
        };
        thread::Builder::new().name("http".into()).stack_size(STACK_BYTES).spawn(serve).map(drop)
    }

    fn serve(&self, stream: &TcpStream) -> io::Result<()> {
        let mut exchange = Exchange::open(stream, self.access.tls.as_ref())?;
        match exchange.request().and_then(|request| self.answer(&request, &mut exchange)) {
            Ok(()) => {}
            Err(Refusal::Gone(error)) => return Err(error),
            Err(Refusal::Method(allowed)) => exchange.refuse_method(allowed)?,
            Err(Refusal::Status(status, why)) => exchange.respond(status, TEXT, &(why + "\n"))?,
        }
        exchange.close()
    }

    fn answer(&self, request: &Request, exchange: &mut Exchange) -> Result<(), Refusal> {
        let path = request.path.as_str();
        let allowed = if path == "/sql" { "POST" } else { "GET, HEAD" };
        if allowed.split(", ").all(|method| method != request.method) {
            return Err(Refusal::Method(allowed));
        }
        let database = || self.database.read().clone().map_err(|why| Refusal::new(503, why));
        // Probes call the server by any name, even in plain text, and learn nothing of its data.
        if !matches!(path, "/healthz" | "/readyz") {
            access::check_transport(request, exchange, &self.access)?;
            access::check_site(request, &self.hosts)?;
        }
        match path {
            "/healthz" => Ok(exchange.respond(200, TEXT, "ok\n")?),
            "/readyz" if database()?.shared.refuses_writes() => Err(Refusal::new(503, "read-only")),
            "/readyz" => Ok(exchange.respond(200, TEXT, "ready\n")?),
            "/metrics" | "/sql" => {
                let _place = take_place(&self.sessions, MAX_SESSIONS).ok_or_else(|| {
                    Refusal::new(503, format!("{MAX_SESSIONS} requests are running already"))
                })?;
                let mut session = access::log_in(request, exchange, &self.access, &database()?)?;
                match path {
                    "/sql" => sql::answer(request, exchange, session),
                    _ => Ok(exchange.respond(200, metrics::TYPE, &metrics::all(&mut session)?)?),
                }
            }
            _ => match FILES.iter().find(|(known, ..)| *known == path) {
                Some((_, kind, contents)) => Ok(exchange.respond(200, kind, contents)?),
                None => Err(Refusal::new(404, "there is no such page")),
            },
        }
    }
}

fn take_place(places: &Arc<()>, limit: usize) -> Option<Arc<()>> {
    Some(places.clone()).filter(|place| Arc::strong_count(place) <= limit + 1)
}
