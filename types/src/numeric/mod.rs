//! Exact decimal numbers of any size, with PostgreSQL's rules for the scale of each result.

mod arithmetic;
mod column;
mod convert;
mod transcendental;

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use num_traits::ToPrimitive;
use serde::{Deserialize, Serialize};

pub use column::{
    NumericBuilder, add, compare, from_small_views, get, mul, small, small_view, sub,
};
pub(crate) use column::{fit_small, repeat};
pub(crate) use convert::{parse_small, write_decimal};

use crate::{Error, Result, SqlState};

/// The most digits after the decimal point.
pub const MAX_SCALE: u32 = 16383;

/// The most digits before the decimal point.
pub const MAX_INTEGER_DIGITS: i64 = 131072;

pub const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut i = 1;
    while i < powers.len() {
        powers[i] = powers[i - 1] * 10;
        i += 1;
    }
    powers
};

/// `digits / 10^scale`, NaN or an infinity. `==` tells `1.0` from `1.00`; [`Numeric::compare`] is
/// SQL's comparison.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Numeric(Repr);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Repr {
    Narrow(i128, u32),
    /// Only for digits that do not fit an `i128`.
    Wide(BigInt, u32),
    NegInfinity,
    Infinity,
    NaN,
}

impl Numeric {
    pub const ZERO: Self = Self::new(0, 0);
    pub const ONE: Self = Self::new(1, 0);
    pub const NAN: Self = Self(Repr::NaN);
    pub const INFINITY: Self = Self(Repr::Infinity);
    pub const NEG_INFINITY: Self = Self(Repr::NegInfinity);

    #[inline]
    pub const fn new(digits: i128, scale: u32) -> Self {
        Self(Repr::Narrow(digits, scale))
    }

    pub fn from_big(digits: BigInt, scale: u32) -> Self {
        match digits.to_i128() {
            Some(digits) => Self::new(digits, scale),
            None => Self(Repr::Wide(digits, scale)),
        }
    }

    /// The value times `10^scale`, if it is finite.
    pub fn digits(&self) -> Option<BigInt> {
        match &self.0 {
            Repr::Narrow(digits, _) => Some(BigInt::from(*digits)),
            Repr::Wide(digits, _) => Some(digits.clone()),
            _ => None,
        }
    }

    /// The digits and scale, if the digits fit an `i128`.
    #[inline]
    pub fn narrow(&self) -> Option<(i128, u32)> {
        if let Repr::Narrow(digits, scale) = self.0 { Some((digits, scale)) } else { None }
    }

    /// The number of digits after the point; 0 for NaN and the infinities.
    pub fn scale(&self) -> u32 {
        match self.0 {
            Repr::Narrow(_, scale) | Repr::Wide(_, scale) => scale,
            _ => 0,
        }
    }

    pub fn is_nan(&self) -> bool {
        matches!(self.0, Repr::NaN)
    }

    pub fn is_infinite(&self) -> bool {
        matches!(self.0, Repr::Infinity | Repr::NegInfinity)
    }

    pub fn is_finite(&self) -> bool {
        matches!(self.0, Repr::Narrow(..) | Repr::Wide(..))
    }

    pub fn is_zero(&self) -> bool {
        matches!(self.0, Repr::Narrow(0, _))
    }

    pub fn is_negative(&self) -> bool {
        match &self.0 {
            Repr::Narrow(digits, _) => *digits < 0,
            Repr::Wide(digits, _) => digits.sign() == Sign::Minus,
            other => *other == Repr::NegInfinity,
        }
    }

    /// SQL's order, in which NaN equals itself and exceeds everything else.
    pub fn compare(&self, other: &Self) -> Ordering {
        if let Some((a, b, _)) = self.align_narrow(other) {
            return a.cmp(&b);
        }
        let rank = |value: &Self| match value.0 {
            Repr::NegInfinity => 0,
            Repr::Infinity => 2,
            Repr::NaN => 3,
            _ => 1,
        };
        self.align(other).map_or_else(|| rank(self).cmp(&rank(other)), |(a, b, _)| a.cmp(&b))
    }

    /// The digits of both at the larger scale, and that scale, if they fit.
    #[inline]
    fn align_narrow(&self, other: &Self) -> Option<(i128, i128, u32)> {
        let ((a, a_scale), (b, b_scale)) = (self.narrow()?, other.narrow()?);
        let scale = a_scale.max(b_scale);
        Some((shift_narrow(a, scale - a_scale)?, shift_narrow(b, scale - b_scale)?, scale))
    }

    /// The digits of both at the larger scale, and that scale, if both are finite.
    fn align(&self, other: &Self) -> Option<(BigInt, BigInt, u32)> {
        let scale = self.scale().max(other.scale());
        let shifted = |value: &Self| Some(value.digits()? * power_of_ten(scale - value.scale()));
        Some((shifted(self)?, shifted(other)?, scale))
    }

    /// The power of ten of the leading digit, for a finite value that is not zero.
    pub fn magnitude(&self) -> Option<i64> {
        let log = match &self.0 {
            Repr::Narrow(digits, _) => digits.unsigned_abs().checked_ilog10()?,
            Repr::Wide(digits, _) => {
                // The estimate is too low by at most one.
                let estimate = ((digits.bits() - 1) as f64 * std::f64::consts::LOG10_2) as u32;
                estimate + u32::from(digits.magnitude() >= power_of_ten(estimate + 1).magnitude())
            }
            _ => return None,
        };
        Some(i64::from(log) - i64::from(self.scale()))
    }

    /// Refuses a value that is too large for the type.
    pub fn checked(self) -> Result<Self> {
        let may_overflow = matches!(&self.0, Repr::Wide(digits, _) if digits.bits() > 3 * MAX_INTEGER_DIGITS as u64);
        if may_overflow && self.magnitude() >= Some(MAX_INTEGER_DIGITS) {
            return Err(overflow());
        }
        Ok(self)
    }
}

#[inline]
fn shift_narrow(digits: i128, by: u32) -> Option<i128> {
    if by == 0 { Some(digits) } else { digits.checked_mul(*POWERS_OF_TEN.get(by as usize)?) }
}

pub fn power_of_ten(exponent: u32) -> BigInt {
    POWERS_OF_TEN
        .get(exponent as usize)
        .map_or_else(|| BigInt::from(10).pow(exponent), |&power| power.into())
}

fn overflow() -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "value overflows numeric format")
}
