//! Compiles the statements that read or write a few rows of one relation by key.

use std::sync::Arc;

use freshet_database::transaction::{RowProgram, RowRules};
use freshet_expr::Expr;
use freshet_sql::catalog::{Oid, Relation};
use freshet_sql::statement::{Action, Locking, Wait, Write};
use freshet_sql::{Bound, Catalog, Query, Statement};

use super::lookup::Lookup;
use super::selection::Selection;
use crate::statements::values;

pub struct Keyed {
    /// As it was when the statement was compiled.
    pub(super) relation: Arc<Relation>,
    pub(super) work: Work,
    /// The select list or `RETURNING`, over each row as the statement leaves it.
    pub(super) result: Option<RowProgram>,
}

#[expect(clippy::large_enum_variant, reason = "a plan has one")]
pub(super) enum Work {
    Read(Lookup),
    Insert { values: RowProgram, rules: RowRules },
    Change { lookup: Lookup, change: Change, rules: RowRules },
}

/// What is done to rows once they are locked.
pub(super) enum Change {
    Update(RowProgram),
    Delete,
    Lock { is_exclusive: bool, waits: bool },
}

impl Keyed {
    /// `None` for any other statement. `bound` is optimised, and calls no function separately.
    pub fn compile(bound: &Bound, catalog: &Catalog) -> Option<Self> {
        match (&bound.statement, &bound.writes[..]) {
            (Statement::Query(query), []) => read(query, catalog),
            (Statement::Query(query), [write @ Write { action: Action::Lock(locking), .. }]) => {
                lock(query, write, locking, catalog)
            }
            (Statement::Write { returning }, [write]) => {
                let relation = catalog.get_relation(*write.tables().first()?)?.clone();
                let work = match &write.action {
                    Action::Insert { conflict: None, .. } => insert(&relation, &write.rows)?,
                    Action::Update { assigned, .. } => update(&relation, write, assigned, catalog)?,
                    Action::Delete { .. } => delete(&relation, write, catalog)?,
                    _ => return None,
                };
                let mut result = None;
                if let Some(query) = returning {
                    let outputs = over_stand_in(query, write.output?, relation.attributes.len())?;
                    result = Some(RowProgram::new(&relation, outputs));
                }
                Some(Self { relation, work, result })
            }
            _ => None,
        }
    }
}

/// A reader may stop early, so no output may have effects.
fn read(query: &Query, catalog: &Catalog) -> Option<Keyed> {
    let selection = Selection::of_stored(query, catalog)?;
    let relation = catalog.relation(selection.relation).clone();
    let work = Work::Read(Lookup::new(&relation, &selection, false)?);
    if selection.outputs.iter().any(Expr::is_volatile) {
        return None;
    }
    Some(Keyed { result: Some(RowProgram::new(&relation, selection.outputs)), relation, work })
}

fn lock(query: &Query, write: &Write, locking: &Locking, catalog: &Catalog) -> Option<Keyed> {
    let mut selection = Selection::of_stored(&write.rows, catalog)?;
    let relation = catalog.relation(selection.relation).clone();
    let is_count = |count: &Expr| !count.as_literal().is_some_and(|value| value.is_null());
    if is_count(&locking.offset) || is_count(&locking.limit) {
        selection.counts.extend([locking.offset.clone(), locking.limit.clone()]);
        selection.is_ordered = true;
    }
    let is_plain = locking.wait != Wait::Skip && !locking.shows_keys;
    if !is_plain
        || write.tables() != [relation.oid]
        || selection.outputs.iter().any(Expr::is_volatile)
    {
        return None;
    }
    let mut outputs = over_stand_in(query, write.output?, selection.outputs.len())?;
    for output in &mut outputs {
        let Expr::Column(position, _) = output else { return None };
        *output = selection.outputs[*position].clone();
    }
    let change =
        Change::Lock { is_exclusive: locking.is_exclusive, waits: locking.wait == Wait::Block };
    let (lookup, rules) =
        (Lookup::new(&relation, &selection, true)?, RowRules::assigning(&relation, &[]));
    let result = Some(RowProgram::new(&relation, outputs));
    Some(Keyed { relation, work: Work::Change { lookup, change, rules }, result })
}

/// Volatile values come last, so that a constant that fails does so before a sequence has moved.
fn insert(table: &Relation, rows: &Query) -> Option<Work> {
    let [row] = values::rows(rows)? else { return None };
    let mut cells: Vec<_> = table.visible().map(|(position, _)| position).zip(row).collect();
    cells.sort_by_key(|(_, value)| value.is_volatile());
    let (given, values): (Vec<_>, Vec<_>) =
        cells.into_iter().map(|(at, it)| (at, it.clone())).unzip();
    Some(Work::Insert {
        values: RowProgram::new(table, values),
        rules: RowRules::whole(table, &given),
    })
}

/// One that may move a row to another key is left to batches.
fn update(table: &Relation, write: &Write, assigned: &[usize], catalog: &Catalog) -> Option<Work> {
    let (lookup, new) = targets(table, write, catalog)?;
    let rules = RowRules::assigning(table, assigned);
    let is_kept = |at: usize| assigned.contains(&at) || is_attribute(&new[at], at);
    if new.len() != table.attributes.len()
        || !(0..new.len()).all(is_kept)
        || table.indexes[0].key.iter().any(|(position, _)| rules.changes(*position))
    {
        return None;
    }
    let values = RowProgram::new(table, assigned.iter().map(|at| new[*at].clone()).collect());
    Some(Work::Change { lookup, change: Change::Update(values), rules })
}

fn delete(table: &Relation, write: &Write, catalog: &Catalog) -> Option<Work> {
    let (lookup, _) = targets(table, write, catalog).filter(|(_, rest)| rest.is_empty())?;
    Some(Work::Change { lookup, change: Change::Delete, rules: RowRules::whole(table, &[]) })
}

/// How an `UPDATE` or a `DELETE` finds its rows, and the outputs that follow the old row.
fn targets(table: &Relation, write: &Write, catalog: &Catalog) -> Option<(Lookup, Vec<Expr>)> {
    let selection = Selection::of_stored(&write.rows, catalog)?;
    let (old, rest) = selection.outputs.split_at_checked(table.attributes.len())?;
    let is_whole = old.iter().enumerate().all(|(position, it)| is_attribute(it, position));
    if selection.relation != table.oid || table.timing.append_only || !is_whole {
        return None;
    }
    Some((Lookup::new(table, &selection, true)?, rest.to_vec()))
}

fn is_attribute(expr: &Expr, position: usize) -> bool {
    matches!(expr, Expr::Column(at, _) if *at == position)
}

/// The outputs of a query that shows each row of a stand-in, from its first `width` columns.
fn over_stand_in(query: &Query, stand_in: Oid, width: usize) -> Option<Vec<Expr>> {
    let position =
        |relation, id| Some(id as usize).filter(|at| relation == stand_in && *at < width);
    let Selection { conjuncts, counts, outputs, .. } = Selection::of(query, &position)?;
    (conjuncts.is_empty() && counts.is_empty()).then_some(outputs)
}
