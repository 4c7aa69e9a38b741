//! Arithmetic and bit operators on the three integer types.

use arrow::datatypes::{Int16Type, Int32Type, Int64Type};
use freshet_types::{Error, Result, Type, Value};
use num_integer::Integer;

use super::checked;
use crate::Expr;
use crate::table::{Row, Table};

/// Adds the operators that have a kernel for each width.
macro_rules! arithmetic {
    ($table:ident, $t:literal, $layout:ty, $native:ty) => {{
        macro_rules! binary {
            ($name:literal, $operation:expr) => {{
                let declaration = concat!($name, "(", $t, ", ", $t, ") -> ", $t);
                $table
                    .batch(declaration, move |call| {
                        let lanes =
                            (call.operand(0).lane::<$layout>(), call.operand(1).lane::<$layout>());
                        checked::<$layout, _, _>(call, lanes, $operation, |_, right| {
                            failure(right.into(), call.ty)
                        })
                    })
                    .for_row(move |row| {
                        let (left, right) = (row.int(0), row.int(1));
                        match $operation(left as $native, right as $native) {
                            (result, false) => Ok(Value::Int(result.into())),
                            (_, true) => Err(failure(right, row.result_type())),
                        }
                    })
            }};
        }
        let divide =
            |left: $native, right| left.checked_div(right).map_or((0, true), |n| (n, false));
        let remainder = |left: $native, right| (left.checked_rem(right).unwrap_or(0), right == 0);
        binary!("+", <$native>::overflowing_add);
        binary!("-", <$native>::overflowing_sub);
        binary!("*", <$native>::overflowing_mul);
        binary!("/", divide)
            .fails_if(|arguments| matches!(divisor(arguments), None | Some(0 | -1)));
        binary!("%", remainder).fails_if(|arguments| matches!(divisor(arguments), None | Some(0)));
        binary!("mod", remainder)
            .fails_if(|arguments| matches!(divisor(arguments), None | Some(0)));
    }};
}

pub(super) fn register(table: &mut Table) {
    arithmetic!(table, "int2", Int16Type, i16);
    arithmetic!(table, "int4", Int32Type, i32);
    arithmetic!(table, "int8", Int64Type, i64);
    for (t, bits) in [("int2", 16), ("int4", 32), ("int8", 64)] {
        table
            .batch(&format!("+({t}) -> {t}"), |call| Ok(call.array(0)))
            .for_row(|row| Ok(row.value(0)))
            .infallible();
        table.rows(&format!("-({t}) -> {t}"), |row| fitted(row, -wide(row, 0)));
        for name in ["abs", "@"] {
            table.rows(&format!("{name}({t}) -> {t}"), |row| fitted(row, wide(row, 0).abs()));
        }
        table.rows(&format!("~({t}) -> {t}"), |row| Ok(Value::Int(!row.int(0)))).infallible();
        let mut bitwise = |name: &str, right: &str, operation: fn(i64, i64, i64) -> i64| {
            // A `smallint` is shifted as an `integer` is, and then cut down.
            let (shift_mask, unused) = (bits.max(32) - 1, 64 - bits);
            let kernel = move |row: Row| {
                Ok(Value::Int(operation(row.int(0), row.int(1), shift_mask) << unused >> unused))
            };
            table.rows(&format!("{name}({t}, {right}) -> {t}"), kernel).infallible();
        };
        bitwise("&", t, |left, right, _| left & right);
        bitwise("|", t, |left, right, _| left | right);
        bitwise("#", t, |left, right, _| left ^ right);
        bitwise("<<", "int4", |value, by, mask| value << (by & mask));
        bitwise(">>", "int4", |value, by, mask| value >> (by & mask));
    }
    for (t, mask) in [("int4", u64::from(u32::MAX)), ("int8", u64::MAX)] {
        table.rows(&format!("gcd({t}, {t}) -> {t}"), |row| {
            fitted(row, wide(row, 0).gcd(&wide(row, 1)))
        });
        table.rows(&format!("lcm({t}, {t}) -> {t}"), |row| {
            fitted(row, wide(row, 0).lcm(&wide(row, 1)))
        });
        let mut digits = |name: &str, print: fn(u64) -> String| {
            let kernel = move |row: Row| Ok(Value::Text(print(row.int(0) as u64 & mask)));
            table.rows(&format!("{name}({t}) -> text"), kernel).infallible();
        };
        digits("to_hex", |bits| format!("{bits:x}"));
        digits("to_oct", |bits| format!("{bits:o}"));
        digits("to_bin", |bits| format!("{bits:b}"));
    }
}

/// With zero on the right, only a division can fail.
fn failure(right: i64, ty: &Type) -> Error {
    if right == 0 { Error::division_by_zero() } else { Error::out_of_range(ty) }
}

fn divisor(arguments: &[Expr]) -> Option<i64> {
    arguments[1].as_literal()?.as_int()
}

fn wide(row: Row, argument: usize) -> i128 {
    row.int(argument).into()
}

fn fitted(row: Row, value: i128) -> Result<Value> {
    let fitted = match row.result_type() {
        Type::Int2 => i16::try_from(value).map(i64::from),
        Type::Int4 => i32::try_from(value).map(i64::from),
        _ => i64::try_from(value),
    };
    fitted.map(Value::Int).map_err(|_| Error::out_of_range(row.result_type()))
}
