//! The path for rows: its bytes for each type, where it gives way to batches, and what it allocates.
//! The harness compares the two evaluators at every commit.

use freshet_engine::plan::{Flow, KeyMatch, Lookup, Operator, Reduce, Search, Stage, Time};
use freshet_engine::{Changes, Scope};
use freshet_expr::program::Evaluator;
use freshet_expr::{AggregateCall, Comparison, Expr, aggregate};
use freshet_types::{TimeZone, Type, Value, text};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::allocations::allocated;
use crate::harness::{Harness, Row, Table, arrange, bag, cells, ints};

/// `None` if there is no such aggregate over exactly this type.
fn call(name: &str, column: usize, ty: &Type) -> Option<AggregateCall> {
    let resolved = aggregate::resolve(name, std::slice::from_ref(ty))?.ok()?;
    let argument = vec![Expr::Column(column, ty.clone())];
    (resolved.arguments[0].unmodified() == ty.unmodified())
        .then(|| AggregateCall::new(resolved.function, argument, resolved.ty))
}

fn reduce(input: Flow, calls: Vec<AggregateCall>) -> Stage {
    Stage::new(input, Operator::Reduce(Reduce { keys: 1, calls }))
}

/// Both columns of the input, and then those of the rows of `table` that begin with its first.
fn joined(input: Flow, table: &Table) -> Flow {
    let key = vec![KeyMatch { column: 0, ty: Type::Int4, null_matches: false }];
    let (index, cells, keep) = (table.id, cells(&table.types), vec![0, 1]);
    let lookup = Lookup { index, time: Time::After, key, search: Search::All, keep, cells };
    Flow::Lookup { input: Box::new(input), lookup }
}

#[test]
fn keys_and_aggregates_of_each_type_have_the_bytes_of_batches() {
    let samples = [
        (Type::Bool, "t;f"),
        (Type::Int2, "0;-32768;7"),
        (Type::Int8, "0;9223372036854775807;-3"),
        (Type::Float4, "0;-0;0.1;NaN;3e38"),
        (Type::Float8, "0;-0;0.1;1e300;1e-300;-Infinity"),
        (Type::Numeric(None), "1.0;1.00;-2.5;1e45;1e-260;NaN"),
        (Type::Char(Some(3)), ";a;abc"),
        (Type::Text, ";a;a ;é"),
        (Type::Bytea, "\\x;\\x00;\\x00ff"),
        (Type::Date, "2024-02-29;-infinity"),
        (Type::TimestampTz(None), "2024-02-29 12:00;1999-12-31"),
        (Type::Interval, "1 day;24 hours;-1 mon;infinity"),
        (Type::Uuid, "00000000-0000-0000-0000-000000000000;a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        (Type::Jsonb, r#"1.0;1.00;[];{"a": [1]}"#),
        (Type::array(Type::Numeric(None)), "{};{1.0};{1.00};{NULL,2}"),
    ];
    let mut random = StdRng::seed_from_u64(1);
    for (ty, texts) in samples {
        let parse = |it| text::parse(it, &ty, &TimeZone::utc()).unwrap();
        let values: Vec<_> = texts.split(';').map(parse).chain([Value::Null]).collect();
        let names = ["count", "sum", "avg", "min", "max", "var_pop", "bool_or", "bit_or"];
        let mut calls: Vec<_> = names.iter().filter_map(|name| call(name, 1, &ty)).collect();
        calls.extend(calls.clone().into_iter().map(|it| AggregateCall { distinct: true, ..it }));
        let (table, mut harness) = (Table::new(1, &[ty.clone(), ty]), Harness::new(1));
        let view = harness.install(reduce(table.changes(), calls));
        harness.install(reduce(table.changes(), Vec::new()));
        harness.install(arrange(table.changes(), &[1]));
        let mut held: Vec<Row> = Vec::new();
        for _ in 0..40 {
            let mut changes = Vec::new();
            for _ in 0..random.random_range(1..5) {
                if !held.is_empty() && random.random_bool(0.4) {
                    changes.push((held.swap_remove(random.random_range(0..held.len())), -1));
                } else {
                    held.push(
                        (0..2).map(|_| values.choose(&mut random).unwrap().clone()).collect(),
                    );
                    changes.push((held[held.len() - 1].clone(), 1));
                }
            }
            harness.commit(&[(&table, &changes)]);
            assert_eq!(harness.snapshot.index(view).scan().next().is_none(), held.is_empty());
        }
    }
}

#[test]
fn a_row_with_many_matches_goes_on_as_a_batch() {
    let [left, right] = [1, 2].map(|oid| Table::new(oid, &[Type::Int4, Type::Int4]));
    let mut harness = Harness::new(1);
    let matches = |key: i64, count: i64| (0..count).map(move |at| (ints(&[key, at]), 1));
    harness.commit(&[(&right, &matches(1, 2).chain(matches(2, 5000)).collect::<Vec<_>>())]);
    let count = call("sum", 3, &Type::Int4).unwrap();
    let view = harness.install(reduce(joined(left.changes(), &right), vec![count]));
    harness.commit(&[(&left, &[1, 2, 3].map(|key| (ints(&[key, 0]), 1)))]);
    let expected = bag([(ints(&[1, 1]), 1), (ints(&[2, 4999 * 2500]), 1)]);
    assert_eq!(harness.read(view, &[Type::Int4, Type::Int8]), expected);
}

#[test]
fn an_update_allocates_little_beyond_the_runs_that_it_writes() {
    let [facts, groups] = [1, 2].map(|oid| Table::new(oid, &[Type::Int4, Type::Int4]));
    let allocations = |stages: i64, evaluator| {
        let mut harness = Harness::new(1);
        harness.commit(&[(&groups, &[(ints(&[1, 1]), 1)]), (&facts, &[(ints(&[1, 5]), 1)])]);
        for least in 0..stages {
            let least = Expr::Literal(Value::Int(-least), Type::Int4);
            let predicate = Expr::compare(Comparison::GtEq, Expr::Column(1, Type::Int4), least);
            let input = Flow::Filter { input: Box::new(facts.changes()), predicate };
            let calls = ["count", "sum", "avg"].map(|name| call(name, 1, &Type::Int4));
            harness.install(reduce(joined(input, &groups), calls.into_iter().flatten().collect()));
        }
        let update = facts.index(&[(ints(&[1, 5]), -1), (ints(&[1, 6]), 1)]);
        let changes = Changes::from([(facts.id, update)]);
        let workers = harness.workers.with_evaluator(evaluator);
        // The first step also indexes the readers' filters.
        harness.snapshot.clone().step(changes.clone(), Scope::All, &workers).unwrap();
        let ([blocks, _], _) =
            allocated(|| harness.snapshot.step(changes, Scope::All, &workers).unwrap());
        blocks
    };
    // The first step of a thread also makes its arena and its buffers.
    allocations(1, Evaluator::Auto);
    let each = |evaluator| (allocations(9, evaluator) - allocations(1, evaluator)) / 8;
    let (rows, batches) = (each(Evaluator::Auto), each(Evaluator::Batches));
    assert!(rows <= 20 && batches > 2 * rows, "{rows} for each stage, and {batches} in batches");
}
