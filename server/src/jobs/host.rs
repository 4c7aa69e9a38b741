//! What the database does for a source's connector.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_connectors::{Evolution, Host, Row, Table, restart};
use freshet_database::database::Commit;
use freshet_database::database::connectors::{lock, table_of};
use freshet_database::locks::Mode;
use freshet_database::monitor::{Task, Work};
use freshet_database::version::notes::Note;
use freshet_database::version::rejections::Rejection;
use freshet_database::version::{TableChanges, Version};
use freshet_engine::IndexId;
use freshet_sql::catalog::Relation;
use freshet_sql::{ColumnEdit, Parsed};
use freshet_types::{Error, Result, Type, datetime};

use super::Definition;
use super::pending::Pending;
use super::rejected::Rejected;

pub(super) struct SourceHost<'a> {
    definition: Definition<'a>,
    group: &'a str,
    tables: Vec<Table>,
    paused: Vec<bool>,
    rows: Vec<Pending>,
    documents: BTreeMap<String, Option<Arc<[u8]>>>,
    rejected: Vec<Rejected>,
    /// For each table, until it has caught up or is paused.
    tasks: Vec<Option<Arc<Task>>>,
}

fn json(value: &impl serde::Serialize) -> Option<Arc<[u8]>> {
    Some(serde_json::to_vec(value).expect("plain data").into())
}

impl<'a> SourceHost<'a> {
    pub fn new(mut definition: Definition<'a>, group: &'a str) -> Result<Self> {
        let (version, mut tables) = (definition.check()?, Vec::new());
        for (source, opened) in definition.relations.iter().zip(&definition.options) {
            let saved = version.document(&Note(source.oid).version());
            let is_altered =
                saved.is_some_and(|saved| Some(saved) != json(&source.schema_version).as_deref());
            let saved = saved.and_then(|saved| serde_json::from_slice::<u32>(saved).ok());
            let reloaded_at = source.link.as_ref().map_or(0, |link| link.reloaded_at);
            let is_reloaded = saved.is_some_and(|saved| saved < reloaded_at);
            tables.push(Table { is_altered, is_reloaded, ..table_of(source, &opened.options)? });
        }
        let task = |source: &Arc<Relation>| {
            Some(definition.shared.monitor.start(Work::Snapshot, &source.name, None))
        };
        Ok(Self {
            tasks: definition.relations.iter().map(task).collect(),
            rows: definition.relations.iter().cloned().map(Pending::new).collect(),
            paused: vec![false; tables.len()],
            documents: BTreeMap::new(),
            rejected: tables.iter().map(|_| Rejected::default()).collect(),
            definition,
            group,
            tables,
        })
    }

    fn note(&self, table: usize) -> Note {
        Note(self.definition.relations[table].oid)
    }

    fn latest(&self) -> Arc<Version> {
        self.definition.shared.latest()
    }

    fn active(&self) -> impl Iterator<Item = u32> {
        self.definition
            .relations
            .iter()
            .zip(&self.paused)
            .filter(|(_, is_paused)| !**is_paused)
            .map(|(source, _)| source.oid)
    }

    fn alteration(&self, table: usize, evolution: &Evolution) -> Result<Parsed> {
        let mut edits = Vec::new();
        for field in &evolution.added {
            let (ty, default) = (field.ty.clone().unwrap_or(Type::Text), field.default.as_deref());
            edits.push(ColumnEdit::Add { name: &field.label, ty, default });
        }
        for (column, ty) in &evolution.widened {
            let name = &self.tables[table].columns[*column].name;
            edits.push(ColumnEdit::Widen { name, ty: ty.clone() });
        }
        edits.extend(evolution.dropped.iter().map(|name| ColumnEdit::Drop { name }));
        let catalog = &self.latest().catalog;
        let source = catalog.get_relation(self.definition.relations[table].oid);
        Parsed::evolve(source.ok_or_else(restart)?, edits, catalog)
    }
}

