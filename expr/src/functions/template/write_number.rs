//! `to_char` for numbers, in the C locale.

use freshet_types::interrupt::interruptible;
use freshet_types::{Error, Numeric, Result, SqlState, Type, Value};

use super::number_tokens::{Template, Token};
use super::{ordinal_suffix, roman};
use crate::table::Table;

/// The longest Roman numeral, MMMDCCCLXXXVIII.
const ROMAN_WIDTH: usize = 15;

pub(super) fn register(table: &mut Table) {
    for t in ["int4", "int8", "numeric", "float4", "float8"] {
        table.rows(&format!("to_char({t}, text) -> text"), |row| {
            let (template, value) = (Template::new(row.text(1))?, row.value(0));
            Ok(Value::Text(if template.has("RN") {
                numeral(&template, &value)?
            } else if template.has("EEEE") {
                scientific(&template, &value, row.ty(0))?
            } else {
                let (text, fraction) = rounded(&template, &value, row.ty(0))?;
                Layout::new(&template, &text, fraction).write()?
            }))
        });
    }
}

fn exact(value: &Value) -> Numeric {
    value.as_numeric().cloned().unwrap_or_else(|| value.as_int().unwrap_or(0).into())
}

fn out_of_range(ty: &Type) -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, format!("{ty} out of range"))
}

fn numeral(template: &Template, value: &Value) -> Result<String> {
    let number = match value {
        Value::Float(value) => value.round_ties_even() as i32,
        _ if !exact(value).is_finite() => {
            return Err(Error::unsupported("a Roman numeral for NaN or infinity"));
        }
        _ => {
            let number = exact(value).to_i64().and_then(|number| number.try_into().ok());
            number.ok_or_else(|| out_of_range(&Type::Int4))?
        }
    };
    let numeral =
        if (1..4000).contains(&number) { roman(number.into()) } else { "#".repeat(ROMAN_WIDTH) };
    let (width, blank) = if template.has("FM") { (0, "") } else { (ROMAN_WIDTH, " ") };
    let mut out = String::new();
    for token in interruptible(template.tokens.iter()) {
        match token {
            Token::Text(text) => out.push_str(text),
            Token::Pattern("RN", true) => out += &format!("{numeral:>width$}"),
            Token::Pattern("RN", false) => out += &format!("{:>width$}", numeral.to_lowercase()),
            Token::Pattern("," | "MI" | "PL", _) => out.push_str(blank),
            Token::Pattern("L", _) => out.push(' '),
            Token::Pattern(..) => {}
        }
    }
    Ok(out)
}

/// Only the count of decimals is taken from the template.
fn scientific(template: &Template, value: &Value, ty: &Type) -> Result<String> {
    let (whole, fraction) = (template.whole, template.fraction);
    let float = match value {
        Value::Int(value) if *ty == Type::Int4 => Some(*value as f64),
        Value::Float(value) => Some(*value),
        _ => None,
    };
    let (digits, exponent) = match float {
        Some(float) if float.is_finite() => {
            // No float has more digits than this that are not zeros.
            let shown = fraction.min(1100);
            let text = format!("{float:.shown$e}");
            let (digits, exponent) = text.split_once('e').expect("it has an exponent");
            (format!("{digits}{}", "0".repeat(fraction - shown)), exponent.parse().unwrap_or(0))
        }
        None if exact(value).is_finite() => {
            let exponent = exact(value).magnitude().unwrap_or(0);
            let unit = Numeric::parse(&format!("1e{exponent}"))?;
            let scale = fraction.min(freshet_types::numeric::MAX_SCALE as usize) as u32;
            (exact(value).div_to_scale(&unit, scale)?.to_string(), exponent)
        }
        _ => return Ok(format!(" {}.{}", "#".repeat(whole), "#".repeat(fraction + 4))),
    };
    Ok(format!("{}{digits}e{exponent:+03}", if digits.starts_with('-') { "" } else { " " }))
}

/// The value's text, shifted and rounded, and its count of decimals. A float has only as many
/// digits as its type is sure of.
fn rounded(template: &Template, value: &Value, ty: &Type) -> Result<(String, usize)> {
    let &Value::Float(value) = value else {
        let shifted = exact(value).mul(&Numeric::parse(&format!("1e{}", template.shift))?)?;
        let fits = |number: i64| *ty == Type::Int8 || i32::try_from(number).is_ok();
        if ty.is_integer() && !shifted.to_i64().is_some_and(fits) {
            return Err(out_of_range(ty));
        }
        return Ok((shifted.round(template.fraction as i32)?.to_string(), template.fraction));
    };
    let unit = 10_f64.powf(template.shift as f64);
    let (value, sure_digits) = match ty {
        Type::Float4 => (f64::from(value as f32 * unit as f32), 6_usize),
        _ => (value * unit, 15),
    };
    let text = |value: f64, decimals: usize| match value.is_finite() {
        true => format!("{value:.decimals$}"),
        false => Numeric::from_f64(value).to_string(),
    };
    let decimals = template.fraction.min(sure_digits.saturating_sub(text(value.abs(), 0).len()));
    Ok((text(value, decimals), decimals))
}

