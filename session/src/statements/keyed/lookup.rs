//! Finds the few rows that equalities on the leading parts of an index's key select.

use freshet_database::transaction::{KeyProgram, RowProgram, Stored};
use freshet_engine::{Snapshot, past_prefix};
use freshet_executor::same_key_column;
use freshet_expr::program::Evaluator;
use freshet_expr::{Comparison, Context, Expr};
use freshet_sql::catalog::{Relation, RelationIndex};
use freshet_sql::plan::columns_of;
use freshet_types::{Arena, Datum};
use smallvec::SmallVec;

use super::selection::Selection;

/// Rows with their keys in the relation's own index, or what a covering index holds of them with its keys.
pub type Found<'a> = SmallVec<[Stored<'a>; 2]>;

/// For each leading part of a key, the number of the conjunct that fixes it, and its value.
type Fixed<'e> = Vec<(usize, &'e Expr)>;

pub struct Lookup {
    /// A position in `Relation::indexes`.
    index: usize,
    /// The key of an entry's row in the relation's own index, if the row itself is needed.
    own_key: Option<KeyProgram>,
    prefix: KeyProgram,
    /// The prefix is a whole key that at most one row has.
    is_unique: bool,
    /// What the prefix does not settle.
    filter: Option<RowProgram>,
    /// See [`Selection::counts`].
    counts: Option<RowProgram>,
    is_ordered: bool,
}

impl Lookup {
    /// `None` if no index has a leading part that the selection fixes. With `needs_rows`, what a
    /// covering index holds will not do.
    pub fn new(relation: &Relation, selection: &Selection, needs_rows: bool) -> Option<Self> {
        let mut best: Option<(usize, bool, Fixed)> = None;
        for (position, index) in relation.indexes.iter().enumerate() {
            let fixed = fixed_parts(index, &selection.conjuncts);
            let is_unique = index.unique && fixed.len() == index.key.len();
            let rank =
                best.as_ref().map_or((false, 0), |(_, is_unique, it)| (*is_unique, it.len()));
            if index.is_ordered() && !fixed.is_empty() && !rank.0 && (is_unique, fixed.len()) > rank
            {
                best = Some((position, is_unique, fixed));
            }
        }
        let (index, is_unique, fixed) = best?;
        let parts = fixed.iter().zip(&relation.indexes[index].key);
        let parts = parts.map(|((_, value), (_, order))| ((*value).clone(), *order)).collect();
        let mut rest = Vec::new();
        for (number, conjunct) in selection.conjuncts.iter().enumerate() {
            if fixed.iter().all(|(used, _)| *used != number) {
                rest.push(conjunct.clone());
            }
        }
        let Selection { counts, is_ordered, .. } = selection;
        if counts.iter().any(Expr::is_volatile) {
            return None;
        }
        let read = columns_of(selection.outputs.iter().chain(&rest));
        let needs_rows = index > 0 && (needs_rows || !relation.indexes[index].covers(read));
        Some(Self {
            index,
            own_key: needs_rows.then(|| KeyProgram::of_index(relation, &relation.indexes[0])),
            prefix: KeyProgram::new(relation, parts),
            is_unique,
            filter: (!rest.is_empty()).then(|| RowProgram::predicate(relation, Expr::and(rest))),
            counts: (!counts.is_empty()).then(|| RowProgram::new(relation, counts.clone())),
            is_ordered: *is_ordered,
        })
    }

    /// The key that the rows begin with, or `None` if batches must take the statement.
    pub fn prefix<'a>(&self, context: &Context, arena: &'a Arena) -> Option<&'a [u8]> {
        if let Some(counts) = &self.counts {
            let keeps_first = |pair: &[Datum]| {
                matches!(pair, [Datum::Null | Datum::Int(0), Datum::Null | Datum::Int(1..)])
            };
            if !counts.run(&[], context, arena).ok()?.chunks(2).all(keeps_first) {
                return None;
            }
        }
        let key = self.prefix.run(&[], context, arena).ok()??;
        (!key.has_null).then_some(key.bytes)
    }

    /// The rows that pass, in the order of the index. `None` if batches must take the statement,
    /// because the rows are many, need sorting or are on other nodes, or to raise an error at its proper time.
    pub fn find<'a>(
        &self,
        relation: &Relation,
        snapshot: &'a Snapshot,
        prefix: &[u8],
        context: &Context,
        arena: &'a Arena,
    ) -> Option<Found<'a>> {
        let read = |position: usize, prefix: &[u8]| {
            let id = relation.indexes[position].id;
            snapshot.note_read(id, std::iter::once_with(|| prefix.to_vec()..past_prefix(prefix)));
            Some(snapshot.index(id)).filter(|index| !index.is_divided())
        };
        let index = read(self.index, prefix)?;
        let entries = match self.is_unique {
            true => index.lookup(prefix),
            false => {
                let (evaluator, mut entries) = (Evaluator::from_environment(), SmallVec::new());
                for entry in index.prefix(prefix) {
                    entries.push(entry);
                    if !evaluator.takes_rows(entries.len()) {
                        return None;
                    }
                }
                entries
            }
        };
        let mut found = Found::new();
        for entry in entries {
            if entry.weight != 1 {
                return None;
            }
            let mut stored = Stored { key: entry.key, row: entry.row };
            if let Some(own_key) = &self.own_key {
                stored.key = own_key.run(entry.row, context, arena).ok()??.bytes;
                if relation.indexes[self.index].held.is_some() {
                    stored.row = read(0, stored.key)?.row(stored.key).ok()?;
                }
            }
            if self
                .filter
                .as_ref()
                .map_or(Ok(true), |it| it.passes(stored.row, context, arena))
                .ok()?
            {
                found.push(stored);
            }
        }
        (!self.is_ordered || found.len() <= 1).then_some(found)
    }
}

fn fixed_parts<'e>(index: &RelationIndex, conjuncts: &'e [Expr]) -> Fixed<'e> {
    let fixed = |position: usize| {
        let mut numbered = conjuncts.iter().enumerate();
        numbered.find_map(|(number, conjunct)| Some((number, value_of(position, conjunct)?)))
    };
    index.key.iter().map_while(|(position, _)| fixed(*position)).collect()
}

/// The value that a conjunct equates an attribute with, if their keys are then the same.
fn value_of(position: usize, conjunct: &Expr) -> Option<&Expr> {
    let Expr::Compare(Comparison::Eq, left, right) = conjunct else { return None };
    let reads_no_column = |expr: &Expr| {
        let mut reads = false;
        expr.visit_columns(&mut |_| reads = true);
        !reads
    };
    [(left, right), (right, left)]
        .into_iter()
        .find(|(column, value)| same_key_column(column) == Some(position) && reads_no_column(value))
        .map(|(_, value)| &**value)
}
