//! Recognises the queries that filter and project one relation.

use foldhash::HashMap;
use freshet_expr::Expr;
use freshet_sql::catalog::Oid;
use freshet_sql::plan::ColumnId;
use freshet_sql::{Catalog, Plan, Query};

/// A query whose expressions read the attributes of one relation, by their positions.
pub struct Selection {
    pub relation: Oid,
    pub conjuncts: Vec<Expr>,
    pub outputs: Vec<Expr>,
    /// Each `OFFSET`, followed by its `LIMIT`.
    pub counts: Vec<Expr>,
    /// The query sorts or counts its rows, which one row alone does not need.
    pub is_ordered: bool,
}

/// What each column of a plan is, over the relation's attributes.
type Columns = HashMap<ColumnId, Expr>;

impl Selection {
    /// `position` finds an attribute of a relation by its id.
    pub fn of(query: &Query, position: &dyn Fn(Oid, u32) -> Option<usize>) -> Option<Self> {
        let mut selection = Self {
            relation: 0,
            conjuncts: Vec::new(),
            outputs: Vec::new(),
            counts: Vec::new(),
            is_ordered: !query.order.is_empty(),
        };
        let columns = selection.add(&query.plan, position, 0)?;
        let shown = query.output.iter().map(|(_, column)| column.expr()).collect::<Vec<_>>();
        selection.outputs = substitute(&shown, &columns)?;
        // A column that only sorts is never computed here, so it must be one that cannot fail.
        let keys = substitute(query.order.iter().map(|key| &key.expr), &columns)?;
        keys.iter().all(is_inert).then_some(selection)
    }

    pub fn of_stored(query: &Query, catalog: &Catalog) -> Option<Self> {
        Self::of(query, &|relation, id| {
            let relation = catalog.get_relation(relation).filter(|it| it.kind.is_stored())?;
            relation.attributes.iter().position(|attribute| attribute.id == id)
        })
    }

    fn add(
        &mut self,
        plan: &Plan,
        position: &dyn Fn(Oid, u32) -> Option<usize>,
        depth: usize,
    ) -> Option<Columns> {
        /// No plan of the kind has more operators, once it is optimised.
        const MAX_DEPTH: usize = 6;
        let mut input = |input| match depth < MAX_DEPTH {
            true => self.add(input, position, depth + 1),
            false => None,
        };
        match plan {
            Plan::Scan { relation, columns } => {
                self.relation = *relation;
                let read = columns.iter().map(|(id, column)| {
                    Some((column.id, Expr::Column(position(*relation, *id)?, column.ty.clone())))
                });
                read.collect()
            }
            Plan::Filter { input: below, predicate } => {
                let columns = input(below)?;
                if !self.counts.is_empty() || predicate.is_volatile() || !is_plain(&columns) {
                    return None;
                }
                self.conjuncts.extend(substitute(predicate.conjuncts(), &columns)?);
                Some(columns)
            }
            Plan::Project { input: below, columns: projected } => {
                let columns = input(below).filter(is_plain)?;
                let values = substitute(projected.iter().map(|(_, expr)| expr), &columns)?;
                Some(projected.iter().map(|(id, _)| *id).zip(values).collect())
            }
            Plan::TopK { input: below, partition, order, offset, limit, .. } => {
                let columns = input(below)?;
                let keys = substitute(order.iter().map(|key| &key.expr), &columns)?;
                self.counts.extend([offset.clone(), limit.clone()]);
                self.is_ordered = true;
                (partition.is_empty() && keys.iter().all(is_inert)).then_some(columns)
            }
            _ => None,
        }
    }
}

/// Whether the columns can be put in where they are used, any number of times.
fn is_plain(columns: &Columns) -> bool {
    columns
        .values()
        .all(|it| matches!(it, Expr::Column(..) | Expr::Literal(..) | Expr::Parameter(..)))
}

fn is_inert(expr: &Expr) -> bool {
    !expr.can_fail() && !expr.is_volatile()
}

/// `None` if an expression reads another column.
fn substitute<'e>(
    exprs: impl IntoIterator<Item = &'e Expr>,
    columns: &Columns,
) -> Option<Vec<Expr>> {
    let mut is_closed = true;
    let mut exprs: Vec<Expr> = exprs.into_iter().cloned().collect();
    for expr in &mut exprs {
        expr.replace_columns(&mut |id, _| {
            is_closed &= columns.contains_key(&id);
            columns.get(&id).cloned()
        });
    }
    is_closed.then_some(exprs)
}
