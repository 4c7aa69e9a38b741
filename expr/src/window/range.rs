//! Distances along a sort key, for `RANGE` frames with offsets.

use std::cmp::Ordering;

use freshet_types::datetime::{self, MICROS_PER_DAY};
use freshet_types::numeric::Numeric;
use freshet_types::{Error, Interval, Result, SqlState, TimeZone, Type, Value};

use crate::SortKey;

/// A sort key's value, in a form wide enough that adding an offset cannot overflow.
#[derive(Clone)]
pub(super) enum Point {
    /// An integer, or microseconds. The extremes are the infinities.
    Int(i128),
    Float(f64),
    Numeric(Numeric),
}

impl Point {
    /// `None` for NULL.
    pub fn new(value: Value, ty: &Type) -> Option<Self> {
        let ticks = |ticks: i64, infinity: i64, micros: i64| match ticks {
            _ if ticks == infinity => i128::MAX,
            _ if ticks == -infinity - 1 => i128::MIN,
            _ => i128::from(ticks) * i128::from(micros),
        };
        Some(match (value, ty) {
            (Value::Int(days), Type::Date) => {
                Self::Int(ticks(days, i32::MAX.into(), MICROS_PER_DAY))
            }
            (Value::Int(micros), Type::Timestamp(_) | Type::TimestampTz(_)) => {
                Self::Int(ticks(micros, i64::MAX, 1))
            }
            (Value::Int(integer), _) => Self::Int(integer.into()),
            (Value::Interval(Interval::INFINITY), _) => Self::Int(i128::MAX),
            (Value::Interval(Interval::NEG_INFINITY), _) => Self::Int(i128::MIN),
            (Value::Interval(interval), _) => Self::Int(interval.span()),
            (Value::Float(float), _) => Self::Float(float),
            (Value::Numeric(numeric), _) => Self::Numeric(numeric),
            _ => return None,
        })
    }

    /// NaN is greatest.
    fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(left), Self::Int(right)) => left.cmp(right),
            (Self::Float(left), Self::Float(right)) => {
                left.partial_cmp(right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
            }
            (Self::Numeric(left), Self::Numeric(right)) => left.compare(right),
            _ => unreachable!("points of one sort key"),
        }
    }

    fn is_nan(&self) -> bool {
        match self {
            Self::Int(_) => false,
            Self::Float(float) => float.is_nan(),
            Self::Numeric(numeric) => numeric.is_nan(),
        }
    }

    fn infinity(&self, up: bool) -> Self {
        match self {
            Self::Int(_) => Self::Int(if up { i128::MAX } else { i128::MIN }),
            Self::Float(_) => Self::Float(if up { f64::INFINITY } else { f64::NEG_INFINITY }),
            Self::Numeric(_) => {
                Self::Numeric(if up { Numeric::INFINITY } else { Numeric::NEG_INFINITY })
            }
        }
    }

    fn is_infinity(&self, up: bool) -> bool {
        self.compare(&self.infinity(up)).is_eq()
    }

    /// This plus or minus `length`. `None` where infinities cancel.
    fn moved(&self, length: &Self, up: bool) -> Option<Self> {
        if length.is_infinity(true) && !self.is_nan() {
            return (!self.is_infinity(!up)).then(|| self.infinity(up));
        }
        Some(match (self, length) {
            (Self::Int(i128::MIN | i128::MAX), _) => self.clone(),
            (Self::Int(from), Self::Int(by)) => Self::Int(if up { from + by } else { from - by }),
            (Self::Float(from), Self::Float(by)) => {
                Self::Float(if up { from + by } else { from - by })
            }
            (Self::Numeric(from), Self::Numeric(by)) => {
                let sum = if up { from.add(by) } else { from.sub(by) };
                sum.map_or_else(|_| self.infinity(up), Self::Numeric)
            }
            _ => unreachable!("an offset of its sort key's kind"),
        })
    }
}

