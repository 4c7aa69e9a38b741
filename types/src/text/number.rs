//! Integers and floats as text.

use std::fmt::LowerExp;
use std::str::FromStr;

use num_traits::Float;

use super::{invalid_syntax, split_radix, split_sign, trim, without_underscores};
use crate::{Error, Result, SqlState, Type, numeric};

#[inline]
pub fn parse_integer<T: TryFrom<i64>>(text: &str, ty: &Type) -> Result<T> {
    let value = match numeric::parse_small(text.as_bytes()) {
        Some((value, 0)) if !text.ends_with('.') => Some(value),
        _ => parse_any_integer(text, ty)?,
    };
    value.and_then(|value| value.try_into().ok()).ok_or_else(|| {
        Error::new(
            SqlState::NUMERIC_VALUE_OUT_OF_RANGE,
            format!("value \"{text}\" is out of range for type {ty}"),
        )
    })
}

/// A negative `integer` stands for the oid that has its bits.
pub fn parse_oid(text: &str) -> Result<u32> {
    parse_integer(text, &Type::Oid)
        .or_else(|_| parse_integer(text, &Type::Oid).map(i32::cast_unsigned))
}

/// `None` if the integer needs more than 64 bits.
fn parse_any_integer(text: &str, ty: &Type) -> Result<Option<i64>> {
    let (negative, body) = split_sign(trim(text));
    let (radix, digits) = split_radix(body).unwrap_or((10, body));
    let digits = without_underscores(digits, radix).filter(|digits| !digits.is_empty());
    let size = i128::from_str_radix(&digits.ok_or_else(|| invalid_syntax(ty, text))?, radix).ok();
    Ok(size.and_then(|size| if negative { -size } else { size }.try_into().ok()))
}

#[inline]
pub fn write_integer(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

pub fn parse_float<T: Float + FromStr>(text: &str, ty: &Type) -> Result<T> {
    let number = trim(text);
    let value: T = number.parse().map_err(|_| invalid_syntax(ty, text))?;
    let has_size = || {
        number
            .bytes()
            .take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'))
            .any(|byte| matches!(byte, b'1'..=b'9'))
    };
    if (value.is_infinite() || value.is_zero()) && has_size() {
        let message = format!("\"{number}\" is out of range for type {ty}");
        return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message));
    }
    Ok(if value.is_nan() { T::nan() } else { value })
}

/// Writes the fewest digits that identify the value, or else those that the type is sure of and
/// `extra_digits` more. It has an exponent if it is below `1e-4` or has more whole digits than that.
pub fn write_float<T: Float + ryu::Float + LowerExp + FromStr>(
    value: T,
    extra_digits: Option<i8>,
    out: &mut Vec<u8>,
) {
    if value.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    if value.is_infinite() || value.is_zero() {
        return out.extend_from_slice(if value.is_zero() { b"0" } else { b"Infinity" });
    }
    let sure_digits = if size_of::<T>() == 4 { 6 } else { 15 };
    let sure_digits = (sure_digits + i32::from(extra_digits.unwrap_or(0))).max(1);
    let (digits, power) = match extra_digits {
        Some(_) => decimal(&format!("{:.*e}", sure_digits as usize - 1, value.abs())),
        None => shortest(value.abs()),
    };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(digits);
    let exponent = power + digits.len() as i32 - 1;
    if (-4..sure_digits).contains(&exponent) {
        numeric::write_decimal(digits, (-power).max(0) as u32, out);
        out.resize(out.len() + power.max(0) as usize, b'0');
    } else {
        numeric::write_decimal(digits, digits.len() as u32 - 1, out);
        out.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
        out.extend((exponent.abs() < 10).then_some(b'0'));
        write_integer(exponent.abs().into(), out);
    }
}

/// A positive value as `digits * 10^power`.
fn shortest<T: Float + ryu::Float + LowerExp + FromStr>(value: T) -> (u64, i32) {
    let candidate = decimal(ryu::Buffer::new().format_finite(value));
    if value < T::epsilon().recip() {
        return candidate;
    }
    // A short decimal can lie exactly halfway to the next large float. PostgreSQL does not rely on
    // how a reader breaks that tie, and writes more digits.
    let reads_back = |text: String| text.parse::<T>().is_ok_and(|read| read == value);
    let is_clear = |&(digits, power): &(u64, i32)| {
        reads_back(format!("{digits}.{:0>40}e{power}", 1))
            && reads_back(format!("{}.{:9>40}e{power}", digits - 1, 9))
    };
    let longer = (candidate.0.ilog10() as usize + 1..17)
        .map(|digits| decimal(&format!("{value:.digits$e}")));
    std::iter::once(candidate).chain(longer).find(is_clear).unwrap_or(candidate)
}

/// Reads `1.50e3` as `(15, 2)`.
fn decimal(text: &str) -> (u64, i32) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let decimals = mantissa.find('.').map_or(0, |point| mantissa.len() - point - 1);
    let mut digits = mantissa
        .bytes()
        .filter(u8::is_ascii_digit)
        .fold(0, |sum, digit| 10 * sum + u64::from(digit - b'0'));
    let mut power = exponent.parse().unwrap_or(0) - decimals as i32;
    while digits % 10 == 0 {
        (digits, power) = (digits / 10, power + 1);
    }
    (digits, power)
}
