//! `freshet.late_rows`. A role reads the rows of the tables that it may read, and deletes those of
//! the tables that it owns.

use std::collections::BTreeMap;

use freshet_database::keys;
use freshet_database::version::{Version, late_rows};
use freshet_engine::Index;
use freshet_sql::catalog::{LATE_ROWS, Oid, Privilege};
use freshet_sql::statement::Write;
use freshet_storage::RunBuilder;
use freshet_types::{Result, Type, Value, row};

use super::{Attempt, Stale, Writer};
use crate::statements::QueryInput;

/// The positions of the columns that identify a row.
const RELID: usize = 0;
const COMMIT: usize = 3;
const ORDINAL: usize = 4;

impl Writer<'_, '_> {
    /// The relation's rows, in the order of their arrival.
    pub(in crate::statements) fn late_rows(&self, version: &Version) -> Result<Index> {
        let catalog = &version.catalog;
        let role = self.context.session.role(&self.context.settings, catalog)?;
        let (mut run, mut cells) = (RunBuilder::new(0), Vec::new());
        for table in catalog.relations() {
            let has_any = table.late_rows().is_some_and(|id| version.snapshot.size_bytes(id) > 0);
            if !has_any || catalog.require(role, table.oid, Privilege::Select).is_err() {
                continue;
            }
            let schema = catalog.object(table.schema).map_or("", |schema| schema.name());
            cells.clear();
            row::write_value(&Value::Int(table.oid.into()), &Type::Oid, &mut cells);
            for name in [schema, &table.name] {
                row::write_value(&Value::Text(name.into()), &Type::Text, &mut cells);
            }
            let shared = cells.len();
            for entry in self.context.transaction.late_rows(version, table).scan() {
                cells.truncate(shared);
                for part in late_rows::split_key(entry.key) {
                    row::write_value(&Value::Int(part.cast_signed()), &Type::Int8, &mut cells);
                }
                // The stored cells are the relation's remaining columns.
                cells.extend_from_slice(entry.row);
                run.push(entry.key, &cells, 1);
            }
        }
        Ok(run.finish().into())
    }

    /// `DELETE`. It locks all its rows before it removes any, and starts over if one has gone.
    pub(super) fn clear_late_rows(
        &mut self,
        write: &Write,
        QueryInput { version, snapshot, environment, planned }: QueryInput,
        attempt: &mut Attempt,
    ) -> Result<Option<Stale>> {
        let rows = self
            .context
            .collect(&write.rows, QueryInput { version, snapshot, environment, planned })?;
        let mut by_table: BTreeMap<Oid, Vec<Vec<u8>>> = BTreeMap::new();
        for row in 0..rows.rows {
            let int = |at: usize| Value::get(&rows.columns[at], row).as_int().unwrap_or(0);
            let key = late_rows::key([COMMIT, ORDINAL].map(|at| int(at).cast_unsigned()));
            by_table.entry(int(RELID) as Oid).or_default().push(key);
        }
        let (catalog, mut doomed) = (&version.catalog, Vec::new());
        let role = self.context.session.role(&self.context.settings, catalog)?;
        for (oid, keys) in by_table {
            catalog.require_owner(role, catalog.object(oid).expect("its rows were just read"))?;
            doomed.push((catalog.relation(oid), keys::run_of(keys.iter().map(Vec::as_slice))));
        }
        for (table, keys) in &doomed {
            if !self.context.transaction.lock_late_rows(
                version,
                table,
                keys,
                &self.context.interrupt,
            )? {
                return Ok(Some(Stale(LATE_ROWS, keys::run_of([]))));
            }
        }
        for (table, keys) in &doomed {
            self.context.transaction.delete_late_rows(version, table, keys);
        }
        attempt.count = rows.rows;
        attempt.output.extend(write.output.map(|_| rows));
        Ok(None)
    }
}
