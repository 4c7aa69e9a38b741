//! Joining two streams, on DataFusion: by hash where there are equal keys, and by nested loops where not.
//!
//! No estimate picks the side to hold in memory. Both are read in step, and the first to end is
//! the smaller. If memory runs out before either side ends, both are spilled by the hash of their
//! keys, and each pair of partitions is joined by itself.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{is_null, nullif};
use datafusion_common::{JoinSide, JoinType};
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion_physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use freshet_expr::{Context, Expr, Repeated};
use freshet_types::{Batch, Result, Type};
use parking_lot::Mutex;

use super::{Ahead, Join, JoinKey, LEFT, RIGHT, drops_unmatched};
use crate::fusion::{self, Opaque, Pace};
use crate::keys;
use crate::node::{Operator, Request};
use crate::spill::{self, Held, Partitions, Scratch};
use crate::stream::{self, Stream};

/// Rows that do not fit after being partitioned this often share a few keys, and no hash parts them.
const MAX_DEPTH: u64 = 3;

impl JoinKey {
    fn is_native(&self) -> bool {
        !self.null_matches && keys::is_native(&self.sides[LEFT].ty())
    }

    /// A column that DataFusion can compare, in which only what cannot match is NULL.
    fn evaluate(&self, side: usize, batch: &Batch, context: &Context) -> Result<ArrayRef> {
        let values = self.sides[side].evaluate(batch, context)?;
        if self.is_native() {
            return Ok(values);
        }
        let key = keys::encoded(&values, &self.sides[side].ty());
        if self.null_matches || values.null_count() == 0 {
            return Ok(key);
        }
        Ok(nullif(&key, &is_null(&values)?)?)
    }
}

impl Join {
    /// Reads ahead until a side ends, and holds that one. The sides have been spilled `depth` times.
    pub(super) fn join(
        self: Arc<Self>,
        mut sides: [Ahead; 2],
        mut memory: Held,
        request: Request,
        depth: u64,
    ) -> Result<Stream> {
        let may_spill = !self.keys.is_empty() && depth < MAX_DEPTH && !self.is_endless();
        let smaller = loop {
            if let Some(ended) = sides.iter().position(|side| side.ended) {
                break ended;
            }
            let running = sides.iter_mut().filter(|side| !side.failed());
            let Some(side) = running.min_by_key(|side| side.rows) else { break LEFT };
            if !side.read(&mut memory)
                && may_spill
                && sides.iter().all(|side| side.rows > 0 && !side.ended)
            {
                return self.join_partitions(sides, request, depth);
            }
        };
        Ok(Box::new(memory.during(self.join_in_memory(sides, smaller, &request)?)))
    }

    fn join_partitions(
        self: Arc<Self>,
        sides: [Ahead; 2],
        request: Request,
        depth: u64,
    ) -> Result<Stream> {
        let (scratch, [left, right]) = (Scratch::new()?, sides);
        let partition = |side: usize, rows: Ahead| {
            let (mut partitions, exprs) =
                (Partitions::new(&scratch), || self.keys.iter().map(|key| &key.sides[side]));
            let types: Vec<Type> = exprs().map(Expr::ty).collect();
            for batch in rows.into_stream() {
                let batch = batch?;
                let values = Batch::new(
                    keys::evaluate(exprs(), &batch, &request.execution.context())?,
                    batch.rows,
                );
                let encoded = keys::encode(&values, &types, &keys::ascending(0..types.len()));
                partitions.push(&batch, spill::hashes(&encoded, depth))?;
            }
            partitions.finish(&self.sides[side].types)
        };
        let pairs = partition(LEFT, left)?.into_iter().zip(partition(RIGHT, right)?);
        Ok(stream::concat(pairs.map(move |(left, right)| {
            self.clone().join(
                [left, right].map(Ahead::new),
                Held::default(),
                request.clone(),
                depth + 1,
            )
        })))
    }

