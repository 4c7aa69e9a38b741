//! A first pass over records that have no schema: which fields there are, and what they hold.

use std::collections::HashMap;

use freshet_types::{Category, TimeZone, Type, text};

use super::spelling::{Date, Evidence, Number};
use super::{Cell, Json, Record};
use crate::schema::{Field, Table};

/// As many as a table may have.
const MAX_FIELDS: usize = 1600;

#[derive(Default)]
pub struct Survey {
    positions: HashMap<String, usize>,
    seen: Vec<Seen>,
}

struct Seen {
    field: Field,
    /// The type without the values that are only text.
    typed: Option<Type>,
    numbers: Evidence,
    dates: Evidence,
}

impl Survey {
    pub fn note(&mut self, name: &str) -> Option<usize> {
        if let Some(position) = self.positions.get(name) {
            return Some(*position);
        }
        let (field, none) = (Field::guessed(name, None), Evidence::default());
        (self.seen.len() < MAX_FIELDS && !field.label.is_empty()).then(|| {
            self.seen.push(Seen { field, typed: None, numbers: none, dates: none });
            *self.positions.entry(name.to_owned()).or_insert(self.seen.len() - 1)
        })
    }

    pub fn see(&mut self, record: &Record) {
        for (name, cell) in record {
            let Some(position) = self.note(name) else { continue };
            let seen = &mut self.seen[position];
            let ty = match cell {
                Cell::Written(written) => seen.written(written.trim()),
                Cell::Json(json) => seen.json(json),
                Cell::Exact(_) => Some(Type::Text),
                Cell::Bytes(_) => Some(Type::Bytea),
                Cell::Null | Cell::Unchanged => None,
            };
            widen(&mut seen.typed, ty.clone().filter(|ty| !ty.is_text()));
            widen(&mut seen.field.ty, ty);
        }
    }

    /// Stray text in a column that exists is a bad record, and must not keep it from widening.
    pub fn fields(&self, table: &Table) -> Vec<Field> {
        let field = |Seen { field, typed, .. }: &Seen| match table.column_for(&field.name) {
            Some(_) if typed.is_some() => Field { ty: typed.clone(), ..field.clone() },
            _ => field.clone(),
        };
        self.seen.iter().map(field).collect()
    }

    /// From the fields that are read as numbers or as dates.
    pub fn evidence(&self, table: &Table) -> Evidence {
        let mut evidence = Evidence::default();
        for Seen { field, numbers, dates, .. } in &self.seen {
            match table.column_for(&field.name).map(|at| table.columns[at].ty.category()) {
                Some(Category::Numeric) => evidence.add(*numbers),
                Some(Category::DateTime) => evidence.add(*dates),
                _ => {}
            }
        }
        evidence
    }
}

impl Seen {
    fn written(&mut self, written: &str) -> Option<Type> {
        let is_word = |word| written.eq_ignore_ascii_case(word);
        Some(match Number::parse(written) {
            _ if written.is_empty() => return None,
            Some(number) => {
                self.numbers.add(number.evidence());
                number.ty().unwrap_or(Type::Text)
            }
            None if is_word("true") || is_word("false") => Type::Bool,
            None if written.contains(['e', 'E'])
                && written.contains('.')
                && written.parse::<f64>().is_ok() =>
            {
                Type::Numeric(None)
            }
            None => self.date(written).unwrap_or(Type::Text),
        })
    }

    fn json(&mut self, json: &Json) -> Option<Type> {
        Some(match json {
            Json::Null => return None,
            Json::Bool(_) => Type::Bool,
            Json::Number(number) if number.is_i64() => Type::Int8,
            Json::Number(_) => Type::Numeric(None),
            // Quotes say that it is no number, but JSON has no other way to write a date.
            Json::String(written) => self
                .written(written.trim())
                .filter(|ty| ty.category() == Category::DateTime)
                .unwrap_or(Type::Text),
            Json::Array(_) | Json::Object(_) => Type::Jsonb,
        })
    }

    fn date(&mut self, written: &str) -> Option<Type> {
        if let Some(date) = Date::parse(written) {
            self.dates.add(date.evidence());
            let is_time = date.rest.contains(':');
            return (date.has_full_year() && (is_time || date.rest.is_empty()))
                .then(|| date_type(written));
        }
        let mut numbers = written.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty());
        let is_likely =
            written.len() <= 40 && numbers.clone().count() >= 2 && numbers.any(|it| it.len() == 4);
        let is_valid = || text::parse(written, &Type::TimestampTz(None), &TimeZone::utc()).is_ok();
        (is_likely && written.len() >= 8 && has_day(written) && is_valid())
            .then(|| date_type(written))
    }
}

/// PostgreSQL also takes `2024-123` for a day of the year, which is more likely a code.
fn has_day(written: &str) -> bool {
    written.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).count() >= 3
}

fn date_type(written: &str) -> Type {
    match written.split_once(':') {
        None => Type::Date,
        Some((_, time)) if time.contains(['Z', 'z', '+', '-']) || time.ends_with("UTC") => {
            Type::TimestampTz(None)
        }
        Some(_) => Type::Timestamp(None),
    }
}

fn widen(known: &mut Option<Type>, new: Option<Type>) {
    *known = known.take().into_iter().chain(new).reduce(common);
}

fn common(known: Type, new: Type) -> Type {
    match (&known, &new) {
        _ if known == new => known,
        (Type::Jsonb, _) | (_, Type::Jsonb) => Type::Jsonb,
        _ if known.category() != new.category() => Type::Text,
        (Type::Int8 | Type::Date, _) | (_, Type::TimestampTz(_)) => new,
        _ => known,
    }
}
