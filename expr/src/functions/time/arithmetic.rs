//! Sums and differences of points and lengths of time, and moves between zones.

use freshet_types::datetime::{
    self, Civil, MICROS_PER_DAY, add_interval, checked_date, days_in_month, is_finite,
    is_finite_date, out_of_range,
};
use freshet_types::{Error, Interval, Result, SqlState, TimeZone, Type, Value};

use super::zone_of;
use crate::functions::invalid_parameter;
use crate::functions::session::{converted, now_as};
use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    table.rows("+(date, int4) -> date", |row| add_days(row.int(0), row.int(1)));
    table.rows("+(int4, date) -> date", |row| add_days(row.int(1), row.int(0)));
    table.rows("-(date, int4) -> date", |row| add_days(row.int(0), -row.int(1)));
    table.rows("-(date, date) -> int4", |row| {
        match is_finite_date(row.int(0) as i32) && is_finite_date(row.int(1) as i32) {
            true => Ok(Value::Int(row.int(0) - row.int(1))),
            false => {
                Err(Error::new(SqlState::DATETIME_FIELD_OVERFLOW, "cannot subtract infinite dates"))
            }
        }
    });
    table
        .rows("+(date, time) -> timestamp", |row| moved(row, 0, Interval::from_micros(row.int(1))));
    table
        .rows("+(time, date) -> timestamp", |row| moved(row, 1, Interval::from_micros(row.int(0))));
    for (t, result) in [
        ("date", "timestamp"),
        ("time", "time"),
        ("timestamp", "timestamp"),
        ("timestamptz", "timestamptz"),
    ] {
        let mut add = |declaration: String, kernel: fn(Row) -> Result<Value>| {
            let entry = table.rows(&format!("{declaration} -> {result}"), kernel);
            if t == "timestamptz" {
                entry.zoned();
            }
        };
        add(format!("+({t}, interval)"), |row| moved(row, 0, row.interval(1)));
        add(format!("+(interval, {t})"), |row| moved(row, 1, row.interval(0)));
        add(format!("-({t}, interval)"), |row| moved(row, 0, row.interval(1).checked_neg()?));
    }
    for (name, sign) in [("date_add", 1.0), ("date_subtract", -1.0)] {
        for parameters in ["timestamptz, interval", "timestamptz, interval, text"] {
            let kernel = move |row: Row| {
                let zone = row.optional(2, Row::text).map(TimeZone::lookup).transpose()?;
                let zone = zone.as_ref().unwrap_or(row.zone());
                add_interval(row.int(0), row.interval(1).checked_mul(sign)?, Some(zone))
                    .map(Value::Int)
            };
            table.rows(&format!("{name}({parameters}) -> timestamptz"), kernel).zoned();
        }
    }

    let mut interval = |call: &str, kernel: fn(Row) -> Result<Interval>| {
        let entry =
            table.rows(&format!("{call} -> interval"), move |row| kernel(row).map(Value::Interval));
        if call.starts_with("age(timestamptz") {
            entry.zoned();
        }
    };
    interval("-(time, time)", |row| Ok(Interval::from_micros(row.int(0) - row.int(1))));
    interval("-(timestamp, timestamp)", elapsed);
    interval("-(timestamptz, timestamptz)", elapsed);
    interval("age(timestamp, timestamp)", age);
    interval("age(timestamptz, timestamptz)", age);
    interval("-(interval)", |row| row.interval(0).checked_neg());
    interval("+(interval, interval)", |row| row.interval(0).checked_add(row.interval(1)));
    interval("-(interval, interval)", |row| row.interval(0).checked_sub(row.interval(1)));
    interval("*(interval, float8)", |row| row.interval(0).checked_mul(row.float(1)));
    interval("*(float8, interval)", |row| row.interval(1).checked_mul(row.float(0)));
    interval("/(interval, float8)", |row| row.interval(0).checked_div(row.float(1)));
    interval("justify_hours(interval)", |row| justify(row.interval(0), true, false));
    interval("justify_days(interval)", |row| justify(row.interval(0), false, true));
    interval("justify_interval(interval)", |row| justify(row.interval(0), true, true));
    for t in ["timestamp", "timestamptz"] {
        let entry = table.session(&format!("age({t}) -> interval"), |row, context| {
            let today = converted(now_as(&Type::Date, context)?, &Type::Date, row.ty(0), context)?;
            let today = today.as_int().expect("a timestamp");
            age_between(today, row.int(0), zone_of(&row, 0)).map(Value::Interval)
        });
        entry.zoned();
    }

    for zone in ["text", "interval"] {
        table.rows(&format!("timezone({zone}, timestamptz) -> timestamp"), |row| {
            named_zone(row)?.to_local(row.int(1)).map(Value::Int)
        });
        table.rows(&format!("timezone({zone}, timestamp) -> timestamptz"), |row| {
            named_zone(row)?.to_utc(row.int(1)).map(Value::Int)
        });
    }
    table
        .rows("timezone(timestamptz) -> timestamp", |row| {
            row.zone().to_local(row.int(0)).map(Value::Int)
        })
        .zoned();
    table
        .rows("timezone(timestamp) -> timestamptz", |row| {
            row.zone().to_utc(row.int(0)).map(Value::Int)
        })
        .zoned();

    for t in ["time", "timestamp", "timestamptz"] {
        for (first, second) in [(t, t), (t, "interval"), ("interval", t), ("interval", "interval")]
        {
            let declaration = format!("overlaps({t}, {first}, {t}, {second}) -> bool");
            table.rows(&declaration, overlaps).takes_nulls().zoned();
        }
    }
    table
        .rows("isfinite(date) -> bool", |row| Ok(Value::Bool(is_finite_date(row.int(0) as i32))))
        .infallible();
    table
        .rows("isfinite(interval) -> bool", |row| Ok(Value::Bool(row.interval(0).is_finite())))
        .infallible();
    for t in ["timestamp", "timestamptz"] {
        table
            .rows(&format!("isfinite({t}) -> bool"), |row| Ok(Value::Bool(is_finite(row.int(0)))))
            .infallible();
    }
}

