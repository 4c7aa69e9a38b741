//! Unique keys, from primary keys, `UNIQUE` constraints and grouping.

use freshet_expr::{Comparison, Expr};
use freshet_types::{Type, Value};
use recursive::recursive;

use super::{ColumnId, ColumnSet, JoinKind, Plan, columns_of};
use crate::catalog::Catalog;

/// Keys multiply in joins, so only the shortest few are kept.
const MAX_KEYS: usize = 4;

impl Plan {
    /// Sets of output columns on which no two rows agree, with NULLs counted as equal. An empty
    /// set means that there is at most one row.
    #[recursive]
    pub fn unique_keys(&self, catalog: &Catalog) -> Vec<ColumnSet> {
        let mut keys = match self {
            Plan::Scan { .. } => self.keys_where(&Expr::bool(true), catalog),
            Plan::Values { rows, .. } if rows.len() <= 1 => vec![ColumnSet::new()],
            Plan::Filter { input, predicate } => {
                let fixed = fixed_columns(predicate, &input.column_set());
                input.keys_where(predicate, catalog).iter().map(|key| key - &fixed).collect()
            }
            Plan::Project { input, columns } => {
                let keys = input.unique_keys(catalog);
                keys.iter().filter_map(|key| projected(key, columns)).collect()
            }
            Plan::Aggregate { keys, .. } => vec![keys.iter().map(|(id, _)| *id).collect()],
            Plan::Window { input, .. } => input.unique_keys(catalog),
            Plan::TopK { input, partition, limit, with_ties, .. } => {
                let mut keys = input.unique_keys(catalog);
                if matches!(limit, Expr::Literal(Value::Int(0 | 1), _)) && !with_ties {
                    keys.extend(partition.iter().map(expr_column).collect::<Option<ColumnSet>>());
                }
                keys
            }
            Plan::Join { kind, left, right, condition } => {
                join_keys(kind, left, right, condition, catalog)
            }
            Plan::Recursive { columns, distinct: true, .. } => {
                vec![columns.iter().map(|column| column.id).collect()]
            }
            // Nested shared plans are not entered, as the paths to them may be exponentially many.
            Plan::Shared { plan, columns, .. } if !reads_shared(plan) => {
                let outer = |id: &ColumnId| {
                    columns.iter().find(|(inner, _)| inner == id).map(|(_, column)| column.id)
                };
                let keys = plan.unique_keys(catalog);
                keys.iter().filter_map(|key| key.iter().map(outer).collect()).collect()
            }
            _ => Vec::new(),
        };
        keys.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        keys.dedup_by(|longer, shorter| shorter.is_subset(longer));
        keys.truncate(MAX_KEYS);
        keys
    }

    /// Whether at most one row of this plan meets `condition` beside any one row of another.
    pub fn matches_at_most_once(&self, condition: &Expr, catalog: &Catalog) -> bool {
        is_fixed(&self.keys_where(condition, catalog), &self.column_set(), condition)
    }

    /// The keys of the rows that meet `condition`, which may rule out NULLs in a `UNIQUE` column.
    /// A unique index is no key, as it can be dropped under a view that relies on it.
    fn keys_where(&self, condition: &Expr, catalog: &Catalog) -> Vec<ColumnSet> {
        let Plan::Scan { relation, columns } = self else { return self.unique_keys(catalog) };
        let compared = |id| {
            condition.conjuncts().into_iter().any(|conjunct| {
                matches!(conjunct, Expr::Compare(Comparison::Eq, a, b)
                    if expr_column(a) == Some(id) || expr_column(b) == Some(id))
            })
        };
        let relation = catalog.relation(*relation);
        let column = |position: usize| {
            let attribute = &relation.attributes[position];
            let (_, column) = columns.iter().find(|(id, _)| *id == attribute.id)?;
            (attribute.not_null || compared(column.id)).then_some(column.id)
        };
        (relation.indexes.iter().filter(|index| index.unique && index.constraint))
            .filter_map(|index| index.key.iter().map(|(position, _)| column(*position)).collect())
            .collect()
    }
}

fn reads_shared(plan: &Plan) -> bool {
    plan.operators().any(|plan| matches!(plan, Plan::Shared { .. }))
}

fn projected(key: &ColumnSet, columns: &[(ColumnId, Expr)]) -> Option<ColumnSet> {
    let find = |id: &ColumnId| columns.iter().find(|(_, expr)| expr_column(expr) == Some(*id));
    key.iter().map(|id| find(id).map(|(id, _)| *id)).collect()
}

/// The column that an expression is, perhaps widened in a way that keeps values apart.
fn expr_column(expr: &Expr) -> Option<ColumnId> {
    match expr {
        Expr::Column(id, _) => Some(*id),
        Expr::Cast { operand, ty, .. } => match (operand.ty(), ty) {
            (Type::Varchar(_), Type::Text) => expr_column(operand),
            (from, to) if from.is_integer() && to.is_integer() => expr_column(operand),
            _ => None,
        },
        _ => None,
    }
}

/// The columns that `condition` equates with an expression that reads none of `own`.
fn fixed_columns(condition: &Expr, own: &ColumnSet) -> ColumnSet {
    let mut fixed = ColumnSet::new();
    for conjunct in condition.conjuncts() {
        let Expr::Compare(Comparison::Eq | Comparison::NotDistinct, a, b) = conjunct else {
            continue;
        };
        for (column, value) in [(a, b), (b, a)] {
            let Some(id) = expr_column(column) else { continue };
            if columns_of([&**value]).is_disjoint(own) && !value.is_volatile() {
                fixed.insert(id);
            }
        }
    }
    fixed
}

fn is_fixed(keys: &[ColumnSet], own: &ColumnSet, condition: &Expr) -> bool {
    !keys.is_empty() && {
        let fixed = fixed_columns(condition, own);
        keys.iter().any(|key| key.is_subset(&fixed))
    }
}

fn join_keys(
    kind: &JoinKind,
    left: &Plan,
    right: &Plan,
    condition: &Expr,
    catalog: &Catalog,
) -> Vec<ColumnSet> {
    let left_keys = match kind {
        JoinKind::Full => return Vec::new(),
        JoinKind::Inner | JoinKind::Left => left.unique_keys(catalog),
        _ => return left.unique_keys(catalog),
    };
    if left_keys.is_empty() {
        return left_keys;
    }
    let right_keys = right.unique_keys(catalog);
    let mut keys: Vec<ColumnSet> =
        left_keys.iter().flat_map(|a| right_keys.iter().map(move |b| a | b)).collect();
    if is_fixed(&right_keys, &right.column_set(), condition) {
        keys.extend(left_keys.iter().cloned());
    }
    // The keys of a lateral right side hold only beside one left row.
    if *kind == JoinKind::Inner && is_fixed(&left_keys, &left.column_set(), condition) {
        keys.extend(right_keys.into_iter().filter(|_| right.outer_columns().is_empty()));
    }
    keys
}
