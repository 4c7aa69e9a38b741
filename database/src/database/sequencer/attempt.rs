//! Stepping a group, and what is done when that takes long.
//!
//! A step works on a private version, so it holds nothing but the turn. Whoever has waited too long
//! for that takes it away, and the step goes on *aside*, under its statement's interrupt. It claims
//! its [`Footprint`]: commits that would change something there wait, so that it cannot starve, and all
//! others pass. When it ends, it has the next turn, and the version of that time adopts its result.
//!
//! A long step of several commits is abandoned instead, and each is then stepped by itself.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use freshet_engine::{Footprint, IndexId, catch_panic};
use freshet_sql::catalog::{CLOCK, RelationKind};
use freshet_storage::Record;
use freshet_types::{Error, Result, SqlState, datetime, interrupt};
use parking_lot::MutexGuard;

use super::proposal::Proposal;
use super::queue::Queue;
use super::{Commit, Few, Ticket};
use crate::database::Shared;
use crate::version::Version;
use crate::version::apply::Applied;

/// How long one commit's step may keep others waiting.
pub(super) const PATIENCE: Duration = Duration::from_millis(50);
/// The same for a group's, which is longer, since the work so far is then thrown away.
const GROUP_PATIENCE: Duration = Duration::from_millis(250);

/// One try at stepping a group.
pub(super) struct Attempt {
    pub tickets: Few<Arc<Ticket>>,
    /// The position of the ticket whose thread does the work.
    leader: usize,
    pub base: Arc<Version>,
    pub moves_clock: bool,
    pub started: Instant,
    /// Its result will not be used.
    is_abandoned: AtomicBool,
    /// It was set aside, and has the turn again.
    is_adopting: AtomicBool,
}

/// An attempt of one commit, which goes on without the turn.
pub(super) struct Aside {
    attempt: Arc<Attempt>,
    footprint: Footprint,
    blocks_definitions: bool,
}

/// A step that has taken long, and is still running.
pub struct LongStep {
    /// The view that it is working on, or else the table.
    pub relation: String,
    pub session: Option<u32>,
    pub started: i64,
    /// The sessions whose commits wait for it.
    pub blocked: Vec<u32>,
}

impl Attempt {
    pub fn leader(&self) -> &Arc<Ticket> {
        &self.tickets[self.leader]
    }

    /// A quick step is never cancelled, since other transactions may have built on its commit.
    fn check(&self) -> Result<()> {
        if self.is_abandoned.load(Relaxed) {
            return Err(Error::new(SqlState::QUERY_CANCELED, "the step is abandoned"));
        }
        if let [ticket] = &self.tickets[..]
            && let Some(interrupt) = &ticket.interrupt
            && self.started.elapsed() >= PATIENCE
        {
            return interrupt();
        }
        Ok(())
    }

    /// The version that has the stages which it runs.
    fn graph(&self) -> &Version {
        self.leader().commit.draft.as_ref().map_or(&self.base, |draft| draft.version())
    }

    fn footprint(&self) -> Footprint {
        let mut changed = Vec::new();
        for ticket in &self.tickets {
            changed.extend(ticket.commit.changed(self.graph()));
        }
        let footprint = self.base.snapshot.footprint(changed.iter().copied());
        let Some(draft) = &self.leader().commit.draft else { return footprint };
        // Each of the two graphs may have stages that the other lacks.
        changed.extend(draft.built().iter().chain(draft.swaps().keys()));
        footprint.union(draft.version().snapshot.footprint(changed))
    }
}

impl Commit {
    /// It changes nothing but the clock.
    fn is_tick(&self) -> bool {
        self.changes.rows.is_empty()
            && self.draft.is_none()
            && self.documents.is_empty()
            && self.sequences.is_empty()
            && !self.moves_watermarks
    }

    /// The indexes that its record may change. Only a tick cannot do without the clock.
    fn changed(&self, version: &Version) -> Vec<IndexId> {
        let tables = self.changes.rows.iter().map(|(id, _)| id.truncated().unwrap_or(*id));
        let mut changed: Vec<IndexId> = tables.collect();
        for (id, table) in version.watermarked.iter() {
            if self.moves_watermarks || changed.contains(id) {
                changed.extend([table.mark(), table.times_ahead()].into_iter().flatten());
            }
        }
        if self.is_tick() {
            changed.push(CLOCK);
        }
        changed
    }
}

