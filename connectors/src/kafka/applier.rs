//! Applies a topic's changes to a table: finds the row that each one replaces, and makes the new one.

use std::collections::HashMap;

use freshet_types::{Error, Result, TimeZone, Value, text};

use super::broker::Message;
use super::debezium::{self, Decimals};
use super::decoder::{Change, Datum, Decoder, Envelope};
use super::registry::is_about_schema;
use crate::record::spelling::Spelling;
use crate::record::{Cell, Json, Mapper, members};
use crate::source::origin_of;
use crate::{Host, Row, Table, malformed, stops_source};

/// Deleted rows are remembered until about this much more has been deleted.
const DELETED_BYTES: usize = 16 << 20;

pub struct Applier {
    pub decoder: Decoder,
    /// A record's key has been seen to be its row's integer key, with the highest byte first.
    pub has_binary_keys: bool,
    /// The source began with the topic's first record.
    pub has_all_rows: bool,
    decimals: Decimals,
    table: Table,
    mapper: Mapper,
    deleted: Deleted,
}

/// The rows that were last deleted, by the upstream change that did it. Debezium sends a change of
/// key as a delete and a create, and the create leaves out the large values that the row had.
#[derive(Default)]
struct Deleted {
    newer: HashMap<String, Row>,
    older: HashMap<String, Row>,
    newer_bytes: usize,
}

impl Deleted {
    fn add(&mut self, change: String, row: Row) {
        if self.newer_bytes > DELETED_BYTES {
            (self.older, self.newer_bytes) = (std::mem::take(&mut self.newer), 0);
        }
        self.newer_bytes += row.values.iter().flatten().map(size_bytes).sum::<usize>();
        self.newer.insert(change, row);
    }

    fn take(&mut self, change: &str) -> Option<Row> {
        self.newer.remove(change).or_else(|| self.older.remove(change))
    }
}

fn size_bytes(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(items) => items.iter().map(size_bytes).sum(),
            _ => 0,
        }
}

/// The origin of what no later record can replace.
pub fn offset_origin(message: &Message) -> Vec<u8> {
    [&message.offset.to_be_bytes()[..], &message.partition.to_be_bytes()].concat()
}

/// The origin of a row that has no key. NULLs are left out, so a new column changes nothing.
fn image_origin(row: &Json) -> Vec<u8> {
    let fields = row.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let mut parts: Vec<_> = fields.map(|(name, value)| format!("{name}\0{value}")).collect();
    parts.sort_unstable();
    origin_of(parts.iter().map(|part| Some(part.as_bytes())))
}

/// A key as Java's serializers of integers write it.
fn big_endian(bytes: &[u8]) -> Option<i64> {
    match bytes.len() {
        2 => Some(i16::from_be_bytes(bytes.try_into().ok()?).into()),
        4 => Some(i32::from_be_bytes(bytes.try_into().ok()?).into()),
        _ => Some(i64::from_be_bytes(bytes.try_into().ok()?)),
    }
}

/// Whether the source must stop for an error, which is so no fault of one key.
fn is_general(error: &Error) -> bool {
    stops_source(error) || is_about_schema(error)
}

impl Applier {
    pub fn new(decoder: Decoder, spelling: Spelling, decimals: Decimals, host: &dyn Host) -> Self {
        let table = host.tables()[0].clone();
        let (mapper, deleted) = (Mapper::new(&table, spelling), Deleted::default());
        Self {
            decoder,
            has_binary_keys: false,
            has_all_rows: true,
            decimals,
            table,
            mapper,
            deleted,
        }
    }

    /// Takes note of columns that have been added or widened.
    pub fn take_columns(&mut self, host: &dyn Host) {
        let [old, new] =
            [&self.table, &host.tables()[0]].map(|it| it.columns.iter().map(|it| &it.ty));
        if old.ne(new) {
            self.table = host.tables()[0].clone();
            self.mapper = Mapper::new(&self.table, self.mapper.spelling.clone());
            self.deleted = Deleted::default();
        }
    }

