//! One of the two servers, and its answers in a form that can be compared.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener};

use freshet_server::{Config, Database, Server};
use postgres::{Client, NoTls, SimpleQueryMessage};
use tempfile::TempDir;

use super::Result;

pub struct Peer {
    client: Client,
    _own: Option<(Server, TempDir)>,
}

pub enum Answer {
    /// The rows are sorted.
    Rows {
        columns: Vec<String>,
        rows: Vec<Vec<Option<String>>>,
    },
    Count(u64),
    Error {
        code: String,
        message: String,
    },
}

impl Peer {
    pub fn connect(dsn: &str) -> Result<Peer> {
        Ok(Peer { client: Client::connect(dsn, NoTls)?, _own: None })
    }

    pub fn start() -> Result<Peer> {
        let folder = tempfile::tempdir()?;
        let database = Database::open(Config { data: folder.path().into(), workers: 2 })?;
        let server = Server::start(database, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)?;
        Ok(Peer { client: Client::connect(&server.url(), NoTls)?, _own: Some((server, folder)) })
    }

    pub fn require(&mut self, sql: &str) -> Result<()> {
        Ok(self.client.batch_execute(sql)?)
    }

    pub fn enter_new_schema(&mut self) -> Result<()> {
        self.require(&format!("CREATE SCHEMA {0}; SET search_path = {0}", schema()))
    }

    pub fn drop_schema(&mut self) -> Result<()> {
        self.require(&format!("ROLLBACK; DROP SCHEMA {} CASCADE", schema()))
    }

    pub fn ask(&mut self, sql: &str) -> Answer {
        self.answer(sql).unwrap_or_else(|error| Answer::Error {
            code: error.code().map_or("none", |code| code.code()).into(),
            message: error
                .as_db_error()
                .map_or_else(|| error.to_string(), |error| error.message().into()),
        })
    }

    fn answer(&mut self, sql: &str) -> std::result::Result<Answer, postgres::Error> {
        let (mut rows, mut count, mut has_rows) = (Vec::new(), 0, false);
        for message in self.client.simple_query(sql)? {
            match message {
                SimpleQueryMessage::Row(row) => {
                    rows.push((0..row.len()).map(|at| row.get(at).map(String::from)).collect())
                }
                SimpleQueryMessage::CommandComplete(rows) => count = rows,
                _ => has_rows = true,
            }
        }
        if !has_rows {
            return Ok(Answer::Count(count));
        }
        rows.sort();
        // The driver would look an enum's oid up in the catalog, so types are asked for by name.
        let width = rows.first().map_or(0, Vec::len);
        let types: Vec<String> = (0..width).map(|at| format!("pg_typeof(c{at})::text")).collect();
        let described = self.client.simple_query(&format!(
            "SELECT {} FROM (SELECT) one LEFT JOIN ({sql}) q ON false",
            types.join(", ")
        ))?;
        let columns = described.iter().flat_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                (0..row.len()).filter_map(|at| row.get(at).map(String::from)).collect()
            }
            _ => Vec::new(),
        });
        Ok(Answer::Rows { columns: columns.collect(), rows })
    }
}

fn schema() -> String {
    format!("differential_{}", std::process::id())
}

impl Answer {
    pub fn code(&self) -> Option<&str> {
        if let Answer::Error { code, .. } = self { Some(code) } else { None }
    }
}

/// Errors are the same if their codes are.
impl PartialEq for Answer {
    fn eq(&self, other: &Self) -> bool {
        match (self.code(), other.code()) {
            (None, None) => self.to_string() == other.to_string(),
            (ours, theirs) => ours == theirs,
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Answer::Rows { columns, rows } => write!(f, "{columns:?} {rows:?}"),
            Answer::Count(rows) => write!(f, "{rows} rows"),
            Answer::Error { code, message } => write!(f, "{code} {message}"),
        }
    }
}
