//! The rows that `INSERT` adds.

use std::ops::RangeInclusive;

use freshet_expr::Expr;
use freshet_types::{Result, SqlState};

use super::{Target, unlabelled};
use crate::binder::scope::Clause;
use crate::binder::{Binder, Locate, fail};
use crate::catalog::Attribute;
use crate::parser::ast::{self, Body, Insertion};
use crate::plan::Query;

/// For each visible attribute, which of the given values it takes.
struct Placement<'t> {
    sources: Vec<(Option<usize>, &'t Attribute)>,
    widths: RangeInclusive<usize>,
    /// For each value, its position in the table, or why it cannot be given.
    positions: Vec<Result<usize>>,
}

impl<'t> Placement<'t> {
    fn new(target: &Target<'t>, insertion: &Insertion) -> Result<Self> {
        let positions = target.positions(&insertion.columns)?;
        let source = |at| positions.iter().position(|position| *position == Ok(at));
        let sources = target.table.visible().map(|(at, attribute)| (source(at), attribute));
        let widths = insertion.columns.len()..=positions.len();
        Ok(Placement { sources: sources.collect(), widths, positions })
    }

    fn row<T>(
        &self,
        given: &'t [T],
        mut value: impl FnMut(&'t T, &Attribute) -> Result<Expr>,
    ) -> Result<Vec<Expr>> {
        if !self.widths.contains(&given.len()) {
            let more = if given.len() > *self.widths.end() {
                "expressions than target columns"
            } else {
                "target columns than expressions"
            };
            return fail(SqlState::SYNTAX_ERROR, format!("INSERT has more {more}"));
        }
        if let Some(Err(error)) = self.positions[..given.len()].iter().find(|it| it.is_err()) {
            return Err(error.clone());
        }
        let cell = |(source, attribute): &(Option<usize>, &Attribute)| match source
            .and_then(|at| given.get(at))
        {
            Some(given) => value(given, attribute),
            None => Ok(attribute.default_value()),
        };
        self.sources.iter().map(cell).collect()
    }
}

impl<'a> Binder<'a> {
    /// The values of the visible attributes in each row, unless the rows come from a query.
    pub(super) fn listed_rows(
        &mut self,
        target: &Target<'a>,
        insertion: &'a Insertion,
    ) -> Result<Option<Vec<Vec<Expr>>>> {
        let rows = match insertion.source.as_deref() {
            None => std::slice::from_ref(const { &Vec::new() }),
            Some(query @ ast::Query { body: Body::Values(rows), .. })
                if query.is_bare() && !rows.iter().flatten().any(ast::Expr::expands) =>
            {
                rows
            }
            Some(_) => return Ok(None),
        };
        let placement = Placement::new(target, insertion)?;
        self.level().clause = Clause { sets: rows.len() == 1, ..Clause::plain("VALUES") };
        let bind = |row: &'a Vec<ast::Expr>| match row.len() == rows[0].len() {
            true => placement
                .row(row, |value, attribute| self.stored(value, attribute, insertion.overrides)),
            false => fail(SqlState::SYNTAX_ERROR, "VALUES lists must all be the same length")
                .at(row[0].at),
        };
        rows.iter().map(bind).collect::<Result<_>>().map(Some)
    }

    pub(super) fn insertion(
        &mut self,
        target: &Target<'a>,
        insertion: &'a Insertion,
    ) -> Result<Query> {
        if let Some(rows) = self.listed_rows(target, insertion)? {
            let (plan, columns) =
                self.listed(target.table.visible().map(|(_, a)| a.ty.clone()).collect(), rows);
            return Ok(unlabelled(plan, columns));
        }
        let query = insertion.source.as_deref().expect("rows that are not listed");
        let rows = self.rows(query)?;
        let given = |(_, value): &(String, Expr), attribute: &Attribute| {
            self.given(value.clone(), attribute, insertion.overrides)
        };
        let cells = Placement::new(target, insertion)?.row(&rows.output, given).at(query.at)?;
        // Defaults such as `nextval` are drawn in the order asked for, so they come after the sort.
        let mut order = rows.order;
        let (width, keys) =
            (cells.len(), order.iter().map(|key| key.expr.clone()).collect::<Vec<_>>());
        let plan = match keys.is_empty() || !cells.iter().any(Expr::is_volatile) {
            true => rows.plan,
            false => rows.plan.sort(std::mem::take(&mut order)),
        };
        let (plan, mut columns) = self.projected(plan, cells.into_iter().chain(keys).collect());
        order
            .iter_mut()
            .zip(columns.split_off(width))
            .for_each(|(key, column)| key.expr = column.expr());
        Ok(Query { order, ..unlabelled(plan, columns) })
    }
}
