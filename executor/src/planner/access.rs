//! Chooses how to read a relation: which index, which of its keys, and in which direction.
//!
//! The filter above a scan always stays, so a seek only has to cover every row that passes it.

use std::sync::Arc;

use freshet_engine::cluster::Sieve;
use freshet_expr::Expr;
use freshet_sql::catalog::{Oid, Relation};
use freshet_sql::plan::{Column, ColumnId, columns_of};
use freshet_types::key::Order;
use freshet_types::row::Cell;
use freshet_types::{Error, Result};

use super::spans::Constraint;
use super::{Planned, Planner, Sorted, Wish};
use crate::node::Node;
use crate::operators::scan::{Access, Scan, Span};

/// Lists on several columns multiply; past this many keys, the later columns are left to the filter.
const MAX_PRODUCT: usize = 1 << 14;

/// A way to read the rows.
struct Candidate {
    access: Access,
    sorted: Sorted,
}

/// A scan's columns, each with its position among the relation's attributes.
struct Layout<'a> {
    relation: &'a Relation,
    columns: Vec<(usize, &'a Column)>,
}

impl Layout<'_> {
    fn position(&self, id: ColumnId) -> Option<usize> {
        self.columns.iter().find(|(_, column)| column.id == id).map(|(position, _)| *position)
    }

    /// The conjuncts that any node can evaluate, over the cells that are read.
    fn sieve(&self, predicate: &Expr, cells: &[Cell]) -> Option<Sieve> {
        let is_portable = |conjunct: &&Expr| {
            !conjunct.can_fail()
                && conjunct.first_unstable_function().is_none()
                && columns_of([*conjunct]).iter().all(|id| self.position(*id).is_some())
        };
        let mut predicate =
            Expr::and(predicate.conjuncts().into_iter().filter(is_portable).cloned());
        predicate.replace_columns(&mut |id, ty| {
            let position = self.position(id)?;
            Some(Expr::Column(cells.partition_point(|cell| cell.position < position), ty.clone()))
        });
        (predicate != Expr::bool(true)).then(|| Sieve { cells: cells.to_vec(), predicate })
    }

    fn candidate(&self, index: usize, predicate: Option<&Expr>, wish: &Wish) -> Candidate {
        let key = &self.relation.indexes[index].key;
        let mut access = Access::whole(index);
        // The leading parts of the key that have one value in every row that is read.
        let mut fixed = 0;
        for (position, order) in key {
            let column = self.columns.iter().find(|(other, _)| other == position);
            let Some(((_, column), predicate)) = column.zip(predicate) else { break };
            let Some(spans) = (Constraint { column, order: *order }).spans(predicate) else {
                break;
            };
            if access.spans.len().min(spans.len()) > 1
                && access.spans.len() * spans.len() > MAX_PRODUCT
            {
                break;
            }
            access.spans = extend(&access.spans, &spans);
            access.parts += 1;
            if !spans.iter().all(Span::is_prefix) {
                break;
            }
            fixed += usize::from(access.spans.len() <= 1);
        }
        let direction = [false, true]
            .into_iter()
            .find_map(|backward| Some((backward, self.follows(index, fixed, wish, backward)?)));
        let (backward, sorted) = direction.unwrap_or((false, Sorted::No));
        Candidate { access: Access { backward, ..access }, sorted }
    }

    /// Whether an index gives the wished order, when its first `fixed` parts do not vary.
    fn follows(&self, index: usize, fixed: usize, wish: &Wish, backward: bool) -> Option<Sorted> {
        let index = &self.relation.indexes[index];
        let never_null = |position: usize| self.relation.attributes[position].not_null;
        let unique = index.unique && index.key.iter().all(|(position, _)| never_null(*position));
        let mut given = fixed;
        for (id, wished) in wish {
            let position = self.position(*id)?;
            if index.key[..given].iter().any(|(other, _)| *other == position) {
                continue;
            }
            let Some((next, Order { descending, nulls_first })) = index.key.get(given) else {
                return unique.then_some(Sorted::Strictly);
            };
            let nulls_agree =
                never_null(position) || (nulls_first ^ backward) == wished.nulls_first;
            if *next != position || (descending ^ backward) != wished.descending || !nulls_agree {
                return None;
            }
            given += 1;
        }
        Some(if unique && given == index.key.len() { Sorted::Strictly } else { Sorted::WithTies })
    }
}

