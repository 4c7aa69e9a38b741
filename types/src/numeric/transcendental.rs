//! Roots, logarithms and powers.
//!
//! Each function picks its result's scale as PostgreSQL does, from an estimate of the result's
//! size, and then computes in fixed point with guard digits and rounds once.

use std::f64::consts::{LN_10, LOG10_E};

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::Zero;

use super::arithmetic::{MAX_RESULT_SCALE, SIGNIFICANT_DIGITS};
use super::{MAX_INTEGER_DIGITS, Numeric, overflow, power_of_ten};
use crate::{Error, Result, SqlState};

const GUARD_DIGITS: u32 = 30;

/// `exp` overflows from here on.
const MAX_EXPONENT: f64 = 6000.0;

/// The scale for a result whose leading digit is near `10^magnitude`.
fn result_scale(magnitude: i64, input_scale: u32) -> u32 {
    (SIGNIFICANT_DIGITS - magnitude).max(input_scale.into()).min(MAX_RESULT_SCALE) as u32
}

fn invalid_power(message: &str) -> Error {
    Error::new(SqlState::INVALID_ARGUMENT_FOR_POWER_FUNCTION, message)
}

impl Numeric {
    pub fn sqrt(&self) -> Result<Self> {
        self.sqrt_to_scale(result_scale(2 * self.leading_group().0 + 1, self.scale()))
    }

    pub fn sqrt_to_scale(&self, scale: u32) -> Result<Self> {
        if self.is_negative() {
            return Err(invalid_power("cannot take square root of a negative number"));
        }
        if !self.is_finite() {
            return Ok(self.clone());
        }
        Self::from_big(self.fixed(2 * (scale + 1)).sqrt(), scale + 1).round(scale as i32)
    }

    pub fn exp(&self) -> Result<Self> {
        if !self.is_finite() {
            return Ok(if self.is_negative() { Self::ZERO } else { self.clone() });
        }
        exponential(self.to_f64(), self.scale(), |precision| self.fixed(precision))
    }

    pub fn ln(&self) -> Result<Self> {
        self.check_logarithm()?;
        if !self.is_finite() {
            return Ok(self.clone());
        }
        let scale = result_scale(self.ln_magnitude(), self.scale());
        self.ln_to(scale + GUARD_DIGITS).round(scale as i32)
    }

    /// The logarithm of `self` to `base`.
    pub fn log(&self, base: &Self) -> Result<Self> {
        if self.is_nan() || base.is_nan() {
            return Ok(Self::NAN);
        }
        base.check_logarithm()?;
        self.check_logarithm()?;
        if self.is_infinite() || base.is_infinite() {
            return self.abs().div(base);
        }
        let (own, of_base) = (self.ln_magnitude(), base.ln_magnitude());
        let scale = result_scale(own - of_base, self.scale().max(base.scale()));
        let precision = scale + GUARD_DIGITS + 2 * (-of_base).max(0) as u32;
        self.ln_to(precision).div_to_scale(&base.ln_to(precision), scale)
    }

    fn check_logarithm(&self) -> Result<()> {
        let what = match self {
            _ if self.is_zero() => "zero",
            _ if self.is_negative() => "a negative number",
            _ => return Ok(()),
        };
        Err(Error::new(
            SqlState::INVALID_ARGUMENT_FOR_LOGARITHM,
            format!("cannot take logarithm of {what}"),
        ))
    }

