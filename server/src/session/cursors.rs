//! Cursors: a statement's rows, read on by later statements. They only move forward.

use std::sync::Arc;

use freshet_types::{Batch, Error, Result, SqlState, Value, datetime};
use parking_lot::Mutex;

use super::{Epoch, Outcome, RowStream, Session, Shape, Tag, cannot_be_run, duplicate_cursor};
use crate::Prepared;

pub(crate) struct Cursor {
    rows: Arc<Mutex<Unread>>,
    pub holds: bool,
    pub statement: String,
    pub declared_at: i64,
    pub opened: Epoch,
    is_committed: bool,
}

struct Unread {
    stream: RowStream,
    rest: Option<Batch>,
    /// The stream has then ended before its last row.
    has_failed: bool,
}

impl Session {
    pub(super) fn declare(
        &mut self,
        name: &str,
        holds: bool,
        query: &Prepared,
        parameters: Vec<Value>,
    ) -> Result<()> {
        if !holds {
            self.require_block("DECLARE CURSOR")?;
        }
        if self.cursors.contains_key(name) {
            return Err(duplicate_cursor(name));
        }
        self.context().check_cursor(query, holds)?;
        let Outcome::Rows(stream) = self.context().execute(query, parameters)? else {
            return Err(Error::unsupported("a cursor for a statement that gives no rows"));
        };
        let rows = Arc::new(Mutex::new(Unread { stream, rest: None, has_failed: false }));
        self.cursors.insert(
            name.to_owned(),
            Cursor {
                rows,
                holds,
                statement: query.parsed().shown_whole().into(),
                declared_at: datetime::now(),
                opened: self.epoch,
                is_committed: false,
            },
        );
        Ok(())
    }

    /// Of a subscription, gives what is ready as soon as there is any.
    pub(super) fn fetch(&mut self, name: &str, count: u64, gives_rows: bool) -> Result<Outcome> {
        if count == 0 {
            return Err(Error::unsupported("fetching the current row of a cursor again"));
        }
        let unread = self.cursors.get(name).ok_or_else(|| no_cursor(name))?.rows.clone();
        let (shape, is_endless) = {
            let Unread { stream, has_failed, .. } = &*unread.lock();
            if *has_failed {
                return Err(cannot_be_run(name));
            }
            (stream.shape.clone(), stream.is_endless)
        };
        let mut left = count;
        let batches = std::iter::from_fn(move || {
            let Unread { stream, rest, has_failed } =
                &mut *Some(unread.lock()).filter(|_| left > 0)?;
            let batch = match rest.take().map(Ok).or_else(|| stream.next())? {
                Ok(batch) if is_endless && batch.rows == 0 && left < count => return None,
                Ok(batch) => batch,
                failure => {
                    *has_failed = true;
                    return Some(failure);
                }
            };
            let taken = usize::try_from(left).map_or(batch.rows, |left| left.min(batch.rows));
            *rest = (taken < batch.rows).then(|| batch.slice(taken, batch.rows - taken));
            left -= taken as u64;
            Some(Ok(batch.slice(0, taken)))
        });
        let rows = RowStream::new("FETCH", shape, batches, self.interrupt());
        Ok(match gives_rows {
            true => Outcome::Rows(if is_endless { rows.endless() } else { rows }),
            false => Outcome::Done(Tag::counted(
                "MOVE",
                rows.map(|batch| Ok(batch?.rows)).sum::<Result<usize>>()?,
            )),
        })
    }

    pub(crate) fn cursor_shape(&self, name: &str) -> Option<Shape> {
        Some(self.cursors.get(name)?.rows.lock().stream.shape.clone())
    }

    pub(crate) fn close_cursor(&mut self, name: &str) -> Result<()> {
        self.cursors.remove(name).map(drop).ok_or_else(|| no_cursor(name))
    }

    pub(super) fn close_cursors(&mut self, has_committed: bool) {
        self.cursors.retain(|_, cursor| {
            cursor.is_committed |= has_committed;
            cursor.holds && cursor.is_committed
        });
    }
}

fn no_cursor(name: &str) -> Error {
    Error::new(SqlState::INVALID_CURSOR_NAME, format!("cursor \"{name}\" does not exist"))
}
