//! The operators and functions of `numeric`, whose arithmetic is the types crate's.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use freshet_types::{Error, Numeric, Result, SqlState, Value, numeric};

use crate::table::{Call, Table};

/// The last number whose factorial fits the type.
const MAX_FACTORIAL: i64 = 32177;

type Columnar = fn(&BinaryViewArray, &BinaryViewArray) -> Result<BinaryViewArray>;

pub(super) fn register(table: &mut Table) {
    let mut hot = |name: &str,
                   kernel: Columnar,
                   exact: fn(&Numeric, &Numeric) -> Result<Numeric>| {
        table
            .batch(&format!("{name}(numeric, numeric) -> numeric"), move |call| {
                columns(call, kernel)
            })
            .for_row(move |row| {
                exact(&row.datum(0).to_numeric(), &row.datum(1).to_numeric()).map(Value::Numeric)
            });
    };
    hot("+", numeric::add, Numeric::add);
    hot("-", numeric::sub, Numeric::sub);
    hot("*", numeric::mul, Numeric::mul);

    let mut binary = |names: &[&str], function: fn(&Numeric, &Numeric) -> Result<Numeric>| {
        for name in names {
            table.rows(&format!("{name}(numeric, numeric) -> numeric"), move |row| {
                function(&row.numeric(0), &row.numeric(1)).map(Value::Numeric)
            });
        }
    };
    binary(&["/"], Numeric::div);
    binary(&["%", "mod"], Numeric::rem);
    binary(&["div"], Numeric::div_trunc);
    binary(&["^", "power", "pow"], Numeric::power);
    binary(&["log"], |base, x| x.log(base));
    binary(&["gcd"], |left, right| Ok(left.gcd(right)));
    binary(&["lcm"], Numeric::lcm);

    let mut total = |names: &[&str], function: fn(&Numeric) -> Numeric| {
        for name in names {
            let declaration = format!("{name}(numeric) -> numeric");
            table
                .rows(&declaration, move |row| Ok(Value::Numeric(function(&row.numeric(0)))))
                .infallible();
        }
    };
    total(&["+"], Numeric::clone);
    total(&["-"], Numeric::neg);
    total(&["abs", "@"], Numeric::abs);
    total(&["sign"], Numeric::sign);
    total(&["ceil", "ceiling"], Numeric::ceil);
    total(&["floor"], Numeric::floor);
    total(&["trunc"], |x| x.trunc(0));
    total(&["trim_scale"], Numeric::trim_scale);

    let mut partial = |name: &str, function: fn(&Numeric) -> Result<Numeric>| {
        table.rows(&format!("{name}(numeric) -> numeric"), move |row| {
            function(&row.numeric(0)).map(Value::Numeric)
        });
    };
    partial("round", |x| x.round(0));
    partial("sqrt", Numeric::sqrt);
    partial("exp", Numeric::exp);
    partial("ln", Numeric::ln);
    partial("log", |x| x.log(&Numeric::new(10, 0)));
    partial("log10", |x| x.log(&Numeric::new(10, 0)));

    table.rows("round(numeric, int4) -> numeric", |row| {
        row.numeric(0).round(row.int(1) as i32).map(Value::Numeric)
    });
    table
        .rows("trunc(numeric, int4) -> numeric", |row| {
            Ok(Value::Numeric(row.numeric(0).trunc(row.int(1) as i32)))
        })
        .infallible();
    table
        .rows("scale(numeric) -> int4", |row| Ok(scale(&row.numeric(0), Numeric::scale)))
        .infallible();
    table
        .rows("min_scale(numeric) -> int4", |row| Ok(scale(&row.numeric(0), Numeric::min_scale)))
        .infallible();
    table.rows("factorial(int8) -> numeric", |row| factorial(row.int(0)).map(Value::Numeric));
}

/// A scalar is passed as a column of one row, which the kernels take for every row.
fn columns(call: &Call, kernel: Columnar) -> Result<ArrayRef> {
    let [left, right] = [0, 1].map(|side| call.operand(side).to_array(call.ty, 1));
    Ok(Arc::new(kernel(left.as_binary_view(), right.as_binary_view())?))
}

fn scale(value: &Numeric, measure: fn(&Numeric) -> u32) -> Value {
    if value.is_finite() { Value::Int(measure(value).into()) } else { Value::Null }
}

fn factorial(n: i64) -> Result<Numeric> {
    let message = match n {
        0..=MAX_FACTORIAL => {
            let factors = freshet_types::interrupt::interruptible(1..=n);
            return Ok(Numeric::from_big(factors.product(), 0));
        }
        ..0 => "factorial of a negative number is undefined",
        _ => "value overflows numeric format",
    };
    Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message))
}