    pub fn power(&self, exponent: &Self) -> Result<Self> {
        let is_one = |value: &Self| value.compare(&Self::ONE).is_eq();
        if self.is_nan() || exponent.is_nan() {
            return Ok(if exponent.is_zero() || is_one(self) { Self::ONE } else { Self::NAN });
        }
        if self.is_zero() && exponent.is_negative() {
            return Err(invalid_power("zero raised to a negative power is undefined"));
        }
        let is_whole = exponent.min_scale() == 0;
        if self.is_negative() && !is_whole {
            return Err(invalid_power(
                "a negative number raised to a non-integer power yields a complex result",
            ));
        }
        let base = self.abs();
        let input_scale = self.scale().max(exponent.scale());
        let size = if base.is_infinite() || exponent.is_infinite() {
            match base.compare(&Self::ONE) {
                order if order.is_eq() || exponent.is_zero() => Self::ONE,
                order if order.is_gt() == exponent.is_negative() => Self::ZERO,
                _ => Self::INFINITY,
            }
        } else if let Some(count) =
            exponent.to_i64().and_then(|n| i32::try_from(n).ok()).filter(|_| is_whole)
        {
            base.whole_power(count, input_scale)?
        } else if base.is_zero() {
            Self::new(0, SIGNIFICANT_DIGITS as u32)
        } else {
            let product = |precision: u32| {
                let extra = exponent.magnitude().unwrap_or(0).max(0) as u32;
                let precision_of_ln = precision + extra;
                base.ln_to(precision_of_ln).fixed(precision_of_ln)
                    * exponent.fixed(exponent.scale())
                    / power_of_ten(extra + exponent.scale())
            };
            // A huge exponent decides the result without the digits that it would ask of `ln`.
            let is_huge = !is_one(&base) && exponent.magnitude() > Some(8 - base.ln_magnitude());
            let estimate = match is_huge {
                true if base.compare(&Self::ONE).is_gt() == exponent.is_negative() => f64::MIN,
                true => f64::MAX,
                false if is_one(&base) => {
                    return Self::ONE
                        .round(result_scale(0, input_scale) as i32)
                        .map(|one| self.signed_power(one, exponent));
                }
                false => Self::from_big(product(GUARD_DIGITS), GUARD_DIGITS).to_f64(),
            };
            exponential(estimate, input_scale, product)?
        };
        Ok(self.signed_power(size, exponent))
    }

    /// Gives `|self|^exponent` the sign of `self^exponent`.
    fn signed_power(&self, size: Self, exponent: &Self) -> Self {
        if self.is_negative() && exponent.fixed(0).is_odd() { size.neg() } else { size }
    }

    /// By repeated squaring, which is exact for as long as the digits are all needed.
    fn whole_power(&self, count: i32, input_scale: u32) -> Result<Self> {
        let magnitude = if self.is_zero() { 0.0 } else { f64::from(count) * self.log10_estimate() };
        if magnitude > MAX_INTEGER_DIGITS as f64 {
            return Err(overflow());
        }
        let scale = result_scale(magnitude as i64, input_scale);
        if magnitude + 1.0 < -MAX_RESULT_SCALE as f64 {
            return Ok(Self::new(0, scale));
        }
        // Numbers are `digits * 10^shift`, cut to the digits that matter.
        let kept = i64::from(scale + GUARD_DIGITS) + magnitude.max(0.0) as i64;
        let multiply = |a: &(BigInt, i64), b: &(BigInt, i64)| {
            let digits = &a.0 * &b.0;
            let excess = ((digits.bits() as f64 * std::f64::consts::LOG10_2) as i64 - kept).max(0);
            (digits / power_of_ten(excess as u32), a.1 + b.1 + excess)
        };
        let base = (self.fixed(self.scale()), -i64::from(self.scale()));
        let mut product = (BigInt::from(1), 0);
        for bit in (0..32).rev() {
            crate::interrupt::check();
            product = multiply(&product, &product);
            if count.unsigned_abs() >> bit & 1 == 1 {
                product = multiply(&product, &base);
            }
        }
        let (digits, shift) = product;
        if digits.is_zero() {
            return Ok(Self::new(0, scale));
        }
        let product =
            Self::from_big(digits * power_of_ten(shift.max(0) as u32), (-shift).max(0) as u32);
        if count < 0 {
            Self::ONE.div_to_scale(&product, scale)
        } else {
            product.round(scale as i32)
        }
    }