impl Aside {
    pub fn blocks(&self, commit: &Commit, stepped: &Version) -> bool {
        commit.draft.is_some() && self.blocks_definitions
            || commit.changed(stepped).into_iter().any(|id| self.footprint.claims(id))
    }

    /// Whether a commit that has passed it makes its result useless. Only DDL can.
    fn is_outdated_by(&self, before: &Version, record: &Record, after: &Applied) -> bool {
        let installed = record.installed.iter().map(|(id, _)| IndexId(*id));
        after.changes.keys().copied().chain(installed).any(|id| self.footprint.claims(id))
            || after.redefinition.has_changed_catalog
                && (self.attempt.leader().commit.draft.is_some()
                    || !before.snapshot.has_same_stages(&after.version.snapshot, &self.footprint))
    }
}

impl Queue {
    /// Gives the turn to the commits at these positions.
    pub(super) fn begin_step(&mut self, group: &[usize], leader: usize) -> Arc<Attempt> {
        let mut moves_clock = self.stepped.snapshot.has_readers(CLOCK);
        let mut tickets = Few::with_capacity(group.len());
        for position in group {
            let waiting = &mut self.waiting[*position];
            waiting.is_taken = true;
            if let Some(draft) = &waiting.ticket.commit.draft {
                moves_clock |= draft.version().snapshot.has_readers(CLOCK);
            }
            moves_clock &= !waiting.skips_clock;
            tickets.push(waiting.ticket.clone());
        }
        let attempt = Arc::new(Attempt {
            tickets,
            leader,
            base: self.stepped.clone(),
            moves_clock: moves_clock && !self.asides.iter().any(|it| it.footprint.claims(CLOCK)),
            started: Instant::now(),
            is_abandoned: AtomicBool::new(false),
            is_adopting: AtomicBool::new(false),
        });
        self.step.insert(attempt).clone()
    }

    /// Takes the turn from a step that has had it for too long.
    pub(super) fn overtake_long_step(&mut self) {
        let Some(attempt) = &self.step else { return };
        let patience = if attempt.tickets.len() > 1 { GROUP_PATIENCE } else { PATIENCE };
        if attempt.started.elapsed() < patience || attempt.is_adopting.load(Relaxed) {
            return;
        }
        let attempt = attempt.clone();
        if attempt.tickets.len() > 1 {
            return self.split(&attempt);
        }
        let position = self.position(attempt.leader()).expect("the attempt is not abandoned");
        let (waiting, commit) = (&mut self.waiting[position], &attempt.leader().commit);
        if attempt.moves_clock && !commit.is_tick() {
            (waiting.skips_clock, waiting.is_alone) = (true, true);
            return self.abandon(&attempt);
        }
        let blocks_definitions = waiting.is_redone || commit.draft.is_some();
        self.asides.push(Aside { footprint: attempt.footprint(), attempt, blocks_definitions });
        self.step = None;
    }

    /// Whether a commit is waiting for another's long step, and so may be cancelled.
    pub(super) fn is_behind_long_step(&self, ticket: &Arc<Ticket>) -> bool {
        !self.asides.is_empty()
            && self.position(ticket).is_some_and(|at| !self.waiting[at].is_taken)
    }

    fn split(&mut self, attempt: &Arc<Attempt>) {
        for ticket in &attempt.tickets {
            if let Some(position) = self.position(ticket) {
                self.waiting[position].is_alone = true;
            }
        }
        self.abandon(attempt);
    }

    /// The leader's commit stays taken until its thread has stopped and can be woken again.
    fn abandon(&mut self, attempt: &Arc<Attempt>) {
        attempt.is_abandoned.store(true, Relaxed);
        self.step.take_if(|step| Arc::ptr_eq(step, attempt));
        self.asides.retain(|aside| !Arc::ptr_eq(&aside.attempt, attempt));
        for ticket in attempt.tickets.iter().filter(|it| !Arc::ptr_eq(it, attempt.leader())) {
            self.put_back(ticket);
        }
    }

    fn put_back(&mut self, ticket: &Arc<Ticket>) {
        if let Some(position) = self.position(ticket) {
            self.waiting[position].is_taken = false;
        }
    }

    pub(super) fn abandon_all(&mut self) {
        let asides = std::mem::take(&mut self.asides).into_iter().map(|aside| aside.attempt);
        for attempt in asides.chain(self.step.take()) {
            self.abandon(&attempt);
        }
    }

