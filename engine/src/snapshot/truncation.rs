//! A step that empties a table, which is asked for by any change to the table's
//! [truncation](IndexId::truncation). It comes before the step's changes to the table itself.
//!
//! If only the table's own indexes follow it, they are all replaced by empty ones, and no row is read.
//! The step's result then has the rows that are gone under the truncation's name, for those who need
//! them. If a view follows the table, the rows are retracted as any others, and that entry is empty.

use freshet_types::Result;

use super::{Scope, Snapshot};
use crate::plan::Operator;
use crate::runtime::PreparedStage;
use crate::{Changes, Index, IndexId, Workers};

impl Snapshot {
    pub(super) fn step_truncating(
        &mut self,
        mut tables: Changes,
        scope: Scope,
        workers: &Workers,
    ) -> Result<Changes> {
        let truncated: Vec<IndexId> = tables.keys().filter_map(|id| id.truncated()).collect();
        let mut outcomes = Vec::new();
        for table in truncated {
            tables.remove(&table.truncation());
            let (mut gone, added) =
                (self.index(table).clone(), tables.get(&table).cloned().unwrap_or_default());
            if let Some(indexes) = self.indexes_if_unobserved(table) {
                indexes.into_iter().for_each(|id| self.set_index(id, Index::default()));
            } else {
                tables.insert(table, std::mem::take(&mut gone).whole()?.negated().stacked(&added));
            }
            outcomes.push((table, gone, added));
        }
        let mut changes = self.derive(tables, scope, workers, false)?.0;
        for (table, gone, added) in outcomes {
            // No merge need bring the rows together with their retractions.
            if !self.index(table).is_divided() {
                self.set_index(table, added);
            }
            changes.entry(table).or_default();
            changes.insert(table.truncation(), gone);
        }
        Ok(changes)
    }

    /// The table and the state of its indexes, unless any other stage follows one of them.
    fn indexes_if_unobserved(&self, table: IndexId) -> Option<Vec<IndexId>> {
        let mut indexes = vec![table];
        for reader in self.graph.readers(table) {
            if !is_index(reader) || self.has_readers(reader.id) {
                return None;
            }
            indexes.extend(reader.owned_indexes());
        }
        Some(indexes)
    }
}

/// Whether a stage only holds the rows of a relation under another key.
fn is_index(stage: &PreparedStage) -> bool {
    match &stage.plan.operator {
        Operator::Arrange(arrange) => arrange.is_index(),
        operator => matches!(operator, Operator::Hnsw(_)),
    }
}

/// All that a step's result says has happened to an index. It copies the rows of a truncation.
pub fn whole_change(changes: &Changes, id: IndexId) -> Result<Index> {
    let change = changes.get(&id).map_or(Ok(Index::default()), Index::whole)?;
    match changes.get(&id.truncation()) {
        Some(gone) => Ok(change.stacked(&gone.whole()?.negated())),
        None => Ok(change),
    }
}
