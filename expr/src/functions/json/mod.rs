//! `json` and `jsonb`.

mod access;
mod build;
mod contain;
mod edit;
mod sets;

use freshet_types::json::Raw;
use freshet_types::{Result, Type, Value};

use crate::table::{Row, Table};

pub(super) fn register(table: &mut Table) {
    access::register(table);
    build::register(table);
    contain::register(table);
    edit::register(table);
    sets::register(table);
}

fn raw<'a>(row: &Row<'a>, argument: usize) -> Raw<'a> {
    Raw::new(row.text(argument))
}

/// The first argument, for the functions that read all the strings of a `json`.
fn readable<'a>(row: &Row<'a>) -> Result<Raw<'a>> {
    let document = raw(row, 0);
    if *row.ty(0) == Type::Json {
        document.check_escapes()?;
    }
    Ok(document)
}

/// A part of a document as `ty`, which is its own type or `text`.
fn part_as(part: Raw, ty: &Type) -> Result<Value> {
    let text = if *ty == Type::Text { part.to_text()? } else { Some(part.as_str().into()) };
    Ok(text.map_or(Value::Null, |text| Value::Text(text.into_owned())))
}

/// The position in an array that an index means, which counts from the end if it is negative.
fn position(index: i64, length: usize) -> Option<usize> {
    let position = if index < 0 { index + length as i64 } else { index };
    usize::try_from(position).ok().filter(|position| *position < length)
}

/// A step of a path, as an index.
fn index(step: &str) -> Option<i64> {
    step.trim_ascii_start().parse::<i32>().ok().map(i64::from)
}
