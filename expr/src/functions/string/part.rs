//! Measuring text, finding things in it and cutting parts out of it.

use freshet_types::interrupt::interruptible;
use freshet_types::{Error, Result, SqlState, Value};

use crate::Expr;
use crate::evaluate::compare::unpadded;
use crate::functions::invalid_parameter;
use crate::table::{Entry, Kernel, Row, Table};

pub(super) fn register(table: &mut Table) {
    let mut measure = |declaration: &str, function: fn(Row) -> usize| {
        table
            .rows(&format!("{declaration} -> int4"), move |row| {
                Ok(Value::Int(function(row) as i64))
            })
            .infallible();
    };
    for name in ["length", "char_length", "character_length"] {
        measure(&format!("{name}(text)"), |row| characters(row.text(0)));
        measure(&format!("{name}(bpchar)"), |row| characters(unpadded(row.text(0))));
    }
    measure("octet_length(text)", |row| row.text(0).len());
    measure("octet_length(bpchar)", |row| row.text(0).len());
    measure("bit_length(text)", |row| (row.text(0).len() * 8).min(i32::MAX as usize));
    measure("ascii(text)", |row| row.text(0).chars().next().map_or(0, |first| first as usize));
    for declaration in ["strpos(text, text)", "position(text, text)"] {
        measure(declaration, |row| {
            row.text(0).find(row.text(1)).map_or(0, |at| characters(&row.text(0)[..at]) + 1)
        });
    }
    for name in ["starts_with", "^@"] {
        let kernel = |row: Row| Ok(Value::Bool(row.text(0).starts_with(row.text(1))));
        table.rows(&format!("{name}(text, text) -> bool"), kernel).infallible();
    }

    for name in ["substring", "substr"] {
        part(table, &format!("{name}(text, int4)"), substring).infallible();
        part(table, &format!("{name}(text, int4, int4)"), substring)
            .fails_if(length_may_be_negative);
    }
    part(table, "left(text, int4)", |row| Ok(cut(row.text(0), row.int(1)).0)).infallible();
    part(table, "right(text, int4)", |row| {
        Ok(if row.int(1) == 0 { "" } else { cut(row.text(0), -row.int(1)).1 })
    })
    .infallible();
    part(table, "split_part(text, text, int4)", split_part)
        .fails_if(|arguments| matches!(arguments[2].as_literal(), None | Some(Value::Int(0))));
    for parameters in ["text", "text, text"] {
        part(table, &format!("btrim({parameters})"), |row| {
            Ok(row.text(0).trim_matches(trimmed(row)))
        })
        .infallible();
        part(table, &format!("ltrim({parameters})"), |row| {
            Ok(row.text(0).trim_start_matches(trimmed(row)))
        })
        .infallible();
        part(table, &format!("rtrim({parameters})"), |row| {
            Ok(row.text(0).trim_end_matches(trimmed(row)))
        })
        .infallible();
    }

    for parameters in ["text, text", "text, text, text"] {
        let kernel = |row: Row| Ok(fields(row).map_or(Value::Null, Value::List));
        table
            .rows(&format!("string_to_array({parameters}) -> text[]"), kernel)
            .takes_nulls()
            .infallible();
        table
            .set(&format!("string_to_table({parameters}) -> text"), |row| {
                Ok(Box::new(fields(row).into_iter().flatten().map(Ok)))
            })
            .takes_nulls();
    }
}

/// Adds a function whose result is a slice of an argument.
fn part<'t>(
    table: &'t mut Table,
    call: &str,
    function: fn(Row<'_>) -> Result<&str>,
) -> &'t mut Entry<Kernel> {
    table.text(&format!("{call} -> text"), move |row, out| {
        function(row).map(|part| out.push_str(part))
    })
}

pub(crate) fn characters(text: &str) -> usize {
    text.chars().count()
}

/// Where the character after the first `characters` starts, or the end.
pub(crate) fn byte_offset(text: &str, characters: usize) -> usize {
    match text.as_bytes().get(..characters) {
        None => text.len(),
        Some(prefix) if prefix.is_ascii() => characters,
        Some(_) => text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at),
    }
}

/// How many units a substring skips, and how many it then takes.
pub(super) fn window(start: i64, length: Option<i64>) -> Result<(usize, usize)> {
    let taken = match length {
        None => usize::MAX,
        Some(..0) => return Err(negative_length()),
        Some(length) => (start + length - start.max(1)).max(0) as usize,
    };
    Ok((start.max(1) as usize - 1, taken))
}

pub(super) fn negative_length() -> Error {
    Error::new(SqlState::SUBSTRING_ERROR, "negative substring length not allowed")
}

pub(super) fn length_may_be_negative(arguments: &[Expr]) -> bool {
    !matches!(arguments[2].as_literal(), Some(Value::Int(0..)))
}

fn substring(row: Row<'_>) -> Result<&str> {
    let (skipped, taken) = window(row.int(1), row.optional(2, Row::int))?;
    let rest = &row.text(0)[byte_offset(row.text(0), skipped)..];
    Ok(&rest[..byte_offset(rest, taken)])
}

/// Splits after this many characters, or, if it is negative, so many before the end.
fn cut(text: &str, position: i64) -> (&str, &str) {
    let position =
        if position < 0 { (characters(text) as i64 + position).max(0) } else { position };
    text.split_at(byte_offset(text, position as usize))
}

fn trimmed(row: Row<'_>) -> impl Fn(char) -> bool {
    let set = row.optional(1, Row::text).unwrap_or(" ");
    move |character| {
        freshet_types::interrupt::check();
        set.contains(character)
    }
}

fn split_part(row: Row<'_>) -> Result<&str> {
    let (text, separator) = (row.text(0), row.text(1));
    let skipped = match row.int(2) {
        0 => return Err(invalid_parameter("field position must not be zero")),
        field if separator.is_empty() => return Ok(if field.abs() == 1 { text } else { "" }),
        field @ 1.. => field - 1,
        from_end => interruptible(text.split(separator)).count() as i64 + from_end,
    };
    Ok(usize::try_from(skipped)
        .ok()
        .and_then(|skipped| interruptible(text.split(separator)).nth(skipped))
        .unwrap_or(""))
}

/// A NULL separator splits into characters, and a field equal to the third argument becomes NULL.
fn fields(row: Row) -> Option<Vec<Value>> {
    let (text, null) = (row.optional(0, Row::text)?, row.optional(2, Row::text));
    let field = |field: &str| {
        freshet_types::interrupt::check();
        if Some(field) == null { Value::Null } else { Value::Text(field.into()) }
    };
    Some(match row.optional(1, Row::text) {
        _ if text.is_empty() => Vec::new(),
        None => text.split_inclusive(|_| true).map(field).collect(),
        Some("") => vec![field(text)],
        Some(separator) => text.split(separator).map(field).collect(),
    })
}
