//! Aggregates: their results as PostgreSQL prints them, and exactness under retraction.

use freshet_expr::aggregate::{self, Arguments, Grouped, Sliding};
use freshet_expr::{AggregateCall, Context, Expr};
use freshet_types::{Batch, Result, TimeZone, Type, Value, text};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const NUMERIC: Type = Type::Numeric(None);

fn call(name: &str, ty: &Type) -> AggregateCall {
    let resolved = aggregate::resolve(name, std::slice::from_ref(ty)).unwrap().unwrap();
    AggregateCall::new(resolved.function, vec![Expr::Column(0, ty.clone())], resolved.ty)
}

/// A column from values that are separated by semicolons; an empty one is NULL.
fn batch(ty: &Type, values: &str) -> Batch {
    let parse = |value| match value {
        "" => Value::Null,
        _ => text::parse(value, ty, &TimeZone::utc()).unwrap(),
    };
    let column = Value::collect(ty, values.split(';').map(parse));
    Batch::new(vec![column.clone()], column.len())
}

/// Aggregates in two halves and merges them, as two threads would.
fn grouped(call: &AggregateCall, batch: &Batch) -> Result<Value> {
    let half = batch.rows / 2;
    let (mut first, mut second) = (Grouped::new(call), Grouped::new(call));
    first.update(&batch.slice(0, half), &vec![1; half], 2, &Context::default())?;
    second.update(
        &batch.slice(half, batch.rows - half),
        &vec![0; batch.rows - half],
        1,
        &Context::default(),
    )?;
    first.merge(second, &[1], 2);
    Ok(Value::get(&first.finish(2, &Context::default())?, 1))
}

fn check(cases: &[(&str, Type, &str, &str)]) {
    for (name, ty, values, expected) in cases {
        let call = call(name, ty);
        let printed = match grouped(&call, &batch(ty, values)) {
            Ok(Value::Null) => String::new(),
            Ok(value) => text::format(&value, &call.ty, &TimeZone::utc()),
            Err(error) => error.message().to_owned(),
        };
        assert_eq!(printed, *expected, "{name} of {values}");
    }
}

#[test]
fn results_match_postgresql() {
    check(&[
        ("sum", NUMERIC, "1.50;2;0.125;", "3.625"),
        ("sum", NUMERIC, "1e40;1.0", "10000000000000000000000000000000000000001.0"),
        ("sum", NUMERIC, "Infinity;1;-Infinity", "NaN"),
        ("sum", Type::Int8, "9223372036854775807;1", "9223372036854775808"),
        ("sum", Type::Float4, "3e38;3e38", "value out of range: overflow"),
        ("sum", Type::Float8, "-0;-0", "-0"),
        ("sum", Type::Float8, "5e-324;5e-324", "1e-323"),
        ("sum", Type::Interval, "infinity;-infinity", "interval out of range"),
        ("sum", Type::Int4, ";", ""),
        ("avg", NUMERIC, "1.50", "1.50000000000000000000"),
        ("avg", Type::Int4, "1;2", "1.5000000000000000"),
        ("avg", Type::Interval, "1 month;1 day;1 s", "10 days 08:00:00.333333"),
        ("var_pop", NUMERIC, "1.50;1.5", "0"),
        ("var_samp", NUMERIC, "1.5", ""),
        ("var_samp", Type::Int4, "1;2;4", "2.3333333333333333"),
        ("stddev", Type::Int4, "1;2;4", "1.5275252316519467"),
        ("var_pop", Type::Float8, "Infinity", "NaN"),
        ("bit_and", Type::Int2, "-2;7;-1", "6"),
        ("bit_or", Type::Int4, "-8;1", "-7"),
        ("bit_xor", Type::Int8, "5;3;5", "3"),
        ("every", Type::Bool, "t;;f", "f"),
        ("max", Type::Float8, "1;NaN;Infinity", "NaN"),
        ("json_agg", Type::array(Type::Int4), "{1};{2};", "[[1], \n [2], null]"),
    ]);
}

#[test]
fn floats_are_rounded_once() {
    check(&[
        ("sum", Type::Float8, "1e300;1;-1e300", "1"),
        ("sum", Type::Float8, "1.7e308;1.7e308;-1.7e308", "1.7e+308"),
        // The last value, far below the others, breaks what would be a tie.
        ("sum", Type::Float8, "9007199254740992;1;1e-200", "9.007199254740994e+15"),
        ("sum", Type::Float4, "16777216;1;1e-30", "1.6777218e+07"),
        ("var_samp", Type::Float8, "1000000000000001;1000000000000002;1000000000000003", "1"),
        ("var_pop", Type::Float8, "0.1;0.1;0.1", "0"),
    ]);
}

#[test]
fn a_sliding_frame_forgets_what_it_retracts() {
    let numerics = "1;2.50;;NaN;-1e45;0.0001;170141183460469231731687303715884105727;1.0";
    let floats = "0.1;1e150;-1e150;;Infinity;1e-300;-0;3";
    let cases = [
        (NUMERIC, numerics, ["sum", "avg", "var_pop", "min"]),
        (Type::Float8, floats, ["sum", "avg", "stddev", "max"]),
        (
            Type::Int8,
            "9223372036854775807;-9223372036854775808;;5",
            ["sum", "variance", "bit_and", "count"],
        ),
    ];
    let mut rng = StdRng::seed_from_u64(1);
    for (ty, values, names) in cases {
        let pool = batch(&ty, values);
        let picks: Vec<u32> = (0..80).map(|_| rng.random_range(0..pool.rows as u32)).collect();
        let rows = pool.take(&picks);
        for call in names.map(|name| call(name, &ty)) {
            let arguments = Arguments::evaluate(&call, &rows, &Context::default()).unwrap();
            let mut frame = Sliding::new(&call, true);
            let mut start = 0;
            for end in 0..rows.rows {
                frame.add(&arguments, end, 1);
                while start <= end && rng.random_bool(0.45) {
                    frame.retract(&arguments, start, 1);
                    start += 1;
                }
                let expected = grouped(&call, &rows.slice(start, end + 1 - start));
                assert_eq!(
                    frame.result(&Context::default()),
                    expected,
                    "{} of rows {start} to {end}",
                    call.function
                );

                let (mut fresh, mut saved, mut again) = (Sliding::new(&call, true), vec![], vec![]);
                (start..=end).rev().for_each(|row| fresh.add(&arguments, row, 1));
                frame.save(&mut saved);
                fresh.save(&mut again);
                assert_eq!(saved, again);
                frame.restore(&mut saved.as_slice());
            }
        }
    }
}

#[test]
fn a_sliding_collection_keeps_the_order_of_its_frame() {
    let call = call("array_agg", &Type::Int4);
    let arguments =
        Arguments::evaluate(&call, &batch(&Type::Int4, "3;1;3;2"), &Context::default()).unwrap();
    let mut frame = Sliding::new(&call, true);
    (0..4).for_each(|row| frame.add(&arguments, row, 1));
    frame.retract(&arguments, 2, 1);
    assert_eq!(
        frame.result(&Context::default()),
        Ok(Value::List([1, 3, 2].map(Value::Int).to_vec()))
    );
}
