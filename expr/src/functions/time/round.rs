//! `date_trunc` and `date_bin`.

use freshet_types::datetime::{
    self, Civil, Unit, checked_timestamp, is_finite, out_of_range, weekday,
};
use freshet_types::{Error, Result, SqlState, TimeZone, Value};

use super::{unknown_unit, unsupported_unit};
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    table.rows("date_trunc(text, timestamp) -> timestamp", |row| truncate(row, None));
    table
        .rows("date_trunc(text, timestamptz) -> timestamptz", |row| truncate(row, Some(row.zone())))
        .zoned();
    table.rows("date_trunc(text, timestamptz, text) -> timestamptz", |row| {
        truncate(row, Some(&TimeZone::lookup(row.text(2))?))
    });
    table.rows("date_trunc(text, interval) -> interval", |row| match unit(row)? {
        Unit::Week => Err(unsupported_unit(row.text(0), row.ty(1))),
        unit => Ok(Value::Interval(row.interval(1).truncate(unit))),
    });
    for t in ["timestamp", "timestamptz"] {
        table.rows(&format!("date_bin(interval, {t}, {t}) -> {t}"), bin);
    }
}

fn unit(row: Row) -> Result<Unit> {
    let name = row.text(0);
    let unit = Unit::parse(name).or_else(|| Unit::parse(&name.to_ascii_lowercase()));
    unit.ok_or_else(|| unknown_unit(name, row.ty(1)))
}

fn truncate(row: Row, zone: Option<&TimeZone>) -> Result<Value> {
    let (unit, at) = (unit(row)?, row.int(1));
    if !is_finite(at) {
        return Ok(Value::Int(at));
    }
    let (day, time) = datetime::split(zone.map_or(at, |zone| zone.wall_clock(at)));
    let Civil { year, month, .. } = Civil::from_days(day);
    let length = i64::from(unit.months());
    let first_day = match (unit, unit.micros()) {
        (Unit::Day, _) => day,
        (Unit::Week, _) => day - weekday(day - 1),
        // Within a day the offset stays, even across a change of the clocks.
        (_, Some(length)) => return Ok(Value::Int(at - time % length)),
        (Unit::Decade, _) => Civil::new_year(year - year.rem_euclid(10)).days(),
        _ if unit > Unit::Decade => {
            Civil::new_year(year - (year - 1).rem_euclid(length / 12)).days()
        }
        _ => Civil { year, month: month - (month - 1) % length, day: 1 }.days(),
    };
    let start = datetime::join(first_day, 0)?;
    zone.map_or(Ok(start), |zone| zone.to_utc(start)).map(Value::Int)
}

fn bin(row: Row) -> Result<Value> {
    let (stride, at, origin) = (row.interval(0), row.int(1), row.int(2));
    let invalid = |message| Err(Error::new(SqlState::DATETIME_FIELD_OVERFLOW, message));
    match stride.span() {
        _ if !is_finite(at) => Ok(Value::Int(at)),
        _ if !is_finite(origin) => Err(out_of_range("origin")),
        _ if !stride.is_finite() => invalid("timestamps cannot be binned into infinite intervals"),
        _ if stride.months != 0 => {
            Err(Error::unsupported("binning into intervals containing months or years"))
        }
        length if i64::try_from(length).is_err() => Err(out_of_range("interval")),
        ..=0 => invalid("stride must be greater than zero"),
        _ if at.checked_sub(origin).is_none() => Err(out_of_range("interval")),
        length => {
            let past = (i128::from(at) - i128::from(origin)).rem_euclid(length);
            checked_timestamp(i128::from(at) - past).map(Value::Int)
        }
    }
}
