//! `to_char` for numbers, and `to_number`, in the C locale.

use freshet_types::{Error, Numeric, Result, SqlState, Type, Value};

use super::{ordinal_suffix, roman, take_literal, take_pattern};
use crate::table::{Row, Table};

const PATTERNS: &str = "9 0 . , D G L SG S MI PL PR RN TH V EEEE FM";

enum Token {
    /// By its name, with `.` for `D` and `,` for `G`, and whether it is in upper case.
    Pattern(&'static str, bool),
    Text(String),
}

struct Template {
    tokens: Vec<Token>,
    /// The places before and after the point.
    whole: usize,
    fraction: usize,
    /// The places after `V`.
    shift: usize,
    /// The first and the last place that shows a zero.
    zeros: Option<(usize, usize)>,
}

pub(super) fn register(table: &mut Table) {
    for t in ["int4", "int8", "numeric", "float4", "float8"] {
        table.rows(&format!("to_char({t}, text) -> text"), |row| {
            Template::new(row.text(1))?.write(row).map(Value::Text)
        });
    }
    table.rows("to_number(text, text) -> numeric", |row| match row.text(1) {
        "" => Ok(Value::Null),
        template => Template::new(template)?.read(row.text(0)).map(Value::Numeric),
    });
}

impl Template {
    fn new(mut text: &str) -> Result<Template> {
        let mut template =
            Template { tokens: Vec::new(), whole: 0, fraction: 0, shift: 0, zeros: None };
        while !text.is_empty() {
            let is_upper = text.starts_with(char::is_uppercase);
            let name = match PATTERNS.split(' ').find(|name| take_pattern(&mut text, name)) {
                Some("D") => ".",
                Some("G") => ",",
                Some(name) => name,
                None => {
                    template.tokens.push(Token::Text(take_literal(&mut text)));
                    continue;
                }
            };
            match name {
                "." | "V" if template.has(".") || template.has("V") => {
                    return Err(Error::new(SqlState::SYNTAX_ERROR, "multiple decimal points"));
                }
                "9" | "0" => {
                    let place = template.whole + template.fraction;
                    if name == "0" {
                        template.zeros =
                            Some((template.zeros.map_or(place, |(first, _)| first), place));
                    }
                    template.shift += usize::from(template.has("V"));
                    *if template.has(".") {
                        &mut template.fraction
                    } else {
                        &mut template.whole
                    } += 1;
                }
                _ => {}
            }
            template.tokens.push(Token::Pattern(name, is_upper));
        }
        Ok(template)
    }

    fn has(&self, wanted: &str) -> bool {
        self.tokens.iter().any(|token| matches!(token, Token::Pattern(name, _) if *name == wanted))
    }