    /// The value times `10^precision`, truncated; zero if it is not finite.
    fn fixed(&self, precision: u32) -> BigInt {
        let digits = self.digits().unwrap_or_default();
        match precision.checked_sub(self.scale()) {
            Some(up) => digits * power_of_ten(up),
            None => digits / power_of_ten(self.scale() - precision),
        }
    }

    /// Splits a positive value into a factor in `[1, 10)` and a power of ten.
    fn normalized(&self) -> (Self, i64) {
        let magnitude = self.magnitude().unwrap_or(0);
        (
            Self::from_big(self.fixed(self.scale()), (i64::from(self.scale()) + magnitude) as u32),
            magnitude,
        )
    }

    fn log10_estimate(&self) -> f64 {
        let (factor, magnitude) = self.normalized();
        factor.trunc(17).to_f64().log10() + magnitude as f64
    }

    /// About the power of ten of the logarithm's leading digit.
    fn ln_magnitude(&self) -> i64 {
        match self.sub(&Self::ONE) {
            Ok(distance) if distance.abs().compare(&Self::new(1, 1)).is_le() => {
                distance.magnitude().unwrap_or(0)
            }
            _ => (self.log10_estimate() * LN_10).abs().log10() as i64,
        }
    }

    /// The logarithm of a positive value, whose last ten or so digits may be wrong.
    fn ln_to(&self, precision: u32) -> Self {
        let one = power_of_ten(precision);
        let ln = match self.normalized() {
            (_, -1 | 0) => ln_fixed(self.fixed(precision), &one),
            (factor, magnitude) => {
                ln_fixed(factor.fixed(precision), &one) + ln_fixed(&one * 10, &one) * magnitude
            }
        };
        Self::from_big(ln, precision)
    }
}

/// `ln(x / one) * one`, for `x / one` between 0.1 and 10.
fn ln_fixed(mut x: BigInt, one: &BigInt) -> BigInt {
    // Roots bring x near 1, where ln x = 2 (z + z^3/3 + z^5/5 + ...) for z = (x - 1) / (x + 1).
    let mut roots = 0;
    while (&x - one).bits() + 8 > one.bits() {
        crate::interrupt::check();
        x = (x * one).sqrt();
        roots += 1;
    }
    let mut term = (&x - one) * one / (&x + one);
    let square = &term * &term / one;
    let (mut sum, mut divisor) = (BigInt::ZERO, 1u32);
    while !term.is_zero() {
        crate::interrupt::check();
        sum += &term / divisor;
        term = term * &square / one;
        divisor += 2;
    }
    sum << (roots + 1)
}

/// `e^x`, given an estimate of `x` and a way to get it in fixed point at any precision.
fn exponential(
    estimate: f64,
    input_scale: u32,
    fixed: impl FnOnce(u32) -> BigInt,
) -> Result<Numeric> {
    if estimate >= MAX_EXPONENT {
        return Err(overflow());
    }
    let magnitude = (estimate.max(-MAX_EXPONENT) * LOG10_E) as i64;
    let scale = result_scale(magnitude, input_scale);
    if estimate <= -MAX_EXPONENT {
        return Ok(Numeric::new(0, scale));
    }
    let precision = scale + magnitude.max(0) as u32 + GUARD_DIGITS;
    let one = power_of_ten(precision);
    // The series converges fast for x / 2^halvings, and squaring undoes the division.
    let halvings = (estimate.abs() * 256.0).max(1.0).log2() as u32;
    let x = fixed(precision) >> halvings;
    let (mut sum, mut term, mut n) = (BigInt::ZERO, one.clone(), 0u32);
    while !term.is_zero() {
        crate::interrupt::check();
        sum += &term;
        n += 1;
        term = term * &x / &one / n;
    }
    for _ in 0..halvings {
        sum = &sum * &sum / &one;
    }
    Numeric::from_big(sum, precision).round(scale as i32)
}
