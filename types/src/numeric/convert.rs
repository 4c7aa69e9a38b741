//! Numerics to and from text, integers and floats.

use std::fmt;

use num_bigint::BigInt;

use super::{MAX_INTEGER_DIGITS, MAX_SCALE, Numeric, Repr, overflow, power_of_ten};
use crate::text::{invalid_syntax, split_radix, split_sign, trim, without_underscores};
use crate::{Error, Result};

impl Numeric {
    /// Rounds halves away from zero; `None` if that is not an `i64`.
    pub fn to_i64(&self) -> Option<i64> {
        if let Some((digits, 0)) = self.narrow() {
            return digits.try_into().ok();
        }
        self.round(0).ok()?.narrow()?.0.try_into().ok()
    }

    /// The nearest float, which is infinite if the value is too large.
    pub fn to_f64(&self) -> f64 {
        match self.0 {
            // Both operands are exact, so the quotient is rounded only once.
            Repr::Narrow(digits, scale) if digits.unsigned_abs() < 1 << 53 && scale <= 22 => {
                digits as i64 as f64 / FLOAT_POWERS_OF_TEN[scale as usize]
            }
            _ => self.to_string().parse().expect("a numeric prints as a valid float"),
        }
    }

    /// Keeps 15 significant digits, as the cast does.
    pub fn from_f64(value: f64) -> Self {
        Self::from_float_text(&format!("{value:.14e}"))
    }

    /// Keeps 6 significant digits, as the cast does.
    pub fn from_f32(value: f32) -> Self {
        Self::from_float_text(&format!("{value:.5e}"))
    }

    fn from_float_text(text: &str) -> Self {
        Self::parse(text).expect("a float prints as a valid numeric").trim_scale()
    }

    pub fn parse(text: &str) -> Result<Self> {
        if let Some((digits, scale)) = parse_small(text.as_bytes()) {
            return Ok(Self::new(digits.into(), scale));
        }
        let invalid = || invalid_syntax("numeric", text);
        let (negative, body) = split_sign(trim(text));
        let value = if trim(text).eq_ignore_ascii_case("nan") {
            Self::NAN
        } else if body.eq_ignore_ascii_case("infinity") || body.eq_ignore_ascii_case("inf") {
            Self::INFINITY
        } else if let Some((radix, digits)) = split_radix(body) {
            let digits = without_underscores(digits, radix)
                .filter(|digits| !digits.is_empty())
                .ok_or_else(invalid)?;
            if digits.trim_start_matches('0').len() as i64 > 4 * MAX_INTEGER_DIGITS {
                return Err(overflow());
            }
            Self::from_big(BigInt::parse_bytes(digits.as_bytes(), radix).ok_or_else(invalid)?, 0)
                .checked()?
        } else {
            parse_decimal(body).ok_or_else(invalid)??
        };
        Ok(if negative { value.neg() } else { value })
    }
}

const FLOAT_POWERS_OF_TEN: [f64; 23] = {
    let mut powers = [1.0; 23];
    let mut i = 1;
    while i < powers.len() {
        powers[i] = powers[i - 1] * 10.0;
        i += 1;
    }
    powers
};

/// The digits and scale of the plain spelling, `-123.45`, of a number that is sure to fit.
#[inline]
pub(crate) fn parse_small(text: &[u8]) -> Option<(i64, u32)> {
    let body = text.strip_prefix(b"-").unwrap_or(text);
    if body.len() > 18 || body.is_empty() || body == b"." {
        return None;
    }
    let (mut digits, mut point) = (0, None);
    for (i, &byte) in body.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if point.is_none() => point = Some(i),
            _ => return None,
        }
    }
    let scale = point.map_or(0, |point| body.len() - point - 1);
    Some((if body.len() < text.len() { -digits } else { digits }, scale as u32))
}

/// `None` for bad syntax, and an error for a number beyond the limits.
fn parse_decimal(text: &str) -> Option<Result<Numeric>> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (whole, fraction) = (without_underscores(whole, 10)?, without_underscores(fraction, 10)?);
    let (negative_exponent, exponent) = split_sign(exponent);
    let exponent = without_underscores(exponent, 10)?;
    if exponent.is_empty() || whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let Some(exponent) = exponent.parse::<i64>().ok().filter(|&exponent| exponent < 1 << 30) else {
        return Some(Err(overflow()));
    };
    let scale = fraction.len() as i64 + if negative_exponent { exponent } else { -exponent };
    let digits = format!("{whole}{fraction}");
    let digits = digits.trim_start_matches('0');
    if scale > MAX_SCALE.into()
        || !digits.is_empty() && digits.len() as i64 - scale > MAX_INTEGER_DIGITS
    {
        return Some(Err(overflow()));
    }
    let digits = match digits {
        "" => BigInt::ZERO,
        _ => digits.parse::<BigInt>().ok()? * power_of_ten((-scale).max(0) as u32),
    };
    Some(Ok(Numeric::from_big(digits, scale.max(0) as u32)))
}

/// Writes `signed_digits / 10^scale`.
pub(crate) fn write_decimal(signed_digits: &str, scale: u32, out: &mut Vec<u8>) {
    let (negative, digits) = split_sign(signed_digits);
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale as usize));
    if negative {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale as usize - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = Vec::new();
        match &self.0 {
            Repr::Narrow(digits, scale) => {
                write_decimal(itoa::Buffer::new().format(*digits), *scale, &mut out)
            }
            Repr::Wide(digits, scale) => write_decimal(&digits.to_string(), *scale, &mut out),
            Repr::NegInfinity => return f.write_str("-Infinity"),
            Repr::Infinity => return f.write_str("Infinity"),
            Repr::NaN => return f.write_str("NaN"),
        }
        f.write_str(&String::from_utf8_lossy(&out))
    }
}

impl TryFrom<String> for Numeric {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text)
    }
}

impl From<Numeric> for String {
    fn from(value: Numeric) -> Self {
        value.to_string()
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Numeric {
            fn from(value: $integer) -> Self {
                Self::new(i128::from(value), 0)
            }
        }
    )*};
}

from_integers!(i32, i64, i128);
