//! Answers an `OR` from several indexes.
//!
//! ```sql
//! SELECT * FROM orders WHERE id = 5 OR user_id = 77
//! ```
//!
//! Each alternative's index gives the keys of its rows in the relation's own index. The scan then reads
//! those, each once.

use freshet_engine::{Entry, Snapshot};
use freshet_expr::Context;

use super::paths::{FEW_LOOKUPS, ROWS_PER_LOOKUP};
use super::{Access, Choice, Paths, Span};

/// The keys are held in memory, so a scan is better for more.
const MAX_KEYS: usize = 1 << 18;

impl Paths {
    pub(super) fn unite_if_better(
        &self,
        best: &Choice,
        snapshot: &Snapshot,
        context: &Context,
    ) -> Option<Choice> {
        let (relation, own) = (&*self.relation, &self.relation.indexes[0]);
        if self.alternatives.is_empty() || self.cost(best, snapshot) <= FEW_LOOKUPS {
            return None;
        }
        let entries = |access: &Access| access.entries(relation, snapshot);
        let mut accesses = Vec::new();
        for paths in &self.alternatives {
            let fitting = paths.iter().filter(|path| path.fits(relation, snapshot, context));
            accesses.push(fitting.map(|path| path.fill(context).access).min_by_key(entries)?);
        }
        let keys: usize = accesses.iter().map(entries).sum();
        let index = |access: &Access| snapshot.index(relation.indexes[access.index].id);
        if keys > MAX_KEYS
            || 2 * keys * ROWS_PER_LOOKUP >= self.cost(best, snapshot)
            || accesses.iter().any(|access| index(access).is_divided())
        {
            return None;
        }
        let mut spans = Vec::with_capacity(keys);
        for access in &accesses {
            let ranges = access.spans.iter().map(|span| span.lower.clone()..span.upper.clone());
            snapshot.note_read(relation.indexes[access.index].id, ranges);
            let index = index(access).reopened(None);
            let found = access.spans.iter().flat_map(|it| index.range(&it.lower, Some(&it.upper)));
            let rows: Vec<_> = found.map(|entry: Entry| entry.row).collect();
            spans.extend(relation.own_keys(&rows).iter().map(Span::prefix));
        }
        spans.sort_unstable();
        spans.dedup();
        let mut access = Access::new(0, spans, own.key.len());
        let sorted;
        (access.backward, sorted) = self.paths[0].orders[0];
        let mut united: Vec<_> = accesses.iter().map(|access| access.index).collect();
        united.sort_unstable();
        united.dedup();
        Some(Choice { access, sorted, united: Some(united) })
    }
}
