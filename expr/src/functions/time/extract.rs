//! `extract` and `date_part`.

use freshet_types::datetime::{
    self, Civil, Clock, JULIAN_EPOCH, MICROS_PER_DAY, UNIX_EPOCH_MICROS, Unit, iso_week, weekday,
};
use freshet_types::{Interval, Numeric, Result, Type, Value};

use super::{unknown_unit, unsupported_unit, zone_of};
use crate::Expr;
use crate::table::{Row, Table};

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Unit(Unit),
    Epoch,
    Weekday,
    IsoWeekday,
    DayOfYear,
    IsoYear,
    Julian,
    /// The zone's offset: the seconds in its unit, and the count at which that wraps.
    Offset(i64, i64),
}

pub(super) fn register(table: &mut Table) {
    for t in ["date", "time", "timestamp", "timestamptz", "interval"] {
        for (name, result) in [("extract", "numeric"), ("date_part", "float8")] {
            let entry = table.batch(&format!("{name}(text, {t}) -> {result}"), |call| {
                let constant = call.scalar(0).and_then(Value::as_text).and_then(Field::parse);
                call.map(&mut |row| extracted(constant, row))
            });
            entry.for_row(|row| extracted(None, row)).fails_if(can_fail);
            if t == "timestamptz" {
                entry.zoned();
            }
        }
    }
}

/// `known` is the field, if it has been parsed already.
#[inline]
fn extracted(known: Option<Field>, row: Row) -> Result<Value> {
    let field = known.or_else(|| Field::parse(row.text(0)));
    let field = field.ok_or_else(|| unknown_unit(row.text(0), row.ty(1)))?;
    Ok(match (extract(field, row)?, row.result_type()) {
        (None, _) => Value::Null,
        (Some(value), Type::Float8) => Value::Float(value.to_f64()),
        (Some(value), _) => Value::Numeric(value),
    })
}

/// Every type but `time` has the fields of the calendar.
fn can_fail(arguments: &[Expr]) -> bool {
    let field = arguments[0].as_literal().and_then(Value::as_text).and_then(Field::parse);
    !matches!(field, Some(Field::Unit(unit)) if unit >= Unit::Day)
        || matches!(arguments[1].ty(), Type::Time(_))
}

impl Field {
    fn parse(name: &str) -> Option<Field> {
        Some(match name.to_ascii_lowercase().as_str() {
            "epoch" => Field::Epoch,
            "dow" => Field::Weekday,
            "isodow" => Field::IsoWeekday,
            "doy" => Field::DayOfYear,
            "isoyear" => Field::IsoYear,
            "julian" | "j" | "jd" => Field::Julian,
            "timezone" => Field::Offset(1, i64::MAX),
            "timezone_hour" | "timezone_h" => Field::Offset(3600, i64::MAX),
            "timezone_minute" | "timezone_m" => Field::Offset(60, 60),
            unit => Field::Unit(Unit::parse(unit)?),
        })
    }

    /// Whether it grows without bound, so that it is infinite for an infinite value.
    fn is_monotonic(self, ty: &Type) -> bool {
        match self {
            Field::Unit(Unit::Hour | Unit::Day) => *ty == Type::Interval,
            Field::Unit(unit) => unit >= Unit::Year,
            _ => matches!(self, Field::Epoch | Field::IsoYear | Field::Julian),
        }
    }

    fn exists_in(self, ty: &Type) -> bool {
        let is_clock = matches!(self, Field::Unit(unit) if unit < Unit::Day);
        match (self, ty) {
            (Field::Epoch, _) | (Field::Unit(_), Type::Interval) | (_, Type::TimestampTz(_)) => {
                true
            }
            (Field::Offset(..), _) | (_, Type::Interval) => false,
            (_, Type::Time(_)) => is_clock,
            _ => !is_clock || *ty != Type::Date,
        }
    }
}

