//! Recovery from plans and derived state that have another [stamp](super::semantics).
//!
//! None of that cache is used. Tables, history, watermarks and models' answers are taken as they
//! are, each view is bound and filled again, and it [inherits](super::inheritance) what cannot be
//! computed. The same is done for each record of DDL in the log, between the commits that are replayed.
//!
//! A view that remembers, or whose changes are retained, must not miss a commit, so it is filled
//! here. Any other large one is left as a placeholder with the error [`REFILLING`], for a background
//! job to fill while the server runs. Nothing is written until the caller saves one checkpoint.

use std::sync::{Arc, mpsc};

use foldhash::{HashMap, HashSet};
use freshet_engine::{
    Changes, Index, IndexId, Program, REFRESH_HINT, Scope, Snapshot, Watcher, Workers, catch_panic,
};
use freshet_sql::Catalog;
use freshet_sql::catalog::{CLOCK, Oid, Relation, RelationKind};
use freshet_sql::lower::{self, Gate, LoweredView};
use freshet_storage::Run;
use freshet_types::{Error, Result, SqlState, datetime};

use crate::built_in;
use crate::interrupt::Canceller;
use crate::monitor::{Pace, Task, Work};
use crate::version::documents::{self, Edit};
use crate::version::history;
use crate::version::inheritance::{Inheritance, outlives_its_rows, successors};

/// The error of a view that waits for the background job. Statements wait for it too.
pub const REFILLING: SqlState = SqlState::new("55A02");

/// A view over fewer rows than this is filled at once, so that a small database starts whole.
const BACKGROUND_ROWS: u64 = 100_000;

pub fn is_refilling(view: &Relation, snapshot: &Snapshot) -> bool {
    let suspension = view.indexes.first().and_then(|own| snapshot.suspension(own.id));
    suspension.is_some_and(|error| error.code() == REFILLING)
}

pub fn has_any(snapshot: &Snapshot) -> bool {
    let mut suspensions = snapshot.suspended_stages().filter_map(|id| snapshot.suspension(id));
    snapshot.has_failures() && suspensions.any(|error| error.code() == REFILLING)
}

fn refilling(view: &Relation) -> Error {
    let message = format!("materialized view {} is being refilled after an upgrade", view.name);
    Error::new(REFILLING, message)
}

pub(crate) struct Refill {
    catalog: Catalog,
    workers: Workers,
    /// The log has no DDL, so no view can come to be retained later in it.
    may_defer: bool,
    /// What each view gained by being filled again. Its history has yet to say so.
    pub corrections: Changes,
    /// The name that each stored `deduplicate` has now.
    renamed: HashMap<IndexId, IndexId>,
}

/// The indexes that a checkpoint or a record brought, under the names that they had then.
pub(crate) struct Stored {
    pub indexes: Snapshot,
    /// For each view that was replaced, where its new rows are.
    pub swaps: HashMap<IndexId, IndexId>,
}

