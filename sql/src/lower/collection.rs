//! Rows in the course of lowering: held in an index, or flowing past.

use std::collections::BTreeMap;

use freshet_engine::IndexId;
use freshet_engine::plan::{Cells, Flow};
use freshet_expr::Expr;
use freshet_types::row::Cell;
use freshet_types::{Type, Value};

use crate::plan::{Column, ColumnId, ColumnSet, columns_of};

#[derive(Clone)]
pub enum Collection {
    Stored(Stored),
    Stream(Stream),
}

/// The rows of an index that pass a filter. A join can look them up with no state of its own.
#[derive(Clone)]
pub struct Stored {
    /// All hold the same rows, with `columns` in the same cells.
    pub indexes: Vec<Access>,
    /// Each column's cell.
    pub columns: BTreeMap<ColumnId, (usize, Type)>,
    /// Conjuncts over cells. None can fail, so they may be evaluated wherever rows are read.
    pub filter: Vec<Expr>,
    /// The cells that a short row lacks and that are not NULL then.
    pub missing: BTreeMap<usize, Value>,
}

#[derive(Clone)]
pub struct Access {
    pub index: IndexId,
    /// The cells in the leading, ascending parts of the key.
    pub key: Vec<usize>,
    /// No two rows agree on all of `key`.
    pub unique: bool,
}

/// A flow, and which column is at each of its positions.
#[derive(Clone)]
pub struct Stream {
    pub flow: Flow,
    pub columns: Vec<Column>,
}

impl From<Stored> for Collection {
    fn from(stored: Stored) -> Self {
        Self::Stored(stored)
    }
}

impl From<Stream> for Collection {
    fn from(stream: Stream) -> Self {
        Self::Stream(stream)
    }
}

impl Collection {
    pub fn column(&self, id: ColumnId) -> Option<Column> {
        match self {
            Self::Stored(stored) => stored.column(id),
            Self::Stream(stream) => stream.columns.iter().find(|column| column.id == id).cloned(),
        }
    }

    /// Those of these columns that it has.
    pub fn own(&self, columns: &ColumnSet) -> ColumnSet {
        columns.iter().copied().filter(|id| self.column(*id).is_some()).collect()
    }

    pub fn stream(self, needed: &ColumnSet) -> Stream {
        match self {
            Self::Stored(stored) => stored.stream(needed),
            Self::Stream(stream) => stream,
        }
    }

    pub fn filter(self, predicate: &Expr, needed: &ColumnSet) -> Self {
        match self {
            Self::Stored(mut stored) if !predicate.can_fail() => {
                let over_cells = renumbered(predicate, |id| stored.columns[&id].0);
                stored.filter.extend(over_cells.into_conjuncts());
                stored.into()
            }
            source => source.stream(&(needed | &columns_of([predicate]))).filter(predicate).into(),
        }
    }

    pub fn project(self, columns: &[(ColumnId, Expr)]) -> Self {
        let renamed = |(new, expr): &(ColumnId, Expr)| match expr {
            Expr::Column(old, _) => Some((*new, *old)),
            _ => None,
        };
        match (self, columns.iter().map(renamed).collect::<Option<Vec<_>>>()) {
            (Self::Stored(stored), Some(renamed)) => stored.rename(renamed).into(),
            (source, _) => {
                let exprs: Vec<Expr> = columns.iter().map(|(_, expr)| expr.clone()).collect();
                let flow = source.stream(&columns_of(&exprs)).evaluate(&exprs);
                let columns = columns.iter().map(|(id, expr)| Column::new(*id, expr.ty()));
                Stream::new(flow, columns.collect()).into()
            }
        }
    }

    /// The `kept` columns, then `added`.
    pub fn extend(self, kept: &ColumnSet, added: Vec<(ColumnId, Expr)>) -> Self {
        if added.is_empty() {
            return self;
        }
        let kept = kept.iter().filter_map(|id| Some((*id, self.column(*id)?.expr())));
        let columns: Vec<_> = kept.chain(added).collect();
        self.project(&columns)
    }
}

impl Stored {
    /// An index whose rows are these columns.
    pub fn new(access: Access, columns: &[Column]) -> Self {
        let cells = columns.iter().enumerate();
        let columns = cells.map(|(cell, column)| (column.id, (cell, column.ty.clone()))).collect();
        Self { indexes: vec![access], columns, filter: Vec::new(), missing: BTreeMap::new() }
    }

    pub fn column(&self, id: ColumnId) -> Option<Column> {
        self.columns.get(&id).map(|(_, ty)| Column::new(id, ty.clone()))
    }

    /// Only these columns, each given as its new id and its old one.
    pub fn rename(mut self, renamed: impl IntoIterator<Item = (ColumnId, ColumnId)>) -> Self {
        let columns = renamed.into_iter().map(|(new, old)| (new, self.columns[&old].clone()));
        self.columns = columns.collect();
        self
    }