/// How a number's characters fall on a template's places, among which the point counts.
struct Layout<'a> {
    template: &'a Template,
    is_negative: bool,
    /// Without the sign; all `#` if the number does not fit.
    digits: String,
    fraction: usize,
    /// How many places come before the first digit.
    padding: usize,
    /// Under `FM`: the last of `digits` that a `9` shows.
    last_shown: Option<usize>,
}

impl<'a> Layout<'a> {
    fn new(template: &'a Template, text: &str, fraction: usize) -> Self {
        let mut digits = text.trim_start_matches('-').to_owned();
        let length = digits.find('.').unwrap_or(digits.len());
        if length > template.whole {
            digits = format!("{}.{}", "#".repeat(template.whole), "#".repeat(fraction));
        }
        let padding = template.whole.saturating_sub(length);
        let mut last_shown = None;
        if template.has("FM") && template.has(".") && digits.contains('.') {
            let last_zero = template.zeros_end.saturating_sub(padding).min(digits.len() - 1);
            last_shown = Some(last_zero.max(digits.trim_end_matches('0').len() - 1));
        }
        Self { template, is_negative: text.starts_with('-'), digits, fraction, padding, last_shown }
    }

    /// The signs that stand right before the first digit shown and after the last place.
    fn signs(&self, blank: &'static str) -> (&'static str, &'static str) {
        let template = self.template;
        let either = |negative, positive| if self.is_negative { negative } else { positive };
        if template.has("MI") || template.has("SG") {
            ("", if template.has("PR") { either(">", " ") } else { "" })
        } else if template.places_before_sign.is_some_and(|before| before < template.whole) {
            (either("-", "+"), "")
        } else if template.has("S") {
            ("", either("-", "+"))
        } else if template.has("PR") {
            (either("<", blank), either(">", blank))
        } else {
            (either("-", blank), "")
        }
    }

    fn write(&self) -> Result<String> {
        let (template, digits) = (self.template, self.digits.as_bytes());
        let blank = if template.has("FM") { "" } else { " " };
        let either = |negative, positive| if self.is_negative { negative } else { positive };
        let (mut sign_before, sign_after) = self.signs(blank);
        let places = template.whole + self.fraction + usize::from(template.has("."));
        let ends_in_point = self.last_shown.is_some_and(|last| digits[last] == b'.');
        let (mut out, mut place, mut is_in_number) = (String::new(), 0_usize, false);
        for token in interruptible(template.tokens.iter()) {
            let (name, is_upper) = match token {
                Token::Pattern(name, is_upper) => (*name, *is_upper),
                Token::Text(text) => {
                    out.push_str(text);
                    continue;
                }
            };
            match name {
                "9" | "0" | "." => {
                    let at = place.checked_sub(self.padding);
                    let is_zero_padded = template.first_zero.is_some_and(|first| first <= place);
                    // The zero of 0.5 is left out, unless nothing but the point would remain.
                    let is_bare_zero = at == Some(0)
                        && digits[0] == b'0'
                        && template.first_zero.is_none()
                        && self.fraction > 0;
                    if (at.is_some() || is_zero_padded) && (!is_bare_zero || ends_in_point) {
                        out.push_str(std::mem::take(&mut sign_before));
                    }
                    is_in_number = false;
                    match at.map(|at| digits.get(at)) {
                        None if !is_zero_padded => out.push_str(blank),
                        Some(Some(b'.')) => out.push('.'),
                        Some(_)
                            if name != "0" && self.last_shown.is_some() && at > self.last_shown => {
                        }
                        Some(_) if is_bare_zero => {
                            out.push_str(if ends_in_point { "0" } else { blank })
                        }
                        // The text ends where the number has no more characters.
                        Some(None) => break,
                        digit => {
                            out.push(digit.flatten().map_or('0', |digit| char::from(*digit)));
                            is_in_number = true;
                        }
                    }
                    place += 1;
                    if place == places {
                        out.push_str(sign_after);
                    }
                }
                "," => out.push_str(if is_in_number { "," } else { blank }),
                "L" => out.push(' '),
                "SG" => out.push_str(either("-", "+")),
                "MI" => out.push_str(either("-", blank)),
                "PL" => out.push_str(either(blank, "+")),
                "TH" if !self.is_negative && !template.has(".") && digits[0] != b'#' => {
                    if !digits[digits.len() - 1].is_ascii_digit() {
                        let message = format!("\"{}\" is not a number", self.digits);
                        return Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message));
                    }
                    out.push_str(&ordinal_suffix(&self.digits, is_upper));
                }
                _ => {}
            }
        }
        Ok(out)
    }
}
