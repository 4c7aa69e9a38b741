//! `pg_stat_activity`, `freshet.progress`, and the functions that stop another session's work.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use freshet_database::built_in::DATABASE_NAME;
use freshet_database::database::LongStep;
use freshet_database::monitor::{Task, Work};
use freshet_sql::catalog::denied;
use freshet_types::{Error, Result, SqlState};

use super::objects::DATABASE;
use super::{Introspection, Row, row};
use crate::state::SessionState;

/// How often `pg_terminate_backend` looks whether the session has ended.
const POLL: Duration = Duration::from_millis(5);

impl Introspection {
    pub(super) fn may_watch(&self, session: &SessionState) -> bool {
        let catalog = self.catalog();
        catalog.is_superuser(self.role) || catalog.acts_as(self.role, session.login.1)
    }

    /// The session with this pid, if there is one. It fails unless the caller may do `action` to it.
    fn session_to_stop(&self, pid: i64, action: &str) -> Result<Option<Arc<SessionState>>> {
        let found = u32::try_from(pid).ok().and_then(|id| self.session.peers.get(id));
        let Some(session) = found else { return Ok(None) };
        let is_superuser = |role| self.catalog().is_superuser(role);
        if !self.may_watch(&session) || is_superuser(session.login.1) && !is_superuser(self.role) {
            return Err(denied(format!("permission denied to {action}")).with_detail(
                "Only a superuser may, or a member of its role if that is no superuser.",
            ));
        }
        Ok(Some(session))
    }

    /// Tells whether there is such a session.
    pub(super) fn cancel_backend(&self, pid: i64) -> Result<bool> {
        let Some(session) = self.session_to_stop(pid, "cancel query")? else { return Ok(false) };
        session.activity.canceller.cancel();
        // It may be the caller's own.
        self.interrupt.check().and(Ok(true))
    }

    /// Tells whether there was such a session, and with a timeout, whether it has ended by then.
    pub(super) fn terminate_backend(&self, pid: i64, timeout_millis: i64) -> Result<bool> {
        let timeout = u64::try_from(timeout_millis).map(Duration::from_millis).map_err(|_| {
            Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, "\"timeout\" must not be negative")
        })?;
        let Some(session) = self.session_to_stop(pid, "terminate process")? else {
            return Ok(false);
        };
        session.activity.canceller.terminate();
        self.interrupt.check()?;
        let start = Instant::now();
        while !timeout.is_zero() && self.session.peers.get(session.id).is_some() {
            if start.elapsed() >= timeout {
                return Ok(false);
            }
            self.interrupt.sleep(POLL)?;
        }
        Ok(true)
    }
}

pub fn sessions(view: &Introspection) -> Vec<Row> {
    let steps = view.database.long_steps();
    let describe = |session: Arc<SessionState>| {
        let (doing, settings) = (session.activity.doing(), session.values());
        let public = row![
            datid: DATABASE, datname: DATABASE_NAME, pid: session.id, usesysid: session.login.1,
            usename: view.object_name(session.login.1), application_name: settings.get("application_name").ok(),
            leader_pid: None::<i32>, query_id: None::<i64>,
        ];
        let lock = view.database.locks.wait_event(session.id.into()).map(|kind| ("Lock", kind));
        let is_held_up = |step: &&LongStep| {
            step.session == Some(session.id) || step.blocked.contains(&session.id)
        };
        let step = steps.iter().find(is_held_up).map(|step| ("View", &*step.relation));
        let activity = &session.activity;
        let is_syncing = activity.is_committing.load(Relaxed) || activity.dependencies.is_waiting();
        let (wait_type, wait) = lock.or(step).or(is_syncing.then_some(("IO", "WalSync"))).unzip();
        let private = match view.may_watch(&session) {
            false => row![client_port: None::<i32>, query: "<insufficient privilege>"],
            true => row![
                client_addr: doing.client.map(|it| it.ip().to_canonical().to_string()),
                client_port: doing.client.map_or(-1, |it| i32::from(it.port())),
                backend_start: session.activity.started, xact_start: doing.transaction_start, query_start: doing.query_start,
                state_change: doing.state_change, state: doing.state, query: doing.query, backend_type: "client backend",
                wait_event_type: wait_type, wait_event: wait,
            ],
        };
        [public, private].concat()
    };
    view.session.peers.listed().into_iter().map(describe).collect()
}

pub fn progress(view: &Introspection) -> Vec<Row> {
    let describe = |task: Arc<Task>| {
        let (stage, stages) = task.progress.stage().map(|(at, of)| (at as i64, of as i64)).unzip();
        let (done, total) = task.progress.rows();
        row![
            pid: task.session, task: task.work.name(), relation: &*task.relation, stage: stage, stages: stages,
            done: done as i64, total: total.map(|total| total as i64), started_at: task.started,
        ]
    };
    let mut tasks = view.database.monitor.tasks();
    for LongStep { relation, session, started, .. } in view.database.long_steps() {
        let progress = Arc::default();
        tasks.push(Arc::new(Task { work: Work::Commit, relation, session, started, progress }));
    }
    tasks.into_iter().map(describe).collect()
}
