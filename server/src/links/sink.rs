//! Runs a sink: reads its relation's history from the last commit that was delivered.

use std::time::Duration;

use freshet_connectors::{Events, Options, Outlet, Sink, Wait};
use freshet_engine::{CHUNK_ROWS, Delta, Entry};
use freshet_sql::Catalog;
use freshet_sql::catalog::{Relation, RelationKind};
use freshet_storage::{Run, RunBuilder};
use freshet_types::row::Cell;
use freshet_types::{Error, Field, Result, SqlState, row};
use parking_lot::Mutex;

use super::{Definition, Links, Note, lock};
use crate::database::{Commit, History, Version};
use crate::transaction::Mode;

/// A delivery ends with the commit that brings it to this many changes.
const DELIVERY_ROWS: usize = 100_000;
/// The changes that may wait for a sink, unless it says otherwise.
const MAX_BACKLOG: usize = 100_000_000;
/// A view's error can come and go with no change to its rows, and that wakes nobody.
const PATIENCE: Duration = Duration::from_secs(1);

/// The relation that a sink reads, and where the sink's columns are in it.
fn source_of<'a>(sink: &Relation, catalog: &'a Catalog) -> (&'a Relation, Vec<usize>) {
    let RelationKind::Sink { of, .. } = sink.kind else { unreachable!("it is a sink") };
    let relation = catalog.relation(of);
    let position =
        |id| relation.attributes.iter().position(|it| it.id == id).expect("a column in use");
    (relation, sink.attributes.iter().map(|attribute| position(attribute.id)).collect())
}

pub(crate) fn outlet(sink: &Relation, catalog: &Catalog) -> Outlet {
    let (relation, positions) = source_of(sink, catalog);
    let field = |(own, at): (&freshet_sql::catalog::Attribute, &usize)| {
        Field::new(&own.name, relation.attributes[*at].ty.clone())
    };
    let key = relation.primary_key().and_then(|index| {
        index.key.iter().map(|(at, _)| positions.iter().position(|it| it == at)).collect()
    });
    Outlet {
        name: sink.name.clone(),
        identity: sink.link.as_ref().and_then(|link| link.identity.clone()).unwrap_or_default(),
        fields: sink.attributes.iter().zip(&positions).map(field).collect(),
        key: key.unwrap_or_default(),
    }
}

fn sent(sink: &Relation, version: &Version) -> Option<u64> {
    serde_json::from_slice(version.document(&Note(sink.oid).sent())?).ok()
}

/// The commit after which a sink needs its relation's history: at first, the one that created it.
pub(crate) fn delivered(sink: &Relation, version: &Version) -> u64 {
    sent(sink, version).or_else(|| Some(version.layouts(sink.oid).first()?.1.commit)).unwrap_or(0)
}

pub(crate) fn max_backlog(options: &Options) -> Result<usize> {
    options.count("max_backlog", MAX_BACKLOG)
}

impl Links {
    /// The commit after which a history is held for a sink, unless that has fallen too far behind.
    /// No backlog is too long for a sink that is paused, or that waits for its secrets.
    pub fn held(&self, sink: &Relation, history: History, version: &Version) -> Option<u64> {
        let limit = match self.vault.options(sink, &version.catalog) {
            Ok(opened) if !sink.is_paused() => max_backlog(&opened.options).unwrap_or(MAX_BACKLOG),
            _ => usize::MAX,
        };
        let after = delivered(sink, version);
        let counted_after = after.max(sink.link.as_ref().map_or(0, |link| link.resumed_at));
        (history.at_commit(after).is_some() && history.count_after(counted_after) <= limit)
            .then_some(after)
    }
}

/// After a restore, commits get numbers that the destination may have seen already. A sink that went
/// on from the destination's position would skip them.
fn require_not_ahead(definition: &mut Definition, theirs: Option<u64>) -> Result<()> {
    let (shared, oid) = (definition.shared, definition.relations[0].oid);
    let note = Note(oid).rewound();
    let rewound =
        shared.latest().document(&note).and_then(|json| serde_json::from_slice(json).ok());
    let Some(commit): Option<u64> = rewound else { return Ok(()) };
    if theirs > Some(commit) {
        let message = format!(
            "the destination has changes from after commit {commit}, to which the database was restored"
        );
        return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("Empty it, and create the sink anew."));
    }
    let _locks = lock(shared, [oid], Mode::Write)?;
    definition.check()?;
    shared.commit(Commit { documents: vec![(note, None)], ..Commit::default() }).map(drop)
}

fn require_history(relation: &Relation, after: u64, version: &Version) -> Result<()> {
    let first = History(version.snapshot.index(relation.indexes[0].id.history())).first();
    if first.is_none_or(|first| first.commit <= after) {
        return Ok(());
    }
    let message = format!(
        "the sink fell more than max_backlog changes behind, and those after commit {after} were not kept"
    );
    Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        .with_hint("Empty the destination, and create the sink anew."))
}

/// Whole commits that are ready to be sent.
#[derive(Default)]
struct Delivery {
    commits: Vec<(u64, Run)>,
    /// Keeps the commits after these from being sent.
    error: Option<Error>,
}

