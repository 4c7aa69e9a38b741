//! Reads intervals: `1 day 02:00 ago`, the SQL standard's `1-2 3 4:05:06`, and ISO 8601's `P1DT2H`.

use super::lexer::{self, Fault, Token, integer, split_fraction};
use super::{Interval, MICROS_PER_DAY, Unit};
use crate::Result;
use crate::style::IntervalStyle;

/// The fields that follow a literal, as in `INTERVAL '1:30' MINUTE TO SECOND`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntervalFields {
    pub largest: Unit,
    pub smallest: Unit,
}

impl IntervalFields {
    pub const ALL: Self = Self { largest: Unit::Year, smallest: Unit::Second };
    const MINUTE_TO_SECOND: Self = Self { largest: Unit::Minute, smallest: Unit::Second };
}

impl Interval {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_fields(text, IntervalFields::ALL, IntervalStyle::default())
    }

    /// A last number without a unit counts in the smallest of `fields`, and what is smaller than
    /// that is dropped.
    pub fn parse_fields(text: &str, fields: IntervalFields, style: IntervalStyle) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        let read = || match text.strip_prefix('P') {
            Some(rest) => read_iso(rest),
            None => read_fields(&lexer::tokens(&lower)?, fields, style),
        };
        let interval = match read().map_err(|fault| fault.into_error("interval", text))? {
            Sum { infinity: Some(infinity), .. } => infinity,
            Sum { years, months, days, micros, .. } => {
                let months = 12 * i64::from(years) + i64::from(months);
                let months = months.try_into().map_err(|_| super::out_of_range("interval"))?;
                Self { months, days, micros }
            }
        };
        Ok(if fields.smallest > Unit::Second {
            interval.truncate(fields.smallest)
        } else {
            interval
        })
    }
}

/// A number's whole part and its fraction, which have the same sign.
type Number = (i128, f64);

/// Each field must fit its width after every step.
#[derive(Default)]
struct Sum {
    years: i32,
    months: i32,
    days: i32,
    micros: i64,
    infinity: Option<Interval>,
}

fn add_to<T: Copy + Into<i128> + TryFrom<i128>>(field: &mut T, amount: i128) -> Result<(), Fault> {
    let fitted = |value: i128| T::try_from(value).map_err(|_| Fault::FieldOverflow);
    fitted(amount)?;
    *field = fitted((*field).into() + amount)?;
    Ok(())
}

impl Sum {
    /// Adds a number of units. Its fraction spills into the smaller fields.
    fn add(&mut self, (whole, fraction): Number, unit: Unit) -> Result<(), Fault> {
        let spilled_days = match unit {
            Unit::Quarter => return Err(Fault::Syntax),
            Unit::Day | Unit::Week => {
                let length = if unit == Unit::Week { 7 } else { 1 };
                add_to(&mut self.days, whole * length)?;
                fraction * length as f64
            }
            Unit::Month => {
                add_to(&mut self.months, whole)?;
                fraction * 30.0
            }
            _ if let Some(micros) = unit.micros() => {
                add_to(&mut self.micros, whole * i128::from(micros))?;
                return add_to(&mut self.micros, nearest(fraction * micros as f64));
            }
            _ => {
                let years = unit.months() / 12;
                add_to(&mut self.years, whole * i128::from(years))?;
                let months = fraction * f64::from(years) * 12.0;
                return add_to(&mut self.months, months.round_ties_even() as i128);
            }
        };
        add_to(&mut self.days, spilled_days as i128)?;
        add_to(&mut self.micros, nearest(spilled_days.fract() * MICROS_PER_DAY as f64))
    }

    fn negated(self) -> Option<Self> {
        Some(Self {
            years: self.years.checked_neg()?,
            months: self.months.checked_neg()?,
            days: self.days.checked_neg()?,
            micros: self.micros.checked_neg()?,
            infinity: self.infinity,
        })
    }
}

/// Rounds halves toward zero.
fn nearest(micros: f64) -> i128 {
    (if micros.fract().abs() > 0.5 { micros.round() } else { micros }) as i128
}

/// The whole part must fit a `bigint`.
fn number(negative: bool, text: &str) -> Result<Number, Fault> {
    let (digits, fraction) = split_fraction(text)?;
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    let whole = format!("{}0{digits}", if negative { '-' } else { '+' });
    let whole: i64 = whole.parse().map_err(|_| Fault::FieldOverflow)?;
    Ok((whole.into(), if negative { -fraction } else { fraction }))
}

/// The months in `years-months`.
fn year_month(negative: bool, years: &str, months: &str) -> Result<i128, Fault> {
    if years.contains('.') {
        return Err(Fault::Syntax);
    }
    let years = number(negative, years)?.0;
    let (months, rest) =
        months.split_at(months.find(|c: char| !c.is_ascii_digit()).unwrap_or(months.len()));
    let months = if months.is_empty() { 0 } else { i128::from(integer(months)?) };
    if months > 11 {
        return Err(Fault::FieldOverflow);
    }
    if !rest.is_empty() {
        return Err(Fault::Syntax);
    }
    Ok(12 * years + if negative { -months } else { months })
}

