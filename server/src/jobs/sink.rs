//! Runs a sink: sends its relation's history from the last commit that the destination has.
//!
//! If the history does not lead on from there, a destination that keeps rows *catches up*: it is sent
//! all the relation's rows in the place of those that it has. Any other sink pauses.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_connectors::{Delivery, Noted, Outlet, Sink, Standing};
use freshet_database::database::connectors::sink_notes::{self, Partial, delivered};
use freshet_database::database::connectors::{outlet, source_of};
use freshet_database::version::Version;
use freshet_sql::catalog::Relation;
use freshet_storage::Run;
use freshet_types::row::Cell;
use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;

use super::Definition;
use super::deliveries::{Deliveries, Input, events};

/// How long a sink that has sent everything sleeps if nothing changes.
const PATIENCE: Duration = Duration::from_secs(600);
/// How often a sink that is held up by an error looks whether its backlog has been given up.
const RECHECK: Duration = Duration::from_secs(1);
/// How often the progress within a delivery is noted, and so how much of it a crash can repeat.
const PARTIAL_INTERVAL: Duration = Duration::from_millis(500);

fn input<'a>(sink: &Relation, version: &'a Version) -> Input<'a> {
    let (relation, positions) = source_of(sink, &version.catalog);
    let cells = positions.iter().map(|position| relation.cell(*position)).collect();
    Input { version, index: relation.indexes[0].id, cells }
}

fn stuck(message: impl Into<String>, hint: &str) -> Error {
    Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message).with_hint(hint)
}

fn gap(message: impl Into<String>) -> Error {
    stuck(message, "Empty the destination, and create the sink anew.")
}

fn overrun(after: u64) -> Error {
    gap(format!(
        "the sink fell more than max_backlog changes behind, and those after commit {after} were not kept"
    ))
}

pub(super) fn run(mut definition: Definition) -> Result<()> {
    let version = definition.check()?;
    let (own, options) = (definition.relations[0].clone(), definition.options[0].options.clone());
    let epochs = sink_notes::epochs(own.oid, &version);
    let outlet = Outlet { epochs, ..outlet(&own, &version.catalog) };
    let after = delivered(&own, &version);
    // This cause lasts, so it is told even while the destination is down.
    if !freshet_connectors::keeps_rows(&options) && !input(&own, &version).has_history_after(after)
    {
        return Err(overrun(after));
    }
    drop(version);
    let sink = freshet_connectors::sink(&options, outlet.clone())?;
    let is_mirror = options.flag("snapshot", true)?;
    let mut runner = Runner { definition, own, outlet, sink, is_mirror, after, replaces: false };
    let deliveries = runner.resume()?;
    runner.follow(deliveries)
}

struct Runner<'a> {
    definition: Definition<'a>,
    own: Arc<Relation>,
    outlet: Outlet,
    sink: Box<dyn Sink>,
    /// The destination is to have all the relation's rows, and not only its changes.
    is_mirror: bool,
    /// The commit after which the history is needed.
    after: u64,
    /// The next delivery begins with all the rows.
    replaces: bool,
}

