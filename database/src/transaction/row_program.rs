//! Expressions over a relation's attributes, compiled to run on one stored row.

use freshet_expr::program::Program;
use freshet_expr::{Context, Expr};
use freshet_sql::catalog::{Relation, RelationIndex};
use freshet_types::key::{self, Order};
use freshet_types::row::{self, Cell};
use freshet_types::{Arena, Datum, Result, Type};

/// `Expr::Column` is the position of an attribute. Only the cells that are named get decoded.
pub struct RowProgram {
    cells: Vec<Cell>,
    program: Program,
}

impl RowProgram {
    pub fn new(relation: &Relation, mut exprs: Vec<Expr>) -> Self {
        Self { cells: narrow(relation, &mut exprs), program: Program::new(&exprs) }
    }

    pub fn predicate(relation: &Relation, predicate: Expr) -> Self {
        let mut exprs = [predicate];
        Self { cells: narrow(relation, &mut exprs), program: Program::predicate(&exprs[0]) }
    }

    pub fn run<'a>(
        &'a self,
        row: &'a [u8],
        context: &'a Context<'a>,
        arena: &'a Arena,
    ) -> Result<&'a [Datum<'a>]> {
        self.program.run(row::read(row, &self.cells, arena), context, arena)
    }

    pub fn passes(&self, row: &[u8], context: &Context, arena: &Arena) -> Result<bool> {
        self.program.passes(row::read(row, &self.cells, arena), context, arena)
    }
}

/// The cells that the expressions read, whose order then numbers their columns.
fn narrow(relation: &Relation, exprs: &mut [Expr]) -> Vec<Cell> {
    let mut positions = Vec::new();
    for expr in &*exprs {
        expr.visit_columns(&mut |position| positions.push(position));
    }
    positions.sort_unstable();
    positions.dedup();
    for expr in exprs {
        expr.replace_columns(&mut |position, ty| {
            Some(Expr::Column(positions.partition_point(|other| *other < position), ty.clone()))
        });
    }
    positions.into_iter().map(|position| relation.cell(position)).collect()
}

/// Computes a key from a row.
pub struct KeyProgram {
    /// Of a partial index.
    predicate: Option<RowProgram>,
    parts: RowProgram,
    encodings: Vec<(Type, Order)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub has_null: bool,
}

impl KeyProgram {
    pub fn new(relation: &Relation, parts: Vec<(Expr, Order)>) -> Self {
        let encodings = parts.iter().map(|(part, order)| (part.ty(), *order)).collect();
        let parts = RowProgram::new(relation, parts.into_iter().map(|(part, _)| part).collect());
        Self { predicate: None, parts, encodings }
    }

    pub fn of_index(relation: &Relation, index: &RelationIndex) -> Self {
        let predicate = index.predicate().map(|it| RowProgram::predicate(relation, it.clone()));
        Self { predicate, ..Self::new(relation, index.parts(relation)) }
    }

    /// `None` if the index does not hold the row.
    pub fn run<'a>(
        &self,
        row: &[u8],
        context: &Context,
        arena: &'a Arena,
    ) -> Result<Option<Key<'a>>> {
        if let Some(predicate) = &self.predicate
            && !predicate.passes(row, context, arena)?
        {
            return Ok(None);
        }
        let parts = self.parts.run(row, context, arena)?;
        let bytes = arena.written(|out| {
            for (part, (ty, order)) in parts.iter().zip(&self.encodings) {
                key::write(*part, ty, *order, out);
            }
        });
        Ok(Some(Key { bytes, has_null: parts.iter().any(|part| part.is_null()) }))
    }
}
