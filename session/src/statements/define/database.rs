//! `DROP DATABASE`, which PostgreSQL refuses while any session is connected to the database.
//!
//! A client that asks for `postgres` reaches the one database too, but counts as being outside it.

use std::time::{Duration, Instant};

use freshet_database::built_in::DATABASE_NAME;
use freshet_types::{Error, Result, SqlState, interrupt};

use super::Definer;
use crate::state::SessionState;

/// As in PostgreSQL, sessions that are just leaving are given this long.
const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);

impl Definer<'_, '_> {
    pub(super) fn require_unused_database(&self) -> Result<()> {
        let is_inside = |session: &SessionState| !session.activity.doing().is_outside_database;
        if is_inside(self.context.session) {
            let message = "cannot drop the currently open database";
            return Err(Error::new(SqlState::OBJECT_IN_USE, message)
                .with_hint("Connect to the database \"postgres\" to drop all of its objects."));
        }
        let start = Instant::now();
        while self.context.session.peers.listed().iter().any(|session| is_inside(session)) {
            if start.elapsed() > GRACE {
                let message =
                    format!("database \"{DATABASE_NAME}\" is being accessed by other users");
                return Err(Error::new(SqlState::OBJECT_IN_USE, message));
            }
            interrupt::sleep(&self.context.interrupt.shared(), POLL)?;
        }
        Ok(())
    }
}
