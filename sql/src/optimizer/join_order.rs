//! Orders inner joins, greedily: each step adds the input that leaves the fewest rows.
//!
//! ```sql
//! SELECT * FROM lineitem, nation, supplier
//! WHERE l_suppkey = s_suppkey AND s_nationkey = n_nationkey AND n_name = 'PERU'
//! -- becomes
//! lineitem JOIN (supplier JOIN nation)
//! ```
//!
//! One side of every join is a single input, and the larger side is on the left, where it probes.
//! A cross product is made only when no condition connects the inputs that remain.

use freshet_expr::Expr;
use recursive::recursive;

use super::exprs::{conjunction, equal, is_harmless};
use super::join_graph::{JoinGraph, classes, equated, inner_join, is_inner};
use crate::catalog::{Catalog, Oid};
use crate::plan::{ColumnSet, JoinKind, Plan, columns_of, selectivity};

/// A view is often created before its tables are filled.
const ROWS_OF_EMPTY_TABLE: u64 = 1000;
/// With more inputs than this, only the smallest is tried as the first.
const MAX_INPUTS_FOR_ALL_STARTS: usize = 16;

pub struct JoinOrder<'a> {
    pub catalog: &'a Catalog,
    pub rows: &'a dyn Fn(Oid) -> u64,
}

impl JoinOrder<'_> {
    #[recursive]
    pub fn run(&self, mut plan: Plan) -> Plan {
        // Semi and anti joins filter the joins below them, and may do so earlier.
        let mut filters = Vec::new();
        while let Plan::Join {
            kind: kind @ (JoinKind::Semi | JoinKind::Anti),
            left,
            right,
            condition,
        } = plan
        {
            filters.push((kind, self.run(*right), condition));
            plan = *left;
        }
        filters.reverse();
        plan = match is_inner(&plan) {
            true => self.inner_joins(plan, &mut filters),
            false => plan.map_inputs(|input| self.run(input)),
        };
        filters.into_iter().fold(plan, |left, (kind, right, on)| left.join(kind, right, on))
    }

    fn inner_joins(&self, plan: Plan, filters: &mut Vec<(JoinKind, Plan, Expr)>) -> Plan {
        let mut graph = JoinGraph::of(plan);
        graph.inputs.iter_mut().for_each(|input| *input = self.run(std::mem::take(input)));
        let mut search = Search::new(&graph, graph.inputs.iter().map(|p| self.size(p)).collect());

        // A filter on one input goes there, unless the joins leave fewer rows than it has.
        let joined_rows = search.best().last().map_or(0.0, |step| step.rows);
        for (kind, right, on) in std::mem::take(filters) {
            match graph.inputs_of(&on)[..] {
                [at] if search.sizes[at].rows <= joined_rows * 1.01 && is_harmless(&on) => {
                    graph.inputs[at] = std::mem::take(&mut graph.inputs[at]).join(kind, right, on);
                    search.sizes[at] = self.size(&graph.inputs[at]);
                }
                _ => filters.push((kind, right, on)),
            }
        }
        search.build(graph.inputs)
    }

    fn size(&self, plan: &Plan) -> Size {
        let rows = |oid| Some((self.rows)(oid)).filter(|n| *n > 0).unwrap_or(ROWS_OF_EMPTY_TABLE);
        let mut whole = plan;
        while let Plan::Filter { input, .. }
        | Plan::Join { kind: JoinKind::Semi | JoinKind::Anti, left: input, .. } = whole
        {
            whole = input;
        }
        let is_single = plan.unique_keys(self.catalog).first().is_some_and(ColumnSet::is_empty);
        Size {
            rows: if is_single { 1.0 } else { plan.estimate_rows(&rows) },
            unfiltered: whole.estimate_rows(&rows),
            keys: whole.unique_keys(self.catalog),
        }
    }
}

struct Size {
    rows: f64,
    unfiltered: f64,
    keys: Vec<ColumnSet>,
}

/// Expressions that must all be equal, each with the one input that it reads.
struct Class {
    members: Vec<(usize, Expr)>,
    /// How many values they are taken to have.
    values: f64,
}

/// Any other conjunct.
struct Condition {
    inputs: Vec<usize>,
    conjunct: Expr,
    selectivity: f64,
}

/// An input, and the rows that there are once it is joined.
struct Step {
    input: usize,
    rows: f64,
}

struct Search {
    sizes: Vec<Size>,
    classes: Vec<Class>,
    conditions: Vec<Condition>,
    /// For each input, the positions of the classes and of the conditions that read it.
    edges: Vec<(Vec<usize>, Vec<usize>)>,
}

