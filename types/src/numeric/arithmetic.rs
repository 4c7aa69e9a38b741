//! Addition, multiplication, division and rounding.

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::Signed;

use super::{
    MAX_INTEGER_DIGITS, MAX_SCALE, Numeric, POWERS_OF_TEN, Repr, power_of_ten, shift_narrow,
};
use crate::{Error, NumericModifier, Result, SqlState};

/// Inexact results keep at least this many significant digits.
pub(super) const SIGNIFICANT_DIGITS: i64 = 16;

/// The largest scale that an inexact result is given.
pub(super) const MAX_RESULT_SCALE: i64 = 1000;

#[derive(Clone, Copy)]
enum Rounding {
    HalfAway,
    TowardZero,
    Floor,
    Ceiling,
}

/// `a / b` as a whole number, for a positive `b`.
fn divide<T: Integer + Signed + Clone>(a: &T, b: &T, rounding: Rounding) -> T {
    let (quotient, remainder) = a.div_rem(b);
    let away = match rounding {
        Rounding::HalfAway => remainder.abs() >= b.clone() - remainder.abs(),
        Rounding::TowardZero => false,
        Rounding::Floor => remainder.is_negative(),
        Rounding::Ceiling => remainder.is_positive(),
    };
    if away { quotient + a.signum() } else { quotient }
}

impl Numeric {
    pub fn neg(&self) -> Self {
        match &self.0 {
            Repr::Narrow(digits, scale) if *digits != i128::MIN => Self::new(-digits, *scale),
            Repr::Infinity => Self::NEG_INFINITY,
            Repr::NegInfinity => Self::INFINITY,
            _ => self.digits().map_or(Self::NAN, |digits| Self::from_big(-digits, self.scale())),
        }
    }

    pub fn abs(&self) -> Self {
        if self.is_negative() { self.neg() } else { self.clone() }
    }

    /// -1, 0, 1 or NaN.
    pub fn sign(&self) -> Self {
        match self {
            _ if self.is_nan() => Self::NAN,
            _ if self.is_negative() => Self::new(-1, 0),
            _ => Self::new((!self.is_zero()).into(), 0),
        }
    }

    pub fn add(&self, other: &Self) -> Result<Self> {
        if let Some((a, b, scale)) = self.align_narrow(other)
            && let Some(sum) = a.checked_add(b)
        {
            return Ok(Self::new(sum, scale));
        }
        match self.align(other) {
            Some((a, b, scale)) => Self::from_big(a + b, scale).checked(),
            None if other.is_finite() || self == other => Ok(self.clone()),
            None if self.is_finite() => Ok(other.clone()),
            None => Ok(Self::NAN),
        }
    }

    pub fn sub(&self, other: &Self) -> Result<Self> {
        self.add(&other.neg())
    }

    pub fn mul(&self, other: &Self) -> Result<Self> {
        let scale = self.scale() + other.scale();
        let narrow = self.narrow().zip(other.narrow()).and_then(|(a, b)| a.0.checked_mul(b.0));
        let product = match narrow {
            Some(product) => Self::new(product, scale),
            None => match self.digits().zip(other.digits()) {
                Some((a, b)) => Self::from_big(a * b, scale),
                None => return Ok(self.unbounded_product(other)),
            },
        };
        if scale > MAX_SCALE { product.round(MAX_SCALE as i32) } else { product.checked() }
    }

    /// The product, where a factor is not finite.
    fn unbounded_product(&self, other: &Self) -> Self {
        if self.is_nan() || other.is_nan() || self.is_zero() || other.is_zero() {
            Self::NAN
        } else if self.is_negative() == other.is_negative() {
            Self::INFINITY
        } else {
            Self::NEG_INFINITY
        }
    }

    /// The `/` operator.
    pub fn div(&self, other: &Self) -> Result<Self> {
        self.div_to_scale(other, self.division_scale(other))
    }

    /// The scale of `self / other`: enough for 16 significant digits, by an estimate that counts
    /// in groups of four digits as PostgreSQL does, and no less than either operand's.
    fn division_scale(&self, other: &Self) -> u32 {
        let ((weight, leading), (other_weight, other_leading)) =
            (self.leading_group(), other.leading_group());
        let quotient_weight = weight - other_weight - i64::from(leading <= other_leading);
        let inputs = i64::from(self.scale().max(other.scale()));
        (SIGNIFICANT_DIGITS - 4 * quotient_weight).max(inputs).min(MAX_RESULT_SCALE) as u32
    }

    /// The position and value of the first digit in base 10,000.
    pub(super) fn leading_group(&self) -> (i64, u32) {
        let Some(weight) = self.magnitude().map(|magnitude| magnitude.div_euclid(4)) else {
            return (0, 0);
        };
        let dropped = 4 * weight + i64::from(self.scale());
        let group = match &self.0 {
            Repr::Wide(digits, _) => {
                u32::try_from((digits / power_of_ten(dropped as u32)).magnitude()).unwrap_or(0)
            }
            Repr::Narrow(digits, _) if dropped < 0 => {
                (digits * POWERS_OF_TEN[-dropped as usize]).unsigned_abs() as u32
            }
            Repr::Narrow(digits, _) => {
                (digits / POWERS_OF_TEN[dropped as usize]).unsigned_abs() as u32
            }
            _ => 0,
        };
        (weight, group)
    }

    /// The quotient, rounded to `scale` digits.
    pub fn div_to_scale(&self, other: &Self, scale: u32) -> Result<Self> {
        self.quotient(other, scale, Rounding::HalfAway)
    }

    /// The whole part of the quotient.
    pub fn div_trunc(&self, other: &Self) -> Result<Self> {
        self.quotient(other, 0, Rounding::TowardZero)
    }

