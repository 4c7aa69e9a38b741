//! `to_number`, in the C locale. Each pattern takes at most one character, besides a space and a
//! sign before a digit.

use std::iter::Peekable;
use std::str::Chars;

use freshet_types::interrupt::interruptible;
use freshet_types::{Error, Numeric, Result, SqlState, Value};

use super::number_tokens::{Template, Token};
use crate::table::Table;

pub(super) fn register(table: &mut Table) {
    table.rows("to_number(text, text) -> numeric", |row| match row.text(1) {
        "" => Ok(Value::Null),
        template => read(row.text(0), &Template::new(template)?).map(Value::Numeric),
    });
}

fn read(text: &str, template: &Template) -> Result<Numeric> {
    if template.has("RN") || template.has("EEEE") {
        return Err(Error::unsupported("reading the patterns RN and EEEE"));
    }
    let mut reader = Reader {
        template,
        rest: text.chars().peekable(),
        sign: None,
        digits: String::new(),
        point: None,
    };
    for token in interruptible(template.tokens.iter()) {
        match token {
            Token::Text(text) => text.chars().for_each(|_| _ = reader.rest.next()),
            Token::Pattern(name @ ("9" | "0" | "."), _) => reader.place(*name == "."),
            Token::Pattern(",", _) if !template.has("FM") => _ = reader.rest.next_if_eq(&','),
            Token::Pattern("MI", _) => reader.lone_sign("-"),
            Token::Pattern("PL", _) => reader.lone_sign("+"),
            Token::Pattern("SG", _) => reader.lone_sign("+-"),
            Token::Pattern("L", _) => reader.skip_label(1),
            Token::Pattern("TH", _) if !template.has(".") => reader.skip_label(2),
            Token::Pattern(..) => {}
        }
    }
    let digits = reader.digits.trim_end_matches('.');
    let number = Numeric::parse(&format!("{}{digits}", reader.sign.unwrap_or(' ')))?;
    if number.magnitude().is_some_and(|magnitude| magnitude >= template.whole as i64) {
        return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow"));
    }
    if !template.has("V") {
        return Ok(number);
    }
    number.mul(&Numeric::new(10, 0).power(&Numeric::new(-(template.shift as i128), 0))?)
}

struct Reader<'a> {
    template: &'a Template,
    rest: Peekable<Chars<'a>>,
    sign: Option<char>,
    /// With the point, once that has been read.
    digits: String,
    /// Where that is among them.
    point: Option<usize>,
}

impl Reader<'_> {
    fn has_digit(&self) -> bool {
        !matches!(self.digits.as_str(), "" | ".")
    }

    fn take_sign(&mut self, signs: &str) -> bool {
        let found = self.rest.next_if(|next| signs.contains(*next));
        self.sign = found.map(|sign| if sign == '+' { '+' } else { '-' }).or(self.sign);
        found.is_some()
    }

    fn lone_sign(&mut self, signs: &str) {
        if !self.take_sign(signs) {
            self.skip_label(1);
        }
    }

    /// Skips characters that are no part of a number.
    fn skip_label(&mut self, most: usize) {
        for _ in 0..most {
            self.rest.next_if(|next| !next.is_ascii_digit() && !".,+-".contains(*next));
        }
    }

    fn place(&mut self, is_point: bool) {
        let template = self.template;
        self.rest.next_if_eq(&' ');
        if !is_point && self.sign.is_none() && !self.has_digit() {
            self.take_sign(if template.has("PR") { "+-<" } else { "+-" });
        }
        let Some(next) = self.rest.next() else { return };
        let decimals = self.point.map(|point| self.digits.len() - point - 1);
        if next.is_ascii_digit() && decimals == Some(template.fraction) {
            return;
        }
        let is_read =
            next.is_ascii_digit() || next == '.' && decimals.is_none() && template.has(".");
        if is_read {
            if next == '.' {
                self.point = Some(self.digits.len());
            }
            self.digits.push(next);
        }
        if self.sign.is_some() || !self.has_digit() {
            return;
        }
        // A sign may follow fewer digits than the template has places for.
        if template.has("S") && is_read {
            self.take_sign("+-");
        } else if matches!(next, '+' | '-') && ["MI", "PL", "SG"].iter().any(|it| template.has(it))
        {
            self.sign = Some(next);
        }
    }
}
