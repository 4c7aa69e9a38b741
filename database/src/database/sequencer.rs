//! Group commit.
//!
//! A committing thread that finds no leader becomes one: it takes every waiting transaction as one
//! group, with one commit number, one log record, one fsync and one step. A lone transaction is so
//! committed by its own thread, with no handoff. All that can fail a transaction comes before the
//! log, and the new version is published only when the record is durable.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use freshet_engine::{IndexId, Reads, Workers, catch_panic};
use freshet_sql::catalog::CLOCK;
use freshet_storage::{Log, Record, Run};
use freshet_types::{Error, Result, SqlState, datetime, interrupt};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::draft::{Draft, is_removal};
use super::future::Tail;
use super::late_rows::Arrival;
use super::marks::{self, Late, Rewritten};
use super::version::{Moves, TableChanges, Version, retain, roots, size_of_runs, sum};
use super::{Counter, Edit, Moment, Shared, documents, history, rejections};

/// From this many rows, a step takes long enough to repay a thread that logs beside it.
const OVERLAP_ROWS: usize = 128;
/// Row ids are logged this far ahead, so that few commits have to.
const ROW_IDS_AHEAD: i64 = 1 << 16;

/// What a transaction hands over.
#[derive(Default)]
pub struct Commit {
    pub changes: TableChanges,
    pub draft: Option<Draft>,
    /// What a source or a sink notes with them.
    pub documents: Vec<Edit>,
    /// The sequences that it drew from.
    pub sequences: Vec<Counter>,
    /// At `SERIALIZABLE`, what it read and where.
    pub read: Option<(Arc<Version>, Arc<Reads>)>,
    /// It deletes rows whose time to live is over, even behind a watermark.
    pub is_expiring: bool,
    /// The next start would do the same again, so it does not wait for the remote copy.
    pub is_housekeeping: bool,
    /// It moves every watermark that has rows whose time has come, and not only those of its tables.
    pub moves_watermarks: bool,
}

pub(super) struct Sequencer {
    queue: Mutex<Queue>,
    group_done: Condvar,
    /// Held by whoever is making the next version: the leader, or a merge.
    pub writer: Mutex<Writer>,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<(u64, Commit)>,
    results: HashMap<u64, Result<Late>>,
    next_ticket: u64,
    has_leader: bool,
}

pub(super) struct Writer {
    /// The log, or why nothing more may be written.
    pub log: Result<Log>,
    row_id_ceiling: i64,
    future: Tail<TableChanges>,
    moves: Tail<Moves>,
}

impl Sequencer {
    pub fn new(log: Log, row_id_ceiling: i64) -> Self {
        let (future, moves) = Default::default();
        let writer = Mutex::new(Writer { log: Ok(log), row_id_ceiling, future, moves });
        Self { queue: Mutex::default(), group_done: Condvar::new(), writer }
    }
}

impl Shared {
    /// Returns once the commit is durable and visible, and copied if that is synchronous.
    pub fn commit(&self, commit: Commit) -> Result<Late> {
        // This thread may come to commit for others, so nothing may stop it.
        let scope = interrupt::enter(None);
        if !self.is_loaded.load(Ordering::Acquire) {
            let Version { snapshot, retained, .. } = &*self.latest();
            let changed = commit.changes.rows.iter().map(|(id, _)| *id);
            let swapped = commit.draft.iter().flat_map(|draft| draft.swaps().keys().copied());
            history::load_for(snapshot, changed.chain(swapped).chain([CLOCK]), retained)?;
        }
        let is_housekeeping = commit.is_housekeeping;
        let late = self.commit_here(commit)?;
        drop(scope);
        if !is_housekeeping {
            self.await_copy(self.commit_number())?;
        }
        Ok(late)
    }

    fn commit_here(&self, commit: Commit) -> Result<Late> {
        let Sequencer { queue, group_done, .. } = &self.sequencer;
        let mut queue = queue.lock();
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        queue.waiting.push((ticket, commit));
        loop {
            if let Some(result) = queue.results.remove(&ticket) {
                return result;
            }
            if queue.has_leader {
                group_done.wait(&mut queue);
                continue;
            }
            queue.has_leader = true;
            // Reads are checked against stepped commits, so a commit that has any starts a group.
            let size = 1 + queue.waiting[1..]
                .iter()
                .take_while(|(_, commit)| commit.read.is_none())
                .count();
            let (tickets, group): (Vec<_>, Vec<_>) = queue.waiting.drain(..size).unzip();
            let results = MutexGuard::unlocked(&mut queue, || self.lead(group));
            queue.results.extend(tickets.into_iter().zip(results));
            queue.has_leader = false;
            group_done.notify_all();
        }
    }

