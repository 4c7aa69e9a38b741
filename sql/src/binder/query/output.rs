//! The select list, and the clauses that may refer to it: `ORDER BY` and `DISTINCT`.

use freshet_expr::{Expr, SortKey};
use freshet_types::key::Order;
use freshet_types::{Result, SqlState, Type};

use super::Rows;
use crate::binder::coerce::check_comparable;
use crate::binder::expr::label;
use crate::binder::scope::Clause;
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast::{self, ExprKind};
use crate::plan::Plan;

const MAX_TARGETS: usize = 1664;

/// The values that a query computes last. The other fields hold positions among them.
pub struct List {
    labels: Vec<String>,
    /// One for each label, then those that only order or tell rows apart.
    pub exprs: Vec<Expr>,
    pub order: Vec<(usize, Order)>,
    distinct: Option<Distinct>,
}

enum Distinct {
    Rows,
    On(Vec<usize>),
}

impl List {
    pub fn new(targets: Vec<(String, Expr)>) -> List {
        let (labels, exprs) = targets.into_iter().unzip();
        List { labels, exprs, order: Vec::new(), distinct: None }
    }

    pub fn has_hidden(&self) -> bool {
        self.exprs.len() > self.labels.len()
    }

    /// Adds a column without a label. Nothing may be hidden yet.
    pub fn show(&mut self, expr: Expr) -> usize {
        self.labels.push(String::new());
        self.exprs.push(expr);
        self.exprs.len() - 1
    }

    pub fn intern(&mut self, expr: Expr) -> usize {
        self.exprs.iter().position(|known| *known == expr).unwrap_or_else(|| {
            self.exprs.push(expr);
            self.exprs.len() - 1
        })
    }

    /// The target that a bare name or a number stands for.
    fn referenced(&self, expr: &ast::Expr, clause: &str) -> Result<Option<usize>> {
        match &expr.kind {
            ExprKind::Column(parts) if parts.len() == 1 => {
                let mut named = (0..self.labels.len()).filter(|at| self.labels[*at] == parts[0]);
                let first = named.next();
                if first.is_some_and(|first| named.any(|at| self.exprs[at] != self.exprs[first])) {
                    let message = format!("{clause} \"{}\" is ambiguous", parts[0]);
                    return fail(SqlState::AMBIGUOUS_COLUMN, message);
                }
                Ok(first)
            }
            ExprKind::Number(digits) if let Ok(number) = digits.parse::<i32>() => {
                match usize::try_from(number).ok().filter(|n| (1..=self.labels.len()).contains(n)) {
                    Some(number) => Ok(Some(number - 1)),
                    None => fail(
                        SqlState::INVALID_COLUMN_REFERENCE,
                        format!("{clause} position {number} is not in select list"),
                    ),
                }
            }
            ExprKind::Number(_) | ExprKind::String(_) | ExprKind::Null | ExprKind::Bool(_) => {
                fail(SqlState::SYNTAX_ERROR, format!("non-integer constant in {clause}"))
            }
            _ => Ok(None),
        }
    }
}

impl<'a> Binder<'a> {
    pub(in crate::binder) fn targets(
        &mut self,
        targets: &'a [ast::Target],
    ) -> Result<Vec<(String, Expr)>> {
        let mut bound = Vec::new();
        for ast::Target { expr, label: given } in targets {
            match self.expansion(expr)? {
                Some(columns) => bound.extend(columns),
                None => bound.push((
                    given.as_deref().unwrap_or_else(|| label(expr)).into(),
                    self.expr(expr)?,
                )),
            }
            if bound.len() > MAX_TARGETS {
                let message = format!("target lists can have at most {MAX_TARGETS} entries");
                return fail(SqlState::TOO_MANY_COLUMNS, message);
            }
        }
        Ok(bound)
    }

