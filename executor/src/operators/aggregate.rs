//! `GROUP BY`: DataFusion's hash tables number the groups, and the accumulators that views use
//! compute the results.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion_expr::EmitTo;
use datafusion_physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion_physical_plan::aggregates::order::GroupClustering;
use freshet_expr::aggregate::Grouped;
use freshet_expr::{AggregateCall, Expr};
use freshet_types::row::Cell;
use freshet_types::{Batch, Result, Type, row};

use crate::execution::Execution;
use crate::node::{Node, Operator, Request, list};
use crate::stream::{self, Stream};
use crate::{fusion, keys};

pub struct Aggregate {
    pub input: Node,
    pub keys: Vec<Expr>,
    pub calls: Vec<AggregateCall>,
}

impl Operator for Aggregate {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let context = &request.execution.context();
        let types: Vec<Type> = self.keys.iter().map(Expr::ty).collect();
        let mut groups = (!types.is_empty()).then(|| Groups::new(types)).transpose()?;
        let count =
            |groups: &Option<Groups>| groups.as_ref().map_or(1, |groups| groups.table.len());
        let mut accumulators: Vec<_> = self.calls.iter().map(Grouped::new).collect();
        for batch in self.input.open(request.all()) {
            let batch = batch?;
            let numbers = match &mut groups {
                _ if batch.rows == 0 => continue,
                Some(groups) => {
                    groups.number(keys::evaluate(&self.keys, &batch, context)?, batch.rows)?
                }
                None => vec![0; batch.rows],
            };
            for accumulator in &mut accumulators {
                accumulator.update(&batch, &numbers, count(&groups), context)?;
            }
        }
        let rows = count(&groups);
        if rows == 0 {
            return Ok(stream::empty());
        }
        let mut columns = groups.map(Groups::finish).transpose()?.unwrap_or_default();
        for accumulator in accumulators {
            columns.push(accumulator.finish(rows, context)?);
        }
        Ok(stream::pieces(Batch::new(columns, rows)))
    }

    fn describe(&self, _: &Execution) -> Result<String> {
        let call = |call: &AggregateCall| format!("{}({})", call.function, list(&call.arguments));
        Ok(format!("Aggregate [{}] by [{}]", list(self.calls.iter().map(call)), list(&self.keys)))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }
}

/// The distinct keys, numbered in the order of their first rows.
struct Groups {
    types: Vec<Type>,
    table: Box<dyn GroupValues>,
    /// The columns that the table holds as key bytes.
    encoded: Vec<usize>,
    /// Each group's least cells for those columns, which is how a view spells it too.
    spellings: Vec<Vec<u8>>,
}

impl Groups {
    fn new(types: Vec<Type>) -> Result<Self> {
        let held = types.iter().map(|ty| if keys::is_native(ty) { ty } else { &Type::Bytea });
        let table = new_group_values(fusion::schema(held), &GroupClustering::None);
        let encoded = (0..types.len()).filter(|at| !keys::is_native(&types[*at])).collect();
        Ok(Self { types, table: table.map_err(fusion::error)?, encoded, spellings: Vec::new() })
    }

    fn number(&mut self, mut columns: Vec<ArrayRef>, rows: usize) -> Result<Vec<u32>> {
        let mut spelled = Vec::new();
        for at in &self.encoded {
            let key = keys::encoded(&columns[*at], &self.types[*at]);
            spelled.push(std::mem::replace(&mut columns[*at], key));
        }
        let mut numbers = Vec::with_capacity(rows);
        self.table.intern(&columns, &mut numbers).map_err(fusion::error)?;
        if !spelled.is_empty() {
            self.spellings.resize(self.table.len(), Vec::new());
            for (cells, group) in row::encode(&spelled, rows).iter().zip(&numbers) {
                let least = &mut self.spellings[*group];
                if least.is_empty() || cells < least.as_slice() {
                    cells.clone_into(least);
                }
            }
        }
        Ok(numbers.into_iter().map(|group| group as u32).collect())
    }

    fn finish(mut self) -> Result<Vec<ArrayRef>> {
        let mut columns = self.table.emit(EmitTo::All).map_err(fusion::error)?;
        let cells = Cell::leading(self.encoded.iter().map(|at| self.types[*at].clone()));
        let rows: Vec<&[u8]> = self.spellings.iter().map(Vec::as_slice).collect();
        for (at, spelled) in self.encoded.iter().zip(row::decode(&rows, &cells)) {
            columns[*at] = spelled;
        }
        Ok(columns)
    }
}
