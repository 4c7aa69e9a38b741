//! One table of a group: where it stands, and how its rows are applied.

use std::collections::{BTreeMap, BTreeSet};

use freshet_types::{Error, Result, SqlState};
use serde::de::DeserializeOwned;

use super::columns::Bindings;
use super::leaf::Leaf;
use super::pgoutput::{Datum, Lsn, Tuple};
use super::position::{Cursor, Fingerprint, Position, Witness};
use super::shape::Shape;
use super::slot::Server;
use super::snapshot::Snapshot;
use crate::record::Mapper;
use crate::record::spelling::Spelling;
use crate::{Host, Options, Row, restart};

/// The names of a table's notes. Without a position, the fingerprint counts for nothing.
pub const POSITION: &str = "lsn";
const FINGERPRINT: &str = "fingerprint";
pub const BINDINGS: &str = "columns";

/// A table of the host's that is not paused.
pub struct Followed {
    pub table: usize,
    pub shape: Shape,
    /// By OID. A partitioned table is here too, as older parts of the stream may use its name.
    pub leaves: BTreeMap<u32, Leaf>,
    /// `None` until it has been copied.
    pub cursor: Option<Cursor>,
    /// The leaves whose rows it does not have yet.
    pub uncopied: BTreeSet<u32>,
    pub witness: Option<Witness>,
    fingerprint: Fingerprint,
    is_fingerprint_saved: bool,
    has_duplicates: bool,
    mapper: Mapper,
}

pub fn note<T: DeserializeOwned>(host: &dyn Host, table: usize, name: &str) -> Result<Option<T>> {
    Ok(host.load(table, name)?.pop().map(|(_, note)| note))
}

impl Followed {
    /// With nothing copied.
    pub fn new(
        host: &dyn Host,
        table: usize,
        server: &Server,
        shape: Shape,
        bindings: &Bindings,
    ) -> Result<Self> {
        let members = shape.leaves().chain([&shape.root]);
        Ok(Self {
            table,
            leaves: members.map(|it| (it.oid, Leaf::new(&shape, it, bindings))).collect(),
            cursor: None,
            uncopied: shape.leaves().map(|leaf| leaf.oid).collect(),
            witness: None,
            fingerprint: Fingerprint::new(server, &shape, bindings),
            is_fingerprint_saved: false,
            has_duplicates: false,
            mapper: Mapper::new(&host.tables()[table], Spelling::new(&Options::default())?),
            shape,
        })
    }

    /// Goes on from the saved position, if what was copied still holds.
    pub fn resume(
        &mut self,
        host: &mut dyn Host,
        server: &Server,
        confirmed: Lsn,
        fits_outline: bool,
    ) -> Result<()> {
        let Some(position) = note::<Position>(host, self.table, POSITION)? else { return Ok(()) };
        let added = if position.outline.is_some() {
            let has_same_origins = self.leaves.values().all(|leaf| leaf.scope.is_none());
            (fits_outline && has_same_origins).then(BTreeSet::new)
        } else {
            note(host, self.table, FINGERPRINT)?.and_then(|old| self.fingerprint.additions(&old))
        };
        if let (Some(added), Some(cursor)) = (added, position.resume(server, confirmed)) {
            (self.cursor, self.uncopied, self.witness) = (Some(cursor), added, position.witness);
            self.has_duplicates = position.has_duplicates;
            if position.outline.is_some() {
                self.save(host, position.lsn);
            }
        }
        Ok(())
    }

    pub fn is_copied(&self) -> bool {
        self.cursor.is_some() && self.uncopied.is_empty()
    }

    /// Whether it takes the changes to a leaf of a transaction that commits at `lsn`.
    pub fn takes(&self, leaf: u32, lsn: Lsn) -> bool {
        self.cursor.is_some_and(|cursor| cursor.from <= lsn)
            && self.leaves.contains_key(&leaf)
            && !self.uncopied.contains(&leaf)
    }

    pub fn save(&mut self, host: &mut dyn Host, lsn: Lsn) {
        let (witness, has_duplicates) = (self.witness, self.has_duplicates);
        host.save(self.table, POSITION, &Position { lsn, witness, has_duplicates, outline: None });
        if !self.is_fingerprint_saved {
            host.save(self.table, FINGERPRINT, &self.fingerprint);
            self.is_fingerprint_saved = true;
        }
    }

