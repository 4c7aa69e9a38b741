//! Joins. Adjacent inner joins become one delta join, which keeps no intermediate results: each
//! input has a path of lookups through the indexes of the others. Every other kind of join is
//! built from inner ones.

mod cases;
mod elements;
mod graph;
mod links;
mod partial;
mod paths;
mod route;

use freshet_expr::Expr;
use freshet_types::Result;
use graph::{Graph, Input};
use links::Links;

use super::Lowering;
use super::collection::{Collection, Stream};
use super::seals::{Changes, Seals};
use crate::plan::{ColumnSet, JoinKind, Plan, columns_of, passes_through};

/// A delta join of n inputs has n(n - 1) lookups. Past this, an intermediate result is kept.
const MAX_INPUTS: usize = 8;

/// Each case of a join has lookups and indexes of its own.
const MAX_CASES: usize = 8;

/// Whether this is an inner join, or a filter over one.
pub fn is_inner(plan: &Plan) -> bool {
    match plan {
        Plan::Join { kind, .. } => *kind == JoinKind::Inner,
        Plan::Filter { input, .. } => matches!(**input, Plan::Join { kind: JoinKind::Inner, .. }),
        _ => false,
    }
}

impl Lowering<'_> {
    pub(super) fn inner_joins(&mut self, plan: &Plan, needed: &ColumnSet) -> Result<Stream> {
        let (leaves, conjuncts) = flatten(plan);
        let read = needed | &columns_of(&conjuncts);
        let find = |it: &mut Changes| -> [Seals; 2] {
            [leaves.iter().flat_map(|leaf| it.seals(leaf)).collect(), it.seals(plan)]
        };
        let [seals, joined] = self.sealed(find).unwrap_or_default();
        let inputs = leaves.into_iter().map(|leaf| self.join_input(leaf, &read, &joined));
        let inputs = inputs.collect::<Result<_>>()?;
        if seals.is_empty() {
            return Ok(self.delta_join(inputs, conjuncts, needed));
        }
        let mut graph = Graph::new(inputs, conjuncts, needed, &mut self.ids);
        let expiry = graph.lead_with_sealed(&seals).map(|seal| self.frontier(&seal));
        Ok(paths::lower(self, &graph, expiry))
    }

    /// Of sources that each have one row at most.
    pub(super) fn cross_join(&mut self, sources: [Collection; 2], needed: &ColumnSet) -> Stream {
        let input = |source| Input::of_one_row(source, Vec::new());
        self.delta_join(sources.map(input).into(), Vec::new(), needed)
    }

    /// `joined` are the seals of the rows that match.
    fn join_input(&mut self, plan: &Plan, read: &ColumnSet, joined: &Seals) -> Result<Input> {
        let own = read & &plan.column_set();
        let age = joined.iter().filter(|(id, _)| own.contains(id)).min_by_key(|(_, seal)| seal.lag);
        let mut unfiltered = plan;
        while let Plan::Filter { input, .. } | Plan::Project { input, .. } = unfiltered {
            unfiltered = input;
        }
        Ok(Input {
            source: self.lower(plan, &own)?,
            expiry: age.and_then(|(column, seal)| self.by_age(*column, seal)),
            unique_keys: plan.unique_keys(self.catalog),
            rows: plan.estimate_rows(self.rows),
            unfiltered_rows: unfiltered.estimate_rows(self.rows),
        })
    }

    /// Exactly the `needed` columns that the inputs have, by ascending id.
    fn delta_join(
        &mut self,
        inputs: Vec<Input>,
        conjuncts: Vec<Expr>,
        needed: &ColumnSet,
    ) -> Stream {
        self.join_cases(inputs, conjuncts, needed, MAX_CASES)
    }

    fn join_cases(
        &mut self,
        mut inputs: Vec<Input>,
        mut conjuncts: Vec<Expr>,
        needed: &ColumnSet,
        most: usize,
    ) -> Stream {
        elements::expand_arrays(&mut inputs, &mut conjuncts, needed, &mut self.ids);
        let links = Links { inputs: &inputs, conjuncts: &conjuncts };
        let Some(cases) = cases::split(&links, &conjuncts, most) else {
            let graph = Graph::new(inputs, conjuncts, needed, &mut self.ids);
            return paths::lower(self, &graph, None);
        };
        // An input that is read several times must not repeat its flow each time.
        let mut read = needed | &columns_of(&conjuncts);
        read.extend(inputs.iter().filter_map(Input::age));
        for input in &mut inputs {
            input.source = self.store(input.source.clone(), &[], &read, input.expiry).into();
        }
        let (most, mut flows, mut columns) = (most / cases.len(), Vec::new(), Vec::new());
        for conjuncts in cases {
            let joined = self.join_cases(inputs.clone(), conjuncts, needed, most);
            flows.push(joined.flow);
            columns = joined.columns;
        }
        Stream::union(flows, columns)
    }
}

/// The inputs of a tree of inner joins, and its conditions with the lowest first.
fn flatten(root: &Plan) -> (Vec<&Plan>, Vec<Expr>) {
    let (mut leaves, mut open) = (Vec::new(), vec![root]);
    let mut conjuncts: Vec<Expr> = Vec::new();
    while let Some(plan) = open.pop() {
        let (join, filter) = match without_picks(plan) {
            Plan::Filter { input, predicate } => (&**input, Some(predicate)),
            plan => (plan, None),
        };
        match join {
            Plan::Join { kind: JoinKind::Inner, left, right, condition }
                if leaves.len() + open.len() + 2 <= MAX_INPUTS
                    && !conjuncts.iter().any(|conjunct| has_key_across(conjunct, left, right)) =>
            {
                let own = [condition].into_iter().chain(filter).flat_map(Expr::conjuncts);
                conjuncts.splice(..0, own.cloned());
                open.extend([&**right, &**left]);
            }
            _ => leaves.push(plan),
        }
    }
    (leaves, conjuncts)
}

/// The plan under any projections that only leave columns out.
fn without_picks(mut plan: &Plan) -> &Plan {
    while let Plan::Project { input, columns } = plan
        && columns.iter().all(passes_through)
    {
        plan = input;
    }
    plan
}

/// Whether one side of a comparison, as in `a.x + b.y = c.z`, needs both inputs and the other needs
/// neither. Only their joined rows can be indexed by it.
fn has_key_across(conjunct: &Expr, left: &Plan, right: &Plan) -> bool {
    let Expr::Compare(_, a, b) = conjunct else { return false };
    let (a, b) = (columns_of([&**a]), columns_of([&**b]));
    if a.is_empty() || b.is_empty() || a.len().max(b.len()) < 2 {
        return false;
    }
    let (left, right) = (left.column_set(), right.column_set());
    let reads = |side: &ColumnSet| (!side.is_disjoint(&left), !side.is_disjoint(&right));
    matches!(
        (reads(&a), reads(&b)),
        ((true, true), (false, false)) | ((false, false), (true, true))
    )
}