    fn write(&self, row: Row) -> Result<String> {
        let value = match row.value(0) {
            Value::Int(value) => Numeric::from(value),
            Value::Float(value) if *row.ty(0) == Type::Float4 => Numeric::from_f32(value as f32),
            Value::Float(value) => Numeric::from_f64(value),
            _ => row.numeric(0),
        };
        let is_trimmed = self.has("FM");
        if let Some(Token::Pattern(_, is_upper)) =
            self.tokens.iter().find(|token| matches!(token, Token::Pattern("RN", _)))
        {
            let number = value.round(0)?.to_i64().filter(|number| (1..4000).contains(number));
            let numeral = format!(
                "{:>1$}",
                number.map_or("#".repeat(15), roman),
                if is_trimmed { 0 } else { 15 }
            );
            return Ok(if *is_upper { numeral } else { numeral.to_lowercase() });
        }
        if self.has("EEEE") {
            let scientific = format!("{:.1$e}", value.to_f64().abs(), self.fraction);
            let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
            let sign = if value.is_negative() { '-' } else { ' ' };
            return Ok(format!("{sign}{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0)));
        }
        let shifted = value.mul(&Numeric::parse(&format!("1e{}", self.shift))?)?;
        // A float that lies just below a half rounds down, though it prints as the half.
        let rounded = match row.value(0) {
            Value::Float(exact) if self.shift == 0 && exact.is_finite() && exact.abs() < 1e15 => {
                Numeric::parse(&format!("{exact:.0$}", self.fraction))?
            }
            _ => shifted.round(self.fraction as i32)?,
        };
        let text = rounded.abs().to_string();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let whole = if whole == "0" && self.fraction > 0 { "" } else { whole };
        let places = match whole.len().max(1) <= self.whole {
            true => format!("{whole:>0$}{fraction}", self.whole),
            false => "#".repeat(self.whole + self.fraction),
        };
        Ok(self.fill(places.as_bytes(), rounded.is_negative(), whole))
    }

    /// `places` has a digit, or a leading space, for each place.
    fn fill(&self, places: &[u8], is_negative: bool, whole: &str) -> String {
        let is_trimmed = self.has("FM");
        let blank = if is_trimmed { "" } else { " " };
        let either = |negative, positive| if is_negative { negative } else { positive };
        let first_place = self
            .tokens
            .iter()
            .position(|token| matches!(token, Token::Pattern("9" | "0" | ".", _)));
        let sign_at = self.tokens.iter().position(|token| matches!(token, Token::Pattern("S", _)));
        let is_anchored_left = sign_at.is_some() && sign_at < first_place;
        // The sign that stands right before the first digit shown.
        let mut sign = match () {
            _ if is_anchored_left => either("-", "+"),
            _ if self.has("PR") => either("<", blank),
            _ if sign_at.is_some() || self.has("MI") || self.has("SG") => "",
            _ => either("-", blank),
        };
        let significant =
            places.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1);
        let shown = significant.max(self.whole).max(self.zeros.map_or(0, |(_, last)| last + 1));
        let (mut out, mut place, mut has_begun) = (String::new(), 0, false);
        for token in &self.tokens {
            let (name, is_upper) = match token {
                Token::Pattern(name, is_upper) => (*name, *is_upper),
                Token::Text(text) => {
                    out.push_str(text);
                    continue;
                }
            };
            let digit = places.get(place).copied().unwrap_or(b' ');
            // Trimmed, a plain zero would leave nothing but the point.
            let is_forced = self.zeros.is_some_and(|(first, _)| first <= place)
                || is_trimmed && place + 1 == self.whole && shown == self.whole;
            match name {
                "9" | "0" if digit == b' ' && !is_forced => out.push_str(blank),
                "9" | "0" if is_trimmed && place >= shown => {}
                "9" | "0" | "." => {
                    has_begun = true;
                    out.push_str(std::mem::take(&mut sign));
                    out.push(if name == "." {
                        '.'
                    } else if digit == b' ' {
                        '0'
                    } else {
                        digit.into()
                    });
                }
                "," => out.push_str(if has_begun { "," } else { blank }),
                "L" => out.push(' '),
                "S" if is_anchored_left => {}
                "S" | "SG" => out.push_str(either("-", "+")),
                "MI" => out.push_str(either("-", blank)),
                "PL" => out.push_str(either(blank, "+")),
                "PR" => out.push_str(either(">", blank)),
                "TH" if !is_negative && !self.has(".") && !places.contains(&b'#') => {
                    out.push_str(&ordinal_suffix(whole, is_upper))
                }
                _ => {}
            }
            place += usize::from(matches!(name, "9" | "0"));
        }
        out
    }

    /// Each pattern takes at most one character, besides blanks and a sign before a digit.
    fn read(&self, text: &str) -> Result<Numeric> {
        if self.has("RN") || self.has("EEEE") {
            return Err(Error::unsupported("reading the patterns RN and EEEE"));
        }
        let (mut rest, mut digits, mut is_negative) =
            (text.chars().peekable(), String::new(), false);
        for token in &self.tokens {
            let is_data = |next: &char| next.is_ascii_digit() || ".,+-".contains(*next);
            match token {
                Token::Text(text) => text.chars().for_each(|_| _ = rest.next()),
                Token::Pattern("9" | "0" | ".", _) => {
                    rest.next_if_eq(&' ');
                    if digits.is_empty() {
                        is_negative |= rest
                            .next_if(|next| "+-<".contains(*next))
                            .is_some_and(|sign| sign != '+');
                    }
                    let decimals = digits.find('.').map(|point| digits.len() - point - 1);
                    match rest.next() {
                        Some(digit @ '0'..='9')
                            if decimals.is_none_or(|read| read < self.fraction) =>
                        {
                            digits.push(digit)
                        }
                        Some('.') if decimals.is_none() && self.has(".") => digits.push('.'),
                        Some('-') => is_negative |= self.has("S") || self.has("MI"),
                        _ => {}
                    }
                }
                Token::Pattern(",", _) => drop(rest.next_if_eq(&',')),
                Token::Pattern("S" | "MI" | "SG" | "PL", _) => {
                    is_negative |= rest.next_if(|next| "+- ".contains(*next)) == Some('-');
                }
                Token::Pattern("L", _) => drop(rest.next_if(|next| !is_data(next))),
                Token::Pattern("TH", _) => {
                    (0..2).for_each(|_| _ = rest.next_if(|next| !is_data(next)))
                }
                Token::Pattern(..) => {}
            }
        }
        let sign = if is_negative { "-" } else { " " };
        let number = Numeric::parse(&format!("{sign}{digits}"))?;
        if self.shift == 0 {
            Ok(number)
        } else {
            number.div(&Numeric::parse(&format!("1e{}", self.shift))?)
        }
    }
}
