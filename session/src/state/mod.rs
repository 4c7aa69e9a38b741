//! The part of a session that its functions reach while a query runs.

mod activity;
mod sessions;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use activity::Activity;
pub use activity::TransactionStatus;
use foldhash::HashMap;
use freshet_database::database::Shared;
use freshet_database::interrupt::Interrupt;
use freshet_database::locks::{LockManager, Mode, Resource};
use freshet_database::transaction::Transaction;
use freshet_database::version::{Counter, Version};
use freshet_sql::Catalog;
use freshet_sql::catalog::{FIRST_ROLE, Oid, TEMPORARY_PREFIX, denied};
use freshet_types::{Error, Result, SqlState};
use parking_lot::Mutex;
pub use sessions::{BUCKETS, Sessions};

use crate::settings::{Listed, SettingValues, Settings, check_settable};

pub struct SessionState {
    /// All of the database's, this one among them.
    pub(crate) peers: Arc<Sessions>,
    pub id: u32,
    pub temporary_schema: String,
    /// The name that the client gave, and the role that this meant.
    pub login: (String, Oid),
    pub activity: Activity,
    pub(crate) settings: Mutex<Settings>,
    /// The snapshots that its transaction has exported, by name.
    pub(crate) exported: Mutex<HashMap<String, Arc<Version>>>,
    /// The last that was worked out, with the version of the catalog and the user's name that gave it.
    identity: Mutex<Option<(u64, String, Identity)>>,
    plans_made: AtomicU64,
    sequences: Mutex<Drawn>,
    locks: Arc<LockManager>,
    advisory: Mutex<HashMap<Resource, Vec<Hold>>>,
    advisory_locks_taken: AtomicU64,
}

/// What a session is to a catalog.
#[derive(Clone, Copy)]
pub(crate) struct Identity {
    /// Whose privileges count.
    pub role: Oid,
    pub temporary_schema: Option<Oid>,
}

/// One of the times that an advisory lock was taken.
struct Hold {
    mode: Mode,
    /// It ends with its transaction or its savepoint.
    is_transient: bool,
    /// How many advisory locks the session had taken before.
    number: u64,
}

#[derive(Default)]
struct Drawn {
    current: HashMap<Oid, i64>,
    /// The sequence of the latest `nextval`.
    last: Option<Oid>,
    unlogged: Vec<Counter>,
}

impl SessionState {
    pub(crate) fn new(database: &Shared, peers: &Arc<Sessions>, id: u32, user: &str) -> Self {
        let catalog = &database.latest().catalog;
        let role = catalog.find_role(user).map_or(FIRST_ROLE, |role| role.oid);
        Self {
            peers: peers.clone(),
            id,
            temporary_schema: format!("{TEMPORARY_PREFIX}{id}"),
            login: (user.to_owned(), role),
            activity: Activity::new(),
            settings: Mutex::new(Settings::new(user, catalog.is_superuser(role))),
            exported: Mutex::default(),
            identity: Mutex::default(),
            plans_made: AtomicU64::new(0),
            sequences: Mutex::default(),
            locks: database.locks.clone(),
            advisory: Mutex::default(),
            advisory_locks_taken: AtomicU64::new(0),
        }
    }

    pub(crate) fn begin(&self, database: &Arc<Shared>) -> Transaction {
        Transaction::new(database.clone(), self.id, self.activity.dependencies.clone())
    }

    pub(crate) fn values(&self) -> Arc<SettingValues> {
        self.settings.lock().current().clone()
    }

    /// As `SHOW` prints it.
    pub(crate) fn setting(&self, name: &str) -> Result<String> {
        self.settings.lock().get(name).map(str::to_owned)
    }

    pub(crate) fn list_settings(&self) -> Vec<Listed> {
        self.settings.lock().list()
    }

    /// Whose privileges count.
    pub(crate) fn role(&self, settings: &SettingValues, catalog: &Catalog) -> Result<Oid> {
        Ok(self.identity(settings, catalog)?.role)
    }

    pub(crate) fn identity(&self, settings: &SettingValues, catalog: &Catalog) -> Result<Identity> {
        let mut last = self.identity.lock();
        if let Some((version, user, identity)) = &*last
            && *version == catalog.version()
            && user == settings.user()
        {
            return Ok(*identity);
        }
        let identity = Identity {
            role: self.find_role(settings.user(), catalog)?,
            temporary_schema: catalog.find_schema(&self.temporary_schema),
        };
        *last = Some((catalog.version(), settings.user().to_owned(), identity));
        Ok(identity)
    }

    /// Its schema for temporary objects, if it has made one.
    pub(crate) fn temporary_schema(&self, catalog: &Catalog) -> Option<Oid> {
        match &*self.identity.lock() {
            Some((version, _, last)) if *version == catalog.version() => last.temporary_schema,
            _ => catalog.find_schema(&self.temporary_schema),
        }
    }

    /// Sessions that differ in this are likely to bind a text differently.
    pub(crate) fn binding_digest(&self) -> u64 {
        let temporary_schema = self.identity.lock().as_ref().and_then(|it| it.2.temporary_schema);
        self.settings.lock().current().binding_digest ^ u64::from(temporary_schema.unwrap_or(0))
    }

    pub(crate) fn count_plan(&self) {
        self.plans_made.fetch_add(1, Relaxed);
    }

    pub(crate) fn plans_made(&self) -> u64 {
        self.plans_made.load(Relaxed)
    }

