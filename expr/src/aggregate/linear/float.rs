//! Floats as exact binary fractions, which are summed without loss and rounded once.

use freshet_types::{Error, Result};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive, Zero};

use super::tally::{self, Class, Tally};

/// Exponents per class. A 53-bit mantissa shifted by less than this leaves 42 bits for carries.
const VALUE_STEP: Class = 32;
/// The same for the 106 bits of a product, leaving 13.
const PRODUCT_STEP: Class = 8;

/// A finite value as `mantissa * 2^exponent`.
#[inline]
fn split(value: f64) -> (i64, Class) {
    let bits = value.to_bits();
    let (biased, fraction) = ((bits >> 52 & 0x7ff) as Class, (bits & ((1 << 52) - 1)) as i64);
    let (mantissa, exponent) = match biased {
        // Zero shares the class of everyday numbers.
        0 if fraction == 0 => (0, -52),
        0 => (fraction, -1074),
        _ => (fraction | 1 << 52, biased - 1075),
    };
    (if value < 0.0 { -mantissa } else { mantissa }, exponent)
}

#[inline]
fn add_scaled(tally: &mut Tally, mantissa: i128, exponent: Class, step: Class, weight: i64) {
    let shift = exponent.rem_euclid(step);
    tally.add_copies(exponent - shift, weight, mantissa << shift);
}

#[inline]
pub fn add(tally: &mut Tally, value: f64, weight: i64) {
    let class = match value {
        f64::INFINITY => tally::INFINITY,
        f64::NEG_INFINITY => tally::NEG_INFINITY,
        _ if value.is_nan() => tally::NAN,
        0.0 if value.is_sign_negative() => tally::NEG_ZERO,
        _ => {
            let (mantissa, exponent) = split(value);
            return add_scaled(tally, mantissa.into(), exponent, VALUE_STEP, weight);
        }
    };
    tally.add(class, weight, 0);
}

/// Leaves out factors that are not finite: their own tallies count those.
#[inline]
pub fn add_product(tally: &mut Tally, left: f64, right: f64, weight: i64) {
    if left.is_finite() && right.is_finite() {
        let (left, right) = (split(left), split(right));
        let mantissa = i128::from(left.0) * i128::from(right.0);
        add_scaled(tally, mantissa, left.1 + right.1, PRODUCT_STEP, weight);
    }
}

/// `mantissa * 2^exponent`.
#[derive(Default)]
struct Exact {
    mantissa: BigInt,
    exponent: Class,
}

impl Exact {
    fn sum(tally: &Tally) -> Self {
        let terms = tally.classes().filter(|(.., total)| !total.is_zero());
        terms.fold(Self::default(), |sum, (exponent, _, total)| {
            sum.plus(Self { mantissa: tally::digits(&total), exponent })
        })
    }

    fn plus(self, other: Self) -> Self {
        let exponent = self.exponent.min(other.exponent);
        let aligned = |term: Self| term.mantissa << (term.exponent - exponent);
        Self { mantissa: aligned(self) + aligned(other), exponent }
    }

    /// The nearest float, where `nearest` rounds an integer to the wanted precision.
    fn round(&self, nearest: fn(u128) -> f64) -> Result<f64> {
        let magnitude = self.mantissa.magnitude();
        let dropped = magnitude.bits().saturating_sub(120);
        // One low bit stands for all that were dropped, and so breaks what would look like a tie.
        let inexact = magnitude.trailing_zeros().is_some_and(|zeros| zeros < dropped);
        let leading = (magnitude >> dropped).to_u128().expect("120 bits") | u128::from(inexact);
        // In three steps, because the power alone may be out of range where the result is not.
        let exponent = (self.exponent + dropped as Class).clamp(-3000, 3000);
        let steps = [exponent / 3, exponent / 3, exponent - exponent / 3 * 2];
        let power = |step: Class| f64::from_bits(((step + 1023) as u64) << 52);
        let value = steps.into_iter().fold(nearest(leading), |value, step| value * power(step));
        finite(if self.mantissa.is_negative() { -value } else { value })
    }
}

fn finite(value: f64) -> Result<f64> {
    if value.is_finite() { Ok(value) } else { Err(Error::float_overflow()) }
}

/// The sum as a `double precision`. Negative zeros count as zero.
pub fn sum(tally: &Tally) -> Result<f64> {
    // The conversion rounds once, and at a moderate exponent the product is exact.
    if let Some((exponent @ -800..800, total)) = tally.single_class() {
        return Ok(total as f64 * f64::from_bits(((exponent + 1023) as u64) << 52));
    }
    tally.unbounded().map_or_else(|| Exact::sum(tally).round(|integer| integer as f64), Ok)
}

/// The sum as a `real`.
pub fn single_sum(tally: &Tally) -> Result<f64> {
    if let Some(sum) = tally.unbounded() {
        return Ok(sum);
    }
    let sum = Exact::sum(tally).round(|integer| f64::from(integer as f32))?;
    finite(f64::from(sum as f32))
}

/// `Σ(x - mean x)(y - mean y)`, from `Σx`, `Σy` and `Σxy` over at least one row.
pub fn comoment(x: &Tally, y: &Tally, products: &Tally) -> Result<f64> {
    /// Enough bits after the point that dividing by a count leaves more than a float holds.
    const GUARD: Class = 128;
    if x.unbounded().or(y.unbounded()).is_some() {
        return Ok(f64::NAN);
    }
    let count = BigInt::from(x.count());
    let (x, y, products) = (Exact::sum(x), Exact::sum(y), Exact::sum(products));
    let crossed = Exact { mantissa: -x.mantissa * y.mantissa, exponent: x.exponent + y.exponent };
    let scaled = Exact { mantissa: products.mantissa * &count, ..products }.plus(crossed);
    let (quotient, remainder) = (scaled.mantissa << GUARD).div_rem(&count);
    let mantissa = quotient * 2 + if remainder.is_zero() { remainder } else { remainder.signum() };
    Exact { mantissa, exponent: scaled.exponent - GUARD - 1 }.round(|integer| integer as f64)
}
