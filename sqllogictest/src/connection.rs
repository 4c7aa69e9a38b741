//! One connection as the sqllogictest library sees it: SQL in, rows of the server's own text out.

use std::error::Error;
use std::fmt;

use postgres::{Client, SimpleQueryMessage};
use sqllogictest::{DB, DBOutput, DefaultColumnType};

pub struct Connection {
    pub client: Client,
    pub plain_views: bool,
}

impl DB for Connection {
    type Error = Failure;
    type ColumnType = DefaultColumnType;

    /// Of several statements, the last one gives the output.
    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Failure> {
        let sql = if self.plain_views { with_plain_views(sql) } else { sql.to_owned() };
        let (mut output, mut types, mut rows) = (DBOutput::StatementComplete(0), None, Vec::new());
        for message in self.client.simple_query(&sql)? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    types = Some(vec![DefaultColumnType::Any; columns.len()]);
                }
                SimpleQueryMessage::Row(row) => {
                    rows.push((0..row.len()).map(|column| render(row.get(column))).collect());
                }
                SimpleQueryMessage::CommandComplete(count) => {
                    output = match types.take() {
                        Some(types) => DBOutput::Rows { types, rows: std::mem::take(&mut rows) },
                        None => DBOutput::StatementComplete(count),
                    };
                }
                _ => {}
            }
        }
        Ok(output)
    }

    /// The label for `onlyif` and `skipif`.
    fn engine_name(&self) -> &str {
        if self.plain_views { "postgres" } else { "freshet" }
    }

    fn error_sql_state(failure: &Failure) -> Option<String> {
        failure.0.code().map(|state| state.code().to_owned())
    }
}

fn render(value: Option<&str>) -> String {
    match value {
        None => "NULL",
        Some("") => "(empty)",
        Some(text) => text,
    }
    .to_owned()
}

/// A plain view is always current, so there is nothing to refresh and nothing for `VERIFY` to find.
fn with_plain_views(sql: &str) -> String {
    let words: Vec<&str> = sql.split_inclusive(char::is_whitespace).collect();
    let is = |at: usize, keyword: &str| {
        let word = words[at..].iter().map(|word| word.trim()).find(|word| !word.is_empty());
        word.is_some_and(|word| word.eq_ignore_ascii_case(keyword))
    };
    if is(0, "REFRESH") || is(0, "VERIFY") {
        return String::new();
    }
    let kept = (0..words.len()).filter(|at| !(is(*at, "MATERIALIZED") && is(at + 1, "VIEW")));
    kept.map(|at| words[at]).collect()
}

/// An error that displays the server's SQLSTATE and message.
#[derive(Debug)]
pub struct Failure(postgres::Error);

impl From<postgres::Error> for Failure {
    fn from(error: postgres::Error) -> Self {
        Self(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.0.as_db_error(), self.0.source()) {
            (Some(error), _) => write!(f, "{}: {}", error.code().code(), error.message()),
            (None, Some(cause)) => write!(f, "{}: {cause}", self.0),
            (None, None) => self.0.fmt(f),
        }
    }
}

impl Error for Failure {}
