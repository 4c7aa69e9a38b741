//! Dates and times.
use crate::Result;
use arrow::datatypes::IntervalMonthDayNano;
use serde::{Deserialize, Serialize};
pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// The clock, as a `timestamptz`.
pub fn now() -> i64 {
    todo!()
}
/// `timestamp + interval`; with a zone, `timestamptz + interval`.
pub fn add_interval(_timestamp: i64, _interval: Interval, _zone: Option<&TimeZone>) -> Result<i64> {
    todo!()
}
pub fn date_to_timestamp(_date: i32) -> Result<i64> {
    todo!()
}
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}
impl Interval {
    pub const INFINITY: Self = Self { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
    pub const NEG_INFINITY: Self = Self { months: i32::MIN, days: i32::MIN, micros: i64::MIN };
    pub fn is_finite(self) -> bool {
        todo!()
    }
    /// The length by which intervals compare, in microseconds.
    pub fn span(self) -> i128 {
        todo!()
    }
    pub fn to_arrow(self) -> IntervalMonthDayNano {
        todo!()
    }
    pub fn checked_neg(self) -> Result<Self> {
        todo!()
    }
    pub fn checked_add(self, _other: Self) -> Result<Self> {
        todo!()
    }
    pub fn checked_sub(self, _other: Self) -> Result<Self> {
        todo!()
    }
    pub fn checked_mul(self, _factor: f64) -> Result<Self> {
        todo!()
    }
    pub fn checked_div(self, _divisor: f64) -> Result<Self> {
        todo!()
    }
}
impl From<IntervalMonthDayNano> for Interval {
    fn from(_: IntervalMonthDayNano) -> Self {
        todo!()
    }
}
impl From<Interval> for IntervalMonthDayNano {
    fn from(_: Interval) -> Self {
        todo!()
    }
}
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TimeZone;
impl TimeZone {
    pub fn utc() -> Self {
        Self
    }
    /// A value of the `TimeZone` setting.
    pub fn parse(_name: &str) -> Result<Self> {
        todo!()
    }
    pub fn name(&self) -> &str {
        todo!()
    }
}
