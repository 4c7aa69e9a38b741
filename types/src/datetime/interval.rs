//! Intervals and their arithmetic.

use std::fmt;

use arrow::datatypes::IntervalMonthDayNano;
use serde::{Deserialize, Serialize};

use super::{MICROS_PER_DAY, MICROS_PER_SECOND, Unit, out_of_range};
use crate::style::IntervalStyle;
use crate::{Error, Result};

/// Months, days and microseconds are kept apart, as their lengths in terms of each other vary.
/// `==` compares the fields; SQL compares [`Interval::span`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    pub const INFINITY: Self = Self { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
    pub const NEG_INFINITY: Self = Self { months: i32::MIN, days: i32::MIN, micros: i64::MIN };

    pub fn from_micros(micros: i64) -> Self {
        Self { months: 0, days: 0, micros }
    }

    /// The finite interval with these fields, if they fit.
    pub fn checked(
        months: impl TryInto<i32>,
        days: impl TryInto<i32>,
        micros: impl TryInto<i64>,
    ) -> Result<Self> {
        let fitted = || {
            Some(Self {
                months: months.try_into().ok()?,
                days: days.try_into().ok()?,
                micros: micros.try_into().ok()?,
            })
        };
        fitted().filter(|interval| interval.is_finite()).ok_or_else(|| out_of_range("interval"))
    }

    pub fn infinity(negative: bool) -> Self {
        if negative { Self::NEG_INFINITY } else { Self::INFINITY }
    }

    pub fn is_finite(self) -> bool {
        self != Self::INFINITY && self != Self::NEG_INFINITY
    }

    /// The length in microseconds, with 30 days to a month and 24 hours to a day.
    pub fn span(self) -> i128 {
        (30 * i128::from(self.months) + i128::from(self.days)) * i128::from(MICROS_PER_DAY)
            + i128::from(self.micros)
    }

    pub fn to_arrow(self) -> IntervalMonthDayNano {
        IntervalMonthDayNano::new(self.months, self.days, self.micros)
    }

    pub fn checked_neg(self) -> Result<Self> {
        Self::default().checked_sub(self)
    }

    pub fn checked_add(self, other: Self) -> Result<Self> {
        self.add_signed(other, 1)
    }

    pub fn checked_sub(self, other: Self) -> Result<Self> {
        self.add_signed(other, -1)
    }

    fn add_signed(self, other: Self, sign: i128) -> Result<Self> {
        if !other.is_finite() {
            let result = Self::infinity((other.micros < 0) != (sign < 0));
            return if self.is_finite() || self == result {
                Ok(result)
            } else {
                Err(out_of_range("interval"))
            };
        }
        if !self.is_finite() {
            return Ok(self);
        }
        Self::checked(
            i128::from(self.months) + sign * i128::from(other.months),
            i128::from(self.days) + sign * i128::from(other.days),
            i128::from(self.micros) + sign * i128::from(other.micros),
        )
    }

    pub fn checked_mul(self, factor: f64) -> Result<Self> {
        if self.is_finite() && factor.is_finite() {
            return self.scaled(|field| field * factor);
        }
        if factor.is_nan() || factor == 0.0 || self.span() == 0 {
            return Err(out_of_range("interval"));
        }
        Ok(Self::infinity((self.span() < 0) != (factor < 0.0)))
    }

    pub fn checked_div(self, divisor: f64) -> Result<Self> {
        if divisor == 0.0 {
            Err(Error::division_by_zero())
        } else if divisor.is_nan() || divisor.is_infinite() && !self.is_finite() {
            Err(out_of_range("interval"))
        } else if self.is_finite() {
            self.scaled(|field| field / divisor)
        } else {
            self.checked_mul(divisor)
        }
    }

    /// Scales each field. Fractions of a month spill into days, and those of a day into the time.
    fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        const SECONDS_PER_DAY: f64 = 86_400.0;
        let snap = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let spilled_days = snap(months.fract() * 30.0);
        let seconds = snap((days.fract() + spilled_days - spilled_days.trunc()) * SECONDS_PER_DAY);
        let carried_days = (seconds / SECONDS_PER_DAY).trunc();
        let seconds = seconds - carried_days * SECONDS_PER_DAY;
        let micros =
            (scale(self.micros as f64) + seconds * MICROS_PER_SECOND as f64).round_ties_even();
        if !micros.is_finite() {
            return Err(out_of_range("interval"));
        }
        Self::checked(
            months as i64,
            (days.trunc() + carried_days + spilled_days.trunc()) as i64,
            micros as i128,
        )
    }

    /// Rounds to `digits` after the point, with halves away from zero.
    pub fn round(self, digits: u8) -> Result<Self> {
        if digits >= 6 || !self.is_finite() {
            return Ok(self);
        }
        let (unit, micros) = (10_i128.pow(6 - u32::from(digits)), i128::from(self.micros));
        let nudged = Self::checked(self.months, self.days, micros + micros.signum() * (unit / 2))?;
        Ok(Self { micros: nudged.micros - nudged.micros % unit as i64, ..self })
    }

    /// Drops everything smaller than `unit`. A week counts as a day.
    pub fn truncate(self, unit: Unit) -> Self {
        match unit.micros() {
            _ if !self.is_finite() => self,
            Some(_) if unit >= Unit::Day => Self { micros: 0, ..self },
            Some(length) => Self { micros: self.micros / length * length, ..self },
            None => {
                Self { months: self.months / unit.months() * unit.months(), days: 0, micros: 0 }
            }
        }
    }
}

impl From<IntervalMonthDayNano> for Interval {
    fn from(value: IntervalMonthDayNano) -> Self {
        Self { months: value.months, days: value.days, micros: value.nanoseconds }
    }
}

impl From<Interval> for IntervalMonthDayNano {
    fn from(value: Interval) -> Self {
        value.to_arrow()
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = Vec::new();
        self.write(IntervalStyle::default(), &mut out);
        f.write_str(&String::from_utf8_lossy(&out))
    }
}
