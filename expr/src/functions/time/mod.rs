//! Dates, times and intervals.

mod arithmetic;
mod extract;
mod make;
mod round;
mod windows;

use freshet_types::{Error, SqlState, TimeZone, Type};
pub(crate) use windows::shift_time;

use super::invalid_parameter;
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    arithmetic::register(table);
    extract::register(table);
    make::register(table);
    round::register(table);
    windows::register(table);
}

/// The session's zone, if the argument is a `timestamptz`.
pub(super) fn zone_of<'a>(row: &Row<'a>, argument: usize) -> Option<&'a TimeZone> {
    matches!(row.ty(argument), Type::TimestampTz(_)).then(|| row.zone())
}

fn unknown_unit(unit: &str, ty: &Type) -> Error {
    invalid_parameter(format!("unit \"{unit}\" not recognized for type {}", ty.unmodified()))
}

fn unsupported_unit(unit: &str, ty: &Type) -> Error {
    let message = format!("unit \"{unit}\" not supported for type {}", ty.unmodified());
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
}
