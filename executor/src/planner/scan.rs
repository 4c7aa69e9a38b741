//! Planning a scan: the indexes that its filter or the wished order could use.

use std::sync::Arc;

use freshet_expr::Expr;
use freshet_sql::catalog::{Oid, Relation};
use freshet_sql::plan::{Column, ColumnId, columns_of};
use freshet_types::key::Order;
use freshet_types::row::Cell;
use freshet_types::{Error, Result};

use super::sortedness::Sortedness;
use super::{Planned, Planner, Wish};
use crate::access::{Constraint, Path, Paths, Sorted};
use crate::node::Node;
use crate::operators::scan::Scan;

/// A scan's columns, each with its position among the relation's attributes.
struct Layout<'a> {
    relation: &'a Relation,
    columns: Vec<(usize, &'a Column)>,
}

impl Layout<'_> {
    fn position(&self, id: ColumnId) -> Option<usize> {
        self.columns.iter().find(|(_, column)| column.id == id).map(|(position, _)| *position)
    }

    /// The conjuncts that read only this scan's columns, over the cells that are read.
    fn conjuncts(&self, predicate: &Expr, cells: &[Cell]) -> Vec<Expr> {
        let is_own = |conjunct: &&Expr| {
            columns_of([*conjunct]).iter().all(|id| self.position(*id).is_some())
        };
        let mut conjuncts: Vec<_> =
            predicate.conjuncts().into_iter().filter(is_own).cloned().collect();
        for conjunct in &mut conjuncts {
            conjunct.replace_columns(&mut |id, ty| {
                let position = self.position(id)?;
                Some(Expr::Column(
                    cells.partition_point(|cell| cell.position < position),
                    ty.clone(),
                ))
            });
        }
        conjuncts
    }

    fn path(&self, index: usize, predicate: Option<&Expr>, wish: &Wish) -> Path {
        let constraint = |(position, order): &(usize, Order)| {
            let (_, column) = self.columns.iter().find(|(other, _)| other == position)?;
            Constraint::new(predicate?, column, *order)
        };
        let constraints: Vec<_> =
            self.relation.indexes[index].key.iter().map_while(constraint).collect();
        let order = |fixed: usize| {
            let follows = |backward| Some((backward, self.follows(index, fixed, wish, backward)?));
            follows(false).or_else(|| follows(true)).unwrap_or((false, Sorted::No))
        };
        Path { index, orders: (0..=constraints.len()).map(order).collect(), constraints }
    }

    /// Whether an index gives the wished order, when its first `fixed` parts do not vary.
    fn follows(&self, index: usize, fixed: usize, wish: &Wish, backward: bool) -> Option<Sorted> {
        let index = &self.relation.indexes[index];
        let never_null = |position: usize| self.relation.attributes[position].not_null;
        let unique = index.unique && index.key.iter().all(|(position, _)| never_null(*position));
        let mut given = fixed;
        for (id, wished) in wish {
            let position = self.position(*id)?;
            if index.key[..given].iter().any(|(other, _)| *other == position) {
                continue;
            }
            let Some((next, Order { descending, nulls_first })) = index.key.get(given) else {
                return unique.then_some(Sorted::Strictly);
            };
            let nulls_agree =
                never_null(position) || (nulls_first ^ backward) == wished.nulls_first;
            if *next != position || (descending ^ backward) != wished.descending || !nulls_agree {
                return None;
            }
            given += 1;
        }
        Some(if unique && given == index.key.len() { Sorted::Strictly } else { Sorted::WithTies })
    }
}

impl Planner<'_> {
    pub(super) fn scan(
        &mut self,
        relation: Oid,
        columns: &[(u32, Column)],
        predicate: Option<&Expr>,
        wish: &Wish,
    ) -> Result<Planned> {
        let relation = self.catalog.relation(relation);
        let mut layout = Layout { relation, columns: Vec::with_capacity(columns.len()) };
        for (id, column) in columns {
            let position = relation.attributes.iter().position(|attribute| attribute.id == *id);
            let missing = || Error::internal(format!("{} has no attribute {id}", relation.name));
            layout.columns.push((position.ok_or_else(missing)?, column));
        }
        layout.columns.sort_by_key(|(position, _)| *position);

        let mut paths = vec![layout.path(0, predicate, wish)];
        for index in (1..relation.indexes.len()).filter(|at| relation.indexes[*at].is_ordered()) {
            let path = layout.path(index, predicate, wish);
            if !path.constraints.is_empty() || !wish.is_empty() && path.orders[0].1 != Sorted::No {
                paths.push(path);
            }
        }
        let read = layout.columns.iter().map(|(position, _)| *position).collect();
        let may_stop = self.is_under_limit || !wish.is_empty();
        let paths = Arc::new(Paths {
            slot: self.slots.scans,
            relation: relation.clone(),
            read,
            may_stop,
            paths,
        });
        self.slots.scans += 1;
        let sorted = match wish {
            [] => Sortedness::Known(Sorted::WithTies),
            _ => Sortedness::of_scan(&paths),
        };

        let mut cells: Vec<_> = layout.columns.iter().map(|(at, _)| relation.cell(*at)).collect();
        cells.dedup_by_key(|cell| cell.position);
        let types: Vec<_> = cells.iter().map(|cell| cell.ty.clone()).collect();
        let cell = |position: usize| cells.partition_point(|cell| cell.position < position);
        let exprs =
            layout.columns.iter().map(|(at, column)| Expr::Column(cell(*at), column.ty.clone()));
        let exprs = exprs.collect();
        let ids: Vec<_> = layout.columns.iter().map(|(_, column)| column.id).collect();
        let scan = Scan {
            paths,
            conjuncts: predicate.map(|it| layout.conjuncts(it, &cells)).unwrap_or_default(),
            cells: cells.into(),
            search: self.search.take(),
        };
        let read = Planned::leaf(Node::new(types.clone(), scan), ids[..types.len()].to_vec());
        Ok(Planned { sorted, ..read.project(exprs, ids) })
    }
}
