//! Queries to logical plans.

mod asof;
mod deduplicate;
mod from;
mod functions;
mod grouping;
mod join;
mod locking;
mod output;
mod past;
mod reusable;
mod select;
mod set;
mod streams;
mod with;

use freshet_expr::{Expr, SortKey, resolve};
use freshet_types::{Error, Result, SqlState, Type};
pub use from::{Input, check_names};
use recursive::recursive;
pub use streams::fixed_length;
pub use with::CommonTable;

use super::scope::{Clause, Item};
use super::{Binder, Locate, fail};
use crate::catalog::Collation;
use crate::parser::ast::{self, Body};
use crate::plan::{Column, Plan, Query};

/// A query whose reader may still give a type to its quoted literals and parameters.
pub struct Rows {
    pub plan: Plan,
    /// Each is a column of the plan, or has the type `Unknown`.
    pub output: Vec<(String, Expr)>,
    pub order: Vec<SortKey>,
}

impl Rows {
    fn new(plan: Plan, output: &[(String, Column)]) -> Rows {
        let output = output.iter().map(|(label, column)| (label.clone(), column.expr()));
        Rows { plan, output: output.collect(), order: Vec::new() }
    }
}

impl<'a> Binder<'a> {
    pub(crate) fn query(&mut self, query: &'a ast::Query) -> Result<Query> {
        let rows = self.rows(query)?;
        self.settled(rows)
    }

    fn settled(&mut self, Rows { plan, output, order }: Rows) -> Result<Query> {
        let (mut added, mut columns) = (Vec::new(), Vec::new());
        for (label, expr) in output {
            columns.push(match self.settle(expr)? {
                Expr::Column(id, ty) => (label, Column::new(id, ty)),
                constant => {
                    let column = self.ids.column(Type::Text);
                    added.push((column.id, constant));
                    (label, column)
                }
            });
        }
        Ok(Query { plan: plan.extend(added), output: columns, order })
    }

    #[recursive]
    pub(super) fn rows(&mut self, query: &'a ast::Query) -> Result<Rows> {
        self.with(query.with.as_ref(), |binder| {
            let rows = match &query.body {
                Body::Select(select) => match (binder.within(|binder| binder.select(select, query))?, &query.locking) {
                    ((rows, tables), Some(locking)) => return binder.within(|binder| binder.locked(rows, tables, query, locking)),
                    ((rows, _), None) => rows,
                },
                _ if query.locking.is_some() => return Err(Error::unsupported("locking the rows of VALUES or of a set operation")),
                Body::Write(_) => {
                    let message = "WITH clause containing a data-modifying statement must be at the top level";
                    return fail(SqlState::FEATURE_NOT_SUPPORTED, message).at(query.at);
                }
                Body::Values(rows) => {
                    let rows = binder.within(|binder| binder.values(rows))?;
                    binder.sorted(rows, query)?
                }
                Body::Set { operator, all, operands } => {
                    let operands = operands.iter().map(|operand| binder.rows(operand));
                    let operands = operands.collect::<Result<_>>()?;
                    let rows = binder.set_operation(*operator, *all, operands).at(query.at)?;
                    binder.sorted(rows, query)?
                }
            };
            binder.within(|binder| binder.limited(rows, query))
        })
    }

    /// Applies the `ORDER BY` of a query that has no select list.
    fn sorted(&mut self, rows: Rows, query: &'a ast::Query) -> Result<Rows> {
        if query.order.is_empty() {
            return Ok(rows);
        }
        let Query { plan, output, .. } = self.settled(rows)?;
        self.within(|binder| {
            let mut list = output::List::new(Rows::new(Plan::unit(), &output).output);
            binder.level().items.push(Item::new(None, output));
            binder.order_by(&mut list, &query.order)?;
            if list.has_hidden() && matches!(query.body, Body::Set { .. }) {
                let message = "invalid UNION/INTERSECT/EXCEPT ORDER BY clause";
                return fail(SqlState::FEATURE_NOT_SUPPORTED, message).at(query.order[0].expr.at);
            }
            Ok(binder.output(plan, list))
        })
    }