fn read_fields(
    tokens: &[Token],
    fields: IntervalFields,
    style: IntervalStyle,
) -> Result<Sum, Fault> {
    const SECONDS: &[Unit] = &[Unit::Second, Unit::Millisecond, Unit::Microsecond];
    const CLOCK: &[Unit] =
        &[Unit::Hour, Unit::Minute, Unit::Second, Unit::Millisecond, Unit::Microsecond];
    let infinite =
        |negative| Ok(Sum { infinity: Some(Interval::infinity(negative)), ..Sum::default() });
    let (tokens, ago) = match tokens {
        [Token::Word("infinity")] => return infinite(false),
        [Token::Signed(negative, "infinity")] => return infinite(*negative),
        [rest @ .., Token::Word("ago")] => (rest, true),
        _ => (tokens, false),
    };
    // In the standard, a minus at the start is for all fields, unless another has a sign.
    let all_negative = style == IntervalStyle::SqlStandard
        && matches!(tokens.first(), Some(Token::Signed(true, _)))
        && !tokens[1..].iter().any(|token| matches!(token, Token::Signed(..)));

    let (mut sum, mut given) = (Sum::default(), Vec::new());
    // From right to left, so that each number's unit is known when it is reached.
    let (mut unit, mut awaits_number) = ((!ago).then_some(fields.smallest), false);
    for token in tokens.iter().rev() {
        let (negative, text) = match *token {
            Token::Word(_) if awaits_number => return Err(Fault::Syntax),
            Token::Word(word) => {
                (unit, awaits_number) = (Some(Unit::parse(word).ok_or(Fault::Syntax)?), true);
                continue;
            }
            Token::Signed(negative, text) => (negative, text),
            Token::Number(text) | Token::Time(text) | Token::Joined(text) => (all_negative, text),
        };
        let units = if text.contains(':') {
            let micros = match lexer::time(text, fields == IntervalFields::MINUTE_TO_SECOND) {
                Err(_) if matches!(token, Token::Signed(..)) => return Err(Fault::Syntax),
                micros => micros?,
            };
            sum.micros = if negative { -micros } else { micros };
            unit = Some(Unit::Day);
            CLOCK.to_vec()
        } else if let Some((years, months)) = text.split_once('-') {
            sum.add((year_month(negative, years, months)?, 0.0), Unit::Month)?;
            unit = Some(Unit::Month);
            vec![Unit::Month]
        } else {
            let (number, own) = (number(negative, text)?, unit.ok_or(Fault::Syntax)?);
            sum.add(number, own)?;
            if own == Unit::Hour {
                unit = Some(Unit::Day);
            }
            if own == Unit::Second && number.1 != 0.0 { SECONDS.to_vec() } else { vec![own] }
        };
        if units.iter().any(|unit| given.contains(unit)) {
            return Err(Fault::Syntax);
        }
        given.extend(units);
        awaits_number = false;
    }
    if awaits_number || given.is_empty() {
        return Err(Fault::Syntax);
    }
    if ago { sum.negated().ok_or(Fault::FieldOverflow) } else { Ok(sum) }
}

/// Takes a number of ISO 8601, which may have an exponent.
fn take_number(text: &mut &str) -> Result<Number, Fault> {
    let bytes = text.as_bytes();
    let is_part = |at: &usize| match bytes[*at] {
        b'0'..=b'9' | b'.' | b'e' | b'E' => true,
        b'-' if *at == 0 => true,
        b'-' | b'+' => *at > 0 && bytes[at - 1].eq_ignore_ascii_case(&b'e'),
        _ => false,
    };
    let (number, rest) = text.split_at((0..bytes.len()).take_while(is_part).count());
    let value = number.parse::<f64>().ok().filter(|value| value.is_finite());
    let value = value.ok_or(Fault::Syntax)?;
    if value.abs() > 1e15 {
        return Err(Fault::FieldOverflow);
    }
    *text = rest;
    Ok((value as i128, value.fract()))
}

/// Reads what follows the `P`.
fn read_iso(text: &str) -> Result<Sum, Fault> {
    const DATE: &[(char, Unit)] =
        &[('Y', Unit::Year), ('M', Unit::Month), ('D', Unit::Day), ('W', Unit::Week)];
    const TIME: &[(char, Unit)] = &[('H', Unit::Hour), ('M', Unit::Minute), ('S', Unit::Second)];
    if text.is_empty() {
        return Err(Fault::Syntax);
    }
    let mut sum = Sum::default();
    for (position, mut rest) in text.split('T').enumerate() {
        let (units, separator, packed_length) =
            if position == 0 { (DATE, '-', 8) } else { (TIME, ':', 6) };
        if rest.is_empty() {
            continue;
        }
        let digits = rest.trim_start_matches('-').bytes().take_while(u8::is_ascii_digit).count();
        let mut number = take_number(&mut rest)?;
        if rest.is_empty() && digits == packed_length {
            // The alternative format without separators: `00010203T040506`.
            let (packed, fraction) = number;
            for (part, (_, unit)) in
                [packed / 10_000, packed / 100 % 100, packed % 100].into_iter().zip(units)
            {
                sum.add((part, 0.0), *unit)?;
            }
            sum.add((0, fraction), if position == 0 { Unit::Day } else { Unit::Microsecond })?;
        } else if rest.is_empty() || rest.starts_with(separator) {
            // The alternative format: `0001-02-03T04:05:06`.
            sum.add(number, units[0].1)?;
            for (_, unit) in &units[1..3] {
                let Some(after) = rest.strip_prefix(separator) else { break };
                rest = after;
                sum.add(take_number(&mut rest)?, *unit)?;
            }
            if !rest.is_empty() {
                return Err(Fault::Syntax);
            }
        } else {
            loop {
                let found = units.iter().find(|(letter, _)| rest.starts_with(*letter));
                sum.add(number, found.ok_or(Fault::Syntax)?.1)?;
                rest = &rest[1..];
                if rest.is_empty() {
                    break;
                }
                number = take_number(&mut rest)?;
            }
        }
    }
    Ok(sum)
}
