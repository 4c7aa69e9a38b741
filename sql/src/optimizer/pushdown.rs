//! Moves each conjunct of a filter or a join condition to the lowest operator that can decide it.
//!
//! ```sql
//! SELECT * FROM t, u WHERE t.k = u.k AND u.n > 0 AND t.a IN (SELECT a FROM v)
//! -- becomes
//! (t SEMI JOIN v ON t.a = v.a) JOIN (SELECT * FROM u WHERE n > 0) u ON t.k = u.k
//! ```
//!
//! A volatile conjunct stays where it was written. One that can fail passes joins, as it does in
//! PostgreSQL, but not an operator that drops rows by counting or ranking them.

use freshet_expr::Expr;
use freshet_types::{Type, Value};
use recursive::recursive;

use super::constants::{implied_by_or, implied_equalities};
use super::exprs::{Substitution, can_copy, conjunction, reads_any, reads_only, split, substitute};
use super::join_graph::{JoinGraph, inner_join};
use super::nulls::{is_never_null, present_columns};
use super::outer_joins;
use crate::catalog::Catalog;
use crate::plan::{Column, ColumnId, ColumnSet, JoinKind, Plan, not};

pub fn push_down(plan: Plan, catalog: &Catalog) -> Plan {
    Pushdown { catalog }.enter(plan, Vec::new())
}

struct Pushdown<'a> {
    catalog: &'a Catalog,
}

