//! Turns each condition on `now()` into a join with the clock, a relation of one row.
//!
//! ```sql
//! SELECT * FROM t WHERE ts > now() - interval '1 hour'
//! -- becomes
//! SELECT t.* FROM t JOIN (SELECT DISTINCT now - interval '1 hour' AS since FROM clock) c ON ts > since
//! ```
//!
//! A threshold that moves is a range lookup, which reads only the rows that it moves across.

use std::mem::take;
use std::sync::Arc;

use freshet_expr::routine::Body;
use freshet_expr::{Comparison, Expr};
use freshet_types::{Type, Value};

use super::clock_values;
use crate::catalog::{Attribute, CLOCK, Oid, Relation, RelationIndex, RelationKind, SYSTEM_SCHEMA};
use crate::optimizer::exprs;
use crate::plan::{Ids, JoinKind, Plan, columns_of};

pub const CLOCK_OID: Oid = Oid::MAX;
const TIME: Type = Type::TimestampTz(None);

pub fn relation() -> Arc<Relation> {
    let mut clock = Relation::new(CLOCK_OID, SYSTEM_SCHEMA, "clock", RelationKind::System);
    clock.attributes.push(Attribute { not_null: true, ..Attribute::new(1, "now", TIME) });
    clock.indexes.push(RelationIndex { id: CLOCK, ..RelationIndex::new(CLOCK_OID, Vec::new()) });
    Arc::new(clock)
}

pub fn follow(plan: &mut Plan) {
    let mut ids = Ids::after(plan);
    plan.for_all_mut(|plan| {
        if let Plan::Join { kind: JoinKind::Inner, condition, .. } = plan
            && condition.reads_clock()
        {
            let condition = exprs::take(condition);
            *plan = take(plan).filter(condition);
        }
        match plan {
            Plan::Filter { input, predicate } => constrain(input, predicate, |_| true, &mut ids),
            Plan::Join {
                kind: JoinKind::Left | JoinKind::Semi | JoinKind::Anti,
                right,
                condition,
                ..
            } => {
                let own = right.column_set();
                constrain(right, condition, |test| columns_of([test]).is_subset(&own), &mut ids);
            }
            _ => {}
        }
        clock_values::join_values(plan, &mut ids);
    });
}

/// Moves the conjuncts that read the clock, and `may_move`, into joins above `plan`.
fn constrain(
    plan: &mut Plan,
    predicate: &mut Expr,
    may_move: impl Fn(&Expr) -> bool,
    ids: &mut Ids,
) {
    let mut kept = Vec::new();
    for conjunct in std::mem::replace(predicate, Expr::bool(true)).into_conjuncts() {
        let moves = conjunct.reads_clock() && may_move(&conjunct);
        if moves && columns_of([&conjunct]).is_empty() {
            let (now, test) = reading(conjunct, ids);
            *plan = take(plan).cross_join(
                now.filter(test).aggregate(vec![(ids.fresh(), Expr::bool(true))], Vec::new()),
            );
        } else if moves && let Some((comparison, time, threshold)) = comparison(&conjunct) {
            let (now, threshold) = current_value(threshold, ids);
            *plan = take(plan).cross_join(now).filter(Expr::compare(comparison, time, threshold));
        } else {
            kept.push(conjunct);
        }
    }
    *predicate = Expr::and(kept);
}

