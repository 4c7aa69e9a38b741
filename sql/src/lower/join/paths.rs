//! Builds a delta join: the indexes that its lookups need, and a path from each input.

use freshet_engine::IndexId;
use freshet_engine::plan::{Bound, Flow, Intervals, KeyMatch, Lookup, Operator, Search, Time};
use freshet_expr::Expr;

use super::graph::{Graph, Inequality, Term};
use super::route::{Hop, Reach, route};
use crate::lower::Lowering;
use crate::lower::collection::{Access, Stored, Stream};
use crate::lower::frontier::Expiry;
use crate::plan::{Column, ColumnId, ColumnSet, columns_of};

/// With an `expiry`, which is that of the first class, each input is kept in indexes of the join's own.
pub fn lower(lowering: &mut Lowering, graph: &Graph, expiry: Option<IndexId>) -> Stream {
    let expiry = expiry.map(Expiry::by_key);
    let routes: Vec<_> = (0..graph.inputs.len()).map(|start| route(graph, start)).collect();
    let columns = graph.columns();
    let mut inputs = Vec::new();
    for (number, input) in graph.inputs.iter().enumerate() {
        let first_visit = routes.iter().flatten().find(|hop| hop.input == number);
        let key = first_visit.map(key_of).unwrap_or_default();
        let source = input.source.clone();
        inputs.push(match expiry {
            Some(_) => lowering.arrange(source.stream(&columns).select(&columns), &key, expiry),
            None => lowering.store(source, &key, &columns, input.expiry),
        });
    }
    let mut paths = Paths { lowering, graph, inputs, columns, expiry };
    let flows = routes.into_iter().enumerate().map(|(start, hops)| paths.path(start, hops));
    Stream::union(flows.collect(), graph.output.clone())
}

/// The key of an index that is made for this hop.
fn key_of(hop: &Hop) -> Vec<ColumnId> {
    let ranged = match hop.search {
        Reach::Range { column, .. } => Some(column),
        Reach::All | Reach::Around { .. } => None,
    };
    hop.equal.iter().map(|(own, ..)| *own).chain(ranged).map(|term| term.column.id).collect()
}

struct Paths<'a, 'b> {
    lowering: &'a mut Lowering<'b>,
    graph: &'a Graph,
    inputs: Vec<Stored>,
    columns: ColumnSet,
    expiry: Option<Expiry>,
}

/// A hop, with the index that serves it and the conditions to check after it.
struct Visit<'a> {
    hop: Hop<'a>,
    stored: Stored,
    index: IndexId,
    checks: Vec<Expr>,
}

impl<'a> Paths<'a, '_> {
    fn path(&mut self, start: usize, hops: Vec<Hop<'a>>) -> Flow {
        let mut pending = self.conditions(&hops);
        let mut present: ColumnSet = self.inputs[start].columns.keys().copied().collect();
        let first_checks = ready(&mut pending, &present);
        let mut visits = Vec::new();
        for hop in hops {
            present.extend(self.inputs[hop.input].columns.keys());
            let mut visit = self.visit(hop);
            visit.checks.extend(ready(&mut pending, &present));
            visits.push(visit);
        }

        // What is still to be read after each lookup, worked out from the end.
        let mut needed = columns_of(&self.graph.final_filters);
        needed.extend(self.graph.output.iter().map(|column| column.id));
        let mut needed_after = Vec::new();
        for visit in visits.iter().rev() {
            needed.extend(columns_of(&visit.checks));
            needed_after.push(needed.clone());
            needed.extend(probe_columns(&visit.hop));
        }
        needed.extend(columns_of(&first_checks));

        let mut stream = self.inputs[start].stream(&needed).filter(&Expr::and(first_checks));
        for (visit, needed) in visits.into_iter().zip(needed_after.iter().rev()) {
            let time = if visit.hop.input < start { Time::After } else { Time::Before };
            stream = look_up(stream, &visit, time, needed).filter(&Expr::and(visit.checks));
        }
        let output: Vec<Expr> = self.graph.output.iter().map(Column::expr).collect();
        stream.filter(&Expr::and(self.graph.final_filters.iter().cloned())).evaluate(&output)
    }

    /// The conditions that cannot fail, less those that the lookups themselves enforce.
    fn conditions(&self, hops: &[Hop]) -> Vec<Expr> {
        let mut conditions = self.graph.filters.clone();
        for class in &self.graph.classes {
            // A lookup compares only the first of an input's columns in a class.
            for term in &class.terms {
                let first = class.of(term.input).next().filter(|first| *first != term);
                conditions.extend(first.map(|first| class.equate(first, term)));
            }
        }
        let is_searched = |pair: &&Inequality| {
            hops.iter().any(|hop| match hop.search {
                Reach::Range { lower, upper, .. } => {
                    lower.iter().chain(&upper).any(|bound| std::ptr::eq(*bound, *pair))
                }
                Reach::All | Reach::Around { .. } => false,
            })
        };
        let unsearched = self.graph.inequalities.iter().filter(|pair| !is_searched(pair));
        conditions.extend(unsearched.map(Inequality::expr));
        conditions
    }

    /// Uses an index that the input has, if that reads no more rows than a new one would.
    fn visit(&mut self, mut hop: Hop<'a>) -> Visit<'a> {
        let input = &self.inputs[hop.input];
        for access in &input.indexes {
            if let Some(checks) = fit(&mut hop, input, access) {
                return Visit { hop, stored: input.clone(), index: access.index, checks };
            }
        }
        let stream = input.stream(&self.columns);
        let expiry = self.expiry.or(self.graph.inputs[hop.input].expiry);
        let stored = match hop.search {
            Reach::Around { low, high, .. } => {
                let key = key_of(&hop).iter().map(|id| stream.position(*id)).collect();
                let [low, high] = [low, high].map(|end| stream.position(end.column.id));
                let operator = Operator::Intervals(Intervals { key, low, high });
                let columns = stream.columns.clone();
                let index = self.lowering.program.add(stream.into_stage(operator, expiry));
                Stored::new(Access { index, key: Vec::new(), unique: false }, &columns)
            }
            Reach::All | Reach::Range { .. } => {
                self.lowering.arrange(stream, &key_of(&hop), expiry)
            }
        };
        Visit { hop, index: stored.indexes[0].index, stored, checks: Vec::new() }
    }
}

