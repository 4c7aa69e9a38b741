//! Cursors: a statement's rows, read on by later statements. They only move forward.

use std::collections::VecDeque;
use std::sync::Arc;

use freshet_types::{Batch, Error, Result, SqlState, Value, datetime};
use parking_lot::Mutex;

use super::{Epoch, Session, cannot_be_run, duplicate_cursor};
use crate::statements::{LockedRows, Outcome, Prepared, RowStream, Shape, Tag};

pub(crate) struct Cursor {
    rows: Arc<Mutex<Unread>>,
    shape: Shape,
    is_inert: bool,
    pub holds: bool,
    pub statement: String,
    pub declared_at: i64,
    pub opened: Epoch,
    is_committed: bool,
}

struct Unread {
    stream: RowStream,
    /// Rows that have been computed and not yet fetched.
    ahead: VecDeque<Batch>,
    locked: Option<LockedRows>,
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
        if !holds && !self.is_implicit_block {
            self.require_block("DECLARE CURSOR")?;
        }
        if self.cursors.contains_key(name) {
            return Err(duplicate_cursor(name));
        }
        let plan = self.context().plan_cursor(query, holds)?;
        let Outcome::Rows(stream) = self.context().execute(query, parameters)? else {
            return Err(Error::unsupported("a cursor for a statement that gives no rows"));
        };
        let fields = stream.fields();
        let shown = fields.len() - plan.locked.as_ref().map_or(0, LockedRows::key_columns);
        let shape = Shape::new(fields[..shown].into(), stream.shape.origins.clone());
        let unread =
            Unread { stream, ahead: VecDeque::new(), locked: plan.locked, has_failed: false };
        let cursor = Cursor {
            rows: Arc::new(Mutex::new(unread)),
            shape,
            holds,
            statement: query.parsed().shown_whole().into(),
            declared_at: datetime::now(),
            is_inert: plan.is_inert,
            opened: self.epoch,
            is_committed: false,
        };
        self.cursors.insert(name.to_owned(), cursor);
        Ok(())
    }

    /// Computes the rest of each cursor `WITH HOLD`, so that its errors and its effects belong to
    /// the transaction that is about to commit.
    pub(super) fn finish_held_cursors(&self) -> Result<()> {
        for cursor in self.cursors.values() {
            if cursor.holds && !cursor.is_committed && !cursor.is_inert {
                self.interrupt();
                let Unread { stream, ahead, .. } = &mut *cursor.rows.lock();
                for batch in stream {
                    ahead.push_back(batch?);
                }
            }
        }
        Ok(())
    }

    /// Of a subscription, gives what is ready as soon as there is any.
    pub(super) fn fetch(&mut self, name: &str, count: u64, gives_rows: bool) -> Result<Outcome> {
        if count == 0 {
            return Err(Error::unsupported("fetching the current row of a cursor again"));
        }
        let cursor = self.cursors.get(name).ok_or_else(|| no_cursor(name))?;
        let (unread, shape) = (cursor.rows.clone(), cursor.shape.clone());
        let is_endless = {
            let Unread { stream, locked, has_failed, .. } = &mut *unread.lock();
            if *has_failed {
                return Err(cannot_be_run(name));
            }
            if let Some(locked) = locked {
                locked.catch_up(self.transaction());
            }
            stream.is_endless
        };
        let mut left = count;
        let batches = std::iter::from_fn(move || {
            let Unread { stream, ahead, locked, has_failed } =
                &mut *Some(unread.lock()).filter(|_| left > 0)?;
            let batch = match ahead.pop_front().map(Ok).or_else(|| stream.next())? {
                Ok(batch) if is_endless && batch.rows == 0 && left < count => return None,
                Ok(batch) => batch,
                failure => {
                    *has_failed = true;
                    return Some(failure);
                }
            };
            let taken = usize::try_from(left).map_or(batch.rows, |left| left.min(batch.rows));
            if taken < batch.rows {
                ahead.push_front(batch.slice(taken, batch.rows - taken));
            }
            let batch = batch.slice(0, taken);
            let batch = match locked {
                Some(locked) => locked.current(&batch),
                None => batch,
            };
            left -= batch.rows as u64;
            Some(Ok(batch))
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

    pub fn cursor_shape(&self, name: &str) -> Option<Shape> {
        Some(self.cursors.get(name)?.shape.clone())
    }

    pub fn close_cursor(&mut self, name: &str) -> Result<()> {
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
