//! How to read a relation: which index, which of its keys, and in which direction.
//!
//! The planner lists the [`Paths`] that could serve. Each execution fills in their keys from its
//! parameters, and where several remain, counts their entries in its snapshot. The filter above a
//! scan always stays, so a seek only has to cover every row that passes it.

mod paths;
mod spans;
mod union;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use freshet_engine::{Run, Snapshot, past_prefix};
use freshet_sql::catalog::Relation;
pub use paths::{Choice, Path, Paths, Sorted};
pub use spans::Constraint;

/// The keys from `lower`, up to but without `upper`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub lower: Vec<u8>,
    pub upper: Vec<u8>,
}

impl Span {
    /// The keys whose leading parts are `prefix`.
    pub fn prefix(prefix: &[u8]) -> Self {
        Self { lower: prefix.to_vec(), upper: past_prefix(prefix) }
    }

    pub fn is_prefix(&self) -> bool {
        self.upper.strip_prefix(&self.lower[..]) == Some(&[u8::MAX])
    }

    pub fn positions(&self, run: &Run) -> Range<usize> {
        let start = run.seek(&self.lower);
        start..run.seek_from(start, &self.upper)
    }
}

/// Which part of which index to read.
#[derive(Clone)]
pub struct Access {
    /// A position in `Relation::indexes`.
    pub index: usize,
    /// Ascending and disjoint.
    pub spans: Arc<[Span]>,
    /// How many parts of the key the spans constrain.
    pub parts: usize,
    pub backward: bool,
    entries: OnceLock<usize>,
}

impl Access {
    pub fn new(index: usize, spans: Vec<Span>, parts: usize) -> Self {
        Self { index, spans: spans.into(), parts, backward: false, entries: OnceLock::new() }
    }

    pub fn whole(index: usize) -> Self {
        Self::new(index, vec![Span::prefix(&[])], 0)
    }

    /// The same, for only these spans.
    pub fn within(&self, spans: Vec<Span>) -> Self {
        Self { backward: self.backward, ..Self::new(self.index, spans, self.parts) }
    }

    /// An upper bound on the entries in the spans, or a guess if other nodes would have to be asked.
    pub fn entries(&self, relation: &Relation, snapshot: &Snapshot) -> usize {
        *self.entries.get_or_init(|| self.count(relation, snapshot))
    }

    fn count(&self, relation: &Relation, snapshot: &Snapshot) -> usize {
        let index = snapshot.index(relation.indexes[self.index].id);
        if index.is_divided() {
            let are_keys = self.parts > 0 && self.spans.iter().all(Span::is_prefix);
            return if are_keys {
                self.spans.len()
            } else {
                index.stored_entries() / (1 + 2 * self.parts)
            };
        }
        if self.parts == 0 {
            return index.stored_entries();
        }
        let in_run = |run: &Arc<Run>| -> usize {
            self.spans.iter().map(|span| span.positions(run).len()).sum()
        };
        index.reopened(None).runs().iter().map(in_run).sum()
    }
}
