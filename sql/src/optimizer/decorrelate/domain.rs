//! Detaches any subquery, by running it for all the distinct outer values at once.
//!
//! ```sql
//! SELECT sum(x) FROM u WHERE u.a < t.a
//! -- becomes, joined on d.a IS NOT DISTINCT FROM t.a,
//! SELECT d.a, sum(x) FROM (SELECT DISTINCT a FROM t) d JOIN u ON u.a < d.a GROUP BY d.a
//! ```
//!
//! The domain is joined in below the lowest operator that reads an outer column. Every operator
//! above carries its columns, and keeps rows with different values in them apart.

use freshet_expr::{Comparison, Expr};
use freshet_types::Result;
use recursive::recursive;

use super::{Decorrelation, counts_of_nothing, mentions};
use crate::optimizer::exprs::{Substitution, definition, equal, substitute, substitute_in_tree};
use crate::optimizer::nulls::{is_never_null, present_columns};
use crate::optimizer::shared::share;
use crate::plan::{Column, ColumnId, ColumnSet, JoinKind, Plan, columns_of, rename_in};

struct Domain {
    /// The distinct values of `keys`, in a form that is cheap to copy.
    plan: Plan,
    /// The outer columns, then the exact form of each that has several spellings: `1.0` and `1.00`
    /// are equal, but a subquery can tell them apart.
    keys: Vec<Expr>,
    outer: ColumnSet,
    /// The outer columns that are never NULL.
    present: ColumnSet,
}

impl Domain {
    /// How a plan that carries the domain in `carried` reads the outer columns.
    fn substitution(&self, carried: &[Column]) -> Substitution {
        self.outer.iter().copied().zip(carried.iter().map(Column::expr)).collect()
    }

    /// The conjuncts that hold where two rows have the same value of the domain.
    fn same(&self, left: impl IntoIterator<Item = Expr>, right: &[Column]) -> Vec<Expr> {
        let same = |(at, (left, right)): (usize, (Expr, &Column))| {
            let is_present = at >= self.outer.len() || is_never_null(&self.keys[at], &self.present);
            right.ty.is_comparable().then(|| match is_present {
                true => equal(left, right.expr()),
                false => Expr::compare(Comparison::NotDistinct, left, right.expr()),
            })
        };
        left.into_iter().zip(right).enumerate().filter_map(same).collect()
    }
}

