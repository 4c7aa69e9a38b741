//! Functions that take values of any type, and those of enums.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::nullif;
use freshet_types::{BytesArray, Error, Result, SqlState, Type, Value, row};

use crate::evaluate::Operand;
use crate::evaluate::compare::compare;
use crate::table::{Call, Row, Table};
use crate::{Comparison, Expr};

pub(super) fn register(table: &mut Table) {
    for (name, beats) in [("greatest", Comparison::Gt), ("least", Comparison::Lt)] {
        let declaration = format!("{name}(anycompatible...) -> anycompatible");
        table
            .batch(&declaration, move |call| extreme(call, beats))
            .for_row(move |row| extreme_in_row(row, beats))
            .takes_nulls()
            .fails_if(incomparable);
    }
    table
        .batch("nullif(anycompatible, anycompatible) -> anycompatible", null_if)
        .for_row(null_if_in_row)
        .takes_nulls()
        .fails_if(incomparable);
    let nulls = |row: Row| (0..row.len()).filter(|&argument| row.is_null(argument)).count();
    table
        .rows("num_nulls(any...) -> int4", move |row| Ok(Value::Int(nulls(row) as i64)))
        .takes_nulls()
        .infallible();
    table
        .rows("num_nonnulls(any...) -> int4", move |row| {
            Ok(Value::Int((row.len() - nulls(row)) as i64))
        })
        .takes_nulls()
        .infallible();
    // A function that gives one value is, in `FROM`, a set of one row.
    table
        .set("freshet_once(anyelement) -> anyelement", |row| {
            Ok(Box::new([Ok(row.value(0))].into_iter()))
        })
        .takes_nulls();
    table
        .batch("freshet_exact(any) -> bytea", exact)
        .for_row(exact_in_row)
        .takes_nulls()
        .infallible();

    let mut of_enum = |declaration: &str, function: fn(Row, i64) -> Option<Value>| {
        let kernel = move |row: Row| {
            let Type::Enum(ty) = row.ty(0) else { unreachable!("the argument is an enum") };
            function(row, ty.labels.len() as i64 - 1).ok_or_else(|| {
                let message = format!("enum {} contains no values", ty.name);
                Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            })
        };
        table.rows(declaration, kernel).takes_nulls();
    };
    of_enum("enum_first(anyenum) -> anyenum", |_, last| (last >= 0).then_some(Value::Int(0)));
    of_enum("enum_last(anyenum) -> anyenum", |_, last| (last >= 0).then_some(Value::Int(last)));
    of_enum("enum_range(anyenum) -> anyarray", |_, last| {
        Some(Value::List((0..=last).map(Value::Int).collect()))
    });
    of_enum("enum_range(anyenum, anyenum) -> anyarray", |row, last| {
        let range =
            row.optional(0, Row::int).unwrap_or(0)..=row.optional(1, Row::int).unwrap_or(last);
        Some(Value::List(range.map(Value::Int).collect()))
    });
}

pub(super) fn incomparable(arguments: &[Expr]) -> bool {
    !arguments[0].ty_ref().is_comparable()
}

pub(super) fn require_comparable(ty: &Type) -> Result<()> {
    match ty.is_comparable() {
        true => Ok(()),
        false => Err(Error::new(
            SqlState::UNDEFINED_FUNCTION,
            format!("could not identify a comparison function for type {ty}"),
        )),
    }
}

/// The first argument that no other `beats`, ignoring NULLs.
fn extreme(call: &Call, beats: Comparison) -> Result<ArrayRef> {
    require_comparable(call.ty)?;
    let mut best = call.array(0);
    for argument in 1..call.arguments.len() {
        let holder = Operand::Array(best.clone());
        let wins =
            compare(beats, call.operand(argument), &holder, call.ty).rows_where(true, call.rows);
        let replaces = BooleanArray::new(&wins | &!&holder.valid_rows(call.rows), None);
        best = zip(&replaces, &call.array(argument), &best)?;
    }
    Ok(best)
}

fn extreme_in_row(row: Row, beats: Comparison) -> Result<Value> {
    let ty = row.result_type();
    require_comparable(ty)?;
    let winning = if beats == Comparison::Gt { Ordering::Greater } else { Ordering::Less };
    let present = (0..row.len()).map(|argument| row.datum(argument)).filter(|it| !it.is_null());
    let best =
        present.reduce(|best, next| if next.compare(best, ty) == winning { next } else { best });
    Ok(best.map_or(Value::Null, |best| best.to_value(ty)))
}

fn null_if(call: &Call) -> Result<ArrayRef> {
    require_comparable(call.ty)?;
    let equal = compare(Comparison::Eq, call.operand(0), call.operand(1), call.ty);
    Ok(nullif(&call.array(0), &BooleanArray::new(equal.rows_where(true, call.rows), None))?)
}

fn null_if_in_row(row: Row) -> Result<Value> {
    require_comparable(row.result_type())?;
    let is_equal = row.datum(0).compare(row.datum(1), row.result_type()).is_eq();
    Ok(if is_equal { Value::Null } else { row.value(0) })
}

fn exact(call: &Call) -> Result<ArrayRef> {
    let cells = row::encode(&[call.array(0)], call.rows);
    Ok(Arc::new(BytesArray::from_iter_values((0..call.rows).map(|row| cells.get(row)))))
}

fn exact_in_row(arguments: Row) -> Result<Value> {
    let mut cell = Vec::new();
    row::write(arguments.datum(0), arguments.ty(0), &mut cell);
    Ok(Value::Bytes(cell))
}
