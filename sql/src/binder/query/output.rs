//! The select list, and the clauses that may refer to it: `ORDER BY` and `DISTINCT`.

use freshet_expr::{Expr, SortKey};
use freshet_types::key::Order;
use freshet_types::{Result, SqlState, Type};

use super::Rows;
use crate::binder::coerce::check_comparable;
use crate::binder::scope::Clause;
use crate::binder::{Binder, Locate, fail};
use crate::parser::ast::{self, ExprKind};
use crate::parser::label;
use crate::plan::Plan;

const MAX_TARGETS: usize = 1664;

/// The values that a query computes last. The other fields hold positions among them.
pub struct List {
    labels: Vec<String>,
    /// One for each label, then those that only order or tell rows apart.
    pub exprs: Vec<Expr>,
    pub order: Vec<(usize, Order)>,
    /// It has an `ORDER BY` of its own, and not just the order of its input or of `DISTINCT ON`.
    is_sorted: bool,
    /// With grouping sets, the targets that they have named.
    pub grouped: Option<Vec<usize>>,
    distinct: Option<Distinct>,
}

enum Distinct {
    Rows,
    On(Vec<usize>),
}

impl List {
    pub fn new(targets: Vec<(String, Expr)>) -> List {
        let (labels, exprs) = targets.into_iter().unzip();
        List { labels, exprs, order: Vec::new(), is_sorted: false, grouped: None, distinct: None }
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

    /// Two equal targets that grouping sets name are two keys, since a set may have only one.
    fn set_apart(&mut self, target: usize) {
        let Some(grouped) = self.grouped.as_mut().filter(|it| !it.contains(&target)) else {
            return;
        };
        while grouped.iter().any(|other| self.exprs[*other] == self.exprs[target]) {
            self.exprs[target] = Expr::Coalesce(vec![self.exprs[target].clone()]);
        }
        grouped.push(target);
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
                None => {
                    let (value, collation) = self.with_collation(|binder| binder.expr(expr))?;
                    let collations = &mut self.level().target_collations;
                    collations.resize(bound.len(), None);
                    collations.push(collation);
                    bound.push((given.as_deref().unwrap_or_else(|| label(expr)).into(), value));
                }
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
                if clause.name == "GROUP BY" {
                    list.set_apart(position);
                }
                list.exprs[position].clone()
            }
            None => self.expr_in(clause, key).and_then(|key| self.settle(key))?,
        };
        let purpose = if clause.name == "ORDER BY" { "ordering" } else { "equality" };
        check_comparable(&expr.ty(), purpose).at(key.at).and(Ok(expr))
    }

    pub(super) fn order_by(&mut self, list: &mut List, keys: &'a [ast::SortKey]) -> Result<()> {
        list.is_sorted = !keys.is_empty();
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

    /// Computes the list. As in PostgreSQL, where rows are sorted, the sets and the calls with
    /// effects that are no keys wait until `DISTINCT ON` has chosen its rows and they are in order.
    pub(super) fn output(&mut self, plan: Plan, mut list: List) -> Rows {
        for key in 0..list.order.len() {
            if let Some(oid) = self.sorted_oid(&list.exprs[list.order[key].0]) {
                list.order[key].0 = list.intern(oid);
            }
        }
        let late = self.postponed(&list);
        let List { labels, mut exprs, order, distinct, .. } = list;
        let typed: Vec<usize> =
            (0..exprs.len()).filter(|at| exprs[*at].ty() != Type::Unknown).collect();
        let early: Vec<usize> = typed.iter().copied().filter(|at| !late.contains(at)).collect();
        let mut plan = if late.is_empty() {
            self.compute(plan, &mut exprs, &early)
        } else {
            self.compute_beside(plan, &mut exprs, &early)
        };
        if let Some(Distinct::Rows) = distinct {
            let mut columns = plan.columns();
            (plan, columns) = self.deduplicated(plan, &columns);
            typed.iter().zip(&columns).for_each(|(at, column)| exprs[*at] = column.expr());
        }
        let sort_keys = |exprs: &[Expr], skipped: &[usize]| -> Vec<SortKey> {
            let keys = order.iter().filter(|(at, _)| !skipped.contains(at));
            keys.map(|(at, order)| SortKey { expr: exprs[*at].clone(), order: *order }).collect()
        };
        if let Some(Distinct::On(keys)) = distinct {
            let partition = keys.iter().map(|at| exprs[*at].clone()).collect();
            plan = plan.top_k(partition, sort_keys(&exprs, &keys), Expr::int8(1));
        }
        if !late.is_empty() {
            let level = self.level();
            let has_effects = exprs.iter().any(|expr| level.has_effects(expr));
            let read = level.reach(&exprs).into_iter().map(|id| Expr::Column(id, Type::Unknown));
            let harmless: Vec<Expr> = read.filter(|column| !level.has_effects(column)).collect();
            plan = self.provide(plan, &harmless);
            if has_effects {
                plan = plan.sort(sort_keys(&exprs, &[]));
            }
            plan = self.compute(plan, &mut exprs, &typed);
        }
        for (expr, collation) in exprs.iter().zip(self.level().target_collations.clone()) {
            if let Expr::Column(id, _) = expr {
                self.set_collation(*id, collation);
            }
        }
        let order = sort_keys(&exprs, &[]);
        Rows { plan, output: labels.into_iter().zip(exprs).collect(), order }
    }

    /// The positions of the values that are computed after the sort.
    fn postponed(&mut self, list: &List) -> Vec<usize> {
        let mut keys: Vec<usize> = list.order.iter().map(|(at, _)| *at).collect();
        let postpones_sets = match &list.distinct {
            _ if keys.is_empty() => return Vec::new(),
            Some(Distinct::On(_)) if !list.is_sorted => return Vec::new(),
            Some(Distinct::Rows) => return Vec::new(),
            Some(Distinct::On(on)) => {
                keys.extend(on);
                // Sets run in step, so one among the keys takes the others with it.
                !self.level().returns_set(keys.iter().map(|at| &list.exprs[*at]))
            }
            None => false,
        };
        let level = self.level();
        let is_late = |at: &usize| match &list.exprs[*at] {
            _ if keys.contains(at) => false,
            expr if level.returns_set([expr]) => postpones_sets,
            expr => level.has_effects(expr),
        };
        (0..list.exprs.len()).filter(is_late).collect()
    }

    /// Replaces the chosen expressions with new columns, which are all that the plan then gives.
    fn compute(&mut self, plan: Plan, exprs: &mut [Expr], chosen: &[usize]) -> Plan {
        let values = chosen.iter().map(|at| std::mem::replace(&mut exprs[*at], Expr::bool(true)));
        let (plan, columns) = self.projected(plan, values.collect());
        chosen.iter().zip(&columns).for_each(|(at, column)| exprs[*at] = column.expr());
        plan
    }

    /// As [`Binder::compute`], but the plan keeps its other columns.
    fn compute_beside(&mut self, plan: Plan, exprs: &mut [Expr], chosen: &[usize]) -> Plan {
        match self.compute(plan, exprs, chosen) {
            Plan::Project { input, columns } => input.extend(columns),
            _ => unreachable!("a list ends in a projection"),
        }
    }
}
