//! `ON COMMIT`: the temporary tables that a commit empties or drops.

use freshet_sql::Catalog;
use freshet_sql::catalog::{CatalogChange, Oid, OnCommit, Relation};
use freshet_types::{Error, Result};

use super::Session;

impl Session {
    pub(super) fn empty_temporary_tables(&mut self) -> Result<()> {
        let version = self.transaction().latest()?;
        let catalog = &version.catalog;
        let Some(schema) = self.state.temporary_schema(catalog) else { return Ok(()) };
        let tables: Vec<_> =
            catalog.dependents(schema).filter_map(|oid| catalog.get_relation(oid)).collect();
        let mut doomed = Vec::new();
        for table in &tables {
            match table.on_commit {
                OnCommit::Preserve => {}
                OnCommit::DeleteRows => {
                    check_children_are_emptied(table, catalog)?;
                    self.transaction().truncate(table, &version)?;
                }
                OnCommit::Drop => doomed.push(table.oid),
            }
        }
        let freed = tables.iter().filter_map(|table| without_keys_to(table, &doomed));
        self.transaction().change_catalog(&freed.collect::<Vec<_>>())?;
        let interrupt = self.interrupt();
        self.transaction().drop_objects(&doomed, &interrupt)
    }
}

fn check_children_are_emptied(table: &Relation, catalog: &Catalog) -> Result<()> {
    for (child, ..) in catalog.references_to(table.oid) {
        if child.on_commit != OnCommit::DeleteRows {
            return Err(Error::unsupported("this combination of ON COMMIT and a foreign key")
                .with_detail(format!(
                    "Table \"{}\" references \"{}\", which is emptied at each commit.",
                    child.name, table.name
                )));
        }
    }
    Ok(())
}

/// The change that takes away a table's foreign keys to `parents`, if it has any.
fn without_keys_to(table: &Relation, parents: &[Oid]) -> Option<CatalogChange> {
    let mut constraints = table.constraints.clone();
    constraints.retain(|it| it.foreign_key().is_none_or(|key| !parents.contains(&key.parent)));
    (constraints.len() < table.constraints.len())
        .then(|| CatalogChange::Put(Relation { constraints, ..table.clone() }.into()))
}
