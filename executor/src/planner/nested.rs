//! Plans a side of a join as a query of its own, whose parameters are a row of the other side.
//!
//! ```sql
//! SELECT * FROM users u, LATERAL (SELECT * FROM orders WHERE user_id = u.id ORDER BY at LIMIT 1) o
//! -- is optimised to a join with the first order of every user. For one user, that side is
//! SELECT * FROM orders WHERE user_id = $1 ORDER BY at LIMIT 1
//! ```

use std::sync::Arc;

use freshet_expr::{Comparison, Expr};
use freshet_sql::plan::{ColumnId, columns_of};
use freshet_sql::{Plan, drop_anchors};
use freshet_types::Result;

use super::aggregate::needs_first_rows;
use super::{Planned, Planner, position};
use crate::access::Paths;
use crate::keys::same_key_column;
use crate::operators::join::Nested;

/// Whether the plan reads one scan, through operators that could stop early or pass a condition on.
pub(super) fn is_over_one_scan(mut plan: &Plan) -> bool {
    while let Plan::Filter { input, .. }
    | Plan::Project { input, .. }
    | Plan::TopK { input, .. }
    | Plan::Aggregate { input, .. } = plan
    {
        plan = input;
    }
    matches!(plan, Plan::Scan { .. })
}

/// Whether it needs only the first few rows of each key.
pub(super) fn stops_early(plan: &Plan) -> bool {
    plan.operators().any(|plan| match plan {
        Plan::Aggregate { calls, .. } => needs_first_rows(calls),
        other => matches!(other, Plan::TopK { .. }),
    })
}

/// The column that a conjunct equates with a value which is the same for all rows.
fn fixed_column(conjunct: &Expr) -> Option<ColumnId> {
    let Expr::Compare(Comparison::Eq | Comparison::NotDistinct, left, right) = conjunct else {
        return None;
    };
    let fixed = |column, value| same_key_column(column).filter(|_| columns_of([value]).is_empty());
    fixed(left, &**right).or_else(|| fixed(right, &**left))
}

/// The rows of `plan` that pass some conjuncts, with those as near its scan as they can be. `None` if they
/// leave more than one partition of a limit, or more than one group.
#[recursive::recursive]
fn restrict(plan: &Plan, mut conjuncts: Vec<Expr>) -> Option<Plan> {
    let mut plan = plan.clone();
    let beneath = |conjuncts: &mut Vec<Expr>, columns: &[(ColumnId, Expr)]| {
        for conjunct in conjuncts {
            conjunct.replace_columns(&mut |id, _| {
                Some(columns.iter().find(|it| it.0 == id)?.1.clone())
            });
        }
    };
    let mut passed = match &mut plan {
        Plan::Scan { .. } => return Some(plan.filter(Expr::and(conjuncts))),
        Plan::Filter { input, predicate } => {
            conjuncts.splice(..0, predicate.clone().into_conjuncts());
            return restrict(input, conjuncts);
        }
        Plan::Project { columns, .. } => {
            beneath(&mut conjuncts, columns);
            std::mem::take(&mut conjuncts)
        }
        Plan::TopK { partition, .. } => {
            let keys =
                std::mem::take(partition).iter().map(same_key_column).collect::<Option<_>>()?;
            take_equalities(&mut conjuncts, keys)?
        }
        Plan::Aggregate { keys, .. } => {
            let mut passed =
                take_equalities(&mut conjuncts, keys.iter().map(|(id, _)| *id).collect())?;
            beneath(&mut passed, keys);
            passed
        }
        _ => return None,
    };
    let input = plan.inputs_mut().remove(0);
    *input = restrict(input, std::mem::take(&mut passed))?;
    Some(plan.filter(Expr::and(conjuncts)))
}

/// Takes out a conjunct that fixes each of these columns. Those go before all others, so none may fail.
fn take_equalities(conjuncts: &mut Vec<Expr>, columns: Vec<ColumnId>) -> Option<Vec<Expr>> {
    let mut taken = Vec::new();
    for column in columns {
        let fixes =
            |conjunct: &Expr| fixed_column(conjunct) == Some(column) && !conjunct.can_fail();
        if !taken.iter().any(fixes) {
            taken.push(conjuncts.remove(conjuncts.iter().position(fixes)?));
        }
    }
    Some(taken)
}

impl Planner<'_> {
    /// `plan` is [over one scan](is_over_one_scan), and has been `planned` with that `scan`. `None` if no
    /// index would gain from the parameters.
    pub(super) fn nested(
        &mut self,
        (plan, planned, scan): (&Plan, &Planned, Arc<Paths>),
        other: &Planned,
        condition: &Expr,
        has_keys: bool,
    ) -> Result<Option<Nested>> {
        let mut first_parameter = 0;
        for expr in plan.operators().flat_map(Plan::exprs).chain([condition]) {
            expr.visit(&mut |node| {
                if let Expr::Parameter(at, _) = node {
                    first_parameter = first_parameter.max(at + 1);
                }
            });
        }
        let (mut condition, mut columns) = (condition.clone(), Vec::new());
        drop_anchors(&mut condition);
        condition.replace_columns(&mut |id, ty| {
            columns.push(position(&other.ids, id).ok()?);
            Some(Expr::Parameter(first_parameter + columns.len() - 1, ty.clone()))
        });
        let Some(restricted) = restrict(plan, condition.into_conjuncts()) else { return Ok(None) };
        self.has_one_group = true;
        let rows = self.with_limit(stops_early(plan), |planner| planner.plan(&restricted, &[]));
        self.has_one_group = false;
        let (node, own) = (rows?.select(planned.ids.clone())?.node, self.last_scan.take());
        let gains = own.is_some_and(|own| {
            let paths = own.paths.iter().chain(own.alternatives.iter().flatten());
            let constraints = paths
                .flat_map(|path| path.constraints.iter().chain(path.alternatives.iter().flatten()));
            constraints.into_iter().any(|constraint| constraint.reads_parameter(first_parameter))
        });
        Ok(gains.then_some(Nested { node, columns, first_parameter, scan, has_keys }))
    }
}
