//! `pg_stat_activity`, `pg_cancel_backend` and `freshet.progress`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use freshet_sql::catalog::denied;
use freshet_types::Result;

use super::objects::DATABASE;
use super::{Row, View, row};
use crate::database::DATABASE_NAME;
use crate::monitor::Task;
use crate::session::SessionState;

impl View {
    pub(super) fn may_watch(&self, session: &SessionState) -> bool {
        let catalog = self.catalog();
        catalog.is_superuser(self.role) || catalog.acts_as(self.role, session.login.1)
    }

    /// Tells whether there is such a session.
    pub(super) fn cancel_backend(&self, pid: i64) -> Result<bool> {
        let sessions = self.database.monitor.sessions();
        let Some(session) = sessions.iter().find(|it| i64::from(it.id) == pid) else {
            return Ok(false);
        };
        let is_superuser = |role| self.catalog().is_superuser(role);
        if !self.may_watch(session) || is_superuser(session.login.1) && !is_superuser(self.role) {
            return Err(denied("permission denied to cancel query")
                .with_detail("Only a superuser, or a member of its role, may cancel a query."));
        }
        session.activity.canceller.cancel();
        Ok(true)
    }
}

pub fn sessions(view: &View) -> Vec<Row> {
    let describe = |session: Arc<SessionState>| {
        let (doing, settings) = (session.activity.doing(), session.values());
        let public = row![
            datid: DATABASE, datname: DATABASE_NAME, pid: session.id, usesysid: session.login.1,
            usename: view.object_name(session.login.1), application_name: settings.get("application_name").ok(),
            leader_pid: None::<i32>, query_id: None::<i64>,
        ];
        let lock = view.database.locks.wait_event(session.id.into()).map(|kind| ("Lock", kind));
        let commit = session.activity.is_committing.load(Relaxed).then_some(("IO", "WalSync"));
        let (wait_type, wait) = lock.or(commit).unzip();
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
    view.database.monitor.sessions().into_iter().map(describe).collect()
}

pub fn progress(view: &View) -> Vec<Row> {
    let describe = |task: Arc<Task>| {
        let (stage, stages) = task.progress.stage().map(|(at, of)| (at as i64, of as i64)).unzip();
        let (done, total) = task.progress.rows();
        row![
            pid: task.session, task: task.work.name(), relation: &*task.relation, stage: stage, stages: stages,
            done: done as i64, total: total.map(|total| total as i64), started_at: task.started,
        ]
    };
    view.database.monitor.tasks().into_iter().map(describe).collect()
}