/// The changes after a commit, and first all the rows at it if they are wanted. A commit at which
/// the view could not be read is sent as part of the next one at which it can.
fn collect(
    version: &Version,
    relation: &Relation,
    cells: &[Cell],
    after: u64,
    with_rows: bool,
) -> Result<Delivery> {
    let id = relation.indexes[0].id;
    let (history, mut delivery, mut open) =
        (History(version.snapshot.index(id.history())), Delivery::default(), RunBuilder::new(0));
    let add = |open: &mut RunBuilder, entries: &mut dyn Iterator<Item = Entry>| {
        while let chunk @ [_, ..] = &entries.take(CHUNK_ROWS).collect::<Vec<_>>()[..] {
            let rows = Delta::read(&mut chunk.iter().copied(), cells).expect("rows").rows();
            chunk
                .iter()
                .zip(rows.iter())
                .for_each(|(entry, row)| open.push(entry.key, row, entry.weight));
        }
    };
    if with_rows {
        for page in version.snapshot.index(id).stacked(&history.undoing(after)).pages() {
            add(&mut open, &mut page?.entries());
        }
    }
    let mut rows = 0;
    for commit in with_rows.then_some(after).into_iter().chain(history.commits_after(after)) {
        if commit > after {
            add(
                &mut open,
                &mut history
                    .changes_after(commit - 1)
                    .map_while(|(of, entry)| (of == commit).then_some(entry)),
            );
        }
        delivery.error = history.at_commit(commit).and_then(|(_, error)| error);
        if delivery.error.is_none() {
            rows += 1 + open.len();
            delivery.commits.push((commit, std::mem::take(&mut open).finish()));
            if rows >= DELIVERY_ROWS {
                break;
            }
        }
    }
    Ok(delivery)
}

fn events<'a>(commit: u64, run: &'a Run, cells: &'a [Cell]) -> impl Iterator<Item = Events> + 'a {
    let side =
        move |is_retraction| run.iter().filter(move |entry| (entry.weight < 0) == is_retraction);
    let (mut entries, mut sent) = (side(true).chain(side(false)), 0);
    std::iter::from_fn(move || {
        let Delta { batch, weights } = Delta::read(&mut entries, cells)?;
        sent += weights.len();
        Some(Events { commit, first: sent - weights.len(), rows: batch, diffs: weights })
    })
}

fn send(
    sink: &mut dyn Sink,
    mut commits: Vec<(u64, Run)>,
    cells: &[Cell],
    range: [u64; 2],
    wait: Wait,
) -> Result<()> {
    if sink.takes_sums() && commits.len() > 1 {
        commits = vec![(range[1], Run::merge(commits.iter().map(|(_, run)| run)))];
    }
    let cells = row::Cell::leading(cells.iter().map(|cell| cell.ty.clone()));
    sink.send(
        range,
        &mut commits.iter().flat_map(|(commit, run)| events(*commit, run, &cells)),
        wait,
    )
}

pub(super) fn run(mut definition: Definition) -> Result<()> {
    let (shared, version) = (definition.shared, definition.check()?);
    let (own, options) = (definition.relations[0].clone(), definition.options[0].options.clone());
    let (outlet, links) = (outlet(&own, &version.catalog), &shared.links);
    let (mut after, noted) = (delivered(&own, &version), sent(&own, &version));
    require_history(source_of(&own, &version.catalog).0, after, &version)?;
    drop(version);
    let mut sink = freshet_connectors::sink(&options, outlet.clone())?;
    let theirs = sink.delivered()?;
    if sink.takes_sums() && theirs < noted {
        let message = "the destination has lost changes that it had confirmed";
        return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
            .with_hint("Empty it, and create the sink anew."));
    }
    require_not_ahead(&mut definition, theirs)?;
    after = theirs.unwrap_or(after);
    let mut with_rows = theirs.or(noted).is_none() && options.flag("snapshot", true)?;
    loop {
        let version = definition.check()?;
        let (relation, positions) = source_of(&own, &version.catalog);
        let cells: Vec<Cell> = positions.iter().map(|position| relation.cell(*position)).collect();
        if !cells.iter().map(|cell| &cell.ty).eq(outlet.fields.iter().map(|field| &field.ty)) {
            return Err(freshet_connectors::restart());
        }
        require_history(relation, after.max(delivered(&own, &version)), &version)?;
        let (Delivery { commits, error }, seen) =
            (collect(&version, relation, &cells, after, with_rows)?, version.commit);
        drop(version);
        let Some(range) =
            commits.first().zip(commits.last()).map(|(first, last)| [first.0, last.0])
        else {
            match error {
                Some(error) => links
                    .statuses
                    .fail(&own, &error.with_hint("The sink goes on once its view can be read.")),
                None => links.statuses.report(own.oid, 0),
            }
            links.wait(&links.changed, PATIENCE, || shared.latest().commit > seen)?;
            continue;
        };
        links.statuses.report(own.oid, commits.len() as u64);
        // A successor must not lack a commit that the destination has.
        shared.await_copy(range[1])?;
        let waiting = Mutex::new(&mut definition);
        send(&mut *sink, commits, &cells, range, &|duration| waiting.lock().wait(duration))?;
        (after, with_rows) = (range[1], false);
        let _locks = lock(shared, [own.oid], Mode::Write)?;
        definition.check()?;
        let documents = vec![(Note(own.oid).sent(), Some(after.to_string().into_bytes().into()))];
        shared.commit(Commit { documents, ..Commit::default() })?;
        links.statuses.recover(own.oid);
    }
}
