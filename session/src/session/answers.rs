//! Keeps from the client every answer that tells of a commit which a crash could still take back.

use std::sync::Arc;

use freshet_database::version::Dependencies;
use freshet_types::Result;

use super::Session;

impl Session {
    /// From now on, the session's methods return at once, and the caller must hold their results back
    /// until [`Dependencies::await_answers`] has succeeded. A transaction whose statements come
    /// together then never waits for a sync while it holds a lock.
    pub fn hold_answers(&mut self) -> Arc<Dependencies> {
        self.are_answers_held = true;
        self.state.activity.dependencies.clone()
    }

    /// Waits before a result is returned. If what it tells of is lost, the transaction fails instead.
    pub(super) fn await_answer(&mut self) -> Result<()> {
        let activity = &self.state.activity;
        let (dependencies, check) = (&activity.dependencies, || activity.canceller.check_session());
        let outcome = dependencies
            .await_unread_rows(&check)
            .and_then(|()| dependencies.await_answers(&check));
        if outcome.is_err() {
            self.fail();
            self.state.activity.dependencies.forget_answers();
        }
        outcome
    }
}
