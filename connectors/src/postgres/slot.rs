//! What a group of sources keeps in PostgreSQL: one slot and one publication, both of its name.

use freshet_types::{Error, Result, SqlState};

use super::catalog::Upstream;
use super::client::{Client, Visit, garbled};
use super::pgoutput::{Lsn, parse_lsn};
use crate::unfit;

/// Fails unless the server and the role can replicate. Gives what tells the database from all others.
pub fn identify(client: &mut Client) -> Result<String> {
    let [system, _, _, _] = client.row("IDENTIFY_SYSTEM")?.ok_or_else(garbled)?;
    let query = "SELECT current_setting('wal_level'), oid FROM pg_database WHERE datname = current_database()";
    let [level, database] = client.row(query)?.ok_or_else(garbled)?;
    if level != "logical" {
        return Err(unfit(format!("PostgreSQL's wal_level is {level}"))
            .with_hint("Set wal_level = logical there, and restart it."));
    }
    Ok(format!("{system}/{database}"))
}

/// Publishing takes the owner of the table, and the right to create in the database.
pub fn check_rights(client: &mut Client, table: &Upstream) -> Result<()> {
    let query = format!(
        "SELECT pg_has_role(relowner, 'USAGE') AND has_database_privilege(current_database(), 'CREATE')
        FROM pg_class WHERE oid = {}",
        table.oid
    );
    if client.row(&query)?.is_some_and(|[may]| may == "t") {
        return Ok(());
    }
    let message = format!("the role must own {}, and have CREATE on its database", table.name);
    Err(Error::new(SqlState::INSUFFICIENT_PRIVILEGE, message))
}

/// Makes the publication have exactly these tables, and gives those that it had already.
pub fn publish(client: &mut Client, name: &str, tables: &[&Upstream]) -> Result<Vec<u32>> {
    if client.query(&format!("SELECT FROM pg_publication WHERE pubname = '{name}'"))?.is_empty() {
        client.query(&format!(
            "CREATE PUBLICATION {name} WITH (publish_via_partition_root = true)"
        ))?;
    }
    let had = client.query(&format!(
        "SELECT prrelid, prrelid::regclass FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
        WHERE pubname = '{name}'"
    ))?;
    let mut published = Vec::new();
    for row in had {
        let [oid, table] = &row[..] else { return Err(garbled()) };
        match tables.iter().find(|wanted| wanted.oid.to_string() == *oid) {
            Some(wanted) => published.push(wanted.oid),
            None => {
                _ = client.query(&format!("ALTER PUBLICATION {name} DROP TABLE ONLY {table}"))?
            }
        }
    }
    let mut added = published.clone();
    for table in tables {
        if !added.contains(&table.oid) {
            // A transaction that wrote the table before it was published could otherwise miss both
            // the snapshot and the stream. Making the snapshot waits for all that are open now.
            client.query(&format!("ALTER PUBLICATION {name} ADD TABLE {}", table.only()))?;
            added.push(table.oid);
        }
    }
    Ok(published)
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

/// Begins a transaction that sees exactly what commits before the position that is returned. With
/// `is_lasting`, the slot is made anew at that position. This waits for open transactions to end.
pub fn snapshot(client: &mut Client, name: &str, is_lasting: bool, waiting: Visit) -> Result<Lsn> {
    let (name, life) =
        if is_lasting { (name.to_owned(), "") } else { (format!("{name}_copy"), "TEMPORARY") };
    remove(client, &name)?;
    client.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
    let mut start = None;
    client.run(
        &format!("CREATE_REPLICATION_SLOT {name} {life} LOGICAL pgoutput USE_SNAPSHOT"),
        &mut |row| {
            start = start.or(row.and_then(|row| parse_lsn((*row.get(1)?)?)));
            waiting(None)
        },
    )?;
    if !is_lasting {
        client.query(&format!("DROP_REPLICATION_SLOT {name}"))?;
    }
    start.ok_or_else(garbled)
}
