//! Readies a correlated subquery, so that outer columns are read only beside rows, and nothing
//! that can fail runs for a row that no outer row asks about.
//!
//! ```sql
//! SELECT x FROM u ORDER BY x LIMIT t.n
//! -- becomes
//! SELECT x FROM (SELECT x, row_number() OVER (ORDER BY x) AS r FROM u) u WHERE r <= t.n
//! ```

use freshet_expr::{Comparison, Expr, WindowFunction};
use freshet_types::{SqlState, Type};
use recursive::recursive;

use crate::optimizer::anchor::anchor;
use crate::optimizer::exprs::{case, equal, is_constant, reads_any, reads_only, split, take};
use crate::plan::{Column, ColumnSet, Equality, Ids, JoinKind, Plan, is_null, window_call};

pub fn prepare(plan: &mut Plan, outer: &[Column], ids: &mut Ids) {
    if !outer.is_empty() {
        visit(plan, outer, &outer.iter().map(|column| column.id).collect(), ids);
    }
}

/// Returns whether the tree reads an outer column.
#[recursive]
fn visit(plan: &mut Plan, outer: &[Column], outer_ids: &ColumnSet, ids: &mut Ids) -> bool {
    let below = plan.inputs_mut().into_iter().map(|input| visit(input, outer, outer_ids, ids));
    let below = below.fold(false, |a, b| a | b);
    let here = plan.exprs().into_iter().any(|expr| reads_any(expr, outer_ids));
    match plan {
        Plan::Filter { predicate, .. }
        | Plan::Join { kind: JoinKind::Inner, condition: predicate, .. }
            if here || below =>
        {
            anchor_conjuncts(predicate, outer, !below);
        }
        Plan::Values { columns, rows } if here => {
            *plan = values_by_number(std::mem::take(columns), std::mem::take(rows), ids);
        }
        Plan::TopK { offset, limit, .. } if !is_constant(offset) || !is_constant(limit) => {
            *plan = limit_by_number(std::mem::take(plan), ids);
        }
        _ => {}
    }
    here || below
}

/// Anchors the conjuncts that could fail on the subquery's rows before these meet an outer row.
/// With `needs_key`, one equality is spared if there is no other to join by.
pub fn anchor_conjuncts(predicate: &mut Expr, outer: &[Column], mut needs_key: bool) {
    if outer.is_empty() || !predicate.can_fail() {
        return;
    }
    let outer_ids: ColumnSet = outer.iter().map(|column| column.id).collect();
    let equality = |conjunct: &Expr| Equality::of(conjunct, &|id| outer_ids.contains(&id));
    let mut conjuncts = split(take(predicate));
    needs_key &= conjuncts.iter().filter_map(equality).all(|equality| equality.right.can_fail());
    for conjunct in conjuncts.iter_mut().filter(|conjunct| conjunct.can_fail()) {
        let runs_early = match equality(conjunct) {
            Some(equality) => equality.right.can_fail() && !std::mem::take(&mut needs_key),
            None => !reads_only(conjunct, &outer_ids) && !reads_any(conjunct, &outer_ids),
        };
        if runs_early {
            *conjunct = anchor(take(conjunct), outer);
        }
    }
    *predicate = Expr::and(conjuncts);
}

/// `VALUES (a), (b)` as `SELECT CASE n WHEN 0 THEN a ELSE b END FROM (VALUES (0), (1)) v (n)`.
fn values_by_number(columns: Vec<Column>, mut rows: Vec<Vec<Expr>>, ids: &mut Ids) -> Plan {
    let number = ids.column(Type::Int8);
    let numbers = (0..rows.len() as i64).map(Expr::int8);
    let input = match rows.len() {
        1 => Plan::unit(),
        _ => Plan::Values {
            columns: vec![number.clone()],
            rows: numbers.clone().map(|n| vec![n]).collect(),
        },
    };
    let choose = |(at, column): (usize, Column)| {
        let cells = numbers.clone().zip(&mut rows);
        let mut branches: Vec<_> =
            cells.map(|(n, row)| (equal(number.expr(), n), take(&mut row[at]))).collect();
        let (_, last) = branches.pop().expect("a row reads an outer column");
        (column.id, if branches.is_empty() { last } else { case(branches, last) })
    };
    input.project(columns.into_iter().enumerate().map(choose).collect())
}

fn limit_by_number(plan: Plan, ids: &mut Ids) -> Plan {
    let Plan::TopK { input, partition, order, offset, limit, with_ties } = plan else {
        return plan;
    };
    let mut calls = Vec::new();
    let mut number = |function| {
        let column = ids.column(Type::Int8);
        calls.push((column.id, window_call(function, Type::Int8)));
        column.expr()
    };
    let position = number(WindowFunction::RowNumber);
    let rank = if with_ties { number(WindowFunction::Rank) } else { position.clone() };

    let negative = |count: &Expr, code: SqlState, clause: &str| {
        let (code, message) = (code.as_str().into(), format!("{clause} must not be negative"));
        let is_negative = Expr::compare(Comparison::Lt, count.clone(), Expr::int8(0));
        (is_negative, Expr::Raise { code, message, ty: Type::Bool })
    };
    let offset = Expr::Coalesce(vec![offset, Expr::int8(0)]);
    let past_offset = Expr::call("-", vec![rank, offset.clone()]).expect("bigints subtract");
    let branches = vec![
        negative(&offset, SqlState::INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE, "OFFSET"),
        negative(&limit, SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE, "LIMIT"),
        (Expr::compare(Comparison::LtEq, position, offset), Expr::bool(false)),
        (is_null(limit.clone()), Expr::bool(true)),
        (equal(limit.clone(), Expr::int8(0)), Expr::bool(false)),
    ];
    let kept = case(branches, Expr::compare(Comparison::LtEq, past_offset, limit));
    Plan::Window { input, partition, order, calls }.filter(kept)
}