impl Pushdown<'_> {
    /// As `push`, for the top of a tree of joins.
    fn enter(&self, mut plan: Plan, conjuncts: Vec<Expr>) -> Plan {
        outer_joins::weaken(&mut plan, conjuncts.iter().collect());
        self.push(plan, conjuncts)
    }

    /// The rows of `plan` that meet `conjuncts`, none of which is volatile.
    #[recursive]
    fn push(&self, plan: Plan, mut conjuncts: Vec<Expr>) -> Plan {
        if conjuncts.iter().any(is_never_true) {
            return Plan::empty(plan.columns());
        }
        match plan {
            Plan::Filter { input, predicate } => {
                let mut all = split(predicate);
                all.append(&mut conjuncts);
                let volatile = extract(&mut all, Expr::is_volatile);
                self.push(*input, all).filter(Expr::and(volatile))
            }
            Plan::Join { kind: JoinKind::Inner, .. } => self.inner_joins(plan, conjuncts),
            Plan::Join { kind: JoinKind::Mark(mark), left, right, condition } => {
                self.mark_join(mark, *left, *right, condition, conjuncts)
            }
            Plan::Join { kind, left, right, condition } => {
                self.join(kind, *left, *right, condition, conjuncts)
            }
            Plan::Union { columns, inputs } => {
                let push = |(input, listed): (Plan, Vec<ColumnId>)| {
                    let source = |(column, id): (&Column, &ColumnId)| {
                        (column.id, Expr::Column(*id, column.ty.clone()))
                    };
                    let sources = columns.iter().zip(&listed).map(source).collect();
                    (self.enter(input, substituted(conjuncts.clone(), &sources)), listed)
                };
                let inputs = inputs.into_iter().map(push).collect();
                Plan::Union { columns, inputs }
            }
            plan => {
                let mut passing = passing(&plan, &mut conjuncts);
                let plan = plan.map_inputs(|input| self.enter(input, std::mem::take(&mut passing)));
                plan.filter(conjunction(conjuncts))
            }
        }
    }

    fn inner_joins(&self, plan: Plan, above: Vec<Expr>) -> Plan {
        let mut graph = JoinGraph::of(plan);
        let mut conjuncts = std::mem::take(&mut graph.conjuncts);
        conjuncts.extend(above);
        conjuncts.extend(implied_equalities(&conjuncts, &graph.inputs));
        let volatile = extract(&mut conjuncts, Expr::is_volatile);

        let mut filters = vec![Vec::new(); graph.inputs.len()];
        let mut conditions = filters.clone();
        for conjunct in conjuncts {
            match graph.inputs_of(&conjunct)[..] {
                [] => filters[0].push(conjunct),
                [only] => filters[only].push(conjunct),
                ref read @ [.., last] => {
                    for at in read {
                        let is_local = |expr: &Expr| graph.inputs_of(expr) == [*at];
                        filters[*at].extend(implied_by_or(&conjunct, is_local));
                    }
                    conditions[last].push(conjunct);
                }
            }
        }
        let inputs = graph.inputs.into_iter().zip(filters).map(|(input, f)| self.push(input, f));
        let inputs: Vec<Plan> = inputs.collect();
        if inputs.iter().any(is_empty) {
            return Plan::empty(inputs.iter().flat_map(Plan::columns).collect());
        }
        let mut inputs = inputs.into_iter().zip(conditions);
        let (first, _) = inputs.next().expect("a join has inputs");
        let joined = inputs.fold(first, |left, (right, on)| inner_join(left, right, on));
        joined.filter(Expr::and(volatile))
    }

    /// A filter that requires the mark, or its negation, makes a semi or an anti join.
    fn mark_join(
        &self,
        id: ColumnId,
        left: Plan,
        right: Plan,
        condition: Expr,
        mut conjuncts: Vec<Expr>,
    ) -> Plan {
        let mark = Expr::Column(id, Type::Bool);
        let is_two_valued = || {
            let present =
                &present_columns(&left, self.catalog) | &present_columns(&right, self.catalog);
            is_never_null(&condition, &present)
        };
        let (kind, required) = match not(mark.clone()) {
            _ if conjuncts.contains(&mark) => (JoinKind::Semi, mark),
            negated if conjuncts.contains(&negated) && is_two_valued() => (JoinKind::Anti, negated),
            _ => return self.join(JoinKind::Mark(id), left, right, condition, conjuncts),
        };
        conjuncts.retain(|conjunct| *conjunct != required);
        let value = vec![(id, Expr::bool(kind == JoinKind::Semi))];
        let conjuncts = substituted(conjuncts, &value.iter().cloned().collect());
        self.join(kind, left, right, condition, conjuncts).extend(value)
    }

    fn join(
        &self,
        kind: JoinKind,
        left: Plan,
        right: Plan,
        condition: Expr,
        mut above: Vec<Expr>,
    ) -> Plan {
        let right_columns = right.column_set();
        let added = match kind {
            JoinKind::Mark(id) => &ColumnSet::from([id]),
            _ => &right_columns,
        };
        let mut to_left =
            extract(&mut above, |conjunct| kind != JoinKind::Full && !reads_any(conjunct, added));
        let mut on = split(condition);
        if kind == JoinKind::Semi {
            to_left.extend(extract(&mut on, |e| !reads_any(e, &right_columns) && !e.is_volatile()));
        }
        let left = self.push(left, to_left);

        let mut to_right = Vec::new();
        if matches!(kind, JoinKind::Left | JoinKind::Semi | JoinKind::Anti) {
            let is_local = |expr: &Expr| reads_only(expr, &right_columns) && !expr.is_volatile();
            to_right.extend(implied_equalities(&on, [&left]).into_iter().filter(is_local));
            to_right.extend(extract(&mut on, is_local));
            to_right.extend(on.iter().filter_map(|conjunct| implied_by_or(conjunct, is_local)));
        }
        let right = self.push(right, to_right);

        let condition = conjunction(on);
        // An inner join can be reordered with its neighbours.
        let is_inner = kind == JoinKind::Semi
            && right.matches_at_most_once(&condition, self.catalog)
            && right.outer_columns().is_empty();
        let kind = if is_inner { JoinKind::Inner } else { kind };
        left.join(kind, right, condition).filter(conjunction(above))
    }
}

