//! How each source, sink and trailing view is doing. None of this outlasts the process.

use foldhash::HashMap;
use freshet_sql::Catalog;
use freshet_sql::catalog::{Oid, Relation};
use freshet_types::{Error, datetime};
use parking_lot::Mutex;

#[derive(Clone)]
pub struct Status {
    pub state: &'static str,
    /// Since when there has been something left to do.
    pub behind_since: Option<i64>,
    pub backlog: Option<u64>,
    /// Its backlog has been empty at least once.
    pub has_caught_up: bool,
    /// The last one, with its time, even if it has passed.
    pub error: Option<(String, i64)>,
    /// The bytes of log that upstream kept for a source, when it last looked.
    pub retained_bytes: Option<u64>,
}

impl Default for Status {
    fn default() -> Self {
        Self {
            state: "starting",
            behind_since: Some(datetime::now()),
            backlog: None,
            has_caught_up: false,
            error: None,
            retained_bytes: None,
        }
    }
}

#[derive(Default)]
pub struct Statuses(Mutex<HashMap<Oid, Status>>);

impl Statuses {
    pub fn get(&self, relation: Oid) -> Status {
        self.0.lock().get(&relation).cloned().unwrap_or_default()
    }

    /// How the sources below a view are doing. One that has yet to catch up counts as `starting`.
    pub fn of_sources(&self, view: Oid, catalog: &Catalog) -> Vec<Status> {
        let mut statuses = Vec::new();
        for oid in catalog.foundations([view]) {
            let Some(source) = catalog.get_relation(oid).filter(|it| it.is_source()) else {
                continue;
            };
            let mut status = self.get(oid);
            if source.is_paused() {
                status.state = "paused";
                status.error =
                    Some(("it waits for ALTER SOURCE ... RESUME".to_owned(), datetime::now()));
            } else if status.state == "running" && !status.has_caught_up {
                status.state = "starting";
            }
            if let Some((cause, _)) = &mut status.error {
                *cause = format!("source \"{}\": {cause}", source.name);
            }
            statuses.push(status);
        }
        statuses
    }

    /// It is `running` from when it has first caught up, or has made progress after a failure.
    pub fn report(&self, relation: Oid, backlog: u64) {
        let mut statuses = self.0.lock();
        let status = statuses.entry(relation).or_default();
        status.backlog = Some(backlog);
        if backlog == 0 {
            (status.state, status.behind_since, status.has_caught_up) = ("running", None, true);
        } else {
            status.behind_since.get_or_insert_with(datetime::now);
        }
    }

    pub fn report_retained(&self, source: Oid, bytes: u64) {
        self.0.lock().entry(source).or_default().retained_bytes = Some(bytes);
    }

    /// A view has a backlog, whose oldest change came at this time.
    pub fn trail(&self, view: Oid, since: i64) {
        let mut statuses = self.0.lock();
        let status = statuses.entry(view).or_default();
        let is_failing = matches!(status.state, "paused" | "retrying");
        status.behind_since = status.behind_since.filter(|_| is_failing).or(Some(since));
    }

    pub fn recover(&self, relation: Oid) {
        self.0
            .lock()
            .get_mut(&relation)
            .filter(|status| status.error.is_some())
            .into_iter()
            .for_each(|status| status.state = "running");
    }

    /// Both kinds of trouble are tried again, but a pause will not end unless somebody acts.
    pub fn fail(&self, relation: &Relation, error: &Error) {
        let text = [Some(error.message()), error.detail(), error.hint()].into_iter().flatten();
        let text = text.map(|part| part.trim_end_matches('.')).collect::<Vec<_>>().join(". ");
        let mut statuses = self.0.lock();
        let status = statuses.entry(relation.oid).or_default();
        if status.state == "running" || status.error.as_ref().is_none_or(|(last, _)| *last != text)
        {
            tracing::warn!(name = relation.name, error = text, "a {} failed", relation.noun());
        }
        status.state = if is_lasting(error) { "paused" } else { "retrying" };
        status.behind_since.get_or_insert_with(datetime::now);
        status.retained_bytes = None;
        (status.backlog, status.error) = (None, Some((text, datetime::now())));
    }

    /// What is paused falls behind from now on, and is `starting` when it is resumed.
    pub fn note_pauses(&self, catalog: &Catalog) {
        let mut statuses = self.0.lock();
        for relation in catalog.relations().filter(|relation| relation.is_paused()) {
            let status = statuses.entry(relation.oid).or_default();
            (status.state, status.backlog, status.retained_bytes) = ("starting", None, None);
            status.behind_since.get_or_insert_with(datetime::now);
        }
    }

    pub fn retain(&self, catalog: &Catalog) {
        self.0.lock().retain(|relation, _| catalog.object(*relation).is_some());
    }
}

pub fn is_lasting(error: &Error) -> bool {
    matches!(&error.code().as_str()[..2], "0A" | "22" | "23" | "2B" | "42" | "54" | "55")
}
