//! `Reduce` against a one-off aggregation of the same rows.

use std::collections::BTreeMap;

use freshet_engine::plan::{Operator, Reduce, Stage};
use freshet_expr::aggregate::Grouped;
use freshet_expr::{AggregateCall, Context};
use freshet_types::key::Order;
use freshet_types::{SqlState, Type, Value, row};

use crate::churn::{self, Writes, ascending, batch, call, column, sort_key};
use crate::harness::{Bag, Harness, Row, Table, bag, ints};

fn distinct(call: AggregateCall) -> AggregateCall {
    AggregateCall { distinct: true, ..call }
}

fn filtered(call: AggregateCall) -> AggregateCall {
    AggregateCall { filter: Some(column(5)), ..call }
}

fn descending(call: AggregateCall, by: usize) -> AggregateCall {
    AggregateCall { order: vec![sort_key(by, Order::DESC)], ..call }
}

fn linear() -> Vec<AggregateCall> {
    let mut calls = vec![call("count", &[]), call("count", &[4]), filtered(call("sum", &[2]))];
    for name in ["sum", "avg", "var_samp"] {
        calls.extend([0, 2, 3].map(|argument| call(name, &[argument])));
    }
    calls.extend([call("bool_and", &[5]), call("bit_xor", &[2]), call("covar_pop", &[3, 3])]);
    calls
}

/// Those that keep values, but whose result is one of them or a total.
fn selective() -> Vec<AggregateCall> {
    vec![
        call("min", &[2]),
        call("max", &[0]),
        filtered(call("max", &[4])),
        call("any_value", &[3]),
        distinct(call("count", &[0])),
        distinct(call("sum", &[0])),
        filtered(distinct(call("avg", &[2]))),
        call("percentile_cont", &[6, 3]),
        filtered(call("percentile_cont", &[7, 3])),
        call("percentile_disc", &[6, 0]),
        descending(call("percentile_disc", &[7, 2]), 2),
        call("mode", &[0]),
        descending(call("mode", &[2]), 2),
    ]
}

fn collections() -> Vec<AggregateCall> {
    vec![
        call("string_agg", &[4, 4]),
        filtered(descending(call("array_agg", &[0]), 2)),
        distinct(call("array_agg", &[0])),
    ]
}

fn recompute(plan: &Reduce, rows: &[Row]) -> Bag {
    let (all, keys) = (batch(rows), churn::keys(rows, &ascending(0..plan.keys)));
    let cells = row::encode(&all.columns[..plan.keys], rows.len());
    let mut groups: BTreeMap<&[u8], Vec<usize>> = BTreeMap::new();
    if plan.keys == 0 {
        groups.insert(&[], Vec::new());
    }
    keys.iter().enumerate().for_each(|(at, key)| groups.entry(key).or_default().push(at));
    bag(groups.values().map(|members| {
        let least = members.iter().min_by_key(|at| cells.get(**at));
        let mut result = least.map_or(Vec::new(), |at| rows[*at][..plan.keys].to_vec());
        let members = all.take(&members.iter().map(|at| *at as u32).collect::<Vec<_>>());
        for call in &plan.calls {
            let mut grouped = Grouped::new(call);
            grouped.update(&members, &vec![0; members.rows], 1, &Context::default()).unwrap();
            result.push(Value::get(&grouped.finish(1, &Context::default()).unwrap(), 0));
        }
        (result, 1)
    }))
}

fn check(calls: Vec<AggregateCall>, writes: Writes) {
    for seed in 0..9 {
        let plan = Reduce { keys: seed as usize / 3, calls: calls.clone() };
        let mut output = churn::types()[..plan.keys].to_vec();
        output.extend(calls.iter().map(|call| call.ty.clone()));
        churn::check(&Operator::Reduce(plan.clone()), &output, writes, seed, |rows| {
            recompute(&plan, rows)
        });
    }
}

#[test]
fn distinct_rows_equal_recomputation() {
    check(Vec::new(), Writes::Any);
}

#[test]
fn totals_equal_recomputation() {
    check(linear(), Writes::Any);
}

#[test]
fn ordered_values_equal_recomputation() {
    check([selective(), collections()].concat(), Writes::Any);
}

#[test]
fn winners_of_a_growing_input_equal_recomputation() {
    check(selective(), Writes::Inserts);
}

#[test]
fn a_change_touches_no_more_in_larger_groups() {
    for calls in [Vec::new(), linear()].into_iter().chain(selective().chunks(1).map(Vec::from)) {
        let operator = Operator::Reduce(Reduce { keys: 1, calls });
        let cost = |size| {
            let row = |value| churn::row(0, value);
            let changes = [(row(0), -1), (row(size - 1), -1), (row(-5), 1), (row(size / 2), 1)];
            churn::cost(&operator, size, &changes)
        };
        let (small, large) = (cost(200), cost(2000));
        assert!(large <= small && large < 100, "{small} and {large} rows for {operator:?}");
    }
}

#[test]
fn draining_a_group_from_its_minimum_does_not_rescan() {
    let operator = Operator::Reduce(Reduce { keys: 1, calls: vec![call("min", &[2])] });
    let changes: Vec<_> = (0..200).map(|value| (churn::row(0, value), -1)).collect();
    assert!(churn::cost(&operator, 2000, &changes) < 40);
}

#[test]
fn an_unchanged_result_writes_nothing() {
    let table = Table::new(1, &churn::types());
    let mut harness = Harness::new(1);
    let operator = Operator::Reduce(Reduce { keys: 1, calls: vec![call("max", &[2])] });
    let id = harness.install(Stage::new(table.changes(), operator));
    harness.commit(&[(&table, &[(churn::row(0, 9), 1)])]);
    let serial = harness.snapshot.index(id).runs()[0].serial();
    harness.commit(&[(&table, &[(churn::row(0, 1), 1)])]);
    let serials: Vec<_> =
        harness.snapshot.index(id).runs().iter().map(|run| run.serial()).collect();
    assert_eq!(serials, [serial]);
}

#[test]
fn an_overflow_lasts_until_its_row_is_retracted() {
    let table = Table::new(1, &churn::types());
    let mut harness = Harness::new(1);
    let input = table.changes();
    let operator = Operator::Reduce(Reduce { keys: 0, calls: vec![call("sum", &[2])] });
    let id = harness.install(Stage::new(input, operator));
    assert_eq!(harness.read(id, &[Type::Int8]), bag([(vec![Value::Null], 1)]));

    let huge = churn::row(0, i32::MAX.into());
    harness.commit(&[(&table, &[(huge.clone(), 1 << 40)])]);
    harness.commit(&[(&table, &[(churn::row(0, 7), 1)])]);
    let error = harness.snapshot.error(id).unwrap();
    assert_eq!(error.code(), SqlState::NUMERIC_VALUE_OUT_OF_RANGE);

    harness.commit(&[(&table, &[(huge, -(1 << 40))])]);
    assert_eq!(harness.snapshot.error(id), None);
    assert_eq!(harness.read(id, &[Type::Int8]), bag([(ints(&[7]), 1)]));
}
