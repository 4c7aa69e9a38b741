//! `pg_export_snapshot` and `SET TRANSACTION SNAPSHOT`, with which several sessions read one commit,
//! as those of a parallel dump do.

use std::sync::Arc;

use freshet_database::transaction::Isolation;
use freshet_database::version::Version;
use freshet_types::{Error, Result, SqlState};

use super::Session;
use crate::state::SessionState;

impl SessionState {
    /// Gives a name by which others may read the version, until this transaction ends.
    pub fn export(&self, version: Arc<Version>) -> String {
        let name = format!("{:08X}-{:08X}-1", self.id, version.commit);
        self.exported.lock().insert(name.clone(), version);
        name
    }
}

impl Session {
    pub(super) fn import_snapshot(&mut self, name: &str) -> Result<()> {
        let isolation = self.state.values().isolation;
        if self.transaction().has_begun() || !self.savepoints.is_empty() {
            let message = "SET TRANSACTION SNAPSHOT must be called before any query";
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message));
        }
        if isolation == Isolation::ReadCommitted {
            let message = "a snapshot-importing transaction must have isolation level SERIALIZABLE or REPEATABLE READ";
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message));
        }
        let sessions = self.state.peers.listed();
        let version =
            sessions.iter().find_map(|session| session.exported.lock().get(name).cloned());
        let version = version.ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_OBJECT, format!("snapshot \"{name}\" does not exist"))
        })?;
        self.transaction().begin_at(version, isolation);
        Ok(())
    }
}
