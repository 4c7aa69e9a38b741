//! `ON CONFLICT`.

use foldhash::HashSet;
use freshet_sql::catalog::Relation;
use freshet_sql::statement::Conflict;
use freshet_types::{Batch, Result, row};

use super::{Attempt, changed_twice, columns, completed, kept, numbered, types};
use crate::statements::{Context, Source};
use crate::transaction::{Targets, claims, encode_keys};

impl Context<'_> {
    pub(super) fn upsert(
        &mut self,
        table: &Relation,
        rows: Batch,
        conflict: &Conflict,
        source: Source,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let mut rows = completed(table, self.transaction.widen(table, rows), source.environment)?;
        crate::transaction::check_row(table, &rows, source.environment)?;
        let is_skipping = conflict.update.is_none();
        if is_skipping && !self.transaction.is_pinned() {
            // A row that is left alone needs no lock.
            let (found, _) = self.existing(table, &rows, conflict, false)?;
            rows = kept(&rows, found.iter().copied().map(|is_found| !is_found));
        }
        let (found, existing) = self.existing(table, &rows, conflict, true)?;

        let arbiters = table.indexes.iter().filter(|index| conflict.arbiters.contains(&index.oid));
        let claims =
            arbiters.map(|index| claims(table, index, &rows)).collect::<Result<Vec<_>>>()?;
        let (mut taken, mut is_new) = (HashSet::default(), Vec::new());
        for (row, is_found) in found.iter().enumerate() {
            let keys = claims
                .iter()
                .enumerate()
                .filter_map(|(at, claims)| Some((at, claims.claimed(row)?)));
            let is_repeated = keys.clone().any(|key| taken.contains(&key));
            if is_repeated && !is_skipping {
                return Err(changed_twice("ON CONFLICT DO UPDATE"));
            }
            is_new.push(!is_found && !is_repeated);
            taken.extend(keys.filter(|_| is_new[row] || !is_skipping));
        }

        let mut written = vec![kept(&rows, is_new.iter().copied())];
        let mut places: Vec<usize> = (0..rows.rows).filter(|row| is_new[*row]).collect();
        if let Some((stand_in, query, assigned)) =
            conflict.update.as_ref().filter(|_| existing.rows.rows > 0)
        {
            let (mut pairs, mut snapshot) = (existing.rows.clone(), source.snapshot.clone());
            pairs.columns.extend(kept(&rows, found.iter().copied()).columns);
            snapshot.set_index(
                source.version.catalog.relation(*stand_in).indexes[0].id,
                numbered(&[pairs]),
            );
            let (updates, width) = (
                self.collect(query, Source { snapshot: &snapshot, ..source })?,
                table.attributes.len(),
            );
            let old = Targets::new(table, columns(&updates, 0, width))?;
            written.push(self.update(
                table,
                &old,
                columns(&updates, width, width),
                assigned,
                source.environment,
                &mut attempt.changes,
            )?);
            let own = &table.indexes[0];
            let keys = encode_keys(table, own, &existing.rows);
            let place: foldhash::HashMap<_, _> =
                keys.iter().zip((0..rows.rows).filter(|row| found[*row])).collect();
            places.extend(encode_keys(table, own, &old.rows).iter().map(|key| place[key]));
        }
        self.insert_whole(table, &written[0], source.environment, &mut attempt.changes)?;

        // `RETURNING` keeps the order of the rows that were given.
        let mut order: Vec<u32> = (0..places.len() as u32).collect();
        order.sort_unstable_by_key(|at| places[*at as usize]);
        attempt.count = order.len();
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
            for index in table.indexes.iter().filter(|index| conflict.arbiters.contains(&index.oid))
            {
                let claims = claims(table, index, rows)?;
                if locks {
                    self.transaction.lock_keys(table, index, &claims.distinct, &self.interrupt)?;
                }
                let keys = claims.distinct.iter().map(|it| it.key);
                let (contents, version) = self.transaction.current(table, index, keys)?;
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
                self.transaction.lock_rows(table, &existing, &self.interrupt)?;
                if self.transaction.is_stale(&version, table, existing.keys())? {
                    continue;
                }
            }
            return Ok((found.iter().map(Option::is_some).collect(), existing));
        }
    }
}
