//! `WITH RECURSIVE`, with each row's depth as one more column of the step.
//!
//! PostgreSQL runs the step on one round at a time. Here all rounds flow through the same stages,
//! and the depth keeps them apart wherever an operator looks at more than one row.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_engine::IndexId;
use freshet_engine::plan::{Flow, Operator, Recursion, Stage};
use freshet_expr::{Comparison, Expr};
use freshet_types::row::Cell;
use freshet_types::{Error, Result, Type};

use super::Lowering;
use super::collection::{Access, Stored, Stream};
use crate::plan::{Column, ColumnId, Ids, JoinKind, Plan};

type Term = (Box<Plan>, Vec<ColumnId>);

impl Lowering<'_> {
    pub(super) fn recursive(
        &mut self,
        id: usize,
        columns: &[Column],
        (seed, seed_columns): &Term,
        (step, step_columns): &Term,
        distinct: bool,
    ) -> Result<Stored> {
        let with_depth = |ids: &[ColumnId], depth: Expr| -> Vec<Expr> {
            let exprs = ids.iter().zip(columns).map(|(id, to)| Expr::Column(*id, to.ty.clone()));
            exprs.chain([depth]).collect()
        };
        let seed = self.evaluate(seed, &with_depth(seed_columns, Expr::int8(0)))?;
        let mut step = Plan::clone(step);
        let mut threader = Threader { id, ids: &mut self.ids, shared: BTreeMap::new() };
        let deeper = match threader.thread(&mut step)? {
            Some(depth) => Expr::call("+", vec![depth.expr(), Expr::int8(1)])?,
            // The optimiser found that the step gives nothing, whatever the working table holds.
            None => Expr::int8(1),
        };
        let exprs = with_depth(step_columns, deeper);
        let stage = |lowering: &mut Self, working: IndexId| -> Result<Stage> {
            let shared = lowering.shared.clone();
            lowering.working.push((id, working));
            let step = lowering.evaluate(&step, &exprs)?;
            lowering.working.pop();
            lowering.shared = shared;
            let body = lowering.program.extract_readers(working);
            let operator = Operator::Recursion(Recursion { working, body, distinct });
            Ok(Stage::new(Flow::Union(vec![seed.clone(), step]), operator))
        };
        // The body's stages are named after the working table, which must be named after the whole
        // recursion if two recursions are never to share one. A draft breaks that circle.
        let placeholder = IndexId::fingerprint(&self.working.len().to_le_bytes());
        let draft = stage(self, placeholder)?;
        let mut whole = stage(self, draft.fingerprint())?;
        // A recursion that replaces a broken one must not share its body either.
        while self.program.avoids(whole.fingerprint()) {
            whole = stage(self, whole.fingerprint())?;
        }
        let index = self.program.add(whole);
        let key = (0..columns.len()).collect();
        Ok(Stored::new(Access { index, key, unique: distinct }, columns))
    }

    pub(super) fn working_table(&self, id: usize, columns: &[Column]) -> Result<Stream> {
        let recursion = self.working.iter().rfind(|(recursion, _)| *recursion == id);
        let (_, index) = recursion.ok_or_else(|| Error::internal("a stray working table"))?;
        let cells = Cell::leading(columns.iter().map(|column| column.ty.clone()));
        Ok(Stream::new(Flow::Changes { index: *index, cells }, columns.to_vec()))
    }
}

/// Carries the depth from one recursion's working table to the top of its step.
struct Threader<'a> {
    id: usize,
    ids: &'a mut Ids,
    shared: BTreeMap<usize, (Arc<Plan>, Option<Column>)>,
}

impl Threader<'_> {
    /// The depth column that the plan gains, if it reads the working table.
    #[recursive::recursive]
    fn thread(&mut self, plan: &mut Plan) -> Result<Option<Column>> {
        let inputs = plan.inputs_mut().into_iter().map(|input| self.thread(input));
        let depths: Vec<Option<Column>> = inputs.collect::<Result<_>>()?;
        let Some(depth) = depths.iter().flatten().next().cloned() else { return self.leaf(plan) };
        match plan {
            Plan::Project { columns, .. } => columns.push((depth.id, depth.expr())),
            Plan::Aggregate { keys, .. } if keys.is_empty() => {
                return Err(refusal("an aggregate without GROUP BY"));
            }
            Plan::Aggregate { keys, .. } => keys.push((depth.id, depth.expr())),
            Plan::Window { partition, .. } | Plan::TopK { partition, .. } => {
                partition.push(depth.expr());
            }
            Plan::Join { kind, condition, .. } => match (&depths[0], &depths[1], kind) {
                (_, _, JoinKind::Full) => return Err(refusal("a full join")),
                (Some(left), Some(right), _) => {
                    let same_round = Expr::compare(Comparison::Eq, left.expr(), right.expr());
                    *condition = Expr::and([condition.clone(), same_round]);
                }
                (Some(_), None, _) | (None, _, JoinKind::Inner) => {}
                (None, ..) => return Err(refusal("an outer join or a subquery")),
            },
            Plan::Union { columns, inputs } => {
                for ((_, feeding), depth) in inputs.iter_mut().zip(depths) {
                    feeding.push(depth.ok_or_else(|| refusal("a set operation"))?.id);
                }
                columns.push(self.ids.column(Type::Int8));
                return Ok(columns.last().cloned());
            }
            Plan::Recursive { .. } => return Err(refusal("another recursion")),
            _ => {}
        }
        Ok(Some(depth))
    }

    fn leaf(&mut self, plan: &mut Plan) -> Result<Option<Column>> {
        match plan {
            Plan::WorkingTable { id, columns } if *id == self.id => {
                columns.push(self.ids.column(Type::Int8));
                Ok(columns.last().cloned())
            }
            Plan::Shared { id, plan, columns } => {
                if !self.shared.contains_key(id) {
                    let depth = self.thread(Arc::make_mut(plan))?;
                    self.shared.insert(*id, (plan.clone(), depth));
                }
                let (threaded, Some(inner)) = self.shared[id].clone() else { return Ok(None) };
                let outer = self.ids.column(Type::Int8);
                *plan = threaded;
                columns.push((inner.id, outer.clone()));
                Ok(Some(outer))
            }
            _ => Ok(None),
        }
    }
}

fn refusal(construct: &str) -> Error {
    Error::unsupported(format!("in a materialized view, {construct} over a recursive reference"))
}