impl Decorrelation<'_> {
    /// Returns `rows` without its references to `outer`, and the conjuncts that join it to `left`.
    pub(super) fn join_domain(
        &mut self,
        left: &mut Plan,
        rows: Plan,
        outer: &[Column],
        guards: &[Expr],
    ) -> Result<(Plan, Vec<Expr>)> {
        let spelled = outer.iter().filter(|c| c.ty.has_spellings() || !c.ty.is_comparable());
        let exact = spelled.map(|column| Expr::exact(column.expr()));
        let keys: Vec<Expr> = outer.iter().map(Column::expr).chain(exact).collect();

        let source = source(left, &columns_of(keys.iter().chain(guards)));
        let present = present_columns(source, self.catalog);
        share(source, self.ids);
        let (source, new) = self.copy(source)?;
        let renamed = |expr: &Expr| {
            let mut expr = expr.clone();
            rename_in(&mut expr, &new);
            expr
        };
        let distinct = keys.iter().map(|key| (self.ids.fresh(), renamed(key))).collect();
        let mut plan =
            source.filter(Expr::and(guards.iter().map(renamed))).aggregate(distinct, Vec::new());
        share(&mut plan, self.ids);

        let domain = Domain { plan, keys, outer: outer.iter().map(|c| c.id).collect(), present };
        let (rows, carried) = self.carry(rows, &domain, true)?;
        Ok((rows, domain.same(domain.keys.iter().cloned(), &carried)))
    }

    fn read_domain(&mut self, domain: &Domain) -> Result<(Plan, Vec<Column>)> {
        let (plan, _) = self.copy(&domain.plan)?;
        let columns = plan.columns();
        Ok((plan, columns))
    }

    fn fresh_like(&mut self, columns: &[Column]) -> Vec<Column> {
        columns.iter().map(|column| self.ids.column(column.ty.clone())).collect()
    }

    /// What `plan` gives for each value of the domain, and the columns that have that value.
    #[recursive]
    fn carry(
        &mut self,
        mut plan: Plan,
        domain: &Domain,
        is_top: bool,
    ) -> Result<(Plan, Vec<Column>)> {
        if !mentions(&plan, &domain.outer) {
            let (values, carried) = self.read_domain(domain)?;
            return Ok((plan.cross_join(values), carried));
        }
        match plan {
            Plan::Join { kind, left, right, condition } => {
                return self.carry_join(kind, *left, *right, condition, domain);
            }
            Plan::Union { ref mut columns, ref mut inputs } => {
                let carried = self.fresh_like(&domain.plan.columns());
                columns.extend(carried.clone());
                for (input, listed) in inputs {
                    self.carry_listed(input, listed, domain)?;
                }
                return Ok((plan, carried));
            }
            Plan::Recursive { id, ref mut columns, ref mut seed, ref mut step, .. } => {
                let carried = self.fresh_like(&domain.plan.columns());
                columns.extend(carried.clone());
                self.correlate_working_table(&mut step.0, id, domain);
                self.carry_listed(&mut seed.0, &mut seed.1, domain)?;
                self.carry_listed(&mut step.0, &mut step.1, domain)?;
                return Ok((plan, carried));
            }
            _ => {}
        }
        let input = plan.inputs_mut().remove(0);
        let (new_input, mut carried) = self.carry(std::mem::take(input), domain, false)?;
        *input = new_input;
        let substitution = domain.substitution(&carried);
        plan.exprs_mut().into_iter().for_each(|expr| substitute(expr, &substitution));
        match &mut plan {
            Plan::Project { columns, .. } => columns.extend(carried.iter().map(definition)),
            Plan::TopK { partition, .. } | Plan::Window { partition, .. } => {
                partition.splice(..0, carried.iter().map(Column::expr));
            }
            Plan::Aggregate { keys, .. } => {
                let is_global = keys.is_empty();
                let grouped = self.fresh_like(&carried);
                keys.splice(..0, grouped.iter().zip(&carried).map(|(key, c)| (key.id, c.expr())));
                carried = grouped;
                if is_global && !is_top {
                    return self.restore_empty_groups(plan, &carried, domain);
                }
            }
            _ => {}
        }
        Ok((plan, carried))
    }

    fn carry_listed(
        &mut self,
        input: &mut Plan,
        listed: &mut Vec<ColumnId>,
        domain: &Domain,
    ) -> Result<()> {
        let (plan, carried) = self.carry(std::mem::take(input), domain, false)?;
        *input = plan;
        listed.extend(carried.iter().map(|column| column.id));
        Ok(())
    }

    fn carry_join(
        &mut self,
        kind: JoinKind,
        mut left: Plan,
        mut right: Plan,
        mut condition: Expr,
        domain: &Domain,
    ) -> Result<(Plan, Vec<Column>)> {
        if kind == JoinKind::Inner
            && !mentions(&left, &domain.outer)
            && !mentions(&right, &left.column_set())
        {
            std::mem::swap(&mut left, &mut right);
        }
        let (left, carried) = self.carry(left, domain, false)?;
        let substitution = domain.substitution(&carried);
        substitute(&mut condition, &substitution);
        if kind != JoinKind::Full {
            // The right side now depends on the left, and has its own turn later.
            substitute_in_tree(&mut right, &substitution);
            return Ok((left.join(kind, right, condition), carried));
        }
        let (right, other) = self.carry(right, domain, false)?;
        let mut on = domain.same(carried.iter().map(Column::expr), &other);
        on.push(condition);
        let either = self.fresh_like(&carried);
        let values = (either.iter().zip(carried.iter().zip(&other)))
            .map(|(column, (a, b))| (column.id, Expr::Coalesce(vec![a.expr(), b.expr()])));
        Ok((left.join(kind, right, Expr::and(on)).extend(values.collect()), either))
    }

    /// A global aggregate has a row for every value of the domain, even one without input.
    fn restore_empty_groups(
        &mut self,
        mut groups: Plan,
        keys: &[Column],
        domain: &Domain,
    ) -> Result<(Plan, Vec<Column>)> {
        let mut counts = Vec::new();
        if let Plan::Aggregate { calls, .. } = &mut groups {
            for (id, call) in calls.iter_mut().filter(|(_, call)| call.function.counts()) {
                let original = std::mem::replace(id, self.ids.fresh());
                let renamed = [(*id, call.clone())];
                counts.extend(counts_of_nothing(&renamed).map(|(_, count)| (original, count)));
            }
        }
        let (values, carried) = self.read_domain(domain)?;
        let on = Expr::and(domain.same(carried.iter().map(Column::expr), keys));
        Ok((values.join(JoinKind::Left, groups, on).extend(counts), carried))
    }

    /// The working table will have the rows of all values of the domain, so a step reads those of
    /// its own value.
    #[recursive]
    fn correlate_working_table(&mut self, plan: &mut Plan, recursion: usize, domain: &Domain) {
        match plan {
            Plan::WorkingTable { id, columns } if *id == recursion => {
                let carried = self.fresh_like(&domain.plan.columns());
                columns.extend(carried.clone());
                let own = Expr::and(domain.same(domain.keys.iter().cloned(), &carried));
                *plan = std::mem::take(plan).filter(own);
            }
            _ => {
                for input in plan.inputs_mut() {
                    self.correlate_working_table(input, recursion, domain);
                }
            }
        }
    }
}

/// The lowest part of `plan` that has the same values of `columns` as all of it.
#[recursive]
fn source<'a>(plan: &'a mut Plan, columns: &ColumnSet) -> &'a mut Plan {
    let keeps_every_row = match plan {
        Plan::Project { .. } | Plan::Window { .. } | Plan::Join { kind: JoinKind::Left, .. } => {
            true
        }
        Plan::Join { kind: JoinKind::Inner, right, condition, .. } => {
            *condition == Expr::bool(true)
                && matches!(&**right, Plan::Aggregate { keys, .. } if keys.is_empty())
        }
        _ => false,
    };
    if keeps_every_row && columns.is_subset(&plan.inputs()[0].column_set()) {
        return source(plan.inputs_mut().remove(0), columns);
    }
    plan
}
