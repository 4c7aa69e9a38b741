//! `ON CONFLICT`.

use foldhash::{HashMap, HashSet};
use freshet_database::transaction::{Targets, check_row, claims, encode_keys};
use freshet_sql::catalog::{Relation, RelationIndex};
use freshet_sql::statement::Conflict;
use freshet_types::{Batch, Result, row};

use super::touched::changed_twice;
use super::{Attempt, Writer, columns, completed, kept, numbered, types};
use crate::statements::QueryInput;

const COMMAND: &str = "ON CONFLICT DO UPDATE";

impl Writer<'_, '_> {
    pub(super) fn upsert(
        &mut self,
        table: &Relation,
        rows: Batch,
        conflict: &Conflict,
        source: QueryInput,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let mut rows =
            completed(table, self.context.transaction.widen(table, rows), source.environment)?;
        check_row(table, &rows, &source.environment.context())
            .map_err(|it| self.context.concealed(table, it.error))?;
        let is_skipping = conflict.update.is_none();
        if is_skipping && !self.context.transaction.is_pinned() {
            // A row that is left alone needs no lock.
            let (found, _) = self.existing(table, &rows, conflict, false)?;
            rows = kept(&rows, found.iter().copied().map(|is_found| !is_found));
        }
        let (found, existing) = self.existing(table, &rows, conflict, true)?;
        let is_new = new_rows(table, &rows, &found, conflict)?;

        let mut written = vec![kept(&rows, is_new.iter().copied())];
        let mut places: Vec<usize> = (0..rows.rows).filter(|row| is_new[*row]).collect();
        if let Some((stand_in, query, assigned)) =
            conflict.update.as_ref().filter(|_| existing.rows.rows > 0)
        {
            if attempt.touched.among(table, &existing.rows).is_some() {
                return Err(changed_twice(COMMAND));
            }
            let (own, width) = (&table.indexes[0], table.attributes.len());
            let keys = encode_keys(table, own, &existing.rows);
            let given = || keys.iter().zip((0..rows.rows).filter(|row| found[*row]));
            // For each existing row, the last of the given ones that conflict with it.
            let last: HashMap<_, _> = given().collect();
            let mut pairs = existing.rows.clone();
            pairs.columns.extend(kept(&rows, found.iter().copied()).columns);
            let updates = |pairs: Batch| {
                let mut snapshot = source.snapshot.clone();
                let id = source.version.catalog.relation(*stand_in).indexes[0].id;
                snapshot.set_index(id, numbered(&[pairs]));
                self.context.collect(query, QueryInput { snapshot: &snapshot, ..source })
            };
            if last.len() < pairs.rows {
                // Several may meet one row, so long as `WHERE` lets none but the last change it.
                if updates(kept(&pairs, given().map(|(key, row)| last[key] != row)))?.rows > 0 {
                    return Err(changed_twice(COMMAND));
                }
                pairs = kept(&pairs, given().map(|(key, row)| last[key] == row));
            }
            let updates = updates(pairs)?;
            let old = Targets::new(table, columns(&updates, 0, width))?;
            let (new, changes) = (columns(&updates, width, width), &mut attempt.changes);
            written.push(self.update(table, &old, new, assigned, source.environment, changes)?);
            attempt.touched.add(table, &old.rows);
            places.extend(encode_keys(table, own, &old.rows).iter().map(|key| last[key]));
        }
        self.insert_whole(table, &written[0], source.environment, &mut attempt.changes)?;
        written.iter().for_each(|rows| attempt.touched.add(table, rows));

        // `RETURNING` keeps the order of the rows that were given.
        let mut order: Vec<u32> = (0..places.len() as u32).collect();
        order.sort_unstable_by_key(|at| places[*at as usize]);
        attempt.count += order.len();
        attempt.output.push(Batch::concat(&types(table), &written).take(&order));
        Ok(())
    }

    /// For each row, whether it conflicts with one of the table's, and those rows in that order.
    fn existing(
        &mut self,
        table: &Relation,
        rows: &Batch,
        conflict: &Conflict,
        locks: bool,
    ) -> Result<(Vec<bool>, Targets)> {
        loop {
            let (mut indexes, mut first) = (Vec::new(), None);
            for index in arbiters(table, conflict) {
                let claims = claims(table, index, rows)?;
                if locks {
                    self.context.transaction.lock_keys(
                        table,
                        index,
                        &claims.distinct,
                        &self.context.interrupt,
                    )?;
                }
                let (contents, version) =
                    self.context.transaction.current_rows(table, index, &claims.distinct)?;
                first.get_or_insert(version);
                indexes.push((claims, contents));
            }
            let find = |row| {
                indexes.iter().find_map(|(claims, contents)| {
                    Some(contents.get(claims.claimed(row)?).next()?.row)
                })
            };
            let found: Vec<Option<&[u8]>> = (0..rows.rows).map(find).collect();
            let stored: Vec<&[u8]> = found.iter().flatten().copied().collect();
            let existing = Targets::new(
                table,
                Batch::new(row::decode(&stored, &table.cells()), stored.len()),
            )?;
            if let Some(version) = first.filter(|_| locks) {
                self.context.transaction.lock_rows(table, &existing, &self.context.interrupt)?;
                if self.context.transaction.is_stale(&version, table, existing.keys())? {
                    continue;
                }
            }
            return Ok((found.iter().map(Option::is_some).collect(), existing));
        }
    }
}

fn arbiters<'a>(
    table: &'a Relation,
    conflict: &Conflict,
) -> impl Iterator<Item = &'a RelationIndex> {
    table.indexes.iter().filter(|index| conflict.arbiters.contains(&index.oid))
}

/// Row by row, whether it is to be inserted: it was not `found`, and conflicts with no earlier one.
fn new_rows(
    table: &Relation,
    rows: &Batch,
    found: &[bool],
    conflict: &Conflict,
) -> Result<Vec<bool>> {
    let claims = arbiters(table, conflict).map(|index| claims(table, index, rows));
    let claims = claims.collect::<Result<Vec<_>>>()?;
    let (mut taken, mut is_new) = (HashSet::default(), vec![false; rows.rows]);
    for row in (0..rows.rows).filter(|row| !found[*row]) {
        let keys =
            claims.iter().enumerate().filter_map(|(at, claims)| Some((at, claims.claimed(row)?)));
        is_new[row] = !keys.clone().any(|key| taken.contains(&key));
        if is_new[row] {
            taken.extend(keys);
        } else if conflict.update.is_some() {
            return Err(changed_twice(COMMAND));
        }
    }
    Ok(is_new)
}