/// Takes out the conjuncts that can pass below an operator, rewritten for its input.
fn passing(plan: &Plan, conjuncts: &mut Vec<Expr>) -> Vec<Expr> {
    if conjuncts.is_empty() {
        return Vec::new();
    }
    let copied = |columns: &[(ColumnId, Expr)]| -> Substitution {
        columns.iter().filter(|(_, expr)| can_copy(expr)).cloned().collect()
    };
    // Outer columns are as good as constants, so what may pass is told by what may not.
    let others = |passable: &dyn Fn(ColumnId) -> bool| {
        plan.column_set().into_iter().filter(|id| !passable(*id)).collect::<ColumnSet>()
    };
    let by_partition = |partition: &[Expr]| {
        others(&|id| partition.iter().any(|key| matches!(key, Expr::Column(c, _) if *c == id)))
    };
    match plan {
        Plan::Project { columns, .. } => {
            let sources = copied(columns);
            let blocked = others(&|id| sources.contains_key(&id));
            substituted(extract(conjuncts, |conjunct| !reads_any(conjunct, &blocked)), &sources)
        }
        // What `deduplicate` remembers must not depend on the filters that reach it.
        Plan::Aggregate { calls, .. } if calls.iter().any(|(_, call)| call.outlives_rows()) => {
            Vec::new()
        }
        Plan::Aggregate { keys, .. } if !keys.is_empty() => {
            let sources = copied(keys);
            substituted(
                whole_groups(conjuncts, &others(&|id| sources.contains_key(&id)), false),
                &sources,
            )
        }
        Plan::Window { partition, .. } => whole_groups(conjuncts, &by_partition(partition), false),
        Plan::TopK { partition, .. } => whole_groups(conjuncts, &by_partition(partition), true),
        Plan::Repeat { .. } => extract(conjuncts, |conjunct| !conjunct.can_fail()),
        Plan::Expand { input, .. } => {
            let added = &plan.column_set() - &input.column_set();
            extract(conjuncts, |conjunct| !reads_any(conjunct, &added))
        }
        _ => Vec::new(),
    }
}

/// Takes out the conjuncts that keep or drop whole groups: they read none of `blocked`, and cannot
/// tell `1.0` from `1.00`.
fn whole_groups(conjuncts: &mut Vec<Expr>, blocked: &ColumnSet, drops_groups: bool) -> Vec<Expr> {
    let passes = |conjunct: &Expr| !reads_any(conjunct, blocked) && ignores_spelling(conjunct);
    let is_guarded = drops_groups || !conjuncts.iter().all(passes);
    extract(conjuncts, |conjunct| passes(conjunct) && !(is_guarded && conjunct.can_fail()))
}

#[recursive]
fn ignores_spelling(expr: &Expr) -> bool {
    match expr {
        Expr::Column(_, ty) => !ty.has_spellings(),
        Expr::Compare(..) | Expr::InList(..) | Expr::IsNull(_) => {
            expr.children().all(|side| matches!(side, Expr::Column(..)) || ignores_spelling(side))
        }
        _ => expr.children().all(ignores_spelling),
    }
}

fn extract(conjuncts: &mut Vec<Expr>, chosen: impl Fn(&Expr) -> bool) -> Vec<Expr> {
    conjuncts.extract_if(.., |conjunct| chosen(conjunct)).collect()
}

fn substituted(conjuncts: Vec<Expr>, substitution: &Substitution) -> Vec<Expr> {
    let rewrite = |mut conjunct: Expr| {
        substitute(&mut conjunct, substitution);
        conjunct.fold_constants();
        split(conjunct)
    };
    conjuncts.into_iter().flat_map(rewrite).collect()
}

fn is_never_true(conjunct: &Expr) -> bool {
    matches!(conjunct, Expr::Literal(Value::Null | Value::Bool(false), _))
}

fn is_empty(plan: &Plan) -> bool {
    matches!(plan, Plan::Values { rows, .. } if rows.is_empty())
}
