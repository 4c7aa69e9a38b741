//! `UNION`, `INTERSECT` and `EXCEPT`.

use freshet_expr::{AggregateCall, AggregateFunction, Comparison, Expr, resolve};
use freshet_types::{Result, SqlState, Type};

use super::Rows;
use crate::binder::coerce::check_comparable;
use crate::binder::{Binder, fail};
use crate::catalog::Collation;
use crate::parser::ast::SetOperator;
use crate::plan::{Column, ColumnId, Plan, not};

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        operator: SetOperator,
        all: bool,
        operands: Vec<Rows>,
    ) -> Result<Rows> {
        let labels: Vec<String> =
            operands[0].output.iter().map(|(label, _)| label.clone()).collect();
        let is_union = operator == SetOperator::Union;
        let types = common_types(operator, all, &operands)?;
        let collations = self.common_collations(&operands)?;
        let mut inputs = Vec::new();
        for (position, operand) in operands.into_iter().enumerate() {
            let is_left = (!is_union).then(|| Expr::bool(position == 0));
            inputs.push(self.operand(operand, &types, is_left)?);
        }
        let columns: Vec<Column> = types.into_iter().map(|ty| self.ids.column(ty)).collect();
        let (plan, columns) = match (is_union, all) {
            (true, true) => (Plan::Union { columns: columns.clone(), inputs }, columns),
            (true, false) => {
                self.deduplicated(Plan::Union { columns: columns.clone(), inputs }, &columns)
            }
            (false, _) => self.by_counts(operator, all, columns, inputs)?,
        };
        for (column, collation) in columns.iter().zip(collations) {
            self.set_collation(column.id, collation);
        }
        Ok(Rows::new(plan, &labels.into_iter().zip(columns).collect::<Vec<_>>()))
    }

    /// For each column of operands that have equally many.
    pub(super) fn common_collations(&self, operands: &[Rows]) -> Result<Vec<Option<Collation>>> {
        let column = |at: usize| operands.iter().map(move |operand| &operand.output[at].1);
        (0..operands[0].output.len()).map(|at| self.common_collation(column(at))).collect()
    }

    /// The operand in the result's types, with one more value if that is given.
    pub(super) fn operand(
        &mut self,
        rows: Rows,
        types: &[Type],
        more: Option<Expr>,
    ) -> Result<(Plan, Vec<ColumnId>)> {
        let values =
            rows.output.into_iter().zip(types).map(|((_, value), ty)| self.implicit(value, ty));
        let values: Vec<Expr> = values.chain(more.map(Ok)).collect::<Result<_>>()?;
        let ids: Vec<ColumnId> = values.iter().map(|_| self.ids.fresh()).collect();
        Ok((rows.plan.project(ids.iter().copied().zip(values).collect()), ids))
    }

    pub(super) fn deduplicated(&mut self, plan: Plan, columns: &[Column]) -> (Plan, Vec<Column>) {
        let (mut keys, columns) = self.as_keys(columns);
        if keys.is_empty() {
            // Without a key there would be a row even for no input.
            keys.push((self.ids.fresh(), Expr::bool(true)));
        }
        (plan.aggregate(keys, Vec::new()), columns)
    }

    fn as_keys(&mut self, columns: &[Column]) -> (Vec<(ColumnId, Expr)>, Vec<Column>) {
        let keyed = columns.iter().map(|column| {
            let key = self.ids.column(column.ty.clone());
            ((key.id, column.expr()), key)
        });
        keyed.unzip()
    }

    /// Counts each row on both sides; the two counts say how often the result has it.
    fn by_counts(
        &mut self,
        operator: SetOperator,
        all: bool,
        mut columns: Vec<Column>,
        inputs: Vec<(Plan, Vec<ColumnId>)>,
    ) -> Result<(Plan, Vec<Column>)> {
        let (keys, output) = self.as_keys(&columns);
        let is_left = columns.push_mut(self.ids.column(Type::Bool)).expr();
        let calls = [is_left.clone(), not(is_left)].map(|side| {
            let count = AggregateCall::new(AggregateFunction::Count, Vec::new(), Type::Int8);
            (self.ids.fresh(), AggregateCall { filter: Some(side), ..count })
        });
        let [left, right] = [0, 1].map(|side| Expr::Column(calls[side].0, Type::Int8));
        let input = Plan::Union { columns, inputs }.aggregate(keys, calls.into());
        let intersects = operator == SetOperator::Intersect;
        let plan = if all {
            let count = Expr::call(if intersects { "least" } else { "-" }, vec![left, right])?;
            Plan::Repeat { input: Box::new(input), count }
        } else {
            let on_right = if intersects { Comparison::Gt } else { Comparison::Eq };
            let tests = [(Comparison::Gt, left), (on_right, right)];
            input.filter(Expr::and(
                tests.map(|(how, count)| Expr::compare(how, count, Expr::int8(0))),
            ))
        };
        Ok((plan.select(&output), output))
    }
}

/// Operands meet in pairs, from the left.
pub fn common_types(operator: SetOperator, all: bool, operands: &[Rows]) -> Result<Vec<Type>> {
    let keyword = operator.keyword();
    let mut types: Vec<Type> = operands[0].output.iter().map(|(_, value)| value.ty()).collect();
    for operand in &operands[1..] {
        if operand.output.len() != types.len() {
            let message = format!("each {keyword} query must have the same number of columns");
            return fail(SqlState::SYNTAX_ERROR, message);
        }
        for (ty, (_, value)) in types.iter_mut().zip(&operand.output) {
            *ty = resolve::common_type(keyword, &[ty.clone(), value.ty()])?;
        }
    }
    if operator != SetOperator::Union || !all {
        types.iter().try_for_each(|ty| check_comparable(ty, "equality"))?;
    }
    Ok(types)
}