/// Takes the conditions whose columns are all present.
fn ready(pending: &mut Vec<Expr>, present: &ColumnSet) -> Vec<Expr> {
    pending.extract_if(.., |condition| columns_of([&*condition]).is_subset(present)).collect()
}

/// If the index suits the hop, puts the hop's equalities in the order of its key, and returns those
/// that the key leaves to be checked.
fn fit(hop: &mut Hop, input: &Stored, access: &Access) -> Option<Vec<Expr>> {
    let cell = |term: &Term| input.columns[&term.column.id].0;
    let mut rest = hop.equal.clone();
    let mut keyed = Vec::new();
    for part in &access.key {
        let Some(at) = rest.iter().position(|(own, ..)| cell(own) == *part) else { break };
        keyed.push(rest.remove(at));
    }
    let reads_only_matches = rest.is_empty() && input.filter.is_empty();
    let suits = match hop.search {
        Reach::All => reads_only_matches || (access.unique && keyed.len() == access.key.len()),
        Reach::Range { column, .. } => {
            reads_only_matches && access.key.get(keyed.len()) == Some(&cell(column))
        }
        Reach::Around { .. } => false,
    };
    suits.then(|| {
        hop.equal = keyed;
        rest.iter().map(|(own, other, class)| class.equate(own, other)).collect()
    })
}

/// The columns that a hop searches by.
fn probe_columns(hop: &Hop) -> Vec<ColumnId> {
    let searched = match hop.search {
        Reach::All => [None, None],
        Reach::Range { lower, upper, .. } => {
            [lower.map(|bound| &bound.lesser), upper.map(|bound| &bound.greater)]
        }
        Reach::Around { point, .. } => [Some(point), None],
    };
    let equal = hop.equal.iter().map(|(_, other, _)| *other);
    equal.chain(searched.into_iter().flatten()).map(|term| term.column.id).collect()
}

fn look_up(stream: Stream, visit: &Visit, time: Time, needed: &ColumnSet) -> Stream {
    let place = |term: &Term| (stream.position(term.column.id), term.column.ty.clone());
    let key = visit.hop.equal.iter().map(|(_, other, class)| {
        let (column, ty) = place(other);
        KeyMatch { column, ty, null_matches: class.null_matches }
    });
    let bound = |term: &Term, inclusive: bool| {
        let (column, ty) = place(term);
        Bound { column, ty, inclusive }
    };
    let search = match visit.hop.search {
        Reach::All => Search::All,
        Reach::Range { lower, upper, .. } => Search::Range {
            lower: lower.map(|lower| bound(&lower.lesser, lower.or_equal)),
            upper: upper.map(|upper| bound(&upper.greater, upper.or_equal)),
        },
        Reach::Around { point, .. } => {
            let (column, ty) = place(point);
            Search::Point { column, ty }
        }
    };
    let key = key.collect();
    let columns = stream.columns.into_iter().enumerate();
    let (keep, kept) = columns.filter(|(_, column)| needed.contains(&column.id)).unzip();
    visit.stored.read(kept, needed, |cells| Flow::Lookup {
        input: Box::new(stream.flow),
        lookup: Lookup { index: visit.index, time, key, search, keep, cells },
    })
}