    /// A failure comes with the origin under which a later record for the same row retracts it.
    pub fn apply(
        &mut self,
        message: &Message,
        change: Result<Change>,
        host: &mut dyn Host,
    ) -> Result<(), (Vec<u8>, Error)> {
        let (mut origin, envelope) = (offset_origin(message), self.decoder.envelope);
        let is_keyless =
            envelope == Envelope::Debezium && message.key.is_none() && self.table.key.is_empty();
        let applied = change.and_then(|change| match change {
            Change::Nothing => Ok(()),
            Change::Truncate => {
                host.clear(0, None);
                Ok(())
            }
            Change::Put { mut row, .. } if envelope == Envelope::Append => {
                let new = self.row(origin.clone(), &mut row)?;
                host.replace(0, None, Some(new))
            }
            Change::Put { row, before, is_update, .. } if is_keyless => {
                self.put_keyless(row, is_update.then_some(before), &mut origin, host)
            }
            Change::Delete { before: Some(before), .. } if is_keyless => {
                self.delete_keyless(&before.json, host)
            }
            Change::Put { row, before, upstream_change, .. } => {
                self.put(message, row, before, upstream_change, &mut origin, host)
            }
            Change::Delete { before, upstream_change } => {
                self.delete(message, before, upstream_change, host)
            }
        });
        let Err(error) = applied else { return Ok(()) };
        if envelope != Envelope::Append
            && origin == offset_origin(message)
            && !is_general(&error)
            && let Ok(old) = self.addressed(message, message.key.as_deref(), host)
        {
            origin = self.supersede(&old, host);
        }
        Err((origin, error))
    }

    /// Retracts the error of an earlier record for a row, and gives the origin of such errors.
    fn supersede(&self, row: &Row, host: &mut dyn Host) -> Vec<u8> {
        let mut origin = row.origin.clone();
        if !self.table.key.is_empty() {
            let part = |at: &usize| {
                let value = row.values[*at].as_ref().filter(|value| !value.is_null())?;
                Some(text::format(value, &self.table.columns[*at].ty, &TimeZone::utc()))
            };
            let parts: Vec<_> = self.table.key.iter().map(part).collect();
            origin = origin_of(parts.iter().map(|part| part.as_deref().map(str::as_bytes)));
        }
        host.retract_rejection(0, &origin);
        origin
    }