impl Search {
    fn new(graph: &JoinGraph, sizes: Vec<Size>) -> Search {
        let (mut pairs, mut conditions) = (Vec::new(), Vec::new());
        let is_local = |expr| graph.inputs_of(expr).len() == 1;
        for conjunct in &graph.conjuncts {
            let inputs = graph.inputs_of(conjunct);
            match equated(conjunct) {
                Some((a, b)) if inputs.len() == 2 && is_local(a) && is_local(b) => {
                    pairs.push((a, b))
                }
                _ => {
                    let selectivity = selectivity(conjunct);
                    conditions.push(Condition { inputs, conjunct: conjunct.clone(), selectivity });
                }
            }
        }
        let class = |members: Vec<&Expr>| {
            let members: Vec<_> =
                members.into_iter().map(|e| (graph.inputs_of(e)[0], e.clone())).collect();
            // A key has a value for each row. Without one, the smallest input is taken for it.
            let rows = |(at, _): &(usize, Expr)| sizes[*at].unfiltered;
            let keys = members.iter().filter(|(at, e)| sizes[*at].keys.contains(&columns_of([e])));
            let smallest = members.iter().map(rows).fold(f64::MAX, f64::min);
            Class { values: keys.map(rows).fold(smallest, f64::max), members }
        };
        let classes: Vec<Class> = classes(pairs).into_iter().map(class).collect();
        let mut edges = vec![(Vec::new(), Vec::new()); sizes.len()];
        for (at, class) in classes.iter().enumerate() {
            class.members.iter().for_each(|(input, _)| edges[*input].0.push(at));
        }
        for (at, condition) in conditions.iter().enumerate() {
            condition.inputs.iter().for_each(|input| edges[*input].1.push(at));
        }
        edges.iter_mut().for_each(|(classes, _)| classes.dedup());
        Search { sizes, classes, conditions, edges }
    }

    /// The order with the fewest rows in all its steps, and the earliest among equals.
    fn best(&self) -> Vec<Step> {
        let mut starts: Vec<usize> = (0..self.sizes.len()).collect();
        if starts.len() > MAX_INPUTS_FOR_ALL_STARTS {
            starts.sort_by(|a, b| self.sizes[*a].rows.total_cmp(&self.sizes[*b].rows));
            starts.truncate(1);
        }
        let cost = |steps: &[Step]| steps[1..].iter().map(|step| step.rows).sum::<f64>();
        let orders = starts.into_iter().map(|start| self.greedy(start));
        orders.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("a join has inputs")
    }

    fn greedy(&self, start: usize) -> Vec<Step> {
        let mut joined = vec![false; self.sizes.len()];
        let mut next = Some(Step { input: start, rows: self.sizes[start].rows });
        let mut steps = Vec::new();
        while let Some(step) = next {
            joined[step.input] = true;
            let candidates = (0..joined.len()).filter(|input| !joined[*input]).map(|input| {
                let share = self.share(input, &joined);
                let rows = step.rows * self.sizes[input].rows * share.unwrap_or(1.0);
                (share.is_none(), Step { input, rows: rows.clamp(1.0, 1e100) })
            });
            let best = candidates.min_by(|a, b| a.0.cmp(&b.0).then(a.1.rows.total_cmp(&b.1.rows)));
            next = best.map(|(_, step)| step);
            steps.push(step);
        }
        steps
    }

    /// The share of the cross product with `input` that is kept, if any condition applies.
    fn share(&self, input: usize, joined: &[bool]) -> Option<f64> {
        let size = &self.sizes[input];
        let (mut values, mut equated) = (None, ColumnSet::new());
        for class in self.edges[input].0.iter().map(|at| &self.classes[*at]) {
            if class.members.iter().any(|(other, _)| joined[*other]) {
                values = Some(class.values.max(values.unwrap_or(1.0)));
                let own = class.members.iter().filter(|(at, _)| *at == input);
                equated.extend(columns_of(own.map(|(_, expr)| expr)));
            }
        }
        if size.keys.iter().any(|key| key.is_subset(&equated)) {
            values = values.map(|values| values.max(size.unfiltered));
        }
        let others = self.decided(input, joined).map(|condition| condition.selectivity);
        values.map(f64::recip).into_iter().chain(others).reduce(|a, b| a * b)
    }

    /// The conditions that can be decided once `input` is joined.
    fn decided(&self, input: usize, joined: &[bool]) -> impl Iterator<Item = &Condition> {
        let conditions = self.edges[input].1.iter().map(|at| &self.conditions[*at]);
        conditions.filter(move |c| c.inputs.iter().all(|at| *at == input || joined[*at]))
    }

    fn build(&self, mut inputs: Vec<Plan>) -> Plan {
        let mut joined = vec![false; inputs.len()];
        let mut tree: Option<(Plan, f64)> = None;
        for Step { input, rows } in self.best() {
            let (mut local, mut on) = (Vec::new(), Vec::new());
            for class in self.edges[input].0.iter().map(|at| &self.classes[*at]) {
                let mut own = class.members.iter().filter(|(at, _)| *at == input).map(|(_, e)| e);
                let (first, list) = match class.members.iter().find(|(at, _)| joined[*at]) {
                    Some((_, first)) => (first, &mut on),
                    None => (own.next().expect("the class reads the input"), &mut local),
                };
                list.extend(own.map(|member| equal(first.clone(), member.clone())));
            }
            let list = if tree.is_some() { &mut on } else { &mut local };
            list.extend(self.decided(input, &joined).map(|condition| condition.conjunct.clone()));
            joined[input] = true;
            let plan = match std::mem::take(&mut inputs[input]) {
                Plan::Filter { input, predicate } if !local.is_empty() => {
                    input.filter(Expr::and([predicate, conjunction(local)]))
                }
                plan => plan.filter(conjunction(local)),
            };
            let plan = match tree {
                None => plan,
                Some((tree, before)) if before >= self.sizes[input].rows => {
                    inner_join(tree, plan, on)
                }
                Some((tree, _)) => inner_join(plan, tree, on),
            };
            tree = Some((plan, rows));
        }
        let constant = self.conditions.iter().filter(|condition| condition.inputs.is_empty());
        let (tree, _) = tree.expect("a join has inputs");
        tree.filter(Expr::and(constant.map(|condition| condition.conjunct.clone())))
    }
}
