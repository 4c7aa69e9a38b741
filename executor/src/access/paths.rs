//! The indexes that could serve a scan, and the choice among them in one execution.

use std::sync::Arc;

use freshet_engine::Snapshot;
use freshet_expr::{Context, Expr};
use freshet_sql::catalog::Relation;
use freshet_types::Value;

use super::spans::{intersect, unite};
use super::{Access, Constraint, Span};
use crate::node::Request;

/// Lists on several columns multiply; past this many keys, the later columns are left to the filter.
const MAX_PRODUCT: usize = 1 << 14;
/// How many rows can be scanned for the cost of reading one through an index that does not cover it.
pub(super) const ROWS_PER_LOOKUP: usize = 8;
/// So few lookups are never worth avoiding. A seek also tells a serializable transaction more exactly what it read.
pub(super) const FEW_LOOKUPS: usize = 256;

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
    /// For each alternative of an `OR` that no one index answers, the paths that answer it.
    pub alternatives: Vec<Vec<Path>>,
}

pub struct Path {
    /// A position in `Relation::indexes`.
    pub index: usize,
    /// The index fits the filter only while these parameters have these values.
    pub conditions: Vec<(Expr, Value)>,
    /// What the filter says of the leading parts of the key.
    pub constraints: Vec<Constraint>,
    /// The same for each alternative of an `OR`, if that says more: `(a, b) > (1, 2)` has two.
    pub alternatives: Vec<Vec<Constraint>>,
    /// Whether to read backward, and the order that results, for each number of leading parts that
    /// may turn out to have one value in every row.
    pub orders: Vec<(bool, Sorted)>,
}

/// A path, with the keys of one execution.
pub struct Choice {
    pub access: Access,
    pub sorted: Sorted,
    /// The indexes from which the keys were gathered, if they were.
    pub united: Option<Vec<usize>>,
}

/// The keys that some constraints leave, if they rule any out.
struct Filled {
    spans: Option<Vec<Span>>,
    parts: usize,
    /// How many leading parts have one value.
    fixed: usize,
}

fn fill(constraints: &[Constraint], context: &Context) -> Filled {
    let (mut keys, mut parts, mut fixed) = (None::<Vec<Span>>, 0, 0);
    for constraint in constraints {
        let Some(spans) = constraint.spans(context) else { break };
        let prefixes = keys.as_ref().map_or(1, Vec::len);
        if prefixes.min(spans.len()) > 1 && prefixes * spans.len() > MAX_PRODUCT {
            break;
        }
        let are_prefixes = spans.iter().all(Span::is_prefix);
        fixed += usize::from(fixed == parts && are_prefixes && spans.len() <= 1);
        parts += 1;
        keys = Some(match &keys {
            Some(prefixes) => extend(prefixes, &spans),
            None => spans,
        });
        if !are_prefixes {
            break;
        }
    }
    Filled { spans: keys, parts, fixed }
}

/// Each of `spans` beneath each of `prefixes`.
fn extend(prefixes: &[Span], spans: &[Span]) -> Vec<Span> {
    let beneath = |prefix: &Span, span: &Span| Span {
        lower: [&prefix.lower[..], &span.lower].concat(),
        upper: [&prefix.lower[..], &span.upper].concat(),
    };
    prefixes.iter().flat_map(|prefix| spans.iter().map(move |span| beneath(prefix, span))).collect()
}

impl Path {
    pub(super) fn fill(&self, context: &Context) -> Choice {
        let Filled { mut spans, mut parts, fixed } = fill(&self.constraints, context);
        if !self.alternatives.is_empty() {
            let filled: Vec<_> = self.alternatives.iter().map(|it| fill(it, context)).collect();
            let most_parts = filled.iter().map(|it| it.parts).fold(parts, usize::max);
            if let Some(united) = unite(filled.into_iter().map(|it| it.spans)) {
                spans = Some(spans.map_or_else(|| united.clone(), |own| intersect(&own, &united)));
                parts = most_parts;
            }
        }
        let mut access = match spans {
            Some(spans) => Access::new(self.index, spans, parts),
            None => Access::whole(self.index),
        };
        let sorted;
        (access.backward, sorted) = self.orders[fixed];
        Choice { access, sorted, united: None }
    }