fn extract(field: Field, row: Row) -> Result<Option<Numeric>> {
    let ty = row.ty(1);
    // `date_part` takes a date for its midnight.
    let is_date = *ty == Type::Date;
    let widened =
        if is_date && *row.result_type() == Type::Float8 { &Type::Timestamp(None) } else { ty };
    if !field.exists_in(widened) {
        return Err(unsupported_unit(row.text(0), ty));
    }
    let infinite = |negative: bool| {
        Ok(field.is_monotonic(ty).then_some(if negative {
            Numeric::NEG_INFINITY
        } else {
            Numeric::INFINITY
        }))
    };
    let at = match row.value(1) {
        Value::Interval(interval) if interval.is_finite() => {
            return Ok(Some(of_interval(field, interval)));
        }
        Value::Interval(interval) => return infinite(interval.micros < 0),
        _ => row.int(1),
    };
    if !datetime::is_finite(at) || is_date && !datetime::is_finite_date(at as i32) {
        return infinite(at < 0);
    }
    let zone = zone_of(&row, 1);
    let (day, time) = match ty {
        Type::Time(_) => return Ok(Some(of_interval(field, Interval::from_micros(at)))),
        Type::Date => (at, 0),
        _ => datetime::split(zone.map_or(at, |zone| zone.wall_clock(at))),
    };
    Ok(Some(match field {
        Field::Unit(unit) if unit < Unit::Day => of_interval(field, Interval::from_micros(time)),
        Field::Epoch if is_date => {
            Numeric::from((day - UNIX_EPOCH_MICROS / MICROS_PER_DAY) * 86_400)
        }
        Field::Epoch => Numeric::new(i128::from(at) - i128::from(UNIX_EPOCH_MICROS), 6),
        Field::Julian if !is_date => {
            let fraction = Numeric::from(time).div(&Numeric::from(MICROS_PER_DAY))?;
            Numeric::from(day + JULIAN_EPOCH).add(&fraction)?
        }
        Field::Offset(unit, wrap) => {
            Numeric::from(zone.map_or(0, |zone| i64::from(zone.offset(at))) / unit % wrap)
        }
        _ => Numeric::from(of_day(field, day)),
    }))
}

fn of_day(field: Field, day: i64) -> i64 {
    let civil = Civil::from_days(day);
    // There is no year, century or millennium 0.
    let counted = |year: i64, length: i64| {
        if year > 0 { (year + length - 1) / length } else { year / length - 1 }
    };
    match field {
        Field::Unit(Unit::Day) => civil.day,
        Field::Unit(Unit::Week) => iso_week(day).1,
        Field::Unit(Unit::Month) => civil.month,
        Field::Unit(Unit::Quarter) => (civil.month + 2) / 3,
        Field::Unit(Unit::Decade) => civil.year.div_euclid(10),
        Field::Unit(unit) => counted(civil.year, i64::from(unit.months() / 12)),
        Field::Weekday => weekday(day),
        Field::IsoWeekday => weekday(day - 1) + 1,
        Field::DayOfYear => civil.day_of_year(),
        Field::IsoYear => counted(iso_week(day).0, 1),
        _ => day + JULIAN_EPOCH,
    }
}

fn of_interval(field: Field, interval: Interval) -> Numeric {
    let (clock, months) = (Clock::from(interval.micros), i64::from(interval.months));
    let Field::Unit(unit) = field else {
        // Here a year has 365.25 days.
        let extra = i128::from(months / 12) * 21 * i128::from(MICROS_PER_DAY / 4);
        return Numeric::new(interval.span() + extra, 6);
    };
    Numeric::from(match unit {
        Unit::Microsecond => clock.micros,
        Unit::Millisecond => return Numeric::new(clock.micros.into(), 3),
        Unit::Second => return Numeric::new(clock.micros.into(), 6),
        Unit::Minute => clock.minutes,
        Unit::Hour => clock.hours,
        Unit::Day => interval.days.into(),
        Unit::Week => i64::from(interval.days / 7),
        Unit::Month => months % 12,
        Unit::Quarter => months % 12 / 3 + 1,
        _ => months / i64::from(unit.months()),
    })
}