fn add_days(date: i64, days: i64) -> Result<Value> {
    Ok(Value::Int(if is_finite_date(date as i32) {
        checked_date(date + days)?.into()
    } else {
        date
    }))
}

/// The date, time or timestamp in `argument`, plus an interval.
fn moved(row: Row, argument: usize, by: Interval) -> Result<Value> {
    let start = row.int(argument);
    match row.ty(argument) {
        Type::Date => add_interval(datetime::date_to_timestamp(start as i32)?, by, None),
        Type::Time(_) if by.is_finite() => {
            Ok((start + by.micros % MICROS_PER_DAY).rem_euclid(MICROS_PER_DAY))
        }
        Type::Time(_) => Err(Error::new(
            SqlState::DATETIME_FIELD_OVERFLOW,
            "cannot add infinite interval to time",
        )),
        _ => add_interval(start, by, zone_of(&row, argument)),
    }
    .map(Value::Int)
}

/// The difference, if either timestamp is infinite.
fn infinite_difference(end: i64, start: i64) -> Option<Result<Interval>> {
    (!is_finite(end) || !is_finite(start)).then(|| match end == start {
        true => Err(out_of_range("interval")),
        false => Ok(Interval::infinity(end < start)),
    })
}

fn elapsed(row: Row) -> Result<Interval> {
    infinite_difference(row.int(0), row.int(1)).unwrap_or_else(|| {
        let micros = row.int(0).checked_sub(row.int(1)).ok_or_else(|| out_of_range("interval"))?;
        Interval::checked(0, micros / MICROS_PER_DAY, micros % MICROS_PER_DAY)
    })
}

fn age(row: Row) -> Result<Interval> {
    age_between(row.int(0), row.int(1), zone_of(&row, 0))
}

/// Subtracts field by field. A borrowed month is as long as that of the earlier timestamp.
fn age_between(first: i64, second: i64, zone: Option<&TimeZone>) -> Result<Interval> {
    infinite_difference(first, second).unwrap_or_else(|| {
        let local = |at: i64| datetime::split(zone.map_or(at, |zone| zone.wall_clock(at)));
        let (late, early) = (local(first.max(second)), local(first.min(second)));
        let (to, from) = (Civil::from_days(late.0), Civil::from_days(early.0));
        let micros = late.1 - early.1;
        let mut days = to.day - from.day + micros.div_euclid(MICROS_PER_DAY);
        let mut months = 12 * (to.year - from.year) + to.month - from.month;
        if days < 0 {
            days += days_in_month(from.year, from.month);
            months -= 1;
        }
        let age = Interval::checked(months, days, micros.rem_euclid(MICROS_PER_DAY))?;
        if first < second { age.checked_neg() } else { Ok(age) }
    })
}

/// Carries 24 hours into a day and 30 days into a month, and gives the parts one sign.
fn justify(interval: Interval, hours: bool, days: bool) -> Result<Interval> {
    let (day, Interval { months, micros, .. }) = (i128::from(MICROS_PER_DAY), interval);
    match (hours, days) {
        _ if !interval.is_finite() => Ok(interval),
        (true, true) => {
            let span = interval.span();
            Interval::checked(span / (30 * day), span / day % 30, span % day)
        }
        (true, false) => {
            let span = Interval { months: 0, ..interval }.span();
            Interval::checked(months, span / day, span % day)
        }
        (false, _) => {
            let days = 30 * i64::from(months) + i64::from(interval.days);
            Interval::checked(days / 30, days % 30, micros)
        }
    }
}

fn named_zone(row: Row) -> Result<TimeZone> {
    if *row.ty(0) != Type::Interval {
        return TimeZone::lookup(row.text(0));
    }
    let offset = row.interval(0);
    TimeZone::of_interval(offset).ok_or_else(|| {
        invalid_parameter(format!(
            "interval time zone \"{offset}\" must be under a day, without months or days"
        ))
    })
}

/// A period is half open unless it is one instant. A NULL end is unknown, and may not matter.
fn overlaps(row: Row) -> Result<Value> {
    let period = |at: usize| -> Result<Option<(i64, Option<i64>)>> {
        let start = row.optional(at, Row::int);
        let end = match (row.optional(at + 1, Row::value), start) {
            (Some(Value::Interval(length)), Some(_)) => moved(row, at, length)?.as_int(),
            (end, _) => end.and_then(|end| end.as_int()),
        };
        Ok(match (start, end) {
            (Some(start), Some(end)) => Some((start.min(end), Some(start.max(end)))),
            (start, end) => start.or(end).map(|known| (known, None)),
        })
    };
    let (Some(first), Some(second)) = (period(0)?, period(2)?) else { return Ok(Value::Null) };
    let (early, late) = if first.0 <= second.0 { (first, second) } else { (second, first) };
    Ok(match (early.1, late.1) {
        (Some(end), _) if early.0 < late.0 && late.0 < end => Value::Bool(true),
        (Some(_), Some(_)) => Value::Bool(early.0 == late.0),
        _ => Value::Null,
    })
}
