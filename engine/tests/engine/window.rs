//! `Window` against evaluating whole partitions.

use freshet_engine::plan::{Operator, Window};
use freshet_expr::FrameBound::{CurrentRow, Following, Preceding, Unbounded};
use freshet_expr::FrameUnits::{Groups, Range, Rows};
use freshet_expr::window::{self, Call};
use freshet_expr::{
    Context, Expr, Frame, FrameBound, FrameExclusion, FrameUnits, WindowCall, WindowFunction,
};
use freshet_types::key::Order;
use freshet_types::{Type, Value};

use crate::churn::{self, Writes, ascending, batch, column, sort_key};
use crate::harness::{Bag, Row, bag};

/// The column of the order: an integer with many peers.
const ORDER: usize = 2;

fn int4(value: i64) -> Expr {
    Expr::Literal(Value::Int(value), Type::Int4)
}

fn frame(units: FrameUnits, start: FrameBound, end: FrameBound) -> Frame {
    Frame { units, start, end, exclusion: FrameExclusion::NoOthers }
}

fn unframed(function: WindowFunction, ty: Type) -> WindowCall {
    WindowCall { function, frame: frame(Range, Unbounded, CurrentRow), ty, zone: None }
}

fn aggregate(name: &str, argument: usize, frame: &Frame) -> WindowCall {
    let call = churn::call(name, &[argument]);
    let ty = call.ty.clone();
    WindowCall { frame: frame.clone(), ..unframed(WindowFunction::Aggregate(call), ty) }
}

fn recompute(plan: &Window, rows: &[Row]) -> Bag {
    if rows.is_empty() {
        return Bag::new();
    }
    let rows = churn::sorted(rows, &plan.partition, &[(ORDER, plan.order[0].order)]);
    let partitions = churn::keys(&rows, &ascending(plan.partition.clone()));
    let calls = Vec::from_iter(
        plan.calls.iter().map(|call| Call::new(call, &plan.order, &Context::default()).unwrap()),
    );
    let results =
        window::evaluate(&calls, &plan.order, &batch(&rows), &partitions, &Context::default())
            .unwrap();
    bag(rows.into_iter().enumerate().map(|(at, mut row)| {
        row.extend(results.iter().map(|column| Value::get(column, at)));
        (row, 1)
    }))
}

/// Each list of calls is a stage of its own, since a call that reaches far would cover for others.
fn check(stages: impl IntoIterator<Item = Vec<WindowCall>>) {
    for (number, calls) in stages.into_iter().enumerate() {
        for (side, order) in [Order::ASC, Order::DESC].into_iter().enumerate() {
            let seed = 2 * number + side;
            let partition = [vec![], vec![1], vec![0], vec![], vec![1]][seed % 5].clone();
            let plan =
                Window { partition, order: vec![sort_key(ORDER, order)], calls: calls.clone() };
            let mut output = churn::types();
            output.extend(calls.iter().map(|call| call.ty.clone()));
            let (operator, writes) = (Operator::Window(plan.clone()), Writes::InsertsAndDeletes);
            churn::check(&operator, &output, writes, seed as u64, |rows| recompute(&plan, rows));
        }
    }
}

#[test]
fn ranks_and_shifts_equal_recomputation() {
    use WindowFunction::*;
    let (value, default) = (column(4), Expr::null(Type::Text));
    let lag = Lag { value: value.clone(), offset: int4(2), default: default.clone() };
    check([
        Vec::from([RowNumber, Rank, DenseRank].map(|function| unframed(function, Type::Int8))),
        vec![unframed(CumeDist, Type::Float8), unframed(Ntile(int4(3)), Type::Int4)],
        vec![unframed(lag, Type::Text)],
        vec![unframed(Lead { value, offset: int4(1), default }, Type::Text)],
    ]);
}

#[test]
fn frames_equal_recomputation() {
    let (one, two) = (|| Expr::int8(1), || Expr::int8(2));
    let excluding = |exclusion, frame| Frame { exclusion, ..frame };
    let frames = [
        frame(Rows, Preceding(two()), Following(one())),
        frame(Rows, Following(one()), Unbounded),
        frame(Rows, Unbounded, Preceding(two())),
        frame(Rows, Unbounded, Unbounded),
        frame(Range, Unbounded, CurrentRow),
        frame(Range, Preceding(int4(2)), Following(int4(1))),
        frame(Groups, Preceding(one()), CurrentRow),
        excluding(FrameExclusion::Ties, frame(Groups, CurrentRow, Unbounded)),
        excluding(FrameExclusion::CurrentRow, frame(Rows, Unbounded, Unbounded)),
    ];
    check(frames.map(|frame| {
        let picked =
            |function| WindowCall { frame: frame.clone(), ..unframed(function, Type::Text) };
        vec![
            aggregate("sum", 0, &frame),
            aggregate("min", 3, &frame),
            picked(WindowFunction::LastValue(column(4))),
            picked(WindowFunction::NthValue { value: column(4), nth: int4(2) }),
        ]
    }));
}

fn cost(call: &WindowCall, size: i64, value: i64) -> u64 {
    let order = vec![sort_key(ORDER, Order::ASC)];
    let operator =
        Operator::Window(Window { partition: vec![1], order, calls: vec![call.clone()] });
    churn::cost(&operator, size, &[(churn::row(0, value), 1)])
}

#[test]
fn a_change_touches_only_the_rows_within_reach() {
    let moving = aggregate("sum", 3, &frame(Rows, Preceding(Expr::int8(2)), CurrentRow));
    let [small, large] = [200, 2000].map(|size| cost(&moving, size, size / 2));
    assert!(large <= small && large < 100, "{small} and {large} rows");
}

#[test]
fn an_appended_row_touches_no_more_in_a_larger_partition() {
    let running = aggregate("sum", 3, &frame(Rows, Unbounded, CurrentRow));
    for call in [running, unframed(WindowFunction::RowNumber, Type::Int8)] {
        let [small, large] = [200, 2000].map(|size| cost(&call, size, size));
        assert!(large <= small && large < 100, "{small} and {large} rows for {call:?}");
    }
}
