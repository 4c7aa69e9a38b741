//! A subquery, split into its rows and what can be worked out above the join.

use freshet_expr::Expr;
use freshet_types::Value;

use super::prepare::{anchor_conjuncts, prepare};
use crate::catalog::Catalog;
use crate::optimizer::anchor::anchor;
use crate::optimizer::exprs::{Substitution, reads_any, reads_only, split, substitute, take};
use crate::plan::{Column, ColumnId, ColumnSet, Ids, JoinKind, Plan, rename_in};

pub struct Subquery {
    pub rows: Plan,
    /// The columns of the outer row that it reads.
    pub outer: Vec<Column>,
    /// Conjuncts on the outer row alone. Where they fail, nothing of the subquery may run.
    pub guards: Vec<Expr>,
    /// Conjuncts on `rows`, if that is exactly one row.
    pub filters: Vec<Expr>,
    /// The join's condition.
    pub condition: Expr,
    /// The columns that the join gives of it, under their original ids.
    pub values: Vec<(ColumnId, Expr)>,
}

impl Subquery {
    pub fn open(
        mut rows: Plan,
        mut condition: Expr,
        kind: &JoinKind,
        outer: Vec<Column>,
        ids: &mut Ids,
    ) -> Subquery {
        let columns = if kind.gives_right_columns() { rows.columns() } else { Vec::new() };
        let new = rows.renumber(ids);
        rename_in(&mut condition, &new);
        let values = columns.into_iter().map(|c| (c.id, Expr::Column(new[&c.id], c.ty))).collect();
        prepare(&mut rows, &outer, ids);
        let (guards, filters) = (Vec::new(), Vec::new());
        let mut subquery = Subquery { rows, outer, guards, filters, condition, values };
        subquery.peel(kind);

        let own = subquery.rows.column_set();
        for (_, value) in &mut subquery.values {
            if value.can_fail() && reads_any(value, &own) {
                *value = anchor(take(value), &subquery.outer);
            }
        }
        anchor_conjuncts(&mut subquery.condition, &subquery.outer, false);
        subquery
    }

    /// Takes operators off the top of `rows` for as long as the join can do their work.
    fn peel(&mut self, kind: &JoinKind) {
        let outer: ColumnSet = self.outer.iter().map(|column| column.id).collect();
        loop {
            let only_existence =
                !kind.gives_right_columns() && !reads_any(&self.condition, &self.rows.column_set());
            self.rows = match std::mem::take(&mut self.rows) {
                Plan::Project { input, columns }
                    if !columns.iter().any(|(_, e)| e.is_volatile()) =>
                {
                    self.substitute(&columns.into_iter().collect());
                    *input
                }
                Plan::Values { columns, mut rows }
                    if is_plain_row(&rows) && !columns.is_empty() =>
                {
                    let ids = columns.iter().map(|column| column.id);
                    self.substitute(&ids.zip(rows.remove(0)).collect());
                    Plan::unit()
                }
                Plan::Filter { input, predicate } if !predicate.is_volatile() => {
                    let (guards, mut rest): (Vec<Expr>, Vec<Expr>) =
                        split(predicate).into_iter().partition(|e| reads_only(e, &outer));
                    self.guards.extend(guards);
                    if !rest.is_empty() && !filters_one_row(&input) {
                        self.rows = input.filter(Expr::and(rest));
                        return;
                    }
                    rest.append(&mut self.filters);
                    self.filters = rest;
                    *input
                }
                Plan::TopK { input, ref offset, ref limit, .. }
                    if only_existence && keeps_first_row(offset, limit) =>
                {
                    *input
                }
                Plan::Aggregate { input, ref keys, .. } if only_existence && !keys.is_empty() => {
                    *input
                }
                rows => {
                    self.rows = rows;
                    return;
                }
            };
        }
    }

    pub fn substitute(&mut self, substitution: &Substitution) {
        let values = self.values.iter_mut().map(|(_, value)| value);
        for expr in values.chain(&mut self.filters).chain([&mut self.condition]) {
            substitute(expr, substitution);
        }
    }

    pub fn has_one_row(&self) -> bool {
        is_one_row(&self.rows)
    }

    pub fn has_at_most_one_match(&self, catalog: &Catalog) -> bool {
        self.rows.matches_at_most_once(&self.condition, catalog)
    }
}

fn is_plain_row(rows: &[Vec<Expr>]) -> bool {
    matches!(rows, [row] if !row.iter().any(Expr::is_volatile))
}

fn is_one_row(plan: &Plan) -> bool {
    plan.is_unit() || matches!(plan, Plan::Aggregate { keys, .. } if keys.is_empty())
}

/// Whether peeling will come down to exactly one row.
fn filters_one_row(mut plan: &Plan) -> bool {
    while let Plan::Filter { input, .. } | Plan::Project { input, .. } = plan {
        if plan.exprs().into_iter().any(Expr::is_volatile) {
            return false;
        }
        plan = input;
    }
    is_one_row(plan) || matches!(plan, Plan::Values { rows, .. } if is_plain_row(rows))
}

fn keeps_first_row(offset: &Expr, limit: &Expr) -> bool {
    matches!(offset, Expr::Literal(Value::Null | Value::Int(0), _))
        && matches!(limit, Expr::Literal(Value::Null | Value::Int(1..), _))
}