    fn cells<'d>(&mut self, datum: &'d mut Datum) -> Result<Vec<(&'d str, Cell<'d>)>> {
        if self.decoder.envelope != Envelope::Debezium {
            return members(&datum.json);
        }
        match datum.layout.as_ref().map(|layout| &layout.encodings) {
            Some(Some(encodings)) => encodings.convert(&mut datum.json)?,
            // Protobuf has a type for decimals, so its strings are strings.
            Some(None) => {
                debezium::convert_by_columns(&mut datum.json, &mut self.mapper, Decimals::String)?
            }
            None => debezium::convert_by_columns(&mut datum.json, &mut self.mapper, self.decimals)?,
        }
        let mut cells = members(&datum.json)?;
        for (_, cell) in &mut cells {
            if matches!(cell, Cell::Json(json) if debezium::is_unavailable(json)) {
                *cell = Cell::Unchanged;
            }
        }
        Ok(cells)
    }

    fn row(&mut self, origin: Vec<u8>, datum: &mut Datum) -> Result<Row> {
        let cells = self.cells(datum)?;
        self.mapper.row(origin, &cells)
    }

    /// The primary key among a row's values, if the table has one and the row has it.
    fn key_within(&mut self, row: &mut Datum) -> Option<Row> {
        if self.table.key.is_empty() {
            return None;
        }
        let cells = self.cells(row).ok()?;
        self.mapper.key(Vec::new(), &cells).ok()
    }

    /// The primary key's column, if it is one integer.
    fn integer_key(&self) -> Option<usize> {
        let [only] = self.table.key[..] else { return None };
        self.table.columns[only].ty.is_integer().then_some(only)
    }

    /// As much of a row as a record's key says.
    fn addressed(
        &mut self,
        message: &Message,
        key: Option<&[u8]>,
        host: &mut dyn Host,
    ) -> Result<Row> {
        let bytes = key.ok_or_else(|| malformed("the record has no key"))?;
        let binary = big_endian(bytes).filter(|_| self.integer_key().is_some());
        let mut key = match binary {
            Some(number) if self.has_binary_keys => Datum { json: number.into(), layout: None },
            _ => self.decoder.datum(message, bytes, true, &mut |delay| host.wait(delay))?,
        };
        // A text with control characters, or bytes that are no text, spell no number.
        if let (Some(number), Some(spelt)) = (binary, key.json.as_str())
            && key.layout.is_none()
            && (spelt.starts_with(r"\x") || spelt.contains(char::is_control))
        {
            key.json = number.into();
        }
        let origin = origin_of([Some(key.json.to_string().as_bytes())]);
        match self.table.key[..] {
            [] => return self.mapper.key(origin, &[]),
            [only] if !key.json.is_object() => {
                key.json = [(self.table.columns[only].name.clone(), key.json)].into_iter().collect()
            }
            _ => {}
        }
        let cells = self.cells(&mut key)?;
        self.mapper.key(origin, &cells)
    }

    fn put(
        &mut self,
        message: &Message,
        mut row: Datum,
        before: Json,
        upstream_change: Option<String>,
        origin: &mut Vec<u8>,
        host: &mut dyn Host,
    ) -> Result<()> {
        // Only a table without a key upstream has a `before` that the message's key lacks.
        let moved = match message.key {
            None => self.key_within(&mut Datum { json: before, layout: row.layout.clone() }),
            Some(_) => None,
        };
        let cells = self.cells(&mut row)?;
        let key = match self.mapper.key(Vec::new(), &cells) {
            Ok(key) if !self.table.key.is_empty() => key,
            _ => self.addressed(message, message.key.as_deref(), host)?,
        };
        if let (Some(at), Some(number)) =
            (self.integer_key(), message.key.as_deref().and_then(big_endian))
        {
            self.has_binary_keys = key.values[at] == Some(Value::Int(number));
        }
        if let Some(moved) = &moved {
            self.supersede(moved, host);
        }
        *origin = self.supersede(&key, host);
        let old = moved.as_ref().unwrap_or(&key);
        let mut new = match self.mapper.row(key.origin.clone(), &cells) {
            Ok(new) => new,
            Err(error) => return host.replace(0, Some(old), None).and(Err(error)),
        };
        for at in &self.table.key {
            new.values[*at].clone_from(&key.values[*at]);
        }
        if new.values.contains(&None)
            && let Some(former) = self.under_former_key(message, upstream_change, host)
        {
            for (value, former) in new.values.iter_mut().zip(former.values) {
                *value = value.take().or(former);
            }
        }
        host.replace(0, Some(old), Some(new))
    }

    /// The row whose key a create has changed. Its delete may be in another partition, and come later.
    fn under_former_key(
        &mut self,
        message: &Message,
        upstream_change: Option<String>,
        host: &mut dyn Host,
    ) -> Option<Row> {
        if let Some(row) = upstream_change.and_then(|change| self.deleted.take(&change)) {
            return Some(row);
        }
        let (_, key) = message.headers.iter().rfind(|(name, _)| name == debezium::OLD_KEY)?;
        let former = self.addressed(message, key.as_deref(), host).ok()?;
        host.find(0, &former)
    }

    fn delete(
        &mut self,
        message: &Message,
        before: Option<Datum>,
        upstream_change: Option<String>,
        host: &mut dyn Host,
    ) -> Result<()> {
        let old = match self.addressed(message, message.key.as_deref(), host) {
            Err(error) if !is_general(&error) => {
                before.and_then(|mut before| self.key_within(&mut before)).ok_or(error)?
            }
            old => old?,
        };
        self.supersede(&old, host);
        if let Some(change) = upstream_change
            && let Some(row) = host.find(0, &old)
        {
            self.deleted.add(change, row);
        }
        host.replace(0, Some(&old), None)
    }

    fn put_keyless(
        &mut self,
        mut row: Datum,
        before: Option<Json>,
        origin: &mut Vec<u8>,
        host: &mut dyn Host,
    ) -> Result<()> {
        if let Some(before) = before {
            self.delete_keyless(&before, host)?;
            for (name, value) in row.json.as_object_mut().into_iter().flatten() {
                if let Some(old) = before.get(name).filter(|_| debezium::is_unavailable(value)) {
                    value.clone_from(old);
                }
            }
        }
        *origin = image_origin(&row.json);
        let new = self.row(origin.clone(), &mut row)?;
        host.replace(0, None, Some(new))
    }

    /// Takes out one copy of a row, or the error that it gave.
    fn delete_keyless(&mut self, before: &Json, host: &mut dyn Host) -> Result<()> {
        let old = self.mapper.key(image_origin(before), &[])?;
        if before.is_object() && host.retract_rejection(0, &old.origin) {
            return Ok(());
        }
        if !before.is_object() || self.has_all_rows && host.find(0, &old).is_none() {
            return Err(malformed(
                "the record has no key, and its \"before\" is no row of the source",
            )
            .with_hint("Give the table a primary key, or REPLICA IDENTITY FULL."));
        }
        host.replace(0, Some(&old), None)
    }
}
