//! Arithmetic and functions on floats. A finite computation that ends at infinity, or a product or
//! quotient that vanishes, is an error.

use std::f64::consts::PI;

use arrow::array::ArrayRef;
use arrow::datatypes::{Float32Type, Float64Type};
use freshet_types::{Error, Result, SqlState, Type, Value};
use num_traits::Float;

use super::checked;
use crate::evaluate::Primitive;
use crate::table::{Call, Table};

pub(super) fn register(table: &mut Table) {
    for symbol in ['+', '-', '*', '/'] {
        let mut add = |types: &str, kernel: fn(&Call, char) -> Result<ArrayRef>| {
            table.batch(&format!("{symbol}{types}"), move |call| kernel(call, symbol)).for_row(
                move |row| {
                    let (left, right) = (row.float(0), row.float(1));
                    Ok(Value::Float(match row.result_type() {
                        Type::Float4 => checked_once(symbol, left as f32, right as f32)?.into(),
                        _ => checked_once(symbol, left, right)?,
                    }))
                },
            );
        };
        add("(float4, float4) -> float4", arithmetic::<Float32Type, Float32Type, Float32Type>);
        add("(float8, float8) -> float8", arithmetic::<Float64Type, Float64Type, Float64Type>);
        // These make `real` with any other number `double precision`.
        add("(float4, float8) -> float8", arithmetic::<Float32Type, Float64Type, Float64Type>);
        add("(float8, float4) -> float8", arithmetic::<Float64Type, Float32Type, Float64Type>);
    }

    let mut total = |names: &[&str], t: &str, function: fn(f64) -> f64| {
        for name in names {
            let declaration = format!("{name}({t}) -> {t}");
            table
                .rows(&declaration, move |row| Ok(Value::Float(function(row.float(0)))))
                .infallible();
        }
    };
    for t in ["float4", "float8"] {
        total(&["+"], t, |x| x);
        total(&["-"], t, |x| -x);
        total(&["abs", "@"], t, f64::abs);
    }
    total(&["ceil", "ceiling"], "float8", f64::ceil);
    total(&["floor"], "float8", f64::floor);
    total(&["round"], "float8", f64::round_ties_even);
    total(&["trunc"], "float8", f64::trunc);
    total(&["cbrt", "||/"], "float8", f64::cbrt);
    total(&["sign"], "float8", |x| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)));

    partial(table, &["sqrt", "|/"], |x| match x < 0.0 {
        true => Err(bad_power("cannot take square root of a negative number")),
        false => Ok(x.sqrt()),
    });
    partial(table, &["exp"], |x| in_range(x.exp(), x.is_finite(), x.is_finite()));
    partial(table, &["ln"], |x| Ok(logarithm_argument(x)?.ln()));
    partial(table, &["log", "log10"], |x| Ok(logarithm_argument(x)?.log10()));
    partial(table, &["degrees"], |x| in_range(x / (PI / 180.0), x.is_finite(), x != 0.0));
    partial(table, &["radians"], |x| in_range(x * (PI / 180.0), x.is_finite(), x != 0.0));
    for name in ["^", "power", "pow"] {
        let declaration = format!("{name}(float8, float8) -> float8");
        table.rows(&declaration, |row| power(row.float(0), row.float(1)).map(Value::Float));
    }
    table.rows("pi() -> float8", |_| Ok(Value::Float(PI))).infallible();
}

/// Adds a function of one `double precision` that is not defined everywhere.
pub(super) fn partial(table: &mut Table, names: &[&str], function: fn(f64) -> Result<f64>) {
    for name in names {
        table.rows(&format!("{name}(float8) -> float8"), move |row| {
            function(row.float(0)).map(Value::Float)
        });
    }
}

fn arithmetic<L, R, T>(call: &Call, symbol: char) -> Result<ArrayRef>
where
    L: Primitive<Native: Into<T::Native>>,
    R: Primitive<Native: Into<T::Native>>,
    T: Primitive<Native: Float>,
{
    let lanes = (call.operand(0).lane::<L>(), call.operand(1).lane::<R>());
    let operation = |left: L::Native, right: R::Native| operate(symbol, left.into(), right.into());
    checked::<T, _, _>(call, lanes, operation, |left, right| {
        failure(operation(left, right).0, right.into())
    })
}

fn checked_once<F: Float>(symbol: char, left: F, right: F) -> Result<F> {
    match operate(symbol, left, right) {
        (result, false) => Ok(result),
        (result, true) => Err(failure(result, right)),
    }
}

/// The error of an operation that went wrong with this result and this right operand.
fn failure<F: Float>(result: F, right: F) -> Error {
    if right.is_zero() { Error::division_by_zero() } else { out_of_range(!result.is_zero()) }
}

/// The result, and whether it is an error.
#[inline]
fn operate<F: Float>(symbol: char, left: F, right: F) -> (F, bool) {
    let (result, must_not_vanish) = match symbol {
        '+' => (left + right, false),
        '-' => (left - right, false),
        '*' => (left * right, !left.is_zero() && !right.is_zero()),
        _ if right.is_zero() => return (left, !left.is_nan()),
        _ => (left / right, !left.is_zero() && !right.is_infinite()),
    };
    let overflows = result.is_infinite() && !left.is_infinite() && !right.is_infinite();
    (result, overflows || must_not_vanish && result.is_zero())
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    if base == 0.0 && exponent < 0.0 {
        return Err(bad_power("zero raised to a negative power is undefined"));
    }
    if base < 0.0 && exponent.is_finite() && exponent.fract() != 0.0 {
        return Err(bad_power(
            "a negative number raised to a non-integer power yields a complex result",
        ));
    }
    let finite = base.is_finite() && exponent.is_finite();
    in_range(base.powf(exponent), finite, finite && base != 0.0)
}

fn logarithm_argument(x: f64) -> Result<f64> {
    let what = match x {
        0.0 => "zero",
        ..0.0 => "a negative number",
        _ => return Ok(x),
    };
    Err(Error::new(
        SqlState::INVALID_ARGUMENT_FOR_LOGARITHM,
        format!("cannot take logarithm of {what}"),
    ))
}

fn in_range(result: f64, must_be_finite: bool, must_not_vanish: bool) -> Result<f64> {
    match result.is_infinite() && must_be_finite || result == 0.0 && must_not_vanish {
        true => Err(out_of_range(result != 0.0)),
        false => Ok(result),
    }
}

fn out_of_range(overflow: bool) -> Error {
    if overflow { Error::float_overflow() } else { Error::float_underflow() }
}

fn bad_power(message: &str) -> Error {
    Error::new(SqlState::INVALID_ARGUMENT_FOR_POWER_FUNCTION, message)
}
