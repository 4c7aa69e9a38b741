//! Makes the record of a group. All that a commit decides is decided here, and then only applied.

use std::sync::Arc;

use foldhash::HashSet;
use freshet_engine::{IndexId, catch_panic};
use freshet_storage::{Record, Run};
use freshet_types::{Error, Result, SqlState, datetime};

use super::attempt::Attempt;
use super::{Commit, Few};
use crate::database::Shared;
use crate::version::apply::{Applied, Applier};
use crate::version::late_rows::{self, Arrival};
use crate::version::watermarks::{self, Late};
use crate::version::{Draft, Edit, Moment, Moves, TableChanges, Version, documents, rejections};

/// Row ids are logged this far ahead, so that few commits have to.
const ROW_IDS_AHEAD: i64 = 1 << 16;

pub(super) struct Proposal {
    pub record: Record,
    /// The record's changes, for later transactions to compare theirs with.
    pub rows: Vec<(IndexId, Arc<Run>)>,
    pub moves: Moves,
    /// For each commit of the group, its late rows, or why it is left out.
    pub admitted: Few<Result<Late>>,
    /// The record's documents that hold whichever version it follows.
    documents: Vec<Edit>,
    /// The version that the record was made for, with the group's definitions.
    defined: Arc<Version>,
}

/// A record, and what it gives unless every commit was left out.
type Stepped = (Proposal, Option<Applied>);

impl Proposal {
    pub fn step(shared: &Shared, attempt: &Attempt) -> Result<Stepped> {
        Self::new(shared, attempt)?.apply(shared, attempt, &attempt.base, None)
    }

    /// Makes the record of one commit follow a later version, on which its step is `stepped` too.
    pub fn adopt(
        mut self,
        shared: &Shared,
        attempt: &Attempt,
        base: &Arc<Version>,
        stepped: Option<Applied>,
    ) -> Result<Stepped> {
        check_reads(&attempt.leader().commit, base)?;
        let Moment { commit, time } = next_moment(base);
        (self.record.commit, self.record.time) = (commit, time);
        for (table, _) in self.admitted.iter().flatten().flatten() {
            let id = IndexId::late_rows(table.oid);
            for (_, run) in self.rows.iter_mut().filter(|(other, _)| *other == id) {
                *run = Arc::new(late_rows::renumbered(run, commit));
            }
        }
        self.apply(shared, attempt, base, stepped.as_ref())
    }

    fn new(shared: &Shared, attempt: &Attempt) -> Result<Self> {
        let (base, moment) = (&attempt.base, next_moment(&attempt.base));
        let mut proposal = Self {
            record: Record { commit: moment.commit, time: moment.time, ..Record::default() },
            rows: Vec::new(),
            moves: Moves::new(),
            admitted: Few::with_capacity(attempt.tickets.len()),
            documents: Vec::new(),
            defined: base.clone(),
        };
        // DDL is alone in its group.
        let draft = attempt.leader().commit.draft.as_ref();
        if let Some(draft) = draft {
            proposal.define(shared, draft.clone(), base)?;
        }
        let (defined, mut changes) = (proposal.defined.clone(), TableChanges::default());
        let (mut late, mut late_entries, mut moves_watermarks) = (Late::new(), 0, false);
        for ticket in &attempt.tickets {
            let commit = &ticket.commit;
            let admitted = check_reads(commit, base).and_then(|()| {
                let mut arrival = Arrival { moment, entries: &mut late_entries };
                add_rows(commit, base, &defined, &mut arrival, &mut changes)
            });
            if let Ok(own) = &admitted {
                late.extend_from_slice(own);
                moves_watermarks |= commit.moves_watermarks;
                proposal.documents.extend_from_slice(&commit.documents);
            }
            proposal.admitted.push(admitted);
        }
        if !defined.watermarked.is_empty() {
            let next = Version { time: moment.time, ..Version::clone(&defined) };
            let rewritten = draft.map_or(&[][..], |draft| &draft.rewritten);
            changes.rows.extend(watermarks::advance(
                &changes,
                rewritten,
                &late,
                moves_watermarks,
                &next,
            ));
        }
        changes.rows.extend(rejections::errors(&changes.rows, &defined, draft.is_some())?);
        // Moving the clock asks every node, and readers move it for themselves anyway.
        if attempt.moves_clock && shared.nodes.as_ref().is_none_or(|it| it.cluster.is_whole()) {
            changes.rows.extend(watermarks::clock(&defined.snapshot, moment.time));
        }
        (proposal.rows, proposal.moves) = (changes.rows, changes.moves);
        Ok(proposal)
    }