impl Host for SourceHost<'_> {
    fn group(&self) -> &str {
        self.group
    }

    fn tables(&self) -> &[Table] {
        &self.tables
    }

    fn evolve(&mut self, table: usize, evolution: &Evolution) -> Result<()> {
        self.definition.check()?;
        let source = self.definition.relations[table].clone();
        let mut session = self.definition.jobs.session().ok_or_else(restart)?;
        session.run(self.alteration(table, evolution)?)?;
        let steps = evolution.added.len() + evolution.widened.len() + evolution.dropped.len();
        let expected = source.schema_version + steps as u32;
        let transaction = session.transaction();
        let altered = transaction.latest()?.catalog.get_relation(source.oid).cloned();
        // Otherwise somebody else has altered it too.
        let altered =
            altered.filter(|altered| altered.schema_version == expected).ok_or_else(restart)?;
        if !self.tables[table].is_altered {
            transaction.documents.push((Note(source.oid).version(), json(&expected)));
        }
        session.sync()?;
        self.tables[table] = Table {
            is_altered: self.tables[table].is_altered,
            is_reloaded: self.tables[table].is_reloaded,
            ..table_of(&altered, &self.tables[table].options)?
        };
        self.definition.relations[table] = altered.clone();
        self.definition.check()?;
        if self.rows[table].redefine(altered) { Ok(()) } else { Err(restart()) }
    }

    fn replace(&mut self, table: usize, old: Option<&Row>, new: Option<Row>) -> Result<()> {
        let latest = self.latest();
        self.tasks[table].iter().for_each(|task| task.progress.advance(1));
        self.rows[table].replace(&latest.snapshot, old, new)
    }

    fn find(&mut self, table: usize, like: &Row) -> Option<Row> {
        let latest = self.latest();
        self.rows[table].find(&latest.snapshot, like)
    }

    fn clear(&mut self, table: usize, origin: Option<&[u8]>) {
        let latest = self.latest();
        self.rows[table].clear(&latest.snapshot, origin).unwrap_or_else(|error| error.unwind());
        self.rejected[table].clear(origin);
    }

    fn reject(&mut self, table: usize, origin: &[u8], place: String, cause: &Error) {
        // A record may hold NUL, which no text may.
        let printable = |text: &str| text.replace('\0', "\\0");
        let redacted = self.definition.options[table].redact(cause.clone());
        let mut cause = Error::new(redacted.code(), printable(redacted.message()));
        if let Some(detail) = redacted.detail() {
            cause = cause.with_detail(printable(detail));
        }
        if let Some(hint) = redacted.hint() {
            cause = cause.with_hint(printable(hint));
        }
        let rejection = Rejection { place: printable(&place), cause, time: datetime::now() };
        self.rejected[table].add(origin, &rejection);
    }

    fn retract_rejection(&mut self, table: usize, origin: &[u8]) -> bool {
        let (id, latest) =
            (IndexId::rejections(self.definition.relations[table].oid), self.latest());
        self.rejected[table].retract(latest.snapshot.index(id), origin)
    }

    fn positions(&self, table: usize) -> Vec<(String, Vec<u8>)> {
        let (prefix, latest) = (self.note(table).position(""), self.latest());
        latest.documents(&prefix).map(|(name, json)| (name.to_owned(), json.to_vec())).collect()
    }

    fn set_position(&mut self, table: usize, name: &str, json: Option<Vec<u8>>) {
        self.documents.insert(self.note(table).position(name), json.map(Arc::from));
    }

    fn commit(&mut self) -> Result<()> {
        if self.documents.is_empty()
            && self.rows.iter().all(Pending::is_empty)
            && self.rejected.iter().all(Rejected::is_empty)
        {
            return Ok(());
        }
        let shared = self.definition.shared;
        let mut rows: Vec<_> =
            self.rows.iter_mut().filter_map(|rows| Some((rows.id(), rows.take()?))).collect();
        let sources = self.definition.relations.iter().map(|source| source.oid);
        let _locks = lock(shared, sources, Mode::Write)?;
        let version = self.definition.check()?;
        for (source, table) in self.definition.relations.iter().zip(&mut self.tables) {
            (table.is_altered, table.is_reloaded) = (false, false);
            self.documents.insert(Note(source.oid).version(), json(&source.schema_version));
        }
        for (source, rejected) in self.definition.relations.iter().zip(&mut self.rejected) {
            let id = IndexId::rejections(source.oid);
            rows.extend(rejected.take(version.snapshot.index(id)).map(|run| (id, Arc::new(run))));
        }
        let edits = std::mem::take(&mut self.documents).into_iter();
        let documents: Vec<_> = edits
            .filter(|(name, contents)| version.document(name) != contents.as_deref())
            .collect();
        drop(version);
        if !rows.is_empty() || !documents.is_empty() {
            let changes = TableChanges { rows, ..TableChanges::default() };
            shared.commit(Commit { changes, documents, ..Commit::default() })?;
            self.active().for_each(|source| shared.connectors.statuses.recover(source));
        }
        Ok(())
    }

    fn discard(&mut self) {
        self.rows = self.definition.relations.iter().cloned().map(Pending::new).collect();
        self.documents.clear();
        self.rejected.fill_with(Rejected::default);
    }

    fn report(&mut self, backlog: u64) {
        if backlog == 0 {
            self.tasks.fill(None);
        }
        self.active()
            .for_each(|source| self.definition.shared.connectors.statuses.report(source, backlog));
    }

    fn report_retained(&mut self, bytes: u64) {
        for source in &self.definition.relations {
            self.definition.shared.connectors.statuses.report_retained(source.oid, bytes);
        }
    }

    fn pause(&mut self, table: usize, cause: &Error) {
        (self.paused[table], self.tasks[table]) = (true, None);
        let cause = self.definition.options[table].redact(cause.clone());
        self.definition.shared.connectors.statuses.fail(&self.definition.relations[table], &cause);
    }

    fn wait(&mut self, duration: Duration) -> Result<()> {
        self.definition.wait(duration)
    }
}
