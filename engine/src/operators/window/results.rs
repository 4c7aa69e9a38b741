//! Evaluates the rows that a change may have affected, and replaces the results that differ.

use freshet_expr::Context;
use freshet_expr::window::{Ordered, Stretch, Summary};
use freshet_storage::Entry;
use freshet_types::{Error, Result, Value, row};

use super::position::partition;
use super::spans::Span;
use super::wholes::Wholes;
use super::{FAILURES, Window};
use crate::operators::Writes;
use crate::runtime::Budget;
use crate::{CHUNK_ROWS, Index};

/// What results are computed from. All but `failures` are as they are after the commit.
pub struct Sources<'a> {
    pub rows: &'a Index,
    pub before: Index,
    pub after: Index,
    pub wholes: Wholes<'a>,
    pub failures: &'a Index,
    pub budget: &'a Budget,
    pub context: &'a Context<'a>,
}

impl Window {
    /// Each context holds one or more of the targets, and all that is within their reach.
    pub(super) fn replace_results(
        &self,
        mut targets: &[Span],
        contexts: &[Span],
        sources: &Sources,
        writes: &mut Writes,
    ) -> Result<()> {
        let (mut entries, mut stretches) = (Vec::new(), Vec::new());
        for context in contexts {
            let (inside, rest) =
                targets.split_at(targets.partition_point(|span| span.last.key <= context.last.key));
            let target = Span { first: inside[0].first, last: inside[inside.len() - 1].last };
            targets = rest;
            for failure in target.read(sources.failures) {
                let error = serde_json::from_slice(failure.row).map_err(Error::internal)?;
                record_failure(failure.key, &error, -1, writes);
            }

            let start = entries.len();
            entries.extend(context.read(sources.rows));
            let from =
                start + entries[start..].partition_point(|entry| entry.key < target.first.key);
            let to = start + entries[start..].partition_point(|entry| entry.key <= target.last.key);
            if from < to {
                stretches.push(Stretch { rows: start..entries.len(), targets: from..to });
            }
            if entries.len() >= CHUNK_ROWS {
                self.replace(
                    &std::mem::take(&mut entries),
                    &std::mem::take(&mut stretches),
                    sources,
                    writes,
                )?;
            }
        }
        self.replace(&entries, &stretches, sources, writes)
    }

    fn replace(
        &self,
        entries: &[Entry],
        stretches: &[Stretch],
        sources: &Sources,
        writes: &mut Writes,
    ) -> Result<()> {
        if stretches.is_empty() {
            return Ok(());
        }
        sources.budget.check()?;
        let targets: Vec<&Entry> =
            stretches.iter().flat_map(|stretch| &entries[stretch.targets.clone()]).collect();
        // A row that fails stays, since other rows count it, with NULL for the result it lacks.
        let mut failures: Vec<Option<Error>> = vec![None; targets.len()];
        let results = self.evaluate(entries, stretches, sources)?.into_iter().zip(&self.calls);
        let columns = results.map(|(results, call)| {
            let values = results.into_iter().zip(&mut failures).map(|(result, failure)| {
                result.unwrap_or_else(|error| {
                    failure.get_or_insert(error);
                    Value::Null
                })
            });
            Value::collect(call.ty(), values)
        });
        let results = row::encode(&columns.collect::<Vec<_>>(), targets.len());

        let mut new = Vec::new();
        for ((entry, results), failure) in targets.into_iter().zip(results.iter()).zip(failures) {
            let input_bytes = row::cells(entry.row).take(self.types.len()).map(<[u8]>::len).sum();
            let (input, old_results) = entry.row.split_at(input_bytes);
            if old_results != results {
                if !old_results.is_empty() {
                    writes.output.push(entry.key, entry.row, -1);
                }
                input.clone_into(&mut new);
                new.extend_from_slice(results);
                writes.output.push(entry.key, &new, 1);
            }
            if let Some(error) = failure {
                record_failure(entry.key, &error, 1, writes);
            }
        }
        Ok(())
    }

    /// For each call, the results of all the targets.
    fn evaluate(
        &self,
        entries: &[Entry],
        stretches: &[Stretch],
        sources: &Sources,
    ) -> Result<Vec<Vec<Result<Value>>>> {
        let batch = self.decode(entries);
        let ordered = Ordered::new(&self.calls, &self.order, &batch, sources.context)?;
        let calls =
            self.calls.iter().map(|call| call.bind(&ordered)).collect::<Result<Vec<_>>>()?;
        let mut results = vec![Vec::new(); calls.len()];
        for stretch in stretches {
            let (first, last) =
                (entries[stretch.rows.start].key, entries[stretch.rows.end - 1].key);
            let mut before =
                self.restore(Summary::Before, sources.before.get(first).next()).into_iter();
            let mut after =
                self.restore(Summary::After, sources.after.get(last).next()).into_iter();
            for (number, (call, results)) in calls.iter().zip(&mut results).enumerate() {
                if let Some(result) = self.whole_result(
                    number,
                    partition(first),
                    &sources.wholes.index,
                    sources.context,
                ) {
                    results.extend(std::iter::repeat_n(result, stretch.targets.len()));
                    continue;
                }
                let beyond = match self.summaries[number] {
                    Some(Summary::Before) => before.next(),
                    Some(Summary::After) => after.next(),
                    _ => None,
                };
                call.evaluate(stretch, beyond, results);
            }
        }
        Ok(results)
    }
}

fn record_failure(key: &[u8], error: &Error, weight: i64, writes: &mut Writes) {
    let stored = serde_json::to_vec(error).expect("an error is plain text");
    writes.private[FAILURES].push(key, &stored, weight);
    writes.errors.add(error, weight);
}
