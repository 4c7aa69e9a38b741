//! `Lookup`: half of a join.
//!
//! Delta rule: Δ(A ⋈ B ⋈ C) = ΔA ⋈ B ⋈ C + A' ⋈ ΔB ⋈ C + A' ⋈ B' ⋈ ΔC, where a prime marks an index
//! after the commit. Each term is a chain of lookups.
//! State: none of its own; the indexes are shared.
//! Cost: a seek per row, or per stretch of rows with one key, plus the matches. Rows that look up
//! ranges, and that are alike in what they keep, are summed first: a threshold that moves reads
//! only what it moves across.

use arrow::array::Array;
use freshet_storage::{Entry, Weight};
use freshet_types::key::{self, Order};
use freshet_types::{Arena, Batch, Datum, Result, Rows, row};

use super::Sink;
use super::rows::{Row, RowList};
use crate::index::Seeker;
use crate::operators::intervals;
use crate::plan::{Bound, Lookup, Search};
use crate::{CHUNK_ROWS, Delta, Index};

pub fn join(delta: &Delta, lookup: &Lookup, index: &Index, sink: Sink) -> Result<()> {
    if index.is_empty() {
        return Ok(());
    }
    let parts = lookup.key.iter().map(|part| (&delta.batch.columns[part.column], &part.ty));
    let parts: Vec<_> = parts.map(|(array, ty)| (array, ty, Order::ASC)).collect();
    let keys = key::encode(&parts, delta.len());
    let probes = matchable_rows(delta, lookup);
    let kept = delta.batch.project(&lookup.keep);
    let stretches = match &lookup.search {
        Search::Range { lower, upper } => sweep(delta, &keys, [lower, upper], &probes, &kept),
        Search::All | Search::Point { .. } => Vec::new(),
    };
    let index = &*match &lookup.search {
        Search::Range { .. } => {
            index.fetch_ranges(stretches.iter().map(|it| (&it.from[..], &it.to[..])))?
        }
        Search::All | Search::Point { .. } => {
            index.fetch(probes.iter().map(|row| keys.get(*row as usize)))?
        }
    };
    let mut output = Output { kept, lookup, sources: vec![], rows: vec![], weights: vec![], sink };
    match &lookup.search {
        Search::All => join_equal(delta, &keys, probes, index, &mut output)?,
        Search::Range { .. } => {
            for Stretch { from, to, source, weight } in &stretches {
                index
                    .range(from, Some(to))
                    .try_for_each(|entry| output.push(*source, *weight, entry))?;
            }
        }
        Search::Point { column, ty } => {
            let points =
                key::encode(&[(&delta.batch.columns[*column], ty, Order::ASC)], delta.len());
            for source in probes {
                let at = source as usize;
                let mut matches = intervals::around(index, keys.get(at), points.get(at));
                matches.try_for_each(|entry| output.push(source, delta.weights[at], entry))?;
            }
        }
    }
    output.flush()
}

/// As [`join`], for rows. `None` if it takes a batch: for a search beyond equal keys, for an index
/// on other nodes, or to give more than `limit` rows.
pub fn join_rows<'r>(
    rows: &[Row<'r>],
    lookup: &'r Lookup,
    index: &'r Index,
    limit: usize,
    arena: &'r Arena,
) -> Option<RowList<'r>> {
    if !matches!(lookup.search, Search::All) || index.is_divided() {
        return None;
    }
    let (mut joined, mut matches) = (RowList::new(), RowList::new());
    let (mut seeker, mut sought) = (Seeker::new(index), None);
    for row in rows {
        if lookup.key.iter().any(|part| !part.null_matches && row.columns[part.column].is_null()) {
            continue;
        }
        let key = arena.written(|out| {
            for part in &lookup.key {
                key::write(row.columns[part.column], &part.ty, Order::ASC, out);
            }
        });
        // The halves of an update mostly have one key, and then share its matches.
        if sought.replace(key) != Some(key) {
            matches.clear();
            let add = |entry| {
                matches.push(Row::read(entry, &lookup.cells, arena));
                if matches.len() <= limit { Ok(()) } else { Err(()) }
            };
            if seeker.seek(key) {
                seeker.try_for_each(add).ok()?;
            }
        }
        if joined.len() + matches.len() > limit {
            return None;
        }
        for found in &matches {
            let columns = arena.repeat(Datum::Null, lookup.keep.len() + found.columns.len());
            let kept = lookup.keep.iter().map(|column| &row.columns[*column]);
            columns.iter_mut().zip(kept.chain(found.columns)).for_each(|(to, from)| *to = *from);
            joined.push(Row { columns, weight: row.weight.wrapping_mul(found.weight) });
        }
    }
    Some(joined)
}