    /// Commits a group, and gives each transaction's result.
    fn lead(&self, mut commits: Vec<Commit>) -> Vec<Result<Late>> {
        let mut writer = self.sequencer.writer.lock();
        let base = self.latest();
        let mut group = Group::new(&base, self.workers);
        let admitted: Vec<_> = commits.iter_mut().map(|commit| group.admit(commit)).collect();
        let has_dropped = group.has_dropped;
        let mut may_be_logged = false;
        let written = match admitted.iter().any(Result::is_ok) {
            true => catch_panic(|| self.write(group, &mut writer, &mut may_be_logged)),
            false => Ok(()),
        };
        // Only a restart can tell whether such a commit happened.
        if let (Err(error), Ok(_)) = (&written, &writer.log)
            && may_be_logged
        {
            tracing::error!("no more commits until a restart: {}", error.message());
            let message = "the database accepts no writes until it is restarted";
            let detail = format!("A commit could not be written: {}.", error.message());
            writer.log = Err(Error::new(error.code(), message).with_detail(detail));
        }
        drop(writer);
        if has_dropped {
            self.signals.discard((base, commits));
        }
        admitted
            .into_iter()
            .map(|admitted| admitted.and_then(|late| written.clone().and(Ok(late))))
            .collect()
    }

    fn write(&self, group: Group, writer: &mut Writer, may_be_logged: &mut bool) -> Result<()> {
        let Group {
            base,
            mut next,
            mut record,
            mut changes,
            sequences,
            swapped,
            late,
            late_entries: _,
            rewritten,
            moves_watermarks,
            has_dropped,
            workers,
        } = group;
        let log = writer.log.as_mut().map_err(|error| error.clone())?;
        let next_row_id = self.counters.next_row_id();
        let ceiling = (next_row_id > writer.row_id_ceiling).then_some(next_row_id + ROW_IDS_AHEAD);
        if base.commit == 0 {
            record.documents.splice(..0, base.documents.edits());
        }
        record.documents.extend(ceiling.map(documents::row_ids));
        record.documents.extend(next.catalog.diff(&base.catalog));
        record.documents.extend(self.sequences.documents(sequences, &next.catalog));
        next.documents.apply(&record.documents);
        let is_redefined = next.catalog.version() != base.catalog.version();
        if is_redefined {
            next.retained = history::combined(history::retained(&next.catalog));
            next.watermarked = marks::watermarked(&next.catalog);
            if let Some(nodes) = &self.nodes {
                nodes.divide(&mut next.snapshot, &next.catalog);
                record.documents.push(nodes.document());
            }
        }
        if has_dropped {
            retain(&mut next.snapshot, roots(&next.catalog));
        }
        if !next.watermarked.is_empty() {
            changes.rows.extend(marks::advance(
                &changes,
                &rewritten,
                &late,
                moves_watermarks,
                &next,
            ));
        }
        changes.rows.extend(rejections::errors(&changes.rows, &next, is_redefined)?);
        // Moving the clock asks every node, and readers move it for themselves anyway.
        if self.nodes.as_ref().is_none_or(|nodes| nodes.cluster.is_whole()) {
            changes.rows.extend(marks::clock(&next.snapshot, next.time));
        }
        record.changes = changes.rows.iter().map(|(table, run)| (table.0, run.clone())).collect();

        let moment = Moment { commit: next.commit, time: next.time };
        let mut step = || {
            let changes = sum(changes.rows.iter().chain(&swapped).cloned());
            history::step(&mut next.snapshot, changes, &next.retained, moment, &workers)
        };
        // A step may need a node that is down, so there it comes first.
        let stepped = self.nodes.is_some().then(&mut step).transpose()?;
        *may_be_logged = true;
        let (logged, derived) = if let Some(derived) = stepped {
            (log.append(&record).and_then(|()| log.sync()), Ok(derived))
        } else if changes.rows.iter().map(|(_, run)| run.len()).sum::<usize>() < OVERLAP_ROWS {
            let appended = log.append(&record).and_then(|()| log.start_sync());
            let derived = appended.clone().and_then(|()| step());
            (appended.and_then(|()| log.sync()), derived)
        } else {
            let make_durable = || log.append(&record).and_then(|()| log.sync());
            std::thread::scope(|scope| {
                let logging = std::thread::Builder::new().spawn_scoped(scope, make_durable)?;
                let derived = step();
                let logged =
                    logging.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                Ok::<_, Error>((logged, derived))
            })?
        };
        // On a full disk the log has dropped the record, and takes the next when there is room.
        *may_be_logged = !logged.as_ref().is_err_and(|error| error.code() == SqlState::DISK_FULL);
        changes.derived = logged.and(derived.map_err(unapplied))?;
        writer.row_id_ceiling = ceiling.unwrap_or(writer.row_id_ceiling);
        let derived = changes.derived.clone();
        self.monitor.note_commit(&changes.rows, &next.catalog);
        if has_dropped {
            self.sequences.forget_dropped(&base.catalog, &next.catalog);
        }
        let (moves, bytes) = (std::mem::take(&mut changes.moves), changes.size_bytes());
        next.future = writer.future.extend(&base.future, changes, bytes);
        if !moves.is_empty() {
            let bytes = size_of_runs(&moves);
            next.moves = writer.moves.extend(&base.moves, moves, bytes);
        }
        self.publish(next);
        if let Some(copies) = &self.copies {
            copies.push(record);
        }
        self.notify_followers(&self.latest(), &derived);
        Ok(())
    }
}

