//! `POST /sql`: runs a text as a simple query does, in a session of its own, and answers with a
//! line of JSON for each thing that happens.

use std::io;
use std::time::Instant;

use arrow::array::ArrayRef;
use bytes::Bytes;
use freshet_engine::catch_panic;
use freshet_types::{Batch, Error, Field, Notation, Result, SqlState, text};
use http_body_util::channel::Sender;
use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;

use super::message::{Refusal, Request, Response, streamed};
use crate::copy::utf8;
use crate::{Outcome, RowStream, Session, Tag, TransactionStatus};

/// Of one statement.
const MAX_ROWS: u64 = 10_000;
/// Of a subscription, which counts those that it leaves out.
const MAX_ROWS_PER_SECOND: u64 = 200;
const MAX_VALUE_BYTES: usize = 16 << 10;
const CHUNK_BYTES: usize = 32 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    sql: String,
    limit: Option<u64>,
}

pub fn answer(
    request: &Request,
    mut session: Session,
    place: OwnedSemaphorePermit,
) -> Result<Response, Refusal> {
    // No form can send this type, and another site's script would have to ask first.
    if !request.header("Content-Type")?.is_some_and(|it| it.starts_with("application/json")) {
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send application/json"));
    }
    let query: Query = serde_json::from_slice(&request.body)
        .map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, r#"send {"sql": "..."}"#))?;
    session.configure("application_name", "console")?;
    session.canceller().watch(&request.socket);
    let (mut response, body) = streamed("application/x-ndjson");
    // With the pid, a client can cancel the text and still learn what became of it.
    response.headers_mut().insert("freshet-pid", session.id().into());
    let socket = request.socket.clone();
    tokio::task::spawn_blocking(move || {
        let mut reply = Reply { body, pending: String::new() };
        if let Err(error) = catch_panic(|| reply.run(&mut session, &query)) {
            session.fail();
            reply.add(json!({ "error": report(&error) }));
        }
        // Whoever has the whole answer must find the session's locks released.
        drop((session, place, socket));
        // An error here means that the client has gone.
        reply.flush().ok();
    });
    Ok(response)
}

struct Reply {
    body: Sender<Bytes>,
    pending: String,
}

impl Reply {
    fn run(&mut self, session: &mut Session, query: &Query) -> Result<()> {
        let limit = query.limit.map_or(MAX_ROWS, |limit| limit.min(MAX_ROWS));
        let mut statements = session.parse(utf8(query.sql.as_bytes())?)?.into_iter();
        while let Some(parsed) = statements.next() {
            let tag = match session.run(parsed)? {
                Outcome::Done(tag) => tag,
                Outcome::Rows(rows) => {
                    self.send_rows(rows, session.style().in_zone(&session.zone()), limit)?
                }
                Outcome::CopyIn(_) | Outcome::CopyOut(..) => {
                    return Err(Error::unsupported("COPY in the console").with_hint("Use psql."));
                }
            };
            if statements.len() == 0 {
                session.sync()?;
            }
            for notice in session.take_notices() {
                self.send(json!({ "notice": report(&notice.report) }))?;
            }
            self.send(json!({ "tag": tag.to_string() }))?;
            self.flush()?;
        }
        if session.status() != TransactionStatus::Idle {
            let message = "the transaction was still open at the end, and is rolled back";
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message)
                .with_hint("Each run has a session of its own. End it with COMMIT."));
        }
        Ok(())
    }

    fn send_rows(&mut self, mut rows: RowStream, notation: Notation, limit: u64) -> Result<Tag> {
        let (fields, is_endless) = (rows.fields().to_vec(), rows.is_endless);
        let column = |field: &Field| json!({ "name": field.name, "type": field.ty.to_string() });
        let columns: Json = fields.iter().map(column).collect();
        self.send(json!({ "columns": columns, "endless": is_endless }))?;
        let limit = if is_endless { MAX_ROWS_PER_SECOND } else { limit };
        let (mut sent, mut second) = (0, Instant::now());
        while let Some(batch) = rows.next().transpose()? {
            if is_endless && second.elapsed().as_secs() > 0 {
                (sent, second) = (0, Instant::now());
            }
            let taken = batch.rows.min((limit - sent) as usize);
            for row in 0..taken {
                self.send(json!({ "row": texts(&batch, row, &fields, notation) }))?;
            }
            sent += taken as u64;
            match (is_endless, batch.rows - taken) {
                (true, 0) => self.flush()?,
                (true, left) => {
                    self.send(json!({ "skipped": left })).and_then(|()| self.flush())?
                }
                (false, 0) => {}
                (false, left) => {
                    self.send(json!({ "truncated": true }))?;
                    // The rows that are not shown may still fail, or have effects.
                    sent += rows.try_fold(left, |left, it| it.map(|it| left + it.rows))? as u64;
                    break;
                }
            }
        }
        Ok(rows.tag(sent))
    }

    fn add(&mut self, line: Json) {
        self.pending += &format!("{line}\n");
    }

    fn send(&mut self, line: Json) -> io::Result<()> {
        self.add(line);
        if self.pending.len() >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Waits while the client is behind, and fails once its connection has ended.
    fn flush(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let sent = self.body.send_data(std::mem::take(&mut self.pending).into());
        Handle::current().block_on(sent).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// A row as psql would show it, with long values cut short.
pub fn texts(
    batch: &Batch,
    row: usize,
    fields: &[Field],
    notation: Notation,
) -> Vec<Option<String>> {
    let spell = |(column, field): (&ArrayRef, &Field)| {
        let mut bytes = Vec::new();
        column.logical_nulls().is_none_or(|nulls| nulls.is_valid(row)).then(|| {
            text::write(column, row, &field.ty, notation, &mut bytes);
            let whole = String::from_utf8_lossy(&bytes);
            let shown = &whole[..whole.floor_char_boundary(MAX_VALUE_BYTES)];
            format!("{shown}{}", if shown.len() < whole.len() { "…" } else { "" })
        })
    };
    batch.columns.iter().zip(fields).map(spell).collect()
}

fn report(error: &Error) -> Json {
    json!({
        "code": error.code().as_str(), "message": error.message(), "detail": error.detail(),
        "hint": error.hint(), "position": error.position(),
    })
}