/// The rows without a NULL where it could match nothing.
fn matchable_rows(delta: &Delta, lookup: &Lookup) -> Vec<u32> {
    let key = lookup.key.iter().filter(|part| !part.null_matches).map(|part| part.column);
    let searched = match &lookup.search {
        Search::All => [None, None],
        Search::Range { lower, upper } => [lower, upper].map(|end| Some(end.as_ref()?.column)),
        Search::Point { column, .. } => [Some(*column), None],
    };
    let bounds = searched.into_iter().flatten();
    let mut rows: Vec<u32> = (0..delta.len() as u32).collect();
    for nulls in key.chain(bounds).filter_map(|column| delta.batch.columns[column].nulls()) {
        rows.retain(|row| nulls.is_valid(*row as usize));
    }
    rows
}

fn join_equal<'a>(
    delta: &Delta,
    keys: &Rows,
    probes: Vec<u32>,
    index: &'a Index,
    output: &mut Output<'a, '_>,
) -> Result<()> {
    let key = |row: &u32| keys.get(*row as usize);
    let mut seeker = Seeker::new(index);
    for alike in probes.chunk_by(|left, right| is_same(key(left), key(right))) {
        if seeker.seek(key(&alike[0])) {
            seeker.try_for_each(|entry| {
                let push = |row: &u32| output.push(*row, delta.weights[*row as usize], entry);
                alike.iter().try_for_each(push)
            })?;
        }
    }
    Ok(())
}

/// Keys that differ mostly do so in their last byte, which takes no call to find out.
#[inline]
fn is_same(left: &[u8], right: &[u8]) -> bool {
    left.last() == right.last() && left == right
}

/// Keys whose rows match an input row so many times.
struct Stretch {
    from: Vec<u8>,
    to: Vec<u8>,
    source: u32,
    weight: Weight,
}

/// Sweeps over the ends of the ranges, and gives only where the open ones do not cancel.
fn sweep(
    delta: &Delta,
    keys: &Rows,
    bounds: [&Option<Bound>; 2],
    probes: &[u32],
    kept: &Batch,
) -> Vec<Stretch> {
    let encode = |bound: &Bound| {
        let part = (&delta.batch.columns[bound.column], &bound.ty, Order::ASC);
        (key::encode(&[part], delta.len()), bound.inclusive)
    };
    let [lower, upper] = bounds.map(|bound| bound.as_ref().map(encode));
    let kept = row::encode(&kept.columns, delta.len());
    let mut ends = Vec::with_capacity(2 * probes.len());
    for &source in probes {
        let at = source as usize;
        let end = |bound: &Option<(Rows, bool)>, is_upper: bool, open: u8| match bound {
            Some((bounds, inclusive)) => {
                let past: &[u8] = if *inclusive == is_upper { &[0xff] } else { &[] };
                [keys.get(at), bounds.get(at), past].concat()
            }
            None => [keys.get(at), &[open]].concat(),
        };
        let (from, to) =
            (end(&lower, false, key::NULL_FIRST + 1), end(&upper, true, key::NULL_LAST));
        if from < to {
            ends.push((kept.get(at), from, delta.weights[at], source));
            ends.push((kept.get(at), to, delta.weights[at].wrapping_neg(), source));
        }
    }
    ends.sort_unstable();
    // All of a kept row's ranges close before the next row's open, so the weight is zero between.
    let (mut weight, mut stretches, mut ends): (Weight, _, _) =
        (0, Vec::new(), ends.into_iter().peekable());
    while let Some((_, from, change, source)) = ends.next() {
        weight = weight.wrapping_add(change);
        if let Some((_, to, ..)) = ends.peek().filter(|(_, to, ..)| weight != 0 && from < *to) {
            stretches.push(Stretch { from, to: to.clone(), source, weight });
        }
    }
    stretches
}

/// Matches, passed on a chunk at a time.
struct Output<'a, 's> {
    kept: Batch,
    lookup: &'s Lookup,
    sources: Vec<u32>,
    rows: Vec<&'a [u8]>,
    weights: Vec<Weight>,
    sink: Sink<'s>,
}

impl<'a> Output<'a, '_> {
    #[inline]
    fn push(&mut self, source: u32, weight: Weight, entry: Entry<'a>) -> Result<()> {
        self.sources.push(source);
        self.rows.push(entry.row);
        self.weights.push(weight.wrapping_mul(entry.weight));
        if self.rows.len() < CHUNK_ROWS { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let unmoved = self.sources.iter().copied().eq(0..self.kept.rows as u32);
        let mut batch = if unmoved { self.kept.clone() } else { self.kept.take(&self.sources) };
        batch.columns.extend(row::decode(&self.rows, &self.lookup.cells));
        self.sources.clear();
        self.rows.clear();
        (self.sink)(Delta { batch, weights: std::mem::take(&mut self.weights) })
    }
}