impl Refill {
    pub fn new(workers: Workers, may_defer: bool) -> Self {
        let catalog = Catalog::empty().with_built_in(built_in::catalog());
        let (corrections, renamed) = Default::default();
        Self { catalog, workers, may_defer, corrections, renamed }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Builds what the edits define, and makes them describe that. Gives what replaced views lack,
    /// for the next step to add.
    pub fn define(
        &mut self,
        edits: &mut Vec<Edit>,
        stored: &Stored,
        snapshot: &mut Snapshot,
    ) -> Result<Vec<(IndexId, Arc<Run>)>> {
        let before = self.catalog.clone();
        let order = documents::read_catalog(&mut self.catalog, edits)?;
        let relations = order.iter().map(|oid| self.catalog.relation(*oid));
        let derived: HashSet<IndexId> = relations.clone().flat_map(|it| derived_ids(it)).collect();
        for id in relations.flat_map(|it| it.roots()).chain([CLOCK]) {
            if stored.indexes.has_index(id) && !derived.contains(&id) {
                snapshot.take_index(id, &stored.indexes, id);
            }
        }
        let urgent =
            if self.may_defer && !order.is_empty() { self.urgent() } else { HashSet::default() };
        let mut lacking = Vec::new();
        for oid in order {
            let mut relation = Relation::clone(self.catalog.relation(oid));
            if matches!(relation.kind, RelationKind::MaterializedView(_)) {
                if self.may_defer && !urgent.contains(&oid) && self.is_slow(oid, snapshot) {
                    snapshot.suspend(relation.indexes[0].id, &refilling(&relation))?;
                } else {
                    let previous = before.get_relation(oid).map(|it| &**it);
                    lacking.extend(self.view(&mut relation, previous, stored, snapshot)?);
                }
            }
            self.further_indexes(&mut relation, stored, snapshot)?;
            self.catalog.restate(relation);
        }
        edits.extend(self.catalog.diff(&before));
        Ok(lacking)
    }

    /// The views that must not miss a commit, and all that they read.
    fn urgent(&self) -> HashSet<Oid> {
        let retained: HashSet<IndexId> =
            history::retained(&self.catalog).map(|(id, _)| id).collect();
        let views = self.catalog.relations().filter(|it| {
            it.upkeep.has_memory()
                || it.indexes.first().is_some_and(|own| retained.contains(&own.id))
        });
        self.catalog.foundations(views.map(|view| view.oid)).into_iter().collect()
    }

    fn is_slow(&self, view: Oid, snapshot: &Snapshot) -> bool {
        let below = self.catalog.foundations([view]);
        let mut below = below.iter().filter_map(|oid| self.catalog.get_relation(*oid));
        let own = below.clone().filter_map(|relation| relation.indexes.first());
        own.map(|own| snapshot.estimated_rows(own.id)).sum::<u64>() >= BACKGROUND_ROWS
            || below.any(|relation| is_refilling(relation, snapshot))
    }

    /// A view that cannot be filled is suspended alone, with the rows that it had.
    fn view(
        &mut self,
        view: &mut Relation,
        previous: Option<&Relation>,
        stored: &Stored,
        snapshot: &mut Snapshot,
    ) -> Result<Option<(IndexId, Arc<Run>)>> {
        let own = view.indexes[0].id;
        let is_new = !snapshot.has_stage(own);
        if is_new {
            snapshot.take_index(own, &stored.indexes, own);
        }
        let mut predecessor = Predecessor { stored, indexes: snapshot.clone(), is_new };
        if let Some(successor) = stored.swaps.get(&own) {
            predecessor.indexes.take_index(own, &stored.indexes, *successor);
        } else if let Some(previous) = previous.filter(|_| !is_new) {
            view.upkeep.accepted.clone_from(&previous.upkeep.accepted);
        }
        for accepted in &view.upkeep.accepted {
            let id = accepted.index;
            match self.renamed.get(&id).filter(|_| !stored.indexes.has_index(id)) {
                Some(now) => predecessor.indexes.take_index(id, snapshot, *now),
                None if stored.indexes.has_index(id) => {
                    predecessor.indexes.take_index(id, &stored.indexes, id)
                }
                None => {}
            }
        }

        let (mut next, mut filled) = (snapshot.clone(), view.clone());
        match catch_panic(|| self.fill(&mut filled, &predecessor, &mut next)) {
            Ok(lacking) => {
                (*snapshot, *view) = (next, filled);
                Ok(lacking.map(|run| (own, run)))
            }
            Err(error) if is_passing(&error) => Err(error),
            Err(error) => {
                if error.code() != REFILLING {
                    tracing::error!(
                        "suspending {}: {}",
                        self.catalog.describe(view.oid),
                        error.message()
                    );
                }
                // Under a name that no stage has, these wait for the view to be built again.
                for (accepted, number) in view.upkeep.accepted.iter_mut().zip(0u32..) {
                    let kept =
                        IndexId::fingerprint(&[view.oid, number].map(u32::to_le_bytes).concat());
                    snapshot.take_index(kept, &predecessor.indexes, accepted.index);
                    accepted.index = kept;
                }
                let hint = error.hint().unwrap_or(REFRESH_HINT).to_owned();
                snapshot.suspend(own, &error.with_hint(hint)).map(|()| None)
            }
        }
    }

    /// Gives what the view's readers lack, if it had any.
    fn fill(
        &mut self,
        view: &mut Relation,
        predecessor: &Predecessor,
        snapshot: &mut Snapshot,
    ) -> Result<Option<Arc<Run>>> {
        let own = view.indexes[0].id;
        let LoweredView { mut program, root, closing, accepted, .. } =
            self.lower(view, snapshot)?;
        let is_replaced = predecessor.stored.swaps.contains_key(&own);
        if snapshot.plan(own) == Some(&root) && !is_replaced {
            (view.upkeep.closing, view.upkeep.accepted) = (closing, accepted);
            return Ok(None);
        }
        let mut inheritance = Inheritance::default();
        let was_suspended = |id| {
            predecessor
                .stored
                .indexes
                .suspension(id)
                .or(predecessor.indexes.suspension(id))
                .is_some()
        };
        if let Some(closing) = closing.filter(|_| view.upkeep.keeps_windows) {
            // The old plan is unknown, so any suspended stage may have been one of this view's.
            let has_gap = was_suspended(own)
                || predecessor.stored.indexes.suspended_stages().next().is_some();
            inheritance.keep_windows(own, closing.column, has_gap);
        }
        let mut renamed = Vec::new();
        for (old, new) in successors(&view.upkeep.accepted, &accepted) {
            let Some(new) = new else { return Err(refilling(view)) };
            renamed.push((old.index, new.index));
            if !snapshot.has_stage(new.index) {
                let has_gap = was_suspended(own) || was_suspended(old.index);
                inheritance.keep_accepted(old.index, new.index, has_gap);
            }
        }

        let successor = if predecessor.is_new { own } else { IndexId::fingerprint(b"successor") };
        snapshot.set_index(successor, Index::default());
        program.add_as(successor, root);
        self.install(view, &program, snapshot)?;
        let differs =
            inheritance.hand_over(&predecessor.indexes, snapshot, successor, &self.workers)?;
        view.upkeep.keeps_windows = differs || outlives_its_rows(view, &self.catalog);
        (view.upkeep.closing, view.upkeep.accepted) = (closing, accepted);
        let lacking = match predecessor.is_new {
            true => None,
            false => Some(snapshot.swap(own, successor)?),
        };
        if predecessor.is_new && (!self.may_defer || snapshot.has_index(own.history())) {
            let old = predecessor.indexes.index(own).whole()?.negated();
            let gained = snapshot.index(own).whole()?.stacked(&old);
            self.corrections.insert(own, Run::merge(gained.runs().iter().map(Arc::as_ref)).into());
        }
        self.renamed.extend(renamed);
        Ok(lacking)
    }

    /// The plan must give rows like those that are stored. Otherwise the view needs a new index and
    /// its readers new plans, which takes a transaction.
    fn lower(&self, view: &mut Relation, snapshot: &Snapshot) -> Result<LoweredView> {
        let RelationKind::MaterializedView(query) = &view.kind else {
            unreachable!("it is a view")
        };
        let (query, own) = (query.get()?, &view.indexes[0]);
        let rows = |oid| {
            let present = || snapshot.estimated_rows(self.catalog.relation(oid).indexes[0].id);
            view.planned_rows.get(&oid).copied().unwrap_or_else(present)
        };
        if view.upkeep.build == 0 {
            view.upkeep.build = own.oid;
        }
        let (upkeep, program) = (&view.upkeep, Program::avoiding(snapshot.suspended_stages()));
        let lowered =
            lower::view(query.clone(), upkeep, &self.catalog, &rows, Some(&own.key), program)?;
        let types = query.output.iter().map(|(_, column)| &column.ty).chain(&lowered.hidden);
        if lowered.key != own.key
            || !types.eq(view.attributes.iter().map(|attribute| &attribute.ty))
            || upkeep.keeps_windows
                && upkeep.closing.is_some_and(|old| Some(old) != lowered.closing)
        {
            return Err(refilling(view));
        }
        Ok(lowered)
    }

    /// A gate ends as it was stored, so that the log's later moves of it apply.
    fn install(&self, view: &Relation, program: &Program, snapshot: &mut Snapshot) -> Result<()> {
        let Some(id) = view.upkeep.gate() else {
            return self.fill_stages(&view.name, program, snapshot);
        };
        let stored = Gate::read(snapshot.index(id)).unwrap_or_default();
        // Input takes two rounds to pass.
        let first = (stored.round - 2).max(0);
        let shut = Gate { round: first, ..stored };
        snapshot.set_index(id, shut.replacing(&Index::default()).into());
        self.fill_stages(&view.name, program, snapshot)?;
        for round in first + 1..=stored.round {
            let moved = Gate { round, ..stored }.replacing(snapshot.index(id));
            let changes: Changes = [(id, moved.into())].into();
            if !snapshot.rehearse(changes.clone(), program.root(), &self.workers)?.is_empty() {
                return Err(refilling(view));
            }
            snapshot.step(changes, Scope::For(&[program.root()]), &self.workers)?;
        }
        Ok(())
    }

    fn further_indexes(
        &self,
        relation: &mut Relation,
        stored: &Stored,
        snapshot: &mut Snapshot,
    ) -> Result<()> {
        for position in 1..relation.indexes.len() {
            let mut index = relation.indexes[position].clone();
            let (old, program) = (index.id, lower::index(relation, &mut index));
            // A table's rows and their keys are stored formats, and a plain index holds nothing else.
            let is_plain = relation.kind == RelationKind::Table
                && index.is_ordered()
                && index.held == relation.indexes[position].held;
            if is_plain && !snapshot.has_stage(index.id) && stored.indexes.has_index(old) {
                snapshot.adopt(&program, &stored.indexes, old)?;
            }
            let name = index.name.as_ref().unwrap_or(&relation.name);
            match catch_panic(|| self.fill_stages(name, &program, snapshot)) {
                Err(error) if !is_passing(&error) => snapshot.suspend(index.id, &error)?,
                filled => filled?,
            }
            relation.indexes[position] = index;
        }
        Ok(())
    }

    /// No client can connect yet, so progress goes to the log.
    fn fill_stages(&self, name: &str, program: &Program, snapshot: &mut Snapshot) -> Result<()> {
        if snapshot.has_stage(program.root()) {
            return Ok(());
        }
        let (relation, started) = (name.to_owned(), datetime::now());
        let task = Task {
            work: Work::Backfill,
            relation,
            session: None,
            started,
            progress: Arc::default(),
        };
        let interrupt = Canceller::default().arm(None, None).shared();
        let watcher = Watcher { interrupt, progress: task.progress.clone() };
        let (running, ended) = mpsc::channel::<()>();
        let report = move || {
            let mut pace = Pace::start();
            while ended.recv_timeout(pace.time_left()) == Err(mpsc::RecvTimeoutError::Timeout) {
                if pace.is_due() {
                    tracing::info!("{}", task.notice().message());
                }
            }
        };
        std::thread::Builder::new().name("progress".to_owned()).spawn(report)?;
        let installed = snapshot.install(program, &self.workers, Some(watcher));
        drop(running);
        installed
    }
}

/// Where a view's old rows are, and those that it had accepted.
struct Predecessor<'a> {
    stored: &'a Stored,
    indexes: Snapshot,
    /// The view's index has no stage and no reader yet.
    is_new: bool,
}

/// The names under which a relation's stages were stored.
fn derived_ids(relation: &Relation) -> impl Iterator<Item = IndexId> {
    let is_view = matches!(relation.kind, RelationKind::MaterializedView(_));
    let indexes = relation.indexes.iter().skip(usize::from(!is_view)).map(|index| index.id);
    indexes.chain(relation.upkeep.accepted.iter().map(|accepted| accepted.index))
}

/// A view is not to blame for a node that is down, or for a disk.
fn is_passing(error: &Error) -> bool {
    matches!(
        error.code(),
        SqlState::SERIALIZATION_FAILURE | SqlState::DISK_FULL | SqlState::IO_ERROR
    )
}
