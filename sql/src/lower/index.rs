//! Secondary indexes, each of which is one stage over its relation's changes.

use freshet_engine::Program;
use freshet_engine::plan::{Arrange, Flow, Holds, Operator, Stage};
use freshet_expr::Expr;
use freshet_types::Type;
use freshet_types::row::Cell;

use crate::catalog::{Relation, RelationIndex, RelationKind};
use crate::plan::columns_of;

/// The index gets its id here, and with it the attributes that it holds.
pub fn index(relation: &Relation, index: &mut RelationIndex) -> Program {
    // A view cannot refuse a write, so there a duplicate is an error beside the view.
    let is_checked = index.unique && relation.kind != RelationKind::Table;
    let unique = index.name.clone().filter(|_| is_checked);
    let (mut parts, mut predicate) = (index.parts(relation), index.predicate().cloned());
    index.held = index.narrowed(relation);
    let keyed = columns_of(parts.iter().map(|(part, _)| part).chain(&predicate));
    let positions = Vec::from_iter(&keyed | &index.held.iter().flatten().copied().collect());
    let mut cells: Vec<Cell> = positions.iter().map(|at| relation.cell(*at)).collect();
    // Keys and cells ignore width, so the index outlives a widening of what it only copies.
    for cell in
        cells.iter_mut().filter(|cell| index.computed.is_none() || !keyed.contains(&cell.position))
    {
        cell.ty = cell.ty.widest();
    }
    let column = |position: usize| {
        let at = positions.partition_point(|other| *other < position);
        Expr::Column(at, cells[at].ty.clone())
    };
    for expr in parts.iter_mut().map(|(part, _)| part).chain(&mut predicate) {
        expr.replace_columns(&mut |position, _| Some(column(position)));
    }
    let key = parts.iter().enumerate().map(|(at, (_, order))| (at, *order)).collect();
    let mut columns: Vec<Expr> = parts.into_iter().map(|(part, _)| part).collect();
    let holds = match &index.held {
        Some(held) => {
            columns.extend(held.iter().copied().map(column));
            Holds::Cells(held.clone())
        }
        None => {
            columns.push(Expr::Column(cells.len(), Type::Bytea));
            cells.push(Cell::whole_row());
            Holds::Rows(positions)
        }
    };
    let mut input = Flow::Changes { index: relation.indexes[0].id, cells };
    if let Some(predicate) = predicate {
        input = Flow::Filter { input: Box::new(input), predicate };
    }
    let arrange = Operator::Arrange(Arrange { key, unique, holds });
    let input = Flow::Project { input: Box::new(input), columns };
    let program = Program::from(Stage::new(input, index.hnsw.map_or(arrange, Operator::Hnsw)));
    index.id = program.root();
    program
}
