//! Subqueries in expressions. Each becomes the right side of a join, and one column.

use freshet_expr::{AggregateCall, AggregateFunction, Expr};
use freshet_types::{Error, Result, SqlState, Type, Value};

use super::operator::Side;
use super::{fields_of, record};
use crate::binder::pending::Pending;
use crate::binder::{Binder, fail};
use crate::parser::ast;
use crate::plan::{JoinKind, Plan, Query, columns_of, not};

impl<'a> Binder<'a> {
    fn subquery(&mut self, query: &'a ast::Query) -> Result<Query> {
        let clause = self.level().clause;
        if !clause.subqueries {
            return Err(Error::unsupported(format!("a subquery in {}", clause.name)));
        }
        self.query(query)
    }

    fn one_column(&mut self, query: &'a ast::Query) -> Result<(Query, Expr)> {
        let query = self.subquery(query)?;
        match &query.output[..] {
            [(_, column)] => Ok(column.expr()).map(|value| (query, value)),
            _ => fail(SqlState::SYNTAX_ERROR, "subquery must return only one column"),
        }
    }

    pub(super) fn scalar_subquery(&mut self, query: &'a ast::Query) -> Result<Expr> {
        let (query, value) = self.one_column(query)?;
        self.collations.add(self.common_collation([&value])?);
        // Without `FROM`, a correlated subquery is its expression. Its volatile calls are then made
        // only for the rows that are read, and in their order.
        if let Plan::Project { input, columns } = &query.plan
            && let [(_, only)] = &columns[..]
            && input.is_unit()
            && only.is_volatile()
            && !columns_of([only]).is_empty()
        {
            return Ok(only.clone());
        }
        Ok(self.single(query.plan, value))
    }

    /// The fields of a subquery's only row.
    pub(in crate::binder) fn row_subquery(&mut self, query: &'a ast::Query) -> Result<Vec<Expr>> {
        let Query { plan, output, .. } = self.subquery(query)?;
        let row = record(output.iter().map(|(_, column)| column.expr()).collect());
        Ok(fields_of(self.single(plan, row)))
    }

    pub(super) fn array_subquery(&mut self, query: &'a ast::Query) -> Result<Expr> {
        let (Query { plan, order, .. }, value) = self.one_column(query)?;
        if value.ty().element().is_some() {
            return Err(Error::unsupported("a multidimensional array"));
        }
        let array = self.ids.column(Type::array(value.ty()));
        let call = AggregateCall::new(AggregateFunction::ArrayAgg, vec![value], array.ty.clone());
        let plan = plan.aggregate(Vec::new(), vec![(array.id, AggregateCall { order, ..call })]);
        let empty = Expr::Literal(Value::List(Vec::new()), array.ty.clone());
        Ok(self.single(plan, Expr::Coalesce(vec![array.expr(), empty])))
    }

    pub(super) fn single(&mut self, plan: Plan, value: Expr) -> Expr {
        let column = self.ids.column(value.ty());
        let plan = plan.project(vec![(column.id, value)]);
        // These clauses must recognise a subquery of the select list when they repeat it.
        if matches!(self.level().clause.name, "GROUP BY" | "ORDER BY" | "DISTINCT ON") {
            let ids = self.ids.clone();
            let canonical = |plan: &Plan| {
                let mut plan = plan.clone();
                plan.renumber(&mut ids.clone());
                plan
            };
            let wanted = canonical(&plan);
            for (id, pending) in &self.level().pending {
                if let Pending::Subquery { kind: JoinKind::Single, plan, .. } = pending
                    && canonical(plan) == wanted
                {
                    return Expr::Column(*id, column.ty);
                }
            }
        }
        let (kind, condition) = (JoinKind::Single, Expr::bool(true));
        self.level().pending.insert(column.id, Pending::Subquery { kind, plan, condition });
        column.expr()
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query) -> Result<Expr> {
        // The select list is not evaluated, not even for its effects.
        let mut plan = self.subquery(query)?.plan;
        while let Plan::Project { input, .. } = plan {
            plan = *input;
        }
        Ok(self.mark(plan, Expr::bool(true)))
    }

    /// `ALL` holds where no row fails the test.
    pub(super) fn quantified_subquery(
        &mut self,
        symbol: &str,
        all: bool,
        operand: &'a ast::Expr,
        query: &'a ast::Query,
    ) -> Result<Expr> {
        let (left, query) = (self.side(operand)?, self.subquery(query)?);
        let mut columns: Vec<Expr> = query.output.iter().map(|(_, column)| column.expr()).collect();
        let width = if let Side::Row(fields) = &left { fields.len() } else { 1 };
        if columns.len() != width {
            let amount = if columns.len() > width { "many" } else { "few" };
            return fail(SqlState::SYNTAX_ERROR, format!("subquery has too {amount} columns"));
        }
        self.collations.add(self.common_collation(&columns)?);
        let right = match left {
            Side::Row(_) => Side::Row(columns),
            Side::Value(_) => Side::Value(columns.remove(0)),
        };
        let test = self.between_sides(symbol, left, right)?;
        let test = self.require(test, &Type::Bool, if all { "ALL" } else { "ANY" })?;
        Ok(if all { not(self.mark(query.plan, not(test))) } else { self.mark(query.plan, test) })
    }

    fn mark(&mut self, plan: Plan, condition: Expr) -> Expr {
        let mark = self.ids.column(Type::Bool);
        let kind = JoinKind::Mark(mark.id);
        self.level().pending.insert(mark.id, Pending::Subquery { kind, plan, condition });
        mark.expr()
    }
}
