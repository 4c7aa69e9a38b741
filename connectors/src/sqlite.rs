//! `connector = 'sqlite'`.
//!
//! SQLite tells no other process what changed, only that something did. So each time the table is
//! read whole, in one transaction, and what is the same as before cancels.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use freshet_types::{Error, Result, SqlState, Type};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use crate::postgres::identifier;
use crate::record::spelling::{self, Spelling};
use crate::record::{Cell, Mapper};
use crate::source::origin_of;
use crate::{Description, Field, Host, Options, Source, Table, outage, restart};

pub struct Sqlite {
    path: String,
    table: String,
    interval: Duration,
    spelling: Spelling,
}

impl Sqlite {
    pub fn new(options: &Options) -> Result<Self> {
        options.allow(&[&["path", "refresh_interval", "table"], spelling::OPTIONS])?;
        Ok(Self {
            path: options.require("path")?.to_owned(),
            table: options.require("table")?.to_owned(),
            interval: options.duration("refresh_interval", Duration::from_millis(100))?,
            spelling: Spelling::new(options)?,
        })
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> Error {
        outage(&format!("cannot read {}", self.path), cause)
    }

    fn open(&self) -> Result<Connection> {
        Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .map_err(|cause| self.unreadable(cause))
    }

    fn inode(&self) -> Result<u64> {
        Ok(std::fs::metadata(&self.path).map_err(|cause| self.unreadable(cause))?.ino())
    }

    /// The fields, and those of the primary key.
    fn fields(&self, connection: &Connection) -> Result<(Vec<Field>, Vec<String>)> {
        let read = || {
            let mut statement = connection
                .prepare("SELECT name, type, pk FROM pragma_table_xinfo(?1) WHERE hidden <> 1")?;
            let columns = statement
                .query_map([&self.table], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
            columns.collect::<rusqlite::Result<Vec<(String, String, i64)>>>()
        };
        let mut columns = read().map_err(|cause| self.unreadable(cause))?;
        if columns.is_empty() {
            let message = format!("{} has no table \"{}\"", self.path, self.table);
            return Err(Error::new(SqlState::UNDEFINED_TABLE, message));
        }
        let field = |(name, declared, _): &(String, String, i64)| {
            // Any column can hold any value, so the declared type promises nothing.
            Field::guessed(name, type_of(&declared.to_uppercase()))
        };
        let fields = columns.iter().map(field).collect();
        columns.sort_by_key(|(.., place)| *place);
        Ok((
            fields,
            columns.into_iter().filter(|(.., place)| *place > 0).map(|(name, ..)| name).collect(),
        ))
    }

    fn load(&self, connection: &Connection, host: &mut dyn Host) -> Result<()> {
        let failed = |cause| self.unreadable(cause);
        let transaction = connection.unchecked_transaction().map_err(failed)?;
        let (fields, key) = self.fields(&transaction)?;
        host.reconcile(0, &fields)?;
        let mut mapper = Mapper::new(&host.tables()[0], self.spelling.clone());
        // Without a table's name, SQLite takes an unknown column for a string.
        let columns: Vec<_> =
            fields.iter().map(|field| format!("t.{}", identifier(&field.name))).collect();
        let query = format!("SELECT {} FROM {} t", columns.join(", "), identifier(&self.table));
        let mut statement = transaction.prepare(&query).map_err(failed)?;
        let (mut rows, mut number) = (statement.query([]).map_err(failed)?, 0);
        host.clear(0, None);
        while let Some(row) = rows.next().map_err(failed)? {
            let values = (0..)
                .zip(&fields)
                .map(|(at, field)| (field.name.as_str(), cell(row.get_ref_unwrap(at))));
            let record: Vec<_> = values.collect();
            let identity = record
                .iter()
                .filter(|(name, _)| key.is_empty() || key.iter().any(|part| part == name));
            let identity = identity.map(|(_, cell)| bytes(cell));
            number += 1;
            let place = || match key.is_empty() {
                true => format!("row {number}"),
                false => {
                    let values: Vec<_> = identity
                        .clone()
                        .map(|it| String::from_utf8_lossy(it.unwrap_or(b"NULL")))
                        .collect();
                    format!("({}) = ({})", key.join(", "), values.join(", "))
                }
            };
            host.put(0, None, &[], mapper.row(origin_of(identity.clone()), &record), place);
        }
        host.commit()
    }
}

/// SQLite's rules of affinity, and the names that people give to dates and truth values.
fn type_of(declared: &str) -> Option<Type> {
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    Some(match declared {
        "" | "ANY" => return None,
        "DATE" => Type::Date,
        "DATETIME" | "TIMESTAMP" => Type::Timestamp(None),
        "BOOL" | "BOOLEAN" => Type::Bool,
        _ if has(&["INT"]) => Type::Int8,
        _ if has(&["BLOB"]) => Type::Bytea,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Type::Float8,
        _ if has(&["NUM", "DEC"]) => Type::Numeric(None),
        _ => Type::Text,
    })
}

fn cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Exact(number.to_string().into()),
        ValueRef::Real(number) => Cell::Exact(format!("{number:?}").into()),
        ValueRef::Text(b"") => Cell::Exact("".into()),
        ValueRef::Text(text) => str::from_utf8(text).map_or(Cell::Bytes(text), Cell::Written),
        ValueRef::Blob(bytes) => Cell::Bytes(bytes),
    }
}

fn bytes<'a>(cell: &'a Cell) -> Option<&'a [u8]> {
    match cell {
        Cell::Exact(text) => Some(text.as_bytes()),
        Cell::Written(text) => Some(text.as_bytes()),
        Cell::Bytes(bytes) => Some(bytes),
        _ => None,
    }
}

impl Source for Sqlite {
    fn describe(&self, _: &Table) -> Result<Description> {
        let (fields, key) = self.fields(&self.open()?)?;
        Ok(Description { fields: Some(fields), key, ..Description::default() })
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let (inode, connection, mut seen) = (self.inode()?, self.open()?, None);
        loop {
            // The number means something only on one lasting connection.
            let version =
                connection.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0));
            let version = Some(version.map_err(|cause| self.unreadable(cause))?);
            if std::mem::replace(&mut seen, version) != version {
                host.report(1);
                self.load(&connection, host)?;
            }
            host.report(0);
            host.wait(self.interval)?;
            if self.inode()? != inode {
                return Err(restart());
            }
        }
    }
}