    /// An index on expressions lacks the rows for which they fail, and then has an error.
    pub(super) fn fits(&self, relation: &Relation, snapshot: &Snapshot, context: &Context) -> bool {
        let holds = |(parameter, value): &(Expr, Value)| {
            parameter.evaluate_constant(context).is_ok_and(|given| given == *value)
        };
        let index = &relation.indexes[self.index];
        index.computed.is_none()
            || self.conditions.iter().all(holds) && snapshot.error(index.id).is_none()
    }
}

impl Paths {
    pub fn choose(&self, snapshot: &Snapshot, context: &Context) -> Choice {
        let mut best = self.paths[0].fill(context);
        for path in self.paths[1..].iter().filter(|it| it.fits(&self.relation, snapshot, context)) {
            let other = path.fill(context);
            if self.is_better(&other, &best, snapshot) {
                best = other;
            }
        }
        self.unite_if_better(&best, snapshot, context).unwrap_or(best)
    }

    /// The cheapest of the execution's own choice and what readers have asked for.
    pub fn access<'a>(&self, request: &'a Request) -> &'a Access {
        let own = &request.execution.choice(self).access;
        let cost = |access: &Access| {
            let entries = access.entries(&self.relation, &request.execution.snapshot);
            entries + self.lookups(access, entries) * (ROWS_PER_LOOKUP - 1)
        };
        let asked = request.asked.iter().filter(|asked| asked.scan == self.slot);
        asked.fold(own, |best, asked| {
            let is_surely_better = self.is_whole(best) && self.is_covered_by(asked.access.index);
            if is_surely_better || cost(&asked.access) <= cost(best) { &asked.access } else { best }
        })
    }

    /// How many entries the scan would read.
    pub fn entries(&self, request: &Request) -> usize {
        self.access(request).entries(&self.relation, &request.execution.snapshot)
    }

    /// Whether the index at this position holds all that is read.
    pub fn is_covered_by(&self, index: usize) -> bool {
        self.relation.indexes[index].covers(self.read.iter().copied())
    }

    /// Whether it reads every row of the relation.
    fn is_whole(&self, access: &Access) -> bool {
        access.parts == 0 && self.relation.indexes[access.index].predicate().is_none()
    }

    /// Those that are worth counting.
    fn lookups(&self, access: &Access, entries: usize) -> usize {
        if self.is_covered_by(access.index) { 0 } else { entries.saturating_sub(FEW_LOOKUPS) }
    }

    /// A sort counts as reading the entries twice.
    pub(super) fn cost(&self, choice: &Choice, snapshot: &Snapshot) -> usize {
        let entries = choice.access.entries(&self.relation, snapshot);
        let lookups = if self.may_stop { 0 } else { self.lookups(&choice.access, entries) };
        (entries << u8::from(choice.sorted == Sorted::No)) + lookups * (ROWS_PER_LOOKUP - 1)
    }

    /// Unless the answer is plain, the indexes are asked how many entries each would give.
    fn is_better(&self, candidate: &Choice, best: &Choice, snapshot: &Snapshot) -> bool {
        let unsorted = |choice: &Choice| choice.sorted == Sorted::No;
        if self.is_whole(&candidate.access) && (unsorted(candidate) || !unsorted(best)) {
            return false;
        }
        if self.is_whole(&best.access)
            && (unsorted(best) || !unsorted(candidate))
            && (self.may_stop || self.is_covered_by(candidate.access.index))
        {
            return true;
        }
        let rank =
            |choice: &Choice| (self.cost(choice, snapshot), usize::MAX - choice.access.parts);
        rank(candidate) < rank(best)
    }
}
