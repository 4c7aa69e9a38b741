//! What a source remembers of the table that it copied, and whether it can go on from there. This
//! is a stored format.
//!
//! The stream says nothing of DDL, of changes to the publication, or of a server that has been put
//! back to an earlier state. The [`Fingerprint`] shows the first two, and the [`Witness`] the last.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::columns::Bindings;
use super::pgoutput::{Lsn, Transaction};
use super::shape::{Member, Shape};
use super::slot::Server;

#[derive(Serialize, Deserialize)]
pub struct Position {
    /// All that commits before this has been applied.
    pub lsn: Lsn,
    pub witness: Option<Witness>,
    /// Some row has been rejected for having the key of another.
    pub has_duplicates: bool,
    /// Stands in for a fingerprint until the first is taken.
    pub outline: Option<Outline>,
}

/// What last changed the source's rows. The server's history must still have it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Witness {
    Commit { lsn: Lsn, time: i64 },
    Copy { lsn: Lsn, server_started: i64 },
}

/// Where a table goes on in the stream.
#[derive(Clone, Copy)]
pub struct Cursor {
    /// It takes the transactions that commit at or after this.
    pub from: Lsn,
    /// The stream must show this one again first, or else the server has another history.
    pub awaited: Option<Transaction>,
}

impl Cursor {
    pub fn start(&self) -> Lsn {
        self.awaited.map_or(self.from, |awaited| awaited.lsn)
    }
}

impl Position {
    /// `None` if the table must be copied again. `confirmed` is where the slot stands.
    ///
    /// A slot that is behind has either lost its last moves in a crash, or been restored along with
    /// its server. Both histories agree up to the slot, and the known one has nothing for this table
    /// after the witness. So it is safe to go on from the later of the two.
    pub fn resume(&self, server: &Server, confirmed: Lsn) -> Option<Cursor> {
        // The server would start later than it is asked to, and say nothing.
        if confirmed > self.lsn || server.flushed < self.lsn {
            return None;
        }
        let (from, awaited) = match self.witness {
            Some(Witness::Commit { lsn, time }) if confirmed <= lsn => {
                (lsn + 1, Some(Transaction { lsn, time }))
            }
            Some(Witness::Copy { lsn, server_started }) if confirmed < lsn => {
                if server_started != server.started {
                    return None;
                }
                (lsn, None)
            }
            Some(_) => (confirmed, None),
            None => (self.lsn, None),
        };
        Some(Cursor { from, awaited })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Outline {
    oid: u32,
    /// Each column's name, type and modifier.
    pub layout: Vec<(String, u32, i32)>,
    key: Vec<String>,
}

impl Outline {
    /// Whether the table is as outlined, and is published whole under its own name.
    pub fn fits(&self, shape: &Shape) -> bool {
        let root = &shape.root;
        let layout = root.sent().map(|column| (column.name.clone(), column.ty, column.modifier));
        self.oid == root.oid
            && layout.eq(self.layout.iter().cloned())
            && self.key == shape.key()
            && root.membership.is_some()
            && !root.is_partition
            && !shape.has_heirs()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Fingerprint {
    system: String,
    timeline: String,
    publication: String,
    types: String,
    /// A hash of the table's OID, columns and key, and of which of them the source takes.
    structure: u64,
    leaves: BTreeMap<u32, LeafPrint>,
}

#[derive(Serialize, Deserialize)]
struct LeafPrint {
    membership: Option<u32>,
    structure: u64,
    file_node: Option<u32>,
    /// A hash of when each column was last altered.
    alterations: u64,
}

fn hash(value: &impl Serialize) -> u64 {
    xxh3_64(&serde_json::to_vec(value).expect("plain data"))
}

fn structure(member: &Member) -> u64 {
    let columns: Vec<_> = member.sent().map(|it| (it.number, it.ty, it.modifier)).collect();
    hash(&(columns, member.identity, &member.key))
}

impl Fingerprint {
    pub fn new(server: &Server, shape: &Shape, bindings: &Bindings) -> Self {
        let taken: Vec<_> = bindings.numbers().collect();
        let leaf = |leaf: &Member| LeafPrint {
            membership: leaf.membership,
            structure: structure(leaf),
            file_node: shape.file_nodes.get(&leaf.oid).copied(),
            alterations: hash(&leaf.sent().map(|column| column.xmin).collect::<Vec<_>>()),
        };
        Self {
            system: server.system.clone(),
            timeline: server.timeline.clone(),
            publication: shape.publication.clone(),
            types: shape.types.clone(),
            structure: hash(&(shape.root.oid, structure(&shape.root), shape.has_heirs(), taken)),
            leaves: shape.leaves().map(|member| (member.oid, leaf(member))).collect(),
        }
    }

    /// The leaves that have come since `old`, or `None` if rows that were copied may have changed.
    pub fn additions(&self, old: &Self) -> Option<BTreeSet<u32>> {
        let is_kept = |(oid, old): (&u32, &LeafPrint)| {
            self.leaves.get(oid).is_some_and(|new| {
                // A new file alone comes of VACUUM FULL, or of a TRUNCATE, which is in the stream.
                let is_rewritten =
                    new.file_node != old.file_node && new.alterations != old.alterations;
                (new.membership, new.structure) == (old.membership, old.structure) && !is_rewritten
            })
        };
        let holds = (&self.system, &self.timeline) == (&old.system, &old.timeline)
            && (&self.publication, &self.types) == (&old.publication, &old.types)
            && self.structure == old.structure
            && old.leaves.iter().all(is_kept);
        let added = self.leaves.keys().filter(|oid| !old.leaves.contains_key(oid));
        holds.then(|| added.copied().collect())
    }
}
