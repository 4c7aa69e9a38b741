//! A first pass over records that have no schema: which fields there are, and what they hold.

use std::collections::HashMap;

use freshet_types::{Category, TimeZone, Type, text};

use super::spelling::{Date, Evidence, Number, Styles, is_placeholder};
use super::{Cell, Json, NON_FINITE, Record};
use crate::schema::{Field, Table, distance, essence, set_apart};

/// As many as a table may have.
const MAX_FIELDS: usize = 1600;

#[derive(Default)]
pub struct Survey {
    positions: HashMap<String, usize>,
    seen: Vec<Seen>,
    /// How many records and headers there have been.
    records: u64,
}

struct Seen {
    /// Its type leaves out the values that are in doubt.
    field: Field,
    essence: String,
    /// The other fields that are spelled much like it.
    alike: Vec<usize>,
    last_record: u64,
    /// The type without the values that are only text.
    typed: Option<Type>,
    /// Some value is text only if the field has no numbers or dates: `n/a`, say, or `612 345 678`.
    has_doubtful: bool,
    /// Such a value needs this type, if it is a number.
    doubtful: Option<Type>,
    /// How many more numbers and dates there are than texts, and the first of the texts.
    lead: i64,
    first_text: Option<String>,
    numbers: Evidence,
    dates: Evidence,
}

pub fn is_number_or_date(written: &str) -> bool {
    let ty = Seen::new("").written(written.trim());
    ty.is_some_and(|ty| matches!(ty.category(), Category::Numeric | Category::DateTime))
}

impl Survey {
    fn note(&mut self, name: &str) -> Option<usize> {
        let position = match self.positions.get(name) {
            Some(position) => *position,
            None => self.add(name)?,
        };
        self.seen[position].last_record = self.records;
        for at in 0..self.seen[position].alike.len() {
            let other = self.seen[position].alike[at];
            if self.seen[other].last_record == self.records {
                self.seen[other].field.is_distinct = true;
                self.seen[position].field.is_distinct = true;
            }
        }
        Some(position)
    }

    fn add(&mut self, name: &str) -> Option<usize> {
        let (mut new, position) = (Seen::new(name), self.seen.len());
        if position >= MAX_FIELDS || new.field.label.is_empty() {
            return None;
        }
        for (at, other) in self.seen.iter_mut().enumerate() {
            if other.essence == new.essence {
                other.alike.push(position);
                new.alike.push(at);
            }
        }
        self.seen.push(new);
        self.positions.insert(name.to_owned(), position);
        Some(position)
    }

