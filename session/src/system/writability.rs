//! Which relations and columns a statement can write to.

use freshet_sql::catalog::{Oid, Relation, RelationKind};

use super::Introspection;

// The bits of `pg_relation_is_updatable`.
const UPDATE: i32 = 4;
const INSERT: i32 = 8;
const DELETE: i32 = 16;

/// The numbers of the columns that take values, if rows can be deleted at all.
pub struct Writability(Option<Vec<i16>>);

impl Writability {
    pub fn takes_rows(&self) -> bool {
        self.0.as_ref().is_some_and(|columns| !columns.is_empty())
    }

    pub fn has_column(&self, number: i64) -> bool {
        self.0.iter().flatten().any(|column| i64::from(*column) == number)
    }

    pub fn commands(&self) -> i32 {
        match &self.0 {
            None => 0,
            Some(columns) if columns.is_empty() => DELETE,
            Some(_) => UPDATE | INSERT | DELETE,
        }
    }
}

impl Introspection {
    pub(super) fn writability(&self, oid: Oid) -> Writability {
        let writable = |relation: &Relation| {
            if relation.kind == RelationKind::Table && !relation.is_source() {
                return Some(relation.visible().map(|(at, _)| relation.number(at)).collect());
            }
            let positions = self.catalog().route(relation).ok()?.positions;
            Some((1..).zip(positions).filter_map(|(number, at)| at.and(Some(number))).collect())
        };
        Writability(self.catalog().get_relation(oid).and_then(|relation| writable(relation)))
    }
}