    fn join_in_memory(
        self: &Arc<Self>,
        mut sides: [Ahead; 2],
        held: usize,
        request: &Request,
    ) -> Result<Stream> {
        let streamed = 1 - held;
        if sides[held].ended && sides[held].rows == 0 && drops_unmatched(self.kind, streamed) {
            return Ok(stream::empty());
        }
        sides.swap(0, held);
        let [build, probe] = sides.map(Ahead::into_stream);
        let (build, probe) =
            (self.source(held, build, request)?, self.source(streamed, probe, request)?);
        let kind = if held == LEFT { self.kind } else { self.kind.swap() };
        let (filter, projection) = (self.filter(held, request), self.projection(held));
        let width = projection.len();
        let plan = if self.keys.is_empty() {
            let join = NestedLoopJoinExec::try_new(build, probe, filter, &kind, Some(projection));
            join.map(|join| Arc::new(join) as fusion::Plan)
        } else {
            let key = |side: usize, key: usize| -> Arc<dyn PhysicalExpr> {
                Arc::new(Opaque::Key(self.sides[side].types.len() + key))
            };
            let on = (0..self.keys.len()).map(|at| (key(held, at), key(streamed, at)));
            HashJoinExecBuilder::new(build, probe, on.collect(), kind)
                .with_partition_mode(PartitionMode::CollectLeft)
                .with_filter(filter)
                .with_projection(Some(projection))
                .build_exec()
        };
        let lazy = request.wanted.is_some() && self.sides[streamed].endless;
        let pace = if lazy { Pace::Rows } else { Pace::Batches };
        fusion::run(plan.map_err(fusion::error)?.as_ref(), width, pace)
    }

    /// A side's columns, then its keys.
    fn source(
        self: &Arc<Self>,
        side: usize,
        input: Stream,
        request: &Request,
    ) -> Result<fusion::Plan> {
        let key_type =
            |key: &JoinKey| if key.is_native() { key.sides[side].ty() } else { Type::Bytea };
        let key_types: Vec<Type> = self.keys.iter().map(key_type).collect();
        let (join, execution) = (self.clone(), request.execution.clone());
        let input = input.map(move |batch| {
            let mut batch = batch?;
            for key in &join.keys {
                batch.columns.push(key.evaluate(side, &batch, &execution.context())?);
            }
            Ok(batch)
        });
        fusion::source(
            fusion::schema(self.sides[side].types.iter().chain(&key_types)),
            Box::new(input),
        )
    }

    /// The residual condition, over only the columns that it reads.
    ///
    /// A semi or anti join may go through any number of matches without yielding a row, and only its
    /// condition can interrupt it meanwhile. So it always has one.
    fn filter(&self, held: usize, request: &Request) -> Option<JoinFilter> {
        let is_silent = matches!(self.kind, JoinType::LeftSemi | JoinType::LeftAnti);
        let mut predicate = self.residual.clone().or(is_silent.then(|| Expr::bool(true)))?;
        let (mut read, mut types) = (Vec::new(), Vec::new());
        predicate.replace_columns(&mut |column, ty| {
            let position = read.iter().position(|other| *other == column).unwrap_or_else(|| {
                read.push(column);
                types.push(ty.clone());
                read.len() - 1
            });
            Some(Expr::Column(position, ty.clone()))
        });
        let columns = read.into_iter().map(|column| {
            let (side, index) = match column.checked_sub(self.sides[LEFT].types.len()) {
                Some(index) => (RIGHT, index),
                None => (LEFT, column),
            };
            ColumnIndex { index, side: if side == held { JoinSide::Left } else { JoinSide::Right } }
        });
        let conjuncts = Mutex::new(Repeated::new(predicate.into_conjuncts().into()));
        let predicate = Arc::new(Opaque::Predicate(conjuncts, request.execution.clone()));
        Some(JoinFilter::new(predicate, columns.collect(), fusion::schema(&types)))
    }

    /// Where our output's columns are in DataFusion's, which starts with the side that it holds.
    fn projection(&self, held: usize) -> Vec<usize> {
        let width = |side: usize| self.sides[side].types.len();
        if matches!(self.kind, JoinType::LeftSemi | JoinType::LeftAnti) {
            return (0..width(LEFT)).collect();
        }
        let columns = |side: usize| {
            let start = if side == held { 0 } else { width(held) + self.keys.len() };
            start..start + width(side)
        };
        columns(LEFT).chain(columns(RIGHT)).collect()
    }
}
