//! The server that a group of sources follows, and their replication slot, which has the group's name.

use freshet_types::Result;

use super::client::{Client, garbled};
use super::pgoutput::{Lsn, parse_lsn};
use crate::unfit;

pub struct Server {
    pub version: u32,
    pub system: String,
    pub timeline: String,
    /// The OID of the database.
    pub database: String,
    /// Where its log ends.
    pub flushed: Lsn,
    /// When it started, in microseconds.
    pub started: i64,
    /// Whether `max_slot_wal_keep_size` limits the log that a slot holds back.
    pub bounds_slots: bool,
}

/// Fails unless the server and the role can replicate.
pub fn identify(client: &mut Client) -> Result<Server> {
    let [system, timeline, flushed, _] = client.row("IDENTIFY_SYSTEM")?.ok_or_else(garbled)?;
    let query =
        "SELECT current_setting('wal_level'), current_setting('max_slot_wal_keep_size'), oid,
            (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8
        FROM pg_database WHERE datname = current_database()";
    let [level, bound, database, started] = client.row(query)?.ok_or_else(garbled)?;
    if level != "logical" {
        return Err(unfit(format!("PostgreSQL's wal_level is {level}"))
            .with_hint("Set wal_level = logical there, and restart it."));
    }
    Ok(Server {
        version: client.version,
        system,
        timeline,
        database,
        flushed: parse_lsn(&flushed).ok_or_else(garbled)?,
        started: started.parse().map_err(|_| garbled())?,
        bounds_slots: bound != "-1",
    })
}

/// The name of the temporary slot that gives a group a snapshot.
pub fn for_copying(group: &str) -> String {
    format!("{group}_copy")
}

/// The position from which the slot can send, if it exists and has not lost its log.
pub fn confirmed(client: &mut Client, name: &str) -> Result<Option<Lsn>> {
    let slot = client.row(&format!(
        "SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = '{name}' AND wal_status <> 'lost'"
    ))?;
    Ok(slot.and_then(|[lsn]| parse_lsn(&lsn)))
}

/// Ends a connection that still has the slot: after a cut, the server may not know that it is dead.
pub fn evict(client: &mut Client, name: &str) -> Result<()> {
    let holder =
        format!("FROM pg_replication_slots WHERE slot_name = '{name}' AND active_pid IS NOT NULL");
    for _ in 0..100 {
        if client.query(&format!("SELECT pg_terminate_backend(active_pid) {holder}"))?.is_empty() {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Ok(())
}

pub fn remove(client: &mut Client, name: &str) -> Result<()> {
    evict(client, name)?;
    client.query(&format!("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '{name}'")).map(drop)
}
