//! The threads that run sources and sinks: one for each sink, source or group of sources.
//!
//! A thread reads its definition from the catalog, and runs a connector until that fails or the
//! definition changes. Then it starts over from what was last committed. The same goes for the other
//! work that commits without a client: that of views that call models, and of timers.

mod host;
mod models;
mod notes;
mod pending;
mod sink;
mod source;
mod status;
mod timers;
mod trailing;
mod vault;

use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use freshet_engine::{IndexId, Run};
use freshet_sql::catalog::{CLOCK, Oid, Relation, RelationKind};
use freshet_types::{Error, Result, SqlState};
use models::Models;
pub(crate) use notes::{Note, Rejection, is_note};
use parking_lot::{Condvar, Mutex};
pub(crate) use sink::{delivered, max_backlog, outlet};
pub(crate) use source::table_of;
pub(crate) use status::Statuses;
pub(crate) use trailing::{backlog, next_round, trailing_views};
pub(crate) use vault::{KEY_FILE, Opened, Vault};

use crate::database::{Commit, Shared, TableChanges, Version, WeakDatabase};
use crate::panics::catch_panic;
use crate::transaction::{Locks, Mode};
use crate::{Canceller, Database, STACK_BYTES};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const MAX_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Source(Oid),
    Group(String),
    Sink(Oid),
    Trailing(Oid),
    Expiry(Oid),
    Clock,
}

impl Task {
    fn of(relation: &Relation) -> Option<Self> {
        Some(match (&relation.kind, &relation.link) {
            (RelationKind::Sink { .. }, _) => Self::Sink(relation.oid),
            (RelationKind::Table, Some(link)) => {
                link.identity.clone().map_or(Self::Source(relation.oid), Self::Group)
            }
            _ if relation.upkeep.trails => Self::Trailing(relation.oid),
            _ => relation.timing.ttl.map(|_| Self::Expiry(relation.oid))?,
        })
    }

    /// A group without sources is one until it has cleaned up after itself.
    fn all(version: &Version) -> impl Iterator<Item = Self> {
        let groups = version.documents(Note::GROUPS).map(|(name, _)| Self::Group(name.to_owned()));
        let clock = version.snapshot.has_readers(CLOCK).then_some(Self::Clock);
        version
            .catalog
            .relations()
            .filter_map(|relation| Self::of(relation))
            .chain(groups)
            .chain(clock)
    }

    fn relations(&self, version: &Version) -> Vec<Arc<Relation>> {
        match self {
            Self::Clock => Vec::new(),
            Self::Source(oid) | Self::Sink(oid) | Self::Trailing(oid) | Self::Expiry(oid) => {
                version.catalog.get_relation(*oid).cloned().into_iter().collect()
            }
            Self::Group(_) => version
                .catalog
                .relations()
                .filter(|it| Self::of(it).as_ref() == Some(self))
                .cloned()
                .collect(),
        }
    }
}

pub(crate) struct Links {
    pub vault: Vault,
    pub statuses: Statuses,
    models: Models,
    database: OnceLock<WeakDatabase>,
    state: Mutex<State>,
    redefined: Condvar,
    /// A relation that has history has changed, or a view that calls models may have a backlog.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    running: HashSet<Task>,
    is_stopping: bool,
}

impl Links {
    pub fn new(data: &Path) -> Self {
        Self {
            vault: Vault::new(data),
            models: Models::new(data),
            statuses: Statuses::default(),
            database: OnceLock::new(),
            state: Mutex::default(),
            redefined: Condvar::new(),
            changed: Condvar::new(),
        }
    }

    pub fn start(&self, database: &Database) {
        self.database.get_or_init(|| database.downgrade());
        self.note_definitions(&database.shared.latest());
    }

    fn database(&self) -> Option<Database> {
        self.database.get()?.upgrade()
    }

    /// The threads are not waited for: one may be stuck on a network, and none can commit any more.
    pub fn stop(&self) {
        self.state.lock().is_stopping = true;
        self.redefined.notify_all();
        self.changed.notify_all();
    }

    /// Starts what a version's catalog has that is not running.
    pub fn note_definitions(&self, version: &Version) {
        let Some(shared) =
            self.database.get().map(|database| &database.shared).and_then(Weak::upgrade)
        else {
            return;
        };
        self.models.retain(&version.catalog);
        let mut state = self.state.lock();
        for task in Task::all(version) {
            if !state.is_stopping && !state.running.contains(&task) {
                let (shared, own) = (shared.clone(), task.clone());
                let builder = std::thread::Builder::new()
                    .name("connector".to_owned())
                    .stack_size(STACK_BYTES);
                match builder.spawn(move || supervise(&shared, &own)) {
                    Ok(_) => _ = state.running.insert(task),
                    Err(cause) => tracing::error!("cannot start a background task: {cause}"),
                }
            }
        }
        self.redefined.notify_all();
        self.changed.notify_all();
    }

    /// Wakes whoever may have work: sinks if a history grew, and views that call models.
    pub fn note_changes(&self, has_history_grown: bool) {
        let state = self.state.lock();
        if has_history_grown || state.running.iter().any(|task| matches!(task, Task::Trailing(_))) {
            self.changed.notify_all();
        }
    }

