//! What statements do about views that call models: start them, and wait for them.

use std::time::Duration;

use freshet_database::database::connectors;
use freshet_database::version::Version;
use freshet_engine::{IndexId, Questions};
use freshet_sql::catalog::Oid;
use freshet_types::{Error, Result, SqlState, interrupt};

use super::define::Definer;

const POLL: Duration = Duration::from_millis(2);

impl Definer<'_, '_> {
    /// Lets a new view's input in at once if its models have answered already. One that `replaces`
    /// another waits for them, so that its readers do not see it empty.
    pub(super) fn open_gate(&mut self, gate: IndexId, root: IndexId, replaces: bool) -> Result<()> {
        // The first round closes what is waiting, and the second lets it in.
        let mut rounds = 2;
        while rounds > 0 {
            let version = self.context.transaction.latest()?;
            let (changes, _) = connectors::next_round(&version, gate);
            let questions =
                version.snapshot.rehearse(changes.clone(), root, &self.context.database.workers)?;
            if questions.is_empty() {
                self.context.transaction.advance(changes, root)?;
                rounds -= 1;
            } else if self.answer_privately(&questions, &version, root)? {
                continue;
            } else if replaces && self.will_see_answers(&questions, &version) {
                let database = self.context.database.clone();
                interrupt::detach(move |abandoned| {
                    let wait = |duration| interrupt::sleep(abandoned, duration);
                    database.store_answers(&questions, &wait)
                })?;
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Asks the models that this transaction has given new indexes, which only it can add to. Tells
    /// whether there were any.
    fn answer_privately(
        &mut self,
        questions: &Questions,
        version: &Version,
        root: IndexId,
    ) -> Result<bool> {
        let (committed, mut has_asked) = (self.context.database.latest().catalog.clone(), false);
        for (&(answers, task), inputs) in questions {
            let Some(model) = version.catalog.model_with_answers(answers) else { continue };
            if committed.get_relation(model.oid).is_none_or(|old| old.indexes[0].oid == answers) {
                continue;
            }
            let (database, catalog) = (self.context.database.clone(), version.catalog.clone());
            let (model, inputs) = (model.clone(), inputs.clone());
            let run = interrupt::detach(move |abandoned| {
                let wait = |duration| interrupt::sleep(abandoned, duration);
                database.fetch_answers(&model, &catalog, task, &inputs, &wait)
            })?;
            self.context
                .transaction
                .advance([(IndexId::table(answers), run.into())].into(), root)?;
            has_asked = true;
        }
        Ok(has_asked)
    }

    fn will_see_answers(&self, questions: &Questions, version: &Version) -> bool {
        let committed = &self.context.database.latest().catalog;
        !self.context.transaction.is_pinned()
            && questions.keys().all(|(answers, _)| {
                committed.model_with_answers(*answers)
                    == version.catalog.model_with_answers(*answers)
            })
    }

    /// Returns once a view shows every commit that was made before.
    pub(super) fn await_models(&self, view: Oid) -> Result<()> {
        for view in connectors::trailing_views(view, &self.context.database.latest()) {
            let wanted = self.context.database.commit_number();
            while connectors::backlog(&view, &self.context.database.latest())
                .is_some_and(|(_, applied)| applied < wanted)
            {
                let status = self.context.database.connectors.statuses.get(view.oid);
                if let ("paused", Some((cause, _))) = (status.state, status.error) {
                    let message = format!("materialized view {} cannot catch up", view.name);
                    return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                        .with_detail(cause));
                }
                self.context.interrupt.sleep(POLL)?;
            }
        }
        Ok(())
    }
}
