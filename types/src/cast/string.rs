//! Casts to and from the text types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::datatypes::Int32Type;

use super::CastContext;
use crate::layout::TextBuilder;
use crate::text::{self, ColumnParser, Overflow, fit, letter};
use crate::{Arena, Datum, Error, Notation, Result, SqlState, TextArray, Type};

pub fn from_text(array: &ArrayRef, to: &Type, notation: Notation) -> Result<ArrayRef> {
    let mut parser = ColumnParser::new(to, notation);
    array.as_string::<i64>().iter().try_for_each(|text| parser.push(text))?;
    Ok(parser.finish())
}

/// The integer is the byte, with a sign.
pub fn integers_to_letters(array: &ArrayRef) -> Result<ArrayRef> {
    let mut letters = Vec::with_capacity(array.len());
    for integer in array.as_primitive::<Int32Type>() {
        let byte = integer.map(i8::try_from).transpose().map_err(|_| {
            Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "\"char\" out of range")
        })?;
        letters.push(byte.map(|byte| letter::write(byte.cast_unsigned())));
    }
    Ok(Arc::new(TextArray::from(letters)))
}

pub fn letters_to_integers(array: &ArrayRef) -> ArrayRef {
    let integer = |text: &str| i32::from(letter::read(text).cast_signed());
    Arc::new(Int32Array::from_iter(array.as_string::<i64>().iter().map(|text| text.map(integer))))
}

pub fn to_text(
    array: &ArrayRef,
    from: &Type,
    to: &Type,
    context: CastContext,
    notation: Notation,
) -> Result<ArrayRef> {
    let texts = if array.as_string_opt::<i64>().is_some() {
        array.clone()
    } else {
        write_all(array, from, to, notation)
    };
    let fitted = refit(texts.as_string(), |text| fit_cast(text, [from, to], context))?;
    Ok(fitted.unwrap_or(texts))
}

/// [`to_text`] for one value that is not NULL.
pub fn datum_to_text<'a>(
    datum: Datum<'a>,
    [from, to]: [&Type; 2],
    context: CastContext,
    notation: Notation,
    arena: &'a Arena,
) -> Result<Datum<'a>> {
    let text = match datum {
        Datum::Text(text) => text,
        Datum::Bool(value) if *to != Type::Name => spelled(value),
        _ => str::from_utf8(arena.written(|out| text::write_datum(datum, from, notation, out)))
            .expect("text forms are UTF-8"),
    };
    Ok(Datum::Text(match fit_cast(text, [from, to], context)? {
        (kept, 0) => kept,
        (kept, spaces) => arena.written_text(|out| {
            out.push_str(kept);
            out.extend(std::iter::repeat_n(' ', spaces));
            Ok(())
        })?,
    }))
}

/// The part of `text` that a cast keeps, and how many spaces pad it.
#[inline]
fn fit_cast<'a>(
    text: &'a str,
    [from, to]: [&Type; 2],
    context: CastContext,
) -> Result<(&'a str, usize)> {
    let drops_padding = matches!(from, Type::Char(_)) && !matches!(to, Type::Char(_));
    let overflow =
        if context == CastContext::Explicit { Overflow::Truncate } else { Overflow::Refuse };
    fit(if drops_padding { text.trim_end_matches(' ') } else { text }, to, overflow)
}

/// A cast spells a boolean out, unlike its output.
fn spelled(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

fn write_all(array: &ArrayRef, from: &Type, to: &Type, notation: Notation) -> ArrayRef {
    let mut builder = TextBuilder::new();
    for row in 0..array.len() {
        match from {
            _ if array.is_null(row) => {}
            Type::Bool if *to != Type::Name => {
                builder.bytes.extend_from_slice(spelled(array.as_boolean().value(row)).as_bytes());
            }
            _ => text::write(array, row, from, notation, &mut builder.bytes),
        }
        builder.end_row(array.is_valid(row));
    }
    builder.finish()
}

/// The texts, cut and padded as `fit` says; `None` if that changes none of them.
fn refit(
    texts: &TextArray,
    fit: impl Fn(&str) -> Result<(&str, usize)>,
) -> Result<Option<ArrayRef>> {
    let is_kept =
        |text: &str| fit(text).is_ok_and(|(kept, spaces)| kept.len() == text.len() && spaces == 0);
    if texts.iter().flatten().all(is_kept) {
        return Ok(None);
    }
    let mut builder = TextBuilder::new();
    for text in texts {
        match text {
            Some(text) => builder.append_padded(fit(text)?),
            None => builder.end_row(false),
        }
    }
    Ok(Some(builder.finish()))
}