    fn quotient(&self, other: &Self, scale: u32, rounding: Rounding) -> Result<Self> {
        if other.is_zero() && !self.is_nan() {
            return Err(Error::division_by_zero());
        }
        if other.is_negative() {
            return self.neg().quotient(&other.neg(), scale, rounding);
        }
        let up = (scale + other.scale()).saturating_sub(self.scale());
        let down = self.scale().saturating_sub(scale + other.scale());
        if let Some(((a, _), (b, _))) = self.narrow().zip(other.narrow())
            && let Some((a, b)) = shift_narrow(a, up).zip(shift_narrow(b, down))
        {
            return Ok(Self::new(divide(&a, &b, rounding), scale));
        }
        match (self.digits(), other.digits()) {
            (Some(a), Some(b)) => Self::from_big(
                divide(&(a * power_of_ten(up)), &(b * power_of_ten(down)), rounding),
                scale,
            )
            .checked(),
            (None, Some(_)) => Ok(self.clone()),
            (Some(_), None) if other.is_infinite() => Ok(Self::ZERO),
            _ => Ok(Self::NAN),
        }
    }

    /// The `%` operator: the result has the sign of `self`.
    pub fn rem(&self, other: &Self) -> Result<Self> {
        if other.is_zero() && !self.is_nan() {
            return Err(Error::division_by_zero());
        }
        if let Some((a, b, scale)) = self.align_narrow(other) {
            return Ok(Self::new(a.wrapping_rem(b), scale));
        }
        Ok(match self.align(other) {
            Some((a, b, scale)) => Self::from_big(a % b, scale),
            None if self.is_finite() && other.is_infinite() => self.clone(),
            None => Self::NAN,
        })
    }

    pub fn gcd(&self, other: &Self) -> Self {
        self.align(other).map_or(Self::NAN, |(a, b, scale)| Self::from_big(gcd(a, b), scale))
    }

    pub fn lcm(&self, other: &Self) -> Result<Self> {
        let Some((a, b, scale)) = self.align(other) else { return Ok(Self::NAN) };
        let divisor = gcd(a.clone(), b.clone()).max(BigInt::from(1));
        Self::from_big((a / divisor * b).into_parts().1.into(), scale).checked()
    }

    /// Rounds halves away from zero. A negative scale rounds to tens, hundreds and so on.
    pub fn round(&self, scale: i32) -> Result<Self> {
        self.rescale(scale, Rounding::HalfAway).checked()
    }

    pub fn trunc(&self, scale: i32) -> Self {
        self.rescale(scale, Rounding::TowardZero)
    }

    pub fn floor(&self) -> Self {
        self.rescale(0, Rounding::Floor)
    }

    pub fn ceil(&self) -> Self {
        self.rescale(0, Rounding::Ceiling)
    }

    fn rescale(&self, scale: i32, rounding: Rounding) -> Self {
        let scale = scale.clamp(-(MAX_INTEGER_DIGITS as i32) - 1, MAX_SCALE as i32);
        let kept = scale.max(0) as u32;
        let dropped = (self.scale() as i32 - scale).max(0) as u32;
        let added = kept + dropped - self.scale();
        if let Some((digits, _)) = self.narrow()
            && let Some(unit) = POWERS_OF_TEN.get(dropped as usize)
            && let Some(digits) = shift_narrow(
                if dropped == 0 { digits } else { divide(&digits, unit, rounding) },
                added,
            )
        {
            return Self::new(digits, kept);
        }
        let rescaled = |digits: BigInt| {
            divide(&digits, &power_of_ten(dropped), rounding) * power_of_ten(added)
        };
        self.digits().map_or_else(|| self.clone(), |digits| Self::from_big(rescaled(digits), kept))
    }

    /// The smallest scale that loses nothing.
    pub fn min_scale(&self) -> u32 {
        let zeros = match &self.0 {
            Repr::Narrow(0, scale) => *scale as usize,
            Repr::Narrow(digits, _) => {
                POWERS_OF_TEN[1..].iter().take_while(|&power| digits % power == 0).count()
            }
            Repr::Wide(digits, _) => {
                digits.to_string().bytes().rev().take_while(|&digit| digit == b'0').count()
            }
            _ => 0,
        };
        self.scale().saturating_sub(zeros as u32)
    }

    /// The same number without trailing zeros after the point.
    pub fn trim_scale(&self) -> Self {
        self.trunc(self.min_scale() as i32)
    }

    /// Rounds to a declared scale and checks the declared precision.
    pub fn with_modifier(&self, modifier: NumericModifier) -> Result<Self> {
        let NumericModifier { precision, scale } = modifier;
        let rounded = self.rescale(scale.into(), Rounding::HalfAway);
        let whole_digits = i64::from(precision) - i64::from(scale);
        let problem = if self.is_infinite() {
            "cannot hold an infinite value".to_owned()
        } else if rounded.magnitude() < Some(whole_digits) {
            return Ok(rounded);
        } else if whole_digits == 0 {
            "must round to an absolute value less than 1".to_owned()
        } else {
            format!("must round to an absolute value less than 10^{whole_digits}")
        };
        Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow")
            .with_detail(format!("A field with precision {precision}, scale {scale} {problem}.")))
    }
}

/// Euclid's algorithm. The library's cannot be interrupted, and takes seconds for the longest numbers.
fn gcd(mut a: BigInt, mut b: BigInt) -> BigInt {
    while b != BigInt::ZERO {
        crate::interrupt::check();
        let rest = a % &b;
        (a, b) = (b, rest);
    }
    a.into_parts().1.into()
}
