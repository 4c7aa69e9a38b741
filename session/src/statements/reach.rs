//! What a statement's answer depends on, which says whether its client must wait for the sync of a
//! commit that the statement has built on.

use std::sync::Arc;

use freshet_database::transaction::Reach;
use freshet_engine::IndexId;
use freshet_expr::Expr;
use freshet_sql::catalog::{Relation, RelationIndex, RelationKind, Rule};
use freshet_sql::plan::{ColumnId, Plan};
use freshet_sql::statement::{Action, Write};
use freshet_sql::{Bound, Catalog, Query, Statement};
use freshet_types::Category;

/// Of an optimised statement, with the relations that it reads and the functions that it calls separately.
pub(super) fn of<'a>(
    bound: &'a Bound,
    read: impl Iterator<Item = u32>,
    bodies: impl ExactSizeIterator<Item = &'a Query>,
    catalog: &Catalog,
) -> Reach {
    let result = match &bound.statement {
        Statement::Query(query) | Statement::CopyOut { query, .. } => Some(query),
        Statement::Write { returning } => returning.as_ref(),
        Statement::CopyIn { .. } => None,
        _ => return Reach::Everything,
    };
    let is_plain = |oid| {
        let relation = catalog.relation(oid);
        let is_stand_in = bound.stand_ins.iter().any(|it| it.oid == oid);
        is_stand_in && bound.pasts.is_empty()
            || relation.kind == RelationKind::Table
                && !relation.is_source()
                && relation.indexes.iter().all(|index| index.hnsw.is_none())
    };
    let has_bodies = bodies.len() > 0;
    let mut queries = bound.writes.iter().map(|write| &write.rows).chain(result).chain(bodies);
    if !read.into_iter().all(is_plain) || queries.any(reads_commit) {
        return Reach::Everything;
    }
    match &bound.writes[..] {
        [write] if result.is_none() && !has_bodies => {
            counted(write, catalog).map_or(Reach::Tables, Reach::Counts)
        }
        _ => Reach::Tables,
    }
}

fn reads_commit(query: &Query) -> bool {
    let reads = |expr: &Expr| expr.first_function(|it| it.name() == "freshet.current_commit");
    query.exprs().any(|expr| reads(expr).is_some())
}

/// If the tag of a write is the same whatever other commits do to the values of existing rows, the
/// indexes by whose keys alone it chooses its rows.
fn counted(write: &Write, catalog: &Catalog) -> Option<Arc<[IndexId]>> {
    let table = catalog.get_relation(*write.tables().first()?)?;
    let assigned = match &write.action {
        Action::Insert { conflict, .. } if conflict.iter().all(|it| it.update.is_none()) => {
            return Some(Arc::default());
        }
        Action::Update { assigned, .. } => &assigned[..],
        Action::Delete { .. } if catalog.references_to(table.oid).next().is_none() => &[],
        _ => return None,
    };
    let (mut plan, mut projected) = (&write.rows.plan, &[][..]);
    if let Plan::Project { input, columns } = plan {
        (plan, projected) = (input, columns);
    }
    let mut filtered = Vec::new();
    if let Plan::Filter { input, predicate } = plan {
        predicate.visit_columns(&mut |column| filtered.push(column));
        plan = input;
    }
    let Plan::Scan { columns: scanned, .. } = plan else { return None };
    let column_at = |position: usize| {
        let id = table.attributes[position].id;
        scanned.iter().find(|(other, _)| *other == id).map(|(_, column)| column.id)
    };
    for position in assigned {
        let (_, new) = write.rows.output.get(table.attributes.len() + position)?;
        let (_, value) = projected.iter().find(|(id, _)| *id == new.id)?;
        if is_constrained(table, *position) || !is_blind(value, column_at(*position)) {
            return None;
        }
    }
    let has_filtered = |index: &&RelationIndex| {
        let is_in_key = |column| index.key.iter().any(|(at, _)| column_at(*at) == Some(column));
        filtered.iter().copied().all(is_in_key)
    };
    Some(table.indexes.iter().filter(has_filtered).map(|index| index.id).collect())
}

/// Whether an index, a constraint or a generated column depends on an attribute.
fn is_constrained(table: &Relation, position: usize) -> bool {
    let mut generated = table.attributes.iter().filter_map(|it| it.generated.as_ref());
    table.indexes.iter().any(|index| index.reads(position))
        || generated.any(|expr| expr.columns().contains(&position))
        || table.constraints.iter().any(|constraint| match &constraint.rule {
            Rule::Check(check) => check.columns().contains(&position),
            Rule::Foreign(key) => key.columns.contains(&position),
        })
}

/// Whether a new value reads nothing of the row, or only adds to the number that it replaces. Short of
/// an overflow, which is an error and so is waited for, it then succeeds whatever the row holds.
fn is_blind(value: &Expr, old: Option<ColumnId>) -> bool {
    let mut columns = 0;
    value.visit_columns(&mut |_| columns += 1);
    if columns == 0 {
        return true;
    }
    columns == 1
        && value.ty().category() == Category::Numeric
        && match value {
            Expr::Column(column, _) => Some(*column) == old,
            Expr::Cast { operand, .. } => is_blind(operand, old),
            Expr::Call { function, arguments, .. } => {
                matches!(function.name(), "+" | "-") && arguments.iter().all(|it| is_blind(it, old))
            }
            _ => false,
        }
}
