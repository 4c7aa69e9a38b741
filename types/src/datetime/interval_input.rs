//! Reads intervals: `1 day 02:00 ago`, the SQL standard's `1-2 3 4:05:06`, and ISO 8601's `P1DT2H`.

use super::lexer::{self, Fault, Token, integer, split_fraction};
use super::{Interval, MICROS_PER_DAY, Unit};
use crate::Result;
use crate::text::split_sign;

impl Interval {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_down_to(text, Unit::Second)
    }

    /// Reads the text of `INTERVAL '...' unit` or `INTERVAL '...' larger TO unit`: a last number
    /// without a unit counts in `unit`, and smaller fields are dropped.
    pub fn parse_down_to(text: &str, unit: Unit) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        let read = || match text.strip_prefix('P') {
            Some(rest) => read_iso(rest),
            None => read_fields(
                &lexer::tokens(&lower, |word| {
                    matches!(word, "d" | "h" | "m" | "s" | "y" | "mon" | "dec")
                })?,
                unit,
            ),
        };
        let interval = match read().map_err(|fault| fault.into_error("interval", text))? {
            Sum { infinity: Some(infinity), .. } => infinity,
            sum if i32::try_from(sum.days).is_err()
                || i64::try_from(sum.micros).is_err()
                || i32::try_from(sum.months / 12).is_err() =>
            {
                return Err(Fault::FieldOverflow.into_error("interval", text));
            }
            sum => Self::checked(sum.months, sum.days, sum.micros)?,
        };
        Ok(if unit > Unit::Second { interval.truncate(unit) } else { interval })
    }
}

#[derive(Default)]
struct Sum {
    months: i128,
    days: i128,
    micros: i128,
    infinity: Option<Interval>,
    /// A bit for each unit that was given.
    units: u16,
}

impl Sum {
    fn claim(&mut self, unit: Unit) -> Result<(), Fault> {
        let bit = 1 << unit as u16;
        if self.units & bit != 0 || unit == Unit::Quarter {
            return Err(Fault::Syntax);
        }
        self.units |= bit;
        Ok(())
    }

    /// Adds a number of units. Its fraction spills into the smaller fields.
    fn add(&mut self, negative: bool, number: &str, unit: Unit) -> Result<(), Fault> {
        self.claim(unit)?;
        let (whole, fraction) = split_fraction(number)?;
        let whole =
            i128::from(if whole.is_empty() && number.len() > 1 { 0 } else { integer(whole)? });
        let (whole, fraction) = if negative { (-whole, -fraction) } else { (whole, fraction) };
        let spilled_days = match unit {
            Unit::Day | Unit::Week => {
                let length = if unit == Unit::Week { 7 } else { 1 };
                self.days += whole * length;
                fraction * length as f64
            }
            Unit::Month if i32::try_from(whole).is_err() => return Err(Fault::FieldOverflow),
            Unit::Month => {
                self.months += whole;
                fraction * 30.0
            }
            _ => {
                let (months, micros) = (unit.months(), unit.micros().unwrap_or(0));
                self.months += whole * i128::from(months)
                    + (fraction * f64::from(months)).round_ties_even() as i128;
                self.micros += whole * i128::from(micros) + nearest(fraction * micros as f64);
                0.0
            }
        };
        self.days += spilled_days as i128;
        self.micros += nearest(spilled_days.fract() * MICROS_PER_DAY as f64);
        Ok(())
    }

    fn add_time(&mut self, negative: bool, time: &str) -> Result<(), Fault> {
        let units = [Unit::Hour, Unit::Minute, Unit::Second, Unit::Millisecond, Unit::Microsecond];
        units.into_iter().try_for_each(|unit| self.claim(unit))?;
        let micros = i128::from(lexer::time(time)?);
        self.micros += if negative { -micros } else { micros };
        Ok(())
    }

    /// Adds `years-months`.
    fn add_year_month(&mut self, negative: bool, years: &str, months: &str) -> Result<(), Fault> {
        self.claim(Unit::Month)?;
        let (years, months) = (i128::from(integer(years)?), i128::from(integer(months)?));
        if months > 11 {
            return Err(Fault::FieldOverflow);
        }
        self.months += (12 * years + months) * if negative { -1 } else { 1 };
        Ok(())
    }
}

/// Rounds halves toward zero.
fn nearest(micros: f64) -> i128 {
    (if micros.fract().abs() > 0.5 { micros.round() } else { micros }) as i128
}

fn read_fields(tokens: &[Token], last_unit: Unit) -> Result<Sum, Fault> {
    let infinite =
        |negative| Ok(Sum { infinity: Some(Interval::infinity(negative)), ..Sum::default() });
    let (tokens, ago) = match tokens {
        [Token::Word("infinity")] => return infinite(false),
        [Token::Signed(negative, "infinity")] => return infinite(*negative),
        [rest @ .., Token::Word("ago")] => (rest, true),
        _ => (tokens, false),
    };
    // From right to left, so that each number's unit is known when it is reached.
    let mut sum = Sum::default();
    let (mut unit, mut awaits_number) = (last_unit, false);
    for token in tokens.iter().rev() {
        let (negative, text) = match *token {
            Token::Word(_) if awaits_number => return Err(Fault::Syntax),
            Token::Word(word) => {
                (unit, awaits_number) = (Unit::parse(word).ok_or(Fault::Syntax)?, true);
                continue;
            }
            Token::Signed(negative, text) => (negative != ago, text),
            Token::Number(text) | Token::Time(text) | Token::Joined(text) => (ago, text),
        };
        if text.contains(':') {
            sum.add_time(negative, text)?;
            unit = Unit::Day;
        } else if let Some((years, months)) = text.split_once('-') {
            sum.add_year_month(negative, years, months)?;
            unit = Unit::Month;
        } else {
            sum.add(negative, text, unit)?;
            unit = if unit == Unit::Hour { Unit::Day } else { unit };
        }
        awaits_number = false;
    }
    if awaits_number || sum.units == 0 { Err(Fault::Syntax) } else { Ok(sum) }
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
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    for (part, units, separator, packed_length) in [(date, DATE, '-', 8), (time, TIME, ':', 6)] {
        let fields: Vec<(&str, Option<Unit>)> = if part.is_empty()
            || part.ends_with(|c: char| c.is_ascii_uppercase())
        {
            let fields = part.split_inclusive(|c: char| c.is_ascii_uppercase());
            let unit = |field: &str| {
                units.iter().find(|(letter, _)| field.ends_with(*letter)).map(|(_, unit)| *unit)
            };
            fields.map(|field| (&field[..field.len() - 1], unit(field))).collect()
        } else {
            // The alternative format: `0001-02-03T04:05:06`, or the same without separators.
            let numbers = match part.bytes().take_while(u8::is_ascii_digit).count() {
                length if length == packed_length => {
                    vec![&part[..length - 4], &part[length - 4..length - 2], &part[length - 2..]]
                }
                _ => part.splitn(4, separator).collect(),
            };
            numbers
                .into_iter()
                .enumerate()
                .map(|(i, number)| (number, units[..3].get(i).map(|(_, unit)| *unit)))
                .collect()
        };
        for (number, unit) in fields {
            let (negative, number) = split_sign(number);
            sum.add(negative, number, unit.ok_or(Fault::Syntax)?)?;
        }
    }
    Ok(sum)
}
