//! Secondary indexes, each of which is one stage over its relation's changes.

use freshet_engine::Program;
use freshet_engine::plan::{Arrange, Flow, Operator, Stage};
use freshet_expr::Expr;
use freshet_types::Type;
use freshet_types::row::Cell;

use crate::catalog::{Relation, RelationIndex, RelationKind};
use crate::plan::columns_of;

/// An index that holds the relation's whole rows. It gets its id here.
pub fn index(relation: &Relation, index: &mut RelationIndex) -> Program {
    // A view cannot refuse a write, so there a duplicate is an error beside the view.
    let is_checked = index.unique && relation.kind != RelationKind::Table;
    let unique = index.name.clone().filter(|_| is_checked);
    let (mut parts, mut predicate) = (index.parts(relation), index.predicate().cloned());
    let positions =
        Vec::from_iter(columns_of(parts.iter().map(|(part, _)| part).chain(&predicate)));
    let mut cells: Vec<Cell> = positions.iter().map(|at| relation.cell(*at)).collect();
    if index.computed.is_none() {
        // Keys ignore width, so the index outlives a widening of its columns.
        cells.iter_mut().for_each(|cell| cell.ty = cell.ty.widest());
    }
    for expr in parts.iter_mut().map(|(part, _)| part).chain(&mut predicate) {
        expr.replace_columns(&mut |position, _| {
            let at = positions.partition_point(|other| *other < position);
            Some(Expr::Column(at, cells[at].ty.clone()))
        });
    }
    let row = Expr::Column(cells.len(), Type::Bytea);
    cells.push(Cell::whole_row());
    let mut input = Flow::Changes { index: relation.indexes[0].id, cells };
    if let Some(predicate) = predicate {
        input = Flow::Filter { input: Box::new(input), predicate };
    }
    let key = parts.iter().enumerate().map(|(at, (_, order))| (at, *order)).collect();
    let columns = parts.into_iter().map(|(part, _)| part).chain([row]).collect();
    let arrange = Operator::Arrange(Arrange { key, unique, verbatim: Some(positions) });
    let input = Flow::Project { input: Box::new(input), columns };
    let program = Program::from(Stage::new(input, index.hnsw.map_or(arrange, Operator::Hnsw)));
    index.id = program.root();
    program
}