impl Runner<'_> {
    /// The latest version, if the sink and the types of its columns are still the same.
    fn version(&mut self) -> Result<Arc<Version>> {
        let version = self.definition.check()?;
        let now = outlet(&self.own, &version.catalog);
        if now.fields != self.outlet.fields || now.key != self.outlet.key {
            return Err(freshet_connectors::restart());
        }
        Ok(version)
    }

    /// Decides what the destination needs first.
    fn resume(&mut self) -> Result<Deliveries> {
        let noted = sink_notes::noted(self.own.oid, &*self.version()?);
        let reached = match self.sink.resume(noted)? {
            Standing::AsNoted => noted.commit,
            Standing::At(commit) if commit >= noted.commit => commit,
            Standing::At(_) => {
                return self
                    .catch_up(gap("the destination has lost changes that it had confirmed"));
            }
            Standing::Foreign(stream) => {
                self.require_no_successor(&stream, noted)?;
                return self.catch_up(gap(
                    "the destination has changes that the database has lost, by going back to an older copy",
                ));
            }
        };
        let version = self.version()?;
        if sink_notes::catch_up(self.own.oid, &version).is_some() {
            return self.catch_up(gap("the destination has not caught up"));
        }
        self.after = reached.unwrap_or(self.after);
        let input = input(&self.own, &version);
        if !input.has_history_after(self.after) {
            return self.catch_up_after_overrun();
        }
        if reached.is_none() && self.is_mirror {
            self.replaces = true;
            return Ok(Deliveries::from_rows_at(self.after, &self.outlet, &*self.sink));
        }
        if reached > noted.commit {
            self.note_delivery(self.after)?;
        }
        let deliveries = Deliveries::after(self.after, &input, &self.outlet, &*self.sink)?;
        match &deliveries.error {
            // Nobody knows which of a key's rows the destination has.
            Some(repeated) if self.is_mirror => self.catch_up(repeated.clone()),
            _ => Ok(deliveries),
        }
    }

    /// Fails if a server that started later has written since this one did. If each caught up after
    /// the other, the destination would go back and forth between them.
    fn require_no_successor(&self, theirs: &str, noted: Noted) -> Result<()> {
        let started = self.outlet.epochs.keys().next_back().copied().unwrap_or(0);
        let resumed = self.own.link.as_ref().map_or(0, |link| link.resumed_at + 1);
        if noted.commit >= Some(started.max(resumed)) && *theirs > *self.outlet.stream(u64::MAX) {
            return Err(stuck(
                "a server that runs a copy of this database has taken over the destination",
                "To take it back, stop that server, and pause and resume this sink.",
            ));
        }
        Ok(())
    }

    /// Starts over from the relation's rows, or fails with the cause if the sink sends only changes.
    fn catch_up(&mut self, cause: Error) -> Result<Deliveries> {
        if !self.is_mirror {
            return Err(cause);
        }
        // The note holds the history, and makes a commit whose number no event has had.
        let shared = self.definition.shared;
        sink_notes::save_catch_up(shared, self.own.oid)?;
        (self.after, self.replaces) = (shared.commit_number(), true);
        Ok(Deliveries::from_rows_at(self.after, &self.outlet, &*self.sink))
    }

    fn catch_up_after_overrun(&mut self) -> Result<Deliveries> {
        if self.sink.key().is_empty() {
            return Err(overrun(self.after));
        }
        self.catch_up(overrun(self.after))
    }

    fn follow(&mut self, mut deliveries: Deliveries) -> Result<()> {
        let shared = self.definition.shared;
        let connectors = &shared.connectors;
        loop {
            let version = self.version()?;
            let input = input(&self.own, &version);
            if !input.has_history_after(self.after) {
                deliveries = self.catch_up_after_overrun()?;
                continue;
            }
            let commits = deliveries.next(&input, &self.outlet, &*self.sink)?;
            let (seen, partial) = (version.commit, sink_notes::partial(self.own.oid, &version));
            let schema_version = source_of(&self.own, &version.catalog).0.schema_version;
            let index = input.index;
            drop(version);
            let Some(&(last, _)) = commits.last() else {
                match &deliveries.error {
                    Some(error) => connectors.statuses.fail(&self.own, error),
                    None => connectors.statuses.report(self.own.oid, 0),
                }
                let usual = if deliveries.error.is_some() { RECHECK } else { PATIENCE };
                let patience = self.sink.idle()?.unwrap_or(usual);
                connectors.await_change(&[index], patience, || shared.latest().commit > seen)?;
                continue;
            };
            connectors.statuses.report(self.own.oid, commits.len() as u64);
            // A successor must not lack a commit that the destination has.
            shared.await_copy(last)?;
            self.send(commits, partial, schema_version)?;
            self.note_delivery(last)?;
            connectors.statuses.recover(self.own.oid);
        }
    }

    /// Sends what has not arrived yet of these commits, and notes how far it gets if it fails.
    fn send(
        &mut self,
        mut commits: Vec<(u64, Run)>,
        partial: Option<Partial>,
        schema_version: u32,
    ) -> Result<()> {
        let (shared, oid) = (self.definition.shared, self.own.oid);
        let range = [commits[0].0, commits[commits.len() - 1].0];
        if self.sink.takes_sums() && commits.len() > 1 {
            commits = vec![(range[1], Run::merge(commits.iter().map(|(_, run)| run)))];
        }
        let cells = Cell::leading(self.outlet.fields.iter().map(|field| field.ty.clone()));
        let arrived = partial.filter(|it| it.schema_version == schema_version).map(|it| it.last);
        let save = |last| sink_notes::save_partial(shared, oid, Partial { last, schema_version });
        let definition = Mutex::new(&mut self.definition);
        let (mut unsaved, mut saved_at) = (None, Instant::now());
        let outcome = self.sink.send(Delivery {
            commits: range,
            replaces: self.replaces,
            events: &mut commits
                .iter()
                .flat_map(|(commit, run)| events(*commit, run, &cells, arrived)),
            wait: &|duration| definition.lock().wait(duration),
            confirm: &mut |last| {
                shared.connectors.statuses.recover(oid);
                unsaved = Some(last);
                if saved_at.elapsed() >= PARTIAL_INTERVAL {
                    save(last)?;
                    (unsaved, saved_at) = (None, Instant::now());
                }
                definition.lock().check().map(drop)
            },
        });
        if let (Err(_), Some(last)) = (&outcome, unsaved) {
            save(last)?;
        }
        outcome
    }

    fn note_delivery(&mut self, commit: u64) -> Result<()> {
        (self.after, self.replaces) = (commit, false);
        let noted = Noted { commit: Some(commit), bookmark: self.sink.bookmark() };
        sink_notes::save_delivery(self.definition.shared, self.own.oid, noted)
    }
}