    /// Gives up all that is not committed, and the position, so that the next start copies the table.
    pub fn abandon(&self, host: &mut dyn Host) -> Error {
        host.discard();
        host.set_position(self.table, POSITION, None);
        host.commit().err().unwrap_or_else(restart)
    }

    pub fn clear(&mut self, host: &mut dyn Host) {
        host.clear(self.table, None);
        self.has_duplicates = false;
    }

    /// Reads the leaves that it lacks. The others must have been brought to the snapshot.
    pub fn copy(
        &mut self,
        host: &mut dyn Host,
        snapshot: &mut Snapshot,
        server: &Server,
    ) -> Result<()> {
        if self.cursor.is_none() {
            self.clear(host);
        }
        for oid in std::mem::take(&mut self.uncopied) {
            snapshot.client.run(&self.leaves[&oid].select.clone(), &mut |row| {
                if let Some(row) = row {
                    let tuple = row.iter().map(|it| it.map_or(Datum::Null, Datum::Text)).collect();
                    if let Err(error) = self.write(host, oid, None, &tuple) {
                        self.has_duplicates |= error.code() == SqlState::UNIQUE_VIOLATION;
                        self.reject(host, oid, &tuple, &error);
                    }
                }
                host.check()
            })?;
        }
        self.cursor = Some(Cursor { from: snapshot.lsn, awaited: None });
        self.witness = Some(Witness::Copy { lsn: snapshot.lsn, server_started: server.started });
        Ok(())
    }

    /// Applies a change from the stream, or abandons the table if the stream does not say enough.
    pub fn apply<'a>(
        &mut self,
        host: &mut dyn Host,
        oid: u32,
        old: Option<&Tuple<'a>>,
        mut new: Option<Tuple<'a>>,
    ) -> Result<()> {
        // A key too large for its row comes only with the old one.
        for (new, old) in new.iter_mut().flatten().zip(old.into_iter().flatten()) {
            if *new == Datum::Unchanged && matches!(old, Datum::Text(_)) {
                *new = *old;
            }
        }
        // A row that was rejected is not in the table, and its error goes in its place.
        let old =
            old.filter(|old| !host.retract_rejection(self.table, &self.leaves[&oid].origin(old)));
        let old = old.and_then(|old| self.key(oid, old));
        if let Some(old) = old.as_ref().filter(|_| self.has_duplicates) {
            let new = new.as_ref().and_then(|new| self.key(oid, new));
            // The key that this frees may be that of a rejected row.
            if new.is_none_or(|new| new.values != old.values) {
                return Err(self.abandon(host));
            }
        }
        let Some(new) = new else { return host.replace(self.table, old.as_ref(), None) };
        let Err(error) = self.write(host, oid, old.as_ref(), &new) else { return Ok(()) };
        // Two rows may share a key for just a moment, as under a deferrable one.
        let may_pass = error.code() == SqlState::UNIQUE_VIOLATION && !self.has_duplicates;
        // A value may be unchanged from a row that the source lacks.
        let is_partial =
            error.code() == SqlState::DATA_EXCEPTION && new.contains(&Datum::Unchanged);
        if may_pass || is_partial {
            return Err(self.abandon(host));
        }
        self.reject(host, oid, &new, &error);
        Ok(())
    }

    fn key(&mut self, oid: u32, tuple: &Tuple) -> Option<Row> {
        let leaf = &self.leaves[&oid];
        self.mapper.key(leaf.origin(tuple), &leaf.record(tuple)).ok()
    }

    /// `old` is taken out even if `new` is not fit for the table.
    fn write(
        &mut self,
        host: &mut dyn Host,
        oid: u32,
        old: Option<&Row>,
        new: &Tuple,
    ) -> Result<()> {
        let leaf = &self.leaves[&oid];
        match self.mapper.row(leaf.origin(new), &leaf.record(new)) {
            Ok(new) => host.replace(self.table, old, Some(new)),
            Err(error) => host.replace(self.table, old, None).and(Err(error)),
        }
    }

    fn reject(&self, host: &mut dyn Host, oid: u32, tuple: &Tuple, cause: &Error) {
        let leaf = &self.leaves[&oid];
        host.reject(self.table, &leaf.origin(tuple), leaf.place(tuple), cause);
    }
}