/// Each of `spans` beneath each of `prefixes`.
fn extend(prefixes: &[Span], spans: &[Span]) -> Arc<[Span]> {
    let beneath = |prefix: &Span, span: &Span| Span {
        lower: [&prefix.lower[..], &span.lower].concat(),
        upper: [&prefix.lower[..], &span.upper].concat(),
    };
    prefixes.iter().flat_map(|prefix| spans.iter().map(move |span| beneath(prefix, span))).collect()
}

impl Planner<'_> {
    pub(super) fn scan(
        &self,
        relation: Oid,
        columns: &[(u32, Column)],
        predicate: Option<&Expr>,
        wish: &Wish,
    ) -> Result<Planned> {
        let relation = self.catalog.relation(relation);
        let mut layout = Layout { relation, columns: Vec::with_capacity(columns.len()) };
        for (id, column) in columns {
            let position = relation.attributes.iter().position(|attribute| attribute.id == *id);
            let missing = || Error::internal(format!("{} has no attribute {id}", relation.name));
            layout.columns.push((position.ok_or_else(missing)?, column));
        }
        layout.columns.sort_by_key(|(position, _)| *position);

        let mut best = layout.candidate(0, predicate, wish);
        for index in (1..relation.indexes.len()).filter(|at| relation.indexes[*at].is_ordered()) {
            let other = layout.candidate(index, predicate, wish);
            if self.is_better(relation, &other, &best) {
                best = other;
            }
        }

        let mut cells: Vec<_> = layout.columns.iter().map(|(at, _)| relation.cell(*at)).collect();
        cells.dedup_by_key(|cell| cell.position);
        let types: Vec<_> = cells.iter().map(|cell| cell.ty.clone()).collect();
        let cell = |position: usize| cells.partition_point(|cell| cell.position < position);
        let exprs =
            layout.columns.iter().map(|(at, column)| Expr::Column(cell(*at), column.ty.clone()));
        let exprs = exprs.collect();
        let ids: Vec<_> = layout.columns.iter().map(|(_, column)| column.id).collect();
        let is_divided =
            || self.snapshot.index(relation.indexes[best.access.index].id).is_divided();
        let scan = Scan {
            sieve: predicate.filter(|_| is_divided()).and_then(|it| layout.sieve(it, &cells)),
            relation: relation.clone(),
            snapshot: self.snapshot.clone(),
            cells: cells.into(),
            access: best.access,
            searched: self.searched.map(str::to_owned),
        };
        let read = Planned::leaf(Node::new(types.clone(), scan), ids[..types.len()].to_vec());
        Ok(Planned { sorted: best.sorted, ..read.project(exprs, ids) })
    }

    /// The indexes are asked how many entries each would give. A sort counts as reading them twice.
    fn is_better(&self, relation: &Relation, candidate: &Candidate, best: &Candidate) -> bool {
        let unsorted = |candidate: &Candidate| candidate.sorted == Sorted::No;
        if candidate.access.parts == 0 && (unsorted(candidate) || !unsorted(best)) {
            return false;
        }
        if best.access.parts == 0 && (unsorted(best) || !unsorted(candidate)) {
            return true;
        }
        let cost = |candidate: &Candidate| {
            let entries = candidate.access.entries(relation, self.snapshot);
            (entries << u8::from(unsorted(candidate)), usize::MAX - candidate.access.parts)
        };
        cost(candidate) < cost(best)
    }
}
