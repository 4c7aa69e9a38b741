//! From the cells of a record, whatever its format, to a row of a table.

pub mod spelling;
pub mod survey;
pub mod units;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashMap;

use freshet_types::{Category, Error, Result, SqlState, TimeZone, Type, Value, text};
pub use serde_json::Value as Json;
use spelling::Spelling;

use crate::schema::{Column, Table, distance};
use crate::{Row, malformed};

/// How much of a value an error quotes.
const QUOTED_BYTES: usize = 100;

/// The numbers that JSON has no way to write but as strings.
pub const NON_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

#[derive(Clone)]
pub enum Cell<'a> {
    Null,
    /// The row that is replaced has the value.
    Unchanged,
    /// As a program wrote it, in a form that PostgreSQL reads.
    Exact(Cow<'a, str>),
    /// As a person or a spreadsheet may have written it.
    Written(&'a str),
    Bytes(&'a [u8]),
    /// Sixteen bytes.
    Uuid(&'a [u8]),
    Json(Cow<'a, Json>),
}

/// Cells, each with the name of its field.
pub type Record<'a> = [(&'a str, Cell<'a>)];

/// The members of an object.
pub fn members(json: &Json) -> Result<Vec<(&str, Cell<'_>)>> {
    let object = json.as_object().ok_or_else(|| malformed("the record is not a JSON object"))?;
    Ok(object
        .iter()
        .map(|(name, value)| (name.as_str(), Cell::Json(Cow::Borrowed(value))))
        .collect())
}

/// A `bytea` as text.
pub fn hex(bytes: &[u8]) -> String {
    text::format(&Value::Bytes(bytes.to_vec()), &Type::Bytea, &TimeZone::utc())
}

pub fn uuid(bytes: &[u8]) -> String {
    text::format(&Value::Bytes(bytes.to_vec()), &Type::Uuid, &TimeZone::utc())
}

/// Puts records into the columns of a table as it was when this was made.
pub struct Mapper {
    table: Table,
    pub spelling: Spelling,
    columns: HashMap<String, Option<usize>>,
}

impl Mapper {
    pub fn new(table: &Table, spelling: Spelling) -> Self {
        Self { table: table.clone(), spelling, columns: HashMap::new() }
    }

    pub fn column(&mut self, name: &str) -> Option<&Column> {
        self.position(name).map(|at| &self.table.columns[at])
    }

    fn position(&mut self, name: &str) -> Option<usize> {
        match self.columns.get(name) {
            Some(known) => *known,
            None => *self.columns.entry(name.to_owned()).or_insert(self.table.column_for(name)),
        }
    }

    /// A column that the record has nothing for takes its default.
    pub fn row(&mut self, origin: Vec<u8>, record: &Record) -> Result<Row> {
        let cells = self.place(record)?;
        if cells.iter().all(Option::is_none) && !record.is_empty() {
            return Err(malformed("none of the record's fields is a column of the source"));
        }
        let value = |(column, cell): (&Column, Option<&Cell>)| match cell {
            None => Ok(Some(column.default.clone())),
            Some(Cell::Unchanged) => Ok(None),
            Some(cell) => self.convert(cell, column).map(Some),
        };
        let values = self.table.columns.iter().zip(cells).map(value).collect::<Result<_>>()?;
        Ok(Row { origin, values })
    }

    /// As much of a row as finds it.
    pub fn key(&mut self, origin: Vec<u8>, record: &Record) -> Result<Row> {
        let (cells, mut values) = (self.place(record)?, vec![None; self.table.columns.len()]);
        for &at in &self.table.key {
            let column = &self.table.columns[at];
            let lacking = || malformed(format!("the record's key lacks \"{}\"", column.name));
            values[at] = Some(self.convert(cells[at].ok_or_else(lacking)?, column)?);
        }
        Ok(Row { origin, values })
    }

    /// For each column, its cell.
    fn place<'r>(&mut self, record: &'r Record<'r>) -> Result<Vec<Option<&'r Cell<'r>>>> {
        let mut placed: Vec<Option<&(&str, Cell)>> = vec![None; self.table.columns.len()];
        for field in record {
            let Some(at) = self.position(field.0) else { continue };
            let own = self.table.columns[at].name.as_str();
            let Some((other, _)) = placed[at] else {
                placed[at] = Some(field);
                continue;
            };
            match distance(field.0, own).cmp(&distance(other, own)) {
                Ordering::Less => placed[at] = Some(field),
                Ordering::Greater => {}
                Ordering::Equal => {
                    let names = format!("\"{other}\" and \"{}\"", field.0);
                    return Err(malformed(format!("both {names} could be the column \"{own}\"")));
                }
            }
        }
        Ok(placed.into_iter().map(|field| Some(&field?.1)).collect())
    }

    fn convert(&self, cell: &Cell, column: &Column) -> Result<Value> {
        let (ty, zone) = (&column.ty, &self.spelling.zone);
        let value = match cell {
            Cell::Null | Cell::Unchanged => Ok(Value::Null),
            Cell::Exact(exact) => exactly(exact, ty, zone).map_err(|error| {
                let is_count = ty.category() == Category::DateTime && exact.parse::<f64>().is_ok();
                if is_count { spelling::number_for_time(exact) } else { error }
            }),
            // A file cannot tell an empty text from none.
            Cell::Written("") if !(ty.is_text() && column.not_null) => Ok(Value::Null),
            Cell::Written(written) => self.spelling.read(written, ty, &column.name),
            Cell::Bytes(bytes) | Cell::Uuid(bytes) if *ty == Type::Bytea => {
                Ok(Value::Bytes(bytes.to_vec()))
            }
            Cell::Uuid(bytes) => exactly(&uuid(bytes), ty, zone),
            Cell::Bytes(bytes) if *ty == Type::Uuid && bytes.len() == 16 => {
                Ok(Value::Bytes(bytes.to_vec()))
            }
            Cell::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(exact) => exactly(exact, ty, zone),
                Err(_) => Err(malformed("the value is binary, and not UTF-8 text")),
            },
            Cell::Json(json) => self.json(json, ty, &column.name),
        };
        value.map_err(|error| {
            let cause = error.message();
            let cause = &cause[..cause.floor_char_boundary(3 * QUOTED_BYTES)];
            let named = Error::new(error.code(), format!("column \"{}\": {cause}", column.name));
            error.hint().into_iter().fold(named, Error::with_hint)
        })
    }

    fn json(&self, json: &Json, ty: &Type, column: &str) -> Result<Value> {
        let zone = &self.spelling.zone;
        match (json, ty) {
            (Json::Null, _) => Ok(Value::Null),
            (_, Type::Json | Type::Jsonb) => text::parse(&json.to_string(), ty, zone),
            (Json::String(written), _) => self.spelling.read(written, ty, column),
            (Json::Array(items), Type::Array(element)) => items
                .iter()
                .map(|item| self.json(item, element, column))
                .collect::<Result<_>>()
                .map(Value::List),
            (Json::Number(number), _) if ty.category() == Category::DateTime => {
                Err(spelling::number_for_time(number.as_str()))
            }
            (Json::Number(number), _) => exactly(number.as_str(), ty, zone),
            (Json::Bool(_), _) => text::parse(&json.to_string(), ty, zone),
            _ if ty.is_text() => text::parse(&json.to_string(), ty, zone),
            _ => {
                let kind = if json.is_array() { "array" } else { "object" };
                let message = format!("a JSON {kind} is not of type {ty}");
                Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message))
            }
        }
    }
}

/// As PostgreSQL reads it, but `3.0` is an integer, and a time with an offset is put in UTC.
fn exactly(exact: &str, ty: &Type, zone: &TimeZone) -> Result<Value> {
    match (ty, exact.split_once('.')) {
        (_, Some((whole, zeros))) if ty.is_integer() && zeros.bytes().all(|byte| byte == b'0') => {
            text::parse(whole, ty, zone)
        }
        (Type::Timestamp(digits), _) => {
            text::parse(exact, &Type::TimestampTz(*digits), &TimeZone::utc())
        }
        _ => text::parse(exact, ty, zone),
    }
}
