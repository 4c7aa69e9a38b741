//! Keeps only the first element of an ordered `array_agg`, where no other is read.
//!
//! ```sql
//! SELECT (array_agg(v ORDER BY ts DESC))[1] FROM t GROUP BY g
//! -- becomes
//! SELECT (any_value(ARRAY[v] ORDER BY ts DESC))[1] FROM t GROUP BY g
//! ```
//!
//! The array is never NULL, so a NULL value still counts.

use freshet_expr::{AggregateCall, AggregateFunction, Expr};
use freshet_types::Value;
use recursive::recursive;

use crate::plan::{ColumnSet, Plan, passes_through};

pub fn is_candidate(plan: &Plan) -> bool {
    matches!(plan, Plan::Aggregate { calls, .. } if calls.iter().any(|(_, call)| collects(call)))
}

pub fn keep_first_elements(plan: &mut Plan) {
    let whole = read_whole(plan);
    plan.for_each_mut(|plan| {
        let Plan::Aggregate { calls, .. } = plan else { return };
        for (_, call) in calls.iter_mut().filter(|(id, call)| collects(call) && !whole.contains(id))
        {
            call.function = AggregateFunction::AnyValue;
            call.arguments =
                vec![Expr::Array(std::mem::take(&mut call.arguments), call.ty.clone())];
        }
    });
}

fn collects(call: &AggregateCall) -> bool {
    call.function == AggregateFunction::ArrayAgg
        && !call.distinct
        && !call.order.is_empty()
        && call.arguments[0].ty().element().is_none()
}

/// The columns that are read other than by `[1]`.
fn read_whole(plan: &Plan) -> ColumnSet {
    let mut whole = plan.column_set();
    for operator in plan.operators() {
        match operator {
            Plan::Union { inputs, .. } => whole.extend(inputs.iter().flat_map(|(_, ids)| ids)),
            Plan::Recursive { seed, step, .. } | Plan::Apply { input: seed, body: step, .. } => {
                whole.extend(seed.1.iter().chain(&step.1));
            }
            Plan::Project { columns, .. } => {
                let computed = columns.iter().filter(|column| !passes_through(column));
                computed.for_each(|(_, expr)| visit(expr, &mut whole));
            }
            _ => operator.exprs().into_iter().for_each(|expr| visit(expr, &mut whole)),
        }
    }
    whole
}

#[recursive]
fn visit(expr: &Expr, whole: &mut ColumnSet) {
    match expr {
        Expr::Column(id, _) => _ = whole.insert(*id),
        Expr::Call { function, arguments, .. }
            if function.name() == "array_subscript"
                && matches!(arguments[..], [Expr::Column(..), Expr::Literal(Value::Int(1), _)]) => {
        }
        _ => expr.children().for_each(|child| visit(child, whole)),
    }
}