    /// `OFFSET` and `LIMIT`.
    fn counts(&mut self, query: &'a ast::Query) -> Result<[Expr; 2]> {
        let mut count = |clause, count: &'a Option<ast::Expr>| match count {
            Some(count) => {
                let bound = self.expr_in(Clause::plain(clause), count)?;
                self.require(bound, &Type::Int8, clause).at(count.at)
            }
            None => Ok(Expr::null(Type::Int8)),
        };
        Ok([count("OFFSET", &query.offset)?, count("LIMIT", &query.limit)?])
    }

    fn limited(&mut self, rows: Rows, query: &'a ast::Query) -> Result<Rows> {
        let [offset, limit] = self.counts(query)?;
        if [&offset, &limit].iter().all(|count| **count == Expr::null(Type::Int8)) {
            return Ok(rows);
        }
        let counts = self.provide(Plan::unit(), [&offset, &limit]);
        let (input, order, with_ties) = (Box::new(rows.plan), rows.order.clone(), query.with_ties);
        let top = Plan::TopK { input, partition: Vec::new(), order, offset, limit, with_ties };
        Ok(Rows { plan: if counts.is_unit() { top } else { counts.cross_join(top) }, ..rows })
    }

    fn values(&mut self, rows: &'a [Vec<ast::Expr>]) -> Result<Rows> {
        self.level().clause = Clause::plain("VALUES");
        let mut collations = Vec::new();
        let rows = rows.iter().map(|row| self.values_row(row, &mut collations));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        if rows.iter().any(|row| row.len() != rows[0].len()) {
            return fail(SqlState::SYNTAX_ERROR, "VALUES lists must all be the same length");
        }
        let types = (0..rows[0].len()).map(|at| {
            resolve::common_type("VALUES", &rows.iter().map(|row| row[at].ty()).collect::<Vec<_>>())
        });
        let types = types.collect::<Result<Vec<_>>>()?;
        let rows = rows.into_iter().map(|row| {
            row.into_iter().zip(&types).map(|(cell, ty)| self.implicit(cell, ty)).collect()
        });
        let rows = rows.collect::<Result<_>>()?;
        let (plan, columns) = self.listed(types, rows);
        for (at, collation) in collations {
            self.set_collation(columns[at].id, Some(collation));
        }
        let labels = (1..).map(|number| format!("column{number}"));
        Ok(Rows::new(plan, &labels.zip(columns).collect::<Vec<_>>()))
    }

    /// Adds the position of each cell that has a collation to `collations`.
    fn values_row(
        &mut self,
        cells: &'a [ast::Expr],
        collations: &mut Vec<(usize, Collation)>,
    ) -> Result<Vec<Expr>> {
        let mut row = Vec::with_capacity(cells.len());
        for cell in cells {
            if let Some(fields) = self.expansion(cell)? {
                row.extend(fields.into_iter().map(|(_, field)| field));
            } else {
                let (value, collation) = self.with_collation(|binder| binder.expr(cell))?;
                collations.extend(collation.map(|collation| (row.len(), collation)));
                row.push(value);
            }
        }
        Ok(row)
    }

    /// The plan that gives these rows.
    pub(super) fn listed(&mut self, types: Vec<Type>, rows: Vec<Vec<Expr>>) -> (Plan, Vec<Column>) {
        let columns: Vec<Column> = types.into_iter().map(|ty| self.ids.column(ty)).collect();
        if self.level().pending.is_empty() {
            return (Plan::Values { columns: columns.clone(), rows }, columns);
        }
        let inputs = rows.into_iter().map(|row| {
            let (plan, cells) = self.projected(Plan::unit(), row);
            (plan, cells.iter().map(|cell| cell.id).collect())
        });
        (Plan::Union { inputs: inputs.collect(), columns: columns.clone() }, columns)
    }
}