    /// Called before `applied` follows the stepped version.
    pub(super) fn abandon_outdated(&mut self, record: &Record, applied: &Applied) {
        let is_outdated = |aside: &&Aside| aside.is_outdated_by(&self.stepped, record, applied);
        let outdated = self.asides.iter().filter(is_outdated).map(|aside| aside.attempt.clone());
        for attempt in outdated.collect::<Vec<_>>() {
            if let Some(position) = self.position(attempt.leader()) {
                self.waiting[position].is_redone = true;
            }
            self.abandon(&attempt);
        }
    }
}

impl Shared {
    /// Does a turn's step, and gives the queue as it is afterwards.
    pub(super) fn step(&self, attempt: &Arc<Attempt>) -> MutexGuard<'_, Queue> {
        let mut outcome = self.interruptibly(attempt, || Proposal::step(self, attempt));
        let mut queue = self.sequencer.queue.lock();
        let is_aside = queue.asides.iter().any(|aside| Arc::ptr_eq(&aside.attempt, attempt));
        if is_aside && outcome.is_ok() {
            self.sequencer.await_turn(&mut queue, true);
            if !attempt.is_abandoned.load(Relaxed) {
                attempt.is_adopting.store(true, Relaxed);
                queue.asides.retain(|aside| !Arc::ptr_eq(&aside.attempt, attempt));
                queue.step = Some(attempt.clone());
                let base = queue.stepped.clone();
                outcome = MutexGuard::unlocked(&mut queue, || {
                    let (proposal, stepped) = outcome?;
                    catch_panic(|| proposal.adopt(self, attempt, &base, stepped))
                });
            }
        }
        match outcome {
            _ if attempt.is_abandoned.load(Relaxed) => queue.put_back(attempt.leader()),
            Ok((proposal, applied)) => {
                queue.install(attempt, proposal, applied);
                self.note_merges(&queue.stepped);
            }
            // Only the commits that fail by themselves are to blame.
            Err(_) if attempt.tickets.len() > 1 => {
                queue.split(attempt);
                queue.put_back(attempt.leader());
            }
            Err(error) => {
                queue.abandon(attempt);
                queue.withdraw(attempt.leader(), error);
            }
        }
        self.sequencer.show(&queue);
        queue
    }

    /// A cluster's steps are never stopped, since their work is on other nodes.
    fn interruptibly<T>(
        &self,
        attempt: &Arc<Attempt>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut scope = None;
        if self.nodes.is_none() {
            let attempt = attempt.clone();
            scope = Some(interrupt::enter_lazily(Arc::new(move || attempt.check())));
        }
        let outcome = catch_panic(work);
        drop(scope);
        outcome
    }

    pub fn long_steps(&self) -> Vec<LongStep> {
        let queue = self.sequencer.queue.lock();
        let mut found = Vec::new();
        for aside in &queue.asides {
            let waiting = queue.waiting.iter().filter(|waiting| !waiting.is_taken);
            let commits = waiting.map(|waiting| &waiting.ticket.commit);
            let blocked = commits.filter(|commit| aside.blocks(commit, &queue.stepped));
            found.push((aside.attempt.clone(), blocked.filter_map(|it| it.session).collect()));
        }
        if let Some(step) = queue.step.as_ref().filter(|step| step.started.elapsed() >= PATIENCE) {
            found.push((step.clone(), Vec::new()));
        }
        drop(queue);
        let describe = |(attempt, blocked): (Arc<Attempt>, Vec<u32>)| {
            Some(LongStep {
                relation: busy_relation(&attempt)?,
                session: attempt.leader().commit.session,
                started: datetime::now() - attempt.started.elapsed().as_micros() as i64,
                blocked,
            })
        };
        found.into_iter().filter_map(describe).collect()
    }
}

/// The relation whose stage is running. Between stages, a view that the step reaches, or a table.
fn busy_relation(attempt: &Attempt) -> Option<String> {
    let (Version { catalog, snapshot, .. }, footprint) = (attempt.graph(), attempt.footprint());
    let running = snapshot.running_stage(&footprint);
    let reached = catalog.relations().filter_map(|relation| {
        let mut ids = relation.indexes.iter().map(|index| index.id);
        let is_reached = ids.clone().any(|id| footprint.writes(id));
        let is_running = is_reached
            && running.is_some_and(|stage| ids.any(|id| snapshot.stages_of(id).contains(&stage)));
        let is_view = matches!(relation.kind, RelationKind::MaterializedView(_));
        is_reached.then_some(((!is_running, !is_view), relation))
    });
    reached.min_by_key(|(rank, _)| *rank).map(|(_, relation)| relation.name.clone())
}