/// A frame's offset.
#[derive(Clone)]
pub struct Distance {
    ty: Type,
    descending: bool,
    length: Point,
    /// An interval whose length depends on where it starts, and the zone in which it does.
    calendar: Option<(Interval, Option<TimeZone>)>,
}

impl Distance {
    pub(super) fn new(offset: Value, key: &SortKey, zone: &TimeZone) -> Result<Self> {
        let ty = key.expr.ty();
        let interval = offset.as_interval().filter(|interval| interval.is_finite());
        let calendar = interval.and_then(|interval| match ty {
            Type::Date | Type::Timestamp(_) if interval.months != 0 => Some((interval, None)),
            Type::TimestampTz(_) if interval.months != 0 || interval.days != 0 => {
                Some((interval, Some(zone.clone())))
            }
            _ => None,
        });
        let length = match (&ty, offset) {
            (Type::Time(_), Value::Interval(interval)) => Some(Point::Int(interval.micros.into())),
            (_, offset) => Point::new(offset, &Type::Int8),
        };
        let zero = match ty {
            Type::Float4 | Type::Float8 => Point::Float(0.0),
            Type::Numeric(_) => Point::Numeric(Numeric::ZERO),
            _ => Point::Int(0),
        };
        let suits =
            |length: &Point| std::mem::discriminant(length) == std::mem::discriminant(&zero);
        let unsuited =
            || Error::unsupported(format!("this RANGE offset for a column of type {ty}"));
        let length = length.filter(suits).ok_or_else(unsuited)?;
        if length.is_nan() || length.compare(&zero).is_lt() {
            let message = "invalid preceding or following size in window function";
            return Err(Error::new(SqlState::INVALID_PRECEDING_OR_FOLLOWING_SIZE, message));
        }
        Ok(Self { ty, descending: key.order.descending, length, calendar })
    }

    fn away_from(&self, origin: &Point, up: bool) -> Option<Point> {
        let on_calendar = || {
            let ((interval, zone), Point::Int(micros)) = (self.calendar.as_ref()?, origin) else {
                return None;
            };
            let interval = if up { *interval } else { interval.checked_neg().ok()? };
            let moved = datetime::add_interval((*micros).try_into().ok()?, interval, zone.as_ref());
            Some(Point::Int(moved.ok()?.into()))
        };
        on_calendar().or_else(|| origin.moved(&self.length, up))
    }

    /// How many of the sorted `points` come before the edge that lies this far from `origin`, or
    /// with `past`, come no later than it.
    pub(super) fn search(
        &self,
        points: &[Option<Point>],
        origin: &Point,
        preceding: bool,
        past: bool,
    ) -> usize {
        // Where infinities cancel, the edge shuts out nothing but NaN.
        let edge = self.away_from(origin, preceding == self.descending);
        let edge = edge.unwrap_or_else(|| origin.infinity(past != self.descending));
        points.partition_point(|point| {
            let order = point.as_ref().map_or(Ordering::Equal, |point| point.compare(&edge));
            let order = if self.descending { order.reverse() } else { order };
            order.is_lt() || (past && order.is_eq())
        })
    }

    /// False only if neither value can be within this distance of the other.
    pub fn may_span(&self, one: Value, other: Value) -> bool {
        let (low, high) = match (Point::new(one, &self.ty), Point::new(other, &self.ty)) {
            (Some(one), Some(other)) if one.compare(&other).is_le() => (one, other),
            (Some(one), Some(other)) => (other, one),
            (one, other) => return one.is_none() && other.is_none(),
        };
        // The longest months, and a day for the largest change of a zone's offset.
        let longest = self.calendar.as_ref().map(|(interval, _)| {
            let days = 31 * i128::from(interval.months).abs() + i128::from(interval.days).abs() + 1;
            Point::Int(days * i128::from(MICROS_PER_DAY) + i128::from(interval.micros).abs())
        });
        let length = longest.as_ref().unwrap_or(&self.length);
        low.moved(length, true).is_none_or(|edge| edge.compare(&high).is_ge())
            || high.moved(length, false).is_none_or(|edge| edge.compare(&low).is_le())
    }
}
