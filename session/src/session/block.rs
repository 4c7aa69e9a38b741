//! A session's transaction: how it begins, fails and ends, and its savepoints.

use std::sync::atomic::Ordering::Relaxed;

use freshet_database::transaction::{RestorePoint, Transaction};
use freshet_engine::catch_panic;
use freshet_sql::Parsed;
use freshet_sql::statement::Control;
use freshet_types::{Error, Result, SqlState};

use super::{Session, aborted};
use crate::notice::{Notice, Severity};
use crate::settings::{MODES, Scopes};
use crate::state::TransactionStatus;

pub(super) struct Savepoint {
    name: String,
    /// What comes after it has this epoch or a later one.
    epoch: Epoch,
    mark: RestorePoint,
    settings: Scopes,
    /// How many advisory locks the session had ever taken.
    advisory_locks: u64,
}

/// When a cursor or a portal was opened, as the number of savepoints that the session had ever
/// made. Their depth would not do, since a savepoint may take the place of a released one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(u64);

impl Session {
    pub fn status(&self) -> TransactionStatus {
        self.status
    }

    /// Commits the implicit transaction, if there is one. A `BEGIN` block stays open.
    pub fn sync(&mut self) -> Result<()> {
        self.is_implicit_block = false;
        if self.status == TransactionStatus::Idle {
            self.guard(Self::commit)?;
        }
        self.state.peers.end_statement(&self.state, self.status, false);
        Ok(())
    }

    /// Fails the transaction for an error that arose outside the session. Harmless if repeated.
    pub fn fail(&mut self) {
        self.is_implicit_block = false;
        self.roll_back_to_savepoint();
        if self.status == TransactionStatus::InBlock {
            self.status = TransactionStatus::Failed;
        }
        self.state.peers.end_statement(&self.state, self.status, true);
    }

    pub fn check_not_failed(&self, parsed: &Parsed) -> Result<()> {
        let ends_block =
            matches!(parsed.control(), Some(Control::End { .. } | Control::RollbackTo(_)));
        if self.status == TransactionStatus::Failed && !ends_block {
            return Err(aborted());
        }
        Ok(())
    }

