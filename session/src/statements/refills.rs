//! The wait for views that are being [refilled](freshet_database::recovery::refill).

use std::sync::Arc;
use std::time::Duration;

use freshet_database::locks::Mode;
use freshet_database::recovery::refill::{self, is_refilling};
use freshet_database::version::Version;
use freshet_engine::Snapshot;
use freshet_sql::Statement;
use freshet_sql::catalog::{Oid, Relation, RelationKind};
use freshet_sql::statement::Definition;
use freshet_types::{Error, Result, SqlState};

use super::Context;
use super::prepared::{Planned, Prepared};

const POLL: Duration = Duration::from_millis(10);

impl Context<'_> {
    /// Waits until no view that a statement needs is being refilled. Tells whether it had to wait.
    pub(super) fn await_refills(
        &self,
        prepared: &Prepared,
        version: &Arc<Version>,
    ) -> Result<bool> {
        if !refill::has_any(&version.snapshot) {
            return Ok(false);
        }
        let planned = &prepared.plan(version, self)?;
        let is_awaited = |view: &Relation, snapshot: &Snapshot| {
            is_refilling(view, snapshot)
                && self.transaction.stage_of(view.indexes[0].id) == view.indexes[0].id
        };
        let below = version.catalog.foundations(needed(planned, version));
        let mut views = below.iter().filter_map(|oid| version.catalog.get_relation(*oid));
        let Some(view) = views.find(|view| is_awaited(view, &version.snapshot)) else {
            return Ok(false);
        };
        let unready = |code, why: &str| {
            let message =
                format!("materialized view {} is being refilled after an upgrade", view.name);
            Error::new(code, message).with_detail(why)
        };
        // The refill takes the locks of DDL, and the lock manager does not see this wait.
        let may_block = |(oid, mode): (Oid, Mode)| {
            let is_view = |it: &Arc<Relation>| {
                matches!(it.kind, RelationKind::View(_) | RelationKind::MaterializedView(_))
            };
            let committed = self.database.latest();
            committed.catalog.object(oid).is_some()
                && (mode == Mode::Exclusive
                    || committed.catalog.get_relation(oid).is_some_and(is_view))
        };
        if self.transaction.locks.objects().any(may_block) {
            let why = "This transaction cannot wait for that, as it holds locks that the refill may need.";
            return Err(unready(SqlState::LOCK_NOT_AVAILABLE, why));
        }
        loop {
            let latest = self.database.latest();
            let relations = below.iter().filter_map(|oid| latest.catalog.get_relation(*oid));
            let waiting: Vec<_> =
                relations.filter(|it| is_refilling(it, &latest.snapshot)).collect();
            if waiting.is_empty() {
                break;
            }
            for status in waiting.iter().map(|it| self.database.connectors.statuses.get(it.oid)) {
                if let ("paused" | "retrying", Some((cause, _))) = (status.state, status.error) {
                    return Err(unready(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, &cause));
                }
            }
            drop(latest);
            self.interrupt.sleep(POLL)?;
        }
        if self.transaction.is_pinned() {
            let why = "That has ended, but after this transaction's snapshot was taken.";
            return Err(unready(SqlState::SERIALIZATION_FAILURE, why));
        }
        Ok(true)
    }
}

/// The relations whose rows a statement reads, or builds on.
fn needed(planned: &Planned, version: &Version) -> Vec<Oid> {
    let mut needed: Vec<Oid> = planned.relations().collect();
    needed.extend(planned.bound.pasts.iter().map(|past| past.of));
    match &planned.bound.statement {
        Statement::Subscribe { subscription, .. } => needed.push(subscription.relation),
        Statement::Verify(view) | Statement::ExplainView { view, .. } => needed.push(*view),
        Statement::Refresh(view) => needed.extend(&version.catalog.relation(*view).dependencies),
        Statement::Define { definition, .. } => match definition {
            Definition::View { view, .. } if view.kind.is_stored() => {
                needed.extend(&view.dependencies)
            }
            Definition::Link(link) => needed.extend(&link.dependencies),
            Definition::Index { relation, .. } => needed.push(*relation),
            _ => {}
        },
        _ => {}
    }
    needed
}