    /// The changes to these rows, with at least those of the `needed` columns that they have.
    pub fn stream(&self, needed: &ColumnSet) -> Stream {
        let index = self.indexes[0].index;
        self.read(Vec::new(), needed, |cells| Flow::Changes { index, cells })
    }

    /// Filters and names what `reader` gives: the `leading` columns, then the cells it is asked for.
    pub fn read(
        &self,
        leading: Vec<Column>,
        needed: &ColumnSet,
        reader: impl FnOnce(Cells) -> Flow,
    ) -> Stream {
        let wanted: Vec<_> = self.columns.iter().filter(|(id, _)| needed.contains(id)).collect();
        let mut cells: BTreeMap<usize, Type> =
            wanted.iter().map(|(_, cell)| (*cell).clone()).collect();
        let mut predicate = Expr::and(self.filter.iter().cloned());
        predicate.replace_columns(&mut |cell, ty| {
            cells.insert(cell, ty.clone());
            None
        });
        let position = |cell: usize| leading.len() + cells.range(..cell).count();
        let read = cells.iter().map(|(at, ty)| {
            let missing = self.missing.get(at).cloned().unwrap_or(Value::Null);
            Cell { missing, ..Cell::new(*at, ty.clone()) }
        });
        let mut flow = reader(read.collect());
        if !self.filter.is_empty() {
            let predicate = renumbered(&predicate, position);
            flow = Flow::Filter { input: Box::new(flow), predicate };
        }
        let mut placed: Vec<(usize, Column)> = leading.iter().cloned().enumerate().collect();
        placed.extend(
            wanted.iter().map(|(id, (cell, ty))| (position(*cell), Column::new(**id, ty.clone()))),
        );
        placed.sort_by_key(|(position, _)| *position);
        let exprs = placed.iter().map(|(at, column)| Expr::Column(*at, column.ty.clone()));
        let flow = project(flow, leading.len() + cells.len(), exprs.collect());
        Stream::new(flow, placed.into_iter().map(|(_, column)| column).collect())
    }
}

impl Stream {
    pub fn new(flow: Flow, columns: Vec<Column>) -> Self {
        Self { flow, columns }
    }

    /// The sum of flows that each have these columns.
    pub fn union(mut flows: Vec<Flow>, columns: Vec<Column>) -> Self {
        let flow = match flows.len() {
            0 => {
                let types = columns.iter().map(|column| column.ty.clone()).collect();
                Flow::Constant { types, rows: Vec::new() }
            }
            1 => flows.remove(0),
            _ => Flow::Union(flows),
        };
        Self { flow, columns }
    }

    pub fn position(&self, id: ColumnId) -> usize {
        self.columns.iter().position(|column| column.id == id).expect("a column of the stream")
    }

    /// The expression with positions for ids.
    pub fn bind(&self, expr: &Expr) -> Expr {
        renumbered(expr, |id| self.position(id))
    }

    /// Adds a node that leaves the columns where they are.
    pub fn map(self, node: impl FnOnce(Box<Flow>) -> Flow) -> Self {
        Self { flow: node(Box::new(self.flow)), columns: self.columns }
    }

    pub fn filter(self, predicate: &Expr) -> Self {
        if *predicate == Expr::bool(true) {
            return self;
        }
        let predicate = self.bind(predicate);
        self.map(|input| Flow::Filter { input, predicate })
    }

    /// A flow of exactly these expressions.
    pub fn evaluate(self, exprs: &[Expr]) -> Flow {
        let exprs = exprs.iter().map(|expr| self.bind(expr)).collect();
        project(self.flow, self.columns.len(), exprs)
    }

    /// Without the columns that are not needed.
    pub fn select(self, needed: &ColumnSet) -> Self {
        let mut columns = self.columns.clone();
        columns.retain(|column| needed.contains(&column.id));
        let flow = self.evaluate(&columns.iter().map(Column::expr).collect::<Vec<_>>());
        Self { flow, columns }
    }
}

fn renumbered(expr: &Expr, new: impl Fn(usize) -> usize) -> Expr {
    let mut expr = expr.clone();
    expr.replace_columns(&mut |old, ty| Some(Expr::Column(new(old), ty.clone())));
    expr
}

/// Adds no node where the flow's `width` columns would stay as they are, or are only picked.
fn project(flow: Flow, width: usize, mut columns: Vec<Expr>) -> Flow {
    let stays = |(at, expr): (usize, &Expr)| matches!(expr, Expr::Column(from, _) if *from == at);
    if columns.len() == width && columns.iter().enumerate().all(stays) {
        return flow;
    }
    match flow {
        Flow::Project { input, columns: picked }
            if picked.iter().all(|expr| matches!(expr, Expr::Column(..))) =>
        {
            for column in &mut columns {
                column.replace_columns(&mut |at, _| Some(picked[at].clone()));
            }
            Flow::Project { input, columns }
        }
        flow => Flow::Project { input: Box::new(flow), columns },
    }
}
