//! The publication of a group of sources, which has the group's name.
//!
//! It lists leaves, and never a partitioned table. That would publish each new partition at once,
//! and PostgreSQL would refuse the updates of one that has no replica identity.

use std::collections::{BTreeMap, BTreeSet};

use freshet_types::{Result, SqlState};

use super::client::{Client, garbled};
use super::shape::{Member, SENDS_GENERATED};
use crate::restart;

/// Creates the publication, or mends its options. Says whether it had all kinds of change already.
pub fn prepare(client: &mut Client, name: &str) -> Result<bool> {
    let mut options =
        "publish = 'insert, update, delete, truncate', publish_via_partition_root = false"
            .to_owned();
    if client.version >= SENDS_GENERATED {
        options += ", publish_generated_columns = stored";
    }
    let found = client.row(&format!(
        "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate,
            NOT pubviaroot AND coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's'
        FROM pg_publication p WHERE pubname = '{name}'"
    ))?;
    let Some([is_whole, is_by_leaf]) = found else {
        client.query(&format!("CREATE PUBLICATION {name} WITH ({options})"))?;
        return Ok(false);
    };
    if is_whole != "t" || is_by_leaf != "t" {
        client.query(&format!("ALTER PUBLICATION {name} SET ({options})"))?;
    }
    Ok(is_whole == "t")
}

/// What came of [`publish`], by the tables' OIDs.
#[derive(Default)]
pub struct Published {
    /// These were added before they had any row, so the stream has all of theirs.
    pub empty: BTreeSet<u32>,
    /// These could not be added or taken out, since somebody has locked them.
    pub locked: BTreeSet<u32>,
}

/// Makes the publication have exactly these tables, each with all its rows and columns.
pub fn publish(client: &mut Client, name: &str, leaves: &[&Member]) -> Result<Published> {
    let mut listed = BTreeMap::new();
    for row in client.query(&format!(
        "SELECT prrelid, prrelid::regclass FROM pg_publication_rel
        WHERE prpubid = (SELECT oid FROM pg_publication WHERE pubname = '{name}')"
    ))? {
        let [oid, table] = <[String; 2]>::try_from(row).map_err(|_| garbled())?;
        listed.insert(oid.parse::<u32>().map_err(|_| garbled())?, table);
    }
    let leaves: BTreeMap<_, _> = leaves.iter().map(|leaf| (leaf.oid, leaf)).collect();
    let mut published = Published::default();
    for (oid, leaf) in &leaves {
        let is_listed = listed.remove(oid).is_some();
        if leaf.membership.is_some() {
            continue;
        }
        let mut change = format!("ALTER PUBLICATION {name} ADD TABLE ONLY {}", leaf.name);
        if is_listed {
            change = format!("ALTER PUBLICATION {name} DROP TABLE ONLY {}; {change}", leaf.name);
        }
        if attempt(client, &change)?.is_none() {
            published.locked.insert(*oid);
            continue;
        }
        let query = format!("SELECT WHERE pg_relation_size({oid}::oid) = 0");
        if !is_listed && attempt(client, &query)?.is_some_and(|rows| rows > 0) {
            published.empty.insert(*oid);
        }
    }
    // This comes last, so that there is no gap where leaves take the place of their root.
    for (oid, table) in listed {
        if attempt(client, &format!("ALTER PUBLICATION {name} DROP TABLE ONLY {table}"))?.is_none()
        {
            published.locked.insert(oid);
        }
    }
    Ok(published)
}

/// Gives the number of rows, or `None` if a lock is in the way. It waits long enough for autovacuum
/// to give way. The locks that it waits for keep no writer waiting.
fn attempt(client: &mut Client, sql: &str) -> Result<Option<usize>> {
    match client.query(&format!("SET LOCAL lock_timeout = '2s'; {sql}")) {
        Ok(rows) => Ok(Some(rows.len())),
        Err(error) if error.code() == SqlState::LOCK_NOT_AVAILABLE => {
            client.recover().and(Ok(None))
        }
        Err(error) if error.code() == SqlState::UNDEFINED_TABLE => Err(restart()),
        Err(error) => Err(error),
    }
}