/// The record is in the log, so a client must not take the commit for undone.
fn unapplied(cause: Error) -> Error {
    let message =
        format!("the commit was logged, but takes a restart to apply: {}", cause.message());
    Error::new(SqlState::TRANSACTION_RESOLUTION_UNKNOWN, message)
}

/// The next commit, as its transactions are added. It is not stepped until they all are, so the
/// indexes of every draft fit its tables.
struct Group<'a> {
    base: &'a Arc<Version>,
    next: Version,
    record: Record,
    changes: TableChanges,
    sequences: Vec<Counter>,
    /// What redefined views lack.
    swapped: Vec<(IndexId, Arc<Run>)>,
    late: Late,
    /// How many entries its late rows have, which numbers the next.
    late_entries: u64,
    rewritten: Vec<Rewritten>,
    moves_watermarks: bool,
    has_dropped: bool,
    workers: Workers,
}

impl<'a> Group<'a> {
    fn new(base: &'a Arc<Version>, workers: Workers) -> Self {
        let time = datetime::now().max(base.time + 1);
        let next = Version { commit: base.commit + 1, time, ..Version::clone(base) };
        let record = Record { commit: next.commit, time, ..Record::default() };
        Self {
            base,
            next,
            record,
            changes: TableChanges::default(),
            sequences: Vec::new(),
            swapped: Vec::new(),
            late: Late::new(),
            late_entries: 0,
            rewritten: Vec::new(),
            moves_watermarks: false,
            has_dropped: false,
            workers,
        }
    }

    /// A transaction that fails leaves the group as it was.
    fn admit(&mut self, commit: &mut Commit) -> Result<Late> {
        if commit
            .read
            .as_ref()
            .is_some_and(|(version, reads)| !version.still_holds(reads, self.base))
        {
            let message =
                "could not serialize access due to read/write dependencies among transactions";
            return Err(Error::new(SqlState::SERIALIZATION_FAILURE, message)
                .with_hint("The transaction might succeed if retried."));
        }
        let late = catch_panic(|| self.screen(commit))?;
        if let Some(draft) = &mut commit.draft {
            catch_panic(|| self.admit_draft(draft))?;
        }
        self.changes.rows.append(&mut commit.changes.rows);
        self.record.documents.append(&mut commit.documents);
        self.sequences.append(&mut commit.sequences);
        self.changes.moves.append(&mut commit.changes.moves);
        self.late.extend_from_slice(&late);
        self.moves_watermarks |= commit.moves_watermarks;
        Ok(late)
    }

    /// Sets aside the changes that are late for the tables as the transaction leaves them.
    fn screen(&mut self, commit: &mut Commit) -> Result<Late> {
        if self.base.watermarked.is_empty() || commit.is_expiring || commit.changes.rows.is_empty()
        {
            return Ok(Late::new());
        }
        let (version, tables) = match &mut commit.draft {
            Some(draft) => {
                let version = draft.rebase(self.base, &self.workers)?;
                (version, marks::watermarked(&version.catalog))
            }
            None => (self.base, self.base.watermarked.clone()),
        };
        let moment = Moment { commit: self.next.commit, time: self.next.time };
        let mut arrival = Arrival { moment, entries: &mut self.late_entries };
        marks::screen(&mut commit.changes, &tables, &version.snapshot, &mut arrival)
    }

    fn admit_draft(&mut self, draft: &mut Draft) -> Result<()> {
        draft.rebase(self.base, &self.workers)?;
        let catalog = draft.apply_to(&self.next.catalog)?;
        let mut snapshot = self.next.snapshot.clone();
        let loaded = draft.load_into(&mut snapshot)?;
        let swapped = draft
            .swaps()
            .iter()
            .map(|(view, successor)| Ok((*view, snapshot.swap(*view, *successor)?)));
        self.swapped.extend(swapped.collect::<Result<Vec<_>>>()?);
        self.record.documents.extend(
            draft.swaps().iter().map(|(view, successor)| documents::swap(*view, *successor)),
        );
        for saved in loaded {
            let documents = documents::of_engine(&saved).map(|(name, json)| (name, Some(json)));
            self.record.documents.extend(documents);
            for (index, runs) in saved.indexes {
                for run in runs {
                    self.record.installed.push((index.0, run.load()?));
                }
            }
        }
        for change in draft.changes() {
            self.record.documents.extend(self.next.documents.layouts(
                change,
                &catalog,
                self.next.commit,
            ));
            self.has_dropped |= is_removal(change);
        }
        self.rewritten.append(&mut draft.rewritten);
        (self.next.catalog, self.next.snapshot) = (catalog, snapshot);
        Ok(())
    }
}
