//! What a view hands to its successor, because its tables could not give it again: closed windows,
//! and the rows that `deduplicate` has accepted.

use freshet_engine::{IndexId, Snapshot, Workers};
use freshet_sql::Catalog;
use freshet_sql::catalog::{Accepted, Oid, Relation};
use freshet_storage::{Entry, RunBuilder};
use freshet_types::row::{self, Cell};
use freshet_types::{Result, Type, Value};

#[derive(Default)]
pub struct Inheritance {
    windows: Option<Windows>,
    recalls: Vec<Recall>,
}

struct Windows {
    from: IndexId,
    /// With a gap, the column by which windows that closed since are told from those it has.
    column_if_gap: Option<usize>,
}

struct Recall {
    from: IndexId,
    to: IndexId,
    has_gap: bool,
}

impl Inheritance {
    /// `has_gap` says that the view had stopped following its tables.
    pub fn keep_windows(&mut self, from: IndexId, column: usize, has_gap: bool) {
        self.windows = Some(Windows { from, column_if_gap: has_gap.then_some(column) });
    }

    /// `to` is a `deduplicate` that is about to be filled.
    pub fn keep_accepted(&mut self, from: IndexId, to: IndexId, has_gap: bool) {
        self.recalls.push(Recall { from, to, has_gap });
    }

    /// Amends a view that has just been filled, and that nothing reads yet, from a snapshot of the
    /// same commit. Tells whether it now has other windows than its tables give.
    pub fn hand_over(
        &self,
        predecessor: &Snapshot,
        snapshot: &mut Snapshot,
        root: IndexId,
        workers: &Workers,
    ) -> Result<bool> {
        for Recall { from, to, has_gap } in &self.recalls {
            snapshot.recall(*to, &predecessor.index(*from).whole()?, *has_gap, root, workers)?;
        }
        let Some(Windows { from, column_if_gap }) = &self.windows else { return Ok(false) };
        let rows = predecessor.index(*from).whole()?;
        let (filled, mut kept) = (snapshot.index(root).whole()?, rows.clone());
        if let Some(column) = *column_if_gap {
            let time = |entry: &Entry| {
                let cell = Cell::new(column, Type::Timestamp(None));
                Value::get(&row::decode(&[entry.row], &[cell])[0], 0).as_int()
            };
            let (last, mut since) =
                (rows.scan().filter_map(|it| time(&it)).max(), RunBuilder::new(0));
            for entry in filled.scan().filter(|entry| time(entry) > last) {
                since.push(entry.key, entry.row, entry.weight);
            }
            kept = kept.stacked(&since.finish().into());
        }
        let differs = kept.stacked(&filled.negated()).scan().next().is_some();
        // An error of the fill is about a window whose rows have partly expired.
        if differs {
            snapshot.replace_rows(root, kept);
        }
        Ok(differs)
    }
}

/// Pairs each `deduplicate` of a view with the one of its successor that can go on from it, if any.
pub fn successors<'a>(
    old: &'a [Accepted],
    new: &'a [Accepted],
) -> Vec<(&'a Accepted, Option<&'a Accepted>)> {
    let mut pairs: Vec<_> = old.iter().map(|old| (old, None)).collect();
    let mut free: Vec<&Accepted> = new.iter().collect();
    let likenesses: [fn(&Accepted, &Accepted) -> bool; 3] =
        [|old, new| old.index == new.index, |old, new| old.reads == new.reads, |_, _| true];
    for is_like in likenesses {
        for (old, heir) in pairs.iter_mut().filter(|(_, heir)| heir.is_none()) {
            let found = free.iter().position(|new| old.has_layout_of(new) && is_like(old, new));
            *heir = found.map(|at| free.remove(at));
        }
    }
    pairs
}

/// Whether a view closes windows over a table whose rows expire.
pub fn outlives_its_rows(view: &Relation, catalog: &Catalog) -> bool {
    let has_ttl = |oid: Oid| catalog.get_relation(oid).is_some_and(|it| it.timing.ttl.is_some());
    view.upkeep.emits_on_close
        && catalog.foundations(view.dependencies.iter().copied()).into_iter().any(has_ttl)
}
