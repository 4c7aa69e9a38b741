//! Narrow indexes: those that hold only their key, the table's own key and their `INCLUDE` columns.
//!
//! An entry has these cells where the table's rows have them, so it is read like a row. A reader that
//! needs any other cell looks the row up under the table's own key. An update of such a cell changes
//! no entry, so that reader must also note what it read in the table.

use std::collections::BTreeSet;

use freshet_types::{Rows, key, row};

use super::{Relation, RelationIndex, RelationKind};

impl RelationIndex {
    /// What it is to hold. `None` stands for whole rows, where the relation's own key may not tell
    /// them apart, and in a graph.
    pub(crate) fn narrowed(&self, relation: &Relation) -> Option<Vec<usize>> {
        let own = &relation.indexes[0];
        if relation.kind != RelationKind::Table || !own.unique || self.hnsw.is_some() {
            return None;
        }
        let keys = own.key.iter().chain(&self.key).map(|(position, _)| *position);
        Some(Vec::from_iter(keys.chain(self.included(relation)).collect::<BTreeSet<_>>()))
    }

    /// Whether its entries have all of these attributes.
    pub fn covers(&self, positions: impl IntoIterator<Item = usize>) -> bool {
        self.held.as_ref().is_none_or(|held| positions.into_iter().all(|at| held.contains(&at)))
    }

    /// What it holds of each of a table's rows, unless that is the row itself.
    pub fn entries_of(&self, table: &Relation, rows: &[&[u8]]) -> Option<Rows> {
        let held = self.held.as_ref()?;
        let cells: Vec<_> = held.iter().map(|position| table.cell(*position)).collect();
        Some(row::encode_at(held, &row::decode(rows, &cells), rows.len()))
    }
}

impl Relation {
    /// The keys in its own index of some rows, or of the entries of any of its indexes.
    pub fn own_keys(&self, rows: &[&[u8]]) -> Rows {
        let parts = &self.indexes[0].key;
        let columns: Vec<_> =
            parts.iter().flat_map(|(at, _)| row::decode(rows, &[self.cell(*at)])).collect();
        let typed = columns.iter().zip(parts);
        let typed = typed.map(|(column, (at, order))| (column, &self.attributes[*at].ty, *order));
        key::encode(&typed.collect::<Vec<_>>(), rows.len())
    }
}