    pub(super) fn require_block(&self, command: &str) -> Result<()> {
        if self.status == TransactionStatus::Idle {
            let message = format!("{command} can only be used in transaction blocks");
            return Err(Error::new(SqlState::NO_ACTIVE_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    pub(super) fn refuse_block(&self, command: &str) -> Result<()> {
        if self.status != TransactionStatus::Idle || self.is_implicit_block {
            let message = format!("{command} cannot run inside a transaction block");
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    pub(super) fn begin<'a>(
        &mut self,
        modes: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<()> {
        if self.status == TransactionStatus::InBlock {
            let message = "there is already a transaction in progress";
            self.warn(SqlState::ACTIVE_SQL_TRANSACTION, message);
        }
        self.status = TransactionStatus::InBlock;
        self.transaction();
        modes.into_iter().try_for_each(|(name, value)| self.set(name, Some(value), true))
    }

    /// `COMMIT` or `ROLLBACK`. Tells which of them it came to.
    pub(super) fn end(&mut self, commits: bool, chains: bool) -> Result<&'static str> {
        if chains {
            self.require_block("AND CHAIN")?;
        }
        if self.status == TransactionStatus::Idle {
            self.warn(SqlState::NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress");
        }
        let settings = self.state.values();
        let commits = commits && self.status != TransactionStatus::Failed;
        match commits {
            true => self.commit()?,
            false => self.end_transaction(false),
        }
        self.status = TransactionStatus::Idle;
        if chains {
            self.begin(MODES.map(|(name, _)| (name, settings.get(name).unwrap_or_default())))?;
        }
        Ok(if commits { "COMMIT" } else { "ROLLBACK" })
    }

    fn commit(&mut self) -> Result<()> {
        // An error from here on fails the whole transaction, and leaves no block open.
        self.status = TransactionStatus::Idle;
        self.savepoints.clear();
        self.finish_held_cursors()?;
        let has_changes = self.transaction.as_ref().is_some_and(Transaction::has_changes);
        if let Some(transaction) = self.transaction.as_ref().filter(|_| has_changes) {
            self.has_defined |= transaction.has_definitions();
            if !transaction.deferred.checks.is_empty() {
                self.context().writer().check_deferred(true)?;
            }
            if self.has_defined {
                self.empty_temporary_tables()?;
            }
        }
        let sequences = self.state.take_drawn();
        // The commit can be stopped while it updates views, or waits for those that it built on.
        let may_wait = has_changes || !self.state.activity.dependencies.is_empty();
        let scope = may_wait.then(|| self.interrupt().enter());
        let is_committing = &self.state.activity.is_committing;
        is_committing.store(has_changes, Relaxed);
        let late = self.transaction.take().map(|it| catch_panic(|| it.commit(sequences)));
        drop(scope);
        is_committing.store(false, Relaxed);
        for (table, count) in late.transpose()?.into_iter().flatten() {
            let rows = if count == 1 { "row was" } else { "rows were" };
            let message = format!(
                "{count} {rows} behind the watermark of \"{}\", and went to freshet.late_rows",
                table.name
            );
            self.warn(SqlState::WARNING, &message);
        }
        self.end_transaction(true);
        Ok(())
    }

    pub(super) fn end_transaction(&mut self, has_committed: bool) {
        self.transaction = None;
        self.savepoints.clear();
        self.close_cursors(has_committed);
        self.state.end_transaction(has_committed);
    }

    pub(super) fn add_savepoint(&mut self, name: &str) -> Result<()> {
        self.require_block("SAVEPOINT")?;
        let (mark, settings) = (self.transaction().mark(), self.state.settings.lock().scopes());
        self.epoch.0 += 1;
        self.savepoints.push(Savepoint {
            name: name.to_owned(),
            epoch: self.epoch,
            mark,
            settings,
            advisory_locks: self.state.advisory_locks_taken(),
        });
        Ok(())
    }

    pub(super) fn release(&mut self, name: &str) -> Result<()> {
        let position = self.find_savepoint("RELEASE SAVEPOINT", name)?;
        self.state.settings.lock().release(&self.savepoints[position].settings)?;
        self.savepoints.truncate(position);
        Ok(())
    }

    pub(super) fn roll_back_to(&mut self, name: &str) -> Result<()> {
        self.savepoints.truncate(self.find_savepoint("ROLLBACK TO SAVEPOINT", name)? + 1);
        let undone = self.last_savepoint();
        self.cursors.retain(|_, cursor| cursor.opened < undone);
        self.roll_back_to_savepoint();
        self.status = TransactionStatus::InBlock;
        Ok(())
    }

    /// Without one, the whole transaction goes.
    fn roll_back_to_savepoint(&mut self) {
        match self.savepoints.last().zip(self.transaction.as_mut()) {
            Some((savepoint, transaction)) => {
                transaction.roll_back_to(&savepoint.mark);
                self.state.settings.lock().restore(savepoint.settings.clone());
                self.state.release_transient(savepoint.advisory_locks);
            }
            None => self.end_transaction(false),
        }
    }

    fn find_savepoint(&self, command: &str, name: &str) -> Result<usize> {
        self.require_block(command)?;
        self.savepoints.iter().rposition(|savepoint| savepoint.name == name).ok_or_else(|| {
            let message = format!("savepoint \"{name}\" does not exist");
            Error::new(SqlState::INVALID_SAVEPOINT_SPECIFICATION, message)
        })
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Only what was opened before this outlasts a rollback: without a savepoint, nothing.
    pub fn last_savepoint(&self) -> Epoch {
        self.savepoints.last().map(|savepoint| savepoint.epoch).unwrap_or_default()
    }

    fn warn(&mut self, code: SqlState, message: &str) {
        let report = Error::new(code, message);
        self.notices.push(Notice { severity: Severity::Warning, report });
    }
}
