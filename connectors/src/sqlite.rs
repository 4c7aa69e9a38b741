//! `connector = 'sqlite'`.
//!
//! SQLite tells no other process what changed, only that something did. So each time the table is
//! read whole, in one transaction, and what is the same as before cancels. Only in WAL mode
//! does a reader leave writers alone, so a database in any other mode is refused.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use freshet_types::{Error, Result, SqlState, Type};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use crate::postgres::identifier;
use crate::record::spelling::{self, Spelling};
use crate::record::{Cell, Mapper};
use crate::schema::set_apart;
use crate::source::origin_of;
use crate::{Description, Field, Host, Options, Source, Table, outage, restart, unfit};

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
        static OPENING: Mutex<()> = Mutex::new(());
        let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.is_in_wal_mode().map_err(|cause| self.unreadable(cause))? {
            let message = format!(
                "{} is not in WAL mode, so reading it would make its owner's writes fail or wait",
                self.path
            );
            return Err(unfit(message).with_hint("Run PRAGMA journal_mode = WAL on it once."));
        }
        let failed = |cause| self.unreadable(cause);
        let connection = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .map_err(failed)?;
        // The first read makes the log, which then stays for as long as the connection does.
        connection.query_row("PRAGMA schema_version", [], |_| Ok(())).map_err(failed)?;
        Ok(connection)
    }

    /// Asking SQLite would take the very lock that is to be avoided, so this reads the file's header.
    /// Closing a file drops all of a process's locks on it, so the header is read only if there is no
    /// log, and thus no connection of another source.
    fn is_in_wal_mode(&self) -> std::io::Result<bool> {
        const READ_VERSION: usize = 19;
        let path = std::fs::canonicalize(&self.path)?;
        let mut log = path.clone().into_os_string();
        log.push("-wal");
        if std::fs::exists(log)? {
            return Ok(true);
        }
        let mut header = Vec::new();
        std::fs::File::open(path)?.take(100).read_to_end(&mut header)?;
        if !header.is_empty() && !header.starts_with(b"SQLite format 3\0") {
            return Err(std::io::Error::other("it is not a SQLite database"));
        }
        Ok(header.get(READ_VERSION) == Some(&2))
    }

    fn inode(&self) -> Result<u64> {
        Ok(std::fs::metadata(&self.path).map_err(|cause| self.unreadable(cause))?.ino())
    }

    /// The fields, and those of the primary key.
    fn fields(&self, connection: &Connection, table: &Table) -> Result<(Vec<Field>, Vec<String>)> {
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
        let mut fields: Vec<_> = columns.iter().map(field).collect();
        set_apart(&mut fields.iter_mut().collect::<Vec<_>>());
        if table.is_inferred || table.columns.is_empty() {
            self.fit_to_values(connection, &mut fields).map_err(|cause| self.unreadable(cause))?;
        }
        columns.sort_by_key(|(.., place)| *place);
        Ok((
            fields,
            columns.into_iter().filter(|(.., place)| *place > 0).map(|(name, ..)| name).collect(),
        ))
    }

    /// Corrects the types that the values belie: a `DATETIME` may hold Unix times, and an `INTEGER` 1.5.
    fn fit_to_values(&self, connection: &Connection, fields: &mut [Field]) -> rusqlite::Result<()> {
        let kinds =
            |field: &Field| format!("group_concat(DISTINCT typeof(t.{}))", identifier(&field.name));
        let kinds: Vec<_> = fields.iter().map(kinds).collect();
        let query = format!("SELECT {} FROM {} t", kinds.join(", "), identifier(&self.table));
        connection.query_row(&query, [], |row| {
            for (at, field) in fields.iter_mut().enumerate() {
                let kinds = row.get::<_, Option<String>>(at)?.unwrap_or_default();
                let [integer, real, text] =
                    ["integer", "real", "text"].map(|it| kinds.contains(it));
                field.ty = Some(match field.ty {
                    Some(Type::Int8) if real => Type::Numeric(None),
                    Some(Type::Int8) if text && !integer => Type::Text,
                    Some(Type::Date | Type::Timestamp(_)) if real && !text => Type::Numeric(None),
                    Some(Type::Date | Type::Timestamp(_)) if integer && !text => Type::Int8,
                    _ => continue,
                });
            }
            Ok(())
        })
    }

    /// Reads the table in one transaction, which ends before the host commits.
    fn load(&self, connection: &Connection, host: &mut dyn Host) -> Result<()> {
        let failed = |cause| self.unreadable(cause);
        let transaction = connection.unchecked_transaction().map_err(failed)?;
        let (fields, key) = self.fields(&transaction, &host.tables()[0])?;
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
        Ok(())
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
    fn describe(&self, declared: &Table) -> Result<Description> {
        let (fields, key) = self.fields(&self.open()?, declared)?;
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
                host.commit()?;
            }
            host.report(0);
            host.wait(self.interval)?;
            if self.inode()? != inode {
                return Err(restart());
            }
        }
    }
}
