//! How to read a relation: which index, which of its keys, and in which direction.
//!
//! The planner lists the [`Paths`] that could serve. Each execution fills in their keys from its
//! parameters, and where several remain, counts their entries in its snapshot. The filter above a
//! scan always stays, so a seek only has to cover every row that passes it.

mod spans;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use freshet_engine::{Run, Snapshot, past_prefix};
use freshet_expr::Context;
use freshet_sql::catalog::Relation;
pub use spans::Constraint;

/// Lists on several columns multiply; past this many keys, the later columns are left to the filter.
const MAX_PRODUCT: usize = 1 << 14;
/// How many rows can be scanned for the cost of reading one through an index that does not cover it.
const ROWS_PER_LOOKUP: usize = 8;
/// So few lookups are never worth avoiding. A seek also tells a serializable transaction more exactly what it read.
const FEW_LOOKUPS: usize = 256;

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
}

impl Access {
    pub fn whole(index: usize) -> Self {
        Self { index, spans: Arc::new([Span::prefix(&[])]), parts: 0, backward: false }
    }

    /// An upper bound on the entries in the spans, or a guess if other nodes would have to be asked.
    pub fn entries(&self, relation: &Relation, snapshot: &Snapshot) -> usize {
        let index = snapshot.index(relation.indexes[self.index].id);
        if index.is_divided() {
            let are_keys = self.parts > 0 && self.spans.iter().all(Span::is_prefix);
            return if are_keys {
                self.spans.len()
            } else {
                index.stored_entries() / (1 + 2 * self.parts)
            };
        }
        let in_run = |run: &Arc<Run>| -> usize {
            self.spans.iter().map(|span| span.positions(run).len()).sum()
        };
        index.reopened(None).runs().iter().map(in_run).sum()
    }
}

/// How far rows follow the order that their reader would like.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sorted {
    No,
    WithTies,
    /// No two rows tie, or their ties are settled.
    Strictly,
}

/// The ways to read a relation. The first is its own index.
pub struct Paths {
    /// Where an execution keeps its choice.
    pub slot: usize,
    pub relation: Arc<Relation>,
    /// The positions of the attributes that are read.
    pub read: Vec<usize>,
    /// The reader may want only the first rows, which a seek finds at once however many follow.
    pub may_stop: bool,
    pub paths: Vec<Path>,
}

pub struct Path {
    /// A position in `Relation::indexes`.
    pub index: usize,
    /// What the filter says of the leading parts of the key.
    pub constraints: Vec<Constraint>,
    /// Whether to read backward, and the order that results, for each number of leading parts that
    /// may turn out to have one value in every row.
    pub orders: Vec<(bool, Sorted)>,
}

/// A path, with the keys of one execution.
pub struct Choice {
    pub access: Access,
    pub sorted: Sorted,
    entries: OnceLock<usize>,
}

impl Choice {
    /// See [`Access::entries`].
    pub fn entries(&self, relation: &Relation, snapshot: &Snapshot) -> usize {
        *self.entries.get_or_init(|| self.access.entries(relation, snapshot))
    }
}

impl Path {
    fn fill(&self, context: &Context) -> Choice {
        let (mut keys, mut parts, mut fixed) = (None::<Vec<Span>>, 0, 0);
        for constraint in &self.constraints {
            let Some(spans) = constraint.spans(context) else { break };
            let prefixes = keys.as_ref().map_or(1, Vec::len);
            if prefixes.min(spans.len()) > 1 && prefixes * spans.len() > MAX_PRODUCT {
                break;
            }
            let are_prefixes = spans.iter().all(Span::is_prefix);
            let spans = match &keys {
                Some(prefixes) => extend(prefixes, &spans),
                None => spans,
            };
            parts += 1;
            fixed += usize::from(are_prefixes && spans.len() <= 1);
            keys = Some(spans);
            if !are_prefixes {
                break;
            }
        }
        let (backward, sorted) = self.orders[fixed];
        let access = match keys {
            Some(spans) => Access { index: self.index, spans: spans.into(), parts, backward },
            None => Access { backward, ..Access::whole(self.index) },
        };
        Choice { access, sorted, entries: OnceLock::new() }
    }
}

/// Each of `spans` beneath each of `prefixes`.
fn extend(prefixes: &[Span], spans: &[Span]) -> Vec<Span> {
    let beneath = |prefix: &Span, span: &Span| Span {
        lower: [&prefix.lower[..], &span.lower].concat(),
        upper: [&prefix.lower[..], &span.upper].concat(),
    };
    prefixes.iter().flat_map(|prefix| spans.iter().map(move |span| beneath(prefix, span))).collect()
}

impl Paths {
    pub fn choose(&self, snapshot: &Snapshot, context: &Context) -> Choice {
        let mut best = self.paths[0].fill(context);
        for path in &self.paths[1..] {
            let other = path.fill(context);
            if self.is_better(&other, &best, snapshot) {
                best = other;
            }
        }
        best
    }

    /// Whether the index at this position holds all that is read.
    pub fn is_covered_by(&self, index: usize) -> bool {
        self.relation.indexes[index].covers(self.read.iter().copied())
    }

    /// The indexes are asked how many entries each would give. A sort counts as reading them twice.
    fn is_better(&self, candidate: &Choice, best: &Choice, snapshot: &Snapshot) -> bool {
        let unsorted = |choice: &Choice| choice.sorted == Sorted::No;
        let pays_lookups =
            |choice: &Choice| !self.may_stop && !self.is_covered_by(choice.access.index);
        if candidate.access.parts == 0 && (unsorted(candidate) || !unsorted(best)) {
            return false;
        }
        if best.access.parts == 0
            && (unsorted(best) || !unsorted(candidate))
            && !pays_lookups(candidate)
        {
            return true;
        }
        let cost = |choice: &Choice| {
            let entries = choice.entries(&self.relation, snapshot);
            let lookups =
                if pays_lookups(choice) { entries.saturating_sub(FEW_LOOKUPS) } else { 0 };
            let read = entries << u8::from(unsorted(choice));
            (read + lookups * (ROWS_PER_LOOKUP - 1), usize::MAX - choice.access.parts)
        };
        cost(candidate) < cost(best)
    }
}
