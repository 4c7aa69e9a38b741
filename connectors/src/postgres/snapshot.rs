//! A transaction upstream that sees exactly what commits before a known position in the stream.
//!
//! PostgreSQL makes one only when all transactions that are open have ended. That also keeps one
//! that wrote a table before it was published from missing both the snapshot and the stream. The
//! wait can be long, so it has a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use freshet_types::{Error, Result, SqlState};

use super::client::{Client, Visit, garbled};
use super::pgoutput::{Lsn, parse_lsn};
use super::slot;
use super::transport::Address;
use crate::restart;

pub struct Snapshot {
    pub client: Client,
    pub lsn: Lsn,
}

/// Dropping it gives up the wait.
pub struct Request {
    thread: Option<JoinHandle<Result<Snapshot>>>,
    is_dropped: Arc<AtomicBool>,
}

impl Request {
    /// The snapshot keeps `tables` from being altered. With `is_lasting`, the group's slot is made
    /// anew at its position.
    pub fn new(
        address: &Address,
        group: &str,
        is_lasting: bool,
        tables: Vec<String>,
    ) -> Result<Self> {
        let name = if is_lasting { group.to_owned() } else { slot::for_copying(group) };
        let (address, is_dropped) = (address.clone(), Arc::new(AtomicBool::new(false)));
        let flag = is_dropped.clone();
        let work = move || {
            let waiting: Visit =
                &mut |_| if flag.load(Ordering::Relaxed) { Err(restart()) } else { Ok(()) };
            let mut client = Client::connect(&address, true)?;
            loop {
                let lsn = begin(&mut client, &name, is_lasting, waiting)?;
                match lock(&mut client, &tables) {
                    Ok(()) => return Ok(Snapshot { client, lsn }),
                    Err(error) if error.code() == SqlState::LOCK_NOT_AVAILABLE => {
                        client.recover()?
                    }
                    Err(error) if error.code() == SqlState::UNDEFINED_TABLE => {
                        return Err(restart());
                    }
                    Err(error) => return Err(error),
                }
            }
        };
        let thread = std::thread::Builder::new().name("snapshot".to_owned()).spawn(work);
        Ok(Self { thread: Some(thread.map_err(Error::internal)?), is_dropped })
    }

    pub fn is_ready(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub fn take(mut self) -> Result<Snapshot> {
        let thread = self.thread.take().expect("only this and dropping take it");
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Request {
    /// The thread must not go on to make a slot while its successor does.
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}

fn begin(client: &mut Client, name: &str, is_lasting: bool, waiting: Visit) -> Result<Lsn> {
    waiting(None)?;
    slot::remove(client, name)?;
    client.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
    let (life, mut start) = (if is_lasting { "" } else { "TEMPORARY" }, None);
    let create = format!("CREATE_REPLICATION_SLOT {name} {life} LOGICAL pgoutput USE_SNAPSHOT");
    client.run(&create, &mut |row| {
        start = start.or(row.and_then(|row| parse_lsn((*row.get(1)?)?)));
        waiting(None)
    })?;
    if !is_lasting {
        client.query(&format!("DROP_REPLICATION_SLOT {name}"))?;
    }
    start.ok_or_else(garbled)
}

/// It gives up before PostgreSQL would look for a deadlock, and end the application's transaction.
fn lock(client: &mut Client, tables: &[String]) -> Result<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let tables = tables.join(", ONLY ");
    let lock = format!("SET LOCAL lock_timeout = '200ms'; LOCK ONLY {tables} IN ACCESS SHARE MODE");
    client.query(&lock).map(drop)
}