    pub(crate) fn find_role(&self, name: &str, catalog: &Catalog) -> Result<Oid> {
        let role =
            if name == self.login.0 { catalog.role(self.login.1) } else { catalog.find_role(name) };
        role.map(|role| role.oid).ok_or_else(|| {
            Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("role \"{name}\" does not exist"))
        })
    }

    /// Changes a setting in a transaction that is under way.
    pub(crate) fn set(
        &self,
        name: &str,
        value: Option<&str>,
        local: bool,
        catalog: &Catalog,
    ) -> Result<()> {
        let earlier = self.values();
        self.set_before_queries(name, value, local, catalog)?;
        self.values().check_modes_kept(&earlier)
    }

    pub(crate) fn set_before_queries(
        &self,
        name: &str,
        value: Option<&str>,
        local: bool,
        catalog: &Catalog,
    ) -> Result<()> {
        let role = self.role(&self.values(), catalog);
        check_settable(name, role.is_ok_and(|role| catalog.is_superuser(role)))?;
        self.assign(name, value, local, catalog)
    }

    /// Also changes what only superusers may, since one may have stored the value as a default.
    pub(crate) fn assign(
        &self,
        name: &str,
        value: Option<&str>,
        local: bool,
        catalog: &Catalog,
    ) -> Result<()> {
        let mut settings = self.settings.lock();
        let is_allowed = match (name, value) {
            ("role", Some(role)) if role != "none" => catalog.acts_as(
                self.find_role(settings.current().session_user(), catalog)?,
                self.find_role(role, catalog)?,
            ),
            ("session_authorization", Some(role)) => {
                self.find_role(role, catalog)? == self.login.1 || catalog.is_superuser(self.login.1)
            }
            _ => true,
        };
        if !is_allowed {
            return Err(denied(format!(
                "permission denied to set {} \"{}\"",
                name.replace('_', " "),
                value.unwrap_or_default()
            )));
        }
        settings.set(name, value, local)?;
        if name == "session_authorization" {
            settings.set("role", value.and(Some("none")), local)?;
        }
        if matches!(name, "role" | "session_authorization") {
            let is_superuser =
                self.role(settings.current(), catalog).is_ok_and(|role| catalog.is_superuser(role));
            settings.put("is_superuser", if is_superuser { "on" } else { "off" }, local)?;
        }
        Ok(())
    }

    pub(crate) fn note_drawn(&self, counter: Counter, value: i64) {
        self.sequences.lock().last = Some(counter.0);
        self.note_moved(counter, Some(value));
    }

    /// With the value that `currval` now gives, if any.
    pub(crate) fn note_moved(&self, counter: Counter, value: Option<i64>) {
        let mut drawn = self.sequences.lock();
        drawn.current.extend(value.map(|value| (counter.0, value)));
        if !drawn.unlogged.contains(&counter) {
            drawn.unlogged.push(counter);
        }
    }

    pub(crate) fn current_value(&self, sequence: Oid) -> Option<i64> {
        self.sequences.lock().current.get(&sequence).copied()
    }

    pub(crate) fn last_sequence(&self) -> Option<Oid> {
        self.sequences.lock().last
    }

    pub(crate) fn take_drawn(&self) -> Vec<Counter> {
        std::mem::take(&mut self.sequences.lock().unlogged)
    }

    pub(crate) fn forget_sequences(&self) {
        let mut drawn = self.sequences.lock();
        (drawn.current, drawn.last) = Default::default();
    }

    /// Without an interrupt, tells at once if the lock is not to be had.
    pub(crate) fn lock(
        &self,
        key: Resource,
        mode: Mode,
        is_transient: bool,
        waiting: Option<&Interrupt>,
    ) -> Result<bool> {
        let mut advisory = self.advisory.lock();
        let is_held = advisory.get(&key).into_iter().flatten().any(|hold| hold.mode >= mode);
        let is_taken = is_held || self.locks.acquire(self.id.into(), key, mode, waiting)?;
        if is_taken {
            let number = self.advisory_locks_taken.fetch_add(1, Relaxed);
            advisory.entry(key).or_default().push(Hold { mode, is_transient, number });
        }
        Ok(is_taken)
    }

    /// Tells whether the lock was held.
    pub(crate) fn unlock(&self, key: Resource, mode: Mode) -> bool {
        let mut advisory = self.advisory.lock();
        let Some(holds) = advisory.get_mut(&key) else { return false };
        let Some(position) = holds.iter().rposition(|hold| hold.mode == mode && !hold.is_transient)
        else {
            return false;
        };
        holds.remove(position);
        if !self.relax(key, holds) {
            advisory.remove(&key);
        }
        true
    }

    pub(crate) fn unlock_all(&self) {
        self.release(|hold| !hold.is_transient);
    }

    pub(crate) fn advisory_locks_taken(&self) -> u64 {
        self.advisory_locks_taken.load(Relaxed)
    }

    /// Releases the transaction's advisory locks that came after the session had taken so many.
    pub(crate) fn release_transient(&self, taken: u64) {
        self.release(|hold| hold.is_transient && hold.number >= taken);
    }

    pub(crate) fn end_transaction(&self, has_committed: bool) {
        self.settings.lock().end_transaction(has_committed);
        self.sequences.lock().unlogged.clear();
        self.exported.lock().clear();
        self.activity.dependencies.end_transaction();
        self.release_transient(0);
    }

    fn release(&self, ends: impl Fn(&Hold) -> bool) {
        self.advisory.lock().retain(|key, holds| {
            holds.retain(|hold| !ends(hold));
            self.relax(*key, holds)
        });
    }

    /// Tells whether anything is still held.
    fn relax(&self, key: Resource, holds: &[Hold]) -> bool {
        self.locks.relax(self.id.into(), key, holds.iter().map(|hold| hold.mode).max());
        !holds.is_empty()
    }
}