    /// A key of `clause`, which may name a target. Only in `GROUP BY` does a column
    /// of the input go before a label.
    pub(super) fn key(
        &mut self,
        list: &mut List,
        key: &'a ast::Expr,
        clause: Clause,
    ) -> Result<Expr> {
        let is_input = clause.name == "GROUP BY"
            && matches!(&key.kind, ExprKind::Column(parts) if self.is_local_column(&parts[0]));
        let position = if is_input { None } else { list.referenced(key, clause.name).at(key.at)? };
        let expr = match position {
            Some(position) => {
                list.exprs[position] = self.settle(list.exprs[position].clone())?;
                list.exprs[position].clone()
            }
            None => self.expr_in(clause, key).and_then(|key| self.settle(key))?,
        };
        let purpose = if clause.name == "ORDER BY" { "ordering" } else { "equality" };
        check_comparable(&expr.ty(), purpose).at(key.at).and(Ok(expr))
    }

    pub(super) fn order_by(&mut self, list: &mut List, keys: &'a [ast::SortKey]) -> Result<()> {
        for key in keys {
            let expr = self.key(list, &key.expr, Clause::output("ORDER BY"))?;
            let position = list.intern(expr);
            if list.order.iter().all(|(known, _)| *known != position) {
                list.order.push((position, key.order));
            }
        }
        Ok(())
    }

    /// Follows `order_by`. No keys mean whole rows.
    pub(super) fn distinct(&mut self, list: &mut List, on: &'a [ast::Expr]) -> Result<()> {
        if on.is_empty() {
            if list.has_hidden() {
                let message =
                    "for SELECT DISTINCT, ORDER BY expressions must appear in select list";
                return fail(SqlState::INVALID_COLUMN_REFERENCE, message);
            }
            for expr in &mut list.exprs {
                *expr = self.settle(expr.clone())?;
                check_comparable(&expr.ty(), "equality")?;
            }
            list.distinct = Some(Distinct::Rows);
            return Ok(());
        }
        let mut keys = Vec::new();
        for key in on {
            let expr = self.key(list, key, Clause::output("DISTINCT ON"))?;
            keys.push(list.intern(expr));
        }
        let leading = list.order.iter().take_while(|(at, _)| keys.contains(at)).count();
        for key in &keys {
            match list.order.iter().position(|(at, _)| at == key) {
                Some(position)
                    if position < leading
                        || list.order[leading..].iter().all(|(at, _)| keys.contains(at)) => {}
                None if list.order.iter().all(|(at, _)| keys.contains(at)) => {
                    list.order.push((*key, Order::ASC))
                }
                _ => {
                    let message =
                        "SELECT DISTINCT ON expressions must match initial ORDER BY expressions";
                    return fail(SqlState::INVALID_COLUMN_REFERENCE, message).at(on[0].at);
                }
            }
        }
        list.distinct = Some(Distinct::On(keys));
        Ok(())
    }

    pub(super) fn output(&mut self, plan: Plan, list: List) -> Rows {
        let List { labels, mut exprs, order, distinct } = list;
        let typed: Vec<usize> =
            (0..exprs.len()).filter(|at| exprs[*at].ty() != Type::Unknown).collect();
        let computed = typed.iter().map(|at| std::mem::replace(&mut exprs[*at], Expr::bool(true)));
        let (mut plan, mut columns) = self.projected(plan, computed.collect());
        if let Some(Distinct::Rows) = distinct {
            (plan, columns) = self.deduplicated(plan, &columns);
        }
        typed.iter().zip(&columns).for_each(|(at, column)| exprs[*at] = column.expr());
        let sort_key =
            |(at, order): &(usize, Order)| SortKey { expr: exprs[*at].clone(), order: *order };
        if let Some(Distinct::On(keys)) = distinct {
            let within = order.iter().filter(|(at, _)| !keys.contains(at)).map(sort_key).collect();
            plan = plan.top_k(
                keys.iter().map(|at| exprs[*at].clone()).collect(),
                within,
                Expr::int8(1),
            );
        }
        let order = order.iter().map(sort_key).collect();
        Rows { plan, output: labels.into_iter().zip(exprs).collect(), order }
    }
}
