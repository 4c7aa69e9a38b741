//! Which relations and columns a statement can write to.

use freshet_sql::catalog::{Relation, RelationKind};

use super::View;

/// The names of the columns that take values, if the relation can be written to at all.
pub struct Writability(Option<Vec<String>>);

impl Writability {
    pub fn takes_rows(&self) -> bool {
        self.0.as_ref().is_some_and(|columns| !columns.is_empty())
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.0.iter().flatten().any(|column| column == name)
    }
}

impl View {
    pub(super) fn writability(&self, relation: &Relation) -> Writability {
        let is_written = relation.kind == RelationKind::Table && !relation.is_source();
        Writability(is_written.then(|| relation.visible().map(|(_, it)| it.name.clone()).collect()))
    }
}