    pub fn see_header<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        self.records += 1;
        for name in names {
            self.note(name);
        }
    }

    pub fn see(&mut self, record: &Record) {
        self.records += 1;
        for (name, cell) in record {
            let Some(position) = self.note(name) else { continue };
            let seen = &mut self.seen[position];
            let (ty, written) = match cell {
                Cell::Written(written) => (seen.written(written.trim()), Some(*written)),
                Cell::Json(json) => (seen.json(json), json.as_str()),
                Cell::Exact(_) => (Some(Type::Text), None),
                Cell::Bytes(_) => (Some(Type::Bytea), None),
                Cell::Uuid(_) => (Some(Type::Uuid), None),
                Cell::Null | Cell::Unchanged => (None, None),
            };
            let Some(ty) = ty else { continue };
            if !ty.is_text() {
                seen.lead += 1;
                widen(&mut seen.typed, Some(ty.clone()));
            } else {
                seen.lead -= 1;
                seen.first_text = seen.first_text.take().or_else(|| written.map(str::to_owned));
            }
            widen(&mut seen.field.ty, Some(ty));
        }
    }

    /// Stray text in a column that exists is a bad record, and must not keep it from widening.
    pub fn fields(&self, table: &Table) -> Vec<Field> {
        let mut fields = Vec::new();
        for seen in &self.seen {
            let mut field = seen.field.clone();
            if seen.typed.is_some() && table.column_for(&field.name).is_some() {
                field.ty = seen.typed.clone();
            }
            if field.ty.is_some() {
                widen(&mut field.ty, seen.doubtful.clone());
            } else if seen.has_doubtful {
                field.ty = Some(Type::Text);
            }
            fields.push(field);
        }
        set_apart(&mut fields.iter_mut().filter(|field| field.is_distinct).collect::<Vec<_>>());
        fields
    }

    /// For each field that is text although it seems to hold numbers or dates, a sentence that says why.
    pub fn surprises(&self) -> Vec<String> {
        let explain = |seen: &Seen| {
            let is_amount =
                |text: &str| is_number_or_date(text.trim_matches(['$', '€', '£', '¥', '%']));
            let value = seen.first_text.as_ref().filter(|it| seen.lead >= 0 || is_amount(it))?;
            let value = &value[..value.floor_char_boundary(super::QUOTED_BYTES)];
            let name = &seen.field.name;
            let is_text = seen.field.ty == Some(Type::Text);
            is_text
                .then(|| format!("the field \"{name}\" is read as text, since it has \"{value}\""))
        };
        self.seen.iter().filter_map(explain).collect()
    }

    /// Adds the evidence of the fields that are read as numbers or as dates.
    pub fn add_styles(&self, table: &Table, styles: &mut Styles) {
        for seen in &self.seen {
            let Some(at) = table.column_for(&seen.field.name) else { continue };
            let column = &table.columns[at];
            // A column takes only the nearest of the fields that one record has.
            let own = distance(&seen.field.name, &column.name);
            let is_nearer = |other: &usize| {
                distance(&self.seen[*other].field.name, &column.name)
                    .is_some_and(|it| Some(it) < own)
            };
            if seen.field.is_distinct && seen.alike.iter().any(is_nearer) {
                continue;
            }
            match column.ty.category() {
                Category::Numeric => styles.add(&column.name, seen.numbers),
                Category::DateTime => styles.add(&column.name, seen.dates),
                _ => {}
            }
        }
    }
}

impl Seen {
    fn new(name: &str) -> Self {
        Self {
            field: Field::guessed(name, None),
            essence: essence(name),
            alike: Vec::new(),
            last_record: 0,
            typed: None,
            has_doubtful: false,
            doubtful: None,
            lead: 0,
            first_text: None,
            numbers: Evidence::default(),
            dates: Evidence::default(),
        }
    }

    /// `None` if the value does not tell.
    fn written(&mut self, written: &str) -> Option<Type> {
        let is_word = |word| written.eq_ignore_ascii_case(word);
        let if_number = match Number::parse(written) {
            _ if written.is_empty() => return None,
            Some(number) => {
                self.numbers.add(number.evidence());
                if !number.may_be_code() {
                    return Some(number.ty().unwrap_or(Type::Text));
                }
                number.ty()
            }
            None if is_word("true") || is_word("false") => return Some(Type::Bool),
            None if written.parse::<f64>().is_ok() => {
                let has_exponent = written.contains(['e', 'E']);
                if has_exponent && written.contains('.') {
                    return Some(Type::Numeric(None));
                }
                // `NaN` and `1e-05` may be numbers, but `+4420` and `12E3` are more likely codes.
                let has_digits = written.contains(|c: char| c.is_ascii_digit());
                if has_digits && !(has_exponent && written[1..].contains(['+', '-'])) {
                    return Some(Type::Text);
                }
                Some(Type::Numeric(None))
            }
            None if is_placeholder(written) => None,
            None => return Some(self.date(written).unwrap_or(Type::Text)),
        };
        self.has_doubtful = true;
        widen(&mut self.doubtful, if_number);
        None
    }

    fn json(&mut self, json: &Json) -> Option<Type> {
        Some(match json {
            Json::Null => return None,
            Json::Bool(_) => Type::Bool,
            Json::Number(number) if number.is_i64() => Type::Int8,
            Json::Number(_) => Type::Numeric(None),
            Json::String(word) if NON_FINITE.contains(&word.as_str()) => return self.written(word),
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