    /// Waits until `is_over`, or for the time to pass.
    fn wait(&self, event: &Condvar, patience: Duration, is_over: impl Fn() -> bool) -> Result<()> {
        let mut state = self.state.lock();
        if !patience.is_zero() {
            event.wait_while_for(&mut state, |state| !state.is_stopping && !is_over(), patience);
        }
        if state.is_stopping {
            Err(Error::new(SqlState::ADMIN_SHUTDOWN, "the database is closing"))
        } else {
            Ok(())
        }
    }
}

/// What a thread was started with. It fails as soon as the catalog says something else.
struct Definition<'a> {
    shared: &'a Arc<Shared>,
    task: &'a Task,
    relations: Vec<Arc<Relation>>,
    options: Vec<Opened>,
    /// The catalog that was last found to agree.
    catalog: u64,
}

impl<'a> Definition<'a> {
    fn read(shared: &'a Arc<Shared>, task: &'a Task, version: &Version) -> Result<Self> {
        let relations = task.relations(version);
        let linked = relations.iter().filter(|it| it.link.is_some());
        let options = linked.map(|it| shared.links.vault.options(it, &version.catalog));
        let options = options.collect::<Result<_>>()?;
        Ok(Self { shared, task, relations, options, catalog: version.catalog.version() })
    }

    /// The latest version, if it still has this definition.
    fn check(&mut self) -> Result<Arc<Version>> {
        self.shared.links.wait(&self.shared.links.redefined, Duration::ZERO, || true)?;
        let version = self.shared.latest();
        if version.catalog.version() != self.catalog {
            let now = Self::read(self.shared, self.task, &version)?;
            let stamp = |relation: &Arc<Relation>| (relation.oid, relation.schema_version);
            if !now.relations.iter().map(stamp).eq(self.relations.iter().map(stamp))
                || now.options != self.options
            {
                return Err(freshet_connectors::restart());
            }
            *self = now;
        }
        Ok(version)
    }

    fn wait(&mut self, duration: Duration) -> Result<()> {
        let (shared, deadline) = (self.shared, Instant::now() + duration);
        loop {
            self.check()?;
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(());
            }
            shared.links.wait(&shared.links.redefined, left, || {
                shared.latest().catalog.version() != self.catalog
            })?;
        }
    }
}

/// Commits changes to an index that goes with a relation, unless that is no longer the one meant.
fn commit_rows(
    shared: &Shared,
    oid: Oid,
    is_meant: impl Fn(&Relation) -> bool,
    rows: (IndexId, Arc<Run>),
) -> Result<()> {
    let mut locks = Locks::new(shared.locks.clone(), shared.counters.allocate_session());
    locks.lock_object(oid, Mode::Reference, &Canceller::default().arm(None, None))?;
    if !shared.latest().catalog.get_relation(oid).is_some_and(|now| is_meant(now)) {
        return Err(freshet_connectors::restart());
    }
    let changes = TableChanges { rows: vec![rows], ..TableChanges::default() };
    shared.commit(Commit { changes, ..Commit::default() }).map(drop)
}

fn supervise(shared: &Arc<Shared>, task: &Task) {
    let (links, mut delay) = (&shared.links, FIRST_DELAY);
    loop {
        let mut state = links.state.lock();
        let version = shared.latest();
        if state.is_stopping || Task::all(&version).all(|other| other != *task) {
            state.running.remove(task);
            return links.statuses.retain(&version.catalog);
        }
        drop(state);
        let (relations, catalog, started) =
            (task.relations(&version), version.catalog.version(), Instant::now());
        let definition = Definition::read(shared, task, &version);
        drop(version);
        let outcome = definition.and_then(|definition| {
            let options = definition.options.clone();
            let run = || match task {
                Task::Sink(_) => sink::run(definition),
                Task::Source(_) | Task::Group(_) => source::run(definition),
                Task::Trailing(view) => trailing::run(shared, *view),
                Task::Expiry(table) => timers::expire(shared, *table),
                Task::Clock => timers::tick(shared),
            };
            catch_panic(run)
                .map_err(|error| options.iter().fold(error, |error, it| it.redact(error)))
        });
        let Err(error) = outcome else { continue };
        let lacks_node = shared.nodes.is_some()
            && error.code() == SqlState::SERIALIZATION_FAILURE
            && error != freshet_connectors::restart();
        let is_trouble = lacks_node || !matches!(&error.code().as_str()[..2], "40" | "57");
        if is_trouble {
            relations.iter().for_each(|relation| links.statuses.fail(relation, &error));
        }
        if !is_trouble || started.elapsed() > 2 * MAX_DELAY {
            delay = FIRST_DELAY;
        }
        let pause = if is_trouble {
            delay.mul_f64(rand::random_range(0.75..1.25))
        } else {
            FIRST_DELAY / 5
        };
        // The next round sees that the database is closing.
        let _ = links.wait(&links.redefined, pause, || {
            is_trouble && shared.latest().catalog.version() != catalog
        });
        delay = MAX_DELAY.min(2 * delay);
    }
}
