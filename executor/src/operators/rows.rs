//! The operators that treat each row alone: values, filter, projection and union.

use std::sync::Arc;

use freshet_expr::Expr;
use freshet_types::{Batch, Result, Type, Value};

use super::scan::Scan;
use crate::node::{Node, Operator, Request, list};
use crate::stream::{self, Stream};
use crate::{effects, keys};

pub struct Values {
    pub types: Arc<[Type]>,
    pub rows: Vec<Vec<Expr>>,
}

impl Operator for Values {
    fn open(self: Arc<Self>, _request: Request) -> Result<Stream> {
        let mut columns = vec![Vec::with_capacity(self.rows.len()); self.types.len()];
        for row in &self.rows {
            for (column, expr) in columns.iter_mut().zip(row) {
                column.push(expr.constant()?);
            }
        }
        let columns = self.types.iter().zip(columns).map(|(ty, values)| Value::collect(ty, values));
        Ok(stream::pieces(Batch::new(columns.collect(), self.rows.len())))
    }

    fn describe(&self) -> String {
        format!("Values ({} row{})", self.rows.len(), if self.rows.len() == 1 { "" } else { "s" })
    }
}

pub struct Filter {
    pub input: Node,
    pub predicate: Expr,
}

impl Operator for Filter {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let (predicate, wanted) = (std::slice::from_ref(&self.predicate), request.wanted);
        let input = effects::paced(self.input.open(request), predicate, wanted);
        Ok(stream::map_rows(input, move |batch| {
            let keep = self.predicate.evaluate_predicate(batch)?;
            Ok(if keep.true_count() == batch.rows { batch.clone() } else { batch.filter(&keep) })
        }))
    }

    fn describe(&self) -> String {
        format!("Filter {}", self.predicate)
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    #[recursive::recursive]
    fn origin(&self, column: usize) -> Option<(&Scan, usize)> {
        self.input.operator.origin(column)
    }
}

pub struct Project {
    pub input: Node,
    pub columns: Vec<Expr>,
}

impl Operator for Project {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let wanted = request.wanted;
        let input = effects::paced(self.input.open(request), &self.columns, wanted);
        Ok(stream::map_rows(input, move |batch| {
            Ok(Batch::new(keys::evaluate(&self.columns, batch)?, batch.rows))
        }))
    }

    fn describe(&self) -> String {
        format!("Project [{}]", list(&self.columns))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    #[recursive::recursive]
    fn origin(&self, column: usize) -> Option<(&Scan, usize)> {
        self.input.operator.origin(keys::same_key_column(&self.columns[column])?)
    }
}

/// `UNION ALL`: one input after another.
pub struct Union {
    pub inputs: Vec<Node>,
}

impl Operator for Union {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let inputs = 0..self.inputs.len();
        Ok(Box::new(inputs.flat_map(move |input| self.inputs[input].open(request.clone()))))
    }

    fn describe(&self) -> String {
        "Union".into()
    }

    fn inputs(&self) -> Vec<&Node> {
        self.inputs.iter().collect()
    }
}
