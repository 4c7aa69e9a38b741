//! Dates, times and intervals from numbers.

use freshet_types::datetime::{
    self, Civil, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, UNIX_EPOCH_MICROS,
    checked_date, checked_timestamp, out_of_range,
};
use freshet_types::{Error, Interval, Result, SqlState, TimeZone, Value};

use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    const PARTS: &str = "int4, int4, int4, int4, int4, float8";
    table.rows("make_date(int4, int4, int4) -> date", |row| {
        Ok(Value::Int(checked_date(day(row)?)?.into()))
    });
    table.rows("make_time(int4, int4, float8) -> time", |row| time(row, 0).map(Value::Int));
    table.rows(&format!("make_timestamp({PARTS}) -> timestamp"), |row| {
        timestamp(row).map(Value::Int)
    });
    let in_session_zone = |row: Row| row.zone().to_utc(timestamp(row)?).map(Value::Int);
    table.rows(&format!("make_timestamptz({PARTS}) -> timestamptz"), in_session_zone).zoned();
    table.rows(&format!("make_timestamptz({PARTS}, text) -> timestamptz"), |row| {
        TimeZone::lookup_or_offset(row.text(6))?.to_utc(timestamp(row)?).map(Value::Int)
    });
    table.rows(&format!("make_interval(int4, {PARTS}) -> interval"), |row| {
        let seconds = micros(row.float(6)).ok_or_else(|| out_of_range("interval"))?;
        let clock =
            i128::from(row.int(4) * MICROS_PER_HOUR) + i128::from(row.int(5) * MICROS_PER_MINUTE);
        let (months, days) = (12 * row.int(0) + row.int(1), 7 * row.int(2) + row.int(3));
        Interval::checked(months, days, clock + i128::from(seconds)).map(Value::Interval)
    });
    table.rows("to_timestamp(float8) -> timestamptz", |row| match row.float(0) {
        f64::INFINITY => Ok(Value::Int(i64::MAX)),
        f64::NEG_INFINITY => Ok(Value::Int(i64::MIN)),
        seconds => {
            let micros = micros(seconds + (UNIX_EPOCH_MICROS / 1_000_000) as f64);
            checked_timestamp(micros.ok_or_else(|| out_of_range("timestamp"))?.into())
                .map(Value::Int)
        }
    });
}

fn micros(seconds: f64) -> Option<i64> {
    num_traits::cast((seconds * 1e6).round_ties_even())
}

/// A negative year is BC.
fn day(row: Row) -> Result<i64> {
    let (year, month, day) = (row.int(0), row.int(1), row.int(2));
    let civil = Civil::new(year + i64::from(year < 0), month, day).filter(|_| year != 0);
    civil.map(Civil::days).ok_or_else(|| {
        let message = format!("date field value out of range: {year}-{month:02}-{day:02}");
        Error::new(SqlState::DATETIME_FIELD_OVERFLOW, message)
    })
}

fn time(row: Row, first: usize) -> Result<i64> {
    let (hour, minute, second) = (row.int(first), row.int(first + 1), row.float(first + 2));
    let fits =
        (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
    let micros = micros(second)
        .filter(|_| fits)
        .map(|micros| hour * MICROS_PER_HOUR + minute * MICROS_PER_MINUTE + micros);
    micros.filter(|micros| *micros <= MICROS_PER_DAY).ok_or_else(|| {
        let message = format!("time field value out of range: {hour}:{minute:02}:{second:02}");
        Error::new(SqlState::DATETIME_FIELD_OVERFLOW, message)
    })
}

fn timestamp(row: Row) -> Result<i64> {
    datetime::join(day(row)?, time(row, 3)?)
}
