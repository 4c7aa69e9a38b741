//! Building text from values of any type: `||`, `concat` and `format`.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use freshet_types::cast::Conversion;
use freshet_types::{Arena, CastContext, Datum, Error, Result, SqlState, Type, Value, cast, text};

use super::quote::{quote_identifier, quote_literal};
use super::{append, characters, within_limit};
use crate::evaluate::Operand;
use crate::functions::invalid_parameter;
use crate::table::{Call, Row, Table};

const PERCENT_HINT: &str = "For a single \"%\" use \"%%\".";

pub(super) fn register(table: &mut Table) {
    table.batch("||(text, text) -> text", concatenate).for_row(concatenate_row);
    table.batch("||(text, anynonarray) -> text", concatenate).for_row(concatenate_row).prints();
    table.batch("||(anynonarray, text) -> text", concatenate).for_row(concatenate_row).prints();
    table
        .text("concat(any...) -> text", |row, out| join(row, 0, "", out))
        .takes_nulls()
        .zoned()
        .prints();
    let mut add = |call: &str, function: fn(Row, &mut String) -> Result<()>| {
        let kernel = move |row: Row| {
            let mut out = String::new();
            if row.is_null(0) {
                Ok(Value::Null)
            } else {
                function(row, &mut out).map(|()| Value::Text(out))
            }
        };
        table.rows(&format!("{call} -> text"), kernel).takes_nulls().zoned().prints();
    };
    add("concat_ws(text, any...)", |row, out| join(row, 1, row.text(0), out));
    add("format(text)", format);
    add("format(text, any...)", format);
}

/// An argument cast to text, which for booleans and `character` is not how they are printed.
pub(super) fn cast_to_text<'a>(call: &Call<'a>, argument: usize) -> Result<Operand<'a>> {
    Ok(match call.argument_type(argument) {
        Type::Text => call.operand(argument).clone(),
        ty => Operand::Array(cast::cast(
            &call.array(argument),
            ty,
            &Type::Text,
            CastContext::Explicit,
            call.notation,
        )?),
    })
}

fn concatenate(call: &Call) -> Result<ArrayRef> {
    let (left, right) = (cast_to_text(call, 0)?, cast_to_text(call, 1)?);
    let sides = [left.texts(), right.texts()];
    call.map_text(&mut |row, out| {
        sides.iter().try_for_each(|side| append(out, side.get(row.position())))
    })
}

fn concatenate_row(row: Row) -> Result<Value> {
    Arena::with(|arena| {
        let mut out = String::new();
        for side in 0..2 {
            let (types, context) = ([row.ty(side), &Type::Text], CastContext::Explicit);
            match Conversion::ToText.apply(
                row.datum(side),
                types,
                context,
                row.notation(),
                arena,
            )? {
                Datum::Text(text) => append(&mut out, text)?,
                other => unreachable!("a cast to text gave {other:?}"),
            }
        }
        Ok(Value::Text(out))
    })
}

/// An argument as a client would be sent it, unless it is NULL.
fn printed(row: Row<'_>, argument: usize) -> Result<Option<Cow<'_, str>>> {
    if row.is_null(argument) {
        return Ok(None);
    }
    if row.ty(argument).is_text() {
        return Ok(Some(row.text(argument).into()));
    }
    let mut out = Vec::new();
    row.print(argument, &mut out);
    String::from_utf8(out).map(|text| Some(text.into())).map_err(Error::internal)
}

fn join(row: Row, first: usize, separator: &str, out: &mut String) -> Result<()> {
    let mut before = "";
    for argument in first..row.len() {
        if let Some(text) = printed(row, argument)? {
            append(out, std::mem::replace(&mut before, separator))?;
            append(out, &text)?;
        }
    }
    Ok(())
}

fn format(row: Row, out: &mut String) -> Result<()> {
    let mut template = Template { row, rest: row.text(0), next_argument: 1 };
    while let Some((plain, rest)) = template.rest.split_once('%') {
        append(out, plain)?;
        template.rest = rest;
        if template.skip('%') { out.push('%') } else { template.specifier(out)? }
    }
    append(out, template.rest)
}

/// What is left of a template, whose specifiers are `%[position$][-][width]type`.
struct Template<'a> {
    row: Row<'a>,
    rest: &'a str,
    next_argument: usize,
}

impl<'a> Template<'a> {
    fn specifier(&mut self, out: &mut String) -> Result<()> {
        let position = self.position()?;
        let mut on_left = false;
        while self.skip('-') {
            on_left = true;
        }
        let width =
            if self.skip('*') { self.width_argument()? } else { self.number()?.unwrap_or(0) };
        let Some(kind) = self.rest.chars().next() else {
            return Err(
                invalid_parameter("unterminated format() type specifier").with_hint(PERCENT_HINT)
            );
        };
        if !"sIL".contains(kind) || !self.skip(kind) {
            let message = format!("unrecognized format() type specifier \"{kind}\"");
            return Err(invalid_parameter(message).with_hint(PERCENT_HINT));
        }
        let text = match (kind, self.argument(position)?) {
            ('s', text) => text.unwrap_or_default(),
            ('L', text) => text.map_or("NULL".into(), |text| quote_literal(&text).into()),
            (_, Some(text)) => quote_identifier(&text).into_owned().into(),
            (_, None) => {
                let message = "null values cannot be formatted as an SQL identifier";
                return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
            }
        };
        let padding = (width.unsigned_abs() as usize).saturating_sub(characters(&text));
        within_limit(out.len() + text.len() + padding)?;
        let padding = " ".repeat(padding);
        out.extend(if on_left || width < 0 { [&*text, &padding] } else { [&padding, &*text] });
        Ok(())
    }

    fn skip(&mut self, character: char) -> bool {
        self.rest.strip_prefix(character).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Result<Option<i32>> {
        let rest = self.rest.trim_start_matches(|digit: char| digit.is_ascii_digit());
        let digits = &std::mem::replace(&mut self.rest, rest);
        let digits = &digits[..digits.len() - rest.len()];
        let too_large =
            |_| Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "number is out of range");
        (!digits.is_empty()).then(|| digits.parse().map_err(too_large)).transpose()
    }

    /// Reads `n$`, or nothing.
    fn position(&mut self) -> Result<Option<usize>> {
        let start = self.rest;
        let Some(position) = self.number()?.filter(|_| self.skip('$')) else {
            self.rest = start;
            return Ok(None);
        };
        match position {
            0 => Err(invalid_parameter(
                "format specifies argument 0, but arguments are numbered from 1",
            )),
            _ => Ok(Some(position as usize)),
        }
    }

    fn width_argument(&mut self) -> Result<i32> {
        let position = self.position()?;
        if position.is_none() && self.number()?.is_some() {
            return Err(invalid_parameter("width argument position must be ended by \"$\""));
        }
        let Some(width) = self.argument(position)? else { return Ok(0) };
        Ok(text::parse(&width, &Type::Int4, self.row.zone())?.as_int().unwrap_or(0) as i32)
    }

    fn argument(&mut self, position: Option<usize>) -> Result<Option<Cow<'a, str>>> {
        let argument = position.unwrap_or(self.next_argument);
        if argument >= self.row.len() {
            return Err(invalid_parameter("too few arguments for format()"));
        }
        self.next_argument = argument + 1;
        printed(self.row, argument)
    }
}