/// As an expression of the row against one of the clock.
pub(super) fn comparison(test: &Expr) -> Option<(Comparison, Expr, Expr)> {
    let is_threshold = |expr: &Expr| columns_of([expr]).is_empty();
    match test {
        Expr::Compare(Comparison::NotEq, ..) => None,
        Expr::Compare(how, a, b) if !a.reads_clock() && is_threshold(b) => {
            Some((*how, Expr::clone(a), Expr::clone(b)))
        }
        Expr::Compare(how, a, b) if !b.reads_clock() && is_threshold(a) => {
            Some((how.flipped(), Expr::clone(b), Expr::clone(a)))
        }
        Expr::Compare(how, a, b) => age(*how, a, b).or_else(|| age(how.flipped(), b, a)),
        // A row that passes for another reason gets a time that every threshold lets pass.
        Expr::Or(operands) => {
            let (timed, others): (Vec<_>, Vec<_>) =
                operands.iter().cloned().partition(Expr::reads_clock);
            let (how, time, threshold) = comparison(timed.as_array::<1>()?.first()?)?;
            if !is_never_null(&threshold) {
                return None;
            }
            let (least, greatest) = match time.ty() {
                Type::Timestamp(_) | Type::TimestampTz(_) => (i64::MIN, i64::MAX),
                Type::Date => (i32::MIN.into(), i32::MAX.into()),
                _ => return None,
            };
            let always = match how {
                Comparison::Gt | Comparison::GtEq => greatest,
                Comparison::Lt | Comparison::LtEq => least,
                _ => return None,
            };
            let branches = vec![(Expr::or(others), Expr::Literal(Value::Int(always), time.ty()))];
            Some((how, Expr::Case { branches, otherwise: Box::new(time) }, threshold))
        }
        _ => None,
    }
}

#[recursive::recursive]
pub(super) fn is_never_null(threshold: &Expr) -> bool {
    let keeps_values = match threshold {
        Expr::Literal(value, _) => !value.is_null(),
        Expr::Cast { .. } => true,
        Expr::Call { function, .. } => {
            function.is_clock()
                || ["+", "-", "*", "date_trunc", "timezone"].contains(&function.name())
        }
        _ => false,
    };
    keeps_values && threshold.children().all(is_never_null)
}

/// `now() - ts < interval` is `now() < ts + interval`, where a day has 24 hours as intervals compare.
fn age(how: Comparison, difference: &Expr, length: &Expr) -> Option<(Comparison, Expr, Expr)> {
    let Expr::Call { function, arguments, .. } = difference else { return None };
    let [later, earlier] = arguments.as_array().filter(|_| function.name() == "-")?;
    let is_constant = columns_of([length]).is_empty() && length.first_unstable_function().is_none();
    let micros =
        i64::try_from(is_constant.then(|| length.constant().ok())??.as_interval()?.span()).ok()?;
    let reach = Expr::call("freshet_shift_time", vec![earlier.clone(), Expr::int8(micros)]).ok()?;
    comparison(&Expr::compare(how, later.clone(), reach))
        .filter(|_| matches!(earlier.ty(), Type::Timestamp(_) | Type::TimestampTz(_)))
}

/// One row, which changes only when the value of `expr` does, and its column.
pub(super) fn current_value(expr: Expr, ids: &mut Ids) -> (Plan, Expr) {
    let (now, value) = reading(expr, ids);
    let column = ids.column(value.ty());
    (now.aggregate(vec![(column.id, value)], Vec::new()), column.expr())
}

/// A scan of the clock, and the expression over that.
fn reading(mut expr: Expr, ids: &mut Ids) -> (Plan, Expr) {
    let now = ids.column(TIME);
    replace_now(&mut expr, &now.expr());
    (Plan::Scan { relation: CLOCK_OID, columns: vec![(1, now)] }, expr)
}

#[recursive::recursive]
fn replace_now(expr: &mut Expr, now: &Expr) {
    match expr {
        Expr::Call { function, .. } if function.is_clock() => *expr = now.clone(),
        // A function that reads the clock is given it as one more argument.
        Expr::Apply { routine, arguments } if matches!(&routine.body, Body::Sql(body) if body.reads_clock()) =>
        {
            if let Body::Sql(body) = &mut routine.body {
                replace_now(body, &Expr::Column(arguments.len(), TIME));
            }
            routine.parameters.push(TIME);
            arguments.iter_mut().for_each(|argument| replace_now(argument, now));
            arguments.push(now.clone());
        }
        _ => expr.children_mut().for_each(|child| replace_now(child, now)),
    }
}
