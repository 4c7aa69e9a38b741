//! The table `freshet_copy` of a PostgreSQL database, with a row for each object.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_storage::remote::Place;
use freshet_types::Result;

use crate::Options;
use crate::postgres::{Address, Client, garbled, literal};

/// Creating needs a privilege even where the table exists, so it is looked for first.
const EXISTS: &str =
    "SET synchronous_commit = on; SELECT WHERE to_regclass('freshet_copy') IS NOT NULL";
const CREATE: &str =
    "CREATE TABLE IF NOT EXISTS freshet_copy (name text PRIMARY KEY, bytes bytea NOT NULL)";

pub struct Table {
    address: Address,
    client: Option<Client>,
}

impl Table {
    pub fn new(url: &str) -> Result<Self> {
        let options = Options([("dsn".to_owned(), url.to_owned())].into());
        Ok(Self { address: Address::new(&options)?, client: None })
    }

    fn connect(&self) -> Result<Client> {
        let mut client = Client::connect(&self.address, false)?;
        if client.query(EXISTS)?.is_empty() {
            client.query(CREATE)?;
        }
        Ok(client)
    }

    /// The first column.
    fn query(&mut self, sql: &str) -> Result<Vec<String>> {
        let mut client = self.client.take().map_or_else(|| self.connect(), Ok)?;
        let rows = client.query(sql)?;
        self.client = Some(client);
        Ok(rows.into_iter().flatten().collect())
    }
}

fn bytea(bytes: &[u8]) -> String {
    format!("decode('{}', 'base64')", BASE64_STANDARD.encode(bytes))
}

fn insert(name: &str, bytes: &[u8]) -> String {
    format!(
        "INSERT INTO freshet_copy VALUES ({}, {}) ON CONFLICT (name)",
        literal(name),
        bytea(bytes)
    )
}

impl Place for Table {
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        let sql = format!(
            "SELECT encode(bytes, 'base64') FROM freshet_copy WHERE name = {}",
            literal(name)
        );
        let decode =
            |lines: String| BASE64_STANDARD.decode(lines.replace('\n', "")).map_err(|_| garbled());
        self.query(&sql)?.pop().map(decode).transpose()
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.query(&format!("{} DO UPDATE SET bytes = excluded.bytes", insert(name, bytes)))
            .map(drop)
    }

    fn swap(&mut self, name: &str, old: Option<&[u8]>, new: &[u8]) -> Result<bool> {
        let change = match old.map(bytea) {
            Some(old) => format!(
                "UPDATE freshet_copy SET bytes = {} WHERE name = {} AND bytes = {old}",
                bytea(new),
                literal(name)
            ),
            None => format!("{} DO NOTHING", insert(name, new)),
        };
        Ok(!self.query(&format!("{change} RETURNING name"))?.is_empty())
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.query(&format!("DELETE FROM freshet_copy WHERE name = {}", literal(name))).map(drop)
    }

    fn list(&mut self) -> Result<Vec<String>> {
        self.query("SELECT name FROM freshet_copy")
    }

    fn warnings(&mut self) -> Vec<String> {
        match self.query("SHOW fsync") {
            Ok(setting) if setting == ["off"] => vec!["PostgreSQL has fsync off".to_owned()],
            _ => Vec::new(),
        }
    }
}