    /// Adds a draft's catalog, and its new stages with their contents.
    fn define(&mut self, shared: &Shared, mut draft: Draft, base: &Version) -> Result<()> {
        let defined = draft.rebase(base, &shared.workers)?;
        let watermarked = watermarks::watermarked(&defined.catalog);
        self.defined = Arc::new(Version { watermarked, ..Version::clone(defined) });
        self.documents = self.defined.catalog.diff(&base.catalog);
        for (view, successor) in draft.swaps() {
            self.documents.push(documents::swap(*view, *successor));
        }
        // New indexes may share stages.
        let (mut names, mut indexes) = (HashSet::default(), HashSet::default());
        for root in draft.built() {
            let saved = self.defined.snapshot.export(*root, &base.snapshot);
            for (name, json) in documents::of_engine(&saved) {
                if names.insert(name.clone()) {
                    self.documents.push((name, Some(json)));
                }
            }
            for (index, runs) in saved.indexes.iter().filter(|(index, _)| indexes.insert(*index)) {
                for run in runs {
                    self.record.installed.push((index.0, run.loaded()?));
                }
            }
        }
        self.documents.extend(shared.nodes.as_ref().map(|nodes| nodes.document()));
        Ok(())
    }

    fn apply(
        mut self,
        shared: &Shared,
        attempt: &Attempt,
        base: &Arc<Version>,
        stepped: Option<&Applied>,
    ) -> Result<Stepped> {
        if self.admitted.iter().all(Result::is_err) {
            return Ok((self, None));
        }
        let draft = attempt.leader().commit.draft.as_ref();
        let defined = if draft.is_some() { &*self.defined } else { base };
        self.record.documents = self.all_documents(shared, attempt, base, defined);
        self.record.changes = Vec::with_capacity(self.rows.len());
        for (id, run) in &self.rows {
            // Writing the log must not depend on reading another file.
            self.record.changes.push((id.0, run.loaded()?));
        }
        let mut version = base.clone();
        if let Some(nodes) = shared.nodes.as_ref().filter(|_| draft.is_some()) {
            nodes.divide(&mut Arc::make_mut(&mut version).snapshot, &defined.catalog);
        }
        let cluster = shared.nodes.as_ref().map(|nodes| &nodes.cluster);
        let applier = Applier { workers: shared.workers, cluster, defined: Some(defined), stepped };
        let applied = shared.staging(&self.record, || applier.apply(version, &self.record))?;
        Ok((self, Some(applied)))
    }

    /// The commits' own documents, and those that depend on where the record is in the log.
    fn all_documents(
        &self,
        shared: &Shared,
        attempt: &Attempt,
        base: &Version,
        defined: &Version,
    ) -> Vec<Edit> {
        let mut edits = if base.commit == 0 { base.documents.edits() } else { Vec::new() };
        edits.extend_from_slice(&self.documents);
        let mut sequences = Vec::new();
        for (ticket, _) in attempt.tickets.iter().zip(&self.admitted).filter(|it| it.1.is_ok()) {
            sequences.extend_from_slice(&ticket.commit.sequences);
            for change in ticket.commit.draft.iter().flat_map(Draft::changes) {
                edits.extend(base.documents.layouts(change, &defined.catalog, self.record.commit));
            }
        }
        if !sequences.is_empty() {
            edits.extend(shared.sequences.documents(sequences, &defined.catalog));
        }
        let next_row_id = shared.counters.next_row_id();
        if next_row_id > base.row_id_ceiling {
            edits.push(documents::row_ids(next_row_id + ROW_IDS_AHEAD));
        }
        edits
    }
}

fn next_moment(base: &Version) -> Moment {
    Moment { commit: base.commit + 1, time: datetime::now().max(base.time + 1) }
}

fn check_reads(commit: &Commit, base: &Version) -> Result<()> {
    if commit.read.as_ref().is_some_and(|(version, reads)| !version.still_holds(reads, base)) {
        let message =
            "could not serialize access due to read/write dependencies among transactions";
        return Err(Error::new(SqlState::SERIALIZATION_FAILURE, message)
            .with_hint("The transaction might succeed if retried."));
    }
    Ok(())
}

/// Adds a commit's changes to its group's. Those that are late for the tables as the transaction
/// leaves them go to their late rows instead. A commit that fails adds nothing.
fn add_rows(
    commit: &Commit,
    base: &Version,
    defined: &Version,
    arrival: &mut Arrival,
    group: &mut TableChanges,
) -> Result<Late> {
    let TableChanges { rows, moves, .. } = &commit.changes;
    let mut late = Late::new();
    if base.watermarked.is_empty() || commit.is_expiring {
        group.rows.extend_from_slice(rows);
    } else {
        let mut own =
            TableChanges { rows: rows.clone(), moves: moves.clone(), ..Default::default() };
        late = catch_panic(|| {
            watermarks::screen(&mut own, &defined.watermarked, &defined.snapshot, arrival)
        })?;
        group.rows.append(&mut own.rows);
    }
    group.moves.extend_from_slice(moves);
    Ok(late)
}
