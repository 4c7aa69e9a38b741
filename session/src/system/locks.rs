//! `pg_locks` and `pg_blocking_pids`.
//!
//! As in PostgreSQL, rows are not listed one by one. A transaction that has locked any holds a lock
//! on its own id, and whoever waits for one of those rows waits for that. The id is its session's pid.

use freshet_database::locks::{Listed, Mode, Owner, Resource, Target};
use freshet_sql::catalog::{Object, Oid};
use freshet_types::{Value, datetime};

use super::objects::DATABASE;
use super::{Introspection, Row, row};

/// The oids of the catalogs that list what is not a relation.
const PG_TYPE: Oid = 1247;
const PG_AUTHID: Oid = 1260;
const PG_NAMESPACE: Oid = 2615;

/// The columns that say what is locked, and that are NULL unless they apply.
const PLACES: [&str; 9] = [
    "database",
    "relation",
    "page",
    "tuple",
    "virtualxid",
    "transactionid",
    "classid",
    "objid",
    "objsubid",
];

impl Introspection {
    /// A source, which has no session, is given as 0.
    pub(super) fn blocking_pids(&self, blocked: i64) -> Vec<u32> {
        let blockers = self.database.locks.blockers(blocked.cast_unsigned());
        blockers.into_iter().map(|owner| pid(owner).unwrap_or(0)).collect()
    }
}

pub fn locks(view: &Introspection) -> Vec<Row> {
    let mut rows = Vec::new();
    for session in view.session.peers.listed() {
        if session.activity.doing().transaction_start.is_some() {
            let owner = session.id.into();
            let own =
                row![locktype: "virtualxid", virtualxid: virtual_id(owner), mode: "ExclusiveLock"];
            rows.push(completed(own, owner, None));
        }
    }
    for Listed { owner, target, awaited_since } in view.database.locks.list() {
        let lock = match target {
            Target::Whole(Resource::Object(oid), mode) => object(view, oid, mode),
            Target::Whole(Resource::Advisory(key, second), mode) => advisory(key, second, mode),
            Target::KeysOf(holder) => row![
                locktype: "transactionid", transactionid: holder.to_string(),
                mode: if holder == owner { "ExclusiveLock" } else { "ShareLock" },
            ],
        };
        let since = awaited_since.map(|since| datetime::now() - since.elapsed().as_micros() as i64);
        rows.push(completed(lock, owner, since));
    }
    rows
}

fn object(view: &Introspection, oid: Oid, mode: Mode) -> Row {
    let mode = match mode {
        Mode::Reference => "AccessShareLock",
        Mode::Write => "RowExclusiveLock",
        Mode::Share => "ShareLock",
        Mode::SoleWriter => "ShareRowExclusiveLock",
        Mode::Exclusive => "AccessExclusiveLock",
    };
    let class = match view.catalog().object(oid) {
        Some(Object::Schema(_)) => PG_NAMESPACE,
        Some(Object::Role(_)) => PG_AUTHID,
        Some(Object::Enum { .. }) => PG_TYPE,
        _ => return row![locktype: "relation", database: DATABASE, relation: oid, mode: mode],
    };
    row![locktype: "object", database: DATABASE, classid: class, objid: oid, objsubid: 0, mode: mode]
}

/// A key of one `bigint` is shown as its two halves.
fn advisory(key: i64, second: Option<i64>, mode: Mode) -> Row {
    let (high, low, form) = second.map_or((key >> 32, key, 1), |second| (key, second, 2));
    row![
        locktype: "advisory", database: DATABASE, classid: high as u32, objid: low as u32,
        objsubid: form, mode: if mode == Mode::Exclusive { "ExclusiveLock" } else { "ShareLock" },
    ]
}

fn completed(mut lock: Row, owner: Owner, awaited_since: Option<i64>) -> Row {
    for place in PLACES {
        if lock.iter().all(|(name, _)| *name != place) {
            lock.push((place, Value::Null));
        }
    }
    lock.extend(row![
        virtualtransaction: virtual_id(owner), pid: pid(owner), granted: awaited_since.is_none(),
        waitstart: awaited_since,
    ]);
    lock
}

fn pid(owner: Owner) -> Option<u32> {
    u32::try_from(owner).ok()
}

fn virtual_id(owner: Owner) -> String {
    format!("{owner}/1")
}
