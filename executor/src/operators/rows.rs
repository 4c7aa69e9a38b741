//! The operators that treat each row alone: values, filter, projection and union.

use std::sync::Arc;

use freshet_expr::{Expr, Repeated};
use freshet_types::{Batch, Result, Type, Value};

use super::scan::Scan;
use crate::effects::Effects;
use crate::execution::Execution;
use crate::keys;
use crate::node::{Node, Operator, Request, list};
use crate::stream::{self, Stream};

pub struct Values {
    pub types: Arc<[Type]>,
    pub rows: Vec<Vec<Expr>>,
}

impl Values {
    fn evaluate(&self, rows: &[Vec<Expr>], execution: &Execution) -> Result<Batch> {
        let context = &execution.context();
        let mut columns = vec![Vec::with_capacity(rows.len()); self.types.len()];
        for row in rows {
            for (column, expr) in columns.iter_mut().zip(row) {
                column.push(expr.evaluate_constant(context)?);
            }
        }
        let columns = self.types.iter().zip(columns).map(|(ty, values)| Value::collect(ty, values));
        Ok(Batch::new(columns.collect(), rows.len()))
    }
}

impl Operator for Values {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        if request.wanted.is_some() && self.rows.iter().flatten().any(Expr::has_effects) {
            return Ok(Box::new(
                (0..self.rows.len())
                    .map(move |at| self.evaluate(&self.rows[at..=at], &request.execution)),
            ));
        }
        Ok(stream::pieces(self.evaluate(&self.rows, &request.execution)?))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok(format!(
            "Values ({} row{})",
            self.rows.len(),
            if self.rows.len() == 1 { "" } else { "s" }
        ))
    }

    fn size(&self, _: &Request) -> usize {
        self.rows.len()
    }
}

pub struct Filter {
    input: Node,
    conjuncts: Arc<[Expr]>,
    effects: Effects,
}

impl Filter {
    pub fn new(input: Node, predicate: Expr) -> Self {
        let conjuncts: Arc<[Expr]> = match predicate {
            Expr::And(conjuncts) => conjuncts.into(),
            predicate => [predicate].into(),
        };
        Self { input, effects: Effects::of(&conjuncts), conjuncts }
    }
}

impl Operator for Filter {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let (execution, wanted) = (request.execution.clone(), request.wanted);
        let input = self.effects.paced(self.input.open(request), wanted);
        let conjuncts = Repeated::new(self.conjuncts.clone());
        Ok(stream::map_rows(input, move |batch| {
            let keep = conjuncts.evaluate_predicate(batch, &execution.context())?;
            Ok(if keep.true_count() == batch.rows { batch.clone() } else { batch.filter(&keep) })
        }))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok(format!("Filter {}", Expr::and(self.conjuncts.iter().cloned())))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    fn origin(&self, column: usize) -> Option<(&Scan, usize)> {
        self.input.origin(column)
    }
}

pub struct Project {
    input: Node,
    columns: Arc<[Expr]>,
    effects: Effects,
}

impl Project {
    pub fn new(input: Node, columns: Vec<Expr>) -> Self {
        Self { input, effects: Effects::of(&columns), columns: columns.into() }
    }
}

impl Operator for Project {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let (execution, wanted) = (request.execution.clone(), request.wanted);
        let input = self.effects.paced(self.input.open(request), wanted);
        let columns = Repeated::new(self.columns.clone());
        Ok(stream::map_rows(input, move |batch| {
            Ok(Batch::new(columns.evaluate(batch, &execution.context())?, batch.rows))
        }))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok(format!("Project [{}]", list(self.columns.iter())))
    }

    fn inputs(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    fn origin(&self, column: usize) -> Option<(&Scan, usize)> {
        self.input.origin(keys::same_key_column(&self.columns[column])?)
    }
}

/// `UNION ALL`: one input after another.
pub struct Union {
    pub inputs: Vec<Node>,
}

impl Operator for Union {
    fn open(self: Arc<Self>, request: Request) -> Result<Stream> {
        let (mut current, mut next, mut wanted) = (stream::empty(), 0, request.wanted);
        Ok(stream::from_fn(move || {
            loop {
                if let Some(batch) = current.next().transpose()? {
                    // A later input is asked only for what the earlier ones have not given.
                    wanted = wanted.map(|rows| rows.saturating_sub(batch.rows).max(1));
                    return Ok(Some(batch));
                }
                let Some(input) = self.inputs.get(next) else { return Ok(None) };
                (current, next) = (input.open(Request { wanted, ..request.clone() }), next + 1);
            }
        }))
    }

    fn describe(&self, _: &Arc<Execution>) -> Result<String> {
        Ok("Union".into())
    }

    fn inputs(&self) -> Vec<&Node> {
        self.inputs.iter().collect()
    }
}
